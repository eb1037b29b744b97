"""From a folder of JPEG files to JSON Lines: Boxkiln beside PyTorch, and beside each of its own halves."""

import copy
import io
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import checks
import detection
import folder_peer
import numpy as np
import onnx
import torch
from boxkiln_side import Boxkiln
from comparison import Entry
from failures import figures_or_failure
from networks import NETWORKS
from PIL import Image
from pytorch_peer import configure_pytorch, describe_machine

CORES = len(os.sched_getaffinity(0))
# COCO's commonest sizes. At this quality the files are about as large as its 160 kB.
SIZES = [(640, 480), (640, 427), (640, 480), (480, 640), (640, 427), (427, 640), (500, 375)]
QUALITY = 90
BUILD_SECONDS = 300
# It reads a few pixels of each picture, and finds nothing.
EMPTY_NETWORK = """
    <ir_version: 8, opset_import: ["" : 17]>
    empty (float[1, 3, 64, 64] picture) => (float[1, 3, 6] rows) {
        shape = Constant <value = int64[3] {1, 3, 1}> ()
        row = Constant <value = float[6] {0, 0, 1, 1, 0.001, 0}> ()
        mean = GlobalAveragePool(picture)
        column = Reshape(mean, shape)
        rows = Mul(column, row)
    }"""
EMPTY_RECIPE = {"version": 1, "head": {"type": "yolov10"}, "select": {"nms": "none", "score": 0.5}}


@dataclass(frozen=True)
class Options:
    network: str = "yolov8s"
    pictures: int = 10_000
    # The others are copies of these.
    distinct: int = 200
    # Spread over the folder.
    checked: int = 64
    batch: int = 32
    runs: int = 3


def make_jpeg(index: int) -> bytes:
    """A part of the frame, at about the scale that the network's statistics come from."""
    generator = np.random.default_rng(index)
    width, height = SIZES[index % len(SIZES)]
    frame = np.roll(detection.make_frame().numpy(), generator.integers(1000, size=2), (0, 1))
    part = np.pad(frame, ((0, 900), (0, 0), (0, 0)), "wrap")[: 3 * height, : 3 * width]
    file = io.BytesIO()
    Image.fromarray(part).reduce(3).save(file, "JPEG", quality=QUALITY)
    return file.getvalue()


