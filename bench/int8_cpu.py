"""Times INT8 beside Boxkiln's own FP32 and ONNX Runtime's INT8, on the CPU at batch 1."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cpu
import int8_peer
import numpy as np
import onnxruntime
import quantised
from boxkiln_side import Boxkiln
from comparison import Entry
from int8_case import Int8Case, Recorder
from int8_tables import PEER

CORES = len(os.sched_getaffinity(0))
THREADS = sorted({1, min(CORES, 8)})
# A turn on one thread. With more it has three times as many.
RUNS = {"resnet50": 15, "detectnet": 3}
# No further turn starts that would end later than this after the start.
TURNS_END_S = 60
SIDES = ("int8", "fp32", PEER)


def quantise_for_peer(case: Int8Case) -> Path:
    """In a process of its own, as it is seconds of pure Python."""
    command = [sys.executable, int8_peer.__file__, case.plain, case.file("1.npy"), case.file("peer.onnx")]
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if finished.returncode != 0:
        raise RuntimeError(finished.stderr.strip())
    return case.file("peer.onnx")


@dataclass
class Contest:
    """One row: a network at one number of threads."""

    boxkiln: Boxkiln
    case: Int8Case
    peer_model: Future[Path]
    row: Entry
    runs: int
    turn_s: float = 0

    def options(self, precision: str) -> tuple[object, ...]:
        return "--precision", precision, "--threads", self.row["threads"]

    def open_peer(self) -> Callable[[], list[np.ndarray]]:
        session = cpu.open_session(self.peer_model.result(), self.row["threads"])
        return partial(session.run, None, {"pictures": self.case.pictures})

    def check(self, side: str) -> Entry:
        if side == PEER:
            return {"error": self.case.error(self.open_peer()())}
        return self.case.check(self.boxkiln, self.case.model(side), 1, *self.options(side))

    def time(self, side: str) -> Entry:
        """Each side keeps its best median, since other work can only slow a turn."""
        if side == PEER:
            median = cpu.median_ms(self.open_peer(), self.runs)
        else:
            options = (*self.case.input_options(1), *self.options(side), "--runs", self.runs, "--idle", 0)
            median = self.boxkiln.report("bench", self.case.model(side), *options, seconds=600)["median_ms"]
        entry = self.row[side]
        return {"median_ms": min(median, entry.get("median_ms", median)), "turns": entry.get("turns", 0) + 1}

    def take_turn(self, recorder: Recorder) -> None:
        start = time.monotonic()
        for side in SIDES:
            recorder.record(self.row, side, self.time, side)
        self.turn_s = time.monotonic() - start


def check_all(contests: list[Contest], recorder: Recorder) -> None:
    for threads in THREADS:
        # Threads that spin while they wait must each have a core.
        with ThreadPoolExecutor(CORES // threads) as pool:
            for contest in (each for each in contests if each.row["threads"] == threads):
                for side in SIDES:
                    pool.submit(recorder.record, contest.row, side, contest.check, side)


def measure(program: Path, deadline: float, save: Callable[[Entry], None]) -> None:
    machine = f"{cpu.describe_processor()}, {PEER} {onnxruntime.__version__}"
    recorder = Recorder(save, machine=machine, instructions=int8_peer.int8_instructions())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        contests = []
        with ThreadPoolExecutor() as pool:
            for name, network in quantised.DAMPED.items():
                case = Int8Case(network, Path(folder, name), distinct=1)
                case.write_batch(1)
                peer_model = pool.submit(quantise_for_peer, case)
                _ = case.references
                for threads in THREADS:
                    row = recorder.add_row(
                        network=case.title, threads=threads, **{side: {} for side in SIDES}
                    )
                    contests.append(
                        Contest(Boxkiln(program, "cpu"), case, peer_model, row, RUNS[name] * min(threads, 3))
                    )
        check_all(contests, recorder)
        end = min(deadline, recorder.start + TURNS_END_S)
        for turn in range(cpu.TURNS):
            for contest in contests:
                if turn == 0 or time.monotonic() + contest.turn_s < end:
                    contest.take_turn(recorder)
