"""The score in a judge's reply. It is read only where the reply marks one value, and is never guessed.

A reply may quote the response, suppose another case, or think again. So every figure that may be a score is collected,
and the reply is read only if they are all one value, and one of them stands where a verdict does.
"""

import json
import re
from functools import partial

_pattern = partial(re.compile, flags=re.IGNORECASE)

_NUMBER = r"[-+\N{MINUS SIGN}]?(?:\d+(?:[.,]\d+)?|\.\d+)"
_VALUE = rf"(?P<number>{_NUMBER})(?P<percent> ?%)?(?:\s*(?:/|out of)\s*\d+)?"
_DRESS = r"""[\s"'*`_]*"""  # Markdown's and JSON's, around a name or a number
_WORD = r"(?:score|rating|grade)"
_COLON = r"[:=\N{FULLWIDTH COLON}]"

_ALONE = _pattern(rf"[\s*`#]*{_VALUE}[\s*`]*")
_NAMED = _pattern(  # `Score: 4`, `"overall_score": 4`, `a score of 4`, or a heading and then the number
    rf"(?:\b(?P<kind>[^\W_]+)[ _])?(?<![^\W_]){_WORD}{_DRESS}(?:\([^()\n]*\){_DRESS})?"
    rf"(?P<mark>{_COLON}|is\b:?|of\b|\n){_DRESS}(?:\[+|\$*\\boxed\{{)?{_VALUE}"
)
_ENCLOSED = [
    _pattern(pattern)
    for pattern in (rf"\[\[\s*{_VALUE}\s*\]\]", rf"<{_WORD}>\s*{_VALUE}\s*</{_WORD}>", rf"\[RESULT\]{_DRESS}{_VALUE}")
]
_SAID = _pattern(  # `I rate it 4`, `Overall 4`
    r"(?:\bI(?:'d|'ll| would| will| must)? (?:give|rate|award|assign|score|grade|lower|raise|revise|change)\b"
    rf"[^.\n\d]{{0,40}}?|\boverall[\s:,*]*|\b(?:deserves|earns|merits) (?:an? )?){_VALUE}"
)
_WHOLE_REPLY = [  # `4.`, `\boxed{4}`, or a quality and its score as in `Coherence: 4`
    _pattern(pattern)
    for pattern in (
        rf"{_VALUE}\.",
        rf"\$*\\boxed\{{\s*{_VALUE}\s*\}}\$*",
        rf"[*#\s]*(?!confidence)[^\W\d]+(?:ness|ence|ance|acy|ency|ity){_DRESS}{_COLON}{_DRESS}{_VALUE}[\s*.]*",
    )
]
# What follows the first number of a range or a list, as in `3-4`, `3 or 4` and `4 (facts), 2 (style)`.
_GOES_ON = _pattern(
    rf"[ \t*]*(?:\([^()\n]*\))?(?:[-+,;~\N{{EN DASH}}\N{{EM DASH}}→]|->|to|or|and)[ \t*]*{_NUMBER}|[.,]\d|[a-z½]"
    # Or the start of a sum or a fraction, as in `3/4 = 0.75`, `2 x 2` and `4 1/2`.
    rf"|[ \t*)]*(?:[=≈/^÷\N{{MULTIPLICATION SIGN}}¼½¾]|(?:x|\*[ \t]*|[ \t]|plus|minus|times)[ \t]*\d|and a\b)"
)
_SENTENCE_START = _pattern(r"""(?:\A|\n|[.!?>{]|,(?=\s*"))[\s*#_`"-]*\Z""")
_ANNOUNCES_AN_ANSWER = _pattern(r"\b(?:answer|result|output|response)\b[^.]*[:=][\s*]*\Z")
_SUPPOSING = _pattern(r"\d|\b(?:not|would|could|if|cannot)\b|n't")
# Words before "score" that still mean the verdict, and those that surely do not.
_OF_THE_WHOLE = {"", "final", "overall", "total", "my", "the", "a"}
_NOT_A_VERDICT = {"maximum", "max", "minimum", "min", "highest", "lowest", "perfect", "possible", "confidence"}
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_JSON_NAME = _pattern(rf"(?:(?:final|overall|total)[ _]?)?{_WORD}")
_LOOK_BACK = 20  # characters


