"""The money that a decision has spent, and the cap on it."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from .question import Prices
from .requests import RUN, Request

SCORER = None  # stands beside the systems' names
ROUNDING = 1e-9


class Bill:
    """A call counts from the moment that it is asked for, at the most that it is expected to cost."""

    def __init__(self, prices: Prices) -> None:
        self.prices = prices
        self.paid: dict[str | None, list[float]] = defaultdict(list)  # the cost of each call, by whom it called
        self.spent = self.spent_before = 0.0  # the second is the part of earlier runs of the program
        self._free: set[str | None] = set()  # those that have answered, and named no cost
        self._in_flight: dict[str, str | None] = {}  # whom each calls, by `Request.id`

    def add_earlier(self, callee: str | None, cost: float | None) -> None:
        if cost is not None:
            self.paid[callee].append(cost)
            self.spent, self.spent_before = self.spent + cost, self.spent_before + cost

    def pay(self, request: Request, cost: float | None, has_failed: bool) -> float | None:
        """Returns the call's own `cost`, or else the stated price."""
        self.release(request)
        callee = _callee(request)
        if (cost := self._stated(callee) if cost is None else cost) is not None:
            self.paid[callee].append(cost)
            self.spent += cost
        elif not has_failed:
            self._free.add(callee)
        return cost

    def release(self, request: Request) -> None:
        self._in_flight.pop(request.id, None)

    def admit(self, requests: Iterable[Request]) -> list[Request]:
        """Those that are in flight, and further ones in their order while the cap allows."""
        if self.prices.cap is None:
            return list(requests)
        most = {callee: self._most(callee) for callee in self._in_flight.values()}
        left = self.prices.cap - self.spent - sum(most[callee] or 0 for callee in self._in_flight.values())
        admitted, is_full = [], None in most.values()  # a call of unknown cost goes alone
        for request in requests:
            if request.id not in self._in_flight:
                if (callee := _callee(request)) not in most:
                    most[callee] = self._most(callee)
                cost = most[callee]
                is_full |= left <= 0 if cost is None else cost > left + ROUNDING
                if is_full := is_full or self._is_too_soon_for_more(callee):
                    continue
                self._in_flight[request.id], left, is_full = callee, left - (cost or 0), cost is None
            admitted.append(request)
        return admitted

    @property
    def is_waiting(self) -> bool:
        return bool(self._in_flight)

    @property
    def is_known(self) -> bool:
        return any(self.paid.values())

    @property
    def lacks_prices(self) -> bool:
        """Whether there is a cap, and nothing that has answered has a cost to count against it."""
        is_priced = self.is_known or self.prices.label is not None or self.prices.run is not None
        return self.prices.cap is not None and bool(self._free) and not is_priced and not self.prices.is_judge_priced

    def usual(self, callee: str | None) -> float | None:
        return fmean(self.paid[callee]) if self.paid[callee] else self._stated(callee)

    def _is_too_soon_for_more(self, callee: str | None) -> bool:
        """Where costs are known only from calls, no more are in flight than have shown their cost."""
        seen = len(self.paid[callee]) if self._stated(callee) is None else 0
        return 0 < seen <= sum(own == callee for own in self._in_flight.values())

    def _stated(self, callee: str | None) -> float | None:
        return self.prices.label if callee is SCORER else self.prices.of_a_run(callee)

    def _most(self, callee: str | None) -> float | None:
        """The dearest call so far, plus as much again as it lies above the cheapest."""
        stated, paid = self._stated(callee), self.paid[callee]
        if paid:
            return max(2 * max(paid) - min(paid), stated or 0)
        return 0.0 if stated is None and callee in self._free else stated


def _callee(request: Request) -> str | None:
    return request.system if request.kind == RUN else SCORER
