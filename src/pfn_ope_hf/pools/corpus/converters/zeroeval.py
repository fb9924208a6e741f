"""ZeroEval's runs. They come without a verdict for each response, so each final answer is graded here."""

import json
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import PurePosixPath

from ..rows import Row
from .source import Source

DECIMAL = r"-?\d+(?:\.\d+)?"
# Tried in turn on a response that is not valid JSON: a quoted value, a bare value, a bare key.
ANSWER_PATTERNS = (r'"answer"\s*:\s*"([^"]*)"', r'"answer"\s*:\s*([^\s,]*)', r"answer\s*:\s*([^\s,]*)")
BOXED_PATTERN = r"\\boxed\{(\w+)\}"
ENDING = 30  # characters


def maths(source: Source) -> Iterator[Row]:
    return _graded(source, _same_number)


def program_outputs(source: Source) -> Iterator[Row]:
    return _graded(source, _same_output)


def _graded(source: Source, is_right: Callable[[str, str], bool]) -> Iterator[Row]:
    for path in source.paths():
        system = PurePosixPath(path).stem
        for record in source.json(path):
            response = record["output"][0]
            answer = _final_answer(response, system)
            correct = answer is not None and is_right(answer, str(record["answer"]))
            yield Row(str(record["id"]), record["chat_history"][0], system, response, {"correct": correct})


def _final_answer(response: str, system: str) -> str | None:
    """The prompt asks for a JSON object with the key "answer". As upstream, Llama 3.1 may end in a box instead."""
    try:
        from_first_brace = response[response.index("{") :].replace("\n", "")
        reply, _ = json.JSONDecoder().raw_decode(from_first_brace)
        return str(reply["answer"])
    except (ValueError, KeyError):
        patterns = list(ANSWER_PATTERNS)
    if "Llama-3.1" in system and "boxed" in response[-ENDING:]:
        patterns.append(BOXED_PATTERN)
    for pattern in patterns:
        if found := re.search(pattern, response):
            return found[1]
    return None


def _same_output(answer: str, truth: str) -> bool:
    quotes = "'\""
    return answer.strip(quotes).replace("\n", "\\n") == truth.strip(quotes)


def _same_number(answer: str, truth: str) -> bool:
    number = _read_number(answer)
    return number is not None and number == _read_number(truth)


def _read_number(text: str) -> float | None:
    """The value of a fraction such as 3/4, or else the first number in the text."""
    text = text.replace("$", "").replace(",", "").strip()
    if fraction := re.fullmatch(rf"({DECIMAL})\s*/\s*([1-9]\d*)", text):
        return float(Fraction(fraction[1]) / int(fraction[2]))
    first = re.search(DECIMAL, text)
    return float(first[0]) if first else None
