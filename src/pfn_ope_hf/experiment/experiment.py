"""The loop that everything uses: it asks for labels, is told them, and has a result at any time. It calls nothing."""

import math
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np

from ..modeling.errors import InputError
from ..results.decision import Decision, Label
from ..storage.labels import Rewards
from ..table.identity import BY_PEOPLE, LOG_NAME
from ..table.table import BASELINE, Table
from ..warning_codes import Code
from .candidate import CANDIDATE
from .confirming import choose_last_rechecks
from .faults import scorer_fault
from .known_rewards import SAVED_NAME, KnownRewards
from .label_log import LabelLog
from .look import Status
from .older_labels import OlderIds
from .outcome import Progress, to_decision
from .predictor import Network, Predictor
from .question import Question
from .recheck import DoubtedScores, RecheckResult
from .requests import Failure, Request, as_outcome, repeat_id
from .samples import drawn_rounds, tell_sample
from .scores import fault_of, named_rewards
from .sequential_test import Draw, SequentialTest, name_of_the_draws

FAILURES_IN_A_ROW = 5  # after which the scorer is taken to be down, and the rest of the budget is kept
MOST_DOUBTED = 2  # sets of doubted scores that one run tries again, for each reward
SKIPPED = "a rater skipped it"

Steps = Iterator[None]  # it pauses wherever it waits for answers


