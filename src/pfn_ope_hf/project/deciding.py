"""One decision of a project: what it starts from, where its labels go, and what is recorded of it."""

import hashlib
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..amounts import counted
from ..estimator import Estimator
from ..experiment.experiment import Experiment
from ..experiment.forecast import forecast, with_backtest
from ..experiment.label_log import LabelLog
from ..experiment.outcome import verdict_of
from ..experiment.question import Question
from ..experiment.requests import Request
from ..experiment.runs import Completion, Runs
from ..experiment.spending import cost_of
from ..modeling.errors import InputError
from ..readers.checks import candidate_warnings, different_prompts
from ..readers.columns import plain
from ..readers.log import Log
from ..readers.records import show
from ..readers.rows import LogRow
from ..readers.tables import Options, candidates_of
from ..results.decision import Decision
from ..results.forecast import Forecast
from ..scorers.scorer import Scorer
from ..storage.atomic import mode_like
from ..storage.runs import read_runs
from ..systems.runner import Runner
from ..table.identity import is_not_run
from ..warning_codes import Code
from .contents import Contents
from .journal import Journal
from .logs import project_logs
from .preparing import labels_file, project_runs, project_table, scorer_identity, with_what_is_kept
from .runs import add_runnable
from .trust import Trust


class Stage(NamedTuple):
    """The experiment against one baseline."""

    experiment: Experiment
    logs: list[Log]
    warnings: list[str]
    trust: Trust


