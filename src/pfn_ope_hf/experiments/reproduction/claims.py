"""Sets each of the paper's claims beside our figure, and says by one rule whether it held."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from scipy.stats import binomtest

from ...protocol.table import Figure

Results = dict[str, Any]
Find = Callable[[Results], Figure]

FORMS = {"ratio": "{:.2f}x ({:.2f}, {:.2f})", "share": "{:.0%} ({:.0%}, {:.0%})", "mse": "{:.3f} ({:.3f}, {:.3f})"}


@dataclass(frozen=True)
class Claim:
    words: str
    paper: str
    bound: float  # the least effect, or the most error, that the paper reports
    home: Find  # on the held-out prompts of the training pools
    new: Find | None = None  # on pools that no network trained on
    kind: str = "ratio"  # a key of FORMS

    def verdict(self, figure: Figure) -> str:
        """It held if our estimate reaches the paper's, and its whole interval shows an effect."""
        (estimate, low, high), nothing = figure, 0.5 if self.kind == "share" else 1
        if self.kind == "mse":
            return "held" if estimate <= self.bound else "failed: larger"
        if low > nothing:
            return "held" if estimate >= self.bound else "failed: smaller"
        return "failed: reversed" if high < nothing else "failed: no clear effect"


def _wins(contests: list[Results]) -> Figure:
    """The share in which our MSE is the lowest, with Wilson's interval."""
    wins = sum(contest["ratio"][0] > 1 for contest in contests)
    share = wins / len(contests)
    return [round(float(x), 4) for x in (share, *binomtest(wins, len(contests)).proportion_ci(method="wilson"))]


def _reward(suite: str) -> Find:
    return lambda r: r["reward_shift"][suite]["ratio"]


def _rows(suite: str) -> Find:
    return lambda r: r["rows"][suite]["fewest_against_most"]


def _in_both(experiment: str, find: Find) -> tuple[Find, Find]:
    return lambda r: find(r[experiment]["home"]), lambda r: find(r[experiment]["new"])


def _prior(effect: str) -> tuple[Find, Find]:
    """The interval is stretched to hold each seed's own estimate, so seeds that disagree show no clear effect."""

    def find(priors: Results) -> Figure:
        estimate, *ends = priors["effects"][effect]
        ends += [of_seed[0] for of_seed in priors["by_seed"][effect]]
        return [estimate, min(ends), max(ends)]

    return _in_both("priors", find)


CLAIMS = [
    Claim("Lower MSE than the best baseline under a seen reward", "3.7-9.3x", 3.7, _reward("seen")),
    Claim("... by the checkpoint itself", "3.7-9.3x", 3.7, _reward("seen_checkpoint")),
    Claim("... under a held-out criterion", "3.7-9.3x", 3.7, _reward("held_out")),
    Claim("... under that criterion less half of verbosity", "3.7-9.3x", 3.7, _reward("penalised")),
    Claim("... under another scorer", "2.0-4.1x", 2.0, _reward("other_scorer"), _reward("new")),
    Claim(
        "Lowest MSE for unseen targets under another scorer: share of pairs, or of new pools",
        "92% (11 of 12)",
        11 / 12,
        lambda r: _wins(r["pairs"]),
        lambda r: _wins(list(r["reward_shift"]["new"]["pools"].values())),
        kind="share",
    ),
    Claim(
        "Every direct method's MSE is low where the correction is under 0.2",
        "0.012 at most",
        0.012,
        *_in_both("corrections", lambda found: found["worst_direct_when_small"]),
        kind="mse",
    ),
    Claim(
        "Lower MSE than the best baseline where the correction is largest",
        "3.1x",
        3.1,
        *_in_both("corrections", lambda found: found["bins"]["0.8"]["ratio"]),
    ),
    Claim(
        "... and that ratio over the one just above 0.2",
        "1.9x",
        1.9,
        *_in_both("corrections", lambda found: found["widening"]),
    ),
    Claim("64 rows beat the best baseline's 2,048: seen targets", "3.9x", 3.9, _rows("seen")),
    Claim("... unseen targets under another scorer", "1.6x", 1.6, _rows("shift"), _rows("new")),
    Claim("Tilted and routed policies lower MSE: with one reward", "1.39-1.56x", 1.39, *_prior("policies_on_one")),
    Claim("... with combined rewards", "1.39-1.56x", 1.39, *_prior("policies_on_combined")),
    Claim("... at every n: the least", "1.39x", 1.39, *_in_both("priors", lambda found: found["policies_at_worst"])),
    Claim("Combined rewards lower MSE: with direct policies", "1.02-1.03x", 1.02, *_prior("rewards_on_direct")),
    Claim("... with tilted and routed ones", "1.11-1.14x", 1.11, *_prior("rewards_on_shifted")),
    Claim("Error is higher where the prior has no tasks", "above 1x", 1, lambda r: r["plane"]["sparse_over_dense"]),
    Claim(
        "... and the full prior lowers it there", "above 1x", 1, lambda r: r["plane"]["narrow_over_full_where_sparse"]
    ),
]


def judge_claims(results: Results) -> list[Results]:
    """`home` or `new` is absent where the pools gave that experiment no tasks."""
    rows = []
    for claim in CLAIMS:
        row: Results = {"claim": claim.words, "paper": claim.paper, "kind": claim.kind}
        for place, find in (("home", claim.home), ("new", claim.new)):
            with suppress(KeyError, ZeroDivisionError):
                row |= {place: {"figure": (figure := find(results)), "verdict": claim.verdict(figure)}} if find else {}
        rows.append(row)
    return rows


def claims_table(claims: list[Results], escape: Callable[[str], str] = str) -> str:
    """As Markdown."""

    def cells(claim: Results, place: str) -> list[str]:
        if place not in claim:
            return ["not run" * (place == "home"), ""]
        return [FORMS[claim["kind"]].format(*claim[place]["figure"]), claim[place]["verdict"]]

    header = ["Claim", "The paper", "Training pools, held-out prompts", "Verdict", "New pools", "Verdict"]
    rows = [[claim["claim"], claim["paper"], *cells(claim, "home"), *cells(claim, "new")] for claim in claims]
    return "\n".join(f"| {' | '.join(map(escape, row))} |" for row in [header, ["---"] * len(header), *rows])


def side_by_side(columns: dict[str, tuple[list[Results], str]]) -> str:
    """As Markdown, with a column for each title's claims and place. A claim that none of them tests is left out."""

    def cell(claim: Results, place: str) -> str:
        if place not in claim:
            return ""
        verdict = claim[place]["verdict"].replace("held", "**held**")
        return f"{FORMS[claim['kind']].format(*claim[place]['figure'])} {verdict}"

    header = ["Claim", "The paper", *columns]
    cells = zip(*([cell(claim, place) for claim in claims] for claims, place in columns.values()), strict=True)
    rows = [[claim.words, claim.paper, *found] for claim, found in zip(CLAIMS, cells, strict=True) if any(found)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
