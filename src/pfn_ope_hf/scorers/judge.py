"""An LLM judge on an OpenAI-compatible server, with the user's rubric."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from ..experiment.requests import COMPARE, ONLY_COMPARES, Failure, Request, Score
from ..pools.client import ChatClient, ServerError
from ..pools.llm import TokenPrices
from ..readers.records import show
from .preferences import read_preference
from .replies import read_score
from .templates import Template


class Form(NamedTuple):
    """Of the reply that a judge is asked for."""

    field: str
    schema: dict[str, Any]  # of that field
    example: str  # not every server shows the model the schema
    ask_again: str
    read: Callable[[str, re.Pattern[str] | None], float | None]

    @property
    def structured(self) -> dict[str, Any]:
        """The reason comes first, so that the judge has written it before it decides."""
        properties = {"reason": {"type": "string"}, self.field: self.schema}
        schema = {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }
        return {"type": "json_schema", "json_schema": {"name": "judgment", "strict": True, "schema": schema}}

    @property
    def questions(self) -> list[str]:
        """What follows the rubric, at each try."""
        first = f'Reply with JSON alone, as in {{"reason": "your reason", "{self.field}": {self.example}}}.'
        return [first, f"{first} {self.ask_again}"]


A_SCORE = Form(
    "score", {"type": "number"}, "your score as a number", "Give your one final score, and no other number.", read_score
)
A_WINNER = Form(
    "winner",
    {"type": "string", "enum": ["first", "second", "tie"]},
    '"first", "second" or "tie"',
    "Give your one final verdict.",
    read_preference,
)


class Judge:
    """Threads may share one."""

    def __init__(
        self,
        url: str,
        model: str,
        rubric: Template,
        pattern: re.Pattern[str] | None,
        max_tokens: int,
        timeout: float,
        prices: TokenPrices | None,
        warn: Callable[[str], object],
    ) -> None:
        self._rubric, self._pattern, self._max_tokens, self._prices = rubric, pattern, max_tokens, prices
        self._client, self._timeout = ChatClient(url, model, warn, timeout), timeout
        self._form = A_WINNER if rubric.compares else A_SCORE
        self._format = {} if pattern else {"response_format": self._form.structured}
        instructions = rubric.text + (f"\0{pattern.pattern}" if pattern else "")
        self.name = f"the LLM judge {model}, rubric {hashlib.sha256(instructions.encode()).hexdigest()[:12]}"

    def __call__(self, request: Request) -> Score | Failure:
        if self._rubric.compares and request.kind != COMPARE:
            return ONLY_COMPARES
        found = self._judge(request, usage := Counter[str]())
        return found._replace(cost=self._prices.of(usage)) if self._prices else found

    def _judge(self, request: Request, usage: Counter[str]) -> Score | Failure:
        """A reply without one clear score is asked for once more. No request is sent after the time limit."""
        question = self._rubric.fill(request.as_shown)
        texts = [question] * 2 if self._pattern else [f"{question}\n\n{more}" for more in self._form.questions]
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
            usage.update(dict(reply.usage))
            if reply.cut:
                return Failure(f"the judge's reply was cut at {self._max_tokens:,} tokens; raise --judge-max-tokens")
            if (score := self._form.read(reply.response, self._pattern)) is not None:
                return Score(score, {"judge_reply": reply.response, **usage})
        words = f"twice, the judge's reply did not mark one {self._form.field} (see --judge-pattern)"
        return Failure.quoting(words, show(reply.response), [request])
