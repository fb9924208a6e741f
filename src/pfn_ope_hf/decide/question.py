"""What a decision is asked: what must hold of each reward, how surely, and at what pace labels are bought."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from ..modeling.errors import InputError
from ..result.verdicts import BETTER, NO_WORSE
from .identity import LOG_NAME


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
    stop_early: bool = True
    round_size: int | None = None
    recheck: bool = True
    workers: int = 1  # labels that the scorer gives at once, and so the least that a round should buy
    seed: int = 0
    baseline: str = LOG_NAME
    caution: float = 1.0  # see `PairedTest`

    @property
    def rewards(self) -> list[str]:
        return [requirement.reward for requirement in self.requirements]


def read_requirements(require: Any, margin: float, reward: str) -> tuple[Requirement, ...]:
    """Without `require`, there is one, on `reward`. Those that ask for a gain come first."""
    if require is None:
        return (Requirement(reward, margin or None),)
    if not isinstance(require, Mapping) or not require:
        raise InputError('require is no dict of rewards. Pass one such as {"quality": "better", "safe": 0.02}.')
    if margin:
        raise InputError("A margin and requirements were both given. State each reward's margin in its requirement.")
    requirements = (Requirement.of(str(name), given) for name, given in require.items())
    return tuple(sorted(requirements, key=lambda requirement: requirement.margin is not None))
