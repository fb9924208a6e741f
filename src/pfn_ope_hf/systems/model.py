"""A system that is a language model, on an OpenAI-compatible server or in this process."""

import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..experiment.requests import Failure, Request
from ..experiment.run_outcomes import Outage
from ..pools.llm import LLM, GenerationRequest, TokenPrices
from ..scorers.limits import WORKERS
from ..scorers.templates import Template
from ..storage.runs import Run
from ..table.cases import SYSTEM_PROMPT, value_text
from .system import HARNESS_ROUND, Runnable
from .version import digest


class Prompting(NamedTuple):
    llm: LLM
    template: Template | None  # of the user's message

    def llm_for(self, request: Request) -> LLM:
        """A row's own system prompt follows the system's."""
        own = value_text(request.row.get(SYSTEM_PROMPT))
        return replace(self.llm, system_prompt="\n\n".join(filter(None, [self.llm.system_prompt, own])) or None)

    def generation(self, request: Request) -> GenerationRequest:
        """Each repeat has a seed of its own."""
        prompt = self.template.fill(request.cell) if self.template else request.prompt
        return GenerationRequest(prompt, zlib.crc32(request.id.encode()) >> 1)

    @property
    def settings(self) -> tuple[object, ...]:
        return self.llm, self.template and self.template.text


def served_model(
    prompting: Prompting,
    url: str,
    prices: TokenPrices | None,
    workers: int | None,
    timeout: float,
    warn: Callable[[str], object],
) -> Runnable:
    """The server's address is no part of its version, since a model may move."""
    from ..pools.client import ChatClient, ServerError

    client = ChatClient(url, prompting.llm.model, warn, timeout)

    def run(request: Request) -> Run | Outage:
        llm, (prompt, seed) = prompting.llm_for(request), prompting.generation(request)
        deadline = time.monotonic() + timeout
        try:
            reply = client.ask(llm.messages(prompt), llm.max_tokens, seed, deadline, temperature=llm.temperature)
        except ServerError as error:
            cause = Failure.quoting("the server gave no answer", str(error), [request]).cause
            return Outage(cause, is_lasting=True) if error.is_outage else Run(error=cause)
        return Run(reply.response, cost=prices.of(dict(reply.usage)) if prices else None)

    return Runnable(digest(*prompting.settings), lambda requests: list(map(run, requests)), workers or WORKERS)


def local_model(prompting: Prompting, trust_remote_code: bool) -> Runnable:
    from ..pools.local import LocalGenerator
    from ..pools.pretrained import resolve_commit, weight_files

    model, revision = prompting.llm.model, prompting.llm.revision
    prompting = prompting._replace(llm=replace(prompting.llm, revision=resolve_commit(model, revision)))
    generator = LocalGenerator(prompting.llm, trust_remote_code)

    def run(requests: Sequence[Request]) -> list[Run]:
        runs: dict[str, Run] = {}
        for llm in dict.fromkeys(map(prompting.llm_for, requests)):
            generator.llm, own = llm, [one for one in requests if prompting.llm_for(one) == llm]
            replies = generator(list(map(prompting.generation, own)))
            runs |= {one.id: Run(reply.response) for one, reply in zip(own, replies, strict=True)}
        return [runs[request.id] for request in requests]

    return Runnable(digest(*prompting.settings, weight_files(model)), run, batch_size=HARNESS_ROUND)
