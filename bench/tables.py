"""The Markdown for each part of the results."""

import statistics

import comparison
from comparison import OUT_OF_TIME, WRONG, Comparison, Entry

# For each batch: the geometric mean, and the least.
NETWORK_TARGETS = {1: (2.0, 1.4), 32: (1.3, 1.0)}
PIPELINE_TARGET = 2.5
EXPORTED_TARGET = 1.5
MEMORY_TARGET = 1.2
CPU_TARGET = 1.3
MEBIBYTE = 2**20


def table(headings: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(headings) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, rule, *rows])


def cell(entry: Entry, key: str = "median_ms", style: str = ".3f") -> str:
    if key in entry:
        return format(entry[key], style)
    words = {None: "", OUT_OF_TIME: "not measured", "not installed": "not installed", WRONG: "**wrong**"}
    return words.get(entry.get("failure"), "**failed**")


def ratio(value: float | None) -> str:
    return f"{value:.2f}x" if value else ""


def against(value: float, target: float, is_most: bool = False) -> str:
    is_met = value <= target if is_most else value >= target
    return f"**{value:.2f}x** (target {target}x{'' if is_met else ', missed'})"


def mean_of(values: list[float | None], target: float) -> str:
    known = [value for value in values if value]
    if not known:
        return "not measured"
    scope = "" if len(known) == len(values) else f" over only {len(known)} of {len(values)}"
    return against(statistics.geometric_mean(known), target) + scope


def name_of(row: Comparison) -> list[str]:
    return [row.facts["network"], str(row.facts["batch"])]


def error_of(row: Comparison, entry: Entry) -> str:
    return cell(entry, "error", ".1%" if row.facts.get("has_nms") else ".1e")


def networks(results: Entry) -> str:
    rows, modes = comparison.networks(results), results["modes"]
    headings = ["Network", "Batch", "Boxkiln", *modes, "Speed-up", "Boxkiln error", "PyTorch error"]
    cells = [
        [
            *name_of(row),
            cell(row.ours),
            *map(cell, row.peers.values()),
            ratio(row.speed_up()),
            error_of(row, row.ours),
            error_of(row, row.best),
        ]
        for row in rows
    ]
    notes = []
    for batch, (mean, least) in NETWORK_TARGETS.items():
        values = [row.speed_up() for row in rows if row.facts["batch"] == batch]
        if any(values):
            lowest = against(min(filter(None, values)), least)
            notes.append(f"- Batch {batch}: geometric mean {mean_of(values, mean)}, least {lowest}.")
    if late := sum(any(peer.get("failure") for peer in row.peers.values()) for row in rows):
        notes.append(f"- In {late} of {len(rows)} rows a mode has no time, so the speed-up may be too high.")
    notes += [
        f"- {row.title}: PyTorch takes {cell(row.best, 'before_nms_ms')} ms up to its NMS."
        for row in rows
        if "before_nms_ms" in row.best
    ]
    for row in comparison.networks(results, "own"):
        notes.append(f"- {row.title}, with `--tactics own`: {cell(row.ours)}.")
    return f"{results['machine']}. Milliseconds a batch.\n\n{table(headings, cells)}\n\n" + "\n".join(notes)


def pipelines(results: Entry) -> str:
    rows = comparison.pipelines(results)
    figures = ("median_ms", "p99_ms", "idle_median_ms")
    headings = ["Network", "", "Median ms", "p99 ms", "After idle ms", "Unmatched boxes"]
    cells = []
    for row in rows:
        best = {key: min(peer[key] for peer in row.peers.values() if key in peer) for key in row.best}
        title = f"{row.facts['network']}, {row.facts['boxes']} boxes from {row.facts['candidates']}"
        cells += [
            [title, "Boxkiln", *(cell(row.ours, key) for key in figures), cell(row.ours, "error", ".1%")],
            ["", "PyTorch", *(cell(best, key) for key in figures), cell(row.best, "error", ".1%")],
            ["", "PyTorch, frame already pinned", cell(best, "pinned_median_ms"), "", "", ""],
            ["", "Speed-up", *(ratio(row.speed_up(key)) for key in figures), ""],
        ]
    median, p99 = (mean_of([row.speed_up(key) for row in rows], PIPELINE_TARGET) for key in figures[:2])
    return f"{table(headings, cells)}\n\nGeometric mean: median {median}, p99 {p99}." if rows else ""


