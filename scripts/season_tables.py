"""The tables of the season protocol, in the README and docs/accuracy.md."""

from collections.abc import Callable

from scipy.stats import binomtest
from tables import markdown, read

RULES = {"no_model": "no model", "no_text": "no text", "network": "the model"}
EQUAL = {
    "plain": "one candidate",
    "shuffled_predictions": "shuffled predictions",
    "noisy_scorer": "a noisy scorer",
    "8_candidates": "8 candidates",
    "3_rewards": "3 rewards",
}


def figure(file: str, name: str, form: str = ".0%") -> str:
    value, low, high = (format(number, form) for number in read(f"more/{file}")["overall"][name])
    return f"{value} ({low.rstrip('%')}, {high.rstrip('%')})"


def rate(file: str, name: str, form: str = ".0%") -> str:
    """With Wilson's interval over the trials, where pools are too few to resample."""
    results = read(f"more/{file}")
    trials, share = results["counts"][name], results["overall"][name][0]
    low, high = binomtest(round(share * trials), trials).proportion_ci(method="wilson")
    return f"{share:{form}} ({format(low, form).rstrip('%')}, {format(high, form).rstrip('%')})"


def headline() -> str:
    scores = "labels", "same_verdict", "winners_shipped"
    rows = [["Score everything, and run a paired t-test", "100%", "100%", "100%"]]
    for rule, title in (("no_model", "`decide`'s rule, with no model"), ("network", "**`decide`**")):
        rows.append([title, *(figure("season", f"{rule}/{score}") for score in scores)])
    return markdown(["", "Labels", "The same verdict", "Winners shipped"], rows)


def season() -> str:
    scores = {
        "Labels, of full scoring's": ("labels", ".1%"),
        "... on close calls": ("close_call_labels", ".0%"),
        "The same verdict": ("same_verdict", ".1%"),
        "Winners shipped": ("winners_shipped", ".1%"),
        "No better, and shipped": ("losers_shipped", ".1%"),
    }
    rows = (
        [title, *(figure("season", f"{rule}/{score}", form) for rule in RULES)]
        for title, (score, form) in scores.items()
    )
    results = read("more/season")
    weeks = f"{results['counts']['network/labels']} weeks of {len(results['pools'])} pools"
    return markdown([weeks, *(f"With {title}" for title in RULES.values())], rows)


def more() -> str:
    scores = {
        "Labels over those with no model, at equal agreement": ("network/labels_over_no_model", ".2f"),
        "From no scores, two systems: labels, of scoring both": ("from_no_scores_network/labels", ".1%"),
        "... over those with no model": ("from_no_scores_network/labels_over_no_model", ".2f"),
        "... the same verdict": ("from_no_scores_network/same_verdict", ".1%"),
        "... the same verdict, with no model": ("from_no_scores_no_model/same_verdict", ".1%"),
        "The forecast of labels is within a factor of 2": ("forecast/within_a_factor_of_2", ".0%"),
    }
    return markdown(["", "Measured"], ([title, figure("season", *score)] for title, score in scores.items()))


def equal() -> str:
    counts = read("more/season-equal")["counts"]

    def cell(name: str) -> str:
        return rate("season-equal", f"equal/{name}", ".1%") if f"equal/{name}" in counts else ""

    rows = [[title, cell(name), cell(f"{name}_in_full"), str(counts[f"equal/{name}"])] for name, title in EQUAL.items()]
    rows.append(
        ["one candidate: the 90% interval holds 0 at the stop", cell("interval_holds"), "", str(counts["equal/plain"])]
    )
    return markdown(["With", "Shipped, with Wilson's interval", "... by scoring everything", "Trials"], rows)


def gains() -> str:
    def row(file: str, points: int) -> list[str]:
        results, name = read(f"more/{file}"), f"gain_{points}"
        prompts, labels = (results["overall"][f"{name}/{score}"][0] for score in ("prompts", "label_count"))
        shipped = (rate(file, f"{name}/{score}") for score in ("shipped", "shipped_in_full"))
        return [f"{prompts:,.0f}", str(points), f"{labels:.0f}", *shipped, str(results["counts"][f"{name}/shipped"])]

    files = [f"season-gains-{size}" for size in (300, 600, 1500)]
    rows = (
        row(file, points)
        for file in files
        for points in (2, 5, 10)
        if f"gain_{points}/shipped" in read(f"more/{file}")["counts"]
    )
    return markdown(
        ["Prompts", "Gain, in points", "Mean labels", "Shipped", "... by scoring everything", "Trials"], rows
    )


def signal() -> str:
    names = "no_signal/labels", "signal/labels", "no_signal/same_verdict", "signal/same_verdict"
    rows = [
        [pool, *(f"{scores[name]:.0%}" for name in names), ""]
        for pool, scores in read("more/season-signal")["pools"].items()
    ]
    ratio = figure("season-signal", "signal/labels_over_no_signal", ".2f")
    rows.append(["**over pools**", *(figure("season-signal", name) for name in names), ratio])
    return markdown(
        ["Pool", "Labels", "... with the signal", "The same verdict", "... with the signal", "Ratio of labels"], rows
    )


TABLES: dict[str, Callable[[], str]] = {
    "season-headline": headline,
    "season": season,
    "season-more": more,
    "season-equal": equal,
    "season-gains": gains,
    "season-signal": signal,
}
