"""Which field holds the prompt, the response, the reward and the rest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..modeling.errors import InputError
from . import limits
from .paths import likely_paths
from .records import JsonObject, Record, dig, show, show_all

# The first name of each role is the contract's own. It wins over the others, which are equals.
USUAL_NAMES = {
    "prompt": ("prompt", "input", "question", "instruction", "messages"),
    "response": ("response", "output", "completion", "answer"),
    "reward": ("reward", "score", "rating", "label", "oracle_label"),
}
# Of these, the first that is present is taken.
RANKED_NAMES = {
    "id": ("prompt_id", "metadata.prompt_id", "custom_id", "id"),
    "system": ("system", "target_policy", "policy", "model"),
    "judge": ("judge_score", "metadata.judge_score"),
    # These have no flag. They say more about the usual response column.
    "calls": ("tool_calls", "tools_called", "toolCalls", "toolsCalled"),
    "finish": ("finish_reason", "stop_reason"),
}
# The reward, where no column has a usual name.
FEEDBACK_NAMES = ("feedback", "user_feedback", "thumbs", "thumb", "vote")
# Data sets keep their reference in a column of one of these names, and a system's own text or score stands beside it.
RIVALS = {
    "response": re.compile(
        r"code|pred(iction)?s?|generations?|(responses|outputs|completions)|reply"
        r"|(model|llm|generated|predicted|actual|candidate)_(answer|output|response|text|solution)"
    ),
    "reward": re.compile(r"(is_)?correct(ness)?|acc(uracy)?|exact_match|passed|grade|reward_.+|(user_)?feedback"),
}
_TOOLS_NAMES = (
    *("user_input", "actual_output", "chosen", "rejected", "request", "inputs", "outputs", "grader_reason"),
    *("attributes", "resps"),
)
_SENTENCE = re.compile(r"^You |\w \w.*[.!?]\s*$|[.!?] \w+ \w+ |[。\n]", re.DOTALL)
_HINTED_RECORDS = 20


def flag(role: str) -> str:
    return "--reward" if role == "reward" else f"--{role}-column"


@lru_cache(maxsize=2 * limits.MAX_COLUMNS)
def plain(name: str) -> str:
    """A column's name without its case and spacing, so that `Prompt ID ` is `prompt_id`."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def reward_synonyms(rewards: list[str]) -> tuple[str, ...]:
    """What else another file may call the only reward."""
    if len(rewards) != 1:
        return ()
    return USUAL_NAMES["reward"] if plain(rewards[0]) in USUAL_NAMES["reward"] else ("reward",)


def known_names(named: Iterable[str]) -> frozenset[str]:
    """The names by which a table's header is told from the rows around it."""
    ranked = [name for role in ("id", "system", "judge") for name in RANKED_NAMES[role]]
    usual = [name for names in USUAL_NAMES.values() for name in names]
    return frozenset(map(plain, [*usual, *ranked, *_TOOLS_NAMES, *named]))


@dataclass(frozen=True)
class Column:
    path: tuple[str | int, ...]

    @cached_property
    def name(self) -> str:
        return ".".join(map(str, self.path)).strip()


class FileColumns:
    """Every field of a file's records, nested ones included, by dotted name."""

    def __init__(self, records: list[Record]) -> None:
        self._first_records = records[:_HINTED_RECORDS]
        self._paths: dict[tuple[str, ...], None] = {}
        for record in records:
            self._collect(record.fields, (), record.place)
        self._by_name: dict[str, list[Column]] = {}
        for column in map(Column, self._paths):
            self._by_name.setdefault(plain(column.name), []).append(column)

    def _collect(self, fields: JsonObject, parent: tuple[str, ...], place: str) -> None:
        if len(parent) >= limits.MAX_NESTING:
            raise InputError(f"{place} {limits.TOO_DEEP}")
        for key, value in fields.items():
            self._paths[(*parent, str(key))] = None
            if isinstance(value, dict):
                self._collect(value, (*parent, str(key)), place)

    def find(self, name: str) -> Column | None:
        """The column of that name. A number in a dotted name is a position in a list."""
        found = self._by_name.get(plain(name), [])
        if len(found) > 1:
            raise InputError(f"{show_all([c.name for c in found])} are spellings of one name. Keep one of them.")
        if found:
            return found[0]
        if (parts := re.fullmatch(r"(.+?)\.(\d{1,9}(?:\..+)?)", name)) and (head := self.find(parts[1])):
            steps = [int(step) if re.fullmatch(r"\d{1,9}", step) else step for step in parts[2].split(".")]
            return Column((*head.path, *steps))
        return None

    def all(self) -> list[Column]:
        return [column for spellings in self._by_name.values() for column in spellings]

    def present(self, names: Iterable[str]) -> list[Column]:
        return [column for name in names if (column := self.find(name))]

    def starting_with(self, prefix: str) -> list[Column]:
        return self.present(name for name in self._by_name if name.startswith(prefix))

    def rivals(self, role: str) -> list[str]:
        return [column.name for column in self.present(filter(RIVALS[role].fullmatch, self._by_name))]

    def usual(self, role: str, warnings: list[str]) -> Column | None:
        """The column that a role has when the user names none."""
        if role in RANKED_NAMES:
            return next((one for one in self.present(RANKED_NAMES[role]) if not self._is_system_prompt(one)), None)
        found = self.present(USUAL_NAMES[role])
        if len(found) > 1:
            names = [column.name for column in found]
            if plain(names[0]) != role:
                raise InputError(f"{show_all(names)} could each be the {role}. Choose with {flag(role)}.")
            warnings.append(f"the {role} is read from {show(names[0])}, not {show_all(names[1:])} (see {flag(role)})")
        return next(iter(found), None)

    def _is_system_prompt(self, column: Column) -> bool:
        """A column `system` holds the names of systems, or else sentences."""
        texts = [str(text) for record in self._first_records if (text := dig(record.fields, *column.path))]
        return plain(column.name) == "system" and bool(texts) and all(map(_SENTENCE.search, texts))

    def missing(self, what: str, option: str) -> InputError:
        parents = {path[:-1] for path in self._paths}
        names = [Column(path).name for path in self._paths if path not in parents]
        return InputError(
            f"there is no {what}. The columns are {show_all(names)}.{likely_paths(self._first_records)} "
            f"Name the right one with {option}."
        )
