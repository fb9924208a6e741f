"""MapCoder's runs on MBPP and HumanEval. Each run is filed under its benchmark, and again under the extended tests."""

import json
from collections.abc import Iterator
from pathlib import PurePosixPath

from ..rows import Row
from .source import Source

SYSTEMS = {  # the start of a file's name -> the model and its prompting strategy
    "ChatGPT-Analogical": "chatgpt/analogical",
    "ChatGPT-CoT": "chatgpt/cot",
    "ChatGPT-MapCoder-3-0": "chatgpt/mapcoder-3-0",
    "ChatGPT-MapCoder-3-3": "chatgpt/mapcoder-3-3",
    "ChatGPT-MapCoder-3-5": "chatgpt/mapcoder-3-5",
    "ChatGPT-MapCoder-5-0": "chatgpt/mapcoder-5-0",
    "ChatGPT-MapCoder-5-3": "chatgpt/mapcoder-5-3",
    "ChatGPT-MapCoder-5-5": "chatgpt/mapcoder-5-5",
    "ChatGPT-Reflexion": "chatgpt/reflexion",
    "Gemini-CoT": "gemini/cot",
    "Gemini-Direct": "gemini/direct",
    "Gemini-MapCoder": "gemini/mapcoder",
    "GPT4-MBPP_reflexion": "gpt-4/reflexion",
    "GPT4-MBPP_simple": "gpt-4/direct",
    "GPT4-Turbo-Analogical": "gpt-4-turbo/analogical",
    "GPT4-Turbo-CoT": "gpt-4-turbo/cot",
    "GPT4-Turbo-MapCoder": "gpt-4-turbo/mapcoder",
    "GPT4-Turbo-SelfPlanning": "gpt-4-turbo/self-planning",
    "humaneval-py..gz_simple": "gpt-4/direct",
    "reflexion_humaneval": "gpt-4/reflexion",
}


def mapcoder(source: Source, benchmark: str) -> Iterator[Row]:
    extended = {(row.prompt_id, row.system, row.response): row.rewards for row in _runs(source, f"{benchmark}ET")}
    for row in _runs(source, benchmark):
        on_extended = extended.get((row.prompt_id, row.system, row.response), {})
        yield row._replace(rewards={**row.rewards, "extended": on_extended.get("solved")})


def _runs(source: Source, folder: str) -> Iterator[Row]:
    for path in source.paths(f"*/{folder}/*"):
        (system,) = (system for start, system in SYSTEMS.items() if PurePosixPath(path).name.startswith(start))
        for line in source.lines(path):
            record = json.loads(line[line.index("{") :])  # one file has a path before its first record
            prompt_id = record.get("name") or record["task_id"]
            response = record["responses"][-1] if "responses" in record else record["solution"]
            yield Row(prompt_id, record["prompt"], system, response, {"solved": record["is_solved"]})
