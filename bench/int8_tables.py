"""Judges the INT8 benchmark's entries, and writes their Markdown."""

from comparison import Comparison, Entry, judged
from tables import against, cell, table

FP16_TARGET = 1.5
FP32_TARGET = 2.0
PEER_TARGET = 1.0
PEER = "ONNX Runtime"
# In units of the reference INT8 run's error. The peer rounds more tensors, and its weights may have 7 bits.
MOST_ERROR = {"int8": 1.25, "fp16": 0.25, "fp32": 0.01, PEER: 4}
# TensorRT in MLPerf Inference 3.1, Offline, on one H100 SXM.
PUBLISHED_IMAGES_PER_S = 88526


def judged_rows(results: Entry) -> list[Entry]:
    return [
        row | {side: judged(row[side], most) for side, most in MOST_ERROR.items() if side in row}
        for row in results["rows"]
    ]


def own_entries(results: Entry) -> dict[str, Entry]:
    entries = {}
    for row in judged_rows(results):
        scope = f"batch {row['batch']}" if "batch" in row else f"{row['threads']} threads"
        for side in row.keys() & MOST_ERROR.keys() - {PEER}:
            entries[f"{row['network']}, {scope}, {side}"] = row[side]
    return entries


def speed_up(row: Entry, other: str, target: float | None) -> str:
    value = Comparison({}, row["int8"], {other: row.get(other, {})}).speed_up()
    if not value:
        return ""
    return against(value, target) if target else f"{value:.2f}x"


def gpu(results: Entry) -> str:
    rows = judged_rows(results)
    headings = [
        "Network",
        "Batch",
        "INT8 ms",
        "FP16 ms",
        "Speed-up",
        "INT8 images/s",
        "INT8 share",
        "INT8 error",
    ]
    cells = [
        [
            row["network"],
            str(row["batch"]),
            cell(row["int8"]),
            cell(row.get("fp16", {})),
            speed_up(row, "fp16", FP16_TARGET),
            cell(row["int8"], "images_per_s", ",.0f"),
            cell(row["int8"], "int8_share", ".2f"),
            cell(row["int8"], "error", ".2f"),
        ]
        for row in rows
    ]
    timed = [row for row in rows if "median_ms" in row["int8"]]
    parts = [f"{row['int8']['device_name']}." for row in timed[:1]] + [table(headings, cells)]
    if resnets := [row for row in timed if row["network"] == "ResNet-50"]:
        best = max(resnets, key=lambda row: row["int8"]["images_per_s"])
        parts.append(
            f"ResNet-50's best is **{best['int8']['images_per_s']:,.0f} images/s**, "
            f"at batch {best['batch']}. TensorRT's published figure on one H100 SXM is "
            f"{PUBLISHED_IMAGES_PER_S:,}: **not measured side by side**."
        )
    return "\n\n".join(parts)


def cpu(results: Entry) -> str:
    instructions, sides = results["instructions"], ("int8", "fp32", PEER)
    has_targets = any("VNNI" in name for name in instructions)
    headings = ["Network", "Threads", "INT8 ms", "FP32 ms", f"{PEER} INT8 ms", "Over FP32", f"Over {PEER}"]
    headings += ["INT8 error", f"{PEER} error", "Turns"]
    cells = [
        [
            row["network"],
            str(row["threads"]),
            *(cell(row[side], style=".2f") for side in sides),
            speed_up(row, "fp32", FP32_TARGET if has_targets else None),
            speed_up(row, PEER, PEER_TARGET if has_targets else None),
            *(cell(row[side], "error", ".2f") for side in ("int8", PEER)),
            cell(row["int8"], "turns", "d"),
        ]
        for row in judged_rows(results)
    ]
    has = ", ".join(instructions) or "neither VNNI nor AMX, so the targets do not apply"
    return f"{results['machine']}. The processor has {has}.\n\n{table(headings, cells)}"
