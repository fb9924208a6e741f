"""The rewards that a decision starts from: where each comes from, and which of them the rechecks leave standing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np

from ..table.cases import is_note
from ..table.direction import doubt_of_a_cost
from .entry import Entry
from .identity import LOG_NAME, Cell, older_decide_ids, tidy
from .ledger import Line
from .purchases import Purchases
from .recheck import Noise, Rechecker, RecheckResult, RewardSource
from .requests import Request, repeat_id

HISTORY_NAME, SAVED_NAME = "the history", "the saved labels"
# Cells that are rechecked at first.
ALONE = 5  # of the log where it is the only source, and of the saved labels
BESIDE_OTHERS, OF_THE_HISTORY = 3, 2
SUSPECT = 8  # of rewards that may be another function's, are all the same, or look like a copy of the log's
LIKE_A_COPY = 0.8  # the share of a candidate's changed responses that have the log's reward
COARSE = 5  # distinct rewards. With so few, a changed or noisy scorer often agrees by chance.


class KnownRewards:
    """Those of one name. They stand until `recheck` finds otherwise."""

    def __init__(self, reward: str, entries: list[Entry], purchases: Purchases, seed: int) -> None:
        self.reward, self._entries, self._purchases, self._sign = reward, entries, purchases, int(entries[0].terms.sign)
        self._logged = {cell: reward for entry in entries for cell, reward in entry.logged_rewards().items()}
        self._rechecker = Rechecker(reward, purchases, float(np.std(list(self._logged.values()) or 0)), seed)
        self._sources: dict[str | int, RewardSource] = {}  # by name, or by a candidate's place
        self._saved: RewardSource | None = None
        self._is_rechecked = False
        if purchases.ledger.rewards:
            purchases.ledger.adopt_older(self._older_label_id)
        self.saved_scores = self._count_saved_scores()  # of each cell of this decision, before this run

    @property
    def has_gaps(self) -> bool:
        return any(
            np.isnan(entry.rows.rewards[entry.compared]).any() or np.isnan(entry.rows.labels[entry.answered]).any()
            for entry in self._entries
        )

    @property
    def noise(self) -> Noise:
        return self._rechecker.noise

    @property
    def has_begun(self) -> bool:
        """Whether any recheck has been answered."""
        return self._rechecker.steps > 0

    @property
    def is_coarse(self) -> bool:
        return len(set(self._logged.values())) <= COARSE

    @property
    def findings(self) -> list[RecheckResult]:
        return [source.finding for source in (self._saved, *self._sources.values()) if source]

    @property
    def of_the_log(self) -> RecheckResult:
        return self._finding(LOG_NAME)

    def recheck(self) -> None:
        """Saved labels come first: if they stand, so do the rechecks that were saved with them."""
        if self._is_rechecked:
            return
        self._is_rechecked = True
        if not self._purchases.scorer.is_by_people and (saved := self._saved_source()):
            self._saved = saved
            self._rechecker.check([saved])
            if saved.finding in (RecheckResult.OPEN, RecheckResult.NOT_SCORED):
                return
            if saved.finding is RecheckResult.CONFIRMED:
                self._purchases.prepaid = self._purchases.used
            else:
                ids = {cell: repeat_id(cell.id, saved.earlier_scores[cell]) for cell in saved.fresh}
                self._purchases.keep_only({Request(SAVED_NAME, cell, round=0, chance=0.0): ids[cell] for cell in ids})
        self._sources = dict(self._sources_in_files())
        self._rechecker.check(list(self._sources.values()))

    def recheck_also(self, cells: Iterable[Cell]) -> None:
        self._rechecker.check_also(list(self._sources.values()), cells)

    def rule_out_shift(self, size: float) -> None:
        """Rechecks more of the log, until a noisy scorer is shown to have grown kinder by less than this."""
        if LOG_NAME in self._sources:
            self._sources[LOG_NAME].decisive_shift = size
            self._rechecker.check(list(self._sources.values()))

    def standing(self) -> list[Entry]:
        """The entries with the saved labels, and without the rewards that the scorer does not give.

        A changed log is left with none.
        """
        entries = []
        for place, entry in enumerate(self._entries):
            rows = entry.rows
            if self._drops_history():
                rows = rows.without_history()
            if self._is_dropped(place):
                rows = replace(rows, labels=np.full_like(rows.labels, np.nan)).with_rewards(rows.rewards)
            if self.of_the_log is RecheckResult.CHANGED:
                rows = rows.with_rewards(np.full_like(rows.rewards, np.nan))
            entries.append(self._with_saved_labels(replace(entry, rows=rows)))
        return entries

    def _with_saved_labels(self, entry: Entry) -> Entry:
        """Those that other decisions have drawn are rewards like any other."""
        if not (given := self._purchases.ledger.given):
            return entry
        rewards, labels = entry.rows.rewards.copy(), entry.rows.labels.copy()
        for column, rows, cell in ((rewards, entry.compared, entry.logged_cell), (labels, entry.answered, entry.cell)):
            for row in (row for row in rows if np.isnan(column[row])):
                column[row] = self._sign * given.get(cell(row).id, {}).get(self.reward, np.nan)
        return replace(entry, rows=replace(entry.rows, labels=labels).with_rewards(rewards))

    def set_aside(self) -> list[str] | None:
        """The systems whose rewards the scorer does not give. None says all of them, since the scorer has changed."""
        if self.of_the_log is RecheckResult.CHANGED:
            return None
        past = (
            [one.name for one in self._entries[0].rows.history]
            if self._finding(HISTORY_NAME) is RecheckResult.CHANGED
            else []
        )
        return past + [
            entry.name for place, entry in enumerate(self._entries) if self._finding(place) is RecheckResult.CHANGED
        ]

    def fault(self) -> str:
        """Why this scorer cannot give a verdict, if it cannot."""
        failures = self._purchases.failures
        if self.of_the_log is RecheckResult.UNRELATED:
            return (
                f"the scorer does not give the log's rewards, or anything like them ({self._example(LOG_NAME)}). "
                "Mend it, or check the reward's column and direction. For a new scorer, give the log its scores"
            )
        is_stuck = self._purchases.is_down and RecheckResult.OPEN in self.findings
        if (self.of_the_log is RecheckResult.NOT_SCORED and not failures) or self._would_borrow_a_cost():
            return (
                f"the scorer gives no {self.reward!r}, and some responses lack it. Give every system's file that "
                "column, or have the scorer return it"
            )
        if is_stuck or self.of_the_log is RecheckResult.NOT_SCORED or (self._saved and not self._sources and failures):
            return (
                f"the scorer keeps failing on responses whose reward is known (first: {failures[0]}). Mend it or, if "
                "it cannot score those, pass --no-recheck (in Python, recheck=False)"
            )
        if self._sign < 0 and not self._entries[0].terms.is_direction_stated:
            by_system = defaultdict(list)
            for label in (label for label in self._purchases.labels if self.reward in label.rewards):
                by_system[label.system].append(label.rewards[self.reward])
            return doubt_of_a_cost(self.reward, by_system.values())
        return ""

    def _would_borrow_a_cost(self) -> bool:
        """A cost is a call's, so an identical response shares it only where rechecks show that the scorer gives it."""
        if self._is_rechecked or self._sign > 0 or not is_note(self.reward) or self.reward in self._purchases.given:
            return False
        lacking = (entry for entry in self._entries if np.isnan(entry.rows.labels).all())
        return any(all(map(entry.rows.is_unchanged, entry.answered)) for entry in lacking)

    def warnings(self) -> Iterator[str]:
        if superseded := self._purchases.ledger.superseded:
            yield (
                f"scorer_changed: {superseded:,} saved label(s) are of another scorer, or of this one before it "
                f"changed. They are not used, and have been moved to {self._purchases.ledger.superseded_path}."
            )
        if self.of_the_log is RecheckResult.CHANGED:
            yield (
                f"log_rescored: the scorer no longer gives the log's rewards ({self._example(LOG_NAME)}), so they are "
                "not used, and a random part of the log is scored afresh."
            )
        for key, source in self._sources.items():
            if key != LOG_NAME and self._is_dropped(key):
                why = self._example(key) if source.disagreeing else "it fails on them"
                yield f"rewards_set_aside: the scorer does not give the rewards of {source.system} ({why})."
        if deviation := self.noise.variance**0.5:
            yield f"noisy_scorer: two scores of one response differ. A score's deviation, {deviation:.2g}, is counted."

    def cells_by_id(self) -> dict[str, Cell]:
        """The log's and the candidates', also under the ids that release 0.2 gave to one cell alone."""
        older = {id: next(iter(cells)) for id, cells in self._cells_by_older_id.items() if len(cells) == 1}
        return older | {cell.id: cell for _, cell in self._cells()}

    def _cells(self) -> Iterator[tuple[str, Cell]]:
        """Each with the log's prompt."""
        for entry in self._entries:
            for row in entry.compared:
                prompt = entry.rows.prompts[row] or entry.rows.units[row]
                yield from ((prompt, entry.cell(row)), (prompt, entry.logged_cell(row)))

    @cached_property
    def _cells_by_older_id(self) -> dict[str, set[Cell]]:
        cells = defaultdict(set)
        for prompt, cell in self._cells():
            for id in older_decide_ids(prompt, cell.response):
                cells[id].add(cell)
        return cells

    def _older_label_id(self, line: Line) -> str | None:
        """A program's score of a text that had lost its indentation is no score of the response. A person's is."""
        cells, scored = self._cells_by_older_id.get(line["label_id"], set()), str(line.get("response"))
        if not self._purchases.scorer.is_by_people:
            cells = {cell for cell in cells if scored in (cell.response, cell.response.rstrip())}
        if len(cells) > 1:
            cells = {cell for cell in cells if cell.case.id == tidy(str(line.get("prompt_id")))}
        return next(iter(cells)).id if len(cells) == 1 else None

    def _count_saved_scores(self) -> dict[Cell, int]:
        if not (saved := self._purchases.ledger.rewards):
            return {}
        cells = {cell.id: cell for cell in {*(cell for _, cell in self._cells()), *self._past}}
        return {
            cells[id]: next(n for n in count() if repeat_id(id, n) not in saved) for id in sorted(cells.keys() & saved)
        }

    @cached_property
    def _past(self) -> dict[Cell, float]:
        return {cell: reward for entry in self._entries for cell, reward in entry.past_rewards().items()}

    def _saved_source(self) -> RewardSource | None:
        ledger = self._purchases.ledger
        earlier = {} if ledger.is_superseded else self.saved_scores
        saved = {cell: ledger.rewards[cell.id].get(self.reward, np.nan) for cell in earlier}
        saved = {cell: reward for cell, reward in saved.items() if not np.isnan(reward)}
        labels = {cell: reward for cell, reward in saved.items() if cell not in self._logged and cell not in self._past}
        if not (rewards := labels if len(labels) >= ALONE else saved):
            return None
        first = SUSPECT if ledger.may_be_anothers or len(set(rewards.values())) == 1 else ALONE
        return RewardSource(SAVED_NAME, rewards, first, self._sign, earlier_scores=earlier, logged=self._logged_beside)

    @cached_property
    def _logged_beside(self) -> dict[Cell, float]:
        """The log's reward on the prompt of each of the candidates' cells."""
        return {
            entry.cell(row): self._sign * entry.rows.rewards[row] for entry in self._entries for row in entry.answered
        }

    def _sources_in_files(self) -> Iterator[tuple[str | int, RewardSource]]:
        others: dict[str | int, RewardSource] = {}
        if past := self._past:
            open_cells = {cell for _, cell in self._cells()} - self._logged.keys()
            borrowed = {cell: reward for cell, reward in past.items() if cell in open_cells}
            others[HISTORY_NAME] = RewardSource(
                HISTORY_NAME, borrowed or past, OF_THE_HISTORY, self._sign, bool(borrowed)
            )
        for place, entry in enumerate(self._entries):
            if own := {cell: r for cell, r in entry.own_rewards().items() if self._logged.get(cell) != r}:
                as_logged = np.mean([reward == self._logged_beside.get(cell) for cell, reward in own.items()])
                first = SUSPECT if len(set(own.values())) == 1 or as_logged >= LIKE_A_COPY else BESIDE_OTHERS
                others[place] = RewardSource(entry.name, own, first, self._sign, logged=self._logged_beside)
        if self._logged:
            first = BESIDE_OTHERS if others else ALONE
            yield LOG_NAME, RewardSource(LOG_NAME, self._logged, first, -self._sign, is_the_log=True)
        yield from others.items()

    def _finding(self, key: str | int) -> RecheckResult:
        return self._sources[key].finding if key in self._sources else RecheckResult.CONFIRMED

    def _is_dropped(self, key: str | int) -> bool:
        if self._finding(key) is RecheckResult.NOT_SCORED:
            return self._sources[key].is_needed
        return self._finding(key) in (RecheckResult.CHANGED, RecheckResult.UNRELATED)

    def _drops_history(self) -> bool:
        """Beside a changed log, two cells that agree are too few."""
        history = self._sources.get(HISTORY_NAME)
        is_outdated = history is not None and self.of_the_log is RecheckResult.CHANGED and not history.is_needed
        return is_outdated or self._is_dropped(HISTORY_NAME)

    def _example(self, key: str | int) -> str:
        source = self._sources[key]
        cell, *others = source.disagreeing
        return (
            f"{1 + len(others)} of {len(source.fresh)} rechecks differ; "
            f"the first was {source.rewards[cell]:g}, and is now {source.fresh[cell][0]:g}"
        )
