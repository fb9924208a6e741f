"""Finds the cells of the labels that release 0.2 saved. It named a label by its prompt and response alone."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from ..storage.lines import Line
from ..table.identity import Cell, older_decide_ids, tidy
from ..table.table import BASELINE, Table


class OlderIds:
    def __init__(self, table: Table, are_by_people: bool) -> None:
        self._table, self._are_by_people = table, are_by_people

    @cached_property
    def cells(self) -> dict[str, set[Cell]]:
        """Of the baseline and the candidates."""
        table, cells = self._table, defaultdict(set)
        for column in (BASELINE, *table.candidates):
            for row in np.flatnonzero(table.answered(column)).tolist():
                cell = table.cell(row, column)
                for id in older_decide_ids(table.prompts[row] or table.units[row], cell.response):
                    cells[id].add(cell)
        return dict(cells)

    def new_id(self, line: Line) -> str | None:
        """A program's score of a text that had lost its indentation is no score of the response. A person's is."""
        cells, scored = self.cells.get(line["label_id"], set()), str(line.get("response"))
        if not self._are_by_people:
            cells = {cell for cell in cells if scored in (cell.response, cell.response.rstrip())}
        if len(cells) > 1:
            cells = {cell for cell in cells if cell.case.id == tidy(str(line.get("prompt_id")))}
        return next(iter(cells)).id if len(cells) == 1 else None
