"""What the network reads of a table's texts and signals. It depends on which cells are scored, and on no reward.

Shapes: n prompts, S systems, M neighbours of each response.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .answers import ANSWER_KINDS
from .likeness import LIKENESS, RARITY, RELEVANCE, Style, likeness, rarity, relevance
from .references import reference_likeness
from .table import LOG, NO_RESPONSE, Floats, Indices, Records, Table, take
from .texts import SURFACE, surface_columns

Features = dict[str, NDArray[Any]]

TRAITS = (*SURFACE, "states_answer", *RELEVANCE, *RARITY)  # what is measured of one response
FAULTS = ("empty", "refusing", "looping")
FLAGS = (*FAULTS, "echo")  # the traits that mean the same in every domain
MEANING_DIMENSIONS = 16  # the leading ones of the embedding
MAX_NEIGHBOURS = 12  # that a response is compared with, which keeps time linear in the systems
STYLE_ROWS, FEWEST_FOR_STYLE = 128, 4  # rows that show a system's style; responses that must hold one of its habits
SHARE_GAIN = 3  # brings shares to the scale of the surface measures
LARGEST_Z, LARGEST_SIGNAL_Z = 4, 10
LEAST_TRAIT_DEVIATION, LEAST_MEANING_DEVIATION = 0.1, 0.001  # so that a nearly constant measure is not blown up
SHORT_REFUSAL_BYTES = 250  # a longer response that starts with an apology often goes on to answer
# A response loops if its `repeated_pairs`, which runs from 0 to 3, passes a limit that grows with the log of its words.
LOOP_BASE, LOOP_GROWTH, LOOP_LIMITS = 0.4, 0.27, (1.3, 2.5)
PAIRS_AT_ONCE = 8192  # keeps the intersections of their sets in the processor's cache
MOST_THREADS = 8


class Widths(NamedTuple):
    traits: int
    z_scores: int
    likeness: int


def feature_widths(tokens: str, dimensions: int) -> Widths:
    if tokens == "embeddings":
        return Widths(2 * dimensions, 1 + MEANING_DIMENSIONS, 1)
    return Widths(len(TRAITS), len(TRAITS) + MEANING_DIMENSIONS, len(LIKENESS))


def text_features(table: Table, tokens: str) -> Features:
    """`tokens` is "features", or "embeddings" for the paper's: a prompt's embedding beside the response's."""
    neighbours = choose_neighbours(table)
    found = _embeddings(table, neighbours) if tokens == "embeddings" else _measures_of_texts(table, neighbours)
    return {name: array.astype(np.float32, copy=False) for name, array in found.items()} | {"neighbours": neighbours}


def choose_neighbours(table: Table) -> Indices:
    """[n, M]: columns, the scored ones first. Past `MAX_NEIGHBOURS` the log stays, and the others take turns."""
    systems = table.rewards.shape[1]
    turn = (np.arange(systems) + (_row_hashes(table) % systems).astype(int)[:, None]) % systems
    turn[:, LOG] = -1
    return (turn - 2 * systems * (table.present.astype(int) + table.scored)).argsort(1)[:, :MAX_NEIGHBOURS]


def find_faults(records: Records) -> NDArray[np.bool_]:
    """[..., FAULTS]. The surface measures `characters` and `words` are logarithms."""
    column = surface_columns(records)
    refusing = (column["refusal"] > 0) & (column["characters"] < np.log(SHORT_REFUSAL_BYTES))
    looping = column["repeated_pairs"] > np.clip(LOOP_BASE + LOOP_GROWTH * column["words"], *LOOP_LIMITS)
    return np.stack([column["empty"] > 0, refusing, looping], -1)


def signal_features(table: Table) -> Features:
    """Each signal as z-scores, with 0 where it is unknown."""
    z_scores = np.zeros(table.signals.shape, np.float32)
    for place in range(table.signals.shape[-1]):
        z_scores[..., place] = _signal_z_scores(np.where(table.present, table.signals[..., place], np.nan))
    return {"signals": z_scores, "has_signals": ~np.isnan(table.signals) & z_scores.any((0, 1))}


def _signal_z_scores(signal: Floats) -> Floats | float:
    if not len(known := signal[~np.isnan(signal)]) or np.ptp(known) <= 1e-12 * np.abs(known).max():
        return 0.0
    low, high = np.quantile(known, [0.02, 0.98])
    if reach := high - low:  # one wild score must not set the scale
        signal = np.clip(signal, low - reach, high + reach)
    signal = (signal - np.nanmean(signal)) / (np.nanmax(signal) - np.nanmin(signal))
    return np.nan_to_num(np.clip(signal / np.nanstd(signal), -LARGEST_SIGNAL_Z, LARGEST_SIGNAL_Z))


def reference_features(table: Table) -> Features:
    """A table without references has no measures of them."""
    if table.references is None:
        return {
            "reference_likeness": np.zeros((*table.rewards.shape, 0), np.float32),
            "has_reference": np.zeros_like(table.present),
        }
    return dict(zip(("reference_likeness", "has_reference"), reference_likeness(table), strict=True))


