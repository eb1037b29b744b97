"""The Markdown for the folder benchmark."""

from comparison import UNMATCHED_BOXES, WRONG, Entry
from tables import against, cell, ratio, table

SPEED_UP_TARGET = 3.0
SHARE_TARGET = 0.8
TITLES = {
    "boxkiln device": "Boxkiln, nvJPEG",
    "boxkiln host": "Boxkiln, host decoding",
    "pytorch": "PyTorch",
    "decoding device": "Decoding alone: Boxkiln, nvJPEG",
    "decoding host": "Decoding alone: Boxkiln, host",
    "libjpeg": "Decoding alone: torchvision, a process for each core",
    "inference": "Inference alone",
}


def judged(results: Entry) -> dict[str, Entry]:
    entries = {name: results["entries"].get(name, {}) for name in TITLES}
    for name, entry in entries.items():
        most = UNMATCHED_BOXES + (results["noise_error"] if name == "boxkiln device" else 0)
        if not entry.get("error", 0) <= most:
            entries[name] = {"failure": WRONG, "error": entry["error"]}
    return entries


def own_entries(results: Entry) -> dict[str, Entry]:
    entries = judged(results)
    return {
        f"A folder; {TITLES[name]}": entries[name] for name in TITLES if name not in ("pytorch", "libjpeg")
    }


def verdict(entries: dict[str, Entry]) -> str:
    """Of what `detect` does unasked, which is nvJPEG wherever that can be had."""
    rates = {name: entry["rate"] for name, entry in entries.items() if "rate" in entry}
    name = "boxkiln device" if "decoding device" in rates else "boxkiln host"
    decoding = max(rates.get(each, 0) for each in ("decoding device", "decoding host", "libjpeg"))
    parts = []
    if name in rates and "pytorch" in rates:
        parts.append(f"{against(rates[name] / rates['pytorch'], SPEED_UP_TARGET)} PyTorch")
    if name in rates and decoding and "inference" in rates:
        share = against(rates[name] / min(decoding, rates["inference"]), SHARE_TARGET)
        parts.append(f"{share} the slower of the best decoding alone and inference alone")
    return f"- By default ({TITLES[name]}): {', and '.join(parts) or 'not measured'}."


def folder(results: Entry) -> str:
    entries = judged(results)
    peer = entries["pytorch"]
    cells = [
        [
            TITLES[name],
            cell(entry, "rate", ",.0f"),
            ratio(entry["rate"] / peer["rate"])
            if "boxkiln" in name and "rate" in entry and "rate" in peer
            else "",
            *(
                format(entry[key], style) if key in entry else ""
                for key, style in (("whole_s", ".2f"), ("error", ".1%"))
            ),
        ]
        for name, entry in entries.items()
    ]
    headings = ["", "Pictures a second", "Speed-up", "Whole command, seconds", "Unmatched boxes"]
    notes = [
        verdict(entries),
        f"- A level of noise leaves {results['noise_error']:.1%} of FP32's boxes unmatched.",
    ]
    if "rate" in peer:
        notes.append(
            f"- PyTorch did best with {peer['workers']} workers, "
            f"whose DataLoader alone gives {peer['loader_rate']:,.0f} a second."
        )
    heading = (
        f"{results['machine']}, {results['cores']} cores. {results['network']} at batch {results['batch']}, "
        f"on {results['pictures']:,} files of {results['mean_bytes'] / 1000:.0f} kB "
        f"with {results['boxes']:.0f} boxes each."
    )
    return "\n\n".join([heading, table(headings, cells), "\n".join(notes)])
