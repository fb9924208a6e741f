"""The score in a judge's reply. It is read only where the reply marks one value, and is never guessed."""

import json
import re

_NUMBER = r"[-+\N{MINUS SIGN}]?(?:\d+(?:[.,]\d+)?|\.\d+)"
_SCALE = r"(?:\s*(?:/|out of)\s*\d+)?"
_VALUE = rf"(?P<number>{_NUMBER})(?P<percent> ?%)?{_SCALE}"
_DRESS = r"""[\s"'*`_]*"""  # Markdown's and JSON's, around a name or a number
_WORD = r"(?:score|rating|grade)"
_COLON = r"[:=\N{FULLWIDTH COLON}]"
# What follows the first number of a range, a list or a sum, as in `3-4`, `3 or 4` and `4 + 1`.
_GOES_ON = re.compile(
    rf"[ \t*]*(?:[-+,~\N{{EN DASH}}\N{{EM DASH}}]|to|or|and)[ \t*]*{_NUMBER}|[.,]\d|[a-z]", re.IGNORECASE
)
# Words before "score" that still mean the verdict. After any other, as in `Confidence score`, it may be another figure.
_OF_THE_WHOLE = {"final", "overall", "total", "my", "the", "a", "its", "your", "so"}
_NOT_A_VERDICT = {"maximum", "max", "minimum", "min", "highest", "lowest", "perfect", "possible", "confidence"}

_NAMED = re.compile(
    rf"(?:(?P<kind>\w+)[ _])?(?<![^\W_]){_WORD}{_DRESS}(?:\([^()\n]*\){_DRESS})?(?P<mark>{_COLON}|is\b:?|of\b|\n)"
    rf"{_DRESS}\[*{_VALUE}",
    re.IGNORECASE,
)
_ENCLOSED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\[\[\s*{_VALUE}\s*\]\]",
        rf"<{_WORD}>\s*{_VALUE}\s*</",
        rf"\\boxed\{{\s*{_VALUE}\s*\}}",
        rf"\[RESULT\]{_DRESS}{_VALUE}",
    )
]
_ALONE = re.compile(rf"[\s*`#]*{_VALUE}[\s*`]*")
_ONE_FIELD = re.compile(rf"[\s*#]*(?P<kind>[^\W\d]+(?: [^\W\d]+)?){_DRESS}{_COLON}{_DRESS}{_VALUE}[\s*.]*")
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
_JSON_NAME = re.compile(rf"(?:(?:final|overall|total)[ _]?)?{_WORD}", re.IGNORECASE)


def read_score(reply: str, pattern: re.Pattern[str] | None = None) -> float | None:
    """By the first group of the user's `pattern`, or else by the usual marks. None unless all found are one value."""
    answer = reply.rpartition("</think>")[2].strip()
    if "<think>" in answer:  # it never came to its answer
        return None
    if pattern:
        found = [_alone(match[min(pattern.groups, 1)] or "") for match in pattern.finditer(answer)]
    else:
        found = _in_json(answer) or _in_prose(answer)
    return found[0] if len(set(found)) == 1 else None


def _in_json(answer: str) -> list[float | None]:
    """The top level's score alone, where the reply is an object. Scores further in are of single criteria."""
    try:
        fields = json.loads(fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return []
    if not isinstance(fields, tuple):
        return []
    return [_alone(str(value)) for name, value in fields if _JSON_NAME.fullmatch(name)] or [None]


def _in_prose(answer: str) -> list[float | None]:
    """Every value that may be the verdict, with None for one that is unclear."""
    lines = answer.splitlines() or [""]
    edges = [alone for line in (lines[0], lines[-1]) if (alone := _ALONE.fullmatch(line))]
    enclosed = [match for pattern in _ENCLOSED for match in pattern.finditer(answer)]
    named = [match for match in _NAMED.finditer(answer) if _kind(match) not in _NOT_A_VERDICT]
    if not (edges or enclosed or named):
        only = _ALONE.fullmatch(answer.removesuffix(".")) or _ONE_FIELD.fullmatch(answer)
        return [_value(only)] if only and _kind(only) not in _NOT_A_VERDICT else []
    is_marked = edges or enclosed or any(_states_the_verdict(match, len(lines)) for match in named)
    return [_value(match) for match in (*edges, *enclosed, *named)] if is_marked else []


def _kind(match: re.Match[str]) -> str:
    return (match.groupdict().get("kind") or "").casefold()


def _states_the_verdict(match: re.Match[str], lines: int) -> bool:
    """A figure in a sentence may be quoted or supposed, so it is taken only from a reply that has no other."""
    if _kind(match) and _kind(match) not in _OF_THE_WHOLE and lines > 1:
        return False
    if match["mark"].casefold() in ("is", "of"):
        rest = match.string[: match.start()] + match.string[match.end() :]
        return not re.search(r"\d|\b(?:not|would|could|if|cannot)\b|n't", rest, re.IGNORECASE)
    return match["mark"] != "\n" or not match.string[match.end() :].partition("\n")[0].strip("*. ")


def _alone(text: str) -> float | None:
    return _value(match) if (match := _ALONE.fullmatch(text)) else None


def _value(match: re.Match[str]) -> float | None:
    text = match["number"].replace("\N{MINUS SIGN}", "-")
    end = match.end() if match.re is _NAMED or match.re is _ENCLOSED[-1] else len(match.string)
    is_in_brackets = match.string[: match.start("number")].rstrip().endswith("[")
    if _GOES_ON.match(match.string, end) or ("," in text and (is_in_brackets or len(text.partition(",")[2]) > 2)):
        return None  # `[[4,2]]` is two scores, and `1,000` may be a thousand
    return float(text.replace(",", ".")) / (100 if match["percent"] else 1)
