"""A pool's systems as a season, and the predictors that `decide` is measured with."""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..estimator import Estimator
from ..experiment.prediction import Prediction, Predictor
from ..experiment.predictor import Network
from ..experiment.season import Season
from ..modeling.table import take
from ..pools.pool import Pool
from ..table.table import BASELINE, Table
from .tasks import Setting, eligible_systems

REFERENCE_OF = "the reference of prompt "
ANSWERED = 0.9  # of the pool's prompts, by a system that takes part
# Of `from_past_scores`: the made-up rewards at the mean that a system's offset and a prompt's start from.
OFFSET_PRIOR, PROMPT_PRIOR = 2, 1


def whole_pool(pool: Pool, seed: int, with_signal: bool = False) -> Season:
    """Every system that answers nearly all prompts, on the prompts that they share. A text is its record's number.

    The signal is the pool's second reward, if it has one.
    """
    systems, prompts = np.array(eligible_systems(pool, Setting()), int), np.arange(len(pool.prompts))
    cells = pool.one_response_each(prompts, systems, generator(pool, seed))
    is_scored = (cells >= 0) & ~np.isnan(pool.rewards[cells, 0])
    takes_part = is_scored.mean(0) >= ANSWERED
    shared = is_scored[:, takes_part].all(1)
    cells = cells[shared][:, takes_part].T
    texts = pool.prompts[shared].astype(str).tolist(), pool.responses[cells].astype(str).tolist()
    signal = pool.rewards[cells, 1] if with_signal and len(pool.reward_names) > 1 else None
    references = None if pool.references is None else [f"{REFERENCE_OF}{prompt}" for prompt in np.flatnonzero(shared)]
    return Season(pool.systems[systems[takes_part]].tolist(), *texts, pool.rewards[cells, 0], signal, references)


def generator(pool: Pool, *seeds: int) -> Generator:
    return np.random.default_rng([*seeds, zlib.crc32(pool.name.encode())])


def of_systems(season: Season, places: Sequence[int]) -> Season:
    names, responses = [season.names[place] for place in places], [season.responses[place] for place in places]
    signal = None if season.signal is None else season.signal[list(places)]
    return replace(season, names=names, responses=responses, rewards=season.rewards[list(places)], signal=signal)


def improving(season: Season, count: int, rng: Generator) -> Season:
    """So many random systems, roughly from the worst to the best."""
    return roughly_improving(of_systems(season, rng.permutation(len(season.names))[:count].tolist()), rng)


def roughly_improving(season: Season, rng: Generator) -> Season:
    """In the order of the systems' means plus noise of the same size."""
    means = season.rewards.mean(1)
    return of_systems(season, np.argsort(means + means.std() * rng.standard_normal(len(means))).tolist())


def made_equal(season: Season, count: int, history: int, rng: Generator) -> Season:
    """The first `count` systems trade their responses at random on each prompt, so that none is better."""
    season, n = season.with_one_score_each(), len(season.prompts)
    order = rng.permutation(len(season.names))
    past, traders = order[:history], np.resize(order[history:], count)
    authors = np.vstack([rng.permuted(np.tile(traders, (n, 1)), axis=1).T, np.repeat(past[:, None], n, 1)])
    responses = np.array(season.responses)[authors, np.arange(n)].tolist()
    names = [f"system {number}" for number in range(len(authors))]
    return replace(season, names=names, responses=responses, rewards=season.rewards[authors, np.arange(n)])


def with_a_gain(season: Season, gain: float, rng: Generator) -> Season | None:
    """The second system gets the pass of the first two on so many prompts that it is expected to gain this share.

    None where they differ on too few.
    """
    rows = np.flatnonzero(season.rewards[0] != season.rewards[1])
    if (chance := (1 + gain * len(season.prompts) / max(len(rows), 1)) / 2) > 1:
        return None
    traded = rows[(rng.random(len(rows)) < chance) != (season.rewards[1, rows] > season.rewards[0, rows])]
    responses, rewards = np.array(season.responses), season.rewards.copy()
    for cells in (responses, rewards):
        cells[:2, traded] = cells[1::-1, traded]
    return replace(season, responses=responses.tolist(), rewards=rewards)


def with_texts_unread(season: Season) -> Season:
    """No two responses are known to be the same."""
    season = season.with_one_score_each()
    return replace(season, responses=[[name] * len(season.prompts) for name in season.names])


def network(estimator: Estimator, pool: Pool) -> Predictor:
    def describe(texts: list[str]) -> np.ndarray:
        if pool.references is not None and texts and texts[0].startswith(REFERENCE_OF):
            return take(pool.references, np.array([int(text.removeprefix(REFERENCE_OF)) for text in texts]))
        return take(pool.records, np.array([int(text or 0) for text in texts], int))

    return Network(estimator.model, estimator.processor, describe)


def from_past_scores(table: Table, reward: str) -> list[Prediction]:
    """Reads no text: a system's offset, plus how the other systems did on the prompt."""
    found = []
    for column in table.candidates:
        rewards = table.rewards[reward].gains[:, [BASELINE, column, *table.history(reward)]]
        is_scored = ~np.isnan(rewards)
        mean = np.nanmean(rewards) if is_scored.any() else np.nan
        offsets = mean + np.nansum(rewards - mean, 0) / (is_scored.sum(0) + OFFSET_PRIOR)
        of_the_prompt = np.nansum(rewards - offsets, 1) / (is_scored.sum(1) + PROMPT_PRIOR)
        found.append(Prediction.blank(len(rewards))._replace(rewards=offsets[:2] + of_the_prompt[:, None]))
    return found


def shuffled(predictor: Predictor) -> Predictor:
    """A network that is sure of itself and wrong: its predictions are of other rows, and flatter the candidate."""

    def spoiled(one: Prediction) -> Prediction:
        order = np.random.default_rng(0).permutation(len(one.rewards))
        return Prediction(one.rewards[order] + np.array([0, 0.5]), one.deviations[order], one.mean_deviation)

    return lambda table, reward: list(map(spoiled, predictor(table, reward)))
