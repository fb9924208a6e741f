"""The paired test of every candidate on a growing sample: which rows to draw next, and when the verdict is clear."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..modeling.table import Floats
from ..stats.race import chance_ahead, close_rivals
from ..stats.scale import NO_SCALE, Scale
from ..stats.stopping import PairedTest
from ..table.table import BASELINE, Table
from ..table.templates import find_templates
from .candidate import CANDIDATE, Candidate
from .comparing import predicting_preferences
from .earlier_scores import with_predicted_signals
from .goal import FEWEST_TO_PREDICT_AGAIN, FIRST_LOOK, GROWTH, Cost, Draw, Goal, lots_of
from .labels import Labels
from .look import Look, Status, look_at, look_at_segment
from .prediction import Predictor
from .predictor import cross_fitted
from .question import Question

MOST_CALLS_TO_COMPARE = 4  # on one row: both runs, a score and the comparison
CLOSE_BEHIND = 0.25  # while none has passed, those with this chance of beating the leader get labels beside it
COPY_OF_A_PAST_SYSTEM = 0.95  # the share of a candidate's changed responses that one past system has scored


class Standing(NamedTuple):
    """One candidate's looks."""

    whole: list[Look]  # by reward
    segments: dict[tuple[int, str], Look]  # by reward and segment

    @property
    def status(self) -> Status:
        """To pass, it must pass each test, so no test needs a stricter level for the others' sake (Berger 1982)."""
        statuses = {look.status for look in (*self.whole, *self.segments.values())}
        return next(
            status for status in (Status.FAILS, Status.BLOCKED, Status.OPEN, Status.PASSES) if status in statuses
        )


