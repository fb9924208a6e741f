"""How like its prompt's reference answers each response is. No reward is read.

Shapes: n prompts, S systems, R references of a prompt.
"""

import numpy as np
from numpy.typing import NDArray

from .likeness import ECHO_SHARPNESS, LIKENESS, Style, likeness, overlap
from .table import Records, Table, take
from .texts import SETS, SURFACE

OF_LIKENESS = tuple(name for name in LIKENESS if name not in ("opening", "shape", "word_order"))
MEASURES = (*OF_LIKENESS, "words_recall", "contains", "equals", "length")
ROWS_AT_ONCE = 512


def reference_likeness(table: Table) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """[n, S, MEASURES], from -1 to 1, each by the reference that is nearest in it; and [n, S], where there is one."""
    assert table.references is not None
    exists = table.references["surface"][..., SURFACE.index("empty")] == 0  # [n, R]
    is_known = exists.any(1)[:, None] & table.has_text
    found = np.zeros((*is_known.shape, len(MEASURES)), np.float32)
    if not is_known.any():
        return found, is_known
    usual = table.references["embedding"][exists].mean(0)
    own_usual = [
        table.records["embedding"][own[has]].mean(0) if has.any() else usual
        for own, has in zip(table.responses.T, table.has_text.T, strict=True)
    ]
    embeddings = np.array([*own_usual, *[usual] * exists.shape[1]], np.float32)
    style = Style(embeddings, np.zeros((len(embeddings), *table.records["sets"].shape[1:]), np.uint64))
    for rows in (slice(start, start + ROWS_AT_ONCE) for start in range(0, len(found), ROWS_AT_ONCE)):
        texts = take(table.records, table.prompts[rows]), take(table.records, table.responses[rows])
        found[rows] = np.where(exists[rows, None, :, None], _measure(*texts, table.references[rows], style), -1).max(2)
    return found * is_known[..., None], is_known


def _measure(prompts: Records, responses: Records, references: Records, style: Style) -> NDArray[np.float32]:
    """[n, S, R, MEASURES]"""
    (n, systems), as_bytes = responses.shape, f"V{responses.itemsize}"
    together = np.hstack([responses.view(as_bytes), references.view(as_bytes)]).view(responses.dtype)
    columns = np.broadcast_to(np.arange(systems, together.shape[1]), (n, references.shape[1]))
    alike = likeness(prompts, together, columns, style)[:, :systems][..., list(map(LIKENESS.index, OF_LIKENESS))]

    own, theirs = responses[:, :, None], references[:, None]
    words = overlap(*(side["sets"][..., SETS.index("words"), :] for side in (own, theirs)))
    characters = overlap(own["characters"], theirs["characters"])
    log_length_ratio = np.subtract(*(side["surface"][..., SURFACE.index("characters")] for side in (own, theirs)))
    shares = [
        words.recall,
        characters.recall**ECHO_SHARPNESS,
        characters.dice**ECHO_SHARPNESS,
        np.exp(-np.abs(log_length_ratio)),
    ]
    return np.concatenate([alike, 2 * np.stack(shares, -1) - 1], -1)
