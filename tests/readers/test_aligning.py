"""Aligning a log with its candidates, and the table that they make."""

import random
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.readers.aligning import matched_prompts
from pfn_ope_hf.readers.checks import candidate_warnings
from pfn_ope_hf.readers.log import Layout
from pfn_ope_hf.readers.sources import Sources, read_sources
from pfn_ope_hf.readers.tables import Options, to_table

POOL = Path(__file__).parents[3] / "shared/pools/test/cje_arena.parquet"
LOGGED = [{"prompt_id": i, "prompt": f"q{i}", "response": f"old {i}", "reward": i % 2} for i in range(20)]
CANDIDATE = [{"prompt_id": i, "prompt": f"q{i}", "response": f"new {i}"} for i in range(20)]
MATCHED = {(f"old {i}", f"new {i}") for i in range(20)}


@pytest.fixture
def joined(write):
    def joined(logged, candidate, **options):
        logs, _ = read_sources(Sources(write("logged.jsonl", logged), [write("new.jsonl", candidate)], **options))
        table, warnings = (
            to_table(logs, Options(["reward"], needs_rewards=True, counts_failures=False)),
            candidate_warnings(*logs, ["reward"]),
        )
        return SimpleNamespace(table=table, on=logs[1].joined_on, prompts=matched_prompts(logs[1]), warnings=warnings)

    return joined


def responses(join):
    return list(zip(*(system.responses for system in join.table.systems), strict=True))


def codes(join):
    return [warning.split(":")[0] for warning in join.warnings]


def without(key, rows):
    return [{name: value for name, value in row.items() if name != key} for row in rows]


@pytest.mark.parametrize("spell", [int, str, float])
def test_neither_order_nor_the_spelling_of_ids_matters(joined, spell):
    candidate = [row | {"prompt_id": spell(row["prompt_id"])} for row in reversed(CANDIDATE)]
    join = joined(LOGGED, without("prompt", candidate))
    assert (join.on, set(responses(join)), codes(join)) == ("id", MATCHED, [])


def test_without_ids_the_prompt_joins_whatever_its_spacing(joined):
    logged = [row | {"prompt": f"Say {row['prompt']}"} for row in LOGGED]
    join = joined(logged, [{"prompt": f"Say\n {row['prompt']} ", "response": row["response"]} for row in CANDIDATE])
    assert (join.on, set(responses(join)), codes(join)) == ("prompt", MATCHED, [])


def test_a_bare_id_is_not_taken_for_the_prompts(joined):
    sides = [
        [row | {"id": n} for n, row in enumerate(without("prompt_id", rows))] for rows in (LOGGED, CANDIDATE[::-1])
    ]
    assert set(responses(joined(*sides))) == MATCHED


@pytest.mark.parametrize(
    "change",
    [lambda row: "template-1", lambda row: f"run-2-{row['prompt_id']}", lambda row: row["prompt_id"] or None],
    ids=["a template's", "none shared", "one missing"],
)
def test_ids_that_do_not_name_prompts_give_way_to_the_text(joined, change):
    join = joined(LOGGED, [row | {"prompt_id": change(row)} for row in CANDIDATE])
    assert (set(responses(join)), codes(join)) == (MATCHED, ["check_reading"])


def test_ids_are_followed_where_the_template_changed(joined):
    candidate = [row | {"prompt": f"Be brief. {row['prompt']}"} for row in CANDIDATE]
    join = joined(LOGGED, candidate)
    assert (set(responses(join)), codes(join)) == (MATCHED, ["check_reading"])


@pytest.mark.parametrize(
    "id_of",
    [lambda i: 19 - i, lambda i: {3: 4, 4: 3}.get(i, i), lambda i: i + 1, lambda i: i if i < 12 else f"run-9-{i}"],
    ids=["shuffled", "two swapped", "shifted", "some hold run-time values"],
)
def test_texts_that_match_in_full_overrule_the_ids(joined, id_of):
    candidate = [row | {"prompt_id": id_of(row["prompt_id"])} for row in CANDIDATE]
    join = joined(LOGGED, candidate)
    assert (join.on, set(responses(join)), codes(join)) == ("prompt", MATCHED, ["check_reading"])
    assert joined(LOGGED, candidate, join_on="id").on == "id"


def test_positions_in_two_samples_of_one_data_set_pair_only_the_shared_prompts(joined):
    candidate = [row | {"prompt_id": n} for n, row in enumerate(CANDIDATE[9:])]
    assert set(responses(joined(LOGGED[:11], candidate))) == {("old 9", "new 9"), ("old 10", "new 10")}


def test_a_bare_id_is_used_where_it_alone_matches_in_full_and_is_no_position(joined):
    def sides(id_of):
        logged = [row | {"id": id_of(n)} for n, row in enumerate(without("prompt_id", LOGGED))]
        new = without("prompt_id", CANDIDATE)
        return logged, [row | {"id": id_of(n), "prompt": f"Please: {row['prompt']}"} for n, row in enumerate(new)]

    assert set(responses(joined(*sides(lambda n: f"ticket-{n * n}")))) == MATCHED
    with pytest.raises(InputError, match="no prompt in common"):
        joined(*sides(lambda n: f"row-{n}"))


