"""The verdict in a judge's reply to a comparison. It is read only where the reply marks one, and is never guessed."""

import re
from functools import partial

from ..readers.scores import PREFERENCE_WORDS, word_key
from .replies import json_values, without_thoughts

_pattern = partial(re.compile, flags=re.IGNORECASE | re.MULTILINE)
_NAME = r"(?:final[ _])?(?:winner|verdict|better|preference|choice)"
_BRACKETS = _pattern(r"\[\[([^\[\]\n]*)\]\]")
_NAMED = _pattern(rf"^[ *#_-]*{_NAME}[ *_]*:(.*)$")
_DRESS = " \t\"'*`_.[]"
# MT-Bench's judges write a tie as [[C]], and Arena-Hard's write [[A>B]].
_IN_BRACKETS = {"c": 0.5, "a=b": 0.5, "a>b": 1.0, "a>>b": 1.0, "b>a": 0.0, "b>>a": 0.0}


def read_preference(reply: str, pattern: re.Pattern[str] | None = None) -> float | None:
    """1 for the first response, 0 for the second, and 0.5 for a tie. None unless all that are marked are one."""
    if (answer := without_thoughts(reply)) is None:
        return None
    if pattern:
        found = [_in_brackets(match[min(pattern.groups, 1)] or "") for match in pattern.finditer(answer)]
    elif (values := json_values(answer, _pattern(_NAME))) is not None:
        found = list(map(_word, values))
    else:
        found = _in_prose(answer)
    return found[0] if len(set(found)) == 1 else None


def _in_prose(answer: str) -> list[float | None]:
    """A verdict must end the reply, since one in the middle may be a response's own words."""
    last = answer.rpartition("\n")[2]
    if not (_NAMED.match(last) or last.rstrip(".* ").endswith("]]")):
        return [_word(answer)]
    named = (text for text in _NAMED.findall(answer) if not _BRACKETS.search(text))
    return [*map(_in_brackets, _BRACKETS.findall(answer)), *map(_word, named)]


def _in_brackets(text: str) -> float | None:
    return _IN_BRACKETS.get(word_key(text), _word(text))


def _word(text: str) -> float | None:
    return PREFERENCE_WORDS.get(word_key(text.strip(_DRESS)))
