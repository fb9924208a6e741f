"""What a label belongs to, and how it was drawn. `plan`, `decide` and `estimate --labels` all name labels this way."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from .cases import Case

# The start of a label_id is its version. It also keeps a spreadsheet from taking an id for a number.
ID_START, OLDER_PLAN_START, OLDER_DECIDE_START = "c2-", "v1-", "d1-"
LOG_NAME = "the log"  # stands for the fingerprint too, since the log's labels count for every candidate
BY_PEOPLE = "a sheet"  # the scorer's name
BY_THE_SYSTEMS = "the systems' own rewards"  # stands for it where there is none
IN_PYTHON = "the Python function "  # starts the name of a scorer whose code is not known from its name
TOLD = IN_PYTHON + "that calls tell"
_IN_A_FILE = re.compile(r"(.+:\S+) [0-9a-f]{12}")  # a scorer's name: FILE.py:NAME, and the digest of that file
_DRAW = re.compile(r"(s[0-9a-f]{8}):(even|\d\.\d{5}e-\d+|1\.00000e\+00)")
# A response whose text is not there has a placeholder, which starts with a character for private use. So its cell has
# an id like any other, and no other cell shares its score.
_PLACEHOLDER = "\ue000("
SCORE_ALONE, NOT_RUN = f"{_PLACEHOLDER}a score alone)", f"{_PLACEHOLDER}not run)"


def score_alone(system: str, place: object) -> str:
    return f"{SCORE_ALONE} {system} {place}"


def not_run(system: str, version: str, repeat: int) -> str:
    """Names a run that is yet to be made. Plain `NOT_RUN` stands where nothing is known that could make it."""
    return f"{NOT_RUN} {system} {version} {repeat}"


def repeat_of(placeholder: str) -> int:
    return int(placeholder.rpartition(" ")[2])


def has_text(response: str) -> bool:
    return not response.startswith(_PLACEHOLDER)


def is_not_run(response: str) -> bool:
    return response.startswith(NOT_RUN)


def shown(response: str) -> str:
    return response if has_text(response) else response[1:].partition(")")[0] + ")"


class Cell(NamedTuple):
    """One response to one case. Systems that give it share its score."""

    case: Case
    response: str
    opponent: str | None = None  # for a preference, the response that it is compared with

    @property
    def id(self) -> str:
        texts = [self.case.id, self.case.prompt, self.case.context + self.case.state, self.response]
        return ID_START + _hash(texts if self.opponent is None else [*texts, self.opponent])


def repeat_id(label_id: str, repeat: int) -> str:
    return f"{label_id}-{repeat + 1}" if repeat else label_id


def first_id(label_id: str) -> str:
    """That of a repeat's first label."""
    return "-".join(label_id.split("-")[:2])


def fingerprint(label_ids: Iterable[str]) -> str:
    """Names a system by its responses, whatever its file is called."""
    return hashlib.sha256(" ".join(sorted(label_ids)).encode()).hexdigest()


def draw_code(label_id: str, system: str) -> str:
    """Differs from row to row, so that a rater cannot tell which rows are of one system."""
    return "s" + hashlib.sha256(f"{label_id} {system}".encode()).hexdigest()[:8]


def write_draw(label_id: str, system: str, chance: float | None) -> str:
    """Says that the response was drawn for the system with this fingerprint. No `chance` means an even draw."""
    return f"{draw_code(label_id, system)}:{'even' if chance is None else f'{chance:.5e}'}"


def read_draws(text: str) -> dict[str, float]:
    """The chance by `draw_code`; NaN for an even draw."""
    return {code: float(chance.replace("even", "nan")) for code, chance in _DRAW.findall(text)}


def is_another_version(first: str, second: str) -> bool:
    """Whether two scorers' names are of one function, before and after an edit of its file."""
    one, other = _IN_A_FILE.fullmatch(first), _IN_A_FILE.fullmatch(second)
    return bool(one and other and one[1] == other[1] and first != second)


def may_be_one_scorer(first: str, second: str) -> bool:
    """Only rechecks can tell."""
    return (
        first == second
        or IN_PYTHON in (first[: len(IN_PYTHON)], second[: len(IN_PYTHON)])
        or is_another_version(first, second)
    )


def earlier_name(reward: str) -> str:
    """Of the signal that holds a reward's scores from a retired scorer."""
    return f"{reward}, as scored before"


def tidy(text: str) -> str:
    """The same text however its file was saved. Releases 0.1 and 0.2 named a label by texts in this form."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def older_plan_id(id: str, prompt: str, response: str) -> str:
    return OLDER_PLAN_START + _hash([id, " ".join(tidy(prompt).split()), tidy(response)])


def older_decide_ids(prompt: str, response: str) -> set[str]:
    """Release 0.2 hashed the texts as they were in Python, and tidied on the command line."""
    return {OLDER_DECIDE_START + _hash(texts) for texts in ([prompt, response], [tidy(prompt), tidy(response)])}


def _hash(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]
