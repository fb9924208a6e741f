"""A comparison as a page."""

import math
from datetime import date

from ..readers.join import Pair
from ..study.comparison import Comparison, Finding, Ranking
from . import deciding, wording
from .html import fill_template
from .plots import difference_plot, track_record_plot
from .tool_use import tool_use

_PAIRS_EACH_WAY = 3


def render_page(comparison: Comparison) -> str:
    settings = comparison.settings
    return fill_template(
        "decision.html" if comparison.decision else "estimate.html",
        comparison=comparison,
        wording=wording,
        deciding=deciding,
        date=date.today(),
        level=f"{settings.level * 100:g}%",
        plot=lambda ranking: difference_plot(ranking, settings.level, _margin(ranking)),
        track_record_plot=track_record_plot,
        tool_use=lambda finding: tool_use(finding.pairs),
        worth_a_look=_worth_a_look,
    )


def _margin(ranking: Ranking) -> float | None:
    """The difference that is just tolerated, in the user's own sign."""
    gate = ranking.settings.gate
    return -ranking.settings.sign * gate.margin if gate else None


def _worth_a_look(finding: Finding, sign: float) -> list[tuple[str, float, Pair]]:
    """The rows with the largest predicted loss and gain, one for a prompt."""
    rows = [
        (float(change), pair)
        for change, pair in zip(finding.estimate.row_differences, finding.pairs, strict=True)
        if math.isfinite(change) and pair.logged.response != pair.target.response
    ]
    chosen = []
    for kind, direction in (("loss", -sign), ("gain", sign)):
        rising = sorted((row for row in rows if direction * row[0] > 0), key=lambda row: abs(row[0]))
        largest = {pair.key: (kind, change, pair) for change, pair in rising}
        chosen += sorted(largest.values(), key=lambda row: -abs(row[1]))[:_PAIRS_EACH_WAY]
    return chosen
