"""A scorer's error is shown in summaries and logs, so it must not carry the texts that the scorer was given."""

import os
import re
from collections.abc import Iterable

from ..table.cases import value_text
from ..table.identity import Cell

HIDDEN = "[...]"
_LONGEST = 400  # characters of an error that are kept
# Letters, or one fewer with a digit. A shorter word is hidden only beside another, or where it is the whole text.
_SHORTEST_TELLING = 4
_SECRET_NAME, _SHORTEST_SECRET = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$"), 8
_ESCAPED_SPACE, _ESCAPED_LETTER = re.compile(r"\\+[nrt]"), re.compile(r"\\+(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2})")
_HIDDEN_RUN = re.compile(r"\0(\W*\0)*")


def redacted(error: str, cells: Iterable[Cell]) -> str:
    """Without any key, and without the words that it shares with these responses, their prompts or their rows."""
    for name, value in os.environ.items():  # a server may quote its key
        if _SECRET_NAME.search(name) and len(value.strip()) >= _SHORTEST_SECRET:
            error = error.replace(value.strip(), f"[{name}]")
    error = _ESCAPED_LETTER.sub("\0", _ESCAPED_SPACE.sub(" ", " ".join(error.split())[:_LONGEST]))
    given = (text for one in cells for text in (one.response, one.opponent, one.case.prompt, *one.case.fields.values()))
    texts = [value_text(text).casefold() for text in given]
    parts = re.split(r"([^\W_]+)", error)
    words = [word.casefold() for word in parts[1::2]]
    for index, word in enumerate(words):
        pairs = [words[start : start + 2] for start in (index - 1, index) if 0 <= start < len(words) - 1]
        is_telling = len(word) >= _SHORTEST_TELLING or not word.isascii() or (len(word) > 2 and not word.isalpha())
        quoted = re.escape(word) if is_telling else "|".join([rf"^\W*{word}\W*$", *map(r"[\W_]+".join, pairs)])
        if any(word in text and re.search(quoted, text) for text in texts):
            parts[2 * index + 1] = "\0"
    return _HIDDEN_RUN.sub(HIDDEN, "".join(parts))
