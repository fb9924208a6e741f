"""The tables of docs/reproduction.md, from the results of training/miniature.py."""

from collections.abc import Callable
from typing import Any

from tables import figure, markdown, read, with_interval

SCORES = {"ratio": "ratio", "share": "coverage", "mse": "mse"}  # by kind of claim, a score that is written alike
COLUMNS = {"papers": "The paper's network", "ours": "Our network", "ours_wider": "Ours, on a wider prior"}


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


def networks() -> str:
    results = read("miniature")

    def sentence(column: str, name: str) -> str:
        network, error = results["networks"][name], with_interval(results["held_out_mse"][name], ".2f")
        return f"- {COLUMNS[column]}: {network['parameters']:,} weights, {network['steps']:,} steps, MSE {error}."

    return "\n".join(sentence(*chosen) for chosen in results["chosen"].items())


def relatedness() -> str:
    results = read("miniature-short")

    def row(title: str, suite: str, key: str) -> list[str]:
        found = results["relatedness"][results["plan"][key]]
        ratios = (with_interval(results["rewards"][suite]["ratio"][name], ".2f", "x") for name in results["chosen"])
        shares = (with_interval(found[name], ".0%") for name in ("within", "between"))
        return [title, *shares, *ratios]

    rewards = [
        ("Held-out criterion", "held_out", "held_out_reward"),
        ("A related scorer", "related_scorer", "related_reward"),
        ("Another scorer", "other_scorer", "other_reward"),
    ]
    header = ["", "Explained within LLMs", "Explained between LLMs", *map(COLUMNS.__getitem__, results["chosen"])]
    return markdown(header, (row(*one) for one in rewards))


TABLES: dict[str, Callable[[], str]] = {
    "claims": claims,
    "claims-held": claims_held,
    "miniature-networks": networks,
    "miniature-relatedness": relatedness,
}
