"""The TOML file that describes the miniature: its pool, its networks and its tasks."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ...baselines import BASELINES
from ...protocol.results import PAPERS_BASELINES
from ...train.config import ConfigFile, RunConfig
from .experiments import PRIORS
from .plane import FULL

ONE_REWARD = {"combination": 0.0}
DIRECT = {"tilt": 0.0, "routing": 0.0}
NARROWED = dict(zip(PRIORS, (ONE_REWARD | DIRECT, DIRECT, ONE_REWARD, {}), strict=True))
LARGER = "larger"

Options = dict[str, str]  # for each name, the options of a stage of `pfn-ope pool`, as a shell would split them


class MiniaturePlan(ConfigFile):
    prompts: int = Field(ge=2)
    evaluation_prompts: int = Field(ge=2)  # of those
    sampling: str  # options for every LLM
    seen_llms: Options = Field(min_length=2)
    unseen_llms: Options = Field(min_length=1)
    seen_scorers: Options = Field(min_length=1)  # the first one's first reward is the seen reward that is measured
    unseen_scorers: Options = Field(min_length=1)
    held_out_reward: str  # a column of an unseen scorer: a criterion like a seen one
    other_reward: str  # and one that is unlike them all

    network: str  # a config of training/pretrain.py, with the full prior
    training_seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0, 1], min_length=1)  # of the 2 x 2 of priors
    other_lengths: list[Annotated[int, Field(ge=1)]] = Field(default=[])  # in steps
    larger: dict[str, int]  # the keys of `model` that a larger network changes

    seed: int = Field(default=0, ge=0)  # of the tasks
    tasks: int = Field(default=100, ge=3)  # for each pair of LLMs and reward
    baselines: list[str] = Field(default=list(PAPERS_BASELINES))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.evaluation_prompts >= self.prompts:
            raise ValueError("evaluation_prompts must be fewer than prompts")
        if both := (self.seen_llms.keys() & self.unseen_llms) | (self.seen_scorers.keys() & self.unseen_scorers):
            raise ValueError(f"{sorted(both)} cannot be both seen and unseen")
        if unknown := set(self.baselines) - set(BASELINES):
            raise ValueError(f"no baseline is called {sorted(unknown)}; choose from {list(BASELINES)}")
        return self

    def runs(self, full: RunConfig) -> dict[str, dict[int, RunConfig]]:
        """Every network's config, by variant and seed. All but the 2 x 2 have the full prior and the first seed."""
        variants = {f"{steps}_steps": full.changed(training={"steps": steps}) for steps in self.other_lengths}
        variants |= {name: full.changed(prior=changes) for name, changes in NARROWED.items()}
        variants[LARGER] = full.changed(model=self.larger)
        seeds = {name: self.training_seeds if name in PRIORS else self.training_seeds[:1] for name in variants}
        return {
            name: {seed: run.model_copy(update={"seed": seed}) for seed in seeds[name]}
            for name, run in variants.items()
        }


def has_full_prior(variant: str) -> bool:
    return variant == FULL or variant not in PRIORS
