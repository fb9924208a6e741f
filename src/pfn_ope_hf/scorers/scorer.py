"""What every scorer has, and the loop of `decide`, which puts an experiment's requests to one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile

from tqdm import tqdm

from ..experiment.experiment import Experiment
from ..experiment.question import Question
from ..experiment.requests import Failure, Request, Score


class Scorer:
    workers = 1  # requests that it answers at once

    def paced(self, question: Question) -> Question:
        """With rounds of the size that suits it."""
        return replace(question, workers=self.workers)

    def score(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Score | Failure]]:
        """In any order, taking each request only when it can start. People leave out what they have yet to score."""
        raise NotImplementedError

    def answer(self, experiment: Experiment, progress: bool = False) -> None:
        """Until the experiment has its result, or this scorer leaves some requests unanswered."""
        with tqdm(
            desc="Labelling", total=experiment.question.budget, unit="label", disable=not progress, leave=False
        ) as bar:
            while requests := experiment.ask():
                for request, outcome in self.score(takewhile(lambda _: not experiment.is_down, requests)):
                    experiment.tell(request, outcome)
                    bar.update(experiment.used - bar.n)
                if experiment.waiting and not experiment.is_down:
                    return

    def what_is_left_to_do(self, experiment: Experiment) -> str:
        """For the user, about the requests that it left unanswered."""
        return ""
