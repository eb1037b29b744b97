"""The stub against the extension, and the annotations against users' code."""

import ast
import inspect
import os
import subprocess
import sys
from pathlib import Path

import boxkiln
import pytest
from boxkiln import _core, _options

PACKAGE = Path(boxkiln.__file__).parent
ROOT = Path(__file__).resolve().parents[2]
USE = """
from typing_extensions import assert_type
import numpy as np, numpy.typing as npt, boxkiln
detector = boxkiln.Detector("a.onnx", precision="fp16", shape=(1, 3, 8, 8))
assert_type(detector("a.jpg").boxes, npt.NDArray[np.float32])
assert_type(detector(["a.jpg"]), list[boxkiln.Detections])
assert_type(detector(np.zeros((8, 8, 3), np.uint8), channel_order="bgr"), boxkiln.Detections)
assert_type(boxkiln.retry(lambda: boxkiln.Engine("a.engine")), boxkiln.Engine)
boxkiln.Engine("a.onnx", precision="half")  # type: ignore[arg-type]
boxkiln.Engine("a.onnx", precission="fp16")  # type: ignore[call-arg]
"""


def form_of(function):
    """What a caller must know besides types: how many arguments go by place only, and the others' names."""
    by_place = [argument.arg for argument in function.args.posonlyargs if argument.arg != "self"]
    return len(by_place), [argument.arg for argument in function.args.args if argument.arg != "self"]


def stubbed(body):
    return {
        node.name: stubbed(node.body) if isinstance(node, ast.ClassDef) else form_of(node)
        for node in body
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
    }


def bound(owner):
    members = {}
    for name, member in vars(owner).items():
        function = getattr(member, "fget", member)
        if inspect.isclass(member):
            members[name] = bound(member)
        elif hasattr(function, "__nb_signature__"):
            signature = function.__nb_signature__[0][0].replace("def (", "def getter(")
            members[name] = form_of(ast.parse(f"{signature}: ...").body[0])
    return members


def test_the_stub_has_just_what_the_extension_has():
    assert stubbed(ast.parse((PACKAGE / "_core.pyi").read_text()).body) == bound(_core)


def test_every_option_is_typed():
    assert set(_options._CONVERTERS) - {"recipe_name", "class_names"} == boxkiln.Options.__optional_keys__


def test_the_package_and_its_uses_pass_a_strict_check(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text(USE)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n"
        "[mypy-ray.*,pyarrow.*,torch.*]\nfollow_imports = skip\nignore_missing_imports = True\n"
    )
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "use.py", *(ROOT / "examples/python").glob("*.py")],
        cwd=tmp_path,
        env={**os.environ, "MYPYPATH": str(ROOT / "python"), "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout
