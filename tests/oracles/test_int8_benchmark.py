"""The INT8 benchmark on a small network: it must run through, and tell wrong results from rounding."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import PROGRAM
from onnx import numpy_helper
from torch import nn
from torchvision.models.resnet import BasicBlock

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

import cpu
import int8_cpu
import int8_gpu
import int8_peer
import int8_tables
import quantised
import report
from boxkiln_side import Boxkiln
from int8_case import Int8Case, run_as_written
from networks import Network


def small_resnet():
    stem = nn.Conv2d(3, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()
    return nn.Sequential(*stem, BasicBlock(32, 32), BasicBlock(32, 32), nn.Conv2d(32, 12, 1))


SMALL = Network("ResNet-50", partial(quantised.damped, small_resnet), (33, 33))


@pytest.fixture
def small(monkeypatch, tmp_path):
    monkeypatch.setattr(quantised, "DAMPED", {"resnet50": SMALL})
    # The benchmark sets these, and they must not outlive the test.
    monkeypatch.setenv("BOXKILN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("BOXKILN_TIMING_LOCK", str(tmp_path / "lock"))
    monkeypatch.setattr(report, "DOCS", tmp_path)
    (tmp_path / "performance.md").write_text(
        (Path(report.__file__).parents[1] / "docs/performance.md").read_text()
    )


def test_other_rounding_passes_and_faults_do_not(tmp_path):
    case, limit = Int8Case(SMALL, tmp_path / "small"), int8_tables.MOST_ERROR["int8"]
    batch = case.pictures[[0, 1, 2, 0]]
    outputs = run_as_written(case.quantised, batch.astype(np.float16).astype(np.float32))
    assert case.error(outputs) < limit
    assert case.error([outputs[0][[0, 1, 2, 1]]]) > limit
    assert not case.error([outputs[0] * np.nan]) <= limit

    model = onnx.load(case.quantised)
    weights = next(tensor for tensor in model.graph.initializer if tensor.dims == [32, 32, 3, 3])
    levels = numpy_helper.to_array(weights).copy()
    levels[-1] = 0
    weights.CopyFrom(numpy_helper.from_array(levels, weights.name))
    onnx.save(model, tmp_path / "one_channel_lost.onnx")
    assert case.error(run_as_written(tmp_path / "one_channel_lost.onnx", batch)) > limit


def test_wrong_results_earn_no_figure():
    ours = {"median_ms": 1, "images_per_s": 32000, "error": 1.4, "device_name": "A card"}
    row = {"network": "ResNet-50", "batch": 32, "int8": ours, "fp16": {"median_ms": 2, "error": 0.1}}
    assert int8_tables.gpu({"rows": [row]}).endswith(
        "| **wrong** | 2.000 |  | **wrong** | **wrong** | 1.40 |"
    )
    assert report.failures({"int8": {"rows": [row]}}) == ["ResNet-50, batch 32, int8: wrong results"]


def test_the_gpu_table_is_written(small, device, monkeypatch, tmp_path):
    monkeypatch.setattr(int8_gpu, "Boxkiln", partial(Boxkiln, device=device))
    monkeypatch.setattr(int8_gpu, "LARGE_BATCHES", (40,))
    results = {}
    int8_gpu.measure(Path(PROGRAM), time.monotonic() + 3600, results.update)
    assert report.report({"int8": results}, publish=True) == 0
    assert all(row["int8"]["int8_share"] > 0.9 for row in results["rows"])
    assert f"**{max(row['int8']['images_per_s'] for row in results['rows']):,.0f} images/s**" in (
        (tmp_path / "performance.md").read_text()
    )


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_cpu_table_is_written(small, device, monkeypatch, tmp_path):
    monkeypatch.setattr(cpu, "TURNS", 1)
    results = {}
    int8_cpu.measure(Path(PROGRAM), 0, results.update)
    assert report.report({"int8-cpu": results}, publish=True) == 0
    assert all(
        "median_ms" in row[side] for row in int8_tables.judged_rows(results) for side in int8_cpu.SIDES
    )
    assert int8_tables.cpu(results) in (tmp_path / "performance.md").read_text()


def test_a_peer_that_falls_back_to_float_is_noticed(tmp_path):
    assert int8_peer.float_layers(Int8Case(SMALL, tmp_path / "small").plain)
