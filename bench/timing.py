"""Times PyTorch in the way that `boxkiln bench` times Boxkiln."""

import fcntl
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from itertools import pairwise
from typing import Any

import torch

NETWORK_RUNS = 100
PIPELINE_RUNS = 1000
WARM_UP_S = 0.2
IDLE_RUNS = 15
IDLE_MS = 33

HAS_LOCK = threading.Event()


@contextmanager
def gpu_to_ourselves() -> Iterator[None]:
    """Boxkiln's builder locks the same file while it times tactics."""
    if HAS_LOCK.is_set():
        yield
        return
    with open(os.environ["BOXKILN_TIMING_LOCK"], "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        HAS_LOCK.set()
        try:
            yield
            torch.cuda.synchronize()
        finally:
            HAS_LOCK.clear()


def rehearse(work: Callable[[], object]) -> None:
    """Loads the kernels for cuDNN's benchmark, with no lock held. Its choices end with the thread."""
    thread = threading.Thread(target=torch.no_grad()(work))
    thread.start()
    thread.join()


def capture(work: Callable[[], Any]) -> Callable[[], Any]:
    """The same work as one CUDA graph."""
    # The first call compiles, which takes long, and takes the lock itself for what it times.
    work()
    with gpu_to_ourselves():
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            work()
        with torch.cuda.graph(graph, stream=stream):
            results = work()

    def replay() -> Any:
        graph.replay()
        return results

    # The graph reads tensors that only `work` keeps alive.
    return update_wrapper(replay, work)


def warm_up(work: Callable[[], object]) -> None:
    warm_at = time.monotonic() + WARM_UP_S
    while time.monotonic() < warm_at:
        work()
        torch.cuda.synchronize()


def median_on_gpu(work: Callable[[], object]) -> float:
    """Milliseconds between the ends of runs that follow each other."""
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(NETWORK_RUNS + 1)]
    warm_up(work)
    for mark in marks:
        work()
        mark.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in pairwise(marks))


def wall_times(work: Callable[[], object], runs: int, pause_ms: float = 0) -> list[float]:
    """Sorted milliseconds."""
    times = []
    for _ in range(runs):
        if pause_ms:
            time.sleep(pause_ms / 1000)
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return sorted(times)
