"""Ultralytics' detectors. The package is under the AGPL, and serves only as a tool of these tests."""

import importlib
import os
import tempfile

import cv2
import numpy as np
import torch
from seeding import Head, seed

SIZE = 320
HEADS = [Head(r"cv3\.\d\.2$", 1.5, positives=12), Head(r"cv2\.\d\.2$", 1)]
# With no distribution head, the outputs are distances in cells.
DISTANCE_HEADS = [HEADS[0], Head(HEADS[1].pattern, 0.5, 3)]

# The architecture, the exporter's options, and the heads.
MODELS = {
    "yolov5": ("yolov5n.yaml", {}, HEADS),
    "yolov8": ("yolov8n.yaml", {}, HEADS),
    "yolo11": ("yolo11n.yaml", {}, HEADS),
    "yolo11_dynamic": ("yolo11n.yaml", {"dynamic": True}, HEADS),
    "yolo11_half": ("yolo11n.yaml", {"half": True}, HEADS),
    "yolo11_nms": ("yolo11n.yaml", {"nms": True}, HEADS),
    "yolov10": ("yolov10n.yaml", {"nms": False}, HEADS),
    "yolo26": ("yolo26n.yaml", {"nms": False}, DISTANCE_HEADS),
}


def export(name, folder, pictures):
    with tempfile.TemporaryDirectory() as settings:
        # These are read on import. They stop it from going online or installing anything.
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=settings)
        import ultralytics

        ultralytics.settings.update(sync=False)
        yield from export_with(ultralytics, name, folder, pictures)


def export_with(ultralytics, name, folder, pictures):
    architecture, options, heads = MODELS[name]
    letterbox = importlib.import_module("ultralytics.data.augment").LetterBox(SIZE)

    def pixels_of(picture):
        return torch.from_numpy(letterbox(image=np.asarray(picture))).permute(2, 0, 1)[None] / 255

    model = ultralytics.YOLO(architecture)
    seed(model.model.eval(), lambda: model.model(pixels_of(pictures[0])), heads)
    model.model.pt_path = str(folder / "model.pt")
    path = model.export(format="onnx", imgsz=SIZE, device="cpu", **options)
    # Its own way to run an export, which pads to a fixed export's size as the PyTorch model would not.
    exported = ultralytics.YOLO(path, task="detect")
    for picture in pictures:
        bgr = cv2.cvtColor(np.asarray(picture), cv2.COLOR_RGB2BGR)
        found = exported.predict(bgr, imgsz=SIZE, device="cpu", verbose=False)[0].boxes
        yield {"images": pixels_of(picture)}, found.xyxy, found.conf, found.cls
