"""Every candidate of a study against its log, for each reward and segment."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..decide.decision import Decision
from ..estimator import Estimator
from ..readers.absences import Absence, absences
from ..readers.checks import join_warnings, reward_warnings
from ..readers.columns import plain
from ..readers.join import Join, Pair, is_judged, scored_prompts
from ..readers.log import LogRow
from ..readers.records import show
from ..readers.study import Study
from ..result.diagnostics import Terms
from ..result.estimate import Estimate
from ..result.failed_calls import Extremes, with_failures
from ..result.track_record import TrackRecord
from ..result.verdicts import BETTER, Gate, verdict, what_would_settle
from ..table.rows import CasesBySystem, Rows, read_rows
from .failures import failed_calls, unscored_labels


@dataclass(frozen=True)
class Settings:
    level: float = 0.9
    reward_range: tuple[float, float] | None = None
    lower_is_better: bool = False
    gate: Gate | None = None
    scope: str = "population"
    count_failed_calls: bool = False
    random_subset: bool = False  # a prompt that a candidate's file lacks is no failed call
    # What differs for single rewards, by their plain names.
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    minimised: Collection[str] = ()
    margins: Mapping[str, float] = field(default_factory=dict)

    def of(self, reward: str) -> "Settings":
        name = plain(reward)
        return replace(
            self,
            reward_range=self.ranges.get(name, self.reward_range),
            lower_is_better=self.lower_is_better or name in self.minimised,
            gate=self.gate and replace(self.gate, margin=self.margins.get(name, self.gate.margin)),
        )

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_better else 1.0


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
    settings: Settings  # this reward's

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
    settings: Settings
    checkpoint_sha256: str
    rankings: list[Ranking]
    warnings: list[str]  # those that concern no single finding
    decision: Decision | None = None  # from `decide`

    @property
    def passed(self) -> bool:
        if self.decision:
            return self.decision.ship is not None
        return all(finding.passed is not False for ranking in self.rankings for finding in ranking.findings)


def compare(estimator: Estimator, study: Study, settings: Settings) -> Comparison:
    rankings, warnings = [], list(study.warnings)
    if settings.gate:
        checks = len(study.rewards) * sum(1 + len(_segments(join)) for join in study.joins)
        settings = replace(settings, gate=replace(settings.gate, checks=checks, candidates=len(study.joins)))
    for reward in study.rewards:
        own = settings.of(reward)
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


def read_pairs(
    study: Study,
    pairs: list[Pair],
    reward: str,
    settings: Settings,
    needs_rewards: bool = True,
    only_in_history: int = 0,
) -> Rows:
    """The model takes higher for better, so under `lower_is_better` these rows hold the negated reward.

    So many of the last pairs are `only_in_history`, and stand for no response.
    """
    sign, in_log = settings.sign, pairs[: len(pairs) - only_in_history]

    def signal(rows: Iterable[LogRow | None], name: str) -> list[float]:
        return [dict(row.signals).get(name, math.nan) if row else math.nan for row in rows]

    signals = {
        name: (signal((pair.logged for pair in pairs), name), signal((pair.target for pair in pairs), name))
        for name in study.signals
    }

    def computed(rows: Sequence[LogRow | None]) -> dict[str, list[float]]:
        if not study.compute_signals:
            return {}
        places = [place for place, row in enumerate(rows) if row]
        found = study.compute_signals(
            [(pair.prompt, row.response) for pair, row in zip(pairs, rows, strict=True) if row]
        )
        by_place = {name: dict(zip(places, scores, strict=True)) for name, scores in found.items()}
        return {name: [own.get(place, math.nan) for place in range(len(rows))] for name, own in by_place.items()}

    of_the_log, of_the_target = (computed([getattr(pair, side) for pair in pairs]) for side in ("logged", "target"))
    signals |= {name: (scores, of_the_target[name]) for name, scores in of_the_log.items()}
    history, past_cases = {}, {}
    for past in study.history:
        own = past.beside(pairs)
        rewards = [sign * row.rewards.get(reward, math.nan) if row else math.nan for row in own]
        own_signals = {name: signal(own, name) for name in study.signals} | computed(own)
        if is_judged(pairs):
            own_signals["judge_score"] = [sign * row.judge if row else math.nan for row in own]
        if not all(map(math.isnan, rewards)):
            history[past.log.name] = ([row.response if row else None for row in own], rewards, own_signals)
            past_cases[past.log.name] = [(row or pair.logged).case for row, pair in zip(own, pairs, strict=True)]
    rows = read_rows(
        prompts=[pair.prompt for pair in pairs],
        logged_responses=[pair.logged.response for pair in pairs],
        rewards=[sign * pair.logged.rewards.get(reward, math.nan) for pair in pairs],
        target_responses=[pair.target.response for pair in pairs],
        target_rewards=[sign * pair.target.rewards.get(reward, math.nan) for pair in pairs],
        prompt_ids=[pair.key for pair in pairs],
        reward_range=sorted(sign * bound for bound in settings.reward_range) if settings.reward_range else None,
        logged_judge_scores=[sign * pair.logged.judge for pair in pairs],
        target_judge_scores=[sign * pair.target.judge for pair in pairs],
        history=history,
        signals=signals,
        scope=settings.scope,
        clusters=[pair.logged.cluster for pair in pairs] if _has_clusters(in_log) else None,
        label_chances=[pair.target.chance for pair in pairs],
        cases=CasesBySystem([pair.logged_case for pair in pairs], [pair.target.case for pair in pairs], past_cases),
        needs_rewards=needs_rewards,
    )
    return rows.only(np.arange(len(pairs)) < len(in_log)) if only_in_history else rows


def estimate_parts(
    estimator: Estimator, study: Study, parts: Sequence[CandidateRows], reward: str, settings: Settings
) -> list[Estimate]:
    """Under `lower_is_better`, these are estimates of the negated reward."""
    estimator.check_level(settings.level)
    all_rows, estimates = [read_pairs(study, part.pairs, reward, settings).for_screening() for part in parts], []
    for (join, pairs, absent), rows, reading in zip(parts, all_rows, estimator.read(all_rows), strict=True):
        estimate = reading.estimate(rows, settings.level, terms_of(join, pairs, settings))
        if settings.count_failed_calls:
            failed = failed_calls(pairs, absent, reward, settings.sign)
            estimate = with_failures(estimate, failed, unscored_labels(join, pairs, reward), Extremes.of_rows(rows))
        estimates.append(estimate)
    return estimates


def _has_clusters(pairs: list[Pair]) -> bool:
    """A segment that is one cluster is asked about by itself."""
    return len({pair.logged.cluster for pair in pairs}) > 1


def different_prompts(study: Study) -> list[str]:
    if len({frozenset(pair.logged.place for pair in join.pairs) for join in study.joins}) == 1:
        return []
    return [
        "different_prompts: the candidates answer different prompts, so compare their differences from the log, "
        "by which they are ranked, and not their values."
    ]


def terms_of(join: Join, pairs: list[Pair], settings: Settings) -> Terms:
    def place(row: int) -> str:
        return f"{join.logged.path}, {pairs[row].logged.place} with {join.candidate.path}, {pairs[row].target.place}"

    return Terms(place, settings.sign)


def _segments(join: Join) -> dict[str, list[Pair]]:
    segments = defaultdict(list)
    if "segment" in join.logged.columns:
        for pair in join.pairs:
            segments[pair.logged.segment or "(blank)"].append(pair)
    return dict(sorted(segments.items()))


def _finding(part: CandidateRows, estimate: Estimate, reward: str, settings: Settings, is_whole: bool) -> Finding:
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


def _shown(estimate: Estimate, settings: Settings, notes: list[str]) -> Estimate:
    shown = estimate.negated() if settings.lower_is_better else estimate
    return replace(shown, warnings=[*notes, *shown.warnings])
