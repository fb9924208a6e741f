"""From a converter's rows to a table, and the scores that converters compute."""

import hashlib
from dataclasses import replace
from functools import cache
from itertools import product

import pandas as pd
import pytest

from pfn_ope_hf.pools.corpus.converters.metrics import chrf, rouge_l, sari, token_f1
from pfn_ope_hf.pools.corpus.recipe import read_recipes
from pfn_ope_hf.pools.corpus.rows import Row, Score, digest, make_pairwise, make_references, make_scores, make_table

RECIPE = read_recipes()["gsm8k_openai"]  # it has no limits, and the one reward "correct"


def test_a_systems_first_responses_are_kept_and_a_prompt_gets_its_commonest_wording():
    rows = [Row("q", "Q", "n", response, {"correct": 1}) for response in "cba"]
    rows.append(Row("q", "A rare wording", "m", "d", {}))
    table = make_table(rows, replace(RECIPE, max_responses=2))
    assert (list(table["response"]), set(table["prompt"])) == (["d", "c", "b"], {"Q"})
    assert list(make_table(rows, RECIPE)["response"]) == ["d", "c"]


def test_a_cap_drops_unscored_rows_then_keeps_the_prompts_with_the_lowest_hashes():
    ids = sorted("abcdef", key=lambda name: hashlib.sha256(name.encode()).digest())
    rows = [Row(name, "Q", "m", "A", {"correct": None if name == ids[0] else 1}) for name in ids]
    assert list(make_table(rows, replace(RECIPE, max_prompts=2))["prompt_id"]) == sorted(ids[1:3])


def test_each_of_a_pools_prompts_gets_its_first_reference_that_is_not_blank_or_a_gap():
    pool = pd.DataFrame({"prompt_id": ["2", "1", "1"]})
    table = make_references([(1, None), (1, " "), (1, " first "), (1, "second"), (3, "not asked")], pool)
    assert digest(table) == digest(pd.DataFrame({"prompt_id": ["1", "2"], "reference": ["first", None]}, dtype=object))


def test_scores_keep_the_order_of_their_trials_and_only_the_columns_that_the_source_has():
    table = make_scores([Score("q", "n", 1, cost=2), Score("q", "m", 0), Score("q", "n", 0)], RECIPE)
    assert list(table) == ["prompt_id", "prompt", "system", "response", "reward_correct", "cost"]
    assert list(table["reward_correct"]) == [0, 1, 0]


def test_verdicts_are_sorted_and_lack_the_prompts_that_the_recipe_leaves_out():
    verdicts = [(prompt_id, "Q", "m", "A", "n", "B", 0.5) for prompt_id in "cba"]
    assert list(make_pairwise(verdicts, replace(RECIPE, without_prompts=["b"]))["prompt_id"]) == ["a", "c"]


def test_rouge_l_agrees_with_the_definition_of_the_longest_common_subsequence():
    @cache
    def longest(a, b):
        if not a or not b:
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    texts = [text for length in range(1, 5) for text in product("abc", repeat=length)]
    for found, gold in product(texts, texts):
        assert rouge_l(found, gold) == 2 * longest(found, gold) / (len(found) + len(gold))


def test_the_other_metrics_on_examples_that_can_be_counted_by_hand():
    assert token_f1("aab", "ba") == 2 * 2 / 5
    precision, recall = 1, (2 / 3 + 1 / 2) / 2
    assert chrf("a b", "abc") == pytest.approx(5 * precision * recall / (4 * precision + recall))
    assert chrf("", "abc") == chrf("x", "abc") == 0
    assert sari("a b c d e", "a b c d f", ["A b c d f"]) == 1
    kept = [2 * 2 / (4 + 2), 0, 0, 0]  # a copy adds and deletes nothing; of its two words, both references keep one
    assert sari("a b", "a b", ["a", "a c"]) == pytest.approx(sum(kept) / 12)