class Benchmark:
    def __init__(self, boxkiln: Boxkiln, options: Options, root: Path, save: Callable[[Entry], None]) -> None:
        self.boxkiln, self.options, self.root, self.save = boxkiln, options, root, save
        self.network = NETWORKS[options.network]
        assert self.network.recipe is not None
        # As exported, with no NMS inside.
        self.recipe = replace(self.network.recipe, head="yolox" if "yolox" in options.network else "yolov8")
        self.module = self.network.make()
        self.paths = [root / f"photos/{index:06}.jpg" for index in range(options.pictures)]
        self.checked = sorted(set(np.linspace(0, options.pictures - 1, options.checked, dtype=int).tolist()))
        self.output = root / "results.jsonl"
        self.start = time.monotonic()
        self.results: Entry = {
            "machine": describe_machine() if boxkiln.device == "cuda" else "CPU",
            "cores": CORES,
            "network": self.network.title,
            "pictures": options.pictures,
            "batch": options.batch,
            "entries": {},
        }

    def record(self, name: str, work: Callable[..., Entry], *arguments: object) -> None:
        """A failure ends one entry, and no other."""
        entry = figures_or_failure(work, *arguments)
        self.results["entries"][name] = entry
        self.save(self.results)
        print(f"{time.monotonic() - self.start:5.0f} s  {name} {entry}", file=sys.stderr)

    def write_files(self) -> None:
        detection.make_frame()
        with ThreadPoolExecutor(CORES) as pool:
            files = list(pool.map(make_jpeg, range(self.options.distinct)))
        self.paths[0].parent.mkdir()
        for index, path in enumerate(self.paths):
            path.write_bytes(files[index % len(files)])
        self.results["mean_bytes"] = sum(map(len, files)) / len(files)
        self.network.export(self.module, self.root / "network.onnx")
        (self.root / "network.json").write_text(json.dumps(self.recipe.for_boxkiln()))
        onnx.save(onnx.parser.parse_model(EMPTY_NETWORK), self.root / "empty.onnx")
        (self.root / "empty.json").write_text(json.dumps(EMPTY_RECIPE))

    def build(self, name: str) -> None:
        model, engine, recipe = (self.root / f"{name}.{ending}" for ending in ("onnx", "engine", "json"))
        settings = ("--recipe", recipe, "--precision", "fp16", "--batch", self.options.batch)
        self.boxkiln.call("build", model, "-o", engine, *settings, seconds=BUILD_SECONDS)

    def expected_rows(self, noise: int = 0) -> np.ndarray:
        """By eager PyTorch in FP32, each with its picture's place in the folder. `noise` is in levels."""
        generator = torch.Generator().manual_seed(0)
        device = self.boxkiln.device
        module, dataset = (
            copy.deepcopy(self.module).to(device),
            folder_peer.Letterboxed(self.paths, self.recipe),
        )
        parts = []
        for index in self.checked:
            canvas, place = dataset[index]
            width, height, left, top = place[:4].tolist()
            canvas = canvas.float()
            content = canvas[top : top + height, left : left + width]
            content.add_(torch.randint(-noise, noise + 1, content.shape, generator=generator)).clamp_(0, 255)
            outputs = module(folder_peer.normalised(self.recipe, canvas[None].to(device), torch.float32))
            candidates = self.recipe.candidates(outputs, 4 * folder_peer.CANDIDATES)
            rows = folder_peer.selected(self.recipe, candidates, place.numpy()[None])
            checks.forget_tied_classes(rows, self.recipe.read(outputs)[1].cpu().numpy())
            rows[:, 6] = index
            parts.append(rows)
        return np.concatenate(parts)

    def read_lines(self) -> list[str]:
        lines = self.output.read_text().splitlines()
        pairs = zip(self.paths, lines, strict=False)
        if len(lines) != len(self.paths) or not all(f'"{path}"' in line for path, line in pairs):
            raise RuntimeError("the lines are not those of the pictures, each once and in order")
        return lines

    def unmatched_share(self) -> float:
        lines = self.read_lines()
        found = [
            [*each["box"], each["score"], each["class"], index]
            for index in self.checked
            for each in json.loads(lines[index])["detections"]
        ]
        return checks.box_error(np.array(found).reshape(-1, 7), self.expected, self.recipe.score)

    def time_boxkiln(self, engine: str, decoding: str) -> Entry:
        arguments = (
            self.root / f"{engine}.engine",
            self.paths[0].parent,
            "-o",
            self.output,
            "--jpeg",
            decoding,
        )
        own, whole = [], []
        for _ in range(self.options.runs):
            start = time.perf_counter()
            notices = self.boxkiln.run("detect", *arguments).stderr
            whole.append(time.perf_counter() - start)
            own.append(float(re.findall(r" pictures in ([\d.]+) s", notices)[-1]))
        entry = {"rate": len(self.read_lines()) / min(own), "whole_s": min(whole)}
        return entry if engine == "empty" else entry | {"error": self.unmatched_share()}

    def time_inference(self) -> Entry:
        runs = 100 if self.boxkiln.device == "cuda" else 1
        report = self.boxkiln.report("bench", self.root / "network.engine", "--runs", runs, "--idle", 0)
        return {"rate": report["images_per_s"]}

    def best_rate(self, work: Callable[[], object], runs: int) -> float:
        return len(self.paths) / min(folder_peer.seconds_of(work) for _ in range(runs))

    def time_libjpeg(self) -> Entry:
        loader = folder_peer.make_loader(folder_peer.Decoded(self.paths), 8, CORES, pins=False)
        return {"rate": self.best_rate(partial(folder_peer.exhaust, loader), self.options.runs)}

    def time_peer(self, peer: folder_peer.Peer) -> Entry:
        """The clock leaves out starting the workers, which stay from one pass to the next."""
        best: Entry = {"rate": 0}
        for workers in sorted({max(1, CORES - spare) for spare in (0, 2, 4)}):
            loader = peer.loader(self.paths, workers)
            next(iter(loader))
            rate = self.best_rate(partial(peer.run, loader, self.output), min(2, self.options.runs))
            if rate > best["rate"]:
                best = {"rate": rate, "workers": workers, "error": self.unmatched_share()}
                best["loader_rate"] = self.best_rate(partial(folder_peer.exhaust, loader), 1)
            del loader
        return best

    def run(self) -> None:
        self.write_files()
        self.expected = self.expected_rows()
        self.results["boxes"] = len(self.expected) / len(self.checked)
        # Two JPEG decoders round differently, which moves some boxes.
        self.results["noise_error"] = checks.box_error(
            self.expected_rows(1), self.expected, self.recipe.score
        )
        # Both sides take the same lock for whatever they time while they compile.
        with ThreadPoolExecutor(2) as pool:
            builds = [pool.submit(self.build, name) for name in ("network", "empty")]
            peer: Any
            try:
                peer = folder_peer.Peer(self.module, self.recipe, self.options.batch, self.boxkiln.device)
            except Exception as error:
                peer = {"failure": f"{type(error).__name__}: {error}"}
        for build in builds:
            build.result()
        for decoding in ("host", "device"):
            self.record(f"boxkiln {decoding}", self.time_boxkiln, "network", decoding)
            self.record(f"decoding {decoding}", self.time_boxkiln, "empty", decoding)
        self.record("inference", self.time_inference)
        self.record("libjpeg", self.time_libjpeg)
        self.record("pytorch", dict if isinstance(peer, dict) else self.time_peer, peer)


def measure(program: Path, save: Callable[[Entry], None]) -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["BOXKILN_CACHE_DIR"] = f"{folder}/cache"
        os.environ["BOXKILN_TIMING_LOCK"] = f"{folder}/timing.lock"
        configure_pytorch()
        torch.backends.cudnn.benchmark = True
        Benchmark(Boxkiln(program), Options(), Path(folder), save).run()
