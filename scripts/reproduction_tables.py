"""The tables of docs/reproduction.md, from the miniature's results as release 0.2 wrote them."""

from collections.abc import Callable
from typing import Any

from tables import figure, markdown, read

SCORES = {"ratio": "ratio", "share": "coverage", "mse": "mse"}  # by kind of claim, a score that is written alike
SUITES = {
    "seen": "Seen reward",
    "held_out": "Held-out criterion",
    "penalised": "That, less half of length",
    "other_scorer": "Another scorer",
    "shift": "That, with unseen targets",
}
ESTIMATORS = {
    "24000_steps": "The paper's method, as in the claims: 186,894 weights, 24,000 steps",
    "48000_steps": "... 48,000 steps",
    "combined_shifted/0": "... 4,000 steps, seed 0",
    "combined_shifted/1": "... 4,000 steps, seed 1",
    "larger": "... 4,000 steps, 784,974 weights",
    "one_direct": "... 4,000 steps, a prior of one reward and direct policies, two seeds",
    "two_ridges": "Two ridge regressions, one of them pretrained",
    "told_seen_rewards": "An oracle told both sides' seen rewards",
    "told_target_rewards": "An oracle told the target's rewards",
}


def _tested_claims() -> list[dict[str, Any]]:
    return [claim for claim in read("miniature")["papers"]["claims"] if "home" in claim]


def claims() -> str:
    def row(claim: dict[str, Any]) -> list[str]:
        score, found = SCORES[claim["kind"]], claim["home"]
        words = claim["claim"].removesuffix(", or of new pools")
        return [words, claim["paper"], figure({score: found["figure"]}, score), found["verdict"]]

    return markdown(["Claim", "The paper", "The miniature", "Verdict"], map(row, _tested_claims()))


def claims_held() -> str:
    verdicts = [claim["home"]["verdict"] for claim in _tested_claims()]
    return (
        f"Of the paper's {len(verdicts)} claims that the miniature tested, {verdicts.count('held')} held, and "
        f"{verdicts.count('failed: smaller')} showed a smaller effect."
    )


def gains() -> str:
    found = read("miniature")["gains"]
    rows = (
        [title, *(figure({"ratio": found[suite][name]}, "ratio") for suite in SUITES)]
        for name, title in ESTIMATORS.items()
    )
    return markdown(["", *SUITES.values()], rows)


TABLES: dict[str, Callable[[], str]] = {"claims": claims, "claims-held": claims_held, "miniature-gains": gains}
