"""The TOML file that describes a training run."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..modeling.features import CHANNELS, RELATIVE_CHANNELS
from ..prior.config import PriorConfig, Settings


class DataConfig(Settings):
    include: list[str] | None = None  # names of pools; by default, all
    max_prompts: int | None = Field(default=None, ge=2)  # of each pool, chosen by hash
    max_systems: int | None = Field(default=None, ge=2)
    held_out_share: float = Field(default=0.2, ge=0, lt=1)  # of the prompts and of the systems


class ModelConfig(Settings):
    generation: Literal[1, 2] = 1  # 2 reads a history; it has no `channels` to choose, and one layer of each kind
    channels: list[str] = Field(default=list(RELATIVE_CHANNELS))
    hidden_size: int = Field(default=64, ge=2)
    num_hidden_layers: int = Field(default=2, ge=1)
    num_attention_heads: int = Field(default=2, ge=1)
    num_quantiles: int = Field(default=100, ge=10)

    @field_validator("channels")
    @classmethod
    def _known(cls, channels: list[str]) -> list[str]:
        if not channels or not set(channels) <= set(CHANNELS):
            raise ValueError(f"choose one or more of {', '.join(CHANNELS)}")
        return channels

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        if self.generation == 2 and self.num_attention_heads < 2:
            raise ValueError("generation 2 needs num_attention_heads of 2 or more")
        return self


class TrainingConfig(Settings):
    steps: int = Field(ge=1)
    batch_size: int = Field(default=32, ge=1)  # tasks in a step, over all ranks
    accumulation: int = Field(default=1, ge=1)  # passes in which a rank works through its share of them
    learning_rate: float = Field(default=3e-3, gt=0, allow_inf_nan=False)
    weight_decay: float = Field(default=0.1, ge=0)
    row_loss: float = Field(default=1.0, ge=0)  # the weight of the loss on each target's reward
    mixed_precision: Literal["no", "bf16"] = "no"
    muon_precision: Literal["bf16", "fp32"] = "bf16"  # generation 1; fp32 is faster on a CPU without bfloat16
    workers: int = Field(default=0, ge=0)  # sampling processes for each rank
    save_every: int = Field(default=500, ge=1)
    trackers: list[str] = Field(default=[])  # Accelerate's, such as "tensorboard" or "wandb"


class ValidationConfig(Settings):
    folds: list[list[str]] = Field(default=[])  # groups of pools; a network is trained without each fold
    fold_steps: int | None = Field(default=None, ge=1)  # by default, as many as the final network's
    rows: list[Annotated[int, Field(ge=2)]] = Field(default=[16, 96, 512], min_length=1)
    tasks: int = Field(default=200, ge=1)  # for each pool and number of rows
    scored_systems: list[Annotated[int, Field(ge=1)]] = Field(default=[1, 2, 4, 8], min_length=1)  # in generation 2


class ConfigFile(Settings):
    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.model_validate(tomllib.load(file))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ") for fault in error.errors()]
            raise InputError(f"{path}: {'; '.join(faults)}.") from error
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read as TOML ({error}).") from error


class RunConfig(ConfigFile):
    seed: int = Field(default=0, ge=0)
    encoder: Encoder
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    prior: PriorConfig = PriorConfig()
    training: TrainingConfig
    validation: ValidationConfig = ValidationConfig()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if min(self.encoder.dimensions, self.encoder.max_tokens) < 1:
            raise ValueError("encoder.dimensions and encoder.max_tokens must be 1 or more")
        if self.prior.min_rows > self.prior.max_rows:
            raise ValueError("prior.min_rows must not pass prior.max_rows")
        return self

    def changed(self, **sections: Mapping[str, Any]) -> Self:
        """A copy with some keys of some sections replaced."""
        settings = self.model_dump()
        return self.model_validate(settings | {name: settings[name] | dict(part) for name, part in sections.items()})