class SequentialTest(Goal):
    def __init__(self, table: Table, question: Question, predictor: Predictor, draws_name: str) -> None:
        super().__init__(table := with_predicted_signals(table, question.rewards[0], predictor), question)
        predictor = predicting_preferences(predictor) if question.pairwise else predictor
        self.systems = _systems_with_a_chance(table, question.rewards[0])
        shared = {name: table.shared_scores(name) for name in question.rewards}
        templates = _templates(table) if table.clusters is None and question.population else {}
        self.candidates = [
            Candidate(table, column, question, shared, templates, self.labels) for column in table.candidates
        ]
        self._predictor: Predictor | None = predictor
        self._first_predictions = list(zip(*(predictor(table, name) for name in question.rewards), strict=True))
        self._start(lots_of(candidate.unit_names, draws_name) for candidate in self.candidates)

    def _start(self, lots: Iterable[Floats]) -> None:
        for candidate, predictions, own in zip(self.candidates, self._first_predictions, lots, strict=True):
            candidate.start(predictions, self.labels, own)
        self._known_when_predicted = [len(self.labels.seen(reward)) for reward in range(len(self.noise))]
        self._standings: dict[int, Standing] = {}

    def restarted(self, rng: Generator | None = None) -> "SequentialTest":
        """As it was before any label. With `rng` it is for a simulation: it draws anew, and never predicts again."""
        test = copy.copy(self)
        test.labels, test.rounds = Labels(self.table, self.question), 0
        test.candidates, test._predictor = list(map(copy.copy, self.candidates)), None if rng else self._predictor
        lots = rng.random(len(self.table.prompts)) if rng else None
        test._start(one.lots if lots is None else lots[one.rows] for one in self.candidates)
        return test

    def record(
        self, rows_drawn: Mapping[int, int], cells: Sequence[int], rewards: Floats, failed_runs: Sequence[int] = ()
    ) -> None:
        self.rounds += 1
        self.labels.record(cells, rewards, failed_runs)
        before = [candidate.drawn for candidate in self.candidates]
        for place, candidate in enumerate(self.candidates):
            candidate.drawn += rows_drawn.get(place, 0)
            candidate.take_the_rest_if_free()
        is_all_new = self._predict_again()
        for place, candidate in enumerate(self.candidates):
            if is_all_new or candidate.drawn > before[place] or not self.standing(place).whole[0].interval:
                self._standings.pop(place, None)

    def _predict_again(self) -> bool:
        """Returns whether it was due."""
        was_due = False
        for reward, name in enumerate(self.question.rewards):
            known = len(self.labels.seen(reward))
            if self._predictor and known >= max(2 * self._known_when_predicted[reward], FEWEST_TO_PREDICT_AGAIN):
                self._known_when_predicted[reward], was_due = known, True
                found = cross_fitted(self._predictor, self.table, name, self.labels.rewards[reward])
                for candidate, prediction in zip(self.candidates, found, strict=True):
                    candidate.predictions[reward] = candidate.own_part(prediction)
        return was_due

    def standing(self, place: int) -> Standing:
        """As of the candidate's last draw."""
        if place not in self._standings:
            candidate, whole, segments = self.candidates[place], [], {}
            checked_segments = len(candidate.segments) * len(self.question.requirements)
            for reward, requirement in enumerate(self.question.requirements):
                if not self.labels.scale(reward) and len(candidate.queue):
                    whole.append(Look(left=candidate.left))
                    continue
                scale = self.labels.scale(reward) or NO_SCALE
                whole.append(look_at(candidate, reward, requirement, scale, self.paired_test(place, reward, scale)))
                for name, among in candidate.segments.items():
                    test = self.paired_test(place, reward, scale, among, checked_segments)
                    segments[reward, name] = look_at_segment(candidate, reward, requirement, scale, test, among)
            self._standings[place] = Standing(whole, segments)
        return self._standings[place]

    def paired_test(
        self, place: int, reward: int, scale: Scale, among: np.ndarray | bool = True, tests: int = 0
    ) -> PairedTest:
        """The level is kept by Bonferroni's rule over so many `tests`, or else over the systems."""
        candidate, noise, noise_variance = self.candidates[place], self.noise[reward], 0.0
        if noise.variance:  # rows that share a cell share its noise
            shares = candidate.weights * among / (candidate.weights * among).sum() * candidate.is_scored_apart[reward]
            squares = sum(np.sum(np.bincount(candidate.cells[:, side], shares) ** 2) for side in (BASELINE, CANDIDATE))
            noise_variance = noise.variance / scale.deviation**2 * float(squares)
        tail = (1 - self.question.level) / 2 / (tests or self.systems)
        unmet = scale.rare_gain, scale.rare_loss
        return PairedTest(tail, self.question.population, *unmet, noise_variance, noise.freedom, self.question.caution)

    def labels_in_full(self) -> int:
        of_the_baseline = [one.cells[one.lacks_own_score[:, BASELINE], BASELINE] for one in self.candidates]
        of_candidates = sum(int(one.lacks_own_score[:, CANDIDATE].sum()) for one in self.candidates)
        return of_candidates + len(np.unique(np.concatenate(of_the_baseline)))

    def with_status(self, *statuses: Status) -> list[int]:
        """From the best candidate down."""
        places = (place for place in range(len(self.candidates)) if self.standing(place).status in statuses)
        return sorted(places, key=lambda place: -self.standing(place).whole[0].difference)

    def in_doubt(self) -> list[int]:
        """The candidates whose further labels could change the decision. Empty once it is settled."""
        if not (passed := self.with_status(Status.PASSES)):
            return self._leading(self.with_status(Status.OPEN))
        leader, running = passed[0], self.with_status(Status.OPEN, Status.PASSES)
        rivals = self._may_be_better([place for place in running if place != leader], leader)
        # The leader needs more labels too, once a rival has as many as it has, or as it can get.
        have_caught_up = (
            self.candidates[place].drawn >= self.candidates[leader].drawn or not self.candidates[place].left
            for place in rivals
        )
        places = [*rivals, leader] if any(have_caught_up) else rivals
        return [place for place in places if self.candidates[place].left]

    def _leading(self, best_first: list[int]) -> list[int]:
        """Of those with rows left, the best, and any that are close behind it."""
        places = [place for place in best_first if self.candidates[place].left]
        return places[:1] + [
            place for place in places[1:] if chance_ahead(*self._gap(place, places[0])) >= CLOSE_BEHIND
        ]

    def _may_be_better(self, places: list[int], leader: int) -> list[int]:
        """The network alone rules no candidate out."""
        tested, scale = [one for one in places if self.standing(one).whole[0].rests_on_labels], self.labels.scale(0)
        gaps, deviations = np.reshape([self._gap(place, leader) for place in tested], (-1, 2)).T
        is_close = close_rivals(gaps, deviations, self.question.level, scale.deviation if scale else 0)
        return [place for place in places if place not in tested or is_close[tested.index(place)]]

    def _gap(self, place: int, leader: int) -> tuple[float, float]:
        """How far scoring everything would put a candidate above the leader, and the error to expect of that."""
        one, other = (self.standing(own).whole[0] for own in (place, leader))
        return one.difference - other.difference, math.hypot(one.deviation, other.deviation)

    def next_round(self, remaining: float, cost: Cost | None = None) -> dict[int, int]:
        question, everyone = self.question, range(len(self.candidates))
        most = question.sample_sizes or [math.inf] * len(everyone)
        if question.sample_sizes:
            places = list(everyone)
        elif not (places := self.in_doubt()) and not question.stop_early:
            places = self._leading(self.with_status(*Status))
        drawn = {place: self.candidates[place].drawn for place in places}
        steps = {place: max(FIRST_LOOK - count, math.ceil((GROWTH - 1) * count)) for place, count in drawn.items()}
        planned, draws, new_cells = dict.fromkeys(places, 0), list[Draw](), set[int]()

        def progress(place: int) -> tuple[int, float]:
            """A first look is finished before the next is begun, so that a small budget goes to the likeliest."""
            return planned[place] // steps[place], planned[place] / steps[place] if drawn[place] else 0

        while places:
            place = min(places, key=progress)
            upcoming = self._draws(place, planned[place], 1) if planned[place] < most[place] else []
            further = {draw.cell for draw in upcoming if not self.labels.was_asked[draw.cell]} - new_cells
            with_it = len(new_cells) + len(further)
            size = question.round_size or question.workers * math.ceil(len(new_cells) / question.workers)
            if new_cells and with_it > size and (question.round_size or planned[place] >= steps[place]):
                break
            most_calls = with_it * (MOST_CALLS_TO_COMPARE if question.pairwise and cost else 1)
            if not upcoming or (most_calls > remaining and (not cost or cost([*draws, *upcoming]) > remaining)):
                places = [own for own in places if own != place]
                continue
            planned[place] += 1
            draws += upcoming
            new_cells |= further
        return {place: count for place, count in planned.items() if count}

    def _draws(self, place: int, skipped: int, count: int) -> list[Draw]:
        candidate = self.candidates[place]

        def draw(row: int, side: int, rewards: list[int]) -> Draw:
            # A row's draw is recorded with the candidate's label, or with the baseline's if it needs no other.
            is_the_record = side == CANDIDATE or not candidate.is_needed[:, row, CANDIDATE].any()
            return Draw(
                row=int(candidate.rows[row]),
                column=candidate.column if side == CANDIDATE else BASELINE,
                cell=int(candidate.cells[row, side]),
                rewards=rewards,
                chance=float(candidate.chances[row]),
                drawn_for=candidate.column if is_the_record else BASELINE,
                is_shown_second=candidate.is_preference[rewards[0]] and bool(candidate.is_shown_second[row]),
            )

        rows = candidate.queue[candidate.drawn + skipped :][:count].tolist()
        return [draw(row, side, rewards) for row in rows for side, rewards in candidate.needs(row)]


def _systems_with_a_chance(table: Table, reward: str) -> int:
    """Of passing by luck. A candidate that is a past system was picked from all of them, by its scores."""
    history = table.history(reward)
    is_scored = ~np.isnan(table.rewards[reward].scores[:, history])

    def is_a_past_system(column: int) -> bool:
        is_changed = table.answered(column) & ~table.is_unchanged(column)
        copied = (is_scored & (table.cells[:, history] == table.cells[:, [column]]))[is_changed].sum(0)
        return bool(copied.max(initial=0) > COPY_OF_A_PAST_SYSTEM * is_changed.sum())

    return table.candidate_count + any(map(is_a_past_system, table.candidates)) * (len(history) - 1)


def _templates(table: Table) -> dict[str, int]:
    """By unit; empty where there are none."""
    prompts = {table.units[row]: table.prompts[row] for row in np.flatnonzero(table.is_compared).tolist()}
    units = sorted(prompts, key=lambda unit: (prompts[unit], unit))
    found = find_templates([prompts[unit] for unit in units])
    return {} if found is None else dict(zip(units, found.tolist(), strict=True))
