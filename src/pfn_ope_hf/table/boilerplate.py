"""Removes a long opening or ending that nearly all texts share. It tells no two apart, and drowns what does."""

from collections import Counter
from os.path import commonprefix

LONG = 400  # characters; a shorter stock phrase is part of a system's style
SHARED_BY = 0.9  # of the texts on each side


def without_boilerplate(columns: list[list[str]], sides: int) -> list[list[str]]:
    """The text that the first `sides` columns share is cut from every column that has it."""
    if opening := _shared_edge(columns[:sides], at_end=False):
        columns = [[text.removeprefix(opening) for text in texts] for texts in columns]
    if ending := _shared_edge(columns[:sides], at_end=True):
        columns = [[text.removesuffix(ending) for text in texts] for texts in columns]
    return columns


def _shared_edge(columns: list[list[str]], at_end: bool) -> str:
    edge, direction = (slice(-LONG, None), -1) if at_end else (slice(LONG), 1)
    counts = Counter(hash(text[edge]) for text in columns[0] if len(text) >= LONG)
    if not counts:
        return ""
    ((commonest, _),) = counts.most_common(1)
    having = [[text for text in texts if hash(text[edge]) == commonest] for texts in columns]
    if any(len(some) < SHARED_BY * len(texts) for some, texts in zip(having, columns, strict=True)):
        return ""
    distinct = list({text[::direction] for some in having for text in some})
    shared = commonprefix(distinct)  # noqa: RUF071 (these are texts, not paths)
    if len(distinct) == 1:
        return ""
    whole_words = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
    return (whole_words if len(whole_words) >= LONG / 2 else shared)[::direction]
