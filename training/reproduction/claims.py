"""Sets each of the paper's claims beside each column's figure, and says by one rule whether it held."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from scipy.stats import binomtest

from pfn_ope_hf.evaluate.score_table import Figure

from .experiments import Part

FORMS = {"ratio": "{:.2f}x ({:.2f}, {:.2f})", "share": "{:.0%} ({:.0%}, {:.0%})", "mse": "{:.3f} ({:.3f}, {:.3f})"}

Find = Callable[[Part, str], Figure]  # from the results and a column


@dataclass(frozen=True)
class Claim:
    words: str
    paper: str
    bound: float  # the least effect, or the most error, that the paper reports
    find: Find
    kind: str = "ratio"  # a key of FORMS

    def verdict(self, figure: Figure) -> str:
        """It held if our estimate reaches the paper's, and its whole interval shows an effect."""
        (estimate, low, high), nothing = figure, 0.5 if self.kind == "share" else 1
        if self.kind == "mse":
            return "held" if estimate <= self.bound else "failed: larger"
        if low > nothing:
            return "held" if estimate >= self.bound else "failed: smaller"
        return "failed: reversed" if high < nothing else "failed: no clear effect"


def _at(path: str) -> Find:
    """The figure under these keys, of which * stands for the column."""

    def find(results: Part, column: str) -> Figure:
        *keys, last = (column if key == "*" else key for key in path.split())
        for key in keys:
            results = results[key]
        return results[last]

    return find


def _wins(results: Part, column: str) -> Figure:
    """The share of the pairs in which the column's MSE is under every baseline's, with Wilson's interval."""
    wins = [pair["ratio"][column][0] > 1 for pair in results["pairs"].values()]
    interval = binomtest(sum(wins), len(wins)).proportion_ci(method="wilson")
    return [round(float(share), 4) for share in (sum(wins) / len(wins), *interval)]


CLAIMS = [
    Claim("Lower MSE than the best baseline under a seen reward", "3.7-9.3x", 3.7, _at("rewards seen ratio *")),
    Claim("... under a held-out criterion", "3.7-9.3x", 3.7, _at("rewards held_out ratio *")),
    Claim("... under that criterion less half of verbosity", "3.7-9.3x", 3.7, _at("rewards penalised ratio *")),
    Claim("... under another scorer", "2.0-4.1x", 2.0, _at("rewards other_scorer ratio *")),
    Claim("Lowest MSE for unseen targets under another scorer: share of pairs", "92%", 11 / 12, _wins, "share"),
    Claim(
        "Every direct method's MSE is low where the correction is under 0.2",
        "0.012 at most",
        0.012,
        _at("corrections worst_direct_when_small"),
        "mse",
    ),
    Claim("Lower MSE where the correction is largest", "3.1x", 3.1, _at("corrections bins 0.8 ratio *")),
    Claim("... and that ratio over the one just above 0.2", "1.9x", 1.9, _at("corrections widening *")),
    Claim("64 rows beat the best baseline's 2,048: seen targets", "3.9x", 3.9, _at("rows seen fewest_against_most *")),
    Claim("... unseen targets under another scorer", "1.6x", 1.6, _at("rows shift fewest_against_most *")),
    Claim("Tilt and routing lower MSE: with one reward", "1.39-1.56x", 1.39, _at("priors * effects policies_on_one")),
    Claim("... with combined rewards", "1.39-1.56x", 1.39, _at("priors * effects policies_on_combined")),
    Claim("... at every n: the least", "1.39x", 1.39, _at("priors * effects policies_at_worst")),
    Claim("Combined rewards lower MSE: direct policies", "1.02-1.03x", 1.02, _at("priors * effects rewards_on_direct")),
    Claim("... tilted and routed ones", "1.11-1.14x", 1.11, _at("priors * effects rewards_on_shifted")),
    Claim("Error is higher where the prior has no tasks", "above 1x", 1, _at("plane * far_over_near")),
    Claim("... and the full prior lowers it there", "above 1x", 1, _at("plane * narrow_over_full")),
]


def judge_claims(results: Part, columns: list[str]) -> list[Part]:
    """A claim lacks a column for which its experiment had no tasks."""
    rows = []
    for claim in CLAIMS:
        found = {}
        for column in columns:
            with suppress(KeyError):
                found[column] = {"figure": (figure := claim.find(results, column)), "verdict": claim.verdict(figure)}
        rows.append({"claim": claim.words, "paper": claim.paper, "kind": claim.kind, "columns": found})
    return rows


def claims_table(claims: list[Part], columns: list[str]) -> str:
    """As Markdown."""

    def cell(claim: Part, column: str) -> str:
        found = claim["columns"].get(column)
        return f"{FORMS[claim['kind']].format(*found['figure'])} {found['verdict']}" if found else ""

    header = ["Claim", "The paper", *columns]
    rows = [[claim["claim"], claim["paper"], *(cell(claim, column) for column in columns)] for claim in claims]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
