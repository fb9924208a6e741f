from math import inf, nan

import pandas as pd
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.readers.scores import read_scores


def read(values):
    return read_scores([(f"line {number}", value) for number, value in enumerate(values, 1)], "reward")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, False, "TRUE", " false ", 1, "0"], [1, 0, 1, 0, 1, 0]),
        (["pass", "Fail", "yes", "no"], [1, 0, 1, 0]),
        (["4", 5, 2.5, "1e-8", "-.5", "+1E+06", "\u22123", "\uff14"], [4, 5, 2.5, 1e-8, -0.5, 1e6, -3, 4]),
        (["80%", "7 %", "0%", ""], [0.8, 0.07, 0, nan]),
        (["0,5", "1,250", "3", "1.234,5", "1\xa0234,5"], [0.5, 1.25, 3, 1234.5, 1234.5]),
        (["1,250", "0.5", "1,234,567"], [1250, 0.5, 1234567]),
        (["0,125"], [0.125]),
        (["up", "Thumbs Down", "THUMBS_UP", "👍🏽", "👎\ufe0f", ":thumbsup:", "dislike"], [1, 0, 1, 1, 0, 1, 0]),
        ([[0.9], "[0.5]", "[1, 2]", [], "[]", [None], "['1']", 3], [0.9, 0.5, 1.5, nan, nan, nan, 1, 3]),
        (['["up"]', ["down", "up"]], [1, 0.5]),
        (["1.250", "2"], [1.25, 2]),
        ([None, nan, pd.NA, "", " ", "null", "NaN", "n/a", "#N/A", 1], [nan] * 9 + [1]),
    ],
)
def test_rewards_are_read_as_numbers(values, expected):
    assert read(values) == pytest.approx(expected, nan_ok=True, rel=0, abs=0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["80%", "0.8"], "mixes scales: line 1 has '80%' and line 2 has '0.8'"),
        (["pass", "1", "4"], "mixes scales: line 1 has 'pass' and line 3 has '4'"),
        (["pass", "50%"], "mixes scales"),
        (["1,250", "2"], "line 1.*decimal comma or a thousands comma"),
        (["0.5", "0,5"], "line 2.*decimal comma, but line 1 has a point"),
        (["1", "about 4"], "line 2, column 'reward': 'about 4' is not"),
        (["#DIV/0!"], "line 1"),
        (["1_0"], "line 1"),
        ([[1, [2]]], "line 1"),
        (["up", "4"], "mixes scales"),
        ([1, inf], "line 2.*infinite"),
        (["1e999"], "infinite"),
        ([10**400], "infinite"),
    ],
)
def test_doubtful_rewards_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        read(values)
