"""Times Boxkiln and PyTorch on one GPU in FP16, and checks both against FP32."""

import copy
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import networks
import numpy as np
import pytorch_peer
import torch


@dataclass(frozen=True)
class Row:
    network: str
    batch: int
    boxkiln_ms: float
    peer_ms: dict[str, float]
    build_s: float
    boxkiln_error: float
    peer_error: float

    @property
    def speed_up(self) -> float:
        return min(self.peer_ms.values()) / self.boxkiln_ms


def call(boxkiln: Path, *arguments: object) -> str:
    """Runs Boxkiln on the cuDNN that PyTorch ships, so that both use the same."""
    folders = [str(Path(torch.__file__).parents[1] / "nvidia/cudnn/lib"), os.environ.get("LD_LIBRARY_PATH")]
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    command = [str(boxkiln), *map(str, arguments), "--device", "cuda"]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def last_output(outputs: torch.Tensor | tuple[torch.Tensor, ...]) -> torch.Tensor:
    return (outputs[-1] if isinstance(outputs, tuple) else outputs).float().cpu()


def errors(
    boxkiln: Path, engine: Path, network: torch.fx.GraphModule, pictures: torch.Tensor
) -> tuple[float, float]:
    """Boxkiln's and PyTorch's distance from the FP32 result, relative to its norm."""
    folder = engine.with_suffix("")
    folder.mkdir()
    np.save(folder / "pictures.npy", pictures.numpy())
    call(boxkiln, "run", engine, "--input", f"pictures={folder / 'pictures.npy'}", "--output-dir", folder)
    ours = torch.from_numpy(np.load(max(folder.glob("output_*.npy"))))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        expected = last_output(copy.deepcopy(network).cuda()(pictures.cuda()))
    fast_network, fast_pictures = pytorch_peer.to_fast_format(network, pictures)
    theirs = last_output(fast_network(fast_pictures))
    return float((ours - expected).norm() / expected.norm()), float(
        (theirs - expected).norm() / expected.norm()
    )


def measure_network(boxkiln: Path, name: str, folder: Path) -> list[Row]:
    network = networks.NETWORKS[name].make()
    networks.NETWORKS[name].export(network, folder / "model.onnx")
    rows = []
    for batch in (1, 32):
        pictures = networks.NETWORKS[name].pictures(batch)
        engine = folder / f"batch_{batch}.engine"
        shape = "x".join(map(str, pictures.shape))
        start = time.monotonic()
        call(boxkiln, "build", folder / "model.onnx", "-o", engine, "--precision", "fp16", "--shape", shape)
        build_s = time.monotonic() - start
        ours = json.loads(call(boxkiln, "bench", engine, "--runs", pytorch_peer.RUNS, "--json"))["median_ms"]
        peers = pytorch_peer.time_modes(network, pictures)
        rows.append(Row(name, batch, ours, peers, build_s, *errors(boxkiln, engine, network, pictures)))
        print(rows[-1], file=sys.stderr)
    return rows


def measure(boxkiln: Path) -> list[Row]:
    rows = []
    for name in ("resnet50", "mobilenetv2", "detectnet"):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["BOXKILN_CACHE_DIR"] = folder
            rows += measure_network(boxkiln, name, Path(folder))
    return rows


def describe_machine() -> str:
    major, minor = divmod(torch.backends.cudnn.version() // 100, 100)
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {major}.{minor}"
