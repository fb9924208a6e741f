"""Questions with one right answer, whose sources say whether each response has it."""

from collections.abc import Iterator

from ..rows import Row
from .source import Source, sample_ids, short_hash

EVOUNA_PROMPTS = 1500
EVOUNA_SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
GSM8K_SYSTEMS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")


def evouna(source: Source) -> list[Row]:
    rows, seen = [], set()
    for record in source.json("EVOUNA/NQ.json"):
        question = record["question"]
        if record["improper"] or question in seen:
            continue
        seen.add(question)
        for system in EVOUNA_SYSTEMS:
            response, verdict = record[f"answer_{system}"], record[f"judge_{system}"]
            if isinstance(response, str) and isinstance(verdict, bool):  # a gap is null or NaN
                rows.append(Row(short_hash(question), question, system, response, {"correct": verdict}))
    kept = sample_ids((row.prompt_id for row in rows), EVOUNA_PROMPTS)
    return [row for row in rows if row.prompt_id in kept]


def gsm8k(source: Source) -> Iterator[Row]:
    for line, record in enumerate(source.json_lines("grade_school_math/data/example_model_solutions.jsonl")):
        prompt_id = f"gsm8k-main-test-#{line}"  # ZeroEval's id of the same question
        for system in GSM8K_SYSTEMS:
            sample = record[system]
            yield Row(prompt_id, record["question"], system, sample["solution"], {"correct": sample["is_correct"]})
