"""Detects in a folder with Ray Data, and writes Parquet: ray_to_parquet.py MODEL PICTURES RESULTS WORKERS"""

import os
import sys

import boxkiln.ray

model, pictures, results, workers = sys.argv[1:]
boxkiln.ray.detect(pictures, model, workers=int(workers)).write_parquet(os.path.abspath(results))
