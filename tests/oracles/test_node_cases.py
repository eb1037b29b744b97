"""ONNX's own operator tests, through `boxkiln run`: each one passes or is refused, and none is wrong.

BOXKILN_NODE_FILTER=REGEX picks cases by name, and BOXKILN_NODE_STRIDE=N every Nth of those.
BOXKILN_NODE_CASES names their folder, for an onnx package that has none.
"""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

CASES = Path(os.environ.get("BOXKILN_NODE_CASES", Path(onnx.__file__).parent / "backend/test/data/node"))
# The cases of ONNX 1.22, and how many pass. Raise that when more do.
RECORDED_CASES = 1765
RECORDED_PASSES = 1320
REFUSED = 2


def read_arrays(folder, kind, ports):
    """None stands for what is not a tensor."""
    return [
        numpy_helper.to_array(onnx.load_tensor(folder / f"{kind}_{index}.pb"))
        if port.type.HasField("tensor_type")
        else None
        for index, port in enumerate(ports)
    ]


def tolerances(case):
    """Those of ONNX's own runner."""
    settings = case / "data.json"
    own = json.loads(settings.read_text()) if settings.exists() else {}
    return {"rtol": own.get("rtol", 1e-3), "atol": own.get("atol", 1e-7)}


def difference(actual, expected, tolerance):
    if expected is None:
        return "a tensor instead of a sequence or an optional value"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} instead of {expected.dtype} {expected.shape}"
    if expected.dtype.kind == "f":
        agrees = np.isclose(actual.astype(float), expected.astype(float), equal_nan=True, **tolerance)
    else:
        agrees = actual == expected
    return None if agrees.all() else f"{actual[~agrees][:4]} instead of {expected[~agrees][:4]}"


def judge(boxkiln, device, case, scratch):
    """Gives "passed", "refused" or "wrong", and why."""
    graph = onnx.load(case / "model.onnx").graph
    for data in sorted(case.glob("test_data_set_*")):
        folder = scratch / case.name / data.name
        folder.mkdir(parents=True)
        options = ["--device", device, "--threads", 1, "--output-dir", folder]
        for index, array in enumerate(read_arrays(data, "input", graph.input)):
            if array is not None:
                np.save(folder / f"{index}.npy", array)
                options += ["--input", f"{graph.input[index].name}={folder}/{index}.npy"]
        result = boxkiln("run", case / "model.onnx", *options, status=None)
        message = " ".join(result.stderr.replace(str(case), "").split())
        if result.returncode == REFUSED and message:
            return "refused", message
        if result.returncode != 0:
            return "wrong", f"status {result.returncode}: {message}"
        for index, expected in enumerate(read_arrays(data, "output", graph.output)):
            if found := difference(np.load(folder / f"output_{index}.npy"), expected, tolerances(case)):
                return "wrong", f"output {index} is {found}"
    return "passed", ""


@pytest.mark.filterwarnings("ignore:metadata on a dtype")
def test_each_case_passes_or_is_refused(boxkiln, device, tmp_path, capsys, request):
    every = sorted(path.parent for path in CASES.glob("*/model.onnx"))
    assert every, f"onnx {onnx.__version__} has no cases in {CASES}: set BOXKILN_NODE_CASES"
    cases = [case for case in every if re.search(os.environ.get("BOXKILN_NODE_FILTER", ""), case.name)]
    cases = cases[:: int(os.environ.get("BOXKILN_NODE_STRIDE", "1"))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda case: judge(boxkiln, device, case, tmp_path), cases))
    lines = {"passed": [], "refused": [], "wrong": []}
    for case, (verdict, reason) in zip(cases, results, strict=True):
        lines[verdict].append(f"{case.name}: {reason}")
    counts = ", ".join(f"{len(found)} {verdict}" for verdict, found in lines.items())
    with capsys.disabled():
        if request.config.getoption("verbose") > 0:
            print("", *lines["refused"], sep="\n")
        print(f"\nONNX node tests on {device}: of {len(cases)}, {counts}")

    assert not lines["wrong"], "\n".join(lines["wrong"])
    assert lines["passed"]
    if cases == every:
        is_recorded = len(every) == RECORDED_CASES
        assert is_recorded or os.environ.get("CI") != "true", "the count is for onnx 1.22"
        assert not is_recorded or len(lines["passed"]) >= RECORDED_PASSES
