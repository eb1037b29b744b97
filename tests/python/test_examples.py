import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/python"


def run(name, *arguments):
    result = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", EXAMPLES / name, *arguments],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_detect(model, photo, tmp_path):
    assert "car 0.8" in run("detect.py", model, photo, tmp_path / "boxes.png")
    assert Image.open(tmp_path / "boxes.png").size == Image.open(photo).size


def test_build_and_verify(model, photo, tmp_path):
    assert "PASSED" in run("build_and_verify.py", model, tmp_path / "a.engine", photo)


def test_buffers(model, tmp_path):
    assert "batch 1: [(1, 85, 22, 22)] agree" in run("buffers.py", model.name, tmp_path, model.parent)


def test_beside_torch(model, photo, device):
    pytest.importorskip("torch")
    printed = run("beside_torch.py", model, photo, device)
    assert f"in a tensor on {device}" in printed
    assert "car" in printed
    assert "agrees" in printed
