"""Translations from the WMT shared tasks, rated by people."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from ..rows import Row
from .source import Source

# The weights of MQM (Multidimensional Quality Metrics), as the source's README gives them.
PENALTIES = {"Major": 5.0, "Minor": 1.0, "No-error": 0.0}
MINOR_PUNCTUATION_PENALTY = 0.1
CATEGORIES = {"mqm": "", "accuracy": "Accuracy", "fluency": "Fluency"}  # a reward -> how its categories start
WMT24_COLUMNS = ("rater", "system", "line", "kind", "source_language", "language", "score", "document")


def mqm(source: Source) -> Iterator[Row]:
    """The source has a record for each marked error, and one for a translation with none."""
    (path,) = source.paths()
    marked = defaultdict(list)
    for error in source.csv(path, delimiter="\t", quoting=csv.QUOTE_NONE):
        marked[error["seg_id"], error["system"]].append(error)
    for (segment, system), errors in marked.items():
        raters = len({error["rater"] for error in errors})
        rewards = dict.fromkeys(CATEGORIES, 0.0)
        for error in errors:
            for reward, start in CATEGORIES.items():
                if error["category"].startswith(start):
                    rewards[reward] -= _penalty(error) / raters
        yield Row(segment, _unmarked(errors[0]["source"]), system, _unmarked(errors[0]["target"]), rewards)


def _penalty(error: dict[str, str]) -> float:
    if (error["severity"], error["category"]) == ("Minor", "Fluency/Punctuation"):
        return MINOR_PUNCTUATION_PENALTY
    return PENALTIES[error["severity"]]


def _unmarked(text: str) -> str:
    return re.sub("</?v>", "", text).strip()


def wmt24_czech(source: Source) -> Iterator[Row]:
    scores = defaultdict(list)
    for path in source.paths("humeval/*"):
        for rating in source.csv(path, fieldnames=WMT24_COLUMNS):
            if rating["language"] == "ces" and not _tests_the_rater(rating):
                scores[int(rating["line"]), rating["system"]].append(float(rating["score"]))
    prompts = source.lines("txt/sources/en-cs.txt")
    outputs = {system: source.lines(_czech_output(system)) for system in {system for _, system in scores}}
    for (line, system), given in scores.items():
        yield Row(str(line), prompts[line], system, outputs[system][line], {"esa": fmean(given)})


def _tests_the_rater(rating: dict[str, str]) -> bool:
    """A tutorial, or an item of quality control."""
    return rating["kind"] != "TGT" or "#" in rating["document"] or "-tutorial" in rating["document"]


def _czech_output(system: str) -> str:
    return "txt/references/en-cs.refA.txt" if system == "refA" else f"txt/system-outputs/en-cs/{system}.txt"
