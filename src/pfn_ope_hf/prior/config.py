"""Every choice of the prior. A `Chance` is the share of tasks, or of their systems, that get the treatment."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Chance = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0)]


class ConfigSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PriorConfig(ConfigSection):
    group_weights: dict[str, Size] = {}  # multiply the chances of groups of pools

    # The table. Its rows are log-normal in number, and clipped. Its number of systems is drawn evenly from the list.
    min_rows: int = Field(default=6, ge=2)
    median_rows: int = Field(default=64, ge=2)
    max_rows: int = Field(default=256, ge=2)
    rows_sigma: Size = 0.7
    systems: list[Annotated[int, Field(ge=2)]] = Field(default=[2, 2, 2, 3, 4, 5, 6, 8, 9, 9, 10, 14], min_length=1)
    # The paper's question. The rows are drawn, with replacement, from this many prompts, and the truth is the exact
    # mean over all of those. With None, the truth is the mean over the table's own cells.
    population: int | None = Field(default=None, ge=2)

    # The reward. It starts as a stored one. The paper's weights are Gaussian around that, with a uniform deviation.
    combination: Chance = 0.25
    combination_sigma: Size = 0.8
    made_up: Chance = 0.55  # mixed with a taste in texts, likeness to a hidden reference, and noise
    levelled: Chance = 0.07  # the systems differ in style far more than in reward
    offsets: Chance = 0.45  # the systems differ for reasons that no text shows
    reshaped: Chance = 0.55  # of the made-up ones: to pass and fail, grades or a skewed scale
    known_range: Chance = 0.1

    # Each system. The paper's tilt is exponential in size, and its share of routing is uniform.
    bundle: Chance = 0.08  # answers as one of two real systems
    tilt: Chance = 0.5  # prefers those of its responses that a mix of the stored rewards does
    tilt_mean: Size = 1.0
    routing: Chance = 0.05  # answers some prompts as the log does

    # The systems of a task.
    relatives: Chance = 0.15  # have like means, as a team's own candidates do
    best_candidate: Chance = 0.1
    restyled: Chance = 0.18  # one writes in a style of its own, and is no worse for it
    damaged: Chance = 0.11  # one is broken

    # What is known.
    sparse: Chance = 0.35  # the history was scored a few responses at a time
    more_candidates: Chance = 0.6
    labelled: Chance = 0.3  # of the candidates, have a few labels
    gaps: Chance = 0.1  # the history lacks responses
    signals: Chance = 0.3

    # These need a network with the extra inputs, or are off in the paper's prior, so a config turns them on.
    references: Chance = 0.0  # are shown, where the pool or the made-up reward has them
    absent_texts: Chance = 0.0  # some or all cells have a score alone, or are not run
    sweep: Chance = 0.0  # no scored log: the systems share a few labelled prompts, and the leaders have more
    wide_offsets: Chance = 0.0  # of the tasks with offsets, where they are three times as large
    restyled_winner: Chance = 0.0  # the best system writes in a style of its own

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_rows > self.max_rows:
            raise ValueError("min_rows must not pass max_rows")
        if self.population and self.damaged:
            raise ValueError("a population has exact means only if damaged is 0")
        return self
