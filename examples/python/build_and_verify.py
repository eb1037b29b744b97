"""Builds an FP16 engine and checks it against ONNX Runtime: build_and_verify.py MODEL ENGINE PHOTO"""

import sys

import boxkiln

model, engine, photo = sys.argv[1:]
print(boxkiln.build(model, engine, precision="fp16"))
result = boxkiln.verify(model, engine, images=[photo])
print("PASSED:" if result else "FAILED:", result.conclusion)
sys.exit(0 if result else 1)