def builds(results: Entry) -> str:
    for case in results["cases"].values():
        if "warm" in case:
            ours = case["network"]
            first = ours | {"first_s": ours["first_result_ms"] / 1000} if "first_result_ms" in ours else ours
            cells = [
                ["Tuned build, empty cache", cell(ours, "build_s", ".1f"), "30"],
                ["Again with other weights, warm tactic cache", cell(case["warm"], "build_s", ".1f"), "3"],
                ["Load to first result, beyond CUDA's start", cell(first, "first_s", ".2f"), "1"],
            ]
            return table(
                [f"{case['facts']['network']}, batch {case['facts']['batch']}", "Seconds", "Target"], cells
            )
    return ""


def memory(results: Entry) -> str:
    cells, shares = [], []
    for row in comparison.networks(results):
        if "device_bytes" in row.ours:
            weights, live, scratch = (
                row.facts["weight_bytes"],
                row.facts["live_bytes"],
                row.ours["workspace_bytes"],
            )
            held = row.ours["device_bytes"] - scratch
            shares.append(held / (weights + live))
            sizes = (f"{size / MEBIBYTE:.1f}" for size in (weights, live, held, scratch))
            cells.append([*name_of(row), *sizes, ratio(shares[-1])])
    headings = ["Network", "Batch", "Weights MiB", "Live set MiB", "Boxkiln MiB", "Scratch MiB", "Ratio"]
    return (
        f"{table(headings, cells)}\n\nThe most: {against(max(shares), MEMORY_TARGET, True)}." if cells else ""
    )


def exported(results: Entry) -> str:
    headings = ["Network", "Input", "Boxes", "Boxkiln", *results["modes"], "Speed-up"]
    headings += ["Boxkiln error", "PyTorch error"]
    cells = [
        [
            *(str(row.facts.get(key, "")) for key in ("network", "shape", "boxes")),
            *map(cell, (row.ours, *row.peers.values())),
            against(speed_up, EXPORTED_TARGET) if (speed_up := row.speed_up()) else "",
            *(cell(entry, "error", ".1%") for entry in (row.ours, row.best)),
        ]
        for row in comparison.exported(results)
    ]
    return f"{results['machine']}. Milliseconds.\n\n{table(headings, cells)}"


def ssd(results: Entry) -> str:
    cells = [
        [
            *(str(row[key]) for key in ("batch", "steps", "host_steps")),
            cell(row["network"]),
            cell(row.get("pipeline", {})),
        ]
        for row in results["rows"]
    ]
    headings = ["Batch", "Steps", "Host steps", "Network and NMS ms", "Pixels to boxes ms"]
    return f"{results['machine']}.\n\n{table(headings, cells)}"


def cpu(results: Entry) -> str:
    peers, rows = ("ONNX Runtime", "OpenVINO"), results["rows"]

    def speed_up(row: Entry, peer: str) -> float | None:
        return Comparison({}, row["Boxkiln"], {peer: row[peer]}).speed_up()

    headings = ["Model", "Input", "Threads", *(f"{name} ms" for name in ("Boxkiln", *peers))]
    headings += [f"Over {peer}" for peer in peers]
    cells = [
        [row["model"], row["shape"], str(row["threads"])]
        + [cell(row[name], style=".2f") for name in ("Boxkiln", *peers)]
        + [ratio(speed_up(row, peer)) for peer in peers]
        for row in rows
    ]
    notes = []
    for threads in sorted({row["threads"] for row in rows}):
        first, second = ([speed_up(row, peer) for row in rows if row["threads"] == threads] for peer in peers)
        note = f"- {threads} thread{'s' * (threads > 1)}: "
        note += f"geometric mean {mean_of(first, CPU_TARGET)} over {peers[0]}"
        if known := [value for value in second if value]:
            note += f", and {ratio(statistics.geometric_mean(known))} over {peers[1]} on {len(known)} models"
        notes.append(f"{note}.")
    return f"{results['machine']}.\n\n{table(headings, cells)}\n\n" + "\n".join(notes)
