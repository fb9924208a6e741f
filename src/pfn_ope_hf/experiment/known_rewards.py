"""The scores that an experiment starts from: where each comes from, and which of them the rechecks leave standing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np

from ..modeling.table import Floats
from ..table.identity import LOG_NAME, Cell, earlier_name, is_another_version, repeat_id
from ..table.table import BASELINE, NO_CELL, State, Table
from ..warning_codes import Code
from .label_log import LabelLog
from .question import Question
from .recheck import WITNESSES, DoubtedScores, Rechecker, RecheckResult, RewardSource
from .requests import Request

HISTORY_NAME, SAVED_NAME = "the history", "the saved labels"
# Cells that are rechecked at first.
ALONE = 5  # of the log where it is the only source, and of the saved labels
BESIDE_OTHERS, OF_THE_HISTORY = 3, 2
SUSPECT = 8  # of rewards that may be another function's, are all the same, or look like a copy of the log's
LIKE_A_COPY = 0.8  # the share of a candidate's changed responses that have the log's reward
COARSE = 5  # distinct rewards. With so few, a changed or noisy scorer often agrees by chance.


class KnownRewards:
    """Those of one name, in the user's own sign. They stand until rechecks find otherwise."""

    def __init__(self, table: Table, reward: str, log: LabelLog, question: Question, of_runs: Sequence[Cell]) -> None:
        """`of_runs` are the responses of stored runs, which are not in the table and may have saved labels."""
        self.table, self.reward, self._log, self._sign = table, reward, log, int(table.rewards[reward].sign)
        self.scores = table.rewards[reward].scores  # with any that were doubted, and have passed their rechecks
        self._rows, self._is_preference = table.in_order(table.is_compared), question.is_preference(reward)
        self.cell = table.pair if self._is_preference else table.cell
        logged = self._by_cell([BASELINE]).values() if question.recheck else ()
        self.rechecker, self.is_coarse = Rechecker(float(np.std([*logged] or 0)), question), len({*logged}) <= COARSE
        self.sources: dict[str | int, RewardSource] = {}  # by name, or by a candidate's column
        self.saved: RewardSource | None = None
        self.contradicted: list[DoubtedScores] = []  # that were tried again in vain
        self.is_rechecked = False
        self.must_finish = False  # no verdict stands while a recheck that was chosen for it is unanswered
        cells = self.cells_by_id | {cell.id: cell for cell in of_runs} if log.rewards else {}
        saved = cells.keys() & log.rewards.keys()
        self.saved_scores = {  # how many each cell had, before this run
            cells[id]: next(n for n in count() if repeat_id(id, n) not in log.rewards) for id in sorted(saved)
        }

    @property
    def has_gaps(self) -> bool:
        state = self.table.state(self.reward)[self._rows]
        return bool((state[:, : self.table.candidates.stop] == State.ANSWERED).any())

    @property
    def findings(self) -> list[RecheckResult]:
        return [source.finding for source in (self.saved, *self.sources.values()) if source]

    @property
    def is_open(self) -> bool:
        return RecheckResult.OPEN in self.findings or (self.must_finish and self.rechecker.has_targets)

    def due(self) -> list[tuple[RewardSource, Request]]:
        """The rechecks. A comparison is repeated in the order that it had."""
        return [
            (source, replace(request, is_shown_second=self._log.was_shown_second.get(request.cell.id, False)))
            for source, request in self.rechecker.due()
        ]

    def finding(self, key: str | int) -> RecheckResult:
        return self.sources[key].finding if key in self.sources else RecheckResult.CONFIRMED

    @cached_property
    def cells_by_id(self) -> dict[str, Cell]:
        return {id: self.cell(row, column) for id, (row, column) in self._places_by_id.items()}

    def begin_with_saved_labels(self) -> None:
        log, in_files = self._log, self._by_cell([BASELINE, *self.table.history(self.reward)])
        earlier = {cell: scores for cell, scores in self.saved_scores.items() if cell.id in log.rewards}
        saved = {cell: log.rewards[cell.id].get(self.reward, np.nan) for cell in earlier}
        saved = {cell: reward for cell, reward in saved.items() if not np.isnan(reward)}
        labels = {cell: reward for cell, reward in saved.items() if cell not in in_files}
        if not log.superseded and (rewards := labels if len(labels) >= ALONE else saved):
            is_own = set(log.scorers.values()) == {log.scorer}
            first = ALONE if is_own and len(set(rewards.values())) > 1 else SUSPECT
            self.saved = RewardSource(
                SAVED_NAME, rewards, first, self._sign, True, earlier, self._logged_beside, is_of_this_scorer=is_own
            )
        self.rechecker.turn_to([self.saved] if self.saved else [])

    def begin_with(self, doubted: DoubtedScores) -> RewardSource | None:
        """None if they would give the baseline and the candidates no score that they lack."""
        ids = sorted(doubted.scores.keys() & self._places_by_id.keys()) if doubted.scores else []
        is_open = np.isnan(self.scores) & (np.arange(self.scores.shape[1]) < self.table.candidates.stop)
        if not any(is_open[self._places_by_id[id]] and id not in self._log.rewards for id in ids):
            return None
        rewards = {self.cells_by_id[id]: doubted.scores[id] for id in ids}
        source = RewardSource("the scores that were set aside", rewards, SUSPECT, -self._sign)
        later = {cell: doubted.later[cell.id] for cell in rewards if cell.id in doubted.later}
        differing = [cell for cell in later if source.differ(later[cell], rewards[cell])]
        differing.sort(key=lambda cell: -abs(later[cell] - rewards[cell]))
        source.witnesses = {cell: later[cell] for cell in differing[:WITNESSES]}
        self.rechecker.turn_to([source])
        return source

    def restore(self, doubted: DoubtedScores, drops_later: bool) -> None:
        if drops_later:
            self.scores = np.where(self.scores == self._of_each_cell(doubted.later), np.nan, self.scores)
        self.scores = np.where(np.isnan(self.scores), self._of_each_cell(doubted.scores), self.scores)

    def begin_with_the_table(self) -> None:
        self.sources, logged = {}, self._by_cell([BASELINE])
        if past := self._by_cell(self.table.history(self.reward)):
            compared = (self.cell(row, column) for column in self._compared for row in self._rows.tolist())
            open_cells = set(compared) - logged.keys()
            borrowed = {cell: reward for cell, reward in past.items() if cell in open_cells}
            source = RewardSource(HISTORY_NAME, borrowed or past, OF_THE_HISTORY, self._sign, bool(borrowed))
            self.sources[HISTORY_NAME] = source
        for column in self.table.candidates:
            if own := {cell: reward for cell, reward in self._by_cell([column]).items() if logged.get(cell) != reward}:
                as_logged = np.mean([reward == self._logged_beside.get(cell) for cell, reward in own.items()])
                first = SUSPECT if len(set(own.values())) == 1 or as_logged >= LIKE_A_COPY else BESIDE_OTHERS
                name = self.table.systems[column].name
                self.sources[column] = RewardSource(name, own, first, self._sign, logged=self._logged_beside)
        if logged:
            first = BESIDE_OTHERS if self.sources else ALONE
            self.sources = {
                LOG_NAME: RewardSource(LOG_NAME, logged, first, -self._sign, is_the_log=True)
            } | self.sources
        self.rechecker.turn_to(list(self.sources.values()))

    @property
    def has_another_version(self) -> bool:
        """Whether the scorer's file was edited after it gave some of these scores."""
        in_table = self.table.rewards[self.reward].scorers
        scorers = {
            *map(str, (line.get("scored_by") for line in self._log.lines)),
            *(() if in_table is None else in_table.flat),
        }
        return any(is_another_version(scorer, self._log.scorer) for scorer in scorers)

    def is_by_this_scorer(self, row: int, column: int) -> bool:
        in_table = self.table.rewards[self.reward].scorers
        scorer = self._log.scorers.get(self.cell(row, column).id, "" if in_table is None else in_table[row, column])
        return bool(scorer == self._log.scorer)

    def with_standing_scores(self, table: Table) -> Table:
        """Those that the scorer no longer gives become a signal."""
        scores, name = self._standing(), earlier_name(self.reward)
        if (is_set_aside := (scores != self.scores) & ~np.isnan(self.scores)).any() and self._has_set_aside:
            earlier = np.where(is_set_aside, self.scores, table.signals.get(name, np.nan))
            table = replace(table, signals={**table.signals, name: earlier})
        return table.with_scores(self.reward, scores)

    @property
    def _has_set_aside(self) -> bool:
        """A candidate's own file may hold a copy or a placeholder, which is no signal."""
        return RecheckResult.CHANGED in (self.finding(LOG_NAME), self.finding(HISTORY_NAME))

    def _standing(self) -> Floats:
        """[n, S]: without the scores that the scorer does not give, and with the labels of other decisions."""
        scores, is_changed = self.scores.copy(), self.finding(LOG_NAME) is RecheckResult.CHANGED
        history = self.sources.get(HISTORY_NAME)
        is_outdated = history is not None and is_changed and not history.is_needed  # two cells that agree are too few
        if is_outdated or self._is_dropped(HISTORY_NAME):
            scores[:, self.table.candidates.stop :] = np.nan
        if is_changed:
            scores[:, BASELINE] = np.nan
        scores[:, list(filter(self._is_dropped, self.table.candidates))] = np.nan
        given = {cell.id: fresh[0] for cell, fresh in self.sources[LOG_NAME].fresh.items()} if is_changed else {}
        if given := given | {id: own[self.reward] for id, own in self._log.given.items() if self.reward in own}:
            own = scores[:, self._compared]
            scores[:, self._compared] = np.where(np.isnan(own), self._of_each_cell(given)[:, self._compared], own)
        return scores

    def set_aside(self) -> list[str] | None:
        """The systems whose scores the scorer does not give. None says all of them, since the scorer has changed."""
        if self.finding(LOG_NAME) is RecheckResult.CHANGED:
            return None
        keys = {column: HISTORY_NAME for column in self.table.history(self.reward)}
        columns = (*keys, *self.table.candidates)
        changed = (column for column in columns if self.finding(keys.get(column, column)) is RecheckResult.CHANGED)
        return [self.table.systems[column].name for column in changed]

    def warnings(self) -> Iterator[str]:
        if self.finding(LOG_NAME) is RecheckResult.CHANGED:
            yield Code.SCORER_CHANGED.warning(
                f"the scorer no longer gives the log's rewards ({self.example(LOG_NAME)}), so they are not used, and "
                "a random part of the log is scored afresh."
            )
        for key, source in self.sources.items():
            if key != LOG_NAME and self._is_dropped(key):
                why = self.example(key) if source.disagreeing else "it fails on them"
                yield Code.SCORER_CHANGED.warning(f"the scorer does not give the rewards of {source.system} ({why}).")
        if deviation := self.rechecker.noise.variance**0.5:
            yield Code.NOISY_SCORER.warning(
                f"two scores of one response differ. The intervals allow for a deviation of {deviation:.2g}."
            )

    def example(self, key: str | int) -> str:
        source = self.sources[key]
        cell, *others = source.disagreeing
        return (
            f"{1 + len(others)} of {len(source.fresh)} rechecks differ; "
            f"the first was {source.rewards[cell]:g}, and is now {source.fresh[cell][0]:g}"
        )

    @property
    def _compared(self) -> range:
        return range(self.table.candidates.stop)

    def _is_dropped(self, key: str | int) -> bool:
        if self.finding(key) is RecheckResult.NOT_SCORED:
            return self.sources[key].is_needed
        return self.finding(key) in (RecheckResult.CHANGED, RecheckResult.UNRELATED)

    def _by_cell(self, columns: Sequence[int]) -> dict[Cell, float]:
        """In an order that the rows' content fixes."""
        can_be_rechecked = (~np.isnan(self.scores) & ~self.table.lacks_text)[self._rows]
        can_be_rechecked[:, BASELINE] &= not self._is_preference
        scored = ((row, own) for own in columns for row in self._rows[can_be_rechecked[:, own]].tolist())
        return {self.cell(row, column): float(self.scores[row, column]) + 0 for row, column in scored}

    @cached_property
    def _logged_beside(self) -> dict[Cell, float]:
        """The log's reward on the prompt of each of the candidates' cells."""
        table, logged = self.table, self.scores[:, BASELINE].tolist()
        answered = ((row, own) for own in table.candidates for row in np.flatnonzero(table.answered(own)).tolist())
        return {self.cell(row, column): logged[row] for row, column in answered}

    @cached_property
    def _places_by_id(self) -> dict[str, tuple[int, int]]:
        """The row and the first column of each response that a score could be of use for."""
        cells = self.table.cells
        is_of_use = self.table.is_compared[:, None] & (cells != NO_CELL) & ~self.table.lacks_text
        is_of_use[:, self.table.candidates.stop :] &= ~np.isnan(self.scores[:, self.table.candidates.stop :])
        columns, rows = np.nonzero(is_of_use.T)
        first = np.unique(cells[rows, columns], return_index=True)[1]
        places = zip(rows[first].tolist(), columns[first].tolist(), strict=True)
        return {self.cell(*place).id: place for place in places}

    def _of_each_cell(self, by_id: Mapping[str, float]) -> Floats:
        """[n, S]."""
        by_cell = np.full(self.table.cells.max() + 2, np.nan)
        for id in by_id.keys() & self._places_by_id.keys():
            by_cell[self.table.cells[self._places_by_id[id]]] = by_id[id]
        return by_cell[self.table.cells]
