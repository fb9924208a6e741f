"""The runs of the systems that are run on demand. Each is stored as it arrives, and never made again."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from ..storage.atomic import PRIVATE
from ..storage.runs import Run, StoredRun, append_run, check_writable, read_runs, withdraw_runs
from ..table.identity import repeat_of
from .bill import Bill
from .question import Question
from .requests import Request
from .run_outcomes import Outage, as_run

TRIES, OUTAGES_IN_A_ROW = 3, 16  # of one run, and of all, after which the server is taken to be down
# Failures in a row are not the system's own if its other runs give them less than this chance, or if it has no others.
BY_CHANCE, FAILURES_FROM_THE_START = 1e-6, 10


class Runs:
    """Without a path, they last as long as the object."""

    def __init__(
        self,
        question: Question,
        runnable: Collection[str] = (),
        path: Path | None = None,
        mode: int = PRIVATE,
        of_other_files: Mapping[str, StoredRun] = {},
    ) -> None:
        self.runnable, self.path, self.bill = runnable, path if runnable else None, Bill(question.prices)
        self._rewards, self._mode, self._decision = question.rewards, mode, ""
        self.stored = {**read_runs([path] if path else []), **of_other_files}  # by `Request.id`
        self.of_other_files = of_other_files
        self.made = 0  # in this run of the program
        self.made_before = 0  # for this decision
        self.fault = ""  # why no more can be made
        self._outages, self._outages_in_a_row = Counter[str](), 0
        if self.path:
            check_writable(self.path, mode)

    def take_up(self, decision: str) -> None:
        """What was paid for it before counts. Its later stages keep the first one's name."""
        if not self._decision:
            self._decision = decision
            for stored in (stored for stored in self.stored.values() if stored.decision == decision):
                self.bill.add_earlier(stored.system, stored.run.cost)
                self.made_before += 1

    def of(self, request: Request) -> Run | None:
        return self.stored[request.id].run if request.id in self.stored else None

    def add(self, request: Request, outcome: Any) -> None:
        """After an outage, the run is still to be made."""
        if request.id in self.stored:
            return
        if isinstance(run := as_run(outcome, request, self._rewards), Outage):
            self.bill.release(request)
            self._outages[request.id] += 1
            self._outages_in_a_row += 1
            if run.is_lasting or self._outages[request.id] >= TRIES or self._outages_in_a_row >= OUTAGES_IN_A_ROW:
                self.fault = self.fault or _down(request.system, run.cause)
            return
        run, case = run._replace(cost=self.bill.pay(request, run.cost, bool(run.error))), request.cell.case
        self.stored[request.id] = StoredRun(run, request.system, repeat_of(request.cell.response), self._decision)
        self.made, self._outages_in_a_row = self.made + 1, 0
        if self.path:
            about = {"prompt_id": case.id} if case.id else {}
            about |= {"prompt": case.prompt, "case_context": case.context}
            append_run(self.path, request.id, self.stored[request.id], about, self._mode)

    def withdraw_unlikely_failures(self, requests: Sequence[Request]) -> None:
        """`requests` are in a random order, so a long streak of failures shows that something else broke down."""
        for system in dict.fromkeys(request.system for request in requests):
            own = [(one.id, run.error) for one in requests if one.system == system and (run := self.of(one))]
            streaks = [list(runs) for has_failed, runs in groupby(own, lambda run: bool(run[1])) if has_failed]
            streak = max(streaks, key=len, default=[])
            others, other_failures = len(own) - len(streak), sum(map(len, streaks)) - len(streak)
            chance = ((other_failures + 1) / (others + 2)) ** len(streak)
            if chance < BY_CHANCE or (not others and len(streak) >= FAILURES_FROM_THE_START):
                self.fault = _down(system, f"{len(streak):,} runs failed in a row, first because {streak[0][1]}")
                for id, _ in streak:
                    del self.stored[id]
                if self.path:
                    withdraw_runs(self.path, dict(streak), self._mode)


def _down(system: str, cause: str) -> str:
    return f"{system} cannot be run ({cause}). That does not count against it: mend it, and run this again"


class Completion:
    """Asks for the runs that a system still lacks, as an experiment would, and scores none."""

    def __init__(self, runs: Runs, requests: Sequence[Request]) -> None:
        self._runs = runs
        self._requests = sorted({one.id: one for one in requests}.values(), key=lambda one: one.id)  # so at random
        self._pending = {request.id: request for request in self._requests if not runs.of(request)}

    @property
    def left(self) -> int:
        return sum(not self._runs.of(request) for request in self._requests)

    def ask(self) -> list[Request]:
        if not (requests := [] if self._runs.fault else self._runs.bill.admit(list(self._pending.values()))):
            self._runs.withdraw_unlikely_failures(self._requests)
        return requests

    def tell(self, request: Request, outcome: Any) -> None:
        self._runs.add(request, outcome)
        if self._runs.of(request):
            self._pending.pop(request.id, None)

    def runs_to_start(self, ahead: int) -> list[Request]:
        return [] if self._runs.fault else self._runs.bill.admit(list(self._pending.values()))
