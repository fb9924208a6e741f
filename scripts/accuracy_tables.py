"""What the README and the manual say of estimates, fixed budgets, mishaps and speed."""

from collections.abc import Callable, Iterable
from statistics import median

from tables import OVERALL, figure, load, markdown, read, with_interval

from pfn_ope_hf.evaluate.results import OTHER, OURS

EIGHT, SPARSE, ONE_LOG, BEST = "history-8", "sparse-history", "no-history", "more/best-candidate"
SETTINGS = {EIGHT: "8 scored systems", SPARSE: "8 systems, 25 scores each", ONE_LOG: "The log alone"}
RIDGE, WITHOUT = "history_ridge", "without_references"
SHOWN_JOBS = (
    "Embedding and measuring 512 rows",
    "512 embedded prompts, 8 past systems",
    "5,000 embedded prompts, 50 past systems",
    "`estimate`, 10,000 rows, first run",
    "`estimate`, 10,000 rows, from the cache",
    "`estimate`, 1,000,000 short rows, under a cap of 6 GB",
)
# Plainer titles for the mishaps that are shown. Any other keeps the title that benchmarks/mishaps.py gives it.
MISHAPS = {
    "0.2 better on most rows, and 15 worse on 3%; worse": "A gain on most rows, a huge loss on 3%, and no range",
    "... with the reward's range": "A gain on most rows, a huge loss on 3%, and the range",
    "... noisy, and 0.25 deviations kinder": "A worse candidate, and a noisy scorer that drifts up a little",
    "... or passes half of what it failed": "A worse candidate, and a scorer that passes half of what it failed",
    "16 texts under 15 ids each, a noisy scorer; equal": "Equal systems, repeated prompts and a noisy scorer",
    "A small change, on these prompts, a noisy scorer; equal": "Equal systems, a noisy scorer and `--scope prompts`",
    "... a scorer that flips a tenth of its passes and fails": "Equal systems, flipped scores and `--scope prompts`",
    "A tenth of the candidate's rewards are zeros, unlike the log's; equal": "Equal means, but one has rare zeros",
    "Ten templates that move together, and are not named; equal": "Equal systems, on prompts from ten templates",
}


def over_pools(file: str, name: str, score: str) -> str:
    return figure(load(file)[OVERALL].get(name, {}), score)


def listed(pools: Iterable[str]) -> str:
    return ", ".join(f"`{pool}`" for pool in pools) or "no dataset"


def pools_under(limit: float, file: str, name: str, score: str) -> list[str]:
    """The pools whose score is under the limit, the lowest first."""
    scores = {pool: found[name][score][0] for pool, found in read(file)["pools"].items()}
    return sorted((pool for pool in scores if scores[pool] < limit), key=lambda pool: scores[pool])


def headline() -> str:
    def ratio(file: str) -> str:
        return f"{load(file)[OVERALL][OURS]['gain'][0]:.2f}x"

    losses, pools = len(pools_under(1, EIGHT, OURS, "gain")), len(read(EIGHT)["pools"])
    return (
        f"With no new scores, the estimate's squared error is {ratio(EIGHT)} lower than that of the past systems' mean "
        f"given eight scored systems, and {ratio(ONE_LOG)} lower given one. With eight, it is worse than their mean on "
        f"{losses} of {pools} datasets."
    )


def summary() -> str:
    scores = {
        "Gain": (OURS, "gain"),
        "Gain of ridge regression": (RIDGE, "gain"),
        "Gain of release 0.3": (OTHER, "gain"),
        "Coverage": (OURS, "coverage"),
        "Right sign of the difference": (OURS, "sign_accuracy"),
        "Right verdict": (OURS, "right_verdict"),
        "Wrong verdict": (OURS, "wrong_verdict"),
        "A better candidate gets a warning": (OURS, "better_warned"),
    }
    settings = SETTINGS | {BEST: "Candidate is the best of 9"}
    rows = ([title, *(over_pools(file, *score) for file in settings)] for title, score in scores.items())
    return markdown(["", *settings.values()], rows)


def losses() -> str:
    def row(file: str) -> list[str]:
        pools = read(file)["pools"].values()
        harmed, ridge = pools_under(1, file, OURS, "gain"), pools_under(1, file, RIDGE, "mse_ratio")
        gain, coverage = (min(found[OURS][score][0] for found in pools) for score in ("gain", "coverage"))
        return [SETTINGS[file], listed(harmed), f"{gain:.2f}x", f"{len(ridge)} of {len(pools)}", f"{coverage:.0%}"]

    header = ["", "The plain mean is better on", "Lowest gain", "Ridge is better on", "Lowest coverage"]
    return markdown(header, map(row, SETTINGS)) + "\n"


def judge() -> str:
    file = "more/judge"

    return (
        f"- **The log and a cheap judge,** on {len(read(file)['pools'])} datasets: the gain is "
        f"{over_pools(file, OURS, 'gain')}. cje-eval has {over_pools(file, 'cje', 'mse_ratio')} our squared error, and "
        f"is better on {listed(pools_under(1, file, 'cje', 'mse_ratio'))}."
    )


