"""Translations from the WMT shared tasks, rated by people."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from ..rows import Row, short_hash
from .source import Source

# The weights of MQM (Multidimensional Quality Metrics), as the source's README gives them.
PENALTIES = {"Major": 5.0, "Minor": 1.0, "No-error": 0.0}
MINOR_PUNCTUATION_PENALTY = 0.1
CATEGORIES = {"mqm": "", "accuracy": "Accuracy", "fluency": "Fluency"}  # a reward -> how its categories start
BIOMEDICAL_PENALTIES = {"Neutral": 0, "Minor": 1, "Major": 5, "Critical": 10}
HIGHEST_BIOMEDICAL_PENALTY = 25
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


def biomedical(source: Source) -> Iterator[Row]:
    """The source has a record for each rater, and for each abstract that a sentence occurs in."""
    for system, path in source.by_system(r"([^/]+)\.json"):
        responses: dict[str, str] = {}
        scores = defaultdict(list)
        for record in source.json(path):
            penalty = sum(BIOMEDICAL_PENALTIES[error["severity"]] for error in record["target_errors"])
            responses.setdefault(record["source"], record["target"])
            scores[record["source"]].append(-min(penalty, HIGHEST_BIOMEDICAL_PENALTY))
        for prompt, response in responses.items():
            yield Row(short_hash(prompt), prompt, system, response, {"mqm": fmean(scores[prompt])})


def wmt23(source: Source, score_files: dict[str, str]) -> Iterator[Row]:
    """Each reward's file has a line for each system and segment, in the order of the segments."""
    scores: dict[str, dict[str, list[float | None]]] = defaultdict(lambda: defaultdict(list))
    for reward, name in score_files.items():
        (path,) = source.paths(f"*/{name}.seg.score")
        for system, score in map(str.split, source.lines(path)):
            scores[system][reward].append(None if score == "None" else float(score))
    (path,) = source.paths("*/sources/*")
    prompts = source.lines(path)
    for system, path in source.by_system(r"system-outputs/.+/(.+)\.txt"):
        for line, response in enumerate(source.lines(path)):
            rewards = {reward: given[line] for reward, given in scores[system].items()}
            yield Row(str(line), prompts[line], system, response, rewards)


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
