"""What the season benchmarks count of each week."""

from collections.abc import Iterator

from ..experiment.prediction import Predictor
from ..experiment.question import Question
from ..experiment.season import Season, play
from ..results.forecast import Week
from ..table.identity import has_text

Scores = Iterator[tuple[str, float]]  # each named "rule/score"


def scores_of_a_season(
    rule: str, season: Season, question: Question, predictor: Predictor, completes_winners: bool = False
) -> Scores:
    for week, _ in play(season, question, predictor, completes_winners):
        yield from scores_of_a_week(rule, week, season)


def scores_of_a_week(rule: str, week: Week, season: Season) -> Scores:
    """Runs and labels are shares of a full evaluation's, and are counted only where the season pays for them."""
    runs, labels = week.runs / len(season.prompts), week.labels / len(season.prompts)
    pays_for_labels = has_text(season.responses[0][0])
    if season.is_run_on_demand:
        yield f"{rule}/runs", runs
    if pays_for_labels:
        yield f"{rule}/labels", labels
    if season.is_run_on_demand and pays_for_labels:
        yield f"{rule}/runs_and_labels", (runs + labels) / 2
    yield f"{rule}/same_verdict", week.ships == week.ships_in_full
    if week.ships_in_full:
        yield f"{rule}/winners_shipped", week.ships
    if week.difference <= 0:
        yield f"{rule}/losers_shipped", week.ships
