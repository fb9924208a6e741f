"""An LLM judge on an OpenAI-compatible server, with the user's rubric."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..labelling.ledger import Request
from ..modeling.errors import InputError
from ..pools.client import ChatClient, ServerError
from ..readers.log import reading
from ..readers.records import show

_PLACEHOLDER = re.compile(r"\{\{\s*(prompt|response)\s*\}\}|\{(prompt|response)\}")
_NUMBER = r"([-+]?(?:\d+(?:[.,]\d+)?|\.\d+))(?:\s*(?:/|out of)\s*\d+)?"
_MARKED = re.compile(rf"""(?:\b(?:score|rating|grade)["'*\s]*(?:[:=]|is\b)["'*\s\[]*|\[\[){_NUMBER}""", re.IGNORECASE)
_ALONE = re.compile(rf"[\s*`]*{_NUMBER}[\s*`.]*")
_THINKING = re.compile(r"<think>.*?</think>", re.DOTALL)


def fill(rubric: str, prompt: str, response: str) -> str:
    """In one pass, so that braces in the rubric, and placeholders in the texts, stay as they are."""
    texts = {"prompt": prompt, "response": response}
    return _PLACEHOLDER.sub(lambda found: texts[found[1] or found[2]], rubric)


def read_score(reply: str) -> float | None:
    """A number alone, or else the last one that is marked as in `Score: 4`, `"rating": 4` or `[[4]]`."""
    reply = _THINKING.sub("", reply)
    alone = _ALONE.fullmatch(reply)
    numbers = [alone[1]] if alone else _MARKED.findall(reply)
    return float(numbers[-1].replace(",", ".")) if numbers else None


class Judge:
    def __init__(
        self, url: str, model: str, rubric: Path, encoding: str, max_tokens: int, warn: Callable[[str], object]
    ) -> None:
        with reading(rubric):
            try:
                self._rubric = rubric.read_text(encoding)
            except UnicodeError:
                raise InputError(f"is not in the encoding {encoding}. Save it as UTF-8, or see --encoding.") from None
            if "response" not in {"".join(names) for names in _PLACEHOLDER.findall(self._rubric)}:
                raise InputError("the rubric has no {response}, so the judge would not see it. Add it, and {prompt}.")
        self._client, self._max_tokens = ChatClient(url, model, warn), max_tokens
        self.name = f"the LLM judge {model}, rubric {hashlib.sha256(self._rubric.encode()).hexdigest()[:12]}"

    def __call__(self, requests: Sequence[Request]) -> Iterator[float | str]:
        return map(self._score, requests)

    def _score(self, request: Request) -> float | str:
        message = {"role": "user", "content": fill(self._rubric, request.prompt, request.response)}
        try:
            reply = self._client.ask([message], self._max_tokens, seed=0, temperature=0.0)
        except ServerError as error:
            return str(error)
        if reply.cut:
            return f"the judge's reply was cut at {self._max_tokens:,} tokens; raise --judge-max-tokens"
        score = read_score(reply.response)
        return f"the judge's reply has no line such as `Score: 4`: {show(reply.response)}" if score is None else score
