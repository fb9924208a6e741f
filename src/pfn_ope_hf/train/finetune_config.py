"""The settings of fine-tuning. They differ from pretraining's in their defaults."""

from pydantic import Field

from ..prior.config import Chance, PriorConfig, Size
from .config import ConfigFile, TrainingConfig


class FinetunePrior(PriorConfig):
    """Mostly the team's own reward, with a little of the rest, so that it is not forgotten.

    Bundles and tilts make many systems of a few.
    """

    combination: Chance = 0.1
    made_up: Chance = 0.15
    levelled: Chance = 0.0
    offsets: Chance = 0.1
    bundle: Chance = 0.4
    tilt: Chance = 0.6
    tilt_mean: Size = 0.6
    restyled: Chance = 0.05
    damaged: Chance = 0.04
    signals: Chance = 0.1


class FinetuneTraining(TrainingConfig):
    steps: int = Field(default=300, ge=1)  # of the network that is kept; the two that calibrate it take half as many
    learning_rate: float = Field(default=1e-3, gt=0, allow_inf_nan=False)
    trait_noise: float = Field(default=0.2, ge=0)
    save_every: int = Field(default=100, ge=1)


class FinetuneConfig(ConfigFile):
    seed: int = Field(default=0, ge=0)
    held_out_share: float = Field(default=0.3, gt=0, lt=1)  # of the prompts and of the systems, for the comparison only
    rows: int = Field(default=96, ge=2)  # in a task of the comparison
    tasks: int = Field(default=1000, ge=10)  # of the comparison, for each pool
    prior: FinetunePrior = FinetunePrior()
    training: FinetuneTraining = FinetuneTraining()
