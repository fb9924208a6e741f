"""Hands an experiment's requests to raters who work at once, and tells it their ratings. Any thread may call it."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...experiment.loop import AnyLoop
from ...experiment.requests import RUN, Request, Score
from ...table.identity import first_id, has_text, repeat_id

# In seconds.
GONE_AFTER, GONE_AFTER_CLOSING = 30.0, 3.0  # without a sign from a rater's page; the second allows for a reload
SHARED_AFTER = 60.0  # an item that one rater has held this long goes to another too, who has nothing else to do
LONGEST_WAIT = 2.0  # for the next round, before a page is told to ask again
AHEAD_PER_RATER = 3  # items of later rounds, so that nobody waits for the slowest
SECOND_RATER_SHARE = 0.1  # of the ratings
MOST_LOOKED_UP = 200  # items of later rounds, among which one that was handed out before a restart is sought


class Desk:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.experiment: AnyLoop | None = None
        self.is_finished = False
        self._present_until: dict[str, float] = {}  # by rater
        self._held: dict[str, tuple[Request, float]] = {}  # by rater, with the time since
        self._handed_out: dict[str, Request] = {}  # by `shown_id`
        self._skipped_by: dict[str, dict[str, str]] = defaultdict(dict)  # by `Request.id`: each rater, with their note
        self._taken_back: dict[str, str] = {}  # by rater, the id that they are to rate again

    @property
    def raters(self) -> set[str]:
        """Those whose page is open."""
        return {rater for rater, until in self._present_until.items() if until > time.monotonic()}

    def item_for(self, rater: str) -> Request | None:
        """The one that they hold, or else a new one. None while there is nothing for them to do."""
        with self.changed:
            self._present_until[rater] = time.monotonic() + GONE_AFTER
            self.changed.wait_for(lambda: self.is_finished or self._assign(rater), LONGEST_WAIT)
            if self.is_finished:
                self._present_until.pop(rater, None)
                self.changed.notify_all()
                return None
            return self._held[rater][0] if rater in self._held else None

    def leave(self, rater: str) -> None:
        with self.changed:
            self._present_until[rater] = min(self._present_until.get(rater, 0), time.monotonic() + GONE_AFTER_CLOSING)

    def find(self, shown_id: str) -> Request | None:
        with self.changed:
            if shown_id in self._handed_out or not self.experiment:
                return self._handed_out.get(shown_id)
            requests = (*self._open(MOST_LOOKED_UP), *self._for_a_second_rater(""))
            return next((request for request in requests if request.shown_id == shown_id), None)

    def rate(self, rater: str, request: Request, ratings: Mapping[str, float], note: str) -> None:
        """It is on the disk when this returns. If another rater was quicker, it is kept as a second rating."""
        with self.changed:
            assert self.experiment
            rated_by = self._rated_by(request)
            if request.id in self.experiment.log.rewards:
                if rater in rated_by:  # the page has sent it again
                    return
                request = self._repeated(request)
            self._tell(request, ratings, rater, note)

    def skip(self, rater: str, request: Request, note: str) -> None:
        """It goes to the other raters, and counts as skipped once all who are there have skipped it."""
        with self.changed:
            self._skipped_by[request.id][rater] = note
            self._held.pop(rater, None)
            self._settle_skips()

    def undo(self, rater: str) -> bool:
        """Takes back their last rating, and gives them that item again. False if there is none."""
        with self.changed:
            if not (self.experiment and (own := self.ratings_of(rater))) or self.is_finished:
                return False
            self.experiment.withdraw(own[-1])
            self._skipped_by.pop(own[-1], None)
            self._held.pop(rater, None)
            self._taken_back[rater] = own[-1]
            self.changed.notify_all()
            return True

    def ratings_of(self, rater: str) -> list[str]:
        """Their ids, in this decision."""
        lines = self.experiment.log.own_lines if self.experiment else []
        return list(dict.fromkeys(line["label_id"] for line in lines if line.get("rater") == rater))

    def _tell(self, request: Request, ratings: Mapping[str, float], rater: str, note: str) -> None:
        assert self.experiment
        self.experiment.tell(request, Score(dict(ratings), {"rater": rater} | ({"note": note} if note else {})))
        self._held.pop(rater, None)
        self.changed.notify_all()

    def _settle_skips(self) -> None:
        for request in self._open(0):
            if (notes := self._skipped_by.get(request.id)) and self.raters <= notes.keys():
                rater, note = list(notes)[-1], "; ".join(filter(None, notes.values()))
                self._tell(request, dict.fromkeys(self.rewards_of(request), math.nan), rater, note)

    def rewards_of(self, request: Request) -> list[str]:
        """Those that a rater is asked for."""
        assert self.experiment
        return self.experiment.rewards_asked(request)

    def _open(self, ahead: int) -> list[Request]:
        requests = self.experiment.upcoming(ahead) if self.experiment else []
        return [one for one in requests if one.kind != RUN and has_text(one.first) and has_text(one.second)]

    def _assign(self, rater: str) -> bool:
        """Returns whether they hold an item."""
        self._settle_skips()
        if rater not in self._held and (request := next(self._choices(rater), None)):
            self._held[rater], self._handed_out[request.shown_id] = (request, time.monotonic()), request
        return rater in self._held

    def _choices(self, rater: str) -> Iterator[Request]:
        """From the most useful down. A round's are in the order of their hashes, which hides the systems."""
        if not (self.experiment and self.experiment.waiting):
            return
        if id := self._taken_back.pop(rater, None):
            yield from (one for one in (*self._open(MOST_LOOKED_UP), *self._for_a_second_rater("")) if one.id == id)
        others, due = self.raters - {rater}, sorted(self._open(0), key=lambda one: one.shown_id)
        held_since = {request.id: since for holder, (request, since) in self._held.items() if holder in others}
        ahead = AHEAD_PER_RATER * len(others)
        later = sorted(self._open(ahead)[len(due) :], key=lambda one: one.shown_id)
        has_room = self.experiment.remaining > ahead + len(others)
        second = list(self._for_a_second_rater(rater)) if has_room and self._lacks_second_ratings(held_since) else []

        def suits(request: Request) -> bool:
            """A recheck goes back to its first rater only if nobody else is there to take it."""
            rated_by, skipped_by = self._rated_by(request), self._skipped_by.get(request.id, {})
            return rater not in skipped_by and not (rater in rated_by and others - rated_by - skipped_by.keys())

        yield from (one for one in (*second, *due, *later) if one.id not in held_since and suits(one))
        yield from (
            one for one in due if held_since.get(one.id, math.inf) < time.monotonic() - SHARED_AFTER and suits(one)
        )

    def _rated_by(self, request: Request) -> set[str]:
        assert self.experiment
        lines = (line for line in self.experiment.log.lines if first_id(line["label_id"]) == request.cell.id)
        return {line["rater"] for line in lines if "rater" in line}

    def _lacks_second_ratings(self, held: Mapping[str, float]) -> bool:
        assert self.experiment
        ids = {*(line["label_id"] for line in self.experiment.log.own_lines), *held}
        return sum(id != first_id(id) for id in ids) + 1 <= SECOND_RATER_SHARE * len(ids)

    def _for_a_second_rater(self, rater: str) -> Iterator[Request]:
        """Repeats of the items that another rater alone has rated."""
        assert self.experiment
        log = self.experiment.log
        by_others = {line["label_id"] for line in log.lines if line.get("rater", rater) != rater}
        for label in sorted(self.experiment.labels, key=lambda label: label.cell.id):
            if (id := label.cell.id) in by_others and repeat_id(id, 1) not in log.rewards:
                is_second = log.was_shown_second.get(id, False)
                yield Request(label.system, label.cell, 0, 0.0, repeat=1, is_shown_second=is_second)

    def _repeated(self, request: Request) -> Request:
        assert self.experiment
        while request.id in self.experiment.log.rewards:
            request = replace(request, repeat=request.repeat + 1, drawn_for="")
        return request
