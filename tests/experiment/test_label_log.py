from dataclasses import replace

import pytest

from pfn_ope_hf.experiment.label_log import LabelLog
from pfn_ope_hf.experiment.requests import Request
from pfn_ope_hf.table.cases import Case
from pfn_ope_hf.table.identity import Cell

BOUGHT = Request("new", Cell(Case("p1", "1 + 11?"), "12"), round=1, chance=0.0993753536, drawn_for="new")


@pytest.mark.parametrize(
    ("change", "lines"),
    [({}, 1), ({"chance": 0.0993753497}, 1), ({"chance": 0.0995}, 2), ({"drawn_for": "newer"}, 2)],
    ids=["the same", "as another processor rounds it", "another chance", "another system"],
)
def test_a_draw_is_saved_once(tmp_path, change, lines):
    path = tmp_path / "labels.jsonl"
    LabelLog(path, ["reward"]).add(BOUGHT, {"reward": 1.0})
    (again := LabelLog(path, ["reward"])).read("decision", lambda line: None)
    again.add_draw(replace(BOUGHT, **change))
    assert len(path.read_text().splitlines()) == lines
