"""The tables of docs/reproduction.md, from the results of training/miniature.py."""

from collections.abc import Callable
from typing import Any

from tables import figure, markdown, read, with_interval

SCORES = {"ratio": "ratio", "share": "coverage", "mse": "mse"}  # by kind of claim, a score that is written alike
COLUMNS = {"papers": "The paper's network", "ours": "Our network", "ours_wider": "Ours, on a wider prior"}
SUITES = {
    "seen": "Seen reward",
    "held_out": "Held-out criterion",
    "penalised": "That, less half of length",
    "other_scorer": "Another scorer",
    "shift": "That, with unseen targets",
}


def _claims() -> list[dict[str, Any]]:
    return read("miniature")["claims"]


def claims() -> str:
    def cell(claim: dict[str, Any], column: str) -> str:
        if not (found := claim["columns"].get(column)):
            return "not run"
        score, verdict = SCORES[claim["kind"]], found["verdict"].removeprefix("failed: ")
        return f"{figure({score: found['figure']}, score)}: {'**held**' if verdict == 'held' else verdict}"

    rows = ([claim["claim"], claim["paper"], *(cell(claim, name) for name in COLUMNS)] for claim in _claims())
    return markdown(["Claim", "The paper", *COLUMNS.values()], rows)


def claims_held() -> str:
    def held(column: str) -> str:
        verdicts = [claim["columns"][column]["verdict"] for claim in _claims() if column in claim["columns"]]
        return f"{verdicts.count('held')} of {len(verdicts)}"

    return (
        f"Of the claims that were tested, {held('papers')} held with the paper's network, and {held('ours')} with ours."
    )


def gains() -> str:
    found = read("miniature")["rewards"]
    rows = (
        [title, *(with_interval(found[suite]["ratio"][name], ".2f", "x") for suite in SUITES)]
        for name, title in (COLUMNS | {"two_ridges": "Two ridge regressions"}).items()
    )
    return markdown(["", *SUITES.values()], rows)


def trials() -> str:
    results = read("miniature")

    def row(name: str) -> list[str]:
        column, network = name.split("-")[0], results["networks"][name]
        settings = [f"{network['parameters']:,}", f"{network['learning_rate']:g}", f"{network['steps']:,}"]
        ratio = with_interval(results["held_out_mse_over_chosen"][name], ".2f", "x")
        error = with_interval(results["held_out_mse"][name], ".2f")
        return [COLUMNS[column], *settings, error, "chosen" if results["chosen"][column] == name else ratio]

    header = ["", "Weights", "Learning rate", "Steps", "MSE", "Over the chosen one's"]
    return markdown(header, map(row, results["held_out_mse"]))


TABLES: dict[str, Callable[[], str]] = {
    "claims": claims,
    "claims-held": claims_held,
    "miniature-gains": gains,
    "miniature-trials": trials,
}