class ProjectExperiment:
    """As an `Experiment`, against the baseline. It records its decision once that is final.

    A tolerated loss is counted from the system that set the mark. Where that is an earlier baseline, the candidate
    that would ship must pass against it too, in a further stage.
    """

    def __init__(
        self,
        journal: Journal,
        estimator: Estimator,
        candidates: Sequence[str],
        question: Question,
        options: Options,
        scorer: str,
        versions: Mapping[str, str],
    ) -> None:
        """`versions` has each system that can be run."""
        self._journal, self._estimator, self._scorer = journal, estimator, scorer
        add_runnable(journal, versions, candidates)
        self._contents = Contents(journal)
        self._digest, question, self._options = _prepare(self._contents, candidates, question, options, scorer)
        self._files = [f"{self._digest}.jsonl", *(f"{self._digest}-{n}.jsonl" for n in range(len(question.rewards)))]
        self.runs = project_runs(journal, self._contents, question, versions, self._files[0])
        self.stages: list[Stage] = []
        self._is_recorded, self._lock = False, threading.RLock()
        self._begin(candidates, question)

    @property
    def current(self) -> Experiment:
        return self.stages[-1].experiment

    def ask(self) -> list[Request]:
        with self._lock:
            while not (requests := self.current.ask()) and self._begin_the_next():
                pass
            if not (requests or self._is_recorded):
                self.record()
            return requests

    def tell(self, request: Request, outcome: Any) -> None:
        self.current.tell(request, outcome)

    def result(self) -> Decision:
        with self._lock:
            self.ask()
            decision, (logged, *_) = self._decision if self._is_recorded else self._combined(), self.stages[0].logs
        candidates = candidates_of(self.stages[0].logs)
        notes = (one for log in candidates for one in candidate_warnings(logged, log, self._options.rewards[:1]))
        warnings = [*self.stages[0].warnings, *decision.warnings, *different_prompts(candidates), *notes]
        return replace(decision, warnings=list(dict.fromkeys(warnings)))

    def answer_with(self, scorer: Scorer) -> None:
        scorer.answer(self.current, self._estimator.progress)
        while not self.current.waiting and self._begin_the_next():
            scorer.answer(self.current, self._estimator.progress)

    def _begin(self, candidates: Sequence[str], question: Question) -> None:
        contents, files = self._contents, self._files[len(self.stages) :]
        options = replace(self._options, rewards=question.rewards)
        trust = Trust(contents, question.rewards, self._scorer, files)
        repeats = dict.fromkeys(self.runs.runnable, question.repeats)
        logs, warnings = project_logs(
            contents, question.baseline, candidates, options, trust, self.runs.of_other_files, repeats
        )
        mode = mode_like(path for name in (question.baseline, *candidates) for path in contents.files(name))
        log = LabelLog(labels_file(self._journal, files[0]), question.rewards, self._scorer, mode, trust.comparisons)
        table = project_table(contents, logs, options)
        experiment = Experiment(
            table, question, self._estimator.network, log, trust.doubted(), options.void_scores, self.runs
        )
        self.stages.append(Stage(experiment, logs, warnings, trust))

    def _begin_the_next(self) -> bool:
        """Returns whether there is a further stage."""
        first = self.stages[0].experiment
        if first.ship is None or self.current.ship is None:
            return False
        question, name = first.question, first.goal.candidates[first.ship].name
        marks = {
            one: self._contents.marks.get(plain(one.reward)) for one in question.requirements if one.margin is not None
        }
        passed = {None, name, *(stage.experiment.question.baseline for stage in self.stages)}
        if not (mark := next((mark for mark in marks.values() if mark not in passed), None)):
            return False
        used = sum(stage.experiment.used for stage in self.stages)
        self._begin(
            [name],
            replace(
                question,
                requirements=tuple(requirement for requirement, own in marks.items() if own == mark),
                pairwise=any(question.is_preference(one.reward) for one, own in marks.items() if own == mark),
                baseline=mark,
                seed=question.seed + len(self.stages),
                budget=None if question.budget is None else max(question.budget - used, 0),
            ),
        )
        return True

    def _combined(self) -> Decision:
        decision, *later = (stage.experiment.result() for stage in self.stages)
        for one in later:
            (name,) = one.verdicts
            added = [
                replace(check, against=one.baseline)
                for check in one.checks
                if check.segment is None or not check.passed
            ]
            checks = [*decision.checks, *added]
            keep = (
                f"Keep {decision.baseline}: {name} passes against it, but may lose more than the margin against "
                f"{one.baseline}, from which tolerated losses are counted."
            )
            decision = replace(
                decision,
                ship=one.ship,
                settled=decision.settled and one.settled,
                advice=decision.advice if one.ship else keep if one.settled else one.advice,
                verdicts=decision.verdicts | {name: verdict_of([check for check in checks if check.candidate == name])},
                checks=checks,
                labels_used=decision.labels_used + one.labels_used,
                labels_by_system=dict(Counter(decision.labels_by_system) + Counter(one.labels_by_system)),
                labels_waiting=one.labels_waiting,
                rounds=decision.rounds + one.rounds,
                fault=one.fault,
                warnings=list(dict.fromkeys([*decision.warnings, *one.warnings])),
                labels=[*decision.labels, *one.labels],
            )
        if not self.current.question.offline:  # those of an earlier run are the project's own by now
            decision = replace(decision, labels_used=sum(stage.experiment.told for stage in self.stages))
        counted_before = self._contents.counted_before(self._files[0])
        labels = sum(count for name, count in self._unscored().items() if name not in counted_before)
        runs = {
            name: count
            for name, count in self.stages[0].experiment.goal.runs_in_full().items()
            if name not in counted_before
        }
        bill = self.runs.bill
        return replace(
            decision,
            labels_in_full=labels,
            runs_used=self.runs.made + self.runs.made_before * self.current.question.offline,
            runs_in_full=sum(runs.values()),
            cost=bill.spent - bill.spent_before * (not self.current.question.offline) if bill.is_known else None,
            cost_in_full=cost_of(self.runs, runs, labels) if bill.is_known else None,
        )

    def complete(self, decision: Decision, runner: Runner) -> Decision:
        """Completes the winner's run before a promotion, since its code may be gone next week.

        Returns the decision with that cost added.
        """
        if decision.ship is None:
            return decision
        completion, warnings = self._completion(decision.ship), list(decision.warnings)
        made, spent = self.runs.made, self.runs.bill.spent
        if decision.ship in self.runs.runnable:
            runner.complete(completion)
            if self.runs.fault:
                raise InputError(f"{decision.ship} has won, and is not yet promoted: {self.runs.fault}.")
            if completion.left:
                words = f"the cap on the cost leaves {counted(completion.left, 'run')} of {decision.ship} unmade"
                warnings.append(Code.PROJECT_INCOMPLETE.warning(f"{words}. Keep its code, to run it later."))
        cost = None if decision.cost is None else decision.cost + self.runs.bill.spent - spent
        return replace(decision, runs_used=decision.runs_used + self.runs.made - made, cost=cost, warnings=warnings)

    def _completion(self, name: str) -> Completion:
        table = self.stages[0].experiment.table
        column = next(column for column in table.candidates if table.systems[column].name == name)
        cells = (table.cell(row, column) for row in np.flatnonzero(table.systems[column].is_not_run).tolist())
        return Completion(self.runs, [Request(name, cell, round=0, chance=1.0) for cell in cells])

    def record(self) -> Decision:
        """Also while raters have yet to answer."""
        self._decision, self._is_recorded = self._combined(), True
        if not self._decision.fault:
            with self._journal.locked():
                self._journal.record(
                    "decision",
                    labels=self._files[0],
                    decision={name: item for name, item in self._decision.to_dict().items() if name != "estimates"}
                    | {"unscored": self._unscored()},
                    stale=[entry for stage in self.stages for entry in self._set_aside(stage)],
                    restored=[
                        stage.trust.as_findings(one) for stage in self.stages for one, _ in stage.experiment.restored
                    ],
                    checkpoint=self._estimator.checkpoint_sha256,
                    lower_is_better=dict(self._options.directions),
                    ranges={plain(name): ends for name, ends in self._options.ranges.items() if ends},
                    counts_absences=self._options.counts_failures and not self._options.random_subset,
                )
        return self._decision

    def _unscored(self) -> dict[str, int]:
        """By system, the responses that lacked a reward."""
        experiment, logs = self.stages[0].experiment, self.stages[0].logs
        compared = (log for log in logs if not log.is_history)

        def takes_a_label(row: LogRow) -> bool:
            is_scored_by_its_run = experiment.runs_score_themselves and is_not_run(row.response)
            return not (row.rewards.keys() >= set(experiment.wanted) or is_scored_by_its_run)

        if experiment.question.pairwise:  # the baseline's responses take no label of their own
            return {log.name: len(log.rows) for log in candidates_of(logs)}
        return {log.name: sum(map(takes_a_label, log.rows)) for log in compared}

    def _set_aside(self, stage: Stage) -> Iterator[dict[str, Any]]:
        """The files so far whose scores, of these systems, the rechecks have found the scorer not to give."""
        contents, experiment = self._contents, stage.experiment
        labels = [path.name for path in contents.label_files() if path.name not in self._files]
        for known in experiment.known:
            yield from map(stage.trust.as_findings, known.contradicted)
            if systems := (list(contents.additions) if (named := known.set_aside()) is None else named):
                files = [path.name for name in systems for path in contents.files(name)]
                yield {"reward": known.reward, "systems": systems, "files": [*labels, *files]}
        for doubted in (doubted for doubted, drops_later in experiment.restored if drops_later):
            yield stage.trust.as_findings(doubted, of_later_labels=True)


