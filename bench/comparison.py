"""Judges the GPU benchmark's entries: whose results are right, and who is fastest."""

from dataclasses import dataclass
from typing import Any

Entry = dict[str, Any]

OUT_OF_TIME = "out of time"
WRONG = "wrong results"
# Beyond this many times the error of PyTorch's own FP16, results are wrong.
ERROR_FACTOR = 2
# Two boxes with much the same score, or an overlap close to the limit, may be suppressed either way.
UNMATCHED_BOXES = 0.05


def judged(entry: Entry, most_error: float) -> Entry:
    """The entry, or only a failure in its place."""
    if "failure" in entry:
        return {"failure": entry["failure"]}
    if "median_ms" in entry and not entry["error"] <= most_error:
        return {"failure": WRONG, "error": entry["error"]}
    return entry


@dataclass(frozen=True)
class Comparison:
    facts: Entry
    ours: Entry
    peers: dict[str, Entry]

    @property
    def title(self) -> str:
        return f"{self.facts['network']} at batch {self.facts['batch']}"

    @property
    def best(self) -> Entry:
        timed = [entry for entry in self.peers.values() if "median_ms" in entry]
        return min(timed, key=lambda entry: entry["median_ms"], default={})

    def speed_up(self, key: str = "median_ms") -> float | None:
        """Over whichever mode is best at this figure."""
        theirs = [entry[key] for entry in self.peers.values() if key in entry]
        return min(theirs) / self.ours[key] if theirs and key in self.ours else None


def compare_network(case: Entry, modes: list[str], engine: str = "network") -> Comparison:
    facts = case["facts"]
    if "failure" in facts:
        return Comparison(facts, judged(facts, 0), {mode: judged(facts, 0) for mode in modes})
    limit = UNMATCHED_BOXES if facts.get("has_nms") else ERROR_FACTOR * facts.get("eager_error", 0)
    peers = {mode: judged(case.get(mode, {"failure": OUT_OF_TIME}), limit) for mode in modes}
    return Comparison(facts, judged(case.get(engine, {}), limit), peers)


def networks(results: Entry, engine: str = "network") -> list[Comparison]:
    cases = [case for case in results["cases"].values() if engine == "network" or engine in case]
    return [compare_network(case, results["modes"], engine) for case in cases]


def pipelines(results: Entry) -> list[Comparison]:
    return [
        Comparison(
            case["facts"],
            judged(case.get("pipeline", {}), UNMATCHED_BOXES),
            {mode: judged(case.get(f"{mode} pipeline", {}), UNMATCHED_BOXES) for mode in results["modes"]},
        )
        for case in results["cases"].values()
        if "boxes" in case["facts"]
    ]


def exported(results: Entry) -> list[Comparison]:
    """A peer is timed even if FP16 moves its boxes, and Boxkiln may move as many as eager PyTorch."""
    return [
        Comparison(
            case["facts"],
            judged(case["network"], max(UNMATCHED_BOXES, case["eager"].get("error", 0))),
            {mode: judged(case[mode], 1) for mode in results["modes"]},
        )
        for case in results["cases"].values()
    ]
