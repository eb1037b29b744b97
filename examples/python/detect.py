"""Finds the objects in a photo and draws them: detect.py MODEL PHOTO RESULT.png"""

import sys

import boxkiln

model, photo, result = sys.argv[1:]
found = boxkiln.Detector(model)(photo)
for label, score, box in zip(found.labels, found.scores, found.boxes, strict=True):
    print(f"{label} {score:.2f} {box.round()}")
boxkiln.write_image(result, boxkiln.draw_detections(photo, found), channel_order="rgb")
