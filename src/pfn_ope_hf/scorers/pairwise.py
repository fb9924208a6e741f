"""A scorer that compares two responses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..modeling.errors import InputError
from ..storage.labels import PREFERENCE


@dataclass(frozen=True)
class Pairwise:
    """Marks `function(prompt, first, second)` as a comparison. It may be async, and may take the `row` too.

    It returns 1 if the first response is better, 0.5 for a tie, and 0 if the second is. The order is random.
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError("Pairwise takes a function of a prompt, a first response and a second one.")

    @property
    def name(self) -> str:
        return getattr(self.function, "__qualname__", type(self.function).__qualname__)


def split_scorer(given: Any) -> tuple[Any, Pairwise | None]:
    """What scores single responses, if anything does, and what compares two."""
    if not isinstance(given, Mapping):
        return (None, given) if isinstance(given, Pairwise) else (given, None)
    if not (names := [name for name, one in given.items() if isinstance(one, Pairwise)]):
        return given, None
    if names != [PREFERENCE]:
        raise InputError(f"The reward of a comparison is called {PREFERENCE!r}. Give one Pairwise, under that name.")
    return {name: one for name, one in given.items() if name != PREFERENCE} or None, given[PREFERENCE]


def is_pairwise(given: Any) -> bool:
    return split_scorer(given)[1] is not None
