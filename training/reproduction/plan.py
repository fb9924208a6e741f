"""The TOML file that describes the miniature: its pool, its networks and its tasks."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from pfn_ope_hf.baselines import BASELINES
from pfn_ope_hf.evaluate.results import PAPERS_BASELINES
from pfn_ope_hf.prior.config import ConfigSection
from pfn_ope_hf.train.config import ConfigFile, RunConfig

# The paper's 2 x 2: one reward or combined ones, and direct or tilted and routed policies.
NARROW, FULL = "one_direct", "combined_shifted"
PRIORS: dict[str, dict[str, float]] = {
    NARROW: {"combination": 0, "tilt": 0, "routing": 0},
    "combined_direct": {"tilt": 0, "routing": 0},
    "one_shifted": {"combination": 0},
    FULL: {},
}

Options = dict[str, str]  # for each name, the options of a stage of `pfn-ope pool`, as a shell would split them
Count = Annotated[int, Field(ge=1)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Column(ConfigSection):
    """A kind of network. `model`, `prior` and `training` change those sections of the plan's config."""

    model: dict[str, Any] = Field(default={})
    prior: dict[str, Any] = Field(default={})
    training: dict[str, Any] = Field(default={})
    steps: list[Count] = Field(min_length=1)  # a network for each; the best on held-out prompts is measured
    other_learning_rates: list[Rate] = Field(default=[])  # and one for each, at the fewest of `steps`
    prior_steps: Count | None = None  # of the networks of the 2 x 2, which None leaves out


class Network(NamedTuple):
    column: str
    prior: str
    steps: int
    seed: int
    learning_rate: float | None = None  # None is its column's

    @property
    def name(self) -> str:
        return "-".join(str(part) for part in self if part is not None)


class Plan(ConfigFile):
    prompts: int = Field(ge=2)
    evaluation_prompts: int = Field(ge=2)  # of those
    sampling: str  # options for every LLM
    bfloat16: bool = False  # for the LLMs and scorers on a CPU that has its instructions
    seen_llms: Options = Field(min_length=2)
    unseen_llms: Options = Field(min_length=1)
    seen_scorers: Options = Field(min_length=1)  # the first one's first reward is the seen reward that is measured
    unseen_scorers: Options = Field(min_length=1)
    held_out_reward: str  # a column of an unseen scorer: a criterion like a seen one
    other_reward: str  # and one that is unlike them all
    related_reward: str | None = None  # and another scorer of what a seen one measures

    config: str  # of training/pretrain.py, with the full prior
    columns: dict[str, Column] = Field(min_length=1)
    prior_seeds: list[Annotated[int, Field(ge=0)]] = Field(default=[0, 1], min_length=1)  # of the 2 x 2

    seed: int = Field(default=0, ge=0)  # of the tasks
    tasks: int = Field(default=100, ge=3)  # for each pair of LLMs and reward
    rows: int = Field(default=512, ge=2)  # in a task
    row_counts: list[Annotated[int, Field(ge=2)]] = Field(default=[64, 128, 256, 512, 1024, 2048], min_length=2)
    baselines: list[str] = Field(default=list(PAPERS_BASELINES))  # beside the logged mean

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.evaluation_prompts >= self.prompts:
            raise ValueError("evaluation_prompts must be fewer than prompts")
        if both := (self.seen_llms.keys() & self.unseen_llms) | (self.seen_scorers.keys() & self.unseen_scorers):
            raise ValueError(f"{sorted(both)} cannot be both seen and unseen")
        if unknown := set(self.baselines) - set(BASELINES):
            raise ValueError(f"no baseline is called {sorted(unknown)}; choose from {list(BASELINES)}")
        return self

    def trials(self, column: str) -> list[Network]:
        """The networks of which the best is measured."""
        lengths, rates = self.columns[column].steps, self.columns[column].other_learning_rates
        at_other_rates = [Network(column, FULL, min(lengths), 0, rate) for rate in rates]
        return at_other_rates + [Network(column, FULL, steps, 0) for steps in lengths]

    def two_by_two(self, column: str) -> list[Network]:
        steps = self.columns[column].prior_steps
        return [Network(column, prior, steps, seed) for prior in PRIORS for seed in self.prior_seeds] if steps else []

    def runs(self, full: RunConfig) -> dict[Network, RunConfig]:
        """The config of every network."""
        runs = {}
        for name, column in self.columns.items():
            for network in self.trials(name) + self.two_by_two(name):
                training = column.training | {"steps": network.steps}
                if network.learning_rate:
                    training["learning_rate"] = network.learning_rate
                run = full.changed(model=column.model, prior=column.prior | PRIORS[network.prior], training=training)
                runs[network] = run.model_copy(update={"seed": network.seed})
        return runs
