"""The loop that everything uses: it asks for the runs and labels that its goal wants, and is told them."""

import math
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, Generic, TypeVar

import numpy as np

from ..amounts import counted
from ..modeling.errors import InputError
from ..results.agreement import agreement_of
from ..results.decision import Label
from ..storage.labels import PAID, PREFERENCE, Rewards
from ..table.identity import BY_PEOPLE, LOG_NAME, Cell, repeat_id
from ..table.table import BASELINE, Table
from ..warning_codes import Code
from .bill import SCORER
from .comparing import foregone_result, runs_to_compare, with_preference, with_responses
from .faults import scorer_fault
from .goal import Draw, Goal, name_of_the_draws
from .known_rewards import SAVED_NAME, KnownRewards
from .label_log import LabelLog
from .older_labels import OlderIds
from .on_demand import check_answerable, own_rewards, responses_of, score_of_the_baseline
from .prediction import Predictor
from .progress import Progress
from .question import Question
from .recheck import DoubtedScores, Noise, RecheckResult
from .requests import COMPARE, RUN, Failure, Request, as_outcome
from .runs import Runs
from .scores import fault_of, named_rewards, result_of_a_comparison
from .spending import spending_of

FAILURES_IN_A_ROW = 5  # after which the scorer is taken to be down, and the rest of the budget is kept
MOST_DOUBTED = 2  # sets of doubted scores that one run tries again, for each reward
SKIPPED = "a rater skipped it"

Steps = Iterator[None]  # it pauses wherever it waits for answers
AnyGoal = TypeVar("AnyGoal", bound=Goal, covariant=True)


