"""Ways to change the reward of a task of generation 2, and to give it a cheap signal. Each works in place."""

import numpy as np
from numpy.random import Generator

from ..modeling.texts import SURFACE
from .grid_task import GridTask
from .rewards import STYLE, affine_weights

LENGTH = SURFACE.index("characters")
TASTE_SIGMA = 0.4  # reward deviations for each deviation of a surface measure
MEAN_AMPLIFICATION = 1.5
MEAN_OFFSET_SIGMA = 0.3


def combine(task: GridTask, rng: Generator, column: int, largest_sigma: float) -> None:
    """The paper's affine combination of the stored rewards."""
    stored = task.pool.rewards[task.rows]
    weights = affine_weights(rng, np.eye(stored.shape[-1])[column], rng.uniform(0, largest_sigma))
    task.rewards = np.where(np.isnan(stored), task.rewards[..., None], stored) @ weights


def add_taste(task: GridTask, rng: Generator) -> None:
    """A liking or a dislike of two surface measures, as often of one sign as of the other. One is mostly length."""
    chosen = [LENGTH if rng.random() < 0.6 else int(rng.integers(STYLE)), int(rng.integers(len(SURFACE)))]
    measures = task.records["surface"][..., chosen].swapaxes(0, 1)
    standardised = (measures - measures.mean((0, 1))) / (measures.std((0, 1)) + 0.1)
    task.rewards = task.rewards + standardised.clip(-3, 3) @ rng.normal(0, TASTE_SIGMA, 2)


def amplify(task: GridTask, rng: Generator) -> None:
    """Move the systems further apart than their responses show, as careful raters of very different systems do."""
    levels = (task.rewards * task.present).sum(0) / task.present.sum(0).clip(min=1)
    task.rewards = task.rewards + task.shared((levels - levels.mean()) * rng.exponential(MEAN_AMPLIFICATION))
    task.is_stored = False


def add_offsets(task: GridTask, rng: Generator) -> None:
    """Gaps between systems that nothing in the text explains."""
    sigma = rng.exponential(MEAN_OFFSET_SIGMA)
    task.rewards = task.rewards + task.shared(rng.normal(0, sigma, task.rewards.shape[1:]))
    task.is_stored = False


def add_noise(task: GridTask, rng: Generator) -> None:
    task.rewards = task.rewards + task.shared(rng.normal(0, rng.uniform(0.2, 1.2), task.rewards.shape))


def make_relative(task: GridTask) -> None:
    """Scores from ranking the responses to each prompt, so that no prompt is easier than another."""
    task.rewards = task.rewards - task.rewards.mean(1, keepdims=True)


def reshape(task: GridTask, rng: Generator) -> None:
    """Make the reward binary, ordinal or skewed to either side."""
    kind = rng.choice(["binary", "ordinal", "skewed"])
    if kind == "skewed":
        bend = rng.choice([-1, 1]) * rng.uniform(0.3, 1.2)
        task.rewards = np.exp(np.clip(bend * task.rewards, -3, 3)) / bend
        return
    cuts = np.quantile(task.rewards, np.sort(rng.uniform(0.08, 0.92, 1 if kind == "binary" else rng.integers(2, 9))))
    untied = task.rewards + task.shared(rng.normal(0, 0.2, task.rewards.shape))
    task.rewards = np.searchsorted(cuts, untied).astype(float)


def right_or_wrong(task: GridTask, rng: Generator) -> None:
    """Give the responses made-up final answers, and reward the right one. The rest of the text then says nothing."""
    n, systems = shape = task.rewards.shape
    skill = rng.normal(0.5, 1.3) + rng.uniform(0.1, 1.3) * rng.normal(size=systems)
    ease = rng.normal(0, rng.uniform(0.8, 2.8), (n, 1))
    right = skill + ease + rng.logistic(size=shape) > 0
    wrong = 2 + rng.geometric(rng.uniform(0.08, 0.7), shape) % rng.choice([1, 3, 9, 1000], p=[0.1, 0.25, 0.15, 0.5])
    respelled = rng.random(shape) < rng.exponential(0.04, systems)  # the scorer sees through it, and we do not
    answers = np.where(respelled, rng.integers(2000, 2**30, shape), np.where(right, 1, wrong))
    found = rng.random(3) < [0.7, 0.7, 0.5]  # which ways of reading an answer work on these texts
    found[0] |= not found[1]
    task.records["answers"][..., :3] = task.shared(answers).T[..., None] * found
    task.rewards, task.is_stored = task.shared(right).astype(float), False


def unrelated(task: GridTask, rng: Generator) -> None:
    """Rewards that follow the prompt's difficulty and the system's skill, and nothing that the text shows."""
    n, systems = task.rewards.shape
    common, skill = rng.uniform(0.3, 0.9), rng.normal(0, rng.uniform(0.05, 0.5), systems)
    rewards = task.shared(
        common * rng.normal(size=(n, 1)) + np.sqrt(1 - common**2) * rng.normal(size=(n, systems)) + skill
    )
    task.rewards = (rewards > rng.normal(-0.4, 0.6)).astype(float) if rng.random() < 0.5 else rewards
    task.is_stored = False


def add_signal(task: GridTask, rng: Generator, column: int) -> None:
    """Another of the pool's rewards, or a made-up judge from useless to nearly exact, with biases of its own."""
    n, systems = task.rewards.shape
    others = [other for other in range(len(task.pool.reward_names)) if other != column]
    if others and task.is_stored and rng.random() < 0.8:
        signal = task.pool.rewards[task.rows, rng.choice(others)]
    else:
        quality, length = max(0.0, rng.uniform(-0.2, 1.0)), task.records["surface"][..., LENGTH].T
        error = rng.normal(size=(n, systems)) * rng.uniform(0.5, 1) + rng.normal(size=(n, 1)) * rng.uniform(0, 0.8)
        error += rng.normal(0, 0.2) * np.clip(length - length.mean(), -2, 2) + 0.08 * rng.standard_t(4, systems)
        reward = (task.rewards - task.rewards.mean()) / (task.rewards.std() + 1e-9)
        signal = np.round((quality * reward + np.sqrt(1 - quality**2) * error) * rng.choice([0.7, 1.5, 100]))
    if rng.random() < 0.5:  # the history is older than the judge
        signal[:, 1 : task.scored] = np.nan
    if rng.random() < 0.15:
        signal[rng.random(n) < rng.uniform(0, 0.95)] = np.nan
    task.signals = signal[None]
