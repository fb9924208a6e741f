"""An LLM judge on an OpenAI-compatible server, with the user's rubric."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..experiment.requests import Failure, Request, Score
from ..modeling.errors import InputError
from ..pools.client import ChatClient, ServerError
from ..readers.log import reading
from ..readers.records import dig, show, show_all
from ..table.cases import Case, value_text
from ..table.identity import Cell
from .replies import read_score

_NAME = r"[^\W\d](?:[\w. -]*\w)?"
_PLACEHOLDER = re.compile(rf"\{{\{{\s*({_NAME})\s*\}}\}}|\{{ *({_NAME}) *\}}")
_LATEX = re.compile(r"\\[a-zA-Z]+(\{[^{}]*\})+")  # as in \boxed{score}, whose braces need hold no field
_TEXTS = ("prompt", "response")
# Not every server shows the model the schema.
_FORMAT = 'Reply with JSON alone, as in {"reason": "your reason", "score": your score as a number}.'
_ASK_AGAIN = " Give your one final score, and no other number."
# The reason comes first, so that the judge has written it before it scores.
_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string"}, "score": {"type": "number"}},
    "required": ["reason", "score"],
    "additionalProperties": False,
}
_STRUCTURED = {"type": "json_schema", "json_schema": {"name": "judgment", "strict": True, "schema": _SCHEMA}}


def fill_rubric(rubric: str, cell: Cell, fields: Iterable[str] = ()) -> str:
    """In one pass, so that other braces in the rubric, and placeholders in the texts, stay as they are."""
    values = {name: _field(cell.case, name) for name in fields} | {
        "prompt": cell.case.prompt,
        "response": cell.response,
    }
    texts = {name: value if isinstance(value, str) else value_text(value) for name, value in values.items()}
    return _PLACEHOLDER.sub(lambda found: texts.get(found[1] or found[2], found[0]), rubric)


def _field(case: Case, name: str) -> Any:
    row = case.row
    return (
        row[name] if name in row else dig(row, *(int(step) if step.isdecimal() else step for step in name.split(".")))
    )


def read_rubric(path: Path, encoding: str, cases: list[Case]) -> tuple[str, set[str]]:
    """The rubric, and the fields that it names beside the prompt and the response."""
    with reading(path):
        try:
            rubric = path.read_text(encoding)
        except UnicodeError:
            raise InputError(f"is not in the encoding {encoding}. Save it as UTF-8, or see --encoding-of.") from None
        names = {"".join(groups) for groups in _PLACEHOLDER.findall(rubric)}
        if "response" not in names:
            raise InputError("the rubric has no {response}, so the judge would not see it. Add it, and {prompt}.")
        fields = {name for name in names - {*_TEXTS} if any(_field(case, name) is not None for case in cases)}
        outside_latex = {"".join(groups) for groups in _PLACEHOLDER.findall(_LATEX.sub("", rubric))}
        if lacking := sorted(outside_latex - fields - {*_TEXTS}):
            known = show_all(sorted({name for case in cases[:100] for name in case.row})) or "none"
            raise InputError(
                f"the rubric names {{{lacking[0]}}}, which no row has. The rows' other fields: {known}. If it is meant "
                "as text, write it without the braces."
            )
    return rubric, fields


class Judge:
    """Threads may share one."""

    def __init__(
        self,
        url: str,
        model: str,
        rubric: tuple[str, set[str]],
        pattern: re.Pattern[str] | None,
        max_tokens: int,
        timeout: float,
        warn: Callable[[str], object],
    ) -> None:
        (self._rubric, self._fields), self._pattern, self._max_tokens = rubric, pattern, max_tokens
        self._client, self._timeout = ChatClient(url, model, warn, timeout), timeout
        self._format = {} if pattern else {"response_format": _STRUCTURED}
        instructions = self._rubric + (f"\0{pattern.pattern}" if pattern else "")
        self.name = f"the LLM judge {model}, rubric {hashlib.sha256(instructions.encode()).hexdigest()[:12]}"

    def __call__(self, request: Request) -> Score | Failure:
        """A reply without one clear score is asked for once more. No request is sent after the time limit."""
        question, usage = fill_rubric(self._rubric, request.cell, self._fields), Counter[str]()
        texts = [question] * 2 if self._pattern else [f"{question}\n\n{_FORMAT}{more}" for more in ("", _ASK_AGAIN)]
        settings: dict[str, Any] = {
            "seed": 0,
            "deadline": time.monotonic() + self._timeout,
            "temperature": 0.0,
            **self._format,
        }
        for text in texts:
            try:
                reply = self._client.ask([{"role": "user", "content": text}], self._max_tokens, **settings)
            except ServerError as error:
                return Failure.quoting("the judge gave no reply", str(error), [request])
            if reply.cut:
                return Failure(f"the judge's reply was cut at {self._max_tokens:,} tokens; raise --judge-max-tokens")
            usage.update(dict(reply.usage))
            if (score := read_score(reply.response, self._pattern)) is not None:
                return Score(score, {"judge_reply": reply.response, **usage})
        words = "twice, the judge's reply did not mark one score (see --judge-pattern)"
        return Failure.quoting(words, show(reply.response), [request])