def read_score(reply: str, pattern: re.Pattern[str] | None = None) -> float | None:
    """By the first group of the user's `pattern`, or else by the usual marks. None unless all found are one value."""
    if (answer := without_thoughts(reply)) is None:
        return None
    if pattern:
        found = [_alone(match[min(pattern.groups, 1)] or "") for match in pattern.finditer(answer)]
    elif (values := json_values(answer, _JSON_NAME)) is not None:  # scores further in are of single criteria
        found = list(map(_alone, values))
    else:
        found = _in_prose(answer)
    return found[0] if len(set(found)) == 1 else None


def without_thoughts(reply: str) -> str | None:
    """None if it never came to its answer."""
    return None if "<think>" in (answer := reply.rpartition("</think>")[2].strip()) else answer


def json_values(answer: str, name: re.Pattern[str]) -> list[str] | None:
    """Of the top level's fields with this name. None unless the reply is an object."""
    try:
        fields = json.loads(fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return None
    return [str(value) for key, value in fields if name.fullmatch(key)] if isinstance(fields, tuple) else None


def _in_prose(answer: str) -> list[float | None]:
    """Every value that may be the verdict, with None for one that is unclear; or nothing, if none is marked."""
    if whole := [match for pattern in _WHOLE_REPLY if (match := pattern.fullmatch(answer))]:
        return [_value(whole[0])]
    lines = answer.splitlines() or [""]
    last = "" if _ANNOUNCES_AN_ANSWER.search(" ".join(lines[:-1])[-100:]) else lines[-1]
    edges = [match for line in (lines[0], last) if (match := _ALONE.fullmatch(line))]
    enclosed = [match for pattern in _ENCLOSED for match in pattern.finditer(answer)]
    named = [match for match in _NAMED.finditer(answer) if _kind(match) not in _NOT_A_VERDICT]
    is_marked = edges or any(map(_ends_its_line, enclosed)) or any(map(_states_the_verdict, named))
    return [_value(match) for match in (*edges, *enclosed, *named, *_SAID.finditer(answer))] if is_marked else []


def _kind(match: re.Match[str]) -> str:
    return (match["kind"] or "").casefold()


def _ends_its_line(match: re.Match[str]) -> bool:
    return not match.string[match.end() :].partition("\n")[0].strip("*.,]} ")


def _states_the_verdict(match: re.Match[str]) -> bool:
    before, after = match.string[: match.start()], match.string[match.end() :]
    if _kind(match) not in _OF_THE_WHOLE and (before.strip("*# ") or "\n" in after):
        return False  # the score of one criterion among others
    if match["mark"].casefold() in ("is", "of"):  # in a sentence, so the reply must hold nothing to doubt it by
        return not _SUPPOSING.search(before + after)
    return bool(_SENTENCE_START.search(before[-_LOOK_BACK:]))


def _alone(text: str) -> float | None:
    return _value(match) if (match := _ALONE.fullmatch(text)) else None


def _value(match: re.Match[str]) -> float | None:
    text = match["number"].replace("\N{MINUS SIGN}", "-")
    is_in_brackets = match.string[: match.start("number")].rstrip().endswith("[")
    is_on_a_new_line = "\n" in match.string[match.start() : match.start("number")]
    if is_on_a_new_line and match.re is _NAMED and not _ends_its_line(match):
        return None  # it numbers a list, or starts a sentence
    if _GOES_ON.match(match.string, match.end()) or ("," in text and (is_in_brackets or len(text.split(",")[1]) > 2)):
        return None  # `[[4,2]]` is two scores, and `1,000` may be a thousand
    return float(text.replace(",", ".")) / (100 if match["percent"] else 1)
