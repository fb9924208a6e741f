"""Changes of form that leave the reward as it was.

A few dozen pools show a few dozen ways for two systems to differ in style. Without these tasks, the network reads
any other way as one of those, and predicts a large gap that is not there.
"""

import numpy as np
from numpy.random import Generator

from ..modeling.answers import ANSWER_KINDS
from ..modeling.table import Records, Table
from ..modeling.texts import SURFACE

_GROWS = {"characters": 1, "words": 1, "lines": 0.3, "numbers": 0.25, "repeated_words": 0.35, "compressible": 0.15}
GROWTH = np.array([_GROWS.get(name, 0) for name in SURFACE])  # how each feature moves with log length
FLAGS = [SURFACE.index(name) for name in ("code", "unfinished", "unbalanced", "starts_lower", "debris")]
FIXED = [SURFACE.index(name) for name in ("empty", "refusal")]
OF_CONTENT = np.isin(ANSWER_KINDS, ("stated", "number", "unit", "verdict"))  # answers that another style may still give


def restyle(table: Table, system: int, rng: Generator) -> None:
    """Make a system's texts, in place, longer or shorter, otherwise formatted and otherwise worded."""
    places = table.responses[table.present[:, system], system]
    records, growth = table.records[places], rng.normal(0, 1.0)
    _reformat(records, growth, rng)
    _reword(records, growth, rng)
    table.records[places] = records


def _reformat(records: Records, growth: float, rng: Generator) -> None:
    surface, rows = records["surface"], len(records)
    shift = growth * GROWTH + rng.normal(0, 0.4, len(SURFACE)) * (rng.random(len(SURFACE)) < 0.3)
    shift[FLAGS + FIXED] = 0
    surface[:] = np.maximum(surface + shift * rng.normal(1, rng.uniform(0, 0.6), (rows, 1)), np.minimum(surface, 0))
    for flag in FLAGS:
        if rng.random() < 0.25:
            surface[:, flag] = rng.random(rows) < rng.beta(0.3, 0.3)


def _reword(records: Records, growth: float, rng: Generator) -> None:
    embedding = records["embedding"]
    embedding += rng.uniform(0, 0.8) * rng.normal(size=embedding.shape[1]) / np.sqrt(embedding.shape[1])
    embedding += rng.uniform(0, 0.6) * rng.permutation(embedding)
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True) + 1e-9

    losses, gains = (round(max(change, 0) + 1.2 * rng.random()) for change in (-growth, growth))
    for name in ("sets", "reversed_pairs", "characters", "opening", "ending", "shape"):
        bits = records[name]
        fill = bits.copy()
        for _ in range(losses + 2 * (name in ("opening", "ending", "shape") and rng.random() < 0.6)):
            bits &= rng.integers(2**64, size=bits.shape[1:], dtype=np.uint64)  # half of the members are lost
        for _ in range(gains):
            bits |= np.roll(fill, rng.integers(1, bits.shape[-1]), axis=-1)

    answers = records["answers"]
    is_changed = np.where(OF_CONTENT, rng.random() < 0.4, rng.random(len(ANSWER_KINDS)) < 0.8)
    is_lost = is_changed & OF_CONTENT & (rng.random(len(ANSWER_KINDS)) < 0.6)
    answers[:] = (answers + (answers != 0) * is_changed) * ~is_lost
    records["digest"] += np.uint64(rng.integers(2**60))
