"""What earlier versions wrote, and what was written for them. When a test fails, fix Boxkiln."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from engine_layout import SECTIONS, read_sections

HERE = Path(__file__).parent
FIXTURES = HERE.parent / "engine/fixtures"
PICTURE = FIXTURES / "v1_picture.png"
BOXES = json.loads((FIXTURES / "v1_boxes.json").read_text())
DETECTORS = [
    "v1_detector.engine",
    "v1_fp16.engine",
    "v1_free_shapes.engine",
    "v1_stale_plan.engine",
    "v1_cuda_plan.engine",
]


def assert_finds_the_boxes(result, pictures=1):
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(lines) == pictures
    for line in lines:
        assert (line["source"], line["width"], line["height"]) == (str(PICTURE), 48, 36)
        for found, wanted in zip(line["detections"], BOXES, strict=True):
            assert (found["class"], found["label"]) == (wanted["class"], wanted["label"])
            assert found["score"] == pytest.approx(wanted["score"], abs=0.005)
            assert found["box"] == pytest.approx(wanted["box"], abs=0.1)


@pytest.mark.parametrize("name", DETECTORS)
def test_an_engine_detects_with_its_own_recipe_and_labels(boxkiln, device, name):
    assert_finds_the_boxes(boxkiln("detect", FIXTURES / name, PICTURE, "--json", "--device", device))


def test_a_recipe_keeps_its_meaning(boxkiln, device):
    options = ["--recipe", FIXTURES / "v1_recipe.json", "--json", "--device", device]
    assert_finds_the_boxes(boxkiln("detect", FIXTURES / "v1_detector.onnx", PICTURE, *options))


def test_an_engine_keeps_the_class_names_of_its_model(boxkiln, device):
    options = ["--recipe", "yolov8", "--json", "--device", device]
    found = json.loads(boxkiln("detect", FIXTURES / "v1_detector.engine", PICTURE, *options).stdout)
    assert {each["label"] for each in found["detections"]} == {"rouge", "vert", "bleu"}


@pytest.mark.parametrize("name", ["v1_stale_plan.engine", "v1_cuda_plan.engine"])
def test_an_engine_with_a_stale_plan_can_be_built_again(boxkiln, device, tmp_path, name):
    boxkiln("build", FIXTURES / name, "-o", tmp_path / "new.engine", "--device", device)
    assert_finds_the_boxes(boxkiln("detect", tmp_path / "new.engine", PICTURE, "--json", "--device", device))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("v1_detector.engine", (2, 3, 32, 32)),
        ("v1_fp16.engine", (1, 3, 32, 32)),
        ("v1_free_shapes.engine", (2, 3, 16, 64)),
    ],
)
def test_a_network_gives_onnx_runtimes_results(run_network, device, name, shape):
    picture = np.random.default_rng(0).random(shape, np.float32)
    (wanted,) = onnxruntime.InferenceSession(FIXTURES / "v1_detector.onnx").run(None, {"picture": picture})
    (found,) = run_network(FIXTURES / name, {"picture": picture}, "--device", device)
    share = 1e-2 if "fp16" in name and device != "cpu" else 1e-5
    np.testing.assert_allclose(found, wanted, rtol=share, atol=share)


def test_an_engine_keeps_its_range_of_shapes(boxkiln, device, tmp_path):
    np.save(tmp_path / "large.npy", np.zeros((1, 3, 72, 64), np.float32))
    options = ["--input", f"picture={tmp_path}/large.npy", "--output-dir", tmp_path, "--device", device]
    assert "72x64" in boxkiln("run", FIXTURES / "v1_free_shapes.engine", *options, status=2).stderr


def test_the_program_and_the_plugin_of_version_0_1_still_work(built, device, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXKILN_CACHE_DIR", str(tmp_path / "cache"))
    command = [built / "bin/program_v0_1", FIXTURES, built / "lib/libplugin_v1.so", device, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "all is as it was\n"), result.stderr


def test_no_command_flag_or_choice_is_gone(boxkiln):
    """Each line has what is typed, and the words that may follow it."""
    gone = []
    for line in (HERE / "command_line_v0_1.txt").read_text().replace("\n  ", " ").splitlines():
        typed, wanted = (part.split() for part in line.split(":"))
        answer = boxkiln("completion", "--words", *typed[1:], "-" if wanted[0].startswith("-") else "")
        offered = {offer.split()[0] for offer in answer.stdout.splitlines()[1:]}
        gone += [" ".join([*typed, word]) for word in wanted if word not in offered]
    assert not gone


def test_no_flag_of_trtexec_is_gone(boxkiln, tmp_path):
    def is_unknown(flag):
        words = ["--loadEngine=absent", "--device=cpu", f"--{flag}=1"]
        return "Unknown option" in boxkiln("compat", "trtexec", *words, status=2, cwd=tmp_path).stderr

    flags = (HERE / "trtexec_flags_v0_1.txt").read_text().split()
    assert list(filter(is_unknown, [*flags, "madeUp"])) == ["madeUp"]


def test_the_documented_layout_reads_every_fixture():
    tags = {tag for path in FIXTURES.glob("*.engine") for tag in read_sections(path.read_bytes())}
    documented = re.findall(
        r"^\| `(\w{4})` \|", (HERE.parents[1] / "docs/engine-format.md").read_text(), re.M
    )
    assert tags == set(SECTIONS) == set(documented)


def test_the_documented_layout_reads_a_new_engine(boxkiln, device, tmp_path):
    model = FIXTURES / "v1_detector.onnx"
    options = ["--precision", "fp16", "--keep-fp32", "cells", "--shape", "1x3x32x32", "--device", device]
    boxkiln("build", model, "-o", tmp_path / "new.engine", "--recipe", FIXTURES / "v1_recipe.json", *options)
    sections = read_sections((tmp_path / "new.engine").read_bytes())
    info, (values, inputs, _, _) = sections["INFO"], sections["GRPH"]
    assert (info["precision"], info["shape.0"], json.loads(info["recipe"])["name"]) == (
        2,
        [1, 3, 32, 32],
        "patches",
    )
    assert (inputs[0][0], sections["KEPT"]) == ("picture", (["cells"], []))
    for tensor in onnx.load(model).graph.initializer:
        np.testing.assert_array_equal(dict(values)[tensor.name], onnx.numpy_helper.to_array(tensor))
