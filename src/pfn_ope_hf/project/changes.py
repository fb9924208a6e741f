"""Moves a project's baseline, and retires its prompts."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ..modeling.errors import InputError
from ..readers.columns import plain
from ..readers.records import show, show_all
from ..readers.text import prompt_key
from .contents import Contents
from .journal import Journal


def promote(journal: Journal, name: str, force: bool = False) -> None:
    """A win holds only against the baseline that it beat. Without a win, the promotion is the user's own word."""
    with journal.locked():
        (contents := Contents(journal)).check_known(name)
        if name == (baseline := contents.baseline):
            return
        about = (event for event in reversed(contents.decisions) if name in event["decision"]["verdicts"])
        win = event if (event := next(about, None)) and event["decision"]["ship"] == name else None
        if win and (beaten := win["decision"]["baseline"]) != baseline:
            if not (force or name in contents.former_baselines):
                raise InputError(
                    f"{show(name)} beat {show(beaten)}, but the baseline is now {show(baseline)}. Decide it again, or "
                    "pass --force (in Python, force=True)."
                )
            win = None
        journal.record(
            "promote",
            system=name,
            against=baseline,
            after=contents.promotions[-1]["id"] if contents.promotions else "",
            stand_ins=_stand_ins(contents, name) if not win or win.get("counts_absences") else [],
            **(_measured(contents, win["decision"]) if win else {}),
        )


def _measured(contents: Contents, decision: dict[str, Any]) -> dict[str, Any]:
    """The winner's gain, and each reward's mark. That moves to the winner only if it is shown to lose nothing."""
    checks = [one for one in decision["checks"] if one["candidate"] == decision["ship"] and one["segment"] is None]
    marks = dict(contents.marks)
    for reward, own in groupby(sorted(checks, key=_reward), _reward):
        mark = marks.setdefault(reward, decision["baseline"])
        against_it = [check for check in own if (check.get("against") or decision["baseline"]) == mark]
        if mark == decision["ship"] or any(check["verdict"] == "better" or not check["margin"] for check in against_it):
            del marks[reward]
    return {"gain": checks[0]["difference"] * (-1 if checks[0]["lower_is_better"] else 1), "marks": marks}


def _reward(check: dict[str, Any]) -> str:
    return plain(check["reward"])


def _stand_ins(contents: Contents, name: str) -> list[str]:
    """The baselines so far that answer prompts which this system lacks, so that those stay in the project."""
    keys, found = contents.retired | {one.key for one in contents.responses(name).rows}, list[str]()
    for earlier in contents.readable([contents.baseline, *contents.stand_ins]):
        if lacking := {one.key for one in contents.responses(earlier).rows} - keys:
            keys, found = keys | lacking, [*found, earlier]
    return found


def retire(journal: Journal, prompts: Sequence[str]) -> int:
    """By their ids or their texts. Returns how many of the baseline's prompts those are."""
    with journal.locked():
        contents, keys = Contents(journal), defaultdict(set)
        for one in (one for name in (contents.baseline, *contents.stand_ins) for one in contents.responses(name).rows):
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
