"""Times detectors from their frameworks' own exporters at batch 1 in FP16, beside PyTorch."""

import copy
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import checks
import numpy as np
import timing
import torch
from boxkiln_side import Boxkiln
from exported_models import MODELS, SCORE, export
from failures import figures_or_failure
from pytorch_peer import DEVICE, INDUCTOR_OPTIONS, configure_pytorch, describe_machine
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map
from worker import Worker

Entry = dict[str, Any]
EXPORT_THREADS = 4


class InHalf(nn.Module):
    """Layers in FP16 and channels-last, between code that needs FP32 for its coordinates."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers.to(dtype=torch.float16, memory_format=torch.channels_last)

    def forward(self, inputs: Any) -> Any:
        def narrowed(part: Tensor) -> Tensor:
            layout = torch.channels_last if part.ndim == 4 else torch.contiguous_format
            return part.to(dtype=torch.float16, memory_format=layout)

        outputs = self.layers(tree_map(narrowed, inputs))
        return tree_map(
            lambda part: part.to(dtype=torch.float32, memory_format=torch.contiguous_format), outputs
        )


class Graphed(nn.Module):
    """Compiled, and replayed as one CUDA graph."""

    def __init__(self, layers: nn.Module, mode: str) -> None:
        super().__init__()
        self.compiled = torch.compile(InHalf(layers), dynamic=False, options=INDUCTOR_OPTIONS[mode])
        self.inputs: list[Tensor] = []

    def forward(self, inputs: Any) -> Any:
        if not self.inputs:
            self.inputs, self.replay = tree_leaves(inputs), timing.capture(partial(self.compiled, inputs))
        for kept, fresh in zip(self.inputs, tree_leaves(inputs), strict=True):
            if kept is not fresh:
                kept.copy_(fresh)
        return self.replay()


class Side:
    """One way to run one model, in a process of its own."""

    def __init__(self, name: str, folder: Path) -> None:
        configure_pytorch()
        self.model, self.stem = MODELS[name], folder / name

    def write_files(self) -> Entry:
        torch.manual_seed(0)
        torch.set_num_threads(EXPORT_THREADS)
        module, picture = self.model.make(), self.model.picture()
        torch.save(module, self.stem.with_suffix(".pt"))
        export(self.model, module, self.stem.with_suffix(".onnx"))
        np.save(self.stem.with_suffix(".npy"), picture.numpy())
        rows = self.model.rows(*module(picture))
        np.save(self.stem.with_suffix(".expected.npy"), rows.numpy())
        return {"network": self.model.title, "shape": "x".join(map(str, picture.shape)), "boxes": len(rows)}

    def error_of(self, outputs: Any) -> float:
        return checks.box_error(
            self.model.rows(*outputs).numpy(), np.load(self.stem.with_suffix(".expected.npy")), SCORE
        )

    def prepare(self, mode: str) -> Entry:
        torch.backends.cudnn.benchmark = True
        module = torch.load(self.stem.with_suffix(".pt"), DEVICE, weights_only=False)
        spare = copy.deepcopy(module)
        fixed = partial(Graphed, mode=mode) if mode in INDUCTOR_OPTIONS else InHalf
        self.run = partial(self.model.accelerate(module, fixed, InHalf), self.model.picture().to(DEVICE))
        eager = partial(self.model.accelerate(spare, InHalf, InHalf), *self.run.args)
        timing.rehearse(eager)
        with timing.gpu_to_ourselves():
            # cuDNN chooses its algorithms here, undisturbed.
            eager()
        return {"error": self.error_of(self.run())}

    def measure(self) -> Entry:
        return {"median_ms": timing.median_on_gpu(self.run)}

    def build(self, boxkiln: Boxkiln, seconds: float) -> Entry:
        engine, results = self.stem.with_suffix(".engine"), self.stem.with_suffix(".outputs")
        boxkiln.call(
            "build", self.stem.with_suffix(".onnx"), "-o", engine, "--precision", "fp16", seconds=seconds
        )
        boxkiln.call("run", engine, "--input", self.stem.with_suffix(".npy"), "--output-dir", results)
        return {
            "error": self.error_of([torch.from_numpy(np.load(file)) for file in sorted(results.iterdir())])
        }

    def time(self, boxkiln: Boxkiln) -> Entry:
        options = ("--input", self.stem.with_suffix(".npy"), "--runs", timing.NETWORK_RUNS, "--idle", 0)
        return boxkiln.report("bench", self.stem.with_suffix(".engine"), *options)


def measure(program: Path, modes: list[str], deadline_s: float, save: Callable[[Entry], None]) -> None:
    """Everything is prepared at once, and then timed one thing at a time."""
    boxkiln, end = Boxkiln(program), time.monotonic() + deadline_s
    modes = ["eager", *(mode for mode in modes if mode in INDUCTOR_OPTIONS)]
    cases: dict[str, Entry] = {name: {side: {} for side in ("facts", "network", *modes)} for name in MODELS}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["BOXKILN_CACHE_DIR"] = f"{folder}/cache"
        os.environ.setdefault("BOXKILN_TIMING_LOCK", f"{folder}/timing.lock")
        workers = {
            (name, side): Worker(partial(Side, name, Path(folder)))
            for name, case in cases.items()
            for side in case
        }

        def record(name: str, side: str, method: str, *arguments: object, seconds: float = 60) -> None:
            entry = cases[name][side]
            if "failure" not in entry:
                call = partial(workers[name, side].call, seconds=seconds)
                entry |= figures_or_failure(call, method, *arguments)
            print(name, side, method, entry, file=sys.stderr)

        def prepare(name: str, side: str) -> None:
            left = end - time.monotonic()
            if side == "facts":
                record(name, side, "write_files", seconds=left)
            elif side == "network":
                record(name, side, "build", boxkiln, left, seconds=left)
            else:
                record(name, side, "prepare", side, seconds=left)

        try:
            with ThreadPoolExecutor(len(workers)) as pool:
                for sides in (["facts"], ["network", *modes]):
                    list(pool.map(lambda key: prepare(*key), [key for key in workers if key[1] in sides]))
            for name in cases:
                record(name, "network", "time", boxkiln)
                for mode in modes:
                    record(name, mode, "measure")
        finally:
            for worker in workers.values():
                worker.stop()
    save({"machine": describe_machine(), "modes": modes, "cases": cases})
