"""The Berkeley Function Calling Leaderboard.

A score file has a line of totals, then a record for each failed response. No other file has the prompts, so a recipe
may also pin score files of systems that are not in its pool.
"""

import json
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from ..rows import Row
from .source import Source


def bfcl(source: Source) -> Iterator[Row]:
    prompts = _prompts(source)
    for path in source.paths("*/result/*"):
        date, _, system, name = PurePosixPath(path).parts
        category = name.removeprefix("gorilla_openfunctions_v1_test_").removesuffix("_result.json")
        failures = _failures(source, f"{date}/score/{system}/{category}_score.json")
        failed_lines = {failure["id"] for failure in failures}
        for line, record in enumerate(source.json_lines(path), start=1):
            prompt_id, response = record["id"], _as_text(record["result"])
            yield Row(prompt_id, prompts[prompt_id], system, response, {"correct": line not in failed_lines})


def _prompts(source: Source) -> dict[str, str]:
    prompts = {}
    for path in source.paths("*/score/*"):
        for failure in _failures(source, path):
            case = failure["prompt"]
            prompts[case["id"]] = f"Functions: {_as_text(case['function'])}\n\nQuestion: {case['question']}"
    return prompts


def _failures(source: Source, path: str) -> list[dict[str, Any]]:
    return source.json_lines(path)[1:]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
