"""Open-ended chat, scored by LLM judges."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from ..rows import Row, short_hash
from .source import Source
from .verdicts import join_verdicts

ANSWER_START, ANSWER_END = "[The Start of Assistant's Answer]\n", "\n[The End of Assistant's Answer]"
NONSENSE_JUDGES = {"panel": "consensus_score", "claude": "judge_1_score", "gpt": "judge_2_score"}
WILDBENCH_PROMPTS = 600
# A reward's name -> its judge's name upstream. A response is taken from the first judge that saw one.
WILDBENCH_JUDGES = {"gpt4_turbo": "gpt-4-turbo-2024-04-09", "gpt4o": "gpt-4o-2024-05-13"}
SHABERI_JUDGES = {
    "gpt41": "gpt-4.1-2025-04-14",
    "tulu": "llmjudge-tulu405",
    "llama": "llmjudge-llama33",
    "athene": "llmjudge-athenev2",
}
SHABERI_TOP_GRADE = 10


def arena_bench(source: Source) -> Iterator[Row]:
    """A response is cut out of the judge's prompt, since some of the source's answer files hold other texts."""
    questions = source.json_lines("data/arena-bench-v1/question.jsonl")
    prompts = {question["question_id"]: question["turns"][0] for question in questions}
    for path in source.paths("*/model_judgment/*"):
        for record in source.json_lines(path):
            prompt_id, system = record["question_id"], record["model"].rpartition("/")[2]
            response = record["user_prompt"].partition(ANSWER_START)[2].rpartition(ANSWER_END)[0]
            yield Row(prompt_id, prompts[prompt_id], system, response, {"judge": record["score"]})


def cje_arena(source: Source) -> Iterator[Row]:
    """The stronger judge's scores of `base` lie with its responses, and those of the others in files of their own."""
    for path in source.paths("*/fresh_draws/*"):
        system = PurePosixPath(path).stem.removesuffix("_responses")
        records = source.json_lines(path)
        probe = f"examples/arena_sample/probe_slice/{system}_probe.jsonl"
        labelled = records if system == "base" else source.json_lines(probe)
        oracle = {record["prompt_id"]: record.get("oracle_label") for record in labelled}
        for record in records:
            rewards = {"judge": record["judge_score"], "oracle": oracle.get(record["prompt_id"])}
            yield Row(record["prompt_id"], record["prompt"], system, record["response"], rewards)


def nonsense(source: Source) -> Iterator[Row]:
    for record in source.json_lines("data/latest/aggregate.jsonl"):
        rewards = {reward: record[field] for reward, field in NONSENSE_JUDGES.items()}
        yield Row(record["question_id"], record["question"], record["model_name"], record["response_text"], rewards)


def wildbench(source: Source) -> list[Row]:
    """The source has no text of its prompts."""
    verdicts = []
    for reward, judge in WILDBENCH_JUDGES.items():
        for path in source.paths(f"*/eval={judge}/*"):
            system = PurePosixPath(path).stem
            for record in source.json(path):
                response, score = record["model_output"].strip(), float(record["score"])
                verdicts.append(Row(record["session_id"], "", system, response, {reward: score}))
    kept = set(sorted({verdict.prompt_id for verdict in verdicts})[:WILDBENCH_PROMPTS])
    return join_verdicts(verdict for verdict in verdicts if verdict.prompt_id in kept)


def shaberi(source: Source) -> list[Row]:
    """Keeps the prompts that most systems answered. A grade above the scale is a gap."""
    rows = join_verdicts(_shaberi_verdicts(source))
    answered_by: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        answered_by[row.prompt_id].add(row.system)
    half = len({row.system for row in rows}) / 2
    return [_within_scale(row) for row in rows if len(answered_by[row.prompt_id]) > half]


def _shaberi_verdicts(source: Source) -> Iterator[Row]:
    for reward, judge in SHABERI_JUDGES.items():
        for path in source.paths(f"*/judge_{judge}/*"):
            system = PurePosixPath(path).stem
            for record in source.json_lines(path):
                prompt, response = record["Question"], record["ModelAnswer"] or ""
                yield Row(short_hash(prompt), prompt, system, response, {reward: record["score"]})


def _within_scale(row: Row) -> Row:
    grades = {judge: grade for judge, grade in row.rewards.items() if grade is not None and grade <= SHABERI_TOP_GRADE}
    return row._replace(rewards=grades)
