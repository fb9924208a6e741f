"""Texts that are scored against references: translations, simplifications, transcripts and legal answers."""

import re
from collections.abc import Iterator

from ..rows import Row, short_hash
from .metrics import chrf, rouge_l, sari, token_f1
from .source import Source

NUMBER = r"\d+\.?\d*"


def gpt_translations(source: Source) -> Iterator[Row]:
    prompts = source.lines("evaluation/testset/wmt-testset/deen/test.de-en.de")
    references = source.lines("evaluation/testset/wmt-testset/deen/test.de-en.en")
    for system, path in source.by_system(r"system-outputs/(.+)/deen/"):
        for line, response in enumerate(source.lines(path)):
            yield Row(str(line), prompts[line], system, response, {"chrf": chrf(response, references[line])})


def bless(source: Source) -> Iterator[Row]:
    """A system is a model, a wording of the prompt and a seed."""
    for system, path in source.by_system(r"([^/]+)/[^/]+_(p\d)_random_fs3_nr1_(s\d+)\.jsonl", r"\1_\2_\3"):
        for record in source.json_lines(path):
            prompt, response = record["source"], record["model_output"]
            rewards = {"sari": sari(prompt, response, record["references"])}
            yield Row(short_hash(prompt), prompt, system, response, rewards)


def transcripts(source: Source) -> Iterator[Row]:
    """The reference transcript stands in for the audio."""
    for system, path in source.by_system(r"results/public/(.+?)__Revolab__"):
        for record in source.json_lines(path):
            if words := record["num_ref_words"]:
                prompt_id = short_hash(f"{record['reference']}{record['audio_length_s']:.1f}")
                prompt = f"[{record['category']}] {record['reference']}"
                errors = record["word_substitutions"] + record["word_insertions"] + record["word_deletions"]
                rewards = {"accuracy": 1 - min(1, errors / words)}
                yield Row(prompt_id, prompt, system, record["prediction"] or "", rewards)


def lawbench(source: Source, task: str) -> Iterator[Row]:
    """Every system gets the prompts as GPT-4 saw them."""
    (asked,) = source.paths("*/GPT4/*")
    prompts = {prompt_id: case["origin_prompt"][0]["prompt"] for prompt_id, case in source.json(asked).items()}
    for system, path in source.by_system(r"zero_shot/(.+)/"):
        for prompt_id, record in source.json(path).items():
            prompt, response = prompts[prompt_id], record["prediction"]
            yield Row(
                prompt_id, prompt, system, response, {"score": _law_score(task, prompt, response, record["refr"])}
            )


def _law_score(task: str, prompt: str, response: str, gold: str) -> float:
    if task == "amount":
        return float(re.findall(NUMBER, gold)[0]) in map(float, re.findall(NUMBER, response))
    if task == "topic":
        topics = re.findall("类别包括\N{FULLWIDTH COLON}(.+?)。", prompt)[0].split("、")  # "The categories are: ..."
        return [topic for topic in topics if topic in response] == [gold]
    metric = {"reading": token_f1, "summary": rouge_l}[task]
    return metric(re.findall(r"\w", response), re.findall(r"\w", gold.removeprefix("回答:")))  # "Answer:"
