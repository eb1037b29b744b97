"""Times INT8 beside Boxkiln's own FP16 on a GPU. Engines are built at once, and timed one at a time."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import quantised
import timing
from boxkiln_side import Boxkiln
from comparison import Entry
from int8_case import Int8Case, Recorder

BATCH = 32
# For ResNet-50's best rate. They come last, so a deadline can cost only them.
LARGE_BATCHES = (128, 256)
BUILD_THREADS = 4


@dataclass(frozen=True)
class Engine:
    boxkiln: Boxkiln
    case: Int8Case
    row: Entry
    precision: str

    @property
    def file(self) -> Path:
        return self.case.file(f"{self.row['batch']}_{self.precision}.engine")

    def build(self, deadline: float) -> Entry:
        options = ("--precision", self.precision, "--batch", self.row["batch"], "--threads", BUILD_THREADS)
        model, start = self.case.model(self.precision), time.monotonic()
        self.boxkiln.call("build", model, "-o", self.file, *options, seconds=deadline - start)
        return {"build_s": time.monotonic() - start}

    def check(self) -> Entry:
        return self.case.check(self.boxkiln, self.file, self.row["batch"])

    def inspect(self) -> Entry:
        return {"int8_share": self.boxkiln.report("inspect", self.file)["int8_share"]}

    def time(self) -> Entry:
        options = (*self.case.input_options(self.row["batch"]), "--runs", timing.NETWORK_RUNS, "--idle", 0)
        report = self.boxkiln.report("bench", self.file, *options)
        return {key: report[key] for key in ("median_ms", "images_per_s", "device_name")}


class Round:
    """Builds its engines in the background as they are added."""

    def __init__(self, boxkiln: Boxkiln, recorder: Recorder, deadline: float) -> None:
        self.boxkiln, self.recorder, self.deadline = boxkiln, recorder, deadline
        self.engines: list[Engine] = []
        self.builders = ThreadPoolExecutor()

    def add(self, case: Int8Case, batch: int, *precisions: str) -> None:
        row = self.recorder.add_row(network=case.title, batch=batch, **{name: {} for name in precisions})
        for precision in precisions:
            self.engines.append(engine := Engine(self.boxkiln, case, row, precision))
            self.builders.submit(self.recorder.record, row, precision, engine.build, self.deadline)
        case.write_batch(batch)

    def finish(self) -> None:
        for engine in self.engines:
            _ = engine.case.references
        # A check takes no turn under the timing lock, so it would disturb the builds.
        self.builders.shutdown()
        with ThreadPoolExecutor() as pool:
            for engine in self.engines:
                for work in (engine.check, engine.inspect):
                    pool.submit(self.recorder.record, engine.row, engine.precision, work)
        for engine in self.engines:
            self.recorder.record(engine.row, engine.precision, engine.time)


def measure(program: Path, deadline: float, save: Callable[[Entry], None]) -> None:
    boxkiln = Boxkiln(program)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["BOXKILN_CACHE_DIR"] = f"{folder}/cache"
        os.environ["BOXKILN_TIMING_LOCK"] = f"{folder}/timing.lock"
        recorder, cases = Recorder(save), {}
        side_by_side = Round(boxkiln, recorder, deadline)
        for name, network in quantised.DAMPED.items():
            cases[name] = Int8Case(network, Path(folder, name))
            side_by_side.add(cases[name], BATCH, "int8", "fp16")
        side_by_side.finish()
        large = Round(boxkiln, recorder, deadline)
        for batch in LARGE_BATCHES:
            large.add(cases["resnet50"], batch, "int8")
        large.finish()
