"""What the terminal, the JSON and the page show: every candidate beside the baseline, by reward and segment."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..estimator import Estimator
from ..experiment.estimating import estimate
from ..experiment.experiment import Experiment
from ..experiment.question import Question, Requirement
from ..readers.aligning import matched_prompts, unmatched
from ..readers.checks import candidate_warnings, different_prompts
from ..readers.log import Log
from ..readers.records import show
from ..readers.tables import candidates_of, scored_elsewhere
from ..results.decision import Decision
from ..results.estimate import Estimate
from ..results.gate import FAILED, PASSED, UNDECIDED, Gate, GateCheck
from ..results.track_record import TrackRecord
from ..results.verdicts import BETTER, GOOD_ENOUGH, verdict, what_would_settle
from ..table.table import BASELINE, System, Table
from ..warning_codes import Code


class Finding(NamedTuple):
    """One candidate's result."""

    name: str
    column: int
    estimate: Estimate  # in the user's units; `prob_better` is the chance of the direction that they prefer
    verdict: str
    advice: str
    passed: bool | None  # None without a gate


@dataclass(frozen=True)
class Section:
    """The candidates on one reward, over all prompts or one segment."""

    reward: str
    segment: str | None
    sign: float  # -1 where lower is better
    findings: list[Finding]  # in the order given

    @property
    def best_first(self) -> list[Finding]:
        return sorted(self.findings, key=lambda finding: -self.sign * finding.estimate.difference)

    @property
    def track_record(self) -> TrackRecord | None:
        """That on the most prompts. It differs between candidates only if they answer different ones."""
        return max(self.findings, key=lambda finding: finding.estimate.n).estimate.track_record


class PastSystem(NamedTuple):
    name: str
    prompts: int  # that it shares with the baseline, and has a reward on
    unused_rows: int  # those of prompts that the baseline lacks, and those without a reward beside one with
    scored_elsewhere: int


@dataclass(frozen=True)
class Comparison:
    logs: Sequence[Log]
    table: Table
    question: Question
    checkpoint_sha256: str
    sections: list[Section]
    warnings: list[str]  # those that concern no single finding
    decision: Decision | None = None
    gate: Gate | None = None
    gate_checks: list[GateCheck] = field(default_factory=list)

    @property
    def baseline(self) -> System:
        return self.table.systems[BASELINE]

    @property
    def history(self) -> list[PastSystem]:
        past = (log for log in self.logs if log.is_history)
        return [
            PastSystem(one.name, matched_prompts(one), len(unmatched(one)), len(scored_elsewhere(one))) for one in past
        ]

    @property
    def passed(self) -> bool:
        if self.decision:
            return self.decision.ship is not None
        return not self.gate or all(map(self.gate.passes, self.gate_checks))

    @property
    def outcome(self) -> str:
        if self.decision:
            return PASSED if self.passed else FAILED if self.decision.settled else UNDECIDED
        outcomes = {check.outcome for check in self.gate_checks}
        return next((outcome for outcome in (FAILED, UNDECIDED) if outcome in outcomes), PASSED)


def of_a_decision(
    logs: Sequence[Log], warnings: Sequence[str], experiment: Experiment, decision: Decision, checkpoint_sha256: str
) -> Comparison:
    table, reward, findings = experiment.table, experiment.question.rewards[0], []
    warnings = [*warnings, *decision.warnings, *different_prompts(candidates_of(logs))]
    for column, log in enumerate(candidates_of(logs), 1):
        notes, found = candidate_warnings(logs[BASELINE], log, [reward]), decision.verdicts[log.name]
        if own := decision.estimates.get(log.name):
            own = replace(own, warnings=[*notes, *own.warnings])
            findings.append(Finding(log.name, column, own, found, "", found in GOOD_ENOUGH))
        else:
            warnings += notes
    sections = [Section(reward, None, table.rewards[reward].sign, findings)] if findings else []
    return Comparison(logs, table, experiment.question, checkpoint_sha256, sections, warnings, decision)


def of_estimates(
    logs: Sequence[Log],
    warnings: Sequence[str],
    table: Table,
    question: Question,
    estimator: Estimator,
    gate: Gate | None = None,
) -> Comparison:
    sections, gate_checks, warnings = [], [], list(warnings)
    for reward, own in table.rewards.items():
        asked = replace(question, requirements=(Requirement(reward, gate.margin_of(reward) if gate else None),))
        estimates, checks = estimate(table, asked, estimator.network)
        own_checks = list(gate.checks(reward, own.sign, estimates, checks)) if gate else []
        passed = {(one.candidate, one.segment): gate.passes(one) for one in own_checks if gate}
        gate_checks += own_checks
        by_segment: dict[str | None, Mapping[str, Estimate]] = {None: estimates}
        by_segment |= _of_each_segment(table, asked, estimator, warnings)
        for segment, found in by_segment.items():
            findings = [
                _finding(
                    logs,
                    table,
                    reward,
                    column,
                    found[log.name],
                    passed.get((log.name, segment), passed.get((log.name, None))),
                    segment,
                )
                for column, log in enumerate(candidates_of(logs), 1)
                if log.name in found
            ]
            sections.append(Section(reward, segment, own.sign, findings))
    if table.candidate_count > 1:
        warnings.append(
            Code.BEST_OF_MANY.warning(
                f"the best of {table.candidate_count} candidates is flattered by having been chosen: part of its lead "
                "is luck. Confirm it with `pfn-ope decide`."
            )
        )
    warnings += different_prompts(candidates_of(logs))
    return Comparison(logs, table, question, estimator.checkpoint_sha256, sections, warnings, None, gate, gate_checks)


def _of_each_segment(
    table: Table, question: Question, estimator: Estimator, warnings: list[str]
) -> Iterator[tuple[str, dict[str, Estimate]]]:
    """Adds to the `warnings`."""
    (reward,), segments = question.rewards, np.array(table.segments or (), object)
    is_scored = ~np.isnan(table.rewards[reward].scores[:, BASELINE])
    for segment in sorted(set(segments)):
        own = replace(table.only(segments == segment), segments=None)
        columns = [column for column in table.candidates if own.count_prompts(own.answered(column) & is_scored) >= 2]
        for column in (one for one in table.candidates if one not in columns and own.answered(one).any()):
            warnings.append(
                Code.FEW_ROWS.warning(
                    f"{show(segment)} has under 2 prompts with a logged {show(reward)} for "
                    f"{show(table.systems[column].name)}, so it has no estimate of its own."
                )
            )
        if columns:
            yield segment, estimate(own.with_candidates(columns), question, estimator.network)[0]


def _finding(
    logs: Sequence[Log],
    table: Table,
    reward: str,
    column: int,
    found: Estimate,
    passed: bool | None,
    segment: str | None,
) -> Finding:
    log, as_gains = logs[column], found.negated() if table.rewards[reward].lower_is_better else found
    is_copy = found.difference == 0 and (table.is_unchanged(column) == table.answered(column)).all()
    advice = "Its responses are the log's own." if is_copy else what_would_settle(as_gains)
    is_partial = (
        not all(log.beside) or any(row.is_failed_call for row in log.left_out) or any(row.unscored for row in log.rows)
    )
    if verdict(as_gains) == BETTER and is_partial and table.rewards[reward].scorer_failed is None:
        advice = f"That leaves out failed calls and scores, which `--failed-calls worst` counts. {advice}".strip()
    notes = candidate_warnings(logs[BASELINE], log, [reward]) if segment is None else []
    return Finding(
        log.name, column, replace(found, warnings=[*notes, *found.warnings]), verdict(as_gains), advice, passed
    )
