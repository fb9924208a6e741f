"""What the manual says of systems that are run on demand, of rankings and of preferences."""

from collections.abc import Callable

from season_tables import figure, rate
from tables import markdown, read, with_interval

RULES = {"no_model": "Early stopping alone", "network": "With the network", "rasch": "With a Rasch model (`decide`)"}
PEERS = {"halving": "Halving", "sysrs": "SySRs", "wilcoxon": "`WilcoxonPruner`"}


def whole_bill() -> str:
    def row(title: str, file: str, spent: str, ours: str, without_the_network: str, alone: str) -> list[str]:
        overall = read(f"more/{file}")["overall"]
        paid, *others = (f"{overall[f'{rule}/{spent}'][0]:.0%}" for rule in (ours, without_the_network, alone))
        same, winners = (f"{overall[f'{ours}/{score}'][0]:.0%}" for score in ("same_verdict", "winners_shipped"))
        return [title, f"**{paid}**", *others, same, winners]

    # A system that is run on demand has no responses to read, so `decide` does not use the network on it.
    rows = [
        row("Runs, as with agents", "runs", "runs", "rasch", "rasch", "no_model"),
        row("Scores, as with raters", "season", "labels", "network", "no_text", "no_model"),
        row("Both alike", "season-bill", "runs_and_labels", "bill", "bill", "bill_no_model"),
    ]
    header = ["You pay", "Without the transformer", "Early stopping alone", "Same verdict", "Winners shipped"]
    return markdown(["What costs most", *header], rows)


def runs() -> str:
    scores = {
        "Runs made": ("runs", ".0%"),
        "Same verdict": ("same_verdict", ".1%"),
        "Winners shipped": ("winners_shipped", ".0%"),
        "Shipped though no better": ("losers_shipped", ".1%"),
    }
    rows = (
        [title, *(figure("runs", f"{rule}/{score}", form) for rule in RULES)] for title, (score, form) in scores.items()
    )
    results, workers = read("more/runs"), read("more/workers")
    releases = f"{results['counts']['network/runs']} releases, {len(results['pools'])} leaderboards"
    repeats = (f"{own['repeats/runs']:.0%} on `{name}`" for name, own in read("more/runs-repeats")["pools"].items())
    plain, wrong, in_full, repeated, repeated_in_full = (
        rate("repeats-equal" if "repeats" in name else "runs-equal", f"equal_runs/{name}", ".1%")
        for name in ("plain", "wrong_model", "plain_in_full", "repeats", "repeats_in_full")
    )
    return "\n".join(
        [
            markdown([releases, *RULES.values()], rows),
            "",
            f"- The network takes {figure('runs', 'network/runs_over_rasch')} of the runs that a Rasch model does. On "
            "the training leaderboards it took more, so `decide` uses the Rasch model where it cannot read responses.",
            f"- Where each winner is then run in full, as with `--promote`, it makes "
            f"{figure('runs', 'winners_completed/runs')} of the runs.",
            f"- With up to five repeats, its share of the runs is {' and '.join(repeats)}. It reaches "
            f"the same verdict in {rate('runs-repeats', 'repeats/same_verdict')}.",
            f"- Equal systems ship in {plain}, and in {wrong} with a wrong model, where the full run ships {in_full}. "
            f"With repeats they ship in {repeated}, against {repeated_in_full}.",
            f"- On the datasets with texts, where a run costs as much as a score, it pays "
            f"{figure('season-bill', 'bill/runs_and_labels')} of the bill, and early stopping alone "
            f"{figure('season-bill', 'bill_no_model/runs_and_labels')}.",
            f"- With runs of uneven length, {workers['workers']} workers are busy "
            f"{with_interval(workers['busy'], '.0%')} of the time, for "
            f"{with_interval(workers['extra_runs'], '.0f')} more runs. The checks were those of one "
            f"worker in {workers['same_checks']} of {workers['trials']} trials.",
        ]
    )


def ranking() -> str:
    results = read("more/rank")
    found, peers = results["overall"], [name for name in PEERS if f"0/60/{name}" in results["overall"]]

    def row(scored: int, labels: int) -> list[str]:
        regrets = (with_interval(found[f"{scored}/{labels}/{name}"], ".3f") for name in ("rank", *peers))
        title = f"{labels} labels, {'four scored systems' if scored else 'no history'}"
        return [title, *regrets, with_interval(found[f"{scored}/{labels}/over_the_best"], ".2f", "x")]

    def loses(own: dict[str, float]) -> bool:
        return own["0/60/rank"] + own["0/180/rank"] > own["0/60/halving"] + own["0/180/halving"]

    behind = sum(own["tau/rank_350"] < own["tau/even_350"] for own in results["pools"].values())
    header = [f"{results['tasks']} tasks, {len(results['pools'])} datasets", "`rank`", *map(PEERS.__getitem__, peers)]
    taus = [with_interval(found[f"tau/{name}"], ".2f") for name in ("rank_350", "even_350", "even_500")]
    alone = [with_interval(one["ratio"], ".2f", "x") for one in read("more/sweep")["settings"] if one["labels"] == 60]
    losses = sum(map(loses, results["pools"].values()))
    return "\n".join(
        [
            markdown([*header, "Over the best of those"], (row(s, n) for s in (0, 4) for n in (60, 180))),
            "",
            f"- With no history, halving does better on {losses} of the datasets.",
            f"- For the whole order, 350 labels give a Kendall's tau of {taus[0]}. Even sampling reaches {taus[1]} "
            f"with 350, and {taus[2]} with 500. With 350 it does better on {behind} of the datasets.",
            f"- The 90% intervals hold in {with_interval(found['intervals_hold'], '.0%')}, and the winner's in "
            f"{with_interval(found['winners_interval_holds'], '.0%')}. The winner's mean is off by "
            f"{with_interval(found['winners_error'], '+.2f')} standard deviations on average. It is given a "
            f"{found['winners_chance'][0]:.0%} chance of being the best on average, and is the best in "
            f"{with_interval(found['winner_is_best'], '.0%')}.",
            f"- Halving by the network's means alone, with 60 labels, has {alone[0]} the regret of halving by the "
            f"labels' means, and {alone[1]} with four scored systems.",
        ]
    )


def preferences() -> str:
    results = read("more/pairwise")
    shown = {name: with_interval(own, ".1%" if "equal" in name else ".0%") for name, own in results["overall"].items()}
    return (
        f"Over {results['tasks']} tasks, `decide --pairwise` makes {shown['comparisons']} of the comparisons, reaches "
        f"the same verdict in {shown['same_verdict']}, and ships {shown['winners_shipped']} of the winners. Under a "
        f"judge that picks the second response {results['second_chosen']:.0%} of the time, equal systems ship in "
        f"{shown['equal_ships']} of {results['equal_trials']} trials, and in {shown['equal_ships_in_full']} with every "
        "comparison made."
    )


TABLES: dict[str, Callable[[], str]] = {
    "whole-bill": whole_bill,
    "runs": runs,
    "ranking": ranking,
    "preferences": preferences,
}
