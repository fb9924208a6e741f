"""Questions whose sources give a gold answer but no verdict, so each response is graded here."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from ..rows import Row, short_hash
from .questions import with_options
from .source import Source


def mmlu_pro(source: Source, subjects: list[str]) -> list[Row]:
    """Keeps the questions that every system answered."""
    rows: dict[tuple[str, str], Row] = {}
    for system, record in mmlu_pro_records(source):
        response = record.get("generated_text", record.get("model_outputs"))
        if record["category"] in subjects and response is not None:
            prompt, rewards = with_options(record), {"correct": record["pred"] == record["answer"]}
            rows.setdefault((prompt, system), Row(short_hash(prompt), prompt, system, response.strip(), rewards))
    answers = Counter(prompt for prompt, _ in rows)
    return [row for row in rows.values() if answers[row.prompt] == len(source.files)]


def mmlu_pro_records(source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its system, which has one file."""
    for system, path in source.by_system(r"model_outputs_(.+)_5shots\.zip"):
        with ZipFile(source.files[path]) as archive:
            records = json.loads(archive.read(f"model_outputs_{system}_5shots.json"))
        yield from ((system, record) for record in records if isinstance(record, dict))


def faithful_cot(source: Source) -> Iterator[Row]:
    (questions,) = source.paths("data/*")
    cases = {str(case["id"]): case for case in source.json_lines(questions)}
    for system, path in source.by_system(r"/test/(.+)/predictions\.jsonl"):
        for record in source.json_lines(path):
            prompt_id, response = str(record["id"]), record.get("completion") or ""
            gold = str(cases[prompt_id]["answer"]).rpartition("####")[2]
            correct = str(record["answer"]).strip().lower() == gold.strip().lower()
            yield Row(prompt_id, cases[prompt_id]["question"], system, response, {"correct": correct})


def llm_drift(source: Source, answer_pattern: str) -> Iterator[Row]:
    """The last answer in the format that the prompt asks for counts, or else a bare yes or no."""
    (path,) = source.paths()
    for record in source.csv(path):
        prompt, system, response = record["query"], record["model"].split("/")[1], record["answer"]
        answers = re.findall(answer_pattern, response.lower()) or re.findall(r"^(yes|no)\.?$", response.lower().strip())
        yield Row(
            short_hash(prompt), prompt, system, response, {"correct": answers[-1:] == [drift_gold(record).lower()]}
        )


def drift_gold(record: dict[str, str]) -> str:
    return re.findall(r"(?i)\d+|yes|no", record["ref_answer"])[0]


def temperatures(source: Source) -> Iterator[Row]:
    """The answer that the source read from each sample lies in a second file, with the question."""
    for system, path in source.by_system(r"responses/.+ - (temp-.+)\.csv"):
        cases = {case["Problem ID"]: case for case in source.csv(path.replace("responses", "details"))}
        for record in source.csv(path):
            if case := cases.get(record["Problem ID"]):
                prompt_id = f"{record['Exam Name']}-{record['Problem ID']}"
                correct = case[f"Answer {int(record['Response ID']) + 1}"] == case["Correct Answer"]
                yield Row(prompt_id, case["Problem"], system, record["Text"], {"correct": correct})


def few_shot_emotions(source: Source) -> Iterator[Row]:
    """Each system is a column. A cell holds its reply, or a Python dict with the reply as its content."""
    for path in source.paths():
        for record in source.csv(path):
            text, gold = record["Text"], record["Emotion"]
            for column, cell in record.items():
                if "/shots-" in column and cell:
                    system = re.sub(r"\([\d.]+\)$|_16k", "", column)
                    response = (ast.literal_eval(cell)["content"] or "") if cell.startswith("{'content'") else cell
                    label = re.search(r'"sentiment"\s*:\s*"([^"]*)"', response)
                    correct = label is not None and label[1].strip().lower() == gold.lower()
                    yield Row(short_hash(text), f"Name the emotion: {text}", system, response, {"correct": correct})
