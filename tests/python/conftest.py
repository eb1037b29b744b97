"""Fixtures for the Python package: the build tree's, unless another can be imported."""

import importlib.util
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

if importlib.util.find_spec("boxkiln") is None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "build/python"))
# The tests' own processes need the same packages, from any working directory.
FOLDERS = [
    Path(importlib.util.find_spec("boxkiln").origin).parents[1],
    *os.getenv("PYTHONPATH", "").split(":"),
]
os.environ["PYTHONPATH"] = ":".join(os.path.abspath(folder) for folder in FOLDERS if folder)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BOXKILN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def command(boxkiln):
    """The program, under a name that leaves `boxkiln` to the package."""
    return boxkiln


@pytest.fixture(scope="session")
def model(corpus):
    return corpus / "models/fastestdet.onnx"


@pytest.fixture(scope="session")
def photo(corpus):
    return corpus / "images/bus.jpg"


@pytest.fixture(scope="session")
def torch_on_gpu(device):
    torch = pytest.importorskip("torch")
    if device != "cuda" or not torch.cuda.is_available():
        pytest.skip("it needs PyTorch on a GPU")
    return torch


@pytest.fixture
def run_script(model, photo, tmp_path):
    """Runs Python with MODEL and PHOTO set. The time limit is for the tests that look for a hang."""

    def run(source):
        script = f"MODEL, PHOTO = {str(model)!r}, {str(photo)!r}\n{textwrap.dedent(source)}"
        result = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
        assert result.returncode == 0, f"{result.stdout}\n{result.stderr}"
        return result

    return run
