"""Scores without responses: agents' leaderboards, and one judge under many prompts."""

import ast
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

from numpy.random import RandomState

from ..rows import Score
from .source import Source

RELEVANT_GRADE, TOP_GRADE = 2, 3  # of TREC's assessors


def swebench_verified(source: Source) -> Iterator[Score]:
    (path,) = source.paths()
    for agent in source.json_lines(path):
        for task, resolved in agent["responses"].items():
            yield Score(task, agent["subject_id"], resolved, _day(agent["subject_id"]))


def swebench_bash_only(source: Source, without: list[str]) -> Iterator[Score]:
    boards = {board["name"]: board["results"] for board in source.json("data/leaderboards.json")["leaderboards"]}
    for entry in boards["bash-only"]:
        if entry["folder"] not in without:
            for task, run in (entry.get("per_instance_details") or {}).items():
                yield Score(task, entry["folder"], run["resolved"], entry["date"], run["cost"])


def swebench_pro(source: Source) -> Iterator[Score]:
    days = source.json("data/swebench_pro/agent_dates.json")
    for run in source.csv("data/swebench_pro/swe-bench-pro.csv"):
        task, system, resolved, turns = (
            run[f"metadata.{name}"] for name in ("instance_id", "model_name", "resolved", "turns")
        )
        yield Score(task, system, resolved.lower() == "true", _day(days[system]), float(turns or "nan"))


def eval_arena(source: Source) -> Iterator[Score]:
    """The source lists the systems that solved each task."""
    tasks, systems = map(source.csv, source.paths())
    for task in tasks:
        solvers = re.findall(r"'([^']+)'", task["models"])
        for system in (record["model"] for record in systems):
            yield Score(task["example_id"], system, system in solvers, _day(system))


def openhands(source: Source) -> Iterator[Score]:
    """A task without a verdict is not solved, and a cost of 0 is unknown."""
    runs = {folder: source.json(path) for folder, path in source.by_system(r"(.+)/instance_results/")}
    tasks = {task for results in runs.values() for task in results}
    for folder, results in runs.items():
        system, day = folder.partition("/")[2].replace("/", ":"), source.json(f"{folder}/metadata.json")["release_date"]
        for task in tasks:
            run = results.get(task, {})
            yield Score(task, system, bool(run.get("resolved")), day, run.get("cost") or None)


def hal(source: Source) -> Iterator[Score]:
    """A system's date is that of its first run."""
    (path,) = source.paths()
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(source.files[path].read_bytes())
        runs = database.execute(
            "select agent_name, date, successful_tasks, failed_tasks from parsed_results"
        ).fetchall()
    for system, _, solved, failed in runs:
        first_day = min(day for name, day, _, _ in runs if name == system)
        for reward, tasks in ((1, solved), (0, failed)):
            yield from (Score(str(task), system, reward, first_day) for task in ast.literal_eval(tasks))


def mcpmark(source: Source) -> Iterator[Score]:
    tasks = map(source.json, source.paths("tasks/*"))
    prompts = {f"{task['category_id']}__{task['task_id']}": task["instruction"] for task in tasks}
    for task, path in source.by_system(r"task_results/(.+)\.json"):
        for system, result in source.json(path)["models"].items():
            for run in result["runs"]:
                tokens = (run.get("token_usage") or {}).get("total_tokens") or None
                yield Score(task, system, bool(run["success"]), cost=tokens, prompt=prompts.get(task, ""))


def terminal_bench(source: Source) -> list[Score]:
    """The source counts successes and trials. They are shuffled, so that a row's place does not give its reward."""
    agents, tasks = (source.json_lines(f"data/terminalbench/{name}.jsonl") for name in ("responses", "tasks"))
    names = {agent["detail_url"]: agent["subject_id"] for agent in agents}
    prompts = {task["task_id"]: task["problem_statement"] for task in tasks}
    trials = []
    for entry in source.json("data/terminalbench/meta.json")["results"]:
        system = names.get(entry["detail_url"], entry["detail_url"].partition("/2.0/")[2])
        day = entry["agent_org"]  # the source's columns are shifted
        for task, tally in entry["task_results"].items():
            won, tried = map(int, tally.split("/"))
            trials += [Score(task, system, trial < won, day, prompt=prompts.get(task, "")) for trial in range(tried)]
    return [trials[place] for place in RandomState(0).permutation(len(trials))]  # its stream is the same in any NumPy


def relevance(source: Source) -> Iterator[Score]:
    """How well a judge's label of a query and a passage agrees with the assessors' grade."""
    (grades,) = (_labels(source, path) for path in source.paths("data/qrels/*"))
    for name, path in source.by_system(r"([^/]+)_(?:binary|graded)_dl\d+_(\d+)\.txt", r"\1 \2"):
        model, number = name.split()
        for pair, label in _labels(source, path).items():
            if (grade := grades.get(pair)) is not None:
                closeness = max(0, 1 - abs(label - grade) / TOP_GRADE)
                reward = label == (grade >= RELEVANT_GRADE) if "/binary/" in path else closeness
                yield Score(pair, f"{model}/prompt{int(number):02d}", reward)


def _labels(source: Source, path: str) -> dict[str, int]:
    """Those that can be read, by query and passage."""
    lines = map(str.split, source.lines(path))
    return {f"{line[0]}:{line[2]}": int(line[3]) for line in lines if len(line) == 4 and line[3].isdigit()}


def _day(text: str) -> str:
    """YYYY-MM-DD, from a text that starts with YYYYMMDD."""
    return f"{text[:4]}-{text[4:6]}-{text[6:8]}"
