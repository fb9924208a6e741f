"""The labels file: a line of JSON for each label that was paid for. Its fields are:

labels_version, label_id: the format, and a hash of the case and the response.
system, prompt_id, prompt, case_context, response: what was scored.
each reward, scored_by, skipped, failed_before: the label, its scorer, a rater's skip, and the scorer's failures so far.
decision, round, chance, draws, recheck, set_aside: how it was drawn, and which run set it aside.
judge_reply, prompt_tokens, completion_tokens, reasoning_tokens, paid: a judge's reply, its tokens, and the cost.
rater, note, ratings, copy: the rater and their note; several raters' own ratings, and the sheet that each came from.
opponent, position, shown_id: in a comparison, the baseline's response, the candidate's place, and the raters' id.
"""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .lines import Line, read_lines

LABELS_VERSION = 2  # version 1 has the older kind of label_id, and no `draws`
OWN_FIELDS = frozenset(  # of a line, which a reward cannot be called
    "labels_version label_id system prompt_id prompt case_context response round recheck chance draws failed_before "  # noqa: SIM905
    "decision scored_by skipped set_aside paid opponent position shown_id".split()
)
PAID = "paid"  # the field with what a label or a run cost, where that is known
PREFERENCE, TIE = "preference", 0.5  # the reward that comparisons give, and its value for a tie
FIRST, SECOND = "first", "second"  # a response's `position` in a comparison with its `opponent`
_START = b'{"labels_version"'

Rewards = dict[str, float]  # of one response, by name; NaN where a rater skipped it


def is_labels_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START


def read_labels(path: Path) -> dict[int, Line]:
    """By the number of the line."""
    return read_lines(path, "label", (1, LABELS_VERSION))


def rewards_on(line: Mapping[str, Any], names: Sequence[str]) -> Rewards:
    """Those of `names` that a label's line has."""
    numbers = {name: float(line[name]) for name in names if isinstance(line.get(name), int | float)}
    skipped = {name: math.nan for name in names if line.get("skipped") and name in line and name not in numbers}
    return {name: reward for name, reward in numbers.items() if math.isfinite(reward)} | skipped
