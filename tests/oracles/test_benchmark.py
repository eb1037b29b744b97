"""The benchmark's own judgement: a wrong or missing result must never become a speed-up."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from torch import fx, nn

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

import checks
import live_memory
import report
import tables

BOXES = np.array([[0, 0, 10, 10, 0.9, 1, 0], [20, 0, 30, 10, 0.8, 2, 0], [0, 20, 9, 30, 0.31, 1, 0]])


def results_with(our_error: float) -> dict[str, Any]:
    case = {
        "facts": {"network": "Net", "batch": 1, "eager_error": 0.01},
        "network": {"median_ms": 1.0, "error": our_error},
        "slow": {"median_ms": 3.0, "error": 0.01},
        "wrong": {"median_ms": 0.5, "error": 0.5},
        "late": {"failure": "out of time"},
    }
    return {"machine": "A card", "modes": ["slow", "wrong", "late"], "cases": {"net_1": case}}


def test_only_right_results_count() -> None:
    assert "| 1.000 | 3.000 | **wrong** | not measured | 3.00x |" in tables.networks(results_with(0.01))
    assert report.failures({"gpu": results_with(0.01)}) == []


@pytest.mark.parametrize("error", [0.03, float("nan")])
def test_wrong_results_fail_the_run(error: float) -> None:
    assert "3.00x" not in tables.networks(results_with(error))
    assert report.failures({"gpu": results_with(error)}) == ["Net at batch 1, network: wrong results"]


@pytest.mark.parametrize("column", range(7))
def test_a_box_must_match_in_every_column(column: int) -> None:
    changed = BOXES.copy()
    changed[0, column] += 2
    assert checks.box_error(changed, BOXES, 0.3) == 0.5


def test_only_near_ties_are_excused() -> None:
    assert checks.box_error(BOXES[:2], BOXES, 0.3) == 0
    assert checks.box_error(BOXES[:0], BOXES, 0.3) == 1
    expected = BOXES.copy()
    checks.forget_tied_classes(expected, np.array([[0.89, 0.9, 0], [0.7, 0, 0.8]]))
    other_classes = BOXES * (1, 1, 1, 1, 1, 0, 1)
    assert checks.box_error(other_classes, expected, 0.3) == 0.5


def test_the_live_set_holds_a_residual_and_no_activation() -> None:
    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.stem = nn.Conv2d(1, 4, 1)
            self.branch = nn.Sequential(nn.Conv2d(4, 16, 1), nn.ReLU(), nn.Conv2d(16, 4, 1))

        def forward(self, data: torch.Tensor) -> torch.Tensor:
            data = self.stem(data)
            return data + self.branch(data)

    live = live_memory.largest_live_bytes(fx.symbolic_trace(Block()), torch.Size((2, 1, 5, 5)))
    assert live == 2 * (2 * 5 * 5) * (4 + 16 + 4)
