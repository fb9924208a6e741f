"""The TOML file that describes a training run."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..prior.config import ConfigSection, PriorConfig

# By section, the keys that only the trainer of releases 0.1 and 0.2 had.
FORMER_KEYS = {
    "model": "generation channels",
    "prior": "amplify damaged_logs damaged_target difficulty eta_mean judge judged_on_style noise offset_sigma "
    "relative reshape restyle right_or_wrong same_llm scored_systems support swap text_reward unrelated unscored_logs",
    "training": "muon_precision",
    "validation": "fold_steps folds rows scored_systems",
}


class DataConfig(ConfigSection):
    include: list[str] | None = None  # names of pools; by default, all but `validation.pools`
    without_prompts: dict[str, re.Pattern[str]] = Field(default={})  # by pool: matches the ids or texts to leave out
    without_references: list[str] = Field(default=[])  # pools whose references are not read
    max_prompts: int | None = Field(default=None, ge=2)  # of each pool, chosen by hash
    max_systems: int | None = Field(default=None, ge=2)
    held_out_share: float = Field(default=0.2, ge=0, lt=1)  # of the prompts and of the systems


class ModelConfig(ConfigSection):
    """As in `PFNOPEConfig`."""

    tokens: Literal["features", "embeddings"] = "features"
    attention: Literal["least_squares", "softmax"] = "least_squares"
    hidden_size: int = Field(default=48, ge=2)
    pair_size: int = Field(default=32, ge=2)
    num_hidden_layers: int = Field(default=2, ge=1)
    num_attention_heads: int = Field(default=3, ge=1)
    num_quantiles: int = Field(default=100, ge=10)
    extra_inputs: list[Literal["references", "absent_texts", "signal_fit"]] = Field(default=[])

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.attention == "softmax" and self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        if self.extra_inputs and (self.attention, self.tokens) != ("least_squares", "features"):
            raise ValueError("extra_inputs are for the default attention and tokens")
        return self


class TrainingConfig(ConfigSection):
    steps: int = Field(ge=1)
    batch_size: int = Field(default=8, ge=1)  # tasks in a step, over all ranks
    accumulation: int = Field(default=1, ge=1)  # passes in which a rank works through its share of them
    learning_rate: float = Field(default=3e-3, gt=0, allow_inf_nan=False)
    weight_decay: float = Field(default=0.05, ge=0)
    row_loss: float = Field(default=3.0, ge=0)  # the weight of the loss on each response's reward
    trait_noise: float = Field(default=0.7, ge=0)  # the deviation of a random factor on each trait, in each task
    mixed_precision: Literal["no", "bf16"] = "no"
    workers: int = Field(default=0, ge=0)  # sampling processes for each rank
    save_every: int = Field(default=500, ge=1)
    trackers: list[str] = Field(default=[])  # Accelerate's, such as "tensorboard" or "wandb"


class ValidationSetting(ConfigSection):
    """As the options of `pfn-ope benchmark`."""

    rows: int = Field(default=96, ge=2)
    history: int = Field(default=0, ge=0)
    scored_each: int | None = Field(default=None, ge=2)


class ValidationConfig(ConfigSection):
    pools: list[str] = Field(default=[])  # never trained on. The intervals are calibrated on these, if there are any.
    settings: list[ValidationSetting] = Field(
        default=[ValidationSetting(history=1), ValidationSetting(history=8)], min_length=1
    )
    tasks: int = Field(default=50, ge=1)  # for each pool and setting


class ConfigFile(ConfigSection):
    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return cls.model_validate(tomllib.load(file))
        except ValidationError as error:
            if former := _former_keys(error):
                raise InputError(
                    f"{path} is a config of release 0.2 or earlier, whose networks are no longer trained. Take out "
                    f"{', '.join(former)}, or start again from a file in training/configs. The changelog says what "
                    "took their place."
                ) from error
            faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ") for fault in error.errors()]
            raise InputError(f"{path}: {'; '.join(faults)}.") from error
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read as TOML ({error}).") from error


def _former_keys(error: ValidationError) -> list[str]:
    unknown = [".".join(map(str, fault["loc"])) for fault in error.errors() if fault["type"] == "extra_forbidden"]
    former = {f"{section}.{key}" for section, keys in FORMER_KEYS.items() for key in keys.split()}
    return [key for key in unknown if key in former]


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
        return self

    def changed(self, **sections: Mapping[str, Any]) -> Self:
        """A copy with some keys of some sections replaced."""
        settings = self.model_dump()
        return self.model_validate(settings | {name: settings[name] | dict(part) for name, part in sections.items()})
