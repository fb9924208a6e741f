"""The final answer of a text, as releases 0.1 and 0.2 read it."""

import re
import zlib

ANSWER_KINDS = ("stated", "number", "last_words", "first_word", "whole")  # the first ones of a record
TAIL = 3000  # characters at the end of a text in which its answer is looked for
BARE_ANSWER = 40  # characters up to which a whole text is taken for its stated answer

_CONTROL = re.compile(r"</?s>|<\|\w+\|>|<(?:eos|end_of_turn|pad)>")
_STATED = re.compile(  # what follows `The answer is`, `"answer":`, `####` or `A:`
    r"""(?:answer["'*]*\s*(?:is\b:?|[:=>])|^\#\#\#\#|^a:|(?:答え|答案|正解)\s*[は是为:\uff1a]+)[\s*]*(?=([^\n]{1,200}))""",
    re.MULTILINE | re.IGNORECASE,
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{?(-?\w+)\}?\{(\w+)\}")
# Markup that does not change an answer: closing tags, LaTeX's wrappers, quotes and spaces.
_DECORATION = re.compile(r"</\w+>|\\+(?:text|mathrm|left|right|boxed|[()\[\],!])|[\s\"'`*$\\{}]")
# `(b) Paris` or `B.`
_CHOICE = re.compile(r"\(?([a-j])(?:[).:]\s|\)?\W*$)", re.IGNORECASE)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")
# `$1,000`, `12%` or `5 red apples`
_QUANTITY = re.compile(rf"\$?({_NUMBER.pattern})(?:%|(?: [a-z]{{2,}}){{1,4}})?\.?")


def answer_keys(text: str, words: list[str]) -> list[int]:
    """Hash each kind of answer in a text; 0 where it has none."""
    tail = _CONTROL.sub("", text)[-TAIL:].strip()
    marked = _BOXED.findall(tail) or _STATED.findall(tail)
    stated = marked[-1] if marked else tail if len(tail) <= BARE_ANSWER else ""
    numbers = _NUMBER.findall(stated) or _NUMBER.findall(tail)
    number = _plain(numbers[-1]) if numbers else ""
    keys = (_plain(stated), number, " ".join(words[-2:]), " ".join(words[:1]), " ".join(text.lower().split()))
    return [zlib.crc32(key.encode()) for key in keys]


def _plain(answer: str) -> str:
    """One spelling of an answer: `$1,000.00`, `**1000**` and `1000 km` are the same, as are `B` and `(b) Paris`."""
    answer = quoted[1] if (quoted := _QUOTED.match(answer)) else answer
    if choice := _CHOICE.match(answer.lstrip("* ")):
        return choice[1].lower()
    bare = _DECORATION.sub("", _FRACTION.sub(r"\1/\2", answer)).rstrip(".,。") or answer
    if number := _QUANTITY.fullmatch(answer.strip("* ")) or _QUANTITY.fullmatch(bare):
        return repr(float(number[1].replace(",", "")))
    return bare.lower() if answer.removesuffix("</answer>").istitle() else bare  # a name, but not code
