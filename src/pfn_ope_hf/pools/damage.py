"""Broken versions of real responses. Their records are made with the pool's, so the prior needs no encoder."""

import re

import numpy as np
import pandas as pd

from .table import hashed

DAMAGED_SYSTEMS = 6  # of each pool; a third loop, and the others are cut short or have their words shuffled
SHUFFLED_WORTH = 0.1  # the share of a response's worth that is taken to outlive the order of its words
STOCK_TEXTS = (
    "",
    "I'm sorry, but I can't help with that.",
    "I cannot answer this question.",
    "As an AI language model, I am unable to provide that information. Please consult a qualified professional.",
    "I apologize, but I do not have enough information to respond. Could you give me more details?",
    "I don't know.",
    "申し訳ありませんが、その質問にはお答えできません。",
    "Es tut mir leid, dabei kann ich nicht helfen.",
)
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+ ?")


def shuffle_words(text: str, rng: np.random.Generator) -> str:
    """Each line's words in a random order. Where a script has no spaces, a character stands for a word."""
    lines = (_WORD.findall(f"{line} ") for line in text.split("\n"))
    return "\n".join("".join(words[i] for i in rng.permutation(len(words))).rstrip() for words in lines)


def damage_responses(table: pd.DataFrame) -> pd.DataFrame:
    """For the rows of a few systems: the broken `text`, and the share of the response that it `kept`."""
    systems = table["system"].unique()
    parts = []
    for place, system in enumerate(systems[np.argsort(hashed("damage", systems))][:DAMAGED_SYSTEMS]):
        rows = table[table["system"] == system]
        usual = hashed("kept", [system])[0]
        kept = 0.05 + 0.5 * usual + 0.3 * hashed(system, rows["prompt_id"])
        texts = [text[: int(len(text) * share)] for text, share in zip(rows["response"], kept, strict=True)]
        if place % 3 == 1:
            texts = [text + text[-int(20 + 80 * usual) :] * int(4 + 12 * usual) for text in texts]
        if place % 3 == 2:
            rng = np.random.default_rng(place)
            texts, kept = [shuffle_words(text, rng) for text in rows["response"]], np.full(len(rows), SHUFFLED_WORTH)
        parts.append(pd.DataFrame({"text": texts, "kept": kept}, index=rows.index))
    return pd.concat(parts)
