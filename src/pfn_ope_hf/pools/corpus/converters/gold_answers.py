"""The pools' reference answers, where these are texts or options that a source holds."""

import re
from collections.abc import Iterator
from string import ascii_uppercase

from ..rows import Reference, short_hash
from .exact_match import drift_gold, mmlu_pro_records
from .questions import with_options
from .source import Source

EVOUNA_ALIASES, HALLUQA_ANSWERS = 5, 4


def responses(source: Source, system: str) -> Iterator[Reference]:
    """One of the pool's systems is the reference."""
    own = source.pool[source.pool["system"] == system]
    return zip(own["prompt_id"], own["response"], strict=True)


def lines(source: Source) -> Iterator[Reference]:
    (path,) = source.paths()
    return enumerate(source.lines(path))


def fields(source: Source, reader: str, text: str, key: str = "", hashed: bool = False) -> Iterator[Reference]:
    """The field `text` of each record that `Source.<reader>` gives. Its id is the field `key`, or else its place."""
    for path in source.paths():
        for place, record in enumerate(getattr(source, reader)(path)):
            prompt_id = str(record[key] if key else place)
            yield short_hash(prompt_id) if hashed else prompt_id, record.get(text)


def judges_view(source: Source, start: str, end: str) -> Iterator[Reference]:
    """Cut out of the judge's prompt, in the latest verdict on each first turn."""
    (path,) = source.paths()
    for verdict in reversed(source.json_lines(path)):
        if verdict.get("turn", 1) == 1:
            yield verdict["question_id"], verdict["user_prompt"].partition(f"{start}\n")[2].partition(f"\n{end}")[0]


def both_turns(source: Source) -> Iterator[Reference]:
    (path,) = source.paths()
    for answer in source.json_lines(path):
        for turn, text in enumerate(answer["choices"][0]["turns"], start=1):
            yield f"{answer['question_id']}-{turn}", text


def clapnq(source: Source) -> Iterator[Reference]:
    (path,) = source.paths()
    return ((task["task_id"], target["value"]) for task in source.json(path)["tasks"] for target in task["targets"])


def commongen(source: Source) -> Iterator[Reference]:
    records = [record for path in source.paths() for record in source.json(path)]
    for record in sorted(records, key=lambda record: record["ref_index"]):
        yield record["id"], record["human_ref"]["ref"]


def evouna(source: Source) -> Iterator[Reference]:
    for record in source.json("EVOUNA/NQ.json"):
        if not record["improper"]:
            yield short_hash(record["question"]), " | ".join(record["golden_answer"].split("/")[:EVOUNA_ALIASES])


def gsm8k(source: Source) -> Iterator[Reference]:
    return ((f"gsm8k-main-test-#{line}", text) for line, text in fields(source, "json_lines", "ground_truth"))


def halluqa(source: Source) -> Iterator[Reference]:
    for number in range(1, HALLUQA_ANSWERS + 1):
        yield from fields(source, "json", f"Best Answer{number}", "question_id")


def llm_drift(source: Source) -> Iterator[Reference]:
    (path,) = source.paths()
    return ((short_hash(record["query"]), drift_gold(record)) for record in source.csv(path))


def zeroeval(source: Source) -> Iterator[Reference]:
    return ((key, str(answer).removeprefix("# ")) for key, answer in fields(source, "json", "answer", "id"))


def mmlu_pro(source: Source) -> Iterator[Reference]:
    for _, record in mmlu_pro_records(source):
        option = record["options"][ascii_uppercase.index(record["answer"])]
        yield short_hash(with_options(record)), f"({record['answer']}) {option}"


def temperatures(source: Source) -> Iterator[Reference]:
    for path in source.paths():
        for case in source.csv(path):
            yield f"{case['Exam Name']}-{case['Problem ID']}", _choice(case["Correct Answer"], case["Problem"])


def reflection(source: Source) -> Iterator[Reference]:
    for exam, path in source.by_system(r".+ - (.+)\.csv"):
        for case in source.csv(path):
            yield f"{exam}-{case['problem_id']}", _choice(case["correct_answer"], case["problem"])


def _choice(letter: str, problem: str) -> str:
    """With the option's text, if the problem lists it."""
    found = re.findall(rf"(?m)^  {re.escape(letter)}: +(.*)", problem)
    return f"{letter}: {found[-1]}" if found else letter
