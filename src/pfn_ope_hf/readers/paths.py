"""The dotted paths that are likely to hold a nested file's prompt, response and reward, for an error to suggest."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from .conversations import is_conversation
from .records import Record, show_all
from .scores import is_score

_SAMPLED_ITEMS = 3  # of each list
_DEEPEST = 10
_SUGGESTIONS = 3  # for each flag
_HINTS = {
    "--prompt-column": re.compile(r"prompt|input|question|query|instruction|request|user|ask|task", re.IGNORECASE),
    "--response-column": re.compile(r"respon|output|answer|completion|reply|result|generat|choice|pred", re.IGNORECASE),
    "--reward": re.compile(r"reward|score|rating|label|grade|feedback|metric|eval|correct|pass", re.IGNORECASE),
}


def likely_paths(records: Sequence[Record]) -> str:
    """A sentence that starts with a space, or nothing where the records are not nested."""
    leaves = [leaf for record in records for leaf in _leaves(record.fields, ())]
    if all(len(path) == 1 for path, _ in leaves):
        return ""
    scores = {".".join(path): 0 for path, value in leaves if is_score(value)}
    lengths: dict[str, int] = {}
    for path, value in leaves:
        if isinstance(value, str | list | dict) and (name := ".".join(path)) not in scores:
            lengths[name] = lengths.get(name, 0) + len(str(value))
    suggestions = []
    for option, hint in _HINTS.items():
        sizes = scores if option == "--reward" else lengths
        longest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
        if found := [name for name in longest_first if hint.search(name)] or longest_first:
            suggestions.append(f"{show_all(found[:_SUGGESTIONS])} for {option}")
    return f" The likely paths are {'; '.join(suggestions)}." if suggestions else ""


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not isinstance(value, dict | list) or (path and value and is_conversation(value)):
        yield path, value
    elif len(path) < _DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:_SAMPLED_ITEMS]):
            yield from _leaves(item, (*path, str(key)))
