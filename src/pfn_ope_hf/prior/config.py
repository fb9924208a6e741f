"""Every choice of the prior. A `Chance` is the share of tasks that get the treatment."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Chance = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PriorConfig(Settings):
    group_weights: dict[str, Size] = {}  # groups of pools are drawn evenly, times these
    judged_on_style: list[str] = []  # groups whose scorers do reward form: they get no `restyle` and no `unrelated`

    # Rows. n is log-normal, and clipped.
    min_rows: int = Field(default=8, ge=2)
    median_rows: int = Field(default=72, ge=2)
    max_rows: int = Field(default=2048, ge=2)
    rows_sigma: Size = 0.9

    # Prompts. p is uniform on a random subset of the pool's prompts, or leans to easy or hard ones.
    support: int = Field(default=512, ge=2)
    difficulty: Chance = 0.3

    # Rewards. w is one stored reward; lambda is Gaussian around it, with sigma uniform up to `combination_sigma`.
    combination: Chance = 0.4
    combination_sigma: Size = 0.8
    text_reward: Chance = 0.2  # adds random features of the text, with either sign
    offset_sigma: Size = 0.05  # of a gap that the text does not explain
    noise: Chance = 0.15
    reshape: Chance = 0.2  # to binary, ordinal or skewed
    right_or_wrong: Chance = 0.08  # made-up final answers, of which one is right
    unrelated: Chance = 0.1  # made-up rewards that have nothing to do with the texts
    known_range: Chance = 0.1

    # Policies. omega is uniform on the simplex, eta exponential, and alpha uniform.
    bundle: Chance = 0.2  # an LLM is several systems
    same_llm: Chance = 0  # the target starts from the logging LLM, as a post-trained version of it would
    tilt: Chance = 0.5
    eta_mean: Size = 1.0
    routing: Chance = 0.15
    swap: Chance = 0.15  # the policies trade responses on some prompts, which brings them close without copies
    restyle: Chance = 0.3  # one side's texts change their form, and their rewards stay
    damaged_target: Chance = 0.06
    damaged_logs: Chance = 0.015

    # A cheap judge: another stored reward, or the task's own with noise and a bias.
    judge: Chance = 0.25
    unscored_logs: Chance = 0.2  # of the tasks with a judge

    # Generation 2 alone. It does not read `support`, `difficulty`, `offset_sigma`, `tilt`, `eta_mean`, `swap`,
    # `same_llm` or `unscored_logs`, and its chances of damage and of `restyle` are for each system of a task.
    scored_systems: list[Annotated[int, Field(ge=1)]] = Field(
        default=[1, 1, 1, 2, 3, 4, 5, 7], min_length=1
    )  # drawn evenly
    amplify: Chance = 0.3  # the systems lie further apart than their responses show
    offsets: Chance = 0.25  # gaps between systems that the text does not explain
    relative: Chance = 0.04  # scores from ranking each prompt's responses
    gaps: Chance = 0.2  # in the history

    @property
    def damages(self) -> bool:
        """Whether any task needs broken versions of responses."""
        return self.damaged_target + self.damaged_logs > 0
