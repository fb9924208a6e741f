"""What every scorer has, and the loop of `decide`, which puts an experiment's requests to one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import takewhile

from tqdm import tqdm

from ..experiment.loop import AnyLoop
from ..experiment.question import Question
from ..experiment.requests import Failure, Request, Score


class Scorer:
    workers = 1  # requests that it answers at once

    def __enter__(self) -> None:
        """Around all that it does for one command, which may be several experiments."""

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        pass

    def paced(self, question: Question) -> Question:
        """With rounds of the size that suits it."""
        return replace(question, workers=self.workers)

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        """In any order, taking each request only when it can start. People leave out what they have yet to score."""
        raise NotImplementedError

    def answer(self, experiment: AnyLoop, progress: bool = False) -> None:
        """Until the experiment has its result, or this scorer leaves some requests unanswered."""
        with (
            self.answering(experiment),
            tqdm(
                desc="Labelling", total=experiment.question.budget, unit="label", disable=not progress, leave=False
            ) as bar,
        ):
            while requests := experiment.ask():
                if not self.answer_round(experiment, requests, lambda: bar.update(experiment.used - bar.n)):
                    return

    def answering(self, experiment: AnyLoop) -> AbstractContextManager[None]:
        """Around all of its answers to one experiment."""
        return nullcontext()

    def answer_round(self, experiment: AnyLoop, requests: Sequence[Request], told: Callable[[], object]) -> bool:
        """Returns whether it can go on. `told` is called after each answer."""
        unanswered = len(requests)
        for request, outcome in self.score(takewhile(lambda _: not experiment.is_down, requests)):
            experiment.tell(request, outcome)
            told()
            unanswered -= 1
        return unanswered <= 0 or experiment.is_down or not experiment.waiting

    def what_is_left_to_do(self, experiment: AnyLoop) -> str:
        """For the user, about the requests that it left unanswered."""
        return ""
