"""Measures Boxkiln beside its peers, and rewrites the tables in docs/performance.md that this machine can."""

import argparse
import importlib.util
import json
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from report import report

ROOT = Path(__file__).resolve().parents[1]
TABLES = ("gpu", "exported", "ssd", "cpu", "int8", "int8-cpu", "folder")
NARROWING: dict[str, list[Any]] = {
    "networks": ["resnet50", "mobilenetv2", "detectnet", "ssd", "yolov8s", "yolox_nano"],
    "batches": [1, 32],
    "parts": ["pipeline", "build", "own"],
}
MODES = ["cudnn-fused", "compile", "max-autotune"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "boxkiln", type=Path, nargs="?", help="the program; without it, only PyTorch is measured"
    )
    parser.add_argument("--corpus", type=Path, default=ROOT.parent / "shared/corpus")
    parser.add_argument("--only", choices=TABLES, help="measure just these tables")
    parser.add_argument("--results", type=Path, help="save the figures here as they arrive, for report.py")
    gpu = parser.add_argument_group("the GPU tables", "A run that leaves out rows or parts only prints.")
    gpu.add_argument(
        "--deadline", type=float, default=86400, help="seconds after which nothing more is prepared"
    )
    gpu.add_argument(
        "--modes", nargs="*", choices=MODES, default=MODES, help="PyTorch's; none for Boxkiln alone"
    )
    for name, every in NARROWING.items():
        gpu.add_argument(
            f"--{name}",
            nargs="*" if name == "parts" else "+",
            type=type(every[0]),
            choices=every,
            default=every,
        )
    return parser.parse_args()


def has_gpu_peer() -> bool:
    return (
        importlib.util.find_spec("torch") is not None
        and importlib.import_module("torch").cuda.device_count() > 0
    )


def main() -> int:
    start, arguments = time.monotonic(), parse_arguments()
    boxkiln, corpus = arguments.boxkiln and arguments.boxkiln.resolve(), arguments.corpus
    results: dict[str, Any] = {}

    def save(name: str, figures: dict[str, Any]) -> None:
        results[name] = figures
        if arguments.results:
            partial_file = arguments.results.with_suffix(".partial")
            partial_file.write_text(json.dumps(results, indent=1))
            partial_file.replace(arguments.results)

    def wants(name: str, is_possible: object, needs: str) -> bool:
        if arguments.only in (None, name) and not is_possible:
            print(f"The {name} figures stay as they are: they need {needs}.", file=sys.stderr)
        return arguments.only in (None, name) and bool(is_possible)

    # Each peer is imported only for its own tables, so that a machine needs only that one.
    has_gpu = has_gpu_peer()
    if wants("gpu", has_gpu, "a PyTorch that sees a GPU"):
        import gpu

        choices = (arguments.networks, arguments.batches, arguments.parts, arguments.modes)
        seconds_left = arguments.deadline - (time.monotonic() - start)
        gpu.measure(gpu.Options(boxkiln, *choices, seconds_left), partial(save, "gpu"))
    has_families = boxkiln and has_gpu and importlib.util.find_spec("transformers")
    if wants("exported", has_families, "Boxkiln, a PyTorch that sees a GPU, and transformers"):
        import exported

        seconds_left = arguments.deadline - (time.monotonic() - start)
        exported.measure(boxkiln, arguments.modes, seconds_left, partial(save, "exported"))
    if wants(
        "ssd", boxkiln and has_gpu and corpus.exists(), "Boxkiln, a PyTorch that sees a GPU, and the corpus"
    ):
        import uff

        uff.measure(boxkiln, corpus, partial(save, "ssd"))
    has_cpu = boxkiln and (boxkiln.parents[1] / "lib/libboxkiln_cpu.so").exists()
    if wants("cpu", has_cpu and corpus.exists(), "Boxkiln's CPU back end and the corpus"):
        import cpu

        cpu.measure(boxkiln, corpus, partial(save, "cpu"))
    if wants("int8", boxkiln and has_gpu, "Boxkiln and a PyTorch that sees a GPU"):
        import int8_gpu

        int8_gpu.measure(boxkiln, start + arguments.deadline, partial(save, "int8"))
    if wants("int8-cpu", has_cpu, "Boxkiln's CPU back end"):
        import int8_cpu

        int8_cpu.measure(boxkiln, start + arguments.deadline, partial(save, "int8-cpu"))
    if wants("folder", boxkiln and has_gpu, "Boxkiln and a PyTorch that sees a GPU"):
        import folder

        folder.measure(boxkiln, partial(save, "folder"))
    is_whole = all(getattr(arguments, name) == every for name, every in NARROWING.items())
    return report(results, publish=bool(is_whole and boxkiln and arguments.modes))


if __name__ == "__main__":
    sys.exit(main())
