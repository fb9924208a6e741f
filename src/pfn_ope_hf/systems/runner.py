"""Answers an experiment's requests for runs, and leaves those for scores to the scorer."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from ..experiment.loop import AnyLoop
from ..experiment.question import Question
from ..experiment.requests import RUN, Failure, Request
from ..experiment.run_outcomes import Outage
from ..experiment.runs import Completion
from ..modeling.errors import InputError
from ..scorers.scorer import Scorer
from ..scorers.timed import in_a_thread
from .system import Runnable

# While a round waits for its slowest runs, each idle worker may start on this many prompts of the next rounds.
AHEAD_PER_WORKER = 2
UNSCORED_BEFORE_STOPPING = 3  # runs without a reward, where there is no scorer


class Runner(Scorer):
    """A verdict rests on whole rounds alone, so it does not depend on which runs finish first."""

    def __init__(self, systems: Mapping[str, Runnable], scorer: Scorer | None) -> None:
        self._systems, self._scorer = systems, scorer
        self._changed = threading.Condition()
        self._running: dict[str, Request] = {}  # by id
        self._errors: list[BaseException] = []  # of other threads, for the caller's
        self._is_open = False  # to further runs

    def __exit__(self, error: type[BaseException] | None, *more: object) -> None:
        if self._scorer:
            self._scorer.__exit__(error, *more)

    @property
    def versions(self) -> dict[str, str]:
        return {name: system.version for name, system in self._systems.items()}

    def paced(self, question: Question) -> Question:
        question = self._scorer.paced(question) if self._scorer else replace(question, recheck=False)
        return replace(question, workers=max([question.workers, *(one.round_size for one in self._systems.values())]))

    def what_is_left_to_do(self, experiment: AnyLoop) -> str:
        return self._scorer.what_is_left_to_do(experiment) if self._scorer else ""

    def answer(self, experiment: AnyLoop, progress: bool = False) -> None:
        with self._scorer.answering(experiment) if self._scorer else nullcontext():
            self._until_all_have_ended(partial(super().answer, experiment, progress))

    def complete(self, completion: Completion) -> None:
        def run_all() -> None:
            while requests := completion.ask():
                self._run(completion, requests)

        self._until_all_have_ended(run_all)

    def answer_round(self, experiment: AnyLoop, requests: Sequence[Request], told: Callable[[], object]) -> bool:
        runs, scores = ([one for one in requests if (one.kind == RUN) == is_run] for is_run in (True, False))
        if self._scorer and not runs:
            return self._scorer.answer_round(experiment, scores, told)
        if scores and not self._scorer and (not runs or len(scores) >= UNSCORED_BEFORE_STOPPING):
            _answer_without_a_scorer(experiment, scores)
        else:
            self._run(experiment, runs)
        told()
        return True

    def _until_all_have_ended(self, loop: Callable[[], None]) -> None:
        """A run that has started is paid for, so it is waited for and stored. Only Ctrl-C leaves it behind."""
        self._is_open, must_wait = True, True
        try:
            loop()
        except KeyboardInterrupt:
            must_wait = False
            raise
        finally:
            with self._changed:
                self._is_open = False
                self._changed.wait_for(lambda: not (self._running and must_wait))
        if self._errors:
            raise self._errors.pop()

    def _run(self, asker: AnyLoop | Completion, requests: Sequence[Request]) -> None:
        """Returns as soon as some of them are answered."""
        with self._changed:
            self._start_more(asker)
            here = [one for one in requests if not self._systems[one.system].is_concurrent]
            if not here and self._running and asker.runs_to_start(0):
                self._changed.wait()
            if self._errors:
                raise self._errors.pop()
        if here:
            system = self._systems[here[0].system]
            own = {one.cell.case: one for one in here if one.system == here[0].system}  # repeats go one after another
            batch = list(own.values())[: system.batch_size]
            for request, outcome in zip(batch, system.run(batch), strict=True):
                asker.tell(request, outcome)

    def _start_more(self, asker: AnyLoop | Completion) -> None:
        workers = max((one.workers for one in self._systems.values() if one.is_concurrent), default=0)
        if not (workers and self._is_open) or self._errors:
            return
        busy, started = Counter(one.system for one in self._running.values()), []
        for request in asker.runs_to_start(AHEAD_PER_WORKER * (workers - 1)):
            if len(self._running) >= workers:
                break
            system = self._systems[request.system]
            if system.is_concurrent and request.id not in self._running and busy[request.system] < system.workers:
                self._running[request.id] = request
                busy[request.system] += 1
                started.append((request, _start(system, request)))
        for request, future in started:
            future.add_done_callback(partial(self._finish, asker, request))

    def _finish(self, asker: AnyLoop | Completion, request: Request, future: Future[Iterable[Any]]) -> None:
        with self._changed:
            try:
                try:
                    (outcome,) = future.result()
                except InputError:
                    raise
                except Exception as error:  # a system's own are among its outcomes, so this is the executor's
                    outcome = Outage(Failure.quoting("its worker was lost, with", error, [request]).cause)
                asker.tell(request, outcome)
            except BaseException as error:
                self._errors.append(error)
            del self._running[request.id]
            self._changed.notify_all()
            self._start_more(asker)


def _answer_without_a_scorer(experiment: AnyLoop, requests: Sequence[Request]) -> None:
    """Where a system's other runs come with their rewards, its own grader has failed on these."""
    for request in requests:
        own = (
            stored.run.rewards for stored in list(experiment.runs.stored.values()) if stored.system == request.system
        )
        if not any(rewards.keys() >= set(request.needs) for rewards in own):
            raise InputError(
                f"a response of {request.system} has no {request.needs[0]!r}, and there is no scorer. Name one, as "
                "with --scorer (in Python, scorer), or have the system return its reward."
            )
        experiment.tell(request, Failure("its run came without a reward"))


def _start(system: Runnable, request: Request) -> Future[Iterable[Any]]:
    if not system.executor:
        return in_a_thread(partial(system.run, [request]))
    try:
        return system.executor.submit(system.run, [request])
    except Exception as error:  # it is broken, or shut down
        future: Future[Iterable[Any]] = Future()
        future.set_exception(error)
        return future
