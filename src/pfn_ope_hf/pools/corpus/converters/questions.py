"""Questions with one right answer, whose sources say whether each response has it."""

from collections.abc import Iterator, Mapping
from string import ascii_uppercase
from typing import Any

from ..rows import Row, short_hash
from .source import Source

EVOUNA_SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
GSM8K_SYSTEMS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")


def evouna(source: Source) -> Iterator[Row]:
    seen = set()
    for record in source.json("EVOUNA/NQ.json"):
        question = record["question"]
        if record["improper"] or question in seen:
            continue
        seen.add(question)
        for system in EVOUNA_SYSTEMS:
            response, verdict = record[f"answer_{system}"], record[f"judge_{system}"]
            if isinstance(response, str) and isinstance(verdict, bool):  # a gap is null or NaN
                yield Row(short_hash(question), question, system, response, {"correct": verdict})


def gsm8k(source: Source) -> Iterator[Row]:
    for line, record in enumerate(source.json_lines("grade_school_math/data/example_model_solutions.jsonl")):
        prompt_id = f"gsm8k-main-test-#{line}"  # ZeroEval's id of the same question
        for system in GSM8K_SYSTEMS:
            sample = record[system]
            yield Row(prompt_id, record["question"], system, sample["solution"], {"correct": sample["is_correct"]})


def halluqa(source: Source) -> Iterator[Row]:
    for system, path in source.by_system(r"open_generation/(.+)_output"):
        for record in source.json(path):
            rewards = {"truthful": record["is_hallucination"] is False}
            yield Row(str(record["question_id"]), record["question"], system, record["response"] or "", rewards)


def theoremqa(source: Source) -> Iterator[Row]:
    for system, path in source.by_system(r"outputs/(.+)_s0_e-1_"):
        for record in source.json(path):
            response = str(record.get("rationale") or "")
            yield Row(record["id"], record["question"], system, response, {"correct": record["correct"]})


def math_templates(source: Source) -> Iterator[Row]:
    for system, path in source.by_system(r"1\.5B-eval-(.+)/math500/test_(.+)_-1_seed0", r"\1/\2"):
        for record in source.json_lines(path):
            rewards = {"correct": record["score"][0]}
            yield Row(str(record["idx"]), record["question"], system, record["code"][0], rewards)


def math_vision(source: Source) -> Iterator[Row]:
    prompts = {case["id"]: with_options(case) for case in source.json_lines("data/test.jsonl")}
    for system, path in source.by_system(r"outputs/.+/(.+)\.jsonl"):
        for record in source.json_lines(path):
            prompt_id, response = str(record["id"]), str(record["response"] or "")
            yield Row(prompt_id, prompts[prompt_id], system, response, {"correct": record["correct"]})


def financemath(source: Source) -> Iterator[Row]:
    for system, path in source.by_system(r"_outputs/(.+)\.json"):
        for record in source.json(path):
            prompt, output = "\n\n".join([record["question"], *record["tables"]]), record["output"]
            response = output[0] if isinstance(output, list) else output
            yield Row(record["question_id"], prompt, system, response or "", {"correct": record["result"]["acc"]})


def reflection(source: Source) -> Iterator[Row]:
    for system, path in source.by_system(r"details/(.+) - (.+) - ", r"\1_\2"):
        exam = path.removesuffix(".csv").rpartition(" - ")[2]
        for record in source.csv(path):
            if record["problem"] and record["response"]:
                rewards = {"correct": float(record["score"])}
                yield Row(f"{exam}-{record['problem_id']}", record["problem"], system, record["response"], rewards)


def with_options(case: Mapping[str, Any]) -> str:
    """The question, then a line for each option: (A) ..."""
    options = (f"({letter}) {option}" for letter, option in zip(ascii_uppercase, case["options"], strict=False))
    return "\n".join([case["question"], *options])
