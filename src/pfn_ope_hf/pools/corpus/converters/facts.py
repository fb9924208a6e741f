"""Summaries in which people looked for each fact of a reference."""

import re
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from ..rows import Row
from .metrics import token_f1
from .source import Source

CLINICAL_DIALOGUES = 100
CLINICAL_COLUMNS = {"f1": "FactualF1", "precision": "FactualPrecision", "recall": "FactualRecall"}
REALSUMM_FACTS = 16  # at most, for one article


def clinical_notes(source: Source) -> Iterator[Row]:
    """The source names no system, but lists the notes of each in one block."""
    notes = source.csv("Correlation-Study/MTS-Dialog-Automatic-Summaries-ValidationSet.csv")
    scores = source.csv("Correlation-Study/MTS-Dialog-Manual-Scores4CorrelationStudy.csv")
    for place, note in enumerate(notes):
        block, dialogue = divmod(place, CLINICAL_DIALOGUES)
        rewards = {reward: float(scores[place][column]) for reward, column in CLINICAL_COLUMNS.items()}
        yield Row(str(dialogue), note["Dialogue"], f"model_{block + 1}", note["Automatic Summary"], rewards)


def realsumm(source: Source) -> Iterator[Row]:
    """The source has a record for each rater. A fact is present if most of them found it."""
    ratings = defaultdict(list)
    for system, path in source.by_system(r"_(abs|ext)_systems/(.+?)(?:_Batch_crowd_3)?\.csv", r"\1_\2"):
        for rating in source.csv(path):
            ratings[rating["Input.eventId"], system].append(rating)
    summaries = {key: raters[0]["Input.summary_text"] for key, raters in ratings.items()}
    articles = _articles(source, {key: text for (key, system), text in summaries.items() if system == "abs_t5_out_11B"})
    for (key, system), raters in ratings.items():
        facts = [n for n in range(1, REALSUMM_FACTS + 1) if raters[0][f"Input.statement_{n}"] not in ("BLANK", "")]
        present = [fmean(rater[f"Answer.S{n}Answer"] == "p" for rater in raters) > 0.5 for n in facts]
        yield Row(key, articles[key], system, summaries[key, system], {"recall": fmean(present)})


def _articles(source: Source, by_t5: dict[str, str]) -> dict[str, str]:
    """The ratings' ids name no line of the articles' file, so T5's summary of each article finds it."""
    articles, summaries = (
        [re.sub("</?t>", "", line).strip() for line in source.lines(f"selected_docs_for_human_eval/abs/{name}")]
        for name in ("ptr_generator/src.txt", "t5/out_11B.txt")
    )
    found = {}
    for key, rated in by_t5.items():
        overlaps = [token_f1(rated.lower().split(), summary.lower().split()) for summary in summaries]
        found[key] = articles[overlaps.index(max(overlaps))]
    return found
