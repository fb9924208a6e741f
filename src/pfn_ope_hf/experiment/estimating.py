"""Each candidate's `Estimate`, without asking for anything: by its labels where it has some, or else by the network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..modeling.columns import numbered, unit_weights
from ..modeling.errors import InputError
from ..modeling.limits import MAX_SIGNALS
from ..modeling.quantiles import central_interval
from ..results.decision import Check
from ..results.diagnostics import describe_candidate
from ..results.estimate import Estimate
from ..results.label_forecast import LabelForecast
from ..stats.error_bars import even_levels
from ..stats.full_mean import Sample, estimate_full_mean
from ..stats.predicted_mean import PredictedRows
from ..stats.scale import scale_of
from ..stats.stopping import PairedTest
from ..table.embedding import Part, with_evidence
from ..table.table import BASELINE, Table
from .experiment import Experiment
from .predictor import Network
from .question import Question
from .screening import Extent, screen

NEARLY_ALL = 0.95  # of a candidate's responses must have another reward, for that to be a signal


def estimate(table: Table, question: Question, network: Network) -> tuple[dict[str, Estimate], list[Check]]:
    """Of the question's one reward, by name. Candidates with labels have checks too, which are those of `decide`."""
    if unread := [system for system in table.systems[: table.candidates.stop] if system.lacks_text.any()]:
        raise InputError(
            f"{unread[0].path or unread[0].name} has scores without responses, and an estimate reads the responses. "
            "Name their column with --response-column, or use `decide`, which takes scores alone."
        )
    by_labels = [column for column in table.candidates if _needs_the_test(table, question, column)]
    found = dict(_screened(table, question, network, [one for one in table.candidates if one not in by_labels]))
    checks: list[Check] = []
    if names := [table.systems[column].name for column in by_labels]:
        asked = replace(question, budget=0, recheck=False, scores_are_a_sample=True)
        decision = Experiment(table, asked, network).result()
        found |= {name: decision.estimates[name] for name in names}
        checks = [check for check in decision.checks if check.candidate in names]
    return {name: found[name] for name in (table.systems[column].name for column in table.candidates)}, checks


def _needs_the_test(table: Table, question: Question, column: int) -> bool:
    """Whether it has labels or failed calls that count, or has a verdict without any since nothing is left to score."""
    ((reward, margin),), is_changed = question.requirements, table.answered(column) & ~table.is_unchanged(column)
    is_open = is_changed & np.isnan(_without_candidates(table, reward).shared_scores(reward)[:, column])
    has_labels = not np.isnan(table.rewards[reward].scores[:, column]).all()
    is_settled = not is_open.any() and (is_changed.any() or margin is not None)
    return bool(has_labels or is_settled or table.failed[table.compared(column), column].any())


def _without_candidates(table: Table, reward: str) -> Table:
    scores = table.rewards[reward].scores.copy()
    scores[:, table.candidates] = np.nan
    return table.with_scores(reward, scores)


def _screened(
    table: Table, question: Question, network: Network, columns: Sequence[int]
) -> Iterator[tuple[str, Estimate]]:
    (reward,) = question.rewards
    table = _with_other_rewards_as_signals(table, reward) if network.processor.reads_any_cell else table
    for part in network.parts(table, reward, {column: with_evidence(table, reward, column) for column in columns}):
        extents = {place: _extent(table, question, part, column) for place, column in enumerate(part.candidates, 1)}
        record, (_, unit) = network.track_record(table, part), part.table.offset_and_scale()
        for column, figures in zip(part.candidates, screen(network, part.table, extents), strict=True):
            row_differences = np.full(len(table.prompts), np.nan)
            row_differences[part.rows] = unit * (figures.rows.rewards - figures.rows.logged)
            found = Estimate(
                value=figures.value,
                interval=central_interval(figures.quantiles, question.level),
                difference=figures.difference,
                difference_interval=central_interval(figures.difference_quantiles, question.level),
                prob_better=figures.prob_better,
                level=question.level,
                quantile_levels=even_levels(len(figures.quantiles)),
                quantiles=figures.quantiles,
                difference_quantiles=figures.difference_quantiles,
                row_differences=row_differences,
                label_forecast=_label_forecast(table, question, figures.rows, extents[1].clusters, unit),
                scope=question.scope,
                predicted=bool(figures.rows.variances.any()),
                track_record=record,
                **describe_candidate(table, reward, column, part, assumes_random_scores=True),
            )
            yield table.systems[column].name, found.negated() if table.rewards[reward].lower_is_better else found


def _with_other_rewards_as_signals(table: Table, reward: str) -> Table:
    signals = dict(table.signals)
    for name in (name for name in table.rewards if name != reward):
        scores = table.rewards[name].scores.copy()
        for column in table.candidates:
            if np.mean(~np.isnan(scores[table.answered(column), column])) < NEARLY_ALL:
                scores[:, column] = np.nan
        if len(signals) < MAX_SIGNALS and not np.isnan(scores[:, table.candidates]).all():
            signals[f"the reward {name}"] = scores
    return replace(table, signals=dict(sorted(signals.items())))


def _extent(table: Table, question: Question, part: Part, column: int) -> Extent:
    units = [table.units[row] for row in part.rows.tolist()]
    clusters = numbered(table.clusters[row] for row in part.rows.tolist()) if table.clusters else numbered(units)
    extent = Extent(question.population, clusters, 1 - len(set(units)) / table.count_prompts(table.answered(column)))
    if len(part.rows) == len(part.table.weights):
        return extent
    logged, is_unchanged = table.rewards[question.rewards[0]].gains[:, BASELINE], table.is_unchanged(column)
    return extent._replace(weights=unit_weights(units), logged=logged[part.rows], is_unchanged=is_unchanged[part.rows])


def _label_forecast(
    table: Table, question: Question, rows: PredictedRows, clusters: np.ndarray, unit: float
) -> LabelForecast:
    reward, shares, none = table.rewards[question.rewards[0]], rows.weights / rows.weights.sum(), np.nan * rows.weights
    scale = scale_of(reward.gains[~np.isnan(reward.scores)], reward.range_of_gains)
    tail, open_share = (1 - question.level) / 2 / table.candidate_count, float(shares @ (rows.variances > 0))
    test = PairedTest(
        tail, question.population, *(np.array([scale.rare_gain, scale.rare_loss]) * scale.deviation / unit)
    )
    full = estimate_full_mean(Sample(shares, clusters, rows.rewards - rows.logged, rows.variances, none, none, none))
    return LabelForecast(
        test, full, unit, open_share, shares @ rows.variances / (open_share or 1), scale.fewest_to_ship
    )
