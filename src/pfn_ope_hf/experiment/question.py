"""What an experiment is asked: what must hold of each reward, how surely, and at what pace labels are bought."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..modeling.columns import check_scope
from ..modeling.errors import InputError
from ..modeling.limits import MAX_CANDIDATES
from ..results.verdicts import BETTER, NO_WORSE
from ..storage.labels import PREFERENCE
from ..table.identity import LOG_NAME
from ..table.table import BASELINE, Table

MAX_REPEATS = 100


class Requirement(NamedTuple):
    reward: str
    margin: float | None = None  # the loss that is tolerated; None asks for a gain

    @classmethod
    def of(cls, reward: str, given: Any) -> "Requirement":
        """From "better", "no worse", or the size of the loss that is tolerated."""
        word = given.strip().casefold() if isinstance(given, str) else None
        if word in (BETTER, NO_WORSE):
            return cls(reward, None if word == BETTER else 0.0)
        if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) < math.inf:
            raise InputError(
                f'The requirement on {reward!r} is {given!r}. Give "better", or the size of the loss that is '
                "tolerated, which is 0 or more."
            )
        return cls(reward, float(given))


@dataclass(frozen=True)
class Prices:
    """In any one currency. A call's own cost, where it gives one, takes the place of its price."""

    run: float | Mapping[str, float] | None = None  # of every system, or by system
    label: float | None = None
    cap: float | None = None  # on the decision's cost
    is_judge_priced: bool = False  # each label will come with its cost

    def __post_init__(self) -> None:
        runs = self.run.values() if isinstance(self.run, Mapping) else [self.run]
        for name, price in (*(("run_cost", one) for one in runs), ("label_cost", self.label), ("max_cost", self.cap)):
            is_a_number = isinstance(price, Real) and not isinstance(price, bool)
            if price is not None and not (is_a_number and 0 <= price < math.inf):
                raise InputError(f"{name} is {price!r}. Pass a number of 0 or more.")

    def of_a_run(self, system: str) -> float | None:
        return self.run.get(system) if isinstance(self.run, Mapping) else self.run


@dataclass(frozen=True)
class Question:
    requirements: tuple[Requirement, ...] = (Requirement("reward"),)  # the first also ranks the candidates
    level: float = 0.9
    scope: str = "population"
    budget: int | None = None
    seed: int = 0
    baseline: str = LOG_NAME  # what labels and advice call it
    stop_early: bool = True
    recheck: bool = True
    repeats: int = 1  # runs of each prompt, by a system that is run on demand
    prices: Prices = Prices()
    pairwise: bool = False  # the reward `PREFERENCE` comes from comparisons with the baseline's responses
    # For a ranking, how many of the best systems are wanted. Its table's first column holds the prompts, and no system.
    top: int | None = None
    # The pace.
    workers: int = 1  # labels that the scorer gives at once, and so the least that a round should ask for
    round_size: int | None = None
    # Answers come between runs of the program. Rounds are then few, and saved labels count and are not rechecked.
    offline: bool = False
    # For an estimate, which can ask for nothing: the candidates' scores are a random sample, and count as drawn.
    scores_are_a_sample: bool = False
    sample_sizes: Sequence[float] = ()  # for a plan: the further rows to draw of each candidate, however it stands
    caution: float = 1.0  # see `PairedTest`

    def __post_init__(self) -> None:
        check_scope(self.scope)
        budget = 0 if self.budget is None else self.budget
        for name, number, least in (("budget", budget, 0), ("seed", self.seed, 0), ("workers", self.workers, 1)):
            if not isinstance(number, Integral) or isinstance(number, bool) or int(number) < least:
                raise InputError(f"{name} is {number!r}. Pass a whole number of {least} or more.")
        if not isinstance(self.repeats, Integral) or not 1 <= self.repeats <= MAX_REPEATS:
            raise InputError(f"repeats is {self.repeats!r}. Pass a whole number from 1 to {MAX_REPEATS}.")

    @property
    def rewards(self) -> list[str]:
        return [requirement.reward for requirement in self.requirements]

    @property
    def population(self) -> bool:
        return self.scope == "population"

    def for_the_top(self, top: Any) -> "Question":
        """As a ranking. None asks for the whole order."""
        if top is not None and (not isinstance(top, Integral) or isinstance(top, bool) or int(top) < 1):
            raise InputError(f"top is {top!r}. Pass a whole number of 1 or more, or None for the whole order.")
        return replace(self, top=MAX_CANDIDATES if top is None else int(top))

    def is_preference(self, reward: str) -> bool:
        return self.pairwise and reward == PREFERENCE

    def columns(self, table: Table) -> range:
        """Of the systems that it is about."""
        return table.candidates if self.top else range(table.candidates.stop)

    def name_of(self, table: Table, column: int) -> str:
        return self.baseline if column == BASELINE else table.systems[column].name


def read_requirements(require: Any, margin: Any, reward: str, pairwise: bool = False) -> tuple[Requirement, ...]:
    """Without `require`, there is one, on `reward`. Those that ask for a gain come first.

    Comparisons must show a gain, unless `require` says otherwise.
    """
    if not isinstance(margin, Real) or not 0 <= float(margin) < math.inf:
        raise InputError(f"margin is {margin!r}. Pass the size of the loss that is tolerated, which is 0 or more.")
    if require is None:
        return (Requirement(PREFERENCE if pairwise else reward, float(margin) or None),)
    if not isinstance(require, Mapping) or not require:
        raise InputError('require is no dict of rewards. Pass one such as {"quality": "better", "safe": 0.02}.')
    if margin:
        raise InputError("A margin and requirements were both given. State each reward's margin in its requirement.")
    require = {PREFERENCE: BETTER, **require} if pairwise else require
    requirements = (Requirement.of(str(name), given) for name, given in require.items())
    return tuple(sorted(requirements, key=lambda requirement: requirement.margin is not None))