def references() -> str:
    def line(file: str, setting: str) -> str:
        gains = {pool: found[WITHOUT]["mse_ratio"][0] for pool, found in read(file)["pools"].items()}
        lowest = min(gains, key=lambda pool: gains[pool])
        return f"{over_pools(file, WITHOUT, 'mse_ratio')} {setting}, and at least {gains[lowest]:.2f}x (`{lowest}`)"

    return (
        f"On the {len(read('more/references-8')['pools'])} datasets that people or a judge scored and that have "
        f"references throughout, they divide the squared error by "
        f"{line('more/references-8', 'with 8 systems of 30 scores each')}. It is "
        f"{line('more/references-1', 'with the log alone')}."
    )


def finetuning() -> str:
    file = "more/finetune"
    pools = read(file)["pools"].values()
    alone = sum(one["finetuned_alone"]["mse"][0] < one["alone"]["mse"][0] for one in pools)
    beside = sum(one["finetuned_with_history"]["mse_ratio"][0] < 1 for one in pools)
    return (
        f"Of {len(pools)} test datasets, fine-tuning lowered the error on {alone} without a history, and on {beside} "
        f"with one. Beside a history, its squared error was {over_pools(file, 'finetuned_with_history', 'mse_ratio')} "
        f"the shipped model's; in place of one, {over_pools(file, 'finetuned_alone', 'mse_ratio')}."
    )


def damaged() -> str:
    kinds = read("more/candidates")["kinds"].values()
    settings = "alone", "history"
    better = max(kind[f"{setting}_better"][0] for kind in kinds for setting in settings)
    noticed = min(kind[f"{setting}_worse_or_warned"] for kind in kinds for setting in settings)
    worse, warned, coverage = (
        load("more/unhelpful")[OVERALL][OURS][score][0] for score in ("called_worse", "warned", "coverage")
    )
    return (
        f"- **Broken candidates** (empty, shuffled, echoed, off-topic, insulting or off by one) are called better in "
        f"{better:.0%} of tasks. The hardest kind gets a warning or is called worse in {with_interval(noticed, '.0%')}."
        f"\n- **A fluent system that was prompted to mislead** is called worse in {worse:.0%} of tasks and gets a "
        f"warning in {warned:.0%}, from the log alone. Coverage is {coverage:.0%}."
    )


def labels() -> str:
    experiments = read("more/decide")["experiments"]
    coverages = [
        (pool, found[score])
        for by_pool in experiments.values()
        for pool, found in by_pool.items()
        for score in found
        if "coverage" in score
    ]
    overall = min(coverage for pool, coverage in coverages if pool == OVERALL)
    lowest = min(coverage for _, coverage in coverages)
    alone, score = experiments["no_history"], "label_mean_mse_ratio"
    ratios = [found[score][0] for pool, found in alone.items() if pool != OVERALL]
    return (
        f"With 10 to 80 labels, or with shuffled predictions, coverage is at least {with_interval(overall, '.0%')} "
        f"over all datasets, and {with_interval(lowest, '.0%')} on the worst. Given the log alone and 20 labels, the "
        f"labels' plain mean has {figure(alone[OVERALL], score)} our squared error, and is better on "
        f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)} datasets."
    )


def mishaps() -> str:
    found = {title: runs for title, runs in read("more/mishaps")["mishaps"].items() if "; better" not in title}
    outcomes = {"ships": "ships", "has_verdict": "gets a verdict"}
    rows = [
        [MISHAPS.get(title, title), f"{outcomes[runs['counted']]} in {with_interval(runs['share'], '.0%')}"]
        for title, runs in found.items()
        if runs["share"][0]
    ]
    counts = [runs["runs"] for runs in found.values()]
    return (
        f"Of {len(found)} mishaps, each run {min(counts)} to {max(counts)} times, {len(found) - len(rows)} never gave "
        f"a wrong result. These did:\n\n{markdown(['Mishap', 'The candidate'], rows)}"
    )


def speed() -> str:
    def row(job: str, runs: list[dict[str, float]]) -> list[str]:
        seconds, peak = [run["seconds"] for run in runs], max(run["peak_bytes"] or 0 for run in runs)
        spread = f" ({min(seconds):.3g}, {max(seconds):.3g})" if len(runs) > 1 else ""
        return [job, f"{median(seconds):.3g}{spread}", f"{peak / 1e9:.2f} GB" if peak else ""]

    parts = read("more/speed")["parts"]
    rows = (row(job, runs) for part in parts.values() for job, runs in part.items() if job in SHOWN_JOBS)
    return markdown(["Job", "Seconds", "Peak memory"], rows)


def features() -> str:
    by_size = read("more/features")["seconds"]
    rows = ([job, *(f"{own[job]:.2g}" for own in by_size.values())] for job in next(iter(by_size.values())))
    return markdown(["Seconds", *(f"{int(size):,} prompts" for size in by_size)], rows)


TABLES: dict[str, Callable[[], str]] = {
    "headline": headline,
    "summary": summary,
    "losses": lambda: "\n".join([losses(), judge(), damaged()]),
    "references": references,
    "finetuning": finetuning,
    "labels": labels,
    "mishaps": mishaps,
    "speed": speed,
    "features": features,
}
