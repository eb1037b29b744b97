"""Each family, as its own exporter writes it, against ONNX Runtime and against its framework's own boxes.

BOXKILN_EXPORTS names a folder in which the exports are kept between runs.
"""

import json
import os
from pathlib import Path

import exports
import numpy as np
import onnx
import pytest

# These need nothing beyond the usual tests' environment, and little time.
QUICK = ["faster_rcnn", "ssdlite"]
BRIEFLY = ["--runs", 1, "--idle", 0]


def cases(names):
    return [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in names]


every_model = pytest.mark.parametrize("name", cases(exports.FRAMEWORK_OF))


class Export:
    def __init__(self, name, root, corpus):
        self.folder = exports.provide(name, root, corpus)
        self.model = self.folder / "model.onnx"
        self.photos = exports.photos_for(name, corpus)

    def detections(self, photo):
        return json.loads((self.folder / "expected" / f"{photo.name}.json").read_text())

    def inputs(self, photo):
        return dict(np.load(self.folder / "expected" / f"{photo.name}.npz"))


@pytest.fixture
def export(name, corpus, tmp_path_factory):
    return Export(name, Path(os.environ.get("BOXKILN_EXPORTS", tmp_path_factory.getbasetemp())), corpus)


@pytest.fixture
def gpu(device):
    if device == "cpu":
        pytest.skip("a CPU runs every precision in fp32")
    return device


def same_boxes(report):
    return sum(box["verdict"] == "same" for each in report["inputs"] for box in each["boxes"])


def lacking_partners(these, those, least_score, score_margin, pixels):
    def alike(a, b):
        return (
            a["class"] == b["class"]
            and abs(a["score"] - b["score"]) <= score_margin
            and np.abs(np.subtract(a["box"], b["box"])).max() <= pixels
        )

    return [a for a in these if a["score"] > least_score and not any(alike(a, b) for b in those)]


@every_model
def test_the_export_finds_enough_to_show_a_fault(export):
    best = max((export.detections(photo) for photo in export.photos), key=len)
    assert len({round(detection["score"], 4) for detection in best if detection["score"] > 0.3}) >= 20


@every_model
def test_fp32_matches_onnx_runtime(boxkiln, device, export, name):
    photos = export.photos[:2]
    result = boxkiln("verify", export.model, "--device", device, "--score", 0.3, "--json", "--image", *photos)
    report = json.loads(result.stdout)
    assert same_boxes(report) >= 20
    # The older exporter gives these a float64 Cos, which ONNX Runtime may lack.
    assert name in ("rt_detr", "d_fine") or not report["reference_converted"]


@pytest.mark.parametrize("name", cases(exports.FRAMEWORKS["hugging_face"]))
def test_fp16_passes_verify(boxkiln, gpu, export):
    options = ["--device", gpu, "--precision", "fp16", "--json", "--image", *export.photos[:2]]
    assert same_boxes(json.loads(boxkiln("verify", export.model, *options).stdout)) >= 20


@pytest.mark.parametrize("name", cases(exports.FRAMEWORKS["torchvision"] + exports.FRAMEWORKS["ultralytics"]))
def test_fp16_keeps_the_best_boxes(boxkiln, gpu, export):
    """Seeded weights strew overlapping boxes, so that some suppressions turn on the last bits of an IoU."""
    photo = export.photos[0]
    result = boxkiln(
        "detect", export.model, photo, "--device", gpu, "--precision", "fp16", "--score", 0.25, "--json"
    )
    wanted = export.detections(photo)[:20]
    assert len(lacking_partners(wanted, json.loads(result.stdout)["detections"], 0, 0.03, 2)) <= 2


@pytest.mark.parametrize("name", cases(["yolo11_half"]))
def test_a_half_export_keeps_the_best_boxes(boxkiln, device, export):
    """Here it is the framework that computes in FP16."""
    photo = export.photos[0]
    found = json.loads(boxkiln("detect", export.model, photo, "--device", device, "--json").stdout)
    assert len(lacking_partners(export.detections(photo)[:20], found["detections"], 0, 0.03, 2)) <= 2


@pytest.mark.parametrize("name", cases(name for name in exports.FRAMEWORK_OF if name != "yolo11_half"))
def test_detect_with_no_flags_gives_the_frameworks_boxes(boxkiln, device, export):
    lines = boxkiln("detect", export.model, *export.photos, "--device", device, "--json").stdout.splitlines()
    for photo, line in zip(export.photos, lines, strict=True):
        result = json.loads(line)
        corner = [result["width"], result["height"]] * 2
        wanted = [each | {"box": np.clip(each["box"], 0, corner)} for each in export.detections(photo)]
        assert not lacking_partners(wanted, result["detections"], 0.51, 0.01, 1), photo
        assert not lacking_partners(result["detections"], wanted, 0.3, 0.01, 1), photo


@pytest.mark.parametrize("name", cases(exports.FRAMEWORKS["torchvision"]))
def test_the_host_only_trims_the_results(boxkiln, device, export):
    shape = "x".join(map(str, export.inputs(export.photos[0])["image"].shape))
    result = boxkiln(
        "bench", export.model, "--device", device, "--shape", shape, *BRIEFLY, "--profile", "--json"
    )
    steps = json.loads(result.stdout)["steps"]
    assert [step["op"] for step in steps if step["tactic"] in ("host", "planned by count")] == [
        "KeptRows"
    ] * 3


@pytest.mark.parametrize("name", cases(["faster_rcnn"]))
def test_a_picture_with_nothing_to_find_gives_empty_lists(run_network, device, export, tmp_path):
    model = onnx.load(export.model)
    bias = next(each for each in model.graph.initializer if each.name.endswith("cls_score.bias"))
    bias.CopyFrom(onnx.numpy_helper.from_array(np.eye(bias.dims[0], dtype=np.float32)[0] * 50, bias.name))
    onnx.save(model, tmp_path / "blind.onnx")
    outputs = run_network(tmp_path / "blind.onnx", export.inputs(export.photos[0]), "--device", device)
    assert [output.shape for output in outputs] == [(0, 4), (0,), (0,)]
