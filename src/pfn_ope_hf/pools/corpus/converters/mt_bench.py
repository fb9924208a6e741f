"""Runs of MT-Bench and its relatives, in FastChat's files. A judge's score below 0 is one that could not be read."""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from ..rows import Row
from .source import Source

FINANCE_JUDGES = {"gpt4o": "gpt-4o", "gpt4o_mini": "gpt-4o-mini"}
TOP_GRADE = 10


def both_turns(source: Source) -> Iterator[Row]:
    """Each turn is a prompt, and the second holds both of the user's messages."""
    questions, answers = _questions(source), _answers(source)
    for verdict in source.json_lines("fastchat/llm_judge/data/mt_bench/model_judgment/gpt-4_single.jsonl"):
        system, question, turn = verdict["model"], verdict["question_id"], verdict["turn"]
        if verdict["score"] >= 0:
            prompt, response = "\n\n".join(questions[question][:turn]), answers[system, question][turn - 1]
            yield Row(f"{question}-{turn}", prompt, system, response, {"judge": verdict["score"]})


def japanese(source: Source) -> Iterator[Row]:
    """The latest verdict on each first turn. The question and the answer are cut out of the judge's prompt."""
    (path,) = source.paths()
    for verdict in reversed(source.json_lines(path)):
        if verdict["turn"] == 1 and verdict["score"] >= 0:
            seen = verdict["user_prompt"]
            prompt = re.findall(r"(?s)\[質問\]\n(.*?)\n*\[(?:参考回答|アシスタントの回答)の開始\]", seen)[0]
            response = re.findall(r"(?s)\[アシスタントの回答の開始\]\n(.*)\n\[アシスタントの回答の終了\]", seen)[0]
            yield Row(str(verdict["question_id"]), prompt, verdict["model"], response, {"judge": verdict["score"]})


def finance(source: Source) -> Iterator[Row]:
    """First turns only."""
    rewards: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
    for reward, judge in FINANCE_JUDGES.items():
        for system, path in source.by_system(rf"model_judgment/{judge}_single/(.+)\.jsonl"):
            for verdict in source.json_lines(path):
                if verdict["turn"] == 1 and 0 <= verdict["score"] <= TOP_GRADE:
                    rewards[system, verdict["question_id"]][reward] = verdict["score"]
    questions = _questions(source)
    for (system, question), turns in _answers(source).items():
        yield Row(str(question), questions[question][0], system, turns[0], rewards[system, question])


def qlora(source: Source) -> Iterator[Row]:
    """The judge saw each response beside GPT-3.5's, in both orders. Only the answers' ids tell which was first."""
    baseline = {answer["answer_id"] for answer in source.json_lines("eval/generations/vicuna/answer_gpt35.jsonl")}
    for system, path in source.by_system(r"generations/vicuna/(.+)-vicuna-generations"):
        scores = defaultdict(list)
        for reviews in source.paths(f"eval/ratings-gpt4/*[/-]{system}-vicuna-*"):
            for review in source.json_lines(reviews):
                first, second = review["score"]
                if min(first, second) >= 0:
                    scores[review["question_id"]].append(first if review["answer2_id"] in baseline else second)
        for record in source.json_lines(path):
            if given := scores[record["question_id"]]:
                response = record["generation_truncated"]
                yield Row(str(record["question_id"]), record["text"], system, response, {"judge": fmean(given)})


def _questions(source: Source) -> dict[int, list[str]]:
    (path,) = source.paths("*/question.jsonl")
    return {question["question_id"]: question["turns"] for question in source.json_lines(path)}


def _answers(source: Source) -> dict[tuple[str, int], list[str]]:
    """The turns, by system and question."""
    return {
        (system, answer["question_id"]): answer["choices"][0]["turns"]
        for system, path in source.by_system(r"model_answer/(.+)\.jsonl")
        for answer in source.json_lines(path)
    }