def _measures_of_texts(table: Table, neighbours: Indices) -> Features:
    """All are 0 for a cell without a text, and for each pair that it is in."""
    if table.lacks_text is None:
        return _measures(table, neighbours)
    has_text, widths = table.has_text, feature_widths("features", 0)
    if not has_text.any():
        shapes = {"traits": [widths.traits], "z_scores": [widths.z_scores], "flags": [len(FLAGS)]}
        shapes["likeness"] = [neighbours.shape[1], widths.likeness]
        return {name: np.zeros((*has_text.shape, *shape), np.float32) for name, shape in shapes.items()}
    found = _measures(replace(table, responses=np.where(has_text, table.responses, NO_RESPONSE)), neighbours)
    found["flags"] *= has_text[..., None]
    found["likeness"] *= (has_text[..., None] & np.take_along_axis(has_text, neighbours, 1)[:, None])[..., None]
    return found


def _measures(table: Table, neighbours: Indices) -> Features:
    (n, systems), present = table.responses.shape, table.present
    style, usual_prompt = _style(table), table.share.astype(np.float32) @ table.records["embedding"][table.prompts]
    alike = np.empty((n, systems, neighbours.shape[1], len(LIKENESS)), np.float32)
    traits, flags = np.empty((n, systems, len(TRAITS)), np.float32), np.empty((n, systems, len(FLAGS)), np.float32)
    meaning = np.zeros((n, systems, MEANING_DIMENSIONS), np.float32)  # a narrower encoder leaves the rest at 0
    step = max(PAIRS_AT_ONCE // (systems * neighbours.shape[1]), 1)

    def measure(start: int) -> None:
        rows = slice(start, start + step)
        prompts, responses = take(table.records, table.prompts[rows]), take(table.records, table.responses[rows])
        alike[rows] = likeness(prompts, responses, neighbours[rows], style)
        shares = relevance(prompts, responses, style, usual_prompt) | rarity(responses, present[rows])
        states_answer = responses["answers"][..., ANSWER_KINDS.index("stated")] != 0
        traits[rows] = np.dstack([responses["surface"], states_answer, SHARE_GAIN * np.dstack(list(shares.values()))])
        flags[rows] = np.dstack([find_faults(responses), shares["echo"]])
        meaning[rows, :, : len(usual_prompt)] = responses["embedding"][..., :MEANING_DIMENSIONS]

    if n <= step or torch.get_num_threads() == 1:
        list(map(measure, range(0, n, step)))
    else:
        with ThreadPoolExecutor(min(torch.get_num_threads(), MOST_THREADS)) as threads:  # numpy lets go of the lock
            list(threads.map(measure, range(0, n, step)))

    traits, meaning = _centred(table, traits), _centred(table, meaning)
    z_scores = [_z_scores(table, traits, LEAST_TRAIT_DEVIATION), _z_scores(table, meaning, LEAST_MEANING_DEVIATION)]
    return {"traits": np.arcsinh(traits), "z_scores": np.dstack(z_scores), "flags": flags, "likeness": alike}


def _embeddings(table: Table, neighbours: Indices) -> Features:
    prompts, responses = (table.records["embedding"][texts] for texts in (table.prompts, table.responses))
    gain = np.sqrt(prompts.shape[-1])  # gives the elements of a unit vector a variance of 1
    cosines = responses @ np.take_along_axis(responses, neighbours[..., None], 1).swapaxes(1, 2)
    # The least-squares attention's time is cubic in its keys, so it gets these few, and learns others from the traits.
    keys = np.zeros((*table.responses.shape, 1 + MEANING_DIMENSIONS), np.float32)
    keys[..., 0] = np.einsum("nsd,nd->ns", responses, prompts)
    keys[..., 1 : 1 + prompts.shape[-1]] = responses[..., :MEANING_DIMENSIONS]
    return {
        "traits": gain * np.dstack([np.broadcast_to(prompts[:, None], responses.shape), responses]),
        "z_scores": _z_scores(table, _centred(table, keys), LEAST_MEANING_DEVIATION),
        "flags": np.zeros((*table.responses.shape, len(FLAGS))),
        "likeness": cosines[..., None],
    }


def _style(table: Table) -> Style:
    """From a sample of each system's responses."""
    order = np.unique(_row_hashes(table), return_index=True)[1]
    first = order[np.argsort(~table.present[order], axis=0, kind="stable")[:STYLE_ROWS]]
    responses = np.take_along_axis(table.responses, first, 0)
    present = np.take_along_axis(table.present, first, 0)
    count = present.sum(0)
    embedding = np.einsum("ns,nsd->sd", present / np.maximum(count, 1), table.records["embedding"][responses])
    sets = table.records["sets"][responses] * present[..., None, None]
    holders = np.unpackbits(sets.view(np.uint8), axis=-1).sum(0, dtype=np.uint8)
    is_habit = holders >= np.maximum(count / 2, FEWEST_FOR_STYLE)[:, None, None]
    return Style(embedding.astype(np.float32), np.packbits(is_habit, axis=-1).view("<u8"))


def _row_hashes(table: Table) -> NDArray[np.uint64]:
    """A random number for each row, whatever the order of the rows."""
    digests = table.records["digest"]
    return digests[table.prompts] + (digests[table.responses] * table.present).sum(1)


def _cell_mean(table: Table, cells: NDArray[np.float32]) -> NDArray[np.float32]:
    weights = (table.weights[:, None] * table.present).astype(np.float32).ravel()
    return weights @ cells.reshape(len(weights), -1) / weights.sum()


def _centred(table: Table, cells: NDArray[np.float32]) -> NDArray[np.float32]:
    return (cells - _cell_mean(table, cells)) * table.present[..., None]


def _z_scores(table: Table, centred: NDArray[np.float32], least_deviation: float) -> NDArray[np.float32]:
    return np.clip(centred / np.sqrt(_cell_mean(table, centred**2) + least_deviation**2), -LARGEST_Z, LARGEST_Z)
