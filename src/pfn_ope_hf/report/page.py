"""A comparison as one HTML page that needs no other file, no network and no script."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from .. import __version__
from ..readers.join import Pair
from ..study.comparison import Comparison, Finding, Ranking
from . import wording
from .plots import difference_plot, track_record_plot
from .tool_use import tool_use

_PAIRS_EACH_WAY = 3
_SHOWN_CHARS = 3000


def render_page(comparison: Comparison) -> str:
    environment = Environment(
        loader=PackageLoader("pfn_ope_hf.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=wording.visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["excerpt"] = _excerpt
    settings = comparison.settings
    return environment.get_template("page.html").render(
        comparison=comparison,
        version=__version__,
        wording=wording,
        level=f"{settings.level * 100:g}%",
        plot=lambda ranking: difference_plot(
            ranking, settings.level, _margin(comparison, ranking), not comparison.decision
        ),
        track_record_plot=track_record_plot,
        tool_use=lambda finding: tool_use(finding.pairs),
        worth_a_look=_worth_a_look,
    )


def _margin(comparison: Comparison, ranking: Ranking) -> float | None:
    """The difference that is just tolerated, in the user's own sign."""
    tolerant = comparison.decision or ranking.settings.gate
    return -ranking.settings.sign * tolerant.margin if tolerant else None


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


def _excerpt(text: str) -> str:
    rest = len(text) - _SHOWN_CHARS
    return f"{text[:_SHOWN_CHARS]}\n[{rest:,} more characters]" if rest > 0 else text or "[empty]"
