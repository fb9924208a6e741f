"""Episodes of an agent with a simulated user, as tau-bench and tau2-bench save them.

The user's turns differ from run to run, and the reward is the whole episode's. So the prompt is the task, and the
response is all that the agent did and said.
"""

from collections.abc import Iterator
from typing import Any

from ...table.turns import ASSISTANT, USER, role_of
from ..columns import USUAL_NAMES, plain
from ..conversations import is_conversation
from ..records import JsonObject, Record, dict_or_empty, dig, list_or_empty, show
from ..text import decoded, to_id
from .common import has, inside, pick, turns_at, variables_text, with_fields

_EPISODE_NAMES = ("traj", "trajectory")


def recognises(fields: JsonObject) -> bool:
    if {"simulations", "tasks"} <= fields.keys():
        return True
    return not has(fields, *USUAL_NAMES["response"]) and any(is_conversation([item]) for item in _messages(fields))


def convert(records: list[Record]) -> Iterator[Record]:
    for record in records:
        if "simulations" in record.fields:
            yield from _simulations(record)
        else:
            yield _result(record)


def _messages(fields: JsonObject) -> list[Any]:
    return list_or_empty(decoded(pick(fields, *_EPISODE_NAMES)))


def _result(record: Record) -> Record:
    """`info` and `trial` describe one run, and as fields they would make each run a case of its own."""
    info, messages = dict_or_empty(decoded(pick(record.fields, "info"))), _messages(record.fields)
    task = dict_or_empty(info.get("task"))
    fields = {k: v for k, v in record.fields.items() if plain(k) not in (*_EPISODE_NAMES, "info", "trial")}
    if has(fields, "task_id"):
        fields = with_fields(fields, {"prompt_id": pick(fields, "task_id")})
    if not has(fields, *USUAL_NAMES["prompt"]):
        fields["prompt"] = task.get("instruction") or next(([m] for m in messages if role_of(m) == USER), None)
    if task:
        reference = {name: task[name] for name in ("actions", "outputs") if task.get(name)}
        fields = {"info": {"task": task}, "reference": reference} | fields
    failure = f"the run ended with the error {show(info['error'])}" if info.get("error") else ""
    return _episode(Record(record.place, fields, failure=failure), messages, "traj")


def _simulations(document: Record) -> Iterator[Record]:
    tasks = {to_id(dig(task, "id")): task for task in list_or_empty(document.fields.get("tasks"))}
    for number, run in enumerate(list_or_empty(document.fields["simulations"]), 1):
        task = tasks.get(to_id(dig(run, "task_id")))
        instructions = dig(task, "user_scenario", "instructions")
        fields = {
            "prompt_id": dig(run, "task_id"),
            "prompt": variables_text(instructions) if isinstance(instructions, dict) else instructions,
            "reference": dig(task, "evaluation_criteria"),
            "reward": dig(run, "reward_info", "reward"),
            "agent_cost": dig(run, "agent_cost"),
            "duration": dig(run, "duration"),
        }
        failure = "the run ended with an error" if dig(run, "termination_reason") == "infrastructure_error" else ""
        record = Record(inside(document, f"simulation {number}"), fields, failure=failure)
        yield _episode(record, list_or_empty(dig(run, "messages")), "messages")


def _episode(record: Record, messages: list[Any], path: str) -> Record:
    """A scorer gets every message as `trace`."""
    steps = [turn for turn in turns_at(record, messages, path, USER) if turn.role == ASSISTANT]
    failure = record.failure or ("" if steps else "the agent took no turn")
    return Record(record.place, record.fields | {"response": steps, "trace": messages}, failure=failure)
