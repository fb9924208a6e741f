"""Every candidate of a study against its log, for each reward and segment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..decide.decision import Decision
from ..estimator import Estimator
from ..readers.absences import Absence, absences
from ..readers.checks import join_warnings, reward_warnings
from ..readers.join import Join, Pair, scored_prompts
from ..readers.records import show
from ..readers.study import Study
from ..result.diagnostics import Terms
from ..result.estimate import Estimate
from ..result.failed_calls import Extremes, with_failures
from ..result.track_record import TrackRecord
from ..result.verdicts import BETTER, verdict, what_would_settle
from .failures import failed_calls, unscored_labels
from .pairs import read_pairs
from .settings import StudySettings


class CandidateRows(NamedTuple):
    """One candidate's rows, on all prompts or on one segment."""

    join: Join
    pairs: list[Pair]
    absent: Sequence[Absence] = ()


@dataclass(frozen=True)
class Finding:
    """One candidate's result."""

    name: str
    pairs: list[Pair]
    estimate: Estimate  # in the user's units; `prob_better` is the chance of the direction that they prefer
    verdict: str
    advice: str
    passed: bool | None  # None without a gate
    gate_unsure: bool


@dataclass(frozen=True)
class Ranking:
    """The candidates on one reward, over all prompts or one segment."""

    reward: str
    segment: str | None
    findings: list[Finding]  # in the order given
    settings: StudySettings  # this reward's

    @property
    def best_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: -self.settings.sign * finding.estimate.difference)

    @property
    def track_record(self) -> TrackRecord | None:
        """That on the most prompts. It differs between candidates only if they answer different ones."""
        return max(self.findings, key=lambda finding: finding.estimate.n).estimate.track_record


@dataclass(frozen=True)
class Comparison:
    study: Study
    settings: StudySettings
    checkpoint_sha256: str
    rankings: list[Ranking]
    warnings: list[str]  # those that concern no single finding
    decision: Decision | None = None  # from `decide`

    @property
    def passed(self) -> bool:
        if self.decision:
            return self.decision.ship is not None
        return all(finding.passed is not False for ranking in self.rankings for finding in ranking.findings)


def compare(estimator: Estimator, study: Study, settings: StudySettings) -> Comparison:
    rankings, warnings = [], list(study.warnings)
    if settings.gate:
        checks = len(study.rewards) * sum(1 + len(_segments(join)) for join in study.joins)
        settings = replace(settings, gate=replace(settings.gate, checks=checks, candidates=len(study.joins)))
    for reward in study.rewards:
        own = settings.of(study, reward)
        parts: dict[str | None, list[CandidateRows]] = defaultdict(list)
        for join in study.joins:
            absent = absences(join, settings.random_subset)
            parts[None].append(CandidateRows(join, join.pairs, absent))
            for segment, pairs in _segments(join).items():
                if scored_prompts(pairs, reward) >= 2:
                    here = [one for one in absent if one.segment == pairs[0].logged.segment]
                    parts[segment].append(CandidateRows(join, pairs, here))
                else:
                    warnings.append(
                        f"segment_too_small: {show(segment)} has under 2 prompts with a logged {show(reward)} for "
                        f"{show(join.candidate.name)}, so it has no estimate of its own."
                    )
        for name, ranked in parts.items():
            estimates = zip(ranked, estimate_parts(estimator, study, ranked, reward, own), strict=True)
            findings = [_finding(part, estimate, reward, own, is_whole=name is None) for part, estimate in estimates]
            rankings.append(Ranking(reward, name, findings, own))
    if len(study.joins) > 1:
        warnings.append(
            f"best_of_many: the best of {len(study.joins)} candidates is flattered by having been chosen: part of its "
            "lead is luck. Confirm it with `pfn-ope decide`."
        )
    return Comparison(study, settings, estimator.checkpoint_sha256, rankings, warnings + different_prompts(study))


def estimate_parts(
    estimator: Estimator, study: Study, parts: Sequence[CandidateRows], reward: str, settings: StudySettings
) -> list[Estimate]:
    """Under `lower_is_better`, these are estimates of the negated reward."""
    estimator.check_level(settings.level)
    others = [name for name in study.rewards if name != reward] if estimator.processor.reads_any_cell else ()
    all_rows = [read_pairs(study, part.pairs, reward, settings, other_rewards=others).for_screening() for part in parts]
    estimates = []
    for (join, pairs, absent), rows, reading in zip(parts, all_rows, estimator.read(all_rows), strict=True):
        estimate = reading.estimate(rows, settings.level, terms_of(join, pairs, settings))
        if settings.count_failed_calls:
            failed = failed_calls(pairs, absent, reward, settings.sign)
            estimate = with_failures(estimate, failed, unscored_labels(join, pairs, reward), Extremes.of_rows(rows))
        labels = estimate.label_forecast
        if settings.gate and not estimate.predicted and labels.labelled_responses < labels.open_responses:
            extremes = Extremes.of_rows(rows)
            too_few = [extremes.too_few_labels] * (labels.labelled_responses < extremes.fewest_to_ship)
            estimate = replace(estimate, warnings=[*estimate.warnings, *too_few])
        estimates.append(estimate)
    return estimates


def different_prompts(study: Study) -> list[str]:
    if len({frozenset(pair.logged.place for pair in join.pairs) for join in study.joins}) == 1:
        return []
    return [
        "different_prompts: the candidates answer different prompts, so compare their differences from the log, "
        "by which they are ranked, and not their values."
    ]


def terms_of(join: Join, pairs: list[Pair], settings: StudySettings) -> Terms:
    def place(row: int) -> str:
        return f"{join.logged.path}, {pairs[row].logged.place} with {join.candidate.path}, {pairs[row].target.place}"

    return Terms(place, settings.sign, settings.is_direction_stated)


def _segments(join: Join) -> dict[str, list[Pair]]:
    segments = defaultdict(list)
    if "segment" in join.logged.columns:
        for pair in join.pairs:
            segments[pair.logged.segment or "(blank)"].append(pair)
    return dict(sorted(segments.items()))


def _finding(part: CandidateRows, estimate: Estimate, reward: str, settings: StudySettings, is_whole: bool) -> Finding:
    (join, pairs, absent), gate = part, settings.gate
    notes = [*join_warnings(join), *reward_warnings(join, reward)] if is_whole else []
    is_copy = estimate.difference == 0 and all(pair.logged.response == pair.target.response for pair in pairs)
    advice = "Its responses are the log's own." if is_copy else what_would_settle(estimate)
    is_partial = absent or unscored_labels(join, pairs, reward).rate
    if verdict(estimate) == BETTER and not settings.count_failed_calls and is_partial:
        advice = f"That leaves out failed calls and scores, which `--failed-calls worst` counts. {advice}".strip()
    return Finding(
        name=join.candidate.name,
        pairs=pairs,
        estimate=_shown(estimate, settings, notes),
        verdict=verdict(estimate),
        advice=advice,
        passed=gate.passes(estimate) if gate else None,
        gate_unsure=bool(gate and gate.is_unsure(estimate)),
    )


def _shown(estimate: Estimate, settings: StudySettings, notes: list[str]) -> Estimate:
    shown = estimate.negated() if settings.lower_is_better else estimate
    return replace(shown, warnings=[*notes, *shown.warnings])
