"""Agents' episodes, plans, tool calls and patches, each checked by a program."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

from ..rows import Row, short_hash
from .source import Source

OBSERVATION_CHARACTERS, EPISODE_CHARACTERS = 200, 6000  # where InterCode's texts are cut
PLANBENCH_PROMPTS = "llm_planning_analysis/results/blocksworld/gpt-4_chat/task_1_plan_generation_zero_shot.json"
CHANGES_STATE = re.compile(r"\w+\.(?:delete|update|create|send|forward|add|reply)_")  # a call in WorkBench


def intercode(source: Source) -> Iterator[Row]:
    for name, path in source.by_system(r"results/\w+/(.+)/ic_[a-z]+_(.+?)(?:_fs_\d)?\.json", r"\1_\2"):
        system, episodes = name.rpartition("multiturn_")[2], source.json(path)
        for episode in episodes.get("logs", episodes).values():
            if turns := episode.get("turn_history"):
                steps = zip(turns["actions"], turns["observations"], strict=False)
                transcript = "\n".join(f"> {action}\n{str(seen)[:OBSERVATION_CHARACTERS]}" for action, seen in steps)
                prompt, best = episode["query"], episode["summary"]["max_reward"]
                rewards = {"solved": best == 1, "execution": min(max(best, 0), 1)}
                yield Row(short_hash(prompt), prompt, system, transcript[:EPISODE_CHARACTERS], rewards)


def planbench(source: Source) -> Iterator[Row]:
    """A prompt is the problem's statement, without the rules before it. The file that gives them is no system."""
    queries = {case["instance_id"]: case["query"] for case in source.json(PLANBENCH_PROMPTS)["instances"]}
    for system, path in source.by_system(r"blocksworld/(.+)/task_1_plan_generation(.*)\.json", r"\1\2"):
        if path == PLANBENCH_PROMPTS:
            continue
        for case in source.json(path)["instances"]:
            query, response = queries.get(case["instance_id"]), case.get("llm_raw_response")
            if query and response:
                statement, valid = query[query.rindex("[STATEMENT]") :], case.get("llm_correct", case.get("correct"))
                yield Row(str(case["instance_id"]), statement, system, response, {"valid": valid})


def workbench(source: Source) -> Iterator[Row]:
    """The latest run of a task counts. Its response is the calls, then the error or the last message."""
    tasks = [task for path in source.paths("*/queries_and_answers/*") for task in source.csv(path)]
    gold = {task["query"]: _changes(ast.literal_eval(task["answer"])) for task in tasks}
    for system, path in reversed(source.by_system(r"results/\w+/(.+)_2024")):
        for run in reversed(source.csv(path)):
            prompt, calls, error = run["query"], ast.literal_eval(run["function_calls"]), run["error"]
            if prompt in gold:
                said = re.search(r"(?s)'output': ['\"](.*?)['\"], 'intermediate_steps'", run["full_response"])
                message = said[1] if said else ""
                response = "\n".join([*calls, f"Error: {error}" if error else message])
                correct = not error and _changes(calls) == gold[prompt]
                yield Row(short_hash(prompt), prompt, system, response, {"correct": correct})


def _changes(calls: list[str]) -> list[tuple[str, list[tuple[str, str]]]]:
    """The tool and the arguments of each call that changes something, whatever their order and case."""
    changes = []
    for call in filter(CHANGES_STATE.match, calls):
        arguments = re.findall(r'(\w+)="(.*?)"(?=, \w+="|\)$)', call.replace("\n", r"\n").lower())
        changes.append((call.partition(".func")[0], sorted(arguments)))
    return sorted(changes)


def tool_calls(source: Source) -> Iterator[Row]:
    cases = {case["id"]: case for case in source.json_lines("harness/splits/toolcall.jsonl")}
    for system, path in source.by_system(r"raw/toolcall-(.+)\.jsonl"):
        for record in source.json_lines(path):
            case, message = cases[record["id"]], record["response"]["choices"][0]["message"]
            calls = [call["function"] for call in message.get("tool_calls") or []]
            prompt = f"{case['user_message']}\nTools: {', '.join(case['tools_offered'])}"
            response = (message["content"] or "") + "\n".join(f"{call['name']}({call['arguments']})" for call in calls)
            yield Row(record["id"], prompt, system, response, {"correct": _is_expected(calls, case["expected"])})


def _is_expected(calls: list[dict[str, str]], expected: dict[str, Any]) -> bool:
    """The first call has the expected tool and arguments, or there is none where none is due."""
    if not calls or not expected["tool"]:
        return not calls and not expected["tool"]
    given = json.loads(calls[0]["arguments"])
    same_arguments = all(_lower(given.get(name)) == _lower(value) for name, value in expected["args"].items())
    return calls[0]["name"] == expected["tool"] and same_arguments


def _lower(value: object) -> object:
    if isinstance(value, dict):
        return {key: _lower(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_lower(item) for item in value]
    return value.strip().lower() if isinstance(value, str) else value


def java_repairs(source: Source) -> Iterator[Row]:
    (inputs,) = source.paths("*/codegen_input.json")
    prompts = {bug_id: bug.get("input") for bug_id, bug in source.json(inputs)["data"].items()}
    for system, path in source.by_system(r"(_finetune)?_result/(.+)_validate(_c\d)?\.json", r"\2\1\3"):
        for bug_id, bug in source.json(path)["data"].items():
            for patch in bug["output"]:
                outcome = patch["correctness"]
                rewards = {"passes": outcome in ("plausible", "correct"), "compiles": outcome != "uncompilable"}
                if prompt := prompts.get(bug_id):
                    yield Row(bug_id, prompt, system, patch["patch"], rewards)
