"""The tables of the README, docs/accuracy.md, and the manual's other measured figures."""

from collections.abc import Callable
from statistics import median
from typing import Any

from tables import OVERALL, Column, figure, load, markdown, read

from pfn_ope_hf.protocol.results import OURS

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


def coverage(file: str) -> Column:
    return "Coverage", file, OURS, "coverage"


def with_history(file: str) -> str:
    means = {"logged_mean": "Logged mean", "history_mean": "History's mean"}
    fitted = {"history_ridge": "Ridge", "history_boosting": "Boosting", "best_baseline": "Best baseline"}
    interval_score = "Interval score", file, "history_mean", "interval_score_ratio"
    return by_pool(*against(file, **means, **fitted), coverage(file), interval_score)


def other_settings() -> str:
    files = {
        "K = 2": "more/history-2",
        "K = 16": "more/history-16",
        "K = 8, with half of the history's cells missing": "more/half-missing",
        "K = 8, and the candidate is the best of the nine": "more/best-candidate",
    }
    scores = {
        "Logged mean": ("logged_mean", "mse_ratio"),
        "History's mean": ("history_mean", "mse_ratio"),
        "Coverage": (OURS, "coverage"),
        "Wrong verdict": (OURS, "wrong_verdict"),
    }
    rows = ([title, *(over_pools(file, *score) for score in scores.values())] for title, file in files.items())
    return markdown(["Over pools", *scores], rows)


def verdicts() -> str:
    files = {"none": "no-history", "K = 4": "history-4", "K = 8": "history-8"}
    scores = {
        "Right verdict": "right_verdict",
        "Wrong verdict": "wrong_verdict",
        "Right sign": "sign_accuracy",
        "Better candidate warned of": "better_warned",
    }
    rows = ([title, *(over_pools(file, OURS, score) for score in scores.values())] for title, file in files.items())
    return markdown(["History", *scores], rows)


def damaged() -> str:
    scores = {
        f"{setting}: {title}": f"{key}_{score}"
        for key, setting in (("alone", "No history"), ("history", "K = 4"))
        for score, title in (("better", "called better"), ("worse_or_warned", "called worse, or warned of"))
    }
    kinds = read("more/candidates")["kinds"]
    rows = ([title, *(figure(kinds[kind], score) for score in scores.values())] for kind, title in DAMAGE.items())
    return markdown(["The candidate's responses", *scores], rows)


def deciding(*columns: tuple[str, str, str]) -> str:
    """Each column is a title, an experiment of benchmarks/decide.py and a score."""
    experiments = read("more/decide")["experiments"]
    rows = (
        [pool, *(figure(experiments[name].get(pool, {}), score) for _, name, score in columns)]
        for pool in experiments["history"]
    )
    return markdown(["Pool", *(column[0] for column in columns)], rows)


def label_coverage(experiment: str) -> str:
    columns = {f"{labels} labels": f"coverage_{labels}" for labels in (10, 20, 40, 80)}
    columns |= {"20, shuffled": "shuffled_coverage", "20, shifted": "shifted_coverage"}
    return deciding(*((title, experiment, score) for title, score in columns.items()))


def mishaps() -> str:
    def row(title: str, found: dict[str, Any]) -> list[str]:
        share, low, high = (100 * number for number in found["share"])
        counted = {"ships": "shipped", "has_verdict": "a verdict"}[found["counted"]]
        outcome = "stops with a message" if found["stops"] == found["runs"] else f"{found['labels']:.0f}"
        return [title, f"{counted}: {share:.0f}% ({low:.0f}, {high:.0f})", str(found["runs"]), outcome]

    rows = (row(*item) for item in read("more/mishaps")["mishaps"].items())
    return markdown(["What happened; the truth", "Outcome", "Runs", "Labels, of 120"], rows)


def headline() -> str:
    def unlabelled(file: str, baseline: str) -> list[str]:
        return [over_pools(file, baseline, "mse_ratio"), over_pools(file, OURS, "coverage")]

    def labelled(experiment: str) -> list[str]:
        found = read("more/decide")["experiments"][experiment][OVERALL]
        return [figure(found, "label_mean_mse_ratio"), figure(found, "coverage_20")]

    rows = [
        ["the log alone", "0", "the logged mean", *unlabelled("no-history", "logged_mean")],
        ["4 systems", "0", "their mean", *unlabelled("history-4", "history_mean")],
        ["8 systems", "0", "their mean", *unlabelled("history-8", "history_mean")],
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
    "history-8": lambda: with_history("history-8"),
    "history-4": lambda: with_history("history-4"),
    "other-settings": other_settings,
    "no-history": lambda: by_pool(
        *against("no-history", logged_mean="Logged mean", dm_ridge="DM-ridge", best_baseline="Best baseline"),
        coverage("no-history"),
        ("Better candidate warned of", "no-history", OURS, "better_warned"),
    ),
    "verdicts": verdicts,
    "damaged": damaged,
    "unhelpful": lambda: markdown(
        ["Called worse", "Warned of", "Wrong verdict", "Coverage"],
        [[over_pools("more/unhelpful", OURS, s) for s in ("called_worse", "warned", "wrong_verdict", "coverage")]],
    ),
    "judge": lambda: by_pool(*against("more/judge", logged_mean="Logged mean", cje="cje-eval"), coverage("more/judge")),
    "labels": lambda: deciding(
        *((title, "history", f"{peer}_mse_ratio") for peer, title in PEERS.items()),
        ("No history: labels' mean", "no_history", "label_mean_mse_ratio"),
    ),
    "label-coverage": lambda: label_coverage("history"),
    "label-coverage-alone": lambda: label_coverage("no_history"),
    "decisions": lambda: deciding(
        ("Equal systems: false verdict", "equal_systems", "false_verdict"),
        ("Clear gap: labels to a verdict", "history", "labels_to_verdict"),
        ("over random labels'", "history", "labels_ratio"),
        ("Best of six: regret", "best_of_six", "regret"),
        ("by successive halving", "best_of_six", "halving_regret"),
    ),
    "mishaps": mishaps,
    "checkpoints": lambda: by_pool(
        *against("more/population", logged_mean="Default: logged mean"),
        coverage("more/population"),
        *against("more/population-0.1", logged_mean="0.1: logged mean"),
        coverage("more/population-0.1"),
    ),
    "finetune": lambda: by_pool(
        *against(
            "more/finetune",
            alone="Neither",
            finetuned_alone="Fine-tuned, no history",
            finetuned_with_history="Fine-tuned, with the history",
        )
    ),
    "speed": speed,
}
