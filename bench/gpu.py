"""The order of the GPU benchmark: much is prepared at once, and then timed one thing at a time."""

import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from boxkiln_side import Boxkiln
from case import Case
from failures import figures_or_failure
from networks import NETWORKS
from pytorch_peer import COMPILE_THREADS, Peer
from worker import Worker

CORES = len(os.sched_getaffinity(0))
# Builds, which leave their cores idle while they wait for the GPU.
AT_ONCE = max(1, CORES * 3 // (2 * COMPILE_THREADS))
# The case whose build is timed, and which is also built from Boxkiln's own kernels alone.
BUILD_CASE = "resnet50_1"
# Each round is timed before the next is prepared, so a deadline can only cost the slowest modes.
FIRST_MODES = ("cudnn-fused", "compile")


@dataclass(frozen=True)
class Options:
    boxkiln: Path | None
    networks: list[str]
    batches: list[int]
    parts: list[str]
    modes: list[str]
    deadline_s: float


def in_parallel(work: Callable[[Case], object], cases: Iterable[Case], width: int) -> None:
    with ThreadPoolExecutor(width) as pool:
        list(pool.map(work, cases))


class Benchmark:
    def __init__(self, options: Options, folder: Path, save: Callable[[dict[str, Any]], None]) -> None:
        self.options, self.save = options, save
        self.start = time.monotonic()
        self.cases = [
            Case(
                name,
                batch,
                "pipeline" in options.parts and batch == 1 and bool(NETWORKS[name].recipe),
                folder,
            )
            for batch in options.batches
            for name in options.networks
        ]
        self.rows: dict[str, dict[str, dict[str, Any]]] = {
            str(case): {"facts": {"network": case.network.title, "batch": case.batch}} for case in self.cases
        }
        self.results: dict[str, Any] = {"machine": "Unnamed GPU", "modes": options.modes, "cases": self.rows}
        self.saving = threading.Lock()
        self.workers = {case: Worker(partial(Peer, case)) for case in self.cases}

    def seconds_left(self) -> float:
        return self.options.deadline_s - (time.monotonic() - self.start)

    def record(self, case: Case, entry: str, work: Callable[..., Any], *arguments: object) -> None:
        """Adds the work's figures to one entry of the case. A failure ends that entry, and no other."""
        if "failure" in self.rows[str(case)].get(entry, {}):
            return
        figures = figures_or_failure(work, *arguments)
        with self.saving:
            self.rows[str(case)].setdefault(entry, {}).update(figures)
            self.save(self.results)
            news = {
                key: value for key, value in figures.items() if key in ("failure", "median_ms", "build_s")
            }
            print(f"{time.monotonic() - self.start:5.0f} s  {case} {entry} {news or ''}", file=sys.stderr)

    def ask(self, case: Case, method: str, *arguments: object) -> Any:
        return self.workers[case].call(method, *arguments, seconds=self.seconds_left())

    def is_ready(self, case: Case, entry: str) -> bool:
        return "is_ready" in self.rows[str(case)].get(entry, {})

    def set_up(self, case: Case) -> None:
        for method in ("write_files", "rehearse"):
            self.record(case, "facts", self.ask, case, method)

    def prepare_peer(self, case: Case, modes: list[str]) -> None:
        if "eager_error" not in self.rows[str(case)]["facts"]:
            self.record(case, "facts", self.ask, case, "choose_convolutions")
        for mode in modes:
            self.record(case, mode, self.ask, case, "prepare", mode)
            if case.has_pipeline and self.is_ready(case, mode):
                self.record(case, f"{mode} pipeline", self.ask, case, "prepare_pipeline", mode)

    def time_peers(self, modes: list[str]) -> None:
        for case in self.cases:
            for mode in modes:
                for entry, method in ((mode, "measure"), (f"{mode} pipeline", "measure_pipeline")):
                    if self.is_ready(case, entry):
                        self.record(case, entry, self.workers[case].call, method, mode)

    def engines(self, case: Case) -> dict[str, tuple[object, ...]]:
        """The model and the options of each engine that the case needs."""
        engines: dict[str, tuple[object, ...]] = {"network": ("network",)}
        if case.has_pipeline:
            engines["pipeline"] = ("pipeline", "--recipe", case.file("recipe.json"))
        if str(case) == BUILD_CASE and "own" in self.options.parts:
            engines["own"] = ("network", "--tactics", "own")
        return engines

    def time_builds(self, boxkiln: Boxkiln, case: Case) -> None:
        self.record(case, "network", boxkiln.build, case, "network", self.seconds_left(), "network")
        # Other weights, so that only the tactics can come from the cache, and no whole plan.
        case.network.export(case.network.make(seed=1), case.file("retrained.onnx"))
        self.record(case, "warm", boxkiln.build, case, "warm", self.seconds_left(), "retrained")

    def build(self, boxkiln: Boxkiln, case: Case) -> None:
        for engine, source in self.engines(case).items():
            if engine not in self.rows[str(case)]:
                options = (*source, "--threads", COMPILE_THREADS)
                self.record(case, engine, boxkiln.build, case, engine, self.seconds_left(), *options)

    def check(self, boxkiln: Boxkiln, case: Case) -> None:
        for engine in self.engines(case):
            self.record(case, engine, boxkiln.check, case, engine)

    def run(self) -> None:
        boxkiln = Boxkiln(self.options.boxkiln) if self.options.boxkiln else None
        in_parallel(self.set_up, self.cases, CORES)
        self.results["machine"] = next(
            (row["facts"]["machine"] for row in self.rows.values() if "machine" in row["facts"]), "No GPU"
        )
        for case in self.cases:
            if boxkiln and str(case) == BUILD_CASE and "build" in self.options.parts:
                self.time_builds(boxkiln, case)

        first = [mode for mode in self.options.modes if mode in FIRST_MODES]
        with ThreadPoolExecutor(1) as background:
            background.submit(in_parallel, partial(self.prepare_peer, modes=first), self.cases, CORES)
            if boxkiln:
                in_parallel(partial(self.build, boxkiln), reversed(self.cases), AT_ONCE)
        if boxkiln:
            in_parallel(partial(self.check, boxkiln), self.cases, CORES)
            for case in self.cases:
                for engine in self.engines(case):
                    self.record(case, engine, boxkiln.time, case, engine)
        self.time_peers(first)

        for mode in self.options.modes:
            if mode not in first:
                in_parallel(partial(self.prepare_peer, modes=[mode]), self.cases, CORES)
                self.time_peers([mode])


def measure(options: Options, save: Callable[[dict[str, Any]], None]) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["BOXKILN_CACHE_DIR"] = f"{folder}/cache"
        os.environ.setdefault("BOXKILN_TIMING_LOCK", f"{folder}/timing.lock")
        benchmark = Benchmark(options, Path(folder), save)
        try:
            benchmark.run()
        finally:
            for worker in benchmark.workers.values():
                worker.stop()
