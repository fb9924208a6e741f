"""Summaries, dialogue turns, captions and other short texts. A reward is the mean of people's ratings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import PurePosixPath
from statistics import fmean

from ..rows import Row, short_hash
from .source import Source

NEWSROOM_SYSTEMS = ("abstractive", "fragments", "lede3", "pointer_c", "pointer_n", "pointer_s", "textrank")
WEBNLG_ASPECTS = ("Correctness", "DataCoverage", "Relevance", "Fluency", "TextStructure")
CONALA_SYSTEMS = ("baseline", "tranx-annot", "best-tranx", "best-tranx-rerank", "codex")
CLAPNQ_ASPECTS = ("faithfulness", "answer_relevance", "fluency")
TUTOR_ASPECTS = ("Providing_Guidance", "Mistake_Identification", "Mistake_Location", "Actionability")
TUTOR_GRADES = {"Yes": 1.0, "To some extent": 0.5, "No": 0.0}
SUMMEVAL_ASPECTS = ("relevance", "coherence", "consistency", "fluency")


def summeval(source: Source) -> Iterator[Row]:
    for path in source.paths():
        for record in source.json_lines(path):
            experts = _means(record["expert_annotations"], SUMMEVAL_ASPECTS)
            crowd = _means(record["turker_annotations"], SUMMEVAL_ASPECTS)
            rewards = experts | {f"crowd_{aspect}": mean for aspect, mean in crowd.items()}
            yield Row(record["id"], record["text"], record["model_id"], record["decoded"], rewards)


def newsroom(source: Source) -> Iterator[Row]:
    """This copy names no system, but lists each article's summaries in the order of the systems' names."""
    records = source.json("data/newsroom/newsroom.json")["instances"]
    for record, system in zip(records, cycle(NEWSROOM_SYSTEMS)):
        summary, article = record["instance"].removeprefix("### Generated Summary").split("### Source Article")
        ratings = record["annotations"]
        rewards = {aspect.lower(): fmean(ratings[aspect]["individual_human_scores"]) for aspect in ratings}
        yield Row(short_hash(article.strip()), article.strip(), system, summary.strip(), rewards)


def topical_chat(source: Source) -> Iterator[Row]:
    for record in source.json("reproduce/data/dialogue/topical_chat.json"):
        prompt = f"Fact: {record['context'].strip()}\n\nDialogue:\n{record['source'].strip()}"
        yield Row(short_hash(prompt), prompt, record["system_id"], record["system_output"].strip(), record["scores"])


def simpeval(source: Source) -> Iterator[Row]:
    for record in source.csv("data/simpeval_past.csv"):
        ratings = [float(cell) for column, cell in record.items() if re.fullmatch(r"rating_\d", column)]
        response = record["processed_generation"]
        yield Row(record["original_id"], record["original"], record["system"], response, {"overall": fmean(ratings)})


def webnlg(source: Source) -> Iterator[Row]:
    """A sample's id is its line in each submission."""
    tables = source.json("evaluation/human-evaluation/amt-scripts/data/en/tables/tables_xml.json")
    for path in source.paths("submissions/*"):
        system, outputs = PurePosixPath(path).parent.name, source.lines(path)
        rated = source.json(f"evaluation/human-evaluation/results/en/{system}/primary.json")
        for line, by_worker in rated.items():
            if by_worker:
                rewards = _means(list(by_worker.values()), WEBNLG_ASPECTS)
                yield Row(line, _triples(tables[line]), system, outputs[int(line) - 1].strip(), rewards)


def conala(source: Source) -> Iterator[Row]:
    for place, record in enumerate(source.json("data/to-grade/conala/conala-aggregated-grades.json")):
        for system in CONALA_SYSTEMS:
            yield Row(str(place), record["intent"], system, record[system], {"useful": record[f"grade-{system}"]})


def captions(source: Source) -> Iterator[Row]:
    """An image's reference captions stand in for it."""
    images = source.json_lines("mscoco/mscoco_references.json")
    prompts = {image["seg_id"]: " ".join(image["refs"]) for image in images}
    for record in source.json_lines("mscoco/mscoco_THumB-1.0.jsonl"):
        rewards = {"total": record["human_score"], "precision": record["P"], "recall": record["R"]}
        yield Row(str(record["seg_id"]), prompts[record["seg_id"]], record["SYS"], record["hyp"], rewards)


def gmeg(source: Source) -> Iterator[Row]:
    prompts, ratings = source.lines("data/test/wiki/source"), source.csv("data/test/wiki-segment-scores.csv")
    for system, path in source.by_system(r"/wiki/(.+)"):
        for line, response in enumerate(source.lines(path)):
            yield Row(str(line), prompts[line], system, response, {"rating": float(ratings[line][system] or "nan")})


def tutors(source: Source) -> Iterator[Row]:
    """Only a few dialogues have a reply of the novice, who is left out."""
    for case in source.json("BEA_Shared_Task_2025_Datasets/mrbench_v3_devset.json"):
        prompt = case["conversation_history"]
        for system, reply in case["tutor_responses"].items():
            if system != "Novice":
                grades = {aspect.lower(): TUTOR_GRADES[reply["annotation"][aspect]] for aspect in TUTOR_ASPECTS}
                rewards = {"mean": fmean(grades.values()), **grades}
                yield Row(short_hash(prompt), prompt, system, reply["response"], rewards)


def clapnq(source: Source) -> Iterator[Row]:
    study = source.json("data/RAG Model Performance.json")
    tasks = {task["task_id"]: task["input"] + task["contexts"] for task in study["tasks"]}
    for record in study["results"]:
        prompt, votes = "\n\n".join(part["text"] for part in tasks[record["task_id"]]), record["scores"]
        rewards = {aspect: fmean(float(vote["value"]) for vote in votes[aspect].values()) for aspect in CLAPNQ_ASPECTS}
        yield Row(record["task_id"], prompt, record["model_id"], record["output"][0]["content"], rewards)


def _triples(html_table: str) -> str:
    """A line for each triple: subject | predicate | object."""
    cells = re.findall(r"<td[^>]*>(.*?)</td>", html_table)
    return "\n".join(" | ".join(cells[start : start + 3]) for start in range(0, len(cells), 3))


def _means(raters: Sequence[Mapping[str, float]], aspects: Sequence[str]) -> dict[str, float]:
    return {aspect.lower(): fmean(rater[aspect] for rater in raters) for aspect in aspects}
