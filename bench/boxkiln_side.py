"""Builds, checks and times a case with the boxkiln program."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timing
import torch
from case import Case
from torch import Tensor


def plugin_rows(boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    """EfficientNMS_TRT's outputs as rows of corners, score, class and picture."""
    pictures = torch.arange(len(scores))[:, None].expand_as(scores)
    return torch.cat([boxes, torch.stack([scores, classes.float(), pictures.float()], 2)], 2).flatten(0, 1)


@dataclass(frozen=True)
class Boxkiln:
    program: Path
    device: str = "cuda"

    def call(self, *arguments: object, seconds: float = 60) -> str:
        return self.run(*arguments, seconds=seconds).stdout

    def run(self, *arguments: object, seconds: float = 60) -> subprocess.CompletedProcess[str]:
        """Runs on the cuDNN that PyTorch ships, so that both use the same."""
        folders = [
            str(Path(torch.__file__).parents[1] / "nvidia/cudnn/lib"),
            os.environ.get("LD_LIBRARY_PATH"),
        ]
        environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
        command = [str(self.program), *map(str, arguments), "--device", self.device]
        try:
            finished = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise TimeoutError("out of time") from None
        if finished.returncode != 0:
            raise RuntimeError(
                f"boxkiln {arguments[0]}: status {finished.returncode}: {finished.stderr.strip()}"
            )
        return finished

    def report(self, *arguments: object, seconds: float = 60) -> dict[str, Any]:
        return json.loads(self.call(*arguments, "--json", seconds=seconds))

    def build(
        self, case: Case, engine: str, seconds: float, model: str, *options: object
    ) -> dict[str, float]:
        files = (case.file(f"{model}.onnx"), "-o", case.file(f"{engine}.engine"))
        start = time.monotonic()
        self.call("build", *files, "--precision", "fp16", "--batch", case.batch, *options, seconds=seconds)
        return {"build_s": time.monotonic() - start}

    def check(self, case: Case, engine: str) -> dict[str, float]:
        path = case.file(f"{engine}.engine")
        if engine == "pipeline":
            found = self.report("detect", path, case.file("frame.png"))["detections"]
            rows = np.array([[*each["box"], each["score"], each["class"], 0] for each in found]).reshape(
                -1, 7
            )
            return {"error": case.pipeline_error(rows)}
        folder = case.file(f"{engine}_outputs")
        self.call("run", path, "--input", case.file("pictures.npy"), "--output-dir", folder)
        outputs = tuple(torch.from_numpy(np.load(file)) for file in sorted(folder.glob("output_*.npy")))
        if case.network.includes_nms:
            outputs = (plugin_rows(*outputs[1:]),)
        return {"error": case.network_error(outputs if len(outputs) > 1 else outputs[0])}

    def time(self, case: Case, engine: str) -> dict[str, Any]:
        if engine == "pipeline":
            options = (
                "--image",
                case.file("frame.png"),
                "--runs",
                timing.PIPELINE_RUNS,
                "--idle",
                timing.IDLE_MS,
            )
        else:
            options = ("--input", case.file("pictures.npy"), "--runs", timing.NETWORK_RUNS, "--idle", 0)
        return self.report("bench", case.file(f"{engine}.engine"), *options)
