"""What the README and docs/accuracy.md say of seasons of releases."""

from collections.abc import Callable

from scipy.stats import binomtest
from tables import markdown, read, with_interval

RULES = {"no_model": "Early stopping alone", "no_text": "With past scores", "network": "With the model (`decide`)"}
EQUAL = {
    "plain": "One candidate",
    "shuffled_predictions": "A wrong model",
    "noisy_scorer": "A noisy scorer",
    "8_candidates": "Eight candidates",
    "3_rewards": "Three requirements",
}


def figure(file: str, name: str, form: str = ".0%") -> str:
    return with_interval(read(f"more/{file}")["overall"][name], form)


def rate(file: str, name: str, form: str = ".0%") -> str:
    """With Wilson's interval over the trials, where pools are too few to resample."""
    results = read(f"more/{file}")
    trials, share = results["counts"][name], results["overall"][name][0]
    low, high = binomtest(round(share * trials), trials).proportion_ci(method="wilson")
    return with_interval([share, low, high], form)


def saving() -> str:
    overall = read("more/season")["overall"]
    no_model, no_text, network = (round(100 * overall[f"{rule}/labels"][0]) for rule in RULES)
    return (
        f"Of every 100 scores, `decide` saves {100 - network}. Stopping early saves {100 - no_model}, and using past "
        f"scores and identical responses saves {no_model - no_text} more; neither needs a model. **The model's own "
        f"part is the last step, from {no_text} scores to {network}.** The price is that `decide` misses "
        f"{1 - overall['network/winners_shipped'][0]:.0%} of the candidates that full scoring would ship."
    )


def season() -> str:
    scores = {
        "Labels used": ("labels", ".0%"),
        "Labels used on close calls": ("close_call_labels", ".0%"),
        "Same verdict": ("same_verdict", ".1%"),
        "Winners shipped": ("winners_shipped", ".0%"),
        "Shipped though no better": ("losers_shipped", ".1%"),
    }
    rows = (
        [title, *(figure("season", f"{rule}/{score}", form) for rule in RULES)]
        for title, (score, form) in scores.items()
    )
    results = read("more/season")
    releases = f"{results['counts']['network/labels']} releases, {len(results['pools'])} datasets"
    return markdown([releases, *RULES.values()], rows)


def more() -> str:
    pools = read("more/season")["pools"]
    costlier = [f"`{pool}`" for pool, found in pools.items() if found["network/labels"] > found["no_model/labels"]]
    loss = f" It uses more on {', '.join(costlier)}." if costlier else ""
    worst = min(pools, key=lambda pool: pools[pool].get("network/winners_shipped", 1))
    retired, changed = (
        figure("season-changed-scorer", f"{kind}_scorer/labels_over_no_earlier_scores")
        for kind in ("retired", "changed")
    )
    missed = read("more/winners")["missed"]
    clear, barely = (with_interval(missed[kind]["share"], ".1%") for kind in ("clear", "barely_clear"))
    return "\n".join(
        [
            f"- Of the winners with p < 0.01, it ships {figure('season', 'network/clear_winners_shipped', '.1%')}. "
            f"Of all winners on its worst dataset, `{worst}`, it ships {pools[worst]['network/winners_shipped']:.0%}.",
            f"- With no history, on every pair of systems of `workbench` and `elyza`, it misses {clear} of the winners "
            f"with p < 0.01, and {barely} of those with p from 0.003 to 0.01.",
            f"- At equal agreement with full scoring, `decide` uses "
            f"{figure('season', 'network/labels_over_no_model')} of the labels of early stopping alone.{loss}",
            f"- When neither system has any scores, `decide` uses {figure('season', 'from_no_scores_network/labels')} "
            f"of the labels, against {figure('season', 'from_no_scores_no_model/labels')} without the model. It "
            f"reaches the same verdict {figure('season', 'from_no_scores_network/same_verdict')} of the time.",
            f"- With a second, cheap scorer as a signal, it uses "
            f"{figure('season-signal', 'signal/labels_over_no_signal')} as many labels, on the "
            f"{len(read('more/season-signal')['pools'])} datasets where that was measured.",
            f"- With reference answers, it uses "
            f"{figure('season-references', 'references/labels_over_no_references')} "
            f"as many labels, on {len(read('more/season-references')['pools'])} datasets scored by people or a judge.",
            f"- With a retired scorer's scores as a signal, it uses {retired} of the labels that it would with no "
            f"earlier scores, on {len(read('more/season-changed-scorer')['pools'])} datasets. Where rechecks must "
            f"first find the change, it uses {changed}.",
            f"- The forecast of `--dry-run` is within a factor of 2 of the labels used "
            f"{figure('season', 'forecast/within_a_factor_of_2')} of the time.",
        ]
    )


def equal() -> str:
    counts = read("more/season-equal")["counts"]

    def cell(name: str) -> str:
        return rate("season-equal", f"equal/{name}", ".1%") if f"equal/{name}" in counts else ""

    rows = [[title, cell(name), cell(f"{name}_in_full"), str(counts[f"equal/{name}"])] for name, title in EQUAL.items()]
    table = markdown(["", "`decide` ships", "Full scoring ships", "Trials"], rows)
    return f"{table}\n\nAt the stop, the 90% interval holds the true difference in {cell('interval_holds')} of trials."


def gains() -> str:
    points = 2, 5, 10

    def cell(file: str, gain: str) -> str:
        overall = read(f"more/{file}")["overall"]
        if f"{gain}/shipped" not in overall:
            return ""
        labels, in_full = (overall[f"{gain}/{score}"][0] for score in ("label_count", "shipped_in_full"))
        return f"{labels:.0f} labels; ships {rate(file, f'{gain}/shipped')} against {in_full:.0%}"

    def row(file: str) -> list[str]:
        prompts = read(f"more/{file}")["overall"][f"gain_{points[0]}/prompts"][0]
        return [f"{prompts:,.0f}", *(cell(file, f"gain_{gain}") for gain in points)]

    rows = (row(f"season-gains-{size}") for size in (300, 600, 1500))
    return markdown(["Prompts", *(f"Gain of {gain} points" for gain in points)], rows)


TABLES: dict[str, Callable[[], str]] = {
    "season-saving": saving,
    "season": season,
    "season-more": more,
    "season-equal": equal,
    "season-gains": gains,
}
