"""An LLM judge on an OpenAI-compatible server, with the user's rubric."""

import hashlib
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from ..experiment.requests import Failure, Request, Score
from ..pools.client import ChatClient, ServerError
from ..pools.llm import TokenPrices
from ..readers.records import show
from .replies import read_score
from .templates import Template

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
        self._format = {} if pattern else {"response_format": _STRUCTURED}
        instructions = rubric.text + (f"\0{pattern.pattern}" if pattern else "")
        self.name = f"the LLM judge {model}, rubric {hashlib.sha256(instructions.encode()).hexdigest()[:12]}"

    def __call__(self, request: Request) -> Score | Failure:
        found = self._judge(request, usage := Counter[str]())
        return found._replace(cost=self._prices.of(usage)) if self._prices else found

    def _judge(self, request: Request, usage: Counter[str]) -> Score | Failure:
        """A reply without one clear score is asked for once more. No request is sent after the time limit."""
        question = self._rubric.fill(request.cell)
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
            usage.update(dict(reply.usage))
            if reply.cut:
                return Failure(f"the judge's reply was cut at {self._max_tokens:,} tokens; raise --judge-max-tokens")
            if (score := read_score(reply.response, self._pattern)) is not None:
                return Score(score, {"judge_reply": reply.response, **usage})
        words = "twice, the judge's reply did not mark one score (see --judge-pattern)"
        return Failure.quoting(words, show(reply.response), [request])
