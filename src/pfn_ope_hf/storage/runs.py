"""The runs file: a line of JSON for each run of a system. This is its only reader and its only writer."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..modeling.errors import InputError
from .labels import PAID, Rewards, rewards_on
from .lines import Line, append_lines, read_lines

RUNS_VERSION = 1
OWN_FIELDS = frozenset(  # of a line, beside which stand the run's own rewards
    f"runs_version run_id system repeat prompt_id prompt case_context response has_text error {PAID} decision".split()
)


class Run(NamedTuple):
    """What a system gave for one prompt."""

    response: str | None = None  # None where it gave only its reward, or failed
    rewards: Rewards = {}  # noqa: RUF012
    cost: float | None = None
    error: str = ""  # why it failed, without any text of the prompt


class StoredRun(NamedTuple):
    run: Run
    system: str
    repeat: int
    decision: str  # that it was made for


def runs_beside(labels_file: Path) -> Path:
    """Runs outlast a change of the scorer, so they have a file of their own."""
    return labels_file.with_name(f"{labels_file.stem}.runs.jsonl")


def read_runs(paths: Iterable[Path]) -> dict[str, StoredRun]:
    """By id. The first run of an id holds, unless a later line withdraws it."""
    found: dict[str, StoredRun] = {}
    for path in paths:
        try:
            lines = read_lines(path, "run", [RUNS_VERSION]) if path.exists() else {}
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        for line in lines.values():
            if not line.get("withdrawn"):
                about = line.get("system", ""), line.get("repeat", 0), line.get("decision", "")
                found.setdefault(line["run_id"], StoredRun(_as_run(line), *about))
            elif (stored := found.get(line["run_id"])) and stored.run.error:
                del found[line["run_id"]]
    return found


def append_run(path: Path, id: str, stored: StoredRun, case: Line, mode: int) -> None:
    """The line is also a row of a log, so the file can be a later decision's history."""
    run = stored.run
    line = {"runs_version": RUNS_VERSION, "run_id": id, "system": stored.system, "repeat": stored.repeat, **case}
    line |= {"response": None, "error": run.error} if run.error else {"response": run.response or ""}
    line |= {"has_text": False} if run.response is None and not run.error else {}
    line |= {} if run.cost is None else {PAID: run.cost}
    _append(path, [line | {"decision": stored.decision} | run.rewards], mode)


def withdraw_runs(path: Path, ids: Iterable[str], mode: int) -> None:
    """For failures that were not the system's fault."""
    _append(path, [{"runs_version": RUNS_VERSION, "run_id": id, "withdrawn": True} for id in ids], mode)


def check_writable(path: Path, mode: int) -> None:
    _append(path, [], mode)


def _append(path: Path, lines: list[Line], mode: int) -> None:
    try:
        append_lines(path, lines, mode)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. The earlier runs are kept.") from None


def _as_run(line: Line) -> Run:
    response = line.get("response") if line.get("has_text", True) else None
    rewards = rewards_on(line, [name for name in line if name not in OWN_FIELDS])
    return Run(response, rewards, line.get(PAID), line.get("error", ""))
