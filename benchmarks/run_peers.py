"""Other ways to save runs, on the season of runs: python benchmarks/run_peers.py TABLE... --output FILE

It needs the environment from scripts/setup_run_peers.sh. Each peer meets the seasons that `decide` does, under each of
its settings.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.stats import ttest_1samp
from tqdm import tqdm

from pfn_ope_hf.evaluate import runs
from pfn_ope_hf.evaluate.season import over_pools
from pfn_ope_hf.evaluate.week_scores import scores_of_a_week
from pfn_ope_hf.experiment.season import Season
from pfn_ope_hf.modeling.table import Floats, Indices
from pfn_ope_hf.results.forecast import Week
from pfn_ope_hf.storage.atomic import atomic_path

AGREEMENT, TAIL, TRAINING_PROMPTS = 0.97, 0.05, 500
FIRST_LOOK, LOOKS = 30, 10  # of the group-sequential test, which takes no smaller batch
GRADES = 3  # into which N-SCORE sorts rewards that are not pass or fail
# Chosen with --tune-on, on training leaderboards that `corpus build` does not offer.
TUNED = {"n_score": 0.2, "middling": 0.2, "group_sequential": 0.85}

# From the baseline's rewards, the candidate's, and all that is known [S, n]: the rows that it ran, and if it ships.
Peer = Callable[[Floats, Floats, Floats, Generator], tuple[Indices, bool]]


def passes(differences: Floats) -> bool:
    return bool(np.ptp(differences) and ttest_1samp(differences, 0, alternative="greater").pvalue < TAIL)


def n_score(alpha: float, old: Floats, new: Floats, known: Floats, rng: Generator) -> tuple[Indices, bool]:
    """If it has not decided when the prompts run out, the t-test does."""
    from nscore.nonparametric_nsm import MirroredContinuousNsmTest
    from statistical_comparison_core import Decision, Hypothesis

    grades = np.linspace(0, 1, min(len(np.unique([old, new])), GRADES) if np.ptp([old, new]) else 2)
    test, rows = MirroredContinuousNsmTest(Hypothesis.P0LessThanP1, alpha, grades), rng.permutation(len(old))
    for count, row in enumerate(rows, 1):
        if (decision := test.step(float(old[row]), float(new[row])).decision) != Decision.FailToDecide:
            return rows[:count], decision == Decision.AcceptAlternative
    return rows, passes(new - old)


def middling(reach: float, old: Floats, new: Floats, known: Floats, rng: Generator) -> tuple[Indices, bool]:
    """The prompts whose past pass rate lies within `reach` of one half. With too few of those, all."""
    rows = np.flatnonzero(np.abs(np.nanmean(known, 0) - 0.5) <= reach + 1e-9)
    rows = rows if len(rows) >= FIRST_LOOK else np.arange(len(old))
    return rows, passes((new - old)[rows])


def group_sequential(gain: float) -> Peer:
    """Its bound for futility is set for this `gain`, in the full run's standard errors."""
    from sequential.aggregators import MeanOfMeansAggregator
    from sequential.engines import SimpleMeanOfMeansGsDesignEngine
    from sequential.rules import EfficacyRule, FutilityRule
    from sequential.runner import run_sequential_test
    from sequential.samplers import NeymanSampler, SamplingPlan

    engine = SimpleMeanOfMeansGsDesignEngine(
        2 * TAIL, MeanOfMeansAggregator(), enable_futility=True, futility_mdes=gain
    )
    design = cache(engine._boundaries)  # R takes a while, and in these units a design depends on the timing alone
    engine._boundaries = lambda timing, error: design(tuple(round(share, 6) for share in timing), 1.0)

    def peer(old: Floats, new: Floats, known: Floats, rng: Generator) -> tuple[Indices, bool]:
        rows = rng.permutation(len(old))
        gaps = (new - old)[rows] + rng.normal(0, 1e-6, len(rows))  # it refuses a variance of 0
        streams = {
            "": [SimpleNamespace(dataset_id="", instance_id=str(row), score=gap) for row, gap in enumerate(gaps)]
        }
        plan = SamplingPlan({"": len(rows)}, FIRST_LOOK, max(FIRST_LOOK, len(rows) // LOOKS))
        sampler = NeymanSampler(streams, plan, aggregation_mode="mean_of_means")
        found = run_sequential_test(streams, sampler, plan, engine, [EfficacyRule(), FutilityRule()])
        is_whole = found.samples_used == len(rows)
        return rows[: found.samples_used], passes(new - old) if is_whole else found.looks[-1].ci_lower > 0

    return peer


def weeks(season: Season, peer: Peer, rng: Generator) -> Iterator[Week]:
    rewards = (season.rewards - season.rewards.min()) / np.ptp(season.rewards)
    known, baseline = np.full_like(rewards, np.nan), 0
    known[0] = rewards[0]
    for week in range(1, len(rewards)):
        rows, ships = peer(rewards[baseline], rewards[week], known, rng)
        cells, differences = np.ix_(np.array([baseline, week]), rows), rewards[week] - rewards[baseline]
        yield Week(
            candidate=season.names[week],
            baseline=season.names[baseline],
            labels=0,
            ships=ships,
            ships_in_full=passes(differences),
            difference=differences.mean(),
            runs=int(np.isnan(known[cells]).sum()),
        )
        known[cells], baseline = rewards[cells], week if ships else baseline


def measure(
    paths: Sequence[Path], peers: dict[str, Peer], seasons: int, most_prompts: int | None = None
) -> dict[str, Any]:
    by_table: dict[str, dict[str, list[float]]] = {}
    for path in tqdm(paths, unit="table"):
        table = runs.read_score_table(path)
        for index in range(seasons) if runs.is_large_enough(table.once) else ():
            season = runs.released(table.once, table.is_dated, rng := runs.generator(path, 0, 0, index))
            season = Season.of_scores(season.names, season.rewards[:, :most_prompts])
            for name, peer in peers.items():
                for week in weeks(season, peer, rng):
                    for score, figure in scores_of_a_week(name, week, season):
                        by_table.setdefault(path.stem, {}).setdefault(score, []).append(float(figure))
    return over_pools(by_table, 0)


def tune(folder: Path, settings: dict[str, dict[float, Peer]]) -> dict[str, float]:
    """Each peer's cheapest setting that agrees with the full run in 97% of the weeks, or else that agrees most."""
    found, tuned = measure(sorted(folder.glob("*.parquet")), by_name(settings), 1, TRAINING_PROMPTS), {}
    for name, own in settings.items():
        same, cost = (
            {value: found[f"{name}/{value}/{score}"][0] for value in own} for score in ("same_verdict", "runs")
        )
        tuned[name] = min(own, key=lambda value: (max(AGREEMENT - same[value], 0), cost[value]))
    return tuned


def by_name(settings: dict[str, dict[float, Peer]]) -> dict[str, Peer]:
    return {f"{name}/{value}": peer for name, own in settings.items() for value, peer in own.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tune-on", type=Path, metavar="FOLDER", help="choose the peers' settings on these tables")
    parser.add_argument("--seasons", type=int, default=4, help="for each table (default: 4)")
    a = parser.parse_args()
    settings: dict[str, dict[float, Peer]] = {
        "n_score": {alpha: partial(n_score, alpha) for alpha in (0.05, 0.2, 0.4)},
        "middling": {reach: partial(middling, reach) for reach in (0.2, 0.35, 0.49)},
        "group_sequential": {gain: group_sequential(gain) for gain in (0.7, 0.85, 1.0, 1.5, 2.0)},
    }
    found = {
        "run_peers_version": 1,
        "seasons": a.seasons,
        "tuned": tune(a.tune_on, settings) if a.tune_on else TUNED,
        "overall": measure(a.tables, by_name(settings), a.seasons),
    }
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
