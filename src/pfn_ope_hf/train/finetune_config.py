"""The settings of fine-tuning. They differ from pretraining's in their defaults."""

from pydantic import Field

from ..prior.config import Chance, PriorConfig, Size
from .config import ConfigFile, TrainingConfig


class FinetunePrior(PriorConfig):
    """Mostly the team's own reward, with a little of the rest, so that it is not forgotten.

    Bundles and tilts make many policies of a few systems.
    """

    max_rows: int = Field(default=512, ge=2)
    combination: Chance = 0.1
    text_reward: Chance = 0.03
    offset_sigma: Size = 0.1
    noise: Chance = 0.05
    reshape: Chance = 0.05
    right_or_wrong: Chance = 0.01
    unrelated: Chance = 0.02
    bundle: Chance = 0.6
    tilt: Chance = 0.8
    eta_mean: Size = 0.6
    routing: Chance = 0.05
    swap: Chance = 0.05
    restyle: Chance = 0.05
    damaged_target: Chance = 0.04
    damaged_logs: Chance = 0.01
    judge: Chance = 0.1
    amplify: Chance = 0.05
    offsets: Chance = 0.2
    relative: Chance = 0.0


class FinetuneTraining(TrainingConfig):
    steps: int = Field(default=300, ge=1)  # of the network that is kept; the two that calibrate it take half as many
    batch_size: int = Field(default=16, ge=1)
    learning_rate: float = Field(default=2e-3, gt=0, allow_inf_nan=False)
    save_every: int = Field(default=100, ge=1)


class FinetuneConfig(ConfigFile):
    seed: int = Field(default=0, ge=0)
    held_out_share: float = Field(default=0.3, gt=0, lt=1)  # of the prompts and of the systems, for the comparison only
    rows: int = Field(default=96, ge=2)  # in a task of the comparison
    tasks: int = Field(default=1000, ge=10)  # of the comparison, for each pool
    prior: FinetunePrior = FinetunePrior()
    training: FinetuneTraining = FinetuneTraining()
