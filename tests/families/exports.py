"""Exports detectors with their frameworks' own exporters: exports.py FOLDER CORPUS [NAME...]

FOLDER/NAME gets model.onnx, the files that its exporter leaves beside it, and for each photo the network's
inputs (expected/PHOTO.npz) and the framework's own detections (expected/PHOTO.json).
"""

import importlib
import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

FRAMEWORKS = {
    "torchvision": ["faster_rcnn", "retinanet", "fcos", "ssd", "ssdlite"],
    "hugging_face": ["detr", "detr_seeded", "yolos", "rt_detr", "d_fine", "rt_detr_dynamo", "d_fine_dynamo"],
    "ultralytics": [
        "yolov5",
        "yolov8",
        "yolo11",
        "yolo11_dynamic",
        "yolo11_nms",
        "yolov10",
        "yolo26",
        "yolo11_half",
    ],
}
FRAMEWORK_OF = {name: framework for framework, names in FRAMEWORKS.items() for name in names}
# Seeded weights are scaled on the first. These two are PNG files, which every decoder reads alike.
PHOTOS = ["astronaut.png", "cat.png"]


def photos_for(name, corpus):
    return (
        sorted((corpus / "images").iterdir()) if name == "detr" else [corpus / "images" / p for p in PHOTOS]
    )


def write(name, folder, corpus):
    import torch

    torch.manual_seed(0)
    photos = photos_for(name, corpus)
    pictures = [Image.open(photo).convert("RGB") for photo in photos]
    (folder / "expected").mkdir()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = importlib.import_module(f"{FRAMEWORK_OF[name]}_models").export(name, folder, pictures)
        for photo, (inputs, boxes, scores, labels) in zip(photos, results, strict=True):
            np.savez(folder / "expected" / f"{photo.name}.npz", **inputs)
            found = [
                {"class": int(label), "score": float(score), "box": box.tolist()}
                for box, score, label in zip(boxes, scores, labels, strict=True)
            ]
            found.sort(key=lambda detection: -detection["score"])
            (folder / "expected" / f"{photo.name}.json").write_text(json.dumps(found))


def provide(name, root, corpus):
    """The export's folder. It appears whole or not at all, so that it can be kept between runs."""
    if not (root / name).exists():
        root.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=root))
        try:
            write(name, partial, corpus)
            if not (root / name).exists():
                partial.rename(root / name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return root / name


if __name__ == "__main__":
    for wanted in sys.argv[3:] or FRAMEWORK_OF:
        print(provide(wanted, Path(sys.argv[1]), Path(sys.argv[2])), flush=True)
