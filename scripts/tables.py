"""What every table of the manual is made with."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "hub_card" / "results"
OVERALL = "**over pools**"
SHARES = ("coverage", "accuracy", "worse", "warned", "better", "_verdict")  # in the name of a score that is a share


def read(name: str) -> dict[str, Any]:
    return json.loads((RESULTS / f"{name}.json").read_bytes())


def load(name: str) -> dict[str, Any]:
    results = read(name)
    return results["pools"] | ({OVERALL: results["overall"]} if "overall" in results else {})


def figure(scores: dict[str, list[float]], score: str) -> str:
    is_ratio = score.endswith(("ratio", "gain"))
    if is_ratio:
        form = ".2f"
    elif score == "wrong_verdict":
        form = ".1%"
    else:
        form = ".0%" if any(word in score for word in SHARES) else ".3f"
    return with_interval(scores[score], form, "x" if is_ratio else "") if score in scores else ""


def with_interval(numbers: Iterable[float], form: str, unit: str = "") -> str:
    """`numbers` are an estimate and the ends of its interval."""
    value, low, high = (format(number, form) for number in numbers)
    return f"{value}{unit} ({low.rstrip('%')}, {high.rstrip('%')})"


def markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
