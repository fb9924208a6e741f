"""The tables of the README, docs/accuracy.md, and the manual's other measured figures."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from tables import OVERALL, Column, figure, load, markdown, read

from pfn_ope_hf.protocol.results import OTHER, OURS

EIGHT, SPARSE, ONE_LOG = "history-8", "sparse-history", "no-history"
SETTINGS = {EIGHT: "8 systems", SPARSE: "8 systems, 25 labels each", ONE_LOG: "one log"}
BEST = "more/best-candidate"
RIDGE = "history_ridge"
ESTIMATORS = {OURS: "Ours", OTHER: "Release 0.2", RIDGE: "Ridge"}
PEERS = {
    "label_mean": "Labels' mean",
    "ppi_past_scores": "PPI++ on past scores",
    "ppi_our_predictions": "PPI++ on our predictions",
    "active_without_text": "Active, without text",
}
DAMAGE = {
    "shuffled_with_platitudes": "words shuffled, with a list of platitudes",
    "answers_off_by_one": "every final answer off by one",
    "prompt_echoed": "the prompt, echoed",
    "insult_appended": "an insult appended",
    "off_topic": "another prompt's response",
    "empty": "empty",
}


def by_pool(*columns: Column) -> str:
    rows = (
        [pool, *(figure(load(file)[pool].get(name, {}), score) for _, file, name, score in columns)]
        for pool in load(columns[0][1])
    )
    return markdown(["Pool", *(column[0] for column in columns)], rows)


def over_pools(file: str, name: str, score: str) -> str:
    return figure(load(file)[OVERALL].get(name, {}), score)


def against(file: str, **titles: str) -> list[Column]:
    return [(title, file, name, "mse_ratio") for name, title in titles.items()]


def lowest_pool(pools: dict[str, dict[str, list[float]]], score: str) -> str:
    """The lowest figure of any pool, with the pool's name."""
    found = {pool: scores for pool, scores in pools.items() if score in scores and pool != OVERALL}
    pool = min(found, key=lambda pool: found[pool][score][0], default=None)
    return f"{figure(found[pool], score)}, {pool}" if pool else ""


def screening(file: str) -> str:
    gains = ((f"Gain: {title.lower()}", file, name, "gain") for name, title in ESTIMATORS.items())
    return by_pool(*gains, ("Coverage: ours", file, OURS, "coverage"), ("release 0.2", file, OTHER, "coverage"))


def summary() -> str:
    def overall(file: str, score: str) -> list[str]:
        return [over_pools(file, name, score) for name in ESTIMATORS]

    def lowest(file: str, score: str) -> list[str]:
        return [lowest_pool({pool: found[name] for pool, found in load(file).items()}, score) for name in ESTIMATORS]

    rows = []
    for file, setting in SETTINGS.items():
        rows += [
            [setting, "Gain", *overall(file, "gain")],
            ["", "... in the worst pool", *lowest(file, "gain")],
            ["", "MSE over ours", *overall(file, "mse_ratio")],
            ["", "Gain on rows", *overall(file, "row_gain")],
            ["", "Coverage", *overall(file, "coverage")],
            ["", "... in the lowest pool", *lowest(file, "coverage")],
        ]
    rows += [["the best of nine", "Gain", *overall(BEST, "gain")], ["", "Coverage", *overall(BEST, "coverage")]]
    return markdown(["Setting", "Over pools", *ESTIMATORS.values()], rows)


def verdicts() -> str:
    scores = {
        "Right verdict": "right_verdict",
        "Wrong verdict": "wrong_verdict",
        "Right sign": "sign_accuracy",
        "Better candidate warned of": "better_warned",
    }
    settings = SETTINGS | {BEST: "the best of nine"}
    rows = ([title, *(over_pools(file, OURS, score) for score in scores.values())] for file, title in settings.items())
    return markdown(["Setting", *scores], rows)


def damaged() -> str:
    scores = {
        f"{setting}: {title}": f"{key}_{score}"
        for key, setting in (("alone", "No history"), ("history", "K = 4"))
        for score, title in (("better", "called better"), ("worse_or_warned", "called worse, or warned of"))
    }
    kinds = read("more/candidates")["kinds"]
    rows = ([DAMAGE[kind], *(figure(kinds[kind], score) for score in scores.values())] for kind in kinds)
    return markdown(["The candidate's responses", *scores], rows)


