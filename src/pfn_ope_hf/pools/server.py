"""Generates through an OpenAI-compatible server, such as vLLM."""

import sys
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from ..modeling.errors import InputError
from ..readers.records import show
from .client import KEY_VARIABLE, ChatClient, ServerError
from .llm import LLM, GenerationRequest, Reply


class ServerGenerator:
    def __init__(self, llm: LLM, url: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError("--server is not a URL. Write it as http://localhost:8000/v1.")
        self.llm = llm
        self._client = ChatClient(url, llm.model, warn=lambda text: tqdm.write(f"warning: {text}", sys.stderr))

    def __call__(self, requests: list[GenerationRequest]) -> list[Reply]:
        with ThreadPoolExecutor(len(requests)) as threads:
            return list(threads.map(self._ask, requests))

    def _ask(self, request: GenerationRequest) -> Reply:
        llm = self.llm
        try:
            return self._client.ask(
                llm.messages(request.prompt), llm.max_tokens, request.seed, temperature=llm.temperature, top_p=llm.top_p
            )
        except ServerError as error:
            raise InputError(
                f"The server did not answer the prompt {show(request.prompt)} ({error}). Check the server, "
                f"--model and {KEY_VARIABLE}, or remove the prompt. Then run again; what is done is kept."
            ) from None
