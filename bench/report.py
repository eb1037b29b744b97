"""Rewrites the tables and the chart of docs/performance.md from saved results."""

import argparse
import json
import sys
from pathlib import Path

import chart
import comparison
import folder_table
import int8_tables
import tables
from comparison import Entry

DOCS = Path(__file__).resolve().parents[1] / "docs"
CHART = "speed-ups.svg"
# Each table's marker on the page, the part of the results that it shows, and its writer.
SECTIONS = (
    ("gpu", "gpu", tables.networks),
    ("pipeline", "gpu", tables.pipelines),
    ("folder", "folder", folder_table.folder),
    ("build", "gpu", tables.builds),
    ("memory", "gpu", tables.memory),
    ("exported", "exported", tables.exported),
    ("ssd", "ssd", tables.ssd),
    ("cpu", "cpu", tables.cpu),
    ("int8", "int8", int8_tables.gpu),
    ("int8-cpu", "int8-cpu", int8_tables.cpu),
)


def replace_section(name: str, section: str) -> None:
    page = DOCS / "performance.md"
    before, start, rest = page.read_text().partition(f"<!-- {name} -->\n")
    _, end, after = rest.partition(f"<!-- /{name} -->")
    if not end:
        raise ValueError(f"{page}: the markers of its {name} table are missing")
    page.write_text(f"{before}{start}{section}\n{end}{after}")


def write_chart(results: Entry) -> None:
    speed_ups: dict[str, dict[int, float | None]] = {}
    for row in comparison.networks(results):
        speed_ups.setdefault(row.facts["network"], {})[row.facts["batch"]] = row.speed_up()
    caption = f"Speed-up over PyTorch's best measured mode, FP16, {results['machine'].split(',')[0]}"
    (DOCS / CHART).write_text(chart.draw(speed_ups, caption))


def failures(results: Entry) -> list[str]:
    """What went wrong with Boxkiln. A peer's failure only shows in its table."""
    entries = {f"{row['model']} on the CPU": row["Boxkiln"] for row in results.get("cpu", {}).get("rows", [])}
    if gpu := results.get("gpu"):
        kinds = {engine: comparison.networks(gpu, engine) for engine in ("network", "own", "warm")}
        for kind, rows in (kinds | {"pipeline": comparison.pipelines(gpu)}).items():
            entries |= {f"{row.title}, {kind}": row.ours for row in rows}
    if "exported" in results:
        entries |= {
            row.facts.get("network", "An export"): row.ours
            for row in comparison.exported(results["exported"])
        }
    for part in results.keys() & {"int8", "int8-cpu"}:
        entries |= int8_tables.own_entries(results[part])
    if "folder" in results:
        entries |= folder_table.own_entries(results["folder"])
    return [f"{name}: {entry['failure']}" for name, entry in entries.items() if "failure" in entry]


def report(results: Entry, publish: bool) -> int:
    """Returns the exit status."""
    sections = {name: write(results[part]) for name, part, write in SECTIONS if part in results}
    print(*filter(None, sections.values()), sep="\n\n", flush=True)
    if publish:
        if "gpu" in results:
            write_chart(results["gpu"])
            sections["gpu"] = f"![Speed-up for each network and batch]({CHART})\n\n{sections['gpu']}"
        for name, section in sections.items():
            replace_section(name, section or "Not measured.")
    problems = failures(results)
    for problem in problems:
        print(f"Failed: {problem}", file=sys.stderr)
    return 1 if problems else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file that run.py wrote with --results")
    return report(json.loads(parser.parse_args().results.read_text()), publish=True)


if __name__ == "__main__":
    sys.exit(main())