def deciding(*columns: tuple[str, str, str]) -> str:
    """Each column is a title, an experiment of benchmarks/decide.py and a score."""
    experiments = read("more/decide")["experiments"]
    rows = (
        [pool, *(figure(experiments[name].get(pool, {}), score) for _, name, score in columns)]
        for pool in experiments["history"]
    )
    return markdown(["Pool", *(column[0] for column in columns)], rows)


def label_coverage() -> str:
    scores = {str(labels): f"coverage_{labels}" for labels in (10, 20, 40, 80)}
    scores |= {"20, predictions shuffled": "shuffled_coverage"}
    history, alone = (read("more/decide")["experiments"][name] for name in ("history", "no_history"))
    rows = (
        [title, *(cell for one in (history, alone) for cell in (figure(one[OVERALL], score), lowest_pool(one, score)))]
        for title, score in scores.items()
    )
    return markdown(["Labels", "8 systems", "its lowest pool", "One log", "its lowest pool"], rows)


def mishaps() -> str:
    def row(title: str, found: dict[str, Any]) -> list[str]:
        share, low, high = (100 * number for number in found["share"])
        counted = {"ships": "shipped", "has_verdict": "a verdict"}[found["counted"]]
        outcome = "stops with a message" if found["stops"] == found["runs"] else f"{found['labels']:.0f}"
        return [title, f"{counted}: {share:.0f}% ({low:.0f}, {high:.0f})", str(found["runs"]), outcome]

    rows = (row(*item) for item in read("more/mishaps")["mishaps"].items())
    return markdown(["What happened; the truth", "Outcome", "Runs", "Labels"], rows)


def headline() -> str:
    def unlabelled(file: str) -> list[str]:
        return [over_pools(file, OURS, "gain"), over_pools(file, OURS, "coverage")]

    def labelled(experiment: str) -> list[str]:
        found = read("more/decide")["experiments"][experiment][OVERALL]
        return [figure(found, "label_mean_mse_ratio"), figure(found, "coverage_20")]

    rows = [
        ["the log alone", "0", "the logged mean", *unlabelled(ONE_LOG)],
        ["8 systems, on 25 of 250 prompts each", "0", "their mean", *unlabelled(SPARSE)],
        ["8 systems", "0", "their mean", *unlabelled(EIGHT)],
        ["the log alone", "20", "the mean of 20 random labels", *labelled("no_history")],
        ["8 systems", "20", "the mean of 20 random labels", *labelled("history")],
    ]
    return markdown(["Scored so far", "Labels", "Against", "Squared error is lower by", "90% interval holds"], rows)


def speed() -> str:
    def row(job: str, runs: list[dict[str, float]]) -> list[str]:
        seconds, peak = [run["seconds"] for run in runs], max(run["peak_bytes"] or 0 for run in runs)
        spread = f" ({min(seconds):.3g}, {max(seconds):.3g})" if len(runs) > 1 else ""
        return [job, f"{median(seconds):.3g}{spread}", f"{peak / 1e9:.2f} GB" if peak else ""]

    rows = (row(job, runs) for part in read("more/speed")["parts"].values() for job, runs in part.items())
    return markdown(["Job", "Seconds", "Peak memory"], rows)


TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    "summary": summary,
    **{file: partial(screening, file) for file in SETTINGS},
    "verdicts": verdicts,
    "damaged": damaged,
    "unhelpful": lambda: markdown(
        ["Called worse", "Warned of", "Wrong verdict", "Coverage"],
        [[over_pools("more/unhelpful", OURS, s) for s in ("called_worse", "warned", "wrong_verdict", "coverage")]],
    ),
    "judge": lambda: by_pool(
        *against("more/judge", logged_mean="Logged mean", cje="cje-eval", other_checkpoint="Release 0.2"),
        ("Coverage", "more/judge", OURS, "coverage"),
    ),
    "labels": lambda: deciding(
        *((title, "history", f"{peer}_mse_ratio") for peer, title in PEERS.items()),
        ("No history: labels' mean", "no_history", "label_mean_mse_ratio"),
    ),
    "label-coverage": label_coverage,
    "decisions": lambda: deciding(
        ("Best of six: regret", "best_of_six", "regret"),
        ("by successive halving", "best_of_six", "halving_regret"),
    ),
    "mishaps": mishaps,
    "speed": speed,
}
