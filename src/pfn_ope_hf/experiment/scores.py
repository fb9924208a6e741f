"""Checks what a scorer gave, and names its rewards as the experiment does."""

import math
from collections.abc import Collection, Mapping, Sequence

from ..modeling.limits import MAX_MAGNITUDE, is_outside
from ..storage.labels import OWN_FIELDS, PREFERENCE, Rewards
from ..table.direction import may_be_a_loss
from ..table.table import Reward
from .requests import Failure, Request


def named_rewards(
    given: float | Rewards,
    request: Request,
    required: Mapping[str, Reward],
    wanted: Sequence[str],
    void: Collection[float],
) -> tuple[Rewards, str]:
    """The rewards to keep, and what is wrong. `wanted` are those of the `required` that the scorer must give."""
    if not isinstance(given, Mapping):
        if len(wanted) > 1:
            return {}, f"it returned one number, where a dict of {', '.join(wanted)} is needed"
        given = {wanted[0]: given}
    names = {name.casefold(): name for name in required}
    rewards = {names.get(name.casefold(), name): reward for name, reward in given.items()}
    if list(names) == ["reward"] and len(rewards) == 1:  # the decision has no name of its own for it
        if may_be_a_loss(name := next(iter(rewards))) and not required[names["reward"]].is_direction_stated:
            words = "higher may not be better for its score. Name that with --require (in Python, require)"
            return {}, Failure.quoting(words, name, [request]).cause
        rewards = dict(zip(required, rewards.values(), strict=True))
    own = {name: rewards[name] for name in required if name in rewards}
    if fault := fault_of(own, required, void):
        return {}, fault
    others = {name: reward for name, reward in rewards.items() if name not in OWN_FIELDS and math.isfinite(reward)}
    lacking = [name for name in (request.needs if own else wanted) if name not in own]
    words = f"it returned no number for {', '.join(lacking)}" + (", only for" if given else "")
    return (own and own | others), Failure.quoting(words, ", ".join(given), [request]).cause if lacking else ""


def result_of_a_comparison(given: float | Rewards, request: Request) -> tuple[Rewards, str]:
    """The system's, and what is wrong. `given` is that of the response that was shown first, or NaN for a skip."""
    if (result := given.get(PREFERENCE) if isinstance(given, Mapping) else given) is None or result < 0 or result > 1:
        return {}, "it must return 1 if the first response is better, 0 if the second is, and 0.5 for a tie"
    return {PREFERENCE: 1 - result if request.is_shown_second else result}, ""


def fault_of(rewards: Rewards, required: Mapping[str, Reward], void: Collection[float]) -> str:
    for name, reward in rewards.items():
        if abs(reward) > MAX_MAGNITUDE:
            return f"it gave {reward}"
        if reward in void:
            return f"it gave {reward:g}, which is a --void-score"
        if (ends := required[name].range) and is_outside(reward, *ends):
            return f"{reward:g} is outside the reward's range, {ends[0]:g} to {ends[1]:g}"
    return ""
