"""Pretrained DETR, with no flags, against Hugging Face's own pipeline."""

import json
import os
from pathlib import Path

import exports
import numpy as np
import pytest
from PIL import Image


@pytest.mark.slow
def test_pretrained_detr_gives_the_pipelines_boxes(boxkiln, device, corpus, tmp_path_factory):
    import transformers

    root = Path(os.environ.get("BOXKILN_EXPORTS", tmp_path_factory.getbasetemp()))
    model = exports.provide("detr", root, corpus) / "model.onnx"
    photos = sorted((corpus / "images").iterdir())
    lines = boxkiln("detect", model, *photos, "--device", device, "--json").stdout.splitlines()
    pipeline = transformers.pipeline("object-detection", "facebook/detr-resnet-50", device="cpu")
    score_gaps, corner_gaps = [], []
    for photo, line in zip(photos, lines, strict=True):
        picture = Image.open(photo).convert("RGB")
        found = json.loads(line)["detections"]
        wanted = pipeline(picture)
        assert len(found) == len(wanted), photo
        for each in wanted:
            corners = np.clip(list(each["box"].values()), 0, picture.size * 2)
            alike = [it for it in found if it["label"] == each["label"]]
            partner = min(alike, key=lambda it, corners=corners: np.abs(it["box"] - corners).max())
            found.remove(partner)
            score_gaps.append(abs(partner["score"] - each["score"]))
            # The pipeline truncates its corners to integers.
            corner_gaps.append(np.abs(partner["box"] - corners - 0.5).max() - 0.5)
    print(
        f"{len(score_gaps)} boxes: scores within {max(score_gaps):.5f}, corners within {max(corner_gaps):.3f}"
    )
    assert len(score_gaps) >= 50
    assert max(score_gaps) <= 0.002
    assert max(corner_gaps) <= 0.1
