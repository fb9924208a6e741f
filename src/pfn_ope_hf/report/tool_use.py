"""How a candidate's use of tools differs from the log's, on the prompts that both answer."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ..readers.join import Pair

_SHOWN_TOOLS = 20


@dataclass
class Usage:
    share: float = 0.0  # of the responses that call the tool
    calls: float = 0.0  # the mean number in a response


@dataclass(frozen=True)
class Tool:
    name: str
    logged: Usage
    candidate: Usage

    @property
    def change(self) -> str:
        if not self.logged.calls:
            return "new"
        return "" if self.candidate.calls else "no longer called"


@dataclass(frozen=True)
class ToolUse:
    changed: float  # the share of responses whose sequence of tools is not the logged one
    tools: list[Tool]  # the new ones first, then those that changed most
    not_shown: int


def tool_use(pairs: list[Pair]) -> ToolUse | None:
    """None where neither side calls a tool. Each prompt counts once, however many responses it has."""
    if not any(pair.logged.tools or pair.target.tools for pair in pairs):
        return None
    pairs_of_prompt = Counter(pair.key for pair in pairs)
    logged: dict[str, Usage] = defaultdict(Usage)
    candidate: dict[str, Usage] = defaultdict(Usage)
    changed = 0.0
    for pair in pairs:
        weight = 1 / (pairs_of_prompt[pair.key] * len(pairs_of_prompt))
        if pair.logged.tools != pair.target.tools:
            changed += weight
        for usage, row in ((logged, pair.logged), (candidate, pair.target)):
            for name, count in Counter(row.tools).items():
                usage[name].share += weight
                usage[name].calls += weight * count
    tools = [Tool(name, logged[name], candidate[name]) for name in sorted(logged.keys() | candidate.keys())]
    tools.sort(key=lambda tool: (tool.logged.calls > 0, -abs(tool.candidate.calls - tool.logged.calls)))
    return ToolUse(changed, tools[:_SHOWN_TOOLS], len(tools[_SHOWN_TOOLS:]))
