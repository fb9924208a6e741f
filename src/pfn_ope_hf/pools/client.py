"""Asks an OpenAI-compatible server for one answer, and either returns it or says why there is none."""

import math
import os
import re
import threading
import time
from collections.abc import Callable
from itertools import combinations
from typing import Any
from urllib.parse import parse_qsl

import openai

from ..modeling.errors import InputError
from .completion import ErrorInReply, NoAnswer, PromptCut, read_completion
from .llm import Reply

KEY_VARIABLE = "OPENAI_API_KEY"
RETRIES = 6  # by the `openai` client, which backs off after a 429, a 5xx, a timeout or a cut connection
PAUSES = (0.0, 0.25, 0.5, 1.0)  # in seconds, before each time that we ask for a reply that is an answer
SHOWN_CHARACTERS = 400  # of a cause
SHORTEST_KEY = 8  # characters. A shorter one, such as a local server's "x", may stand in any text by chance.

# Servers ignore or reject one name of the limit or the other, so both are sent, and one is always kept.
LIMITS = ("max_tokens", "max_completion_tokens")
OPTIONAL = (*LIMITS, "response_format", "top_p", "temperature", "seed")  # in the order in which they are given up
OPTIONAL_FIELD = re.compile(rf"\b(?:{'|'.join(OPTIONAL)})\b")
OMISSIONS = [  # what a request may go without, from the least to the most
    set(names) for count in range(1, len(OPTIONAL)) for names in combinations(OPTIONAL, count) if names[:2] != LIMITS
]
REJECTION_STATUSES, OUTAGE_STATUSES = (400, 422, 500), (401, 402, 403, 404, 429, 502, 503, 529)


class ServerError(Exception):
    """The server gave no answer. The message is the cause, on one line and without the key."""

    def __init__(self, cause: str, is_outage: bool = False) -> None:
        super().__init__(cause)
        self.is_outage = is_outage  # it is down or refuses the caller, whatever the prompt


class _Failure(Exception):
    """A request that failed, after any retries. `fields` are the optional ones that the server may have rejected."""

    def __init__(self, cause: str, is_rejection: bool = False, is_outage: bool = False) -> None:
        super().__init__(cause)
        self.is_outage = is_outage
        self.fields = set(OPTIONAL_FIELD.findall(cause)) if is_rejection else set()
        self.is_rejection = is_rejection


class ChatClient:
    """Threads may share one. `warn` is told, once, of each setting that the server rejects."""

    def __init__(self, url: str, model: str, warn: Callable[[str], object], timeout: float = 600) -> None:
        self._model, self._warn = model, warn
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a line break or a character that no key has. Set it again.")
        address, _, query = url.partition("?")  # such as Azure's api-version
        self._client: Any = openai.OpenAI(
            base_url=address,
            default_query=dict(parse_qsl(query)),
            api_key=self._key or "none",
            max_retries=RETRIES,
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [self._keep_the_deadline]}),
        )
        self._call = threading.local()
        self._omitted: set[str] = set()
        self._lock = threading.Lock()

    def ask(
        self, messages: list[dict[str, str]], max_tokens: int, seed: int, deadline: float = math.inf, **settings: Any
    ) -> Reply:
        """One request an answer, since servers differ on `n`. Text that is empty every time is the real answer.

        Nothing is sent after the `deadline`, by `time.monotonic`: not even the `openai` client's own retries.
        """
        self._call.deadline = deadline
        limits = {"max_tokens": max_tokens, "max_completion_tokens": max_tokens}
        fields = {"model": self._model, "messages": messages, "seed": seed, **limits, **settings}
        cause = ""
        for pause in PAUSES:
            time.sleep(pause if cause else 0)
            try:
                reply = self._send_what_is_accepted(fields)
            except NoAnswer as error:
                cause = f"asked {len(PAUSES)} times, and {error}"
                continue
            except _Failure as error:
                raise ServerError(self._presentable(str(error)), error.is_outage) from None
            if reply.response or reply.cut:
                return reply._replace(response=self._without_key(reply.response))
        if cause:
            raise ServerError(self._presentable(cause))
        return reply

    def _keep_the_deadline(self, _: object) -> None:
        if time.monotonic() >= self._call.deadline:
            raise openai.OpenAIError("its time limit has passed; see --timeout")

    def _send_what_is_accepted(self, fields: dict[str, Any]) -> Reply:
        """Leave out as few as possible of the optional fields that the server's errors name."""
        omitted = self._omitted
        suspects, untried = set(omitted), [omission for omission in OMISSIONS if omission != omitted]
        chosen = {name for name in ("temperature", "top_p") if fields.get(name, 1) != 1}  # 1 is the API's default
        untried.sort(key=lambda omission: (len(omission), len(omission & chosen)))
        while True:
            try:
                reply = self._send({name: value for name, value in fields.items() if name not in omitted})
            except _Failure as failure:
                # Servers refuse structured output in many words, and not all of them name the field.
                named = failure.fields | ({"response_format"} - omitted if failure.is_rejection else set())
                suspects |= named & fields.keys()
                remedies = [omission for omission in untried if omission <= suspects and omission & named]
                if not remedies:
                    raise
                omitted = remedies[0]
                untried.remove(omitted)
            else:
                self._remember(omitted)
                return reply

    def _remember(self, omitted: set[str]) -> None:
        with self._lock:
            for name in sorted(omitted - self._omitted - {*LIMITS, "response_format"}):
                self._warn(f"The server rejects `{name}`, so none is sent, and another run may give other answers.")
            if omitted:
                self._omitted = omitted

    def _send(self, fields: dict[str, Any]) -> Reply:
        try:
            response = self._client.chat.completions.with_raw_response.create(**fields)
        except openai.APIStatusError as error:
            cause = f"HTTP {error.status_code}{_wait_asked_for(error.response.headers)}: {error.response.text}"
            raise _Failure(
                cause, error.status_code in REJECTION_STATUSES, error.status_code in OUTAGE_STATUSES
            ) from None
        except (openai.OpenAIError, ValueError) as error:
            is_outage = type(error) is openai.APIConnectionError  # and not a timeout, which is one of its kinds
            raise _Failure(f"{error} {error.__cause__ or ''}", is_outage=is_outage) from None
        max_tokens = fields.get("max_tokens") or fields["max_completion_tokens"]
        try:
            return read_completion(response.text, max_tokens, " ".join(turn["content"] for turn in fields["messages"]))
        except PromptCut as error:
            raise _Failure(str(error)) from None
        except ErrorInReply as error:
            if (failure := _Failure(str(error), is_rejection=True)).fields or "response_format" in fields:
                raise failure from None
            raise

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[the key]") if len(self._key) >= SHORTEST_KEY else text

    def _presentable(self, cause: str) -> str:
        cause = cause.replace(self._key, "[the key]") if self._key else cause
        return " ".join(cause.split())[:SHOWN_CHARACTERS]


def _wait_asked_for(headers: Any) -> str:
    """The `openai` client does not sit out a long wait, and its error does not mention it."""
    if (wait := headers.get("Retry-After")) is None:
        return ""
    until = f"{wait} seconds" if wait[:1].isdigit() else f"until {wait}"
    return f", whose Retry-After says to wait {until}"