class Loop(Generic[AnyGoal]):
    """Saved labels count towards the budget as they did when bought, so a resumed run takes the same course."""

    def __init__(
        self,
        table: Table,
        question: Question,
        predictor: Predictor,
        log: LabelLog | None = None,
        doubted: Sequence[DoubtedScores] = (),
        void_scores: Collection[float] = (),
        runs: Runs | None = None,
    ) -> None:
        table = with_preference(table) if question.pairwise else table
        self.table, self.question, self.predictor = table, question, predictor
        self.log, self._doubted, self._void_scores = log or LabelLog(None, question.rewards), doubted, void_scores
        self._fingerprints = [table.fingerprint(column) for column in table.candidates]
        self._draws_name = name_of_the_draws(self._fingerprints, question.seed)
        self.older_ids = OlderIds(table, self.log.scorer == BY_PEOPLE)
        self.log.read(self._draws_name[:16], self.older_ids.new_id)
        self.runs = runs or Runs(question)
        self.runs.take_up(self._draws_name[:16])
        for payment in self.log.payments:
            self.runs.bill.add_earlier(SCORER, payment)
        self._goal: AnyGoal | None = None
        self._lock = threading.RLock()
        self._start()

    def _goal_on(self, table: Table) -> AnyGoal:
        """As it is before any draw. The table has the scores that stand."""
        raise NotImplementedError

    def _choose_last_rechecks(self) -> None:
        """Those that a result should not stand without."""

    def _start(self) -> None:
        table, question = self.table, self.question
        self.known = [
            KnownRewards(table, name, self.log, question, responses_of(table, self.runs, question.is_preference(name)))
            for name in question.rewards
        ]
        gaps = [one.reward for one in self.known if one.has_gaps or question.is_preference(one.reward)]
        self.wanted = gaps or question.rewards[:1]  # from the scorer
        self.restored: list[tuple[DoubtedScores, bool]] = []  # each with whether the later labels were dropped for it

        self.used = 0  # of the budget
        self.told = 0  # answers, in this run
        self.reused = 0  # labels that an earlier run paid for
        self.unscored_runs = 0  # that `used` counts, and that took no call of the scorer
        self.is_down = False  # the scorer
        self.is_capped = False
        self.round_requests: Sequence[Request] = ()  # of the latest round, with those that needed no answer
        self._credit = 0  # saved labels that `used` has counted already
        self._places: dict[str, int] = {}  # by `Request.id`, in the order asked
        self._next_place = count()
        self._pending: dict[str, Request] = {}
        self._answers: dict[str, Rewards] = {}  # empty for a failure
        self.run_requests: list[Request] = []  # in the order drawn
        self._scores_of_runs: dict[str, Request] = {}  # by the run's id
        self._rows: dict[str, int] = {}  # in the table, by a run's id
        self._rows_drawn: dict[int, int] = {}  # in the open round, by each candidate
        self._labels: dict[int, Label] = {}  # these two by place
        self._failures: dict[int, str] = {}
        self._failed_draws = Counter[str]()  # by system
        self._has_rechecked = self._has_replaced_labels = self._is_checked = False
        self._steps = self._run()

    def ask(self) -> list[Request]:
        """The requests that have yet to be answered. Empty once the result is final."""
        with self._lock:
            if self.is_down:
                self._answers |= {id: {} for id in self._pending}
                self._pending = {}
            if not (self._pending or self._is_stopped):
                next(self._steps, None)
            requests = [] if self._is_stopped else self.runs.bill.admit(self._pending.values())
            self.is_capped |= bool(self._pending) and not (requests or self._is_stopped or self.runs.bill.is_waiting)
            return requests

    def upcoming(self, ahead: int) -> list[Request]:
        """The open round's, and then up to `ahead` of the later ones, for workers or raters that would be idle."""
        with self._lock:
            count = int(min(ahead, self.remaining)) if self._pending and self.question.prices.cap is None else 0
            later = self._new(self._calls(self.goal.later_draws(self._rows_drawn, count))) if count > 0 else []
            unanswered = (one for one in later if not self._is_saved(one))
            return [] if self._is_stopped else [*self._pending.values(), *unanswered]

    def runs_to_start(self, ahead: int) -> list[Request]:
        with self._lock:
            return self.runs.bill.admit(
                one for one in self.upcoming(ahead) if one.kind == RUN and not self.runs.of(one)
            )

    def withdraw(self, id: str) -> None:
        """Forgets a label, and takes the course that it would have taken without it."""
        with self._lock:
            self.log.withdraw(id)
            self._start()

    @property
    def _is_stopped(self) -> bool:
        return bool(self.runs.fault or self.is_capped or self.runs.bill.lacks_prices)

    def tell(self, request: Request, outcome: Any) -> None:
        """`outcome` is what a scorer or a system would return. An exception or None is a failure.

        Answers may come in any order, and from any thread. The first score of a request holds, and a late one is saved.
        """
        if not isinstance(request, Request):
            raise InputError(f"request has the type {type(request).__name__}. Pass one that `ask` returned.")
        if request.kind == RUN:
            with self._lock:
                self.runs.add(request, outcome)
                if request.id in self._pending and self.runs.of(request):
                    self._go_on_from(self._pending.pop(request.id))
            return
        found = as_outcome(outcome, [request])
        rewards, cause = ({}, found.cause) if isinstance(found, Failure) else self._named(found.reward, request)
        with self._lock:
            is_pending = request.id in self._pending
            is_new = is_pending or (bool(rewards) and not self._is_saved(request))
            cost = self.runs.bill.pay(request, found.cost, bool(cause)) if is_new else None
            if rewards and not isinstance(found, Failure) and is_new:
                notes = {**found.notes} | ({} if cost is None else {PAID: cost})
                self.log.add(request, rewards, notes, self._failed_draws[request.drawn_for])
                if self.question.offline and not is_pending:  # it counts now, as it would after a restart
                    self.used, self._credit = self.used + 1, self._credit + 1
            if is_pending:
                self.used, self.told = self.used + 1, self.told + 1
                self._failed_draws[request.drawn_for] += bool(cause) and not request.is_recheck
                self._receive(self._pending.pop(request.id), rewards, cause)
            elif rewards and self._answers.get(request.id) == {} and request in self.round_requests:
                self._receive(request, rewards, cause)  # its round is still open, so this replaces the failure

    @property
    def goal(self) -> AnyGoal:
        self._goal = self._goal or self._new_goal()
        return self._goal

    @property
    def labels(self) -> list[Label]:
        return [self._labels[place] for place in sorted(self._labels)]

    @property
    def failures(self) -> list[str]:
        return [self._failures[place] for place in sorted(self._failures)]

    @property
    def waiting(self) -> int:
        return 0 if self._is_stopped else len(self._pending)

    @property
    def runs_score_themselves(self) -> bool:
        return bool(self.run_requests) and not (self._scores_of_runs or self.question.pairwise)

    @property
    def fault(self) -> str:
        """Why this scorer or these systems cannot give a verdict, if they cannot."""
        if self.runs.bill.lacks_prices:
            return (
                "there is a cap on the cost, but no call has a cost. Have the system return one, or state it with "
                "--run-cost or --label-cost (in Python, run_cost or label_cost)"
            )
        faults = (scorer_fault(known, self.labels, self.failures, self.is_down) for known in self.known)
        return next(filter(None, faults), self.runs.fault)

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the known scores have yet to pass their rechecks, or never will."""
        return not self._is_checked or any(known.is_open for known in self.known) or bool(self.fault)

    def progress(self, is_barred: bool) -> Progress:
        return Progress(
            is_barred=is_barred,
            fault=self.fault,
            scorer=self.log.scorer,
            labels=self.labels,
            spending=spending_of(self.goal, self.runs, self.used - self.unscored_runs, self.runs_score_themselves),
            waiting=self.waiting,
            is_down=self.is_down,
            is_capped=self.is_capped,
            warnings=list(self._warnings()),
            agreement=agreement_of(self.log.lines, self.wanted[0]),
            was_shown_second=self.log.was_shown_second,
        )

    def _warnings(self) -> Iterator[str]:
        if failures := self.failures:
            stopped = " It failed several times in a row, so the rest of the budget is unspent." if self.is_down else ""
            again = "" if self.question.offline else ", and another run asks again"
            yield Code.SCORER_FAILED.warning(
                f"the scorer gave no reward for {counted(len(failures), 'response')} (first: {failures[0]}).{stopped} "
                f"The intervals allow for any reward there{again}."
            )
        if errors := [run.error for one in self.run_requests if (run := self.runs.of(one)) and run.error]:
            yield Code.FAILED_CALLS.warning(
                f"{len(errors):,} of {len(self.run_requests):,} runs failed (first: {errors[0]}). Each counts as its "
                "system's worst reward."
            )
        if self.log.superseded:
            yield Code.SCORER_CHANGED.warning(
                f"{counted(self.log.superseded, 'saved label')} came from another scorer, or from this one before it "
                f"changed. Such labels are not used, and have been moved to {self.log.superseded_path}."
            )
        for known in self.known:
            yield from known.warnings()

    def _run(self) -> Steps:
        if self.question.offline:  # all of the raters' work counts, also where the course has changed since
            saved = {cell: scores for known in self.known for cell, scores in known.saved_scores.items()}
            self.used = self._credit = sum(saved.values())
        check_answerable(self.table, self.question, self.runs)
        yield from self._recheck()
        yield from self._draw()
        if self.question.recheck and self._is_checked:
            before = self._findings()
            yield from self._recheck()
            self._choose_last_rechecks()
            yield from self._ask_what_is_due(self.known)
            self._replace_stale_labels()
            if self._findings() != before:
                yield from self._draw()

    def _findings(self) -> object:
        return [(known.findings, known.rechecker.noise) for known in self.known]

    def _recheck(self) -> Steps:
        """The rewards that the scorer gives. Any other, such as a cost, is the user's own.

        Saved labels come first: if they stand, so do the rechecks that were saved with them.
        """
        while self.question.recheck:
            given = {*self.wanted, *(name for label in self._labels.values() for name in label.rewards)}
            if not (group := [known for known in self.known if known.reward in given and not known.is_rechecked]):
                return
            for known in group:
                known.is_rechecked = True
                if not self.question.offline:
                    known.begin_with_saved_labels()
            yield from self._ask_what_is_due(group)
            saved = [known.saved.finding for known in group if known.saved]
            if {RecheckResult.OPEN, RecheckResult.NOT_SCORED} & set(saved):
                return
            if not self._replace_stale_labels() and saved:
                self._credit = self.used
            for known in group:
                yield from self._try_doubted_scores(known)
                known.begin_with_the_table()
            yield from self._ask_what_is_due(group)

    def _replace_stale_labels(self) -> bool:
        """Sets the saved labels aside if the scorer no longer gives them. Their rechecks are the first of the new."""
        stale = [one.saved for one in self.known if one.saved and one.saved.finding is RecheckResult.CHANGED]
        if not stale or self._has_replaced_labels:
            return False
        fresh = {cell: self._answers[repeat_id(cell.id, stale[0].earlier_scores[cell])] for cell in stale[0].fresh}
        orders = self.log.was_shown_second
        self.log.supersede()
        self._answers, self._has_replaced_labels = {cell.id: rewards for cell, rewards in fresh.items()}, True
        for cell, rewards in fresh.items():
            self.log.add(Request(SAVED_NAME, cell, 0, 0.0, is_shown_second=orders.get(cell.id, False)), rewards)
        return True

    def _try_doubted_scores(self, known: KnownRewards) -> Steps:
        """They count again if they pass their rechecks. Then the labels that contradicted them cannot be right."""
        in_the_log = () if self.question.offline else self.log.set_aside_before(known.reward)
        tried = 0
        for doubted, lines in (*in_the_log, *((one, []) for one in self._doubted if one.reward == known.reward)):
            if tried < MOST_DOUBTED and (source := known.begin_with(doubted)):
                tried += 1
                yield from self._ask_what_is_due([known])
                if source.finding is RecheckResult.CONFIRMED and lines:
                    self.log.restore(lines)
                elif source.finding is RecheckResult.CONFIRMED:
                    known.restore(doubted, drops_later := bool(source.witnesses) and not known.rechecker.is_noisy)
                    self.restored.append((doubted, drops_later))
                elif source.finding is RecheckResult.CHANGED:
                    known.contradicted.append(doubted)

    def _ask_what_is_due(self, group: Sequence[KnownRewards]) -> Steps:
        """As far as the budget allows. If it cannot pay for the first rechecks, none is asked for."""
        while due := [(known, source, request) for known in group for source, request in known.due()]:
            requests = [request for _, _, request in due]
            size = bisect_right(range(1, len(due) + 1), self.remaining, key=lambda n: self._cost(requests[:n]))
            if not size or (size < len(due) and not self._has_rechecked):
                return
            self._open(requests[:size])
            if self.question.offline and self._pending and not self._has_rechecked:
                # The first labels go with the first rechecks, which saves a round and hides which are which.
                first = map(self._request, self.goal.draws(self._next_round()))
                self._open([one for one in first if not runs_to_compare([one], self.question.baseline)])
            yield from self._wait_for(requests[:size])
            self._has_rechecked = True
            for known, source, request in due[:size]:
                known.rechecker.record(source, request.cell, self._numbers(request).get(known.reward))

    def _draw(self) -> Steps:
        """Labels that were told before cost nothing here, so it can start again on other findings."""
        self._is_checked = not (any(known.is_open for known in self.known) or self.fault)
        self._goal = self._new_goal()
        while self._is_checked and (rows_drawn := self._next_round()):
            self._rows_drawn = rows_drawn
            requests = yield from self._answered(draws := self.goal.draws(rows_drawn))
            self._rows_drawn = {}
            self.runs.withdraw_unlikely_failures(self.run_requests)
            if self.runs.fault:
                return
            runs = map(self.runs.of, requests)
            failed_runs = [draw.cell for draw, run in zip(draws, runs, strict=True) if run and run.error]
            signs = {name: self.table.rewards[name].sign for name in self.question.rewards}
            told = [[sign * self._numbers(one).get(name, np.nan) for one in requests] for name, sign in signs.items()]
            self.goal.record(rows_drawn, [draw.cell for draw in draws], np.array(told), failed_runs)

    def _answered(self, draws: Sequence[Draw]) -> Generator[None, None, list[Request]]:
        """A request for each draw. A comparison waits for the runs that it compares."""
        requests = list(map(self._request, draws))
        if runs := runs_to_compare(requests, self.question.baseline):
            self._open(first := [*(one for one in requests if one.kind != COMPARE), *runs])
            yield from self._wait_for(first)
            requests = [replace(one, cell=with_responses(one.cell, self.runs)) for one in requests]
        self._open(requests)
        yield from self._wait_for(requests)
        return requests

    def _new_goal(self) -> AnyGoal:
        table = self.table
        for known in self.known:
            table = known.with_standing_scores(table)
        if not table.has_the_scores_of(self.table):
            check_answerable(table, self.question, self.runs)
        return self._goal_on(table)

    @property
    def _noise(self) -> list[Noise]:
        return [known.rechecker.noise for known in self.known]

    def _next_round(self) -> dict[int, int]:
        return self.goal.next_round(self.remaining, lambda draws: self._cost(self._calls(draws)))

    def _calls(self, draws: Sequence[Draw]) -> list[Request]:
        """All that these draws take."""
        requests = list(map(self._request, draws))
        return requests + runs_to_compare(requests, self.question.baseline)

    def _request(self, draw: Draw) -> Request:
        needs = tuple(self.question.rewards[reward] for reward in draw.rewards)
        request = Request(
            system=self.question.name_of(self.table, draw.column),
            cell=(self.table.pair if self.question.is_preference(needs[0]) else self.table.cell)(draw.row, draw.column),
            round=self.goal.rounds + 1,
            chance=draw.chance,
            drawn_for=LOG_NAME if draw.drawn_for == BASELINE else self._fingerprints[draw.drawn_for - 1],
            needs=needs,
            is_shown_second=draw.is_shown_second,
        )
        if request.kind == RUN:
            self._rows[request.id] = draw.row
        return request

    @property
    def remaining(self) -> float:
        budget = math.inf if self.question.budget is None else self.question.budget
        return 0 if self.is_down else budget - self.used - len(self._pending)

    def _cost(self, requests: Sequence[Request]) -> int:
        new = self._new(requests)
        return len(new) - min(sum(map(self._is_saved, new)), self._credit)

    def _new(self, requests: Sequence[Request]) -> list[Request]:
        first = {request.id: request for request in reversed(requests)}
        unasked = (one for one in requests if one.id not in self._answers and one.id not in self._pending)
        return [request for request in unasked if first[request.id] is request]

    def _is_saved(self, request: Request) -> bool:
        return request.id in self.log.rewards and self.log.rewards[request.id].keys() >= set(request.needs)

    def _open(self, requests: Sequence[Request]) -> None:
        """Each takes its saved label, or is pending."""
        self.round_requests = [*(self.round_requests if self._pending else ()), *requests]
        for request in self._new(requests):
            if self._new([request]):  # a stored run may have led to this very response
                self._places[request.id] = next(self._next_place)
                self._take_or_ask(request)

    def _take_or_ask(self, request: Request) -> None:
        if request.kind == RUN:
            self.run_requests.append(request)
        if self.runs.of(request):
            self._go_on_from(request)
        elif request.kind == COMPARE and (result := foregone_result(request.cell)) is not None:
            self._answers[request.id] = {PREFERENCE: result}
        elif not self._is_saved(request):
            self._pending[request.id] = request
        else:
            if fault := fault_of(rewards := self.log.rewards[request.id], self.table.rewards, self._void_scores):
                raise InputError(f"{self.log.path}: the label {request.id} is wrong: {fault}. Correct it.")
            self.used, self._credit = self.used + (not self._credit), max(self._credit - 1, 0)
            self.reused += 1
            self._receive(request, rewards, "")

    def _go_on_from(self, request: Request) -> None:
        """From a run that has been made, to its score. The two take one place in the budget."""
        run = self.runs.stored[request.id].run
        rewards = self._answers[request.id] = own_rewards(run, request, self.table, self._void_scores)
        if self.question.pairwise:  # only a comparison gives that
            rewards.pop(PREFERENCE, None)
        if not run.error and (lacking := tuple(name for name in request.needs if name not in rewards)):
            score = replace(request, cell=Cell(request.cell.case, run.response or ""), needs=lacking)
            self._scores_of_runs[request.id] = score
            if known := score_of_the_baseline(score, self.goal.table, self._rows[request.id]):
                self._answers[request.id] = known | rewards
            elif self._new([score]):
                self._places[score.id] = self._places[request.id]
                return self._take_or_ask(score)
        self.used, self.unscored_runs = self.used + 1, self.unscored_runs + 1

    def _wait_for(self, requests: Sequence[Request]) -> Steps:
        if self._pending:
            yield
        self.round_requests = ()
        for request in filter(self._numbers, requests):
            self.log.add_draw(self._scores_of_runs.get(request.id, request))

    def _named(self, given: float | Rewards, request: Request) -> tuple[Rewards, str]:
        if request.kind == COMPARE:
            return result_of_a_comparison(given, request)
        required = {name: self.table.rewards[name] for name in self._scored_rewards}
        return named_rewards(given, request, required, self.rewards_asked(request), self._void_scores)

    @property
    def _scored_rewards(self) -> list[str]:
        return [name for name in self.question.rewards if not self.question.is_preference(name)]

    def rewards_asked(self, request: Request) -> list[str]:
        """Those that an answer to it must give."""
        if request.kind == COMPARE:
            return [PREFERENCE]
        if request in self._scores_of_runs.values():
            return list(request.needs)
        return [name for name in self.wanted if name in self._scored_rewards] or self._scored_rewards[:1]

    def _receive(self, request: Request, rewards: Rewards, cause: str) -> None:
        place, self._answers[request.id] = self._places[request.id], rewards
        if numbers := self._numbers(request):
            self._labels[place] = Label(
                request.system, request.cell, numbers, request.round, request.chance, request.is_recheck
            )
        self._failures.pop(place, None)
        if cause or len(numbers) < len(rewards):
            self._failures[place] = cause or SKIPPED

        def has_failed(other: int) -> bool:
            return self._failures.get(other, SKIPPED) != SKIPPED

        in_a_row = [*takewhile(has_failed, count(place)), *takewhile(has_failed, count(place - 1, -1))]
        self.is_down |= bool(cause) and len(in_a_row) >= FAILURES_IN_A_ROW

    def _numbers(self, request: Request) -> Rewards:
        """A run's own rewards, with those that the scorer gave its response."""
        scored = self._scores_of_runs.get(request.id, request)
        rewards = self._answers.get(scored.id, {}) | self._answers.get(request.id, {})
        return {name: reward for name, reward in rewards.items() if not math.isnan(reward)}


AnyLoop = Loop[Goal]
