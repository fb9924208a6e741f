"""How a candidate's use of tools differs from the log's, on the prompts that both answer."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from ..table.table import BASELINE, Table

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


def tool_use(table: Table, column: int) -> ToolUse | None:
    """None where neither side calls a tool. Each prompt counts once, however many responses it has."""
    sides = zip(table.units, table.systems[BASELINE].source_rows, table.systems[column].source_rows, strict=True)
    rows = [(unit, old.tools, new.tools) for unit, old, new in sides if old and new]
    if not any(old or new for _, old, new in rows):
        return None
    rows_of_prompt = Counter(unit for unit, _, _ in rows)
    logged: dict[str, Usage] = defaultdict(Usage)
    candidate: dict[str, Usage] = defaultdict(Usage)
    changed = 0.0
    for unit, old, new in rows:
        weight = 1 / (rows_of_prompt[unit] * len(rows_of_prompt))
        changed += weight * (old != new)
        for usage, called in ((logged, old), (candidate, new)):
            for name, count in Counter(called).items():
                usage[name].share += weight
                usage[name].calls += weight * count
    tools = [Tool(name, logged[name], candidate[name]) for name in sorted(logged.keys() | candidate.keys())]
    tools.sort(key=lambda tool: (tool.logged.calls > 0, -abs(tool.candidate.calls - tool.logged.calls)))
    return ToolUse(changed, tools[:_SHOWN_TOOLS], len(tools[_SHOWN_TOOLS:]))