class Experiment:
    """`Estimator.experiment` and `Project.experiment` make one. Only `ask`, `tell` and `result` are public.

    Saved labels count towards the budget as they did when bought, so a resumed run takes the same course.
    """

    def __init__(
        self,
        table: Table,
        question: Question,
        predictor: Predictor,
        log: LabelLog | None = None,
        doubted: Sequence[DoubtedScores] = (),
        void_scores: Collection[float] = (),
    ) -> None:
        self.table, self.question, self.predictor = table, question, predictor
        self.log, self._doubted, self._void_scores = log or LabelLog(None, question.rewards), doubted, void_scores
        self._fingerprints = [table.fingerprint(column) for column in table.candidates]
        self._draws_name = name_of_the_draws(self._fingerprints, question.seed)
        self.older_ids = OlderIds(table, self.log.scorer == BY_PEOPLE)
        self.log.read(self._draws_name[:16], self.older_ids.new_id)
        self.known = [KnownRewards(table, reward, self.log, question) for reward in question.rewards]
        self.wanted = [one.reward for one in self.known if one.has_gaps] or question.rewards[:1]  # from the scorer
        self.restored: list[tuple[DoubtedScores, bool]] = []  # each with whether the later labels were dropped for it

        self.used = 0  # of the budget
        self.told = 0  # answers, in this run
        self.reused = 0  # labels that an earlier run paid for
        self.is_down = False
        self.round_requests: Sequence[Request] = ()  # of the latest round, with those that needed no answer
        self._credit = 0  # saved labels that `used` has counted already
        self._places: dict[str, int] = {}  # by `Request.id`, in the order asked
        self._next_place = count()
        self._pending: dict[str, Request] = {}
        self._answers: dict[str, Rewards] = {}  # empty for a failure
        self._labels: dict[int, Label] = {}  # these two by place
        self._failures: dict[int, str] = {}
        self._failed_draws = Counter[str]()  # by system
        self._has_rechecked = self._has_replaced_labels = self._is_checked = False
        self._test: SequentialTest | None = None
        self._steps, self._lock = self._run(), threading.RLock()

    def ask(self) -> list[Request]:
        """The requests that have yet to be answered. Empty once the result is final."""
        with self._lock:
            if self.is_down:
                self._answers |= {id: {} for id in self._pending}
                self._pending = {}
            if not self._pending:
                next(self._steps, None)
            return list(self._pending.values())

    def tell(self, request: Request, outcome: Any) -> None:
        """`outcome` is what a scorer would return: a number, or a dict of them. An exception or None is a failure.

        Answers may come in any order, and from any thread. The first score of a request holds, and a late one is saved.
        """
        if not isinstance(request, Request):
            raise InputError(f"request has the type {type(request).__name__}. Pass one that `ask` returned.")
        found = as_outcome(outcome, [request])
        rewards, cause = ({}, found.cause) if isinstance(found, Failure) else self._named(found.reward, request)
        with self._lock:
            is_pending = request.id in self._pending
            if rewards and not isinstance(found, Failure) and (is_pending or not self._is_saved(request)):
                self.log.add(request, rewards, found.notes, self._failed_draws[request.drawn_for])
            if is_pending:
                self.used, self.told = self.used + 1, self.told + 1
                self._failed_draws[request.drawn_for] += bool(cause) and not request.is_recheck
                self._receive(self._pending.pop(request.id), rewards, cause)
            elif rewards and self._answers.get(request.id) == {} and request in self.round_requests:
                self._receive(request, rewards, cause)  # its round is still open, so this replaces the failure

    def result(self) -> Decision:
        """As of the last whole round. It ships nothing while answers are due."""
        with self._lock:
            self.ask()
            about = self.fault, self.log.scorer, self.labels, self.used, self.waiting, self.is_down
            progress = Progress(self.ship, self.is_barred, *about, list(self._warnings()))
            return to_decision(self.test, progress, self.predictor if isinstance(self.predictor, Network) else None)

    @property
    def test(self) -> SequentialTest:
        self._test = self._test or self._new_test()
        return self._test

    @property
    def labels(self) -> list[Label]:
        return [self._labels[place] for place in sorted(self._labels)]

    @property
    def failures(self) -> list[str]:
        return [self._failures[place] for place in sorted(self._failures)]

    @property
    def waiting(self) -> int:
        return len(self._pending)

    @property
    def fault(self) -> str:
        """Why this scorer cannot give a verdict, if it cannot."""
        faults = (scorer_fault(known, self.labels, self.failures, self.is_down) for known in self.known)
        return next(filter(None, faults), "")

    @property
    def is_barred(self) -> bool:
        """From any verdict, since the scores that it would rest on are not confirmed."""
        is_unconfirmed = any(known.is_open for known in self.known) or (self.waiting and self._passing)
        return not self._is_checked or bool(is_unconfirmed or self.fault)

    @property
    def ship(self) -> int | None:
        """The candidate's place."""
        return None if self.is_barred else next(iter(self._passing), None)

    @property
    def _passing(self) -> list[int]:
        return self.test.with_status(Status.PASSES)

    def _warnings(self) -> Iterator[str]:
        if failures := self.failures:
            stopped = " It failed several times in a row, so the rest of the budget is unspent." * self.is_down
            again = "" if self.question.offline else ", and another run asks again"
            yield Code.SCORER_FAILED.warning(
                f"the scorer gave no reward for {len(failures):,} response(s) (first: {failures[0]}).{stopped} The "
                f"intervals allow for any reward there{again}."
            )
        if self.log.superseded:
            yield Code.SCORER_CHANGED.warning(
                f"{self.log.superseded:,} saved label(s) are of another scorer, or of this one before it changed. They "
                f"are not used, and have been moved to {self.log.superseded_path}."
            )
        for known in self.known:
            yield from known.warnings()

    def _run(self) -> Steps:
        if self.question.offline:  # all of the raters' work counts, also where the course has changed since
            self.used = self._credit = sum(self.known[0].saved_scores.values())
        yield from self._recheck()
        yield from self._draw()
        if self.question.recheck and self._is_checked:
            before = self._findings()
            yield from self._recheck()
            choose_last_rechecks(self.test, self.known, scorer_may_have_changed=bool(self._doubted))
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
        self.log.supersede()
        self._answers, self._has_replaced_labels = {cell.id: rewards for cell, rewards in fresh.items()}, True
        for cell, rewards in fresh.items():
            self.log.add(Request(SAVED_NAME, cell, round=0, chance=0.0), rewards)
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
        while due := [(known, source, request) for known in group for source, request in known.rechecker.due()]:
            requests = [request for _, _, request in due]
            size = bisect_right(range(1, len(due) + 1), self._remaining, key=lambda n: self._cost(requests[:n]))
            if not size or (size < len(due) and not self._has_rechecked):
                return
            self._open(requests[:size])
            if self.question.offline and self._pending and not self._has_rechecked:
                # The first labels go with the first rechecks, which saves a round and hides which are which.
                self._open(self._requests(self.test.draws(self._next_round())))
            yield from self._wait_for(requests[:size])
            self._has_rechecked = True
            for known, source, request in due[:size]:
                known.rechecker.record(source, request.cell, self._numbers(request).get(known.reward))

    def _draw(self) -> Steps:
        """Labels that were told before cost nothing here, so it can start again on other findings."""
        self._is_checked = not (any(known.is_open for known in self.known) or self.fault)
        self._test = self._new_test()
        while self._is_checked and (rows_drawn := self._next_round()):
            self._open(requests := self._requests(draws := self.test.draws(rows_drawn)))
            yield from self._wait_for(requests)
            signs = {name: self.table.rewards[name].sign for name in self.question.rewards}
            told = [[sign * self._numbers(one).get(name, np.nan) for one in requests] for name, sign in signs.items()]
            self.test.record(rows_drawn, [draw.cell for draw in draws], np.array(told))

    def _new_test(self) -> SequentialTest:
        """The network reads again only if the scores that stand are not those of the last test."""
        table, rounds = self.table, None
        for known in self.known:
            table = table.with_scores(known.reward, known.standing())
        if self.question.scores_are_a_sample:
            rounds = drawn_rounds(table, reward := self.question.rewards[0])
            table = table.with_scores(reward, np.where(rounds > 0, np.nan, table.rewards[reward].scores))
        if self._test and table.has_the_scores_of(self._test.table):
            test = self._test.restarted()
        else:
            test = SequentialTest(table, self.question, self.predictor, self._draws_name)
        test.noise = [known.rechecker.noise for known in self.known]
        if rounds is not None:
            tell_sample(test, self.table, rounds)
            for row, column in zip(*np.nonzero(rounds), strict=True):
                self._answers[table.cell(row, column).id] = {reward: self.table.rewards[reward].scores[row, column]}
        return test

    def _next_round(self) -> dict[int, int]:
        return self.test.next_round(self._remaining, lambda draws: self._cost(self._requests(draws)))

    def _requests(self, draws: Sequence[Draw]) -> list[Request]:
        requests = []
        for place, row, side, _, lacking in draws:
            candidate = self.test.candidates[place]
            cell = self.table.cell(candidate.rows[row], candidate.column if side == CANDIDATE else BASELINE)
            # A row's draw is recorded with the candidate's label, or with the baseline's if it needs no other.
            is_the_record = side == CANDIDATE or not candidate.is_needed[:, row, CANDIDATE].any()
            requests.append(
                Request(
                    system=candidate.name if side == CANDIDATE else self.question.baseline,
                    cell=cell,
                    round=self.test.rounds + 1,
                    chance=float(candidate.chances[row]),
                    drawn_for=self._fingerprints[place] if is_the_record else LOG_NAME,
                    needs=tuple(self.question.rewards[reward] for reward in lacking),
                )
            )
        return requests

    @property
    def _remaining(self) -> float:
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
            self._places[request.id] = next(self._next_place)
            if not self._is_saved(request):
                self._pending[request.id] = request
                continue
            if fault := fault_of(rewards := self.log.rewards[request.id], self.table.rewards, self._void_scores):
                raise InputError(f"{self.log.path}: the label {request.id} is wrong: {fault}. Correct it.")
            self.used, self._credit = self.used + (not self._credit), max(self._credit - 1, 0)
            self.reused += 1
            self._receive(request, rewards, "")

    def _wait_for(self, requests: Sequence[Request]) -> Steps:
        if self._pending:
            yield
        self.round_requests = ()
        for request in filter(self._numbers, requests):
            self.log.add_draw(request)

    def _named(self, given: float | Rewards, request: Request) -> tuple[Rewards, str]:
        required = {name: self.table.rewards[name] for name in self.question.rewards}
        return named_rewards(given, request, required, self.wanted, self._void_scores)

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
        return {name: reward for name, reward in self._answers.get(request.id, {}).items() if not math.isnan(reward)}
