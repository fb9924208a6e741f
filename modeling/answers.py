"""Finds the final answer in free text, so that two responses can be checked for agreement.

No one reading suits every task, so a text is read in several ways. The network learns from the scored responses which
of them matter.
"""

import re
import zlib

ANSWER_KINDS = (
    "stated", "number", "last_words", "first_word", "whole", "unit", "first_number", "all_numbers", "all_words",
    "first_line", "last_line", "field", "verdict",
)  # fmt: skip
TAIL = 3000  # characters at the end of a text in which its answer is looked for
BARE_ANSWER = 40  # characters up to which a whole text is taken for its stated answer
MAGNITUDES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
UNIT_NAMES = {
    "kilometer": "km", "meter": "m", "centimeter": "cm", "millimeter": "mm", "kilogram": "kg", "gram": "g",
    "milligram": "mg", "liter": "l", "milliliter": "ml", "second": "s", "minute": "min", "hour": "h", "mile": "mi",
    "feet": "ft", "inch": "inch", "day": "day", "week": "week", "month": "month", "year": "year", "am": "am",
    "pm": "pm", "cent": "cent", "dollar": "dollar",
}  # fmt: skip

_CONTROL = re.compile(r"</?s>|<\|\w+\|>|<(?:eos|eoa|end_of_turn|pad)>")
_STATED = re.compile(  # what follows `The answer is`, `"answer":`, `Answer(`, `####` or `A:`
    r"""(?:answer["'*]*(?:\s*(?:is\b:?|[:=>])|(?<=r)\((?="))|^\#\#\#\#|^a:|(?:答え|答案|正解)\s*[は是为:\uff1a]+)"""
    r"[\s*]*(?=([^\n]{1,200}))",
    re.MULTILINE | re.IGNORECASE,
)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}")
_FRACTION = re.compile(r"\\[dt]?frac\{?(-?\w+)\}?\{(\w+)\}")
# Markup that does not change an answer: closing tags, LaTeX's wrappers, quotes and spaces.
_DECORATION = re.compile(r"</\w+>|\\+(?:text|mathrm|left|right|boxed|[()\[\],!])|[\s\"'`*$\\{}]")
_CHOICE = re.compile(r"""\(?([a-j])(?:[).:]\s|[\s.)*"'`]*$)""", re.IGNORECASE)  # `(b) Paris` or `B.`, but not `B+`
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_SENTENCE_BREAK = re.compile(r"(?:(?<=[^\s.]{4})|(?<=\d))\.\s+(?=[A-Z])")  # but not that of `St. Louis`
_NUMBER = re.compile(rf"(-?\d+(?:,\d{{3}})*(?:\.\d+)?)(?: ({'|'.join(MAGNITUDES)}))?", re.IGNORECASE)
_QUANTITY = re.compile(rf"\$?{_NUMBER.pattern}(?:%|((?: [a-z]+){{1,4}}))?\.?", re.IGNORECASE)  # `$5` or `5 red apples`
_FIELD = re.compile(r"""["']\s*:\s*["']?([^"'\n,{}\[\]]{1,40})["',}\n]|\[([^\[\]\n]{1,40})\]""")  # `"a": "b"`, or `[b]`
_VERDICT = re.compile(r"\b(?:yes|no|true|false)\b", re.IGNORECASE)
_NOT_WORD = re.compile(r"\W+")


def answer_keys(text: str, words: list[str]) -> list[int]:
    """A hash for each of `ANSWER_KINDS`; 0 where the text has no answer of that kind."""
    bare = _CONTROL.sub("", text).strip()
    tail = bare[-TAIL:]
    marked = _BOXED.findall(tail) or _STATED.findall(tail)
    stated, unit = _plain(marked[-1] if marked else tail if len(tail) <= BARE_ANSWER else "")
    numbers = [_value(*number) for number in _NUMBER.findall(tail)]
    stated_numbers = [_value(*number) for number in _NUMBER.findall(marked[-1])] if marked else []
    lines = [line for line in (_NOT_WORD.sub("", line) for line in bare.lower().split("\n")) if line]
    field = _FIELD.search(tail)
    keys = {
        "stated": stated,
        "number": "".join((stated_numbers or numbers)[-1:]),
        "last_words": " ".join(words[-2:]),
        "first_word": " ".join(words[:1]),
        "whole": " ".join(text.lower().split()),
        "unit": unit,
        "first_number": "".join(numbers[:1]),
        "all_numbers": " ".join(sorted(set(numbers))),
        "all_words": " ".join(sorted(set(words))),  # the same call, with its arguments in another order or syntax
        "first_line": "".join(lines[:1]),
        "last_line": "".join(lines[-1:]),
        "field": _plain(field[1] or field[2])[0].lower() if field else "",
        "verdict": "".join(_VERDICT.findall(tail)[-1:]).lower(),
    }
    return [zlib.crc32(keys[kind].encode()) for kind in ANSWER_KINDS]


def _plain(answer: str) -> tuple[str, str]:
    """One spelling of an answer, and its unit. `$1,000.00` is `**1000**`, and `B` is `(b) Paris`."""
    answer = quoted[1] if (quoted := _QUOTED.match(answer)) else answer
    if choice := _CHOICE.match(answer.lstrip("* ")):
        return choice[1].lower(), ""
    answer = _SENTENCE_BREAK.split(answer, maxsplit=1)[0]
    bare = _DECORATION.sub("", _FRACTION.sub(r"\1/\2", answer)).rstrip(".,。") or answer
    if quantity := _QUANTITY.fullmatch(answer.strip("* ")) or _QUANTITY.fullmatch(bare):
        word = "".join((quantity[3] or "").lower().split()[:1])
        unit = word if word in UNIT_NAMES.values() else UNIT_NAMES.get(word.replace("re", "er").removesuffix("s"), "")
        return _value(quantity[1], quantity[2]), unit
    if choice := _CHOICE.fullmatch(bare):
        return choice[1].lower(), ""
    return bare.lower() if answer.removesuffix("</answer>").istitle() else bare, ""  # a name, but not code


def _value(digits: str, magnitude: str | None) -> str:
    return f"{float(digits.replace(',', '')) * MAGNITUDES.get((magnitude or '').lower(), 1):.15g}"
