"""Times Boxkiln, ONNX Runtime and OpenVINO on the corpus models: FP32, the bare network."""

import importlib.metadata
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

THREADS = (1, 2)
TURNS = 8
RUNS = 20
WARM_UP_S = 0.2
# For a model that leaves them free: batch, channels, height, width.
FREE_SIZES = (1, 3, 480, 640)


def open_session(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def make_inputs(model: Path) -> dict[str, np.ndarray]:
    """Noise for the picture, and ones for the sizes and scales that go with it."""
    generator = np.random.default_rng(0)
    inputs: dict[str, np.ndarray] = {}
    for port in open_session(model, 1).get_inputs():
        shape = [size if isinstance(size, int) else FREE_SIZES[axis] for axis, size in enumerate(port.shape)]
        if len(shape) == len(FREE_SIZES):
            inputs[port.name] = generator.random(shape, dtype=np.float32)
        else:
            inputs[port.name] = np.ones(shape, np.int64 if "int64" in port.type else np.float32)
    return inputs


def shape_text(array: np.ndarray) -> str:
    return "x".join(map(str, array.shape))


def median_ms(work: Callable[[], object], runs: int = RUNS) -> float:
    warm_at = time.monotonic() + WARM_UP_S
    while time.monotonic() < warm_at:
        work()
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def time_onnxruntime(model: Path, inputs: dict[str, np.ndarray], threads: int) -> float:
    """The session ends with the call, so that its spinning threads do not slow the next turn."""
    return median_ms(partial(open_session(model, threads).run, None, inputs))


def time_openvino(model: Path, inputs: dict[str, np.ndarray], threads: int) -> float:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in inputs.items()})
    # Unless told, it takes bfloat16 where the processor has it, and one thread for each physical core.
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return median_ms(partial(request.infer, inputs, share_inputs=True, share_outputs=True))


def time_boxkiln(boxkiln: Path, model: Path, inputs: dict[str, np.ndarray], threads: int) -> float:
    """Its outputs must first agree with ONNX Runtime's."""
    options = [str(model), "--device", "cpu", "--json", "--threads", str(threads)]
    for name, array in inputs.items():
        options += ["--shape", f"{name}:{shape_text(array)}"]
    for command, *more in (["verify"], ["bench", "--idle", "0", "--runs", str(RUNS)]):
        finished = subprocess.run([boxkiln, command, *options, *more], capture_output=True, text=True)
        if finished.returncode != 0:
            raise RuntimeError(f"boxkiln {command}: {finished.stderr.strip() or finished.stdout.strip()}")
    return float(json.loads(finished.stdout)["median_ms"])


def measure_model(boxkiln: Path, model: Path, threads: int) -> dict[str, Any]:
    """They take turns, and each keeps its best median, since other work can only slow a turn."""
    inputs = make_inputs(model)
    timers: dict[str, Callable[..., float]] = {
        "Boxkiln": partial(time_boxkiln, boxkiln),
        "ONNX Runtime": time_onnxruntime,
        "OpenVINO": time_openvino,
    }
    entries: dict[str, dict[str, Any]] = {name: {} for name in timers}
    for _ in range(TURNS):
        for name, entry in entries.items():
            try:
                entry["median_ms"] = min(timers[name](model, inputs, threads), entry.get("median_ms", np.inf))
            except Exception as error:
                entry["failure"] = "not installed" if isinstance(error, ImportError) else str(error)
    picture = max(inputs.values(), key=lambda array: array.size)
    return {"model": model.stem, "shape": shape_text(picture), "threads": threads, **entries}


def describe_processor() -> str:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return next(iter(processors), "Unnamed processor")


def describe_machine() -> str:
    parts = [describe_processor(), f"ONNX Runtime {onnxruntime.__version__}"]
    parts += [f"OpenVINO {package.version}" for package in importlib.metadata.distributions(name="openvino")]
    return ", ".join(parts)


def measure(boxkiln: Path, corpus: Path, save: Callable[[dict[str, Any]], None]) -> None:
    models = sorted((corpus / "models").glob("*.onnx"))
    if not models:
        raise FileNotFoundError(f"{corpus / 'models'}: it holds no ONNX models")
    rows = []
    for model in models:
        for threads in THREADS:
            rows.append(measure_model(boxkiln, model, threads))
            save({"machine": describe_machine(), "rows": rows})
            print(rows[-1], file=sys.stderr)
