"""What an experiment is asked: what must hold of each reward, how surely, and at what pace labels are bought."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..modeling.columns import check_scope
from ..modeling.errors import InputError
from ..results.verdicts import BETTER, NO_WORSE
from ..table.identity import LOG_NAME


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
class Question:
    requirements: tuple[Requirement, ...] = (Requirement("reward"),)  # the first also ranks the candidates
    level: float = 0.9
    scope: str = "population"
    budget: int | None = None
    seed: int = 0
    baseline: str = LOG_NAME  # what labels and advice call it
    stop_early: bool = True
    recheck: bool = True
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

    @property
    def rewards(self) -> list[str]:
        return [requirement.reward for requirement in self.requirements]

    @property
    def population(self) -> bool:
        return self.scope == "population"


def read_requirements(require: Any, margin: Any, reward: str = "reward") -> tuple[Requirement, ...]:
    """Without `require`, there is one, on `reward`. Those that ask for a gain come first."""
    if not isinstance(margin, Real) or not 0 <= float(margin) < math.inf:
        raise InputError(f"margin is {margin!r}. Pass the size of the loss that is tolerated, which is 0 or more.")
    if require is None:
        return (Requirement(reward, float(margin) or None),)
    if not isinstance(require, Mapping) or not require:
        raise InputError('require is no dict of rewards. Pass one such as {"quality": "better", "safe": 0.02}.')
    if margin:
        raise InputError("A margin and requirements were both given. State each reward's margin in its requirement.")
    requirements = (Requirement.of(str(name), given) for name, given in require.items())
    return tuple(sorted(requirements, key=lambda requirement: requirement.margin is not None))