def forecast_in(
    journal: Journal,
    estimator: Estimator,
    candidates: Sequence[str],
    question: Question,
    options: Options,
    versions: Mapping[str, str],
) -> Forecast:
    add_runnable(journal, versions, candidates)
    contents = Contents(journal)
    _, question, options = _prepare(contents, candidates, question, options, None)
    trust, runs = Trust(contents, options.rewards, None, ()), read_runs(contents.run_files())
    repeats = dict.fromkeys(versions, question.repeats)
    logs, _ = project_logs(contents, question.baseline, candidates, options, trust, runs, repeats)
    table = project_table(contents, logs, options)
    found = forecast(table, question, estimator.network, runs=Runs(question, versions.keys(), of_other_files=runs))
    return with_backtest(found, table, list(contents.additions), question, estimator.network)


def _prepare(
    contents: Contents, candidates: Sequence[str], question: Question, options: Options, scorer: str | None
) -> tuple[str, Question, Options]:
    """The first names the decision, so that a second run of it takes up its labels. The options get what is kept."""
    baseline = contents.baseline
    if not candidates or len(set(candidates)) < len(candidates):
        raise InputError("Name each candidate once, and at least one.")
    for name in candidates:
        contents.check_known(name)
        if name == baseline:
            raise InputError(f"{show(name)} is the baseline, so it is no candidate. Name another system.")
    identity = [baseline, sorted(candidates), sorted(question.rewards), question.seed]
    digest = hashlib.sha256(ascii([*identity, scorer_identity(scorer)]).encode()).hexdigest()
    options = with_what_is_kept(contents, options)
    # A new seed makes this sample independent of the labels of earlier decisions.
    return digest[:16], replace(question, baseline=baseline, seed=int(digest[:8], 16)), options
