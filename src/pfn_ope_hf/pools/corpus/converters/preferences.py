"""Verdicts on which of two responses is better."""

import json
from collections.abc import Iterator

import pandas as pd

from ..rows import Preference, short_hash
from .instructions import commongen_prompt
from .source import Source

TULU_PREFERENCES = {"a": 1.0, "t": 0.5, "b": 0.0}  # by the first letter of a verdict, such as a-is-slightly-better
CHERRY_QUESTIONS = {
    "koala": "prompt",
    "lima": "conversations",
    "sinstruct": "instruction",
    "vicuna": "text",
    "wizardlm": "Instruction",
}


def tulu(source: Source) -> Iterator[Preference]:
    """Each annotator's last verdict on each comparison."""
    (file,) = source.files.values()
    table = pd.read_excel(file, keep_default_na=False).sort_values("timestamp", kind="stable")
    for row in table.drop_duplicates(["instance_index", "evaluator"], keep="last").to_dict("records"):
        sides = (str(row[f"{field}_{side}"]) for side in "ab" for field in ("model", "completion"))
        yield short_hash(row["prompt"]), row["prompt"], *sides, TULU_PREFERENCES[row["preference"][0]]


def cherry(source: Source) -> Iterator[Preference]:
    """The judge marked both responses, in each order. A mark below 0 is one that could not be read."""
    inputs = [case["instances"][0]["input"] for case in source.json_lines(*source.paths("*/test_data/*"))]
    seen = set()
    for benchmark, path in source.by_system(r"(\w+)_wrap_reviews"):
        for place, row in enumerate(source.json(path)["data"]):
            prompt = (
                f"{row[CHERRY_QUESTIONS[benchmark]]}\n\n{inputs[place] if benchmark == 'sinstruct' else ''}".strip()
            )
            cherry, alpaca = ("cherry_alpaca_5_percent", row["Answer1"]), ("alpaca", row["Answer2"])
            for marks, first, second in (("scores", cherry, alpaca), ("scores_reverse", alpaca, cherry)):
                a, b = json.loads(row[marks])
                if min(a, b) >= 0 and (prompt, marks) not in seen:
                    seen.add((prompt, marks))
                    yield f"{benchmark}-{short_hash(prompt)}", prompt, *first, *second, 0.5 if a == b else float(a > b)


def commongen(source: Source) -> Iterator[Preference]:
    """Only the comparisons with each prompt's first human sentence, so that each system has one response."""
    records = [record for path in source.paths() for record in source.json(path)]
    first = {record["id"]: record["ref_index"] for record in sorted(records, key=lambda record: -record["ref_index"])}
    for record in records:
        a, b = record["assignment"]["A"], record["assignment"]["B"]
        said = {"human": record["human_ref"]["ref"], record["generator"]: record["model_output"][0]}
        preference = {a: 1.0, "tie": 0.5, b: 0.0}.get(record["winner"])
        if record["ref_index"] == first[record["id"]] and preference is not None:
            yield record["id"], commongen_prompt(record), a, said[a], b, said[b], preference