def test_several_responses_are_all_used_weigh_alike_and_ignore_order(joined):
    logged = [row | {"response": f"{row['response']} {draw}"} for row in LOGGED for draw in "abc"]
    candidate = [row | {"response": f"{row['response']} {draw}"} for row in CANDIDATE for draw in "xy"]
    join = joined(logged, candidate)
    assert join.prompts == 20
    assert Counter(old for old, _ in responses(join)) == {row["response"]: 2 for row in logged}
    assert Counter(new for _, new in responses(join)) == {row["response"]: 3 for row in candidate}
    shuffled = [random.Random(0).sample(rows, len(rows)) for rows in (logged, candidate)]
    assert responses(joined(*shuffled)) == responses(join)
    assert all(old == new for old, new in responses(joined(logged, shuffled[0])))


def test_pairs_grow_linearly_with_the_responses_to_a_prompt(joined):
    logged = LOGGED + [LOGGED[0] | {"response": str(n)} for n in range(500)]
    join = joined(logged, CANDIDATE + [CANDIDATE[0] | {"response": str(n)} for n in range(499)])
    assert len(responses(join)) == 520 and len({new for _, new in responses(join)}) == 519


def test_unmatched_prompts_are_counted_and_compared(joined):
    join = joined(LOGGED, CANDIDATE[:12])
    assert codes(join) == ["unmatched_prompts"] and "8 of the 20 logged rows" in join.warnings[0]
    assert codes(joined(LOGGED, CANDIDATE[::2])) == ["unmatched_prompts", "unmatched_prompts"]
    assert "1 of the 20 candidate rows" in joined(LOGGED[1:], CANDIDATE).warnings[0]


def test_what_cannot_be_estimated_is_refused(joined):
    with pytest.raises(InputError, match="no prompt in common: the first has 'q0', the second 'Other'"):
        joined(LOGGED, [{"prompt": "Other", "response": "a"}])
    with pytest.raises(InputError, match="At least 2 are needed"):
        joined(LOGGED[:1], CANDIDATE)
    with pytest.raises(InputError, match="'reward' is blank in every row"):
        joined([row | {"reward": None} for row in LOGGED], CANDIDATE)


def test_labels_are_found_under_the_rewards_name_or_a_synonym(joined):
    def labels(join):
        return [{"reward": score} for score in join.table.rewards["reward"].scores[:, 1] if score == score]

    candidate = [CANDIDATE[0] | {"score": 7}, *CANDIDATE[1:]]
    assert labels(joined(LOGGED, candidate)) == [{"reward": 7}]
    assert labels(joined(LOGGED, candidate, ignore_labels=True)) == []
    assert labels(joined([row | {"score": 1} for row in LOGGED], candidate)) == []


def test_rewards_copied_from_the_log_are_warned_of(joined):
    assert codes(joined(LOGGED, [row | {"response": "new"} for row in LOGGED])) == ["suspect_scores"]
    assert codes(joined(LOGGED, LOGGED)) == []


def test_a_second_response_column_does_not_inherit_the_logs_scores(write):
    path = write("wide.jsonl", [row | {"draft": "new"} for row in LOGGED])
    (_, new), _ = read_sources(Sources(path, candidate_layout=Layout(columns={"response": "draft"})))
    assert new.name == "draft"
    assert all(row.response == "new" and not row.rewards for row in new.rows)


def test_one_file_with_several_systems(write):
    path = write("all.jsonl", [row | {"system": system} for system in "abc" for row in LOGGED])

    def names(*candidates, **options):
        return [log.name for log in read_sources(Sources(path, candidates, **options))[0][1:]]

    assert names(logged_system="b") == names(path, logged_system="b") == ["a", "c"]
    assert names(logged_system="b", candidate_systems=["c"]) == ["c"]
    assert names(write("new.jsonl", CANDIDATE), logged_layout=Layout(one_system=True)) == ["new"]
    with pytest.raises(InputError, match=r"systems 'a', 'b', 'c'.*--logged-system"):
        names()
    with pytest.raises(InputError, match="no file holds the system 'd'"):
        names(logged_system="a", candidate_systems=["d"])


def test_a_log_that_mixes_models_is_one_policy(joined):
    join = joined([row | {"model": f"v{row['prompt_id'] // 10}"} for row in LOGGED], CANDIDATE)
    assert (join.prompts, codes(join)) == (20, ["check_reading"])


def test_candidates_with_one_file_name_are_told_apart(write):
    paths = [write("a/out.jsonl", CANDIDATE), write("b/out.jsonl", CANDIDATE)]
    logs, _ = read_sources(Sources(write("logged.jsonl", LOGGED), paths))
    assert [log.name for log in logs[1:]] == list(map(str, paths))


@pytest.mark.skipif(not POOL.exists(), reason="needs the pools in ../shared")
def test_a_pool_is_a_log_and_its_candidates():
    logs, _ = read_sources(Sources(POOL, logged_system="base"))
    assert list(logs[0].rewards) == ["reward_judge", "reward_oracle"]
    assert list(map(matched_prompts, logs[1:])) == [1000] * 3
