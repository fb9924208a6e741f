"""An answer, and the ways to show it."""

import html
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..warning_codes import Code
from .label_forecast import LabelForecast
from .track_record import TrackRecord

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Estimate:
    value: float  # the candidate's mean reward
    interval: tuple[float, float]
    difference: float  # candidate minus the logging policy
    difference_interval: tuple[float, float]
    prob_better: float
    logged_mean: float
    n: int  # units: distinct prompts, or prompt ids
    n_labelled: int  # units with a true target reward
    level: float
    warnings: list[str]  # each "code: plain words"
    quantile_levels: NDArray[np.float64] = field(repr=False, compare=False)
    quantiles: NDArray[np.float64] = field(repr=False, compare=False)
    difference_quantiles: NDArray[np.float64] = field(repr=False, compare=False)
    row_differences: NDArray[np.float64] = field(repr=False, compare=False)  # predicted; NaN on a row left out
    label_forecast: LabelForecast = field(repr=False, compare=False)
    response_profile: dict[str, tuple[float, float]] = field(repr=False, compare=False)  # logged and candidate means
    scope: str = "population"
    predicted: bool = True  # the interval rests on the network, and not on labels alone
    track_record: TrackRecord | None = field(default=None, repr=False)  # None with under 3 scored systems

    @property
    def seems_damaged(self) -> bool:
        """Whether the interval is the network's, of responses that show a sign of damage."""
        return self.predicted and Code.LOOKS_BROKEN.is_among(self.warnings)

    @property
    def unseen_share(self) -> float | None:
        """How common a kind of failure could be and still be in none of the labels; None if that does not apply."""
        return self.label_forecast.unseen_share(self.level)

    @property
    def blind_spot(self) -> str:
        """The same in words, or empty."""
        if not self.unseen_share:
            return ""
        return (
            f"{self.label_forecast.full.drawn:,} labels can miss a failure on fewer than "
            f"{100 * self.unseen_share:.2g}% of the responses."
        )

    def labels_needed(self, width: float) -> int | None:
        """How many labels, in all, should bring the difference's interval to `width`; None if n is too small for it."""
        low, high = self.difference_interval
        if high - low <= width:
            return self.n_labelled
        more = self.label_forecast.more_for(width)
        return None if more is None else self.n_labelled + more

    def negated(self) -> "Estimate":
        """Of the negated reward, with the same chance of being better. `0 - x`, since `-x` would print a zero as -0."""
        return replace(
            self,
            value=0 - self.value,
            interval=(0 - self.interval[1], 0 - self.interval[0]),
            difference=0 - self.difference,
            difference_interval=(0 - self.difference_interval[1], 0 - self.difference_interval[0]),
            logged_mean=0 - self.logged_mean,
            quantiles=0 - self.quantiles[::-1],
            difference_quantiles=0 - self.difference_quantiles[::-1],
            row_differences=0 - self.row_differences,
            track_record=self.track_record.negated() if self.track_record else None,
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "value": self.value,
            "interval": list(self.interval),
            "difference": self.difference,
            "difference_interval": list(self.difference_interval),
            "prob_better": self.prob_better,
            "logged_mean": self.logged_mean,
            "n": self.n,
            "warnings": list(self.warnings),
            "scope": self.scope,
            "predicted": self.predicted,
            "unseen_share": self.unseen_share,
            "track_record": self.track_record.to_dict() if self.track_record else None,
        }

    def to_frame(self) -> "pd.DataFrame":
        """One row, with each interval as two columns."""
        import pandas as pd

        row: dict[str, Any] = {}
        for name, item in self.to_dict().items():
            row |= {f"{name}_low": item[0], f"{name}_high": item[1]} if name.endswith("interval") else {name: item}
        return pd.DataFrame([row])

    def __str__(self) -> str:
        lines = [f"{name:<16}{text}" for name, text in self._lines()]
        return "\n".join(lines + [f"warning: {warning}" for warning in self.warnings])

    def _repr_html_(self) -> str:
        lines = self._lines() + [("warning", warning) for warning in self.warnings]
        cells = (
            f"<tr><th>{name}</th><td style='text-align:left'>{html.escape(text)}</td></tr>" for name, text in lines
        )
        return f"<table>{''.join(cells)}</table>"

    def _lines(self) -> list[tuple[str, str]]:
        width = self.interval[1] - self.interval[0] or 1.0
        digits = max(0, 2 - int(np.floor(np.log10(width))))  # three figures of the interval's width

        def span(centre: float, interval: tuple[float, float], sign: str = "") -> str:
            centre_text, low, high = (f"{number:{sign}.{digits}f}" for number in (centre, *interval))
            return f"{centre_text}  ({100 * self.level:g}% interval {low} to {high})"

        difference = span(self.difference, self.difference_interval, "+")
        return [
            ("candidate", span(self.value, self.interval)),
            ("logged mean", f"{self.logged_mean:.{digits}f}"),
            ("difference", f"{difference}  predicted" if self.predicted else difference),
            ("P(better)", f"{self.prob_better:.2f}"),
            ("prompts", f"{self.n}, {self.n_labelled} with a true label"),
            *([("track record", self.track_record.sentence())] if self.track_record else []),
            *([("blind spot", self.blind_spot)] if self.blind_spot else []),
        ]
