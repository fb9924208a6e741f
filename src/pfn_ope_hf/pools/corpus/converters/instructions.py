"""Writing under constraints."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from ..rows import Row, short_hash
from .source import Source
from .verdicts import join_verdicts


def mifeval(source: Source) -> Iterator[Row]:
    for system, path in source.by_system(r"_input_response_data_(.+)/eval_results_strict"):
        loosely_checked = source.json_lines(path.replace("_strict", "_loose"))
        for strict, loose in zip(source.json_lines(path), loosely_checked, strict=True):
            rewards = {
                "followed": fmean(strict["follow_instruction_list"]),
                "all_followed": strict["follow_all_instructions"],
                "followed_loose": fmean(loose["follow_instruction_list"]),
            }
            yield Row(short_hash(strict["prompt"]), strict["prompt"], system, strict["response"] or "", rewards)


def commongen(source: Source) -> list[Row]:
    """The source has a record for each comparison of a response with a person's sentence."""
    verdicts = []
    for system, path in source.by_system(r"eval_outputs/(.+)\.eval_result"):
        for record in source.json(path):
            win = {"human": 0.0, "tie": 0.5, record["generator"]: 1.0}.get(record["winner"])
            verdicts.append(
                Row(record["id"], commongen_prompt(record), system, record["model_output"][0], {"win": win})
            )
    return join_verdicts(verdicts)


def commongen_prompt(record: dict[str, Any]) -> str:
    return f"Write one everyday sentence with: {', '.join(record['concept_set'])}"
