"""A network of the INT8 benchmark: its files, and the check of what an engine makes of them."""

import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import checks
import numpy as np
import onnxruntime
import quantised
from boxkiln_side import Boxkiln
from comparison import Entry
from failures import figures_or_failure
from networks import Network

# A batch repeats so many pictures, which spares the references. No tile of a batch is a multiple of it.
DISTINCT_PICTURES = 3


def run_as_written(model: Path, pictures: np.ndarray) -> list[np.ndarray]:
    """With no optimisations, ONNX Runtime follows Q/DQ pairs in float, the same on every processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return list(session.run(None, {"pictures": pictures}))


class Int8Case:
    def __init__(self, network: Network, stem: Path, distinct: int = DISTINCT_PICTURES) -> None:
        self.title, self.stem = network.title, stem
        self.plain, self.quantised = quantised.write_models(network, stem)
        self.pictures: np.ndarray = network.pictures(distinct).numpy()

    def file(self, name: str) -> Path:
        return Path(f"{self.stem}_{name}")

    def model(self, precision: str) -> Path:
        return self.quantised if precision == "int8" else self.plain

    def write_batch(self, batch: int) -> None:
        np.save(self.file(f"{batch}.npy"), self.pictures[np.arange(batch) % len(self.pictures)])

    def input_options(self, batch: int) -> tuple[str, Path]:
        return "--input", self.file(f"{batch}.npy")

    @cached_property
    def references(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The outputs in FP32 and in INT8."""
        return run_as_written(self.plain, self.pictures), run_as_written(self.quantised, self.pictures)

    def error(self, outputs: list[np.ndarray]) -> float:
        return checks.int8_error(outputs, *self.references)

    def check(self, boxkiln: Boxkiln, model: Path, batch: int, *options: object) -> Entry:
        with tempfile.TemporaryDirectory(dir=self.stem.parent) as folder:
            boxkiln.call("run", model, *self.input_options(batch), "--output-dir", folder, *options)
            outputs = [np.load(file) for file in sorted(Path(folder).glob("output_*.npy"))]
        if any(len(output) != batch for output in outputs):
            raise RuntimeError(f"an output does not hold {batch} pictures")
        return {"error": self.error(outputs)}


class Recorder:
    """Keeps the rows of a table, and saves them whenever a figure arrives."""

    def __init__(self, save: Callable[[Entry], None], **facts: object) -> None:
        self.results: Entry = {**facts, "rows": []}
        self.save, self.saving, self.start = save, threading.Lock(), time.monotonic()

    def add_row(self, **cells: object) -> Entry:
        with self.saving:
            self.results["rows"].append(cells)
        return cells

    def record(self, row: Entry, column: str, work: Callable[..., Entry], *arguments: Any) -> None:
        """Adds the work's figures to one entry. A failure ends that entry, and no other."""
        if "failure" in row[column]:
            return
        figures = figures_or_failure(work, *arguments)
        with self.saving:
            row[column].update(figures)
            self.save(self.results)
            name = " ".join(str(cell) for cell in row.values() if not isinstance(cell, dict))
            print(f"{time.monotonic() - self.start:5.0f} s  {name} {column} {figures}", file=sys.stderr)
