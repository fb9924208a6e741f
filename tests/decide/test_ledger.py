from dataclasses import replace

import pytest

from pfn_ope_hf.decide.identity import Cell
from pfn_ope_hf.decide.ledger import Ledger
from pfn_ope_hf.decide.requests import Request
from pfn_ope_hf.table.cases import Case

BOUGHT = Request("new", Cell(Case("p1", "1 + 11?"), "12"), round=1, chance=0.0993753536, drawn_for="new")


@pytest.mark.parametrize(
    ("change", "lines"),
    [({}, 1), ({"chance": 0.0993753497}, 1), ({"chance": 0.0995}, 2), ({"drawn_for": "newer"}, 2)],
    ids=["the same", "as another processor rounds it", "another chance", "another system"],
)
def test_a_draw_is_saved_once(tmp_path, change, lines):
    path = tmp_path / "labels.jsonl"
    with (first := Ledger(path, ["reward"])).opened("decision"):
        first.add(BOUGHT, {"reward": 1.0})
    with (again := Ledger(path, ["reward"])).opened("decision"):
        again.add_draw(replace(BOUGHT, **change))
    assert len(path.read_text().splitlines()) == lines
