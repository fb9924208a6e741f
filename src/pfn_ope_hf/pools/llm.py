"""What makes one LLM of a pool: its weights, its system prompt and its decoding settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class LLM:
    model: str
    revision: str | None = None
    system_prompt: str | None = None
    temperature: float = 1.0  # 0 is greedy
    top_p: float = 1.0
    max_tokens: int = 512
    seed: int = 0

    def messages(self, prompt: str) -> list[dict[str, str]]:
        system = [] if self.system_prompt is None else [{"role": "system", "content": self.system_prompt}]
        return [*system, {"role": "user", "content": prompt}]


class GenerationRequest(NamedTuple):
    prompt: str
    seed: int


class Reply(NamedTuple):
    response: str
    cut: bool  # at `max_tokens`
    usage: tuple[tuple[str, int], ...] = ()  # counts of tokens by name, as far as a server gives them


class TokenPrices(NamedTuple):
    """Of a million tokens."""

    read: float
    written: float

    def of(self, usage: Mapping[str, int]) -> float | None:
        """None where the server has counted no tokens."""
        cost = self.read * usage.get("prompt_tokens", 0) + self.written * usage.get("completion_tokens", 0)
        return cost / 1e6 if usage else None
