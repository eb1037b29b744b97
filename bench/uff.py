"""Times SSD-MobileNetV2 from UFF on the GPU in FP16, its NMS included."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from boxkiln_side import Boxkiln
from pytorch_peer import describe_machine

FILLER = Path(__file__).resolve().parents[1] / "tests/oracles/uff_files.py"


def measure(program: Path, corpus: Path, save: Callable[[dict[str, Any]], None]) -> None:
    boxkiln, rows = Boxkiln(program), []
    with tempfile.TemporaryDirectory() as folder:
        model, engine = Path(folder, "ssd.uff"), Path(folder, "ssd.engine")
        subprocess.run(
            [sys.executable, FILLER, corpus / "uff/ssd_mobilenet_v2_coco.pbtxt", model], check=True
        )
        for batch in (1, 4):
            boxkiln.call("build", model, "-o", engine, "--precision", "fp16", "--batch", batch, seconds=600)
            tactics = [step["tactic"] for step in boxkiln.report("inspect", engine)["steps"]]
            row: dict[str, Any] = {"batch": batch, "steps": len(tactics), "host_steps": tactics.count("host")}
            row["network"] = boxkiln.report("bench", engine)
            if batch == 1:
                row["pipeline"] = boxkiln.report(
                    "bench", engine, "--recipe", "ssd", "--image", corpus / "images/bus.jpg"
                )
            rows.append(row)
            save({"machine": describe_machine(), "rows": rows})
