"""Moves a project's baseline, and retires its prompts."""

from collections import defaultdict
from collections.abc import Sequence

from ..modeling.errors import InputError
from ..readers.records import show, show_all
from ..readers.text import prompt_key
from .contents import Contents
from .journal import Journal


def promote(journal: Journal, name: str) -> None:
    with journal.locked():
        (contents := Contents(journal)).check_known(name)
        if name != contents.baseline:
            journal.record("promote", system=name)


def retire(journal: Journal, prompts: Sequence[str]) -> int:
    """By their ids or their texts. Returns how many of the baseline's prompts those are."""
    with journal.locked():
        contents, keys = Contents(journal), defaultdict(set)
        for one in contents.responses(contents.baseline).rows:
            keys[one.row.case.id].add(one.key)
            keys[prompt_key(one.row.case.prompt)].add(one.key)
        found = {name: keys.get(name) or keys.get(prompt_key(name)) if name.strip() else None for name in prompts}
        if unknown := [name for name, own in found.items() if not own]:
            raise InputError(
                f"the baseline has no prompt with the id or the text {show(unknown[0])}. Nothing is retired."
            )
        retired = sorted({key for own in found.values() for key in own or ()})
        journal.record("retire", keys=retired)
    return len(retired)


def only_reward(contents: Contents) -> str:
    """What a decision without requirements is about."""
    if len(rewards := contents.rewards) > 1:
        raise InputError(
            f"the project has the rewards {show_all(rewards)}. Choose with --require (in Python, require)."
        )
    return rewards[0] if rewards else "reward"
