"""Raters at a page as the scorer. It is served from the first request for a rating until the result is final."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from ...experiment.loop import AnyLoop
from ...experiment.question import Question
from ...experiment.requests import Request
from ..scorer import Scorer
from .desk import Desk
from .items import check_scales
from .server import serving
from .task import RatingTask

LONGEST_GOODBYE = 6.0  # seconds, in which the open pages learn that the work is done


class RatersPage(Scorer):
    def __init__(self, task: RatingTask, host: str, port: int | None) -> None:
        self._task, self._address, self._desk = task, (host, port), Desk()
        self._server: ExitStack | None = None

    def paced(self, question: Question) -> Question:
        return replace(question, offline=True)

    @contextmanager
    def answering(self, experiment: AnyLoop) -> Iterator[None]:
        check_scales(experiment.wanted, self._task)
        self._desk.experiment = experiment
        yield

    def answer_round(self, experiment: AnyLoop, requests: Sequence[Request], told: Callable[[], object]) -> bool:
        """Returns once the round is over, or a rating has been taken back."""
        if not self._server:
            self._server = ExitStack()
            link = self._server.enter_context(serving(self._desk, self._task, experiment.log.path, *self._address))
            print(
                f"Send raters this link, and keep this running. Ratings are saved as they come.\n{link}",
                file=sys.stderr,
            )
        with self._desk.changed:
            self._desk.changed.notify_all()
            self._desk.changed.wait_for(lambda: not experiment.upcoming(0))
        told()
        return True

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._server:
            with self._server, self._desk.changed:
                self._desk.is_finished = not error
                self._desk.changed.notify_all()
                self._desk.changed.wait_for(lambda: error or not self._desk.raters, LONGEST_GOODBYE)
