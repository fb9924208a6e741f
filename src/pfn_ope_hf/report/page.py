"""A comparison as a page."""

from datetime import date
from typing import NamedTuple

import numpy as np

from ..table.table import BASELINE, Table
from . import deciding, wording
from .comparison import Comparison, Finding, Section
from .html import fill_template
from .plots import difference_plot, track_record_plot
from .tool_use import tool_use

_PAIRS_EACH_WAY = 3


def render_page(comparison: Comparison) -> str:
    level, table = comparison.question.level, comparison.table
    return fill_template(
        "decision.html" if comparison.decision else "estimate.html",
        comparison=comparison,
        wording=wording,
        deciding=deciding,
        date=date.today(),
        level=f"{level * 100:g}%",
        plot=lambda section: difference_plot(section, level, _margin(comparison, section)),
        track_record_plot=track_record_plot,
        tool_use=lambda finding: tool_use(table, finding.column),
        worth_a_look=lambda finding, section: _worth_a_look(table, finding, section),
    )


def _margin(comparison: Comparison, section: Section) -> float | None:
    """The difference that is just tolerated, in the user's own sign."""
    return -section.sign * comparison.gate.margin_of(section.reward) if comparison.gate else None


class Side(NamedTuple):
    title: str
    place: str
    score: float | None
    response: str


def _worth_a_look(table: Table, finding: Finding, section: Section) -> list[tuple[str, float, str, list[Side]]]:
    """The rows with the largest predicted loss and gain, one for a prompt."""
    changes, columns = finding.estimate.row_differences, {"Logged": BASELINE, "Candidate": finding.column}
    is_changed = table.answered(finding.column) & ~table.is_unchanged(finding.column)

    def side(title: str, row: int) -> Side:
        system, score = table.systems[columns[title]], table.rewards[section.reward].scores[row, columns[title]]
        place = source.place if (source := system.source_rows[row]) else ""
        return Side(title, place, None if np.isnan(score) else score, system.responses[row] or "")

    chosen = []
    for kind, direction in (("loss", -section.sign), ("gain", section.sign)):
        rising = sorted(
            np.flatnonzero(is_changed & (direction * changes > 0)).tolist(), key=lambda row: abs(changes[row])
        )
        largest = sorted({table.units[row]: row for row in rising}.values(), key=lambda row: -abs(changes[row]))
        for row in largest[:_PAIRS_EACH_WAY]:
            chosen.append((kind, float(changes[row]), table.prompts[row], [side(title, row) for title in columns]))
    return chosen
