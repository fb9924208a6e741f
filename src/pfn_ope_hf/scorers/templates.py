"""A prompt with `{fields}` to fill in: a judge's rubric, or a system's template."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from ..modeling.errors import InputError
from ..readers.log import reading
from ..readers.records import dig, show_all
from ..table.cases import Case, value_text
from ..table.identity import Cell

_NAME = r"[^\W\d](?:[\w. -]*\w)?"
_PLACEHOLDER = re.compile(rf"\{{\{{\s*({_NAME})\s*\}}\}}|\{{ *({_NAME}) *\}}")
_LATEX = re.compile(r"\\[a-zA-Z]+(\{[^{}]*\})+")  # as in \boxed{score}, whose braces need hold no field


class Template(NamedTuple):
    text: str
    fields: set[str]  # of the row, that it names
    compares: bool = False  # it shows `{first}` and `{second}`, in place of `{response}`

    def fill(self, cell: Cell) -> str:
        """In one pass, so that other braces in it, and placeholders in the texts, stay as they are."""
        values = {name: _field(cell.case, name) for name in self.fields}
        values |= {"prompt": cell.case.prompt, "response": cell.response}
        values |= {"first": cell.response, "second": cell.opponent} if self.compares else {}
        texts = {name: value if isinstance(value, str) else value_text(value) for name, value in values.items()}
        return _PLACEHOLDER.sub(lambda found: texts.get(found[1] or found[2], found[0]), self.text)


def _field(case: Case, name: str) -> Any:
    row = case.row
    steps = (int(step) if step.isdecimal() else step for step in name.split("."))
    return row[name] if name in row else dig(row, *steps)


def read_prompt_file(path: Path, encoding: str) -> str:
    with reading(path):
        try:
            return path.read_text(encoding)
        except UnicodeError:
            raise InputError(f"is not in the encoding {encoding}. Save it as UTF-8, or see --encoding-of.") from None


def read_template(path: Path, encoding: str, cases: list[Case], is_a_rubric: bool, compares: bool = False) -> Template:
    text = read_prompt_file(path, encoding)
    names, noun = _names(text), "rubric" if is_a_rubric else "template"
    responses = ["first", "second"] if compares else ["response"] if is_a_rubric else []
    texts = {"prompt", *responses}
    with reading(path):
        if unseen := next((name for name in responses if name not in names), None):
            raise InputError(f"the rubric has no {{{unseen}}}, so the judge would not see it. Add it, and {{prompt}}.")
        if not names:
            raise InputError("the template has no {prompt}, so the model would not see it. Add it.")
        fields = {name for name in names - texts if any(_field(case, name) is not None for case in cases)}
        if lacking := sorted(_names(_LATEX.sub("", text)) - fields - texts):
            known = show_all(sorted({name for case in cases[:100] for name in case.row})) or "none"
            raise InputError(
                f"the {noun} names {{{lacking[0]}}}, which no row has. The rows' other fields: {known}. If it is meant "
                "as text, write it without the braces."
            )
    return Template(text, fields, compares)


def _names(text: str) -> set[str]:
    return {"".join(groups) for groups in _PLACEHOLDER.findall(text)}
