"""The features of a grid's texts. They read which cells are scored, and never a reward's value."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray

from .batching import Features
from .faults import ROW_FAULTS, row_faults
from .grid import Grid
from .likeness import LIKENESS, RELEVANCE, likeness, relevance
from .texts import SURFACE

TRAITS = (*SURFACE, *RELEVANCE)  # what is measured of a single response
FLAGS = (*ROW_FAULTS, "echo")  # the traits that mean the same in every domain
MEANING_DIMENSIONS = 32  # the leading ones of the embedding
MAX_NEIGHBOURS = 16  # scored responses to its prompt that a response is compared with, which keeps time linear
RELEVANCE_SCALE = 3  # brings shares to the scale of the surface measures
MOST_THREADS = 8
PAIRS_AT_ONCE = 8192  # keeps the intersections of their sets in the processor's cache


def text_features(grid: Grid) -> Features:
    n, systems = grid.rewards.shape
    neighbours = choose_neighbours(grid.scored)
    cell_weights = (grid.weights[:, None] * grid.present).astype(np.float32)
    usual = np.stack(
        [w @ one["embedding"] / (w.sum() + 1e-9) for w, one in zip(cell_weights.T, grid.responses, strict=True)]
    )
    usual_prompt = np.average(grid.prompts["embedding"], axis=0, weights=grid.weights.astype(np.float32))

    alike = np.empty((n, systems, neighbours.shape[1], len(LIKENESS)), np.float32)
    follows = np.empty((n, systems, len(RELEVANCE)), np.float32)
    step = max(PAIRS_AT_ONCE // (systems * neighbours.shape[1]), 1)

    def measure(start: int) -> None:
        rows = slice(start, start + step)
        alike[rows] = likeness(grid, rows, neighbours[rows], usual)
        follows[rows] = np.stack(list(relevance(grid, rows, usual, usual_prompt).values()), -1)

    if n <= step:
        measure(0)
    else:
        with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS)) as threads:  # numpy lets go of the lock
            list(threads.map(measure, range(0, n, step)))

    scored_share = (cell_weights * grid.scored / (cell_weights * grid.scored).sum()).ravel()

    def standardised(cells: NDArray[np.float32], least_deviation: float) -> tuple[NDArray[np.float32], ...]:
        """Centred on the scored cells; and that again in their standard deviations, with outliers clipped."""
        centred = cells - scored_share @ cells.reshape(n * systems, -1)
        variance = scored_share @ centred.reshape(n * systems, -1) ** 2
        return centred, np.clip(centred / np.sqrt(variance + least_deviation**2), -4, 4)

    surface = grid.field("surface")
    traits, standard_traits = standardised(np.dstack([surface, RELEVANCE_SCALE * follows]), 0.1)
    meaning = np.zeros((n, systems, MEANING_DIMENSIONS), np.float32)  # a narrower encoder leaves the rest at 0
    for column, records in enumerate(grid.responses):
        meaning[:, column, : usual.shape[1]] = records["embedding"][:, :MEANING_DIMENSIONS]
    faults = np.stack([row_faults(records) for records in grid.responses], 1)
    return {
        "likeness": alike,
        "neighbours": neighbours,
        "traits": np.arcsinh(traits),  # centred, on their own scales
        "standard_traits": standard_traits,  # as z-scores
        "meaning": standardised(meaning, 0.001)[1],
        "flags": np.dstack([faults, follows[..., RELEVANCE.index("echo")]]).astype(np.float32),
        "cell_weights": cell_weights,
    }


def choose_neighbours(scored: NDArray[np.bool_]) -> NDArray[np.int64]:
    """[n, M]: each row's scored columns, then -1. Past `MAX_NEIGHBOURS` the log stays, and the others take turns."""
    n, systems = scored.shape
    turn = (np.arange(systems) + MAX_NEIGHBOURS * np.arange(n)[:, None]) % systems
    turn[:, 0] = -1
    count = int(np.clip(scored.sum(1).max(), 1, MAX_NEIGHBOURS))
    columns = np.where(scored, turn, systems).argsort(1)[:, :count]
    return np.where(np.take_along_axis(scored, columns, 1), columns, -1)
