"""The folder benchmark, in small, and its judgement."""

import sys

import pytest
import torch
from conftest import PROGRAM, ROOT

sys.path.append(str(ROOT / "bench"))

import folder
import folder_table
import report
from boxkiln_side import Boxkiln


def results_with(**changes):
    entries = {
        "boxkiln device": {"rate": 9000, "whole_s": 2, "error": 0.01},
        "boxkiln host": {"rate": 6000, "whole_s": 3, "error": 0},
        "pytorch": {"rate": 2500, "workers": 14, "loader_rate": 2700, "error": 0},
        "decoding device": {"rate": 12000},
        "decoding host": {"rate": 6500},
        "libjpeg": {"rate": 7000},
        "inference": {"rate": 13000},
    }
    facts = {"machine": "A card", "cores": 16, "network": "Net", "batch": 32, "pictures": 10000}
    changed = {name.replace("_", " "): entry for name, entry in changes.items()}
    return {**facts, "mean_bytes": 160000, "boxes": 50, "noise_error": 0.04, "entries": entries | changed}


def test_the_default_is_held_to_both_targets():
    page = folder_table.folder(results_with())
    assert "**3.60x** (target 3.0x) PyTorch, and **0.75x** (target 0.8x, missed)" in page
    assert report.failures({"folder": results_with()}) == []
    absent = {"failure": "no nvJPEG"}
    page = folder_table.folder(results_with(boxkiln_device=absent, decoding_device=absent))
    assert "host decoding): **2.40x** (target 3.0x, missed) PyTorch, and **0.86x**" in page


def test_wrong_boxes_are_no_speed_up():
    results = results_with(boxkiln_device={"rate": 9000, "error": 0.2})
    assert "3.60x" not in folder_table.folder(results)
    assert report.failures({"folder": results}) == ["A folder; Boxkiln, nvJPEG: wrong results"]


def test_both_sides_find_the_same_boxes(boxkiln, tmp_path):
    if boxkiln(
        "bench", ROOT / "tests/engine/fixtures/v1.engine", "--device", "cpu", "--runs", 1, status=None
    ).returncode:
        pytest.skip("there is no CPU back end")
    options = folder.Options("yolox_nano", pictures=7, distinct=7, checked=7, batch=2, runs=1)
    benchmark = folder.Benchmark(Boxkiln(PROGRAM, "cpu"), options, tmp_path, lambda _: None)
    with torch.no_grad():
        benchmark.run()
    entries = folder_table.judged(benchmark.results)
    assert [name for name, entry in entries.items() if "rate" not in entry] == [
        "boxkiln device",
        "decoding device",
    ]
    assert benchmark.results["boxes"] > 10
    assert 140_000 < benchmark.results["mean_bytes"] < 180_000
