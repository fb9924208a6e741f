import pandas as pd
import pytest


def log(count=4, **more):
    return [{"prompt": f"Question {i}", "response": f"Answer {i}", "reward": i, **more} for i in range(count)]


def test_files_become_systems_that_share_their_prompts(run, pool, write):
    other = [{"question": row["prompt"], "output": "No.", "score": "50%"} for row in reversed(log())]
    out = run("import", write("march.jsonl", log()), write("april.jsonl", other))
    assert "8 responses of 2 systems to 4 prompts, of which 4 have two or more systems" in out
    table = pd.read_parquet(pool).pivot(index="prompt", columns="system", values="reward_main")
    assert table.to_dict("list") == {"april": [0.5] * 4, "march": [0, 1, 2, 3]}


def test_a_column_of_systems_several_rewards_and_a_judge_are_kept(run, pool, write):
    rows = log(model="a", tone=1, judge_score=0.2) + log(model="b", tone=None, judge_score=0.3)
    run("import", write("both.jsonl", rows), "--reward", "tone", "--reward", "reward")
    table = pd.read_parquet(pool)
    assert list(table)[4:] == ["reward_tone", "reward_reward", "reward_judge_score"]
    assert table.groupby("system")["reward_tone"].count().to_dict() == {"a": 4, "b": 0}


def test_rows_that_are_left_out_are_reported(run, write):
    out = run("import", write("march.jsonl", [*log(), {"prompt": "Lost", "response": None, "reward": 1}]))
    assert "rows_left_out: 1 row is" in out
    assert "Not ready for training" in out


def test_a_file_is_imported_once_and_a_clash_adds_nothing(run, pool, write):
    first = write("first.jsonl", log(model="a"))
    run("import", first)
    assert "already holds" in run("import", first)
    files = write("new.jsonl", log(model="b")), write("clash.jsonl", log(3, model="a"))
    assert "--one-system" in run("import", *files, code=2)
    assert len(pd.read_parquet(pool)) == 4
    run("import", *files, "--one-system")
    assert pd.read_parquet(pool)["system"].unique().tolist() == ["a", "new", "clash"]


@pytest.mark.parametrize(("join_on", "rewards"), [("id", [0, 3]), ("prompt", [0, 0])])
def test_ids_that_disagree_with_the_prompts_need_a_choice(run, pool, write, join_on, rewards):
    numbered = [[row | {"id": i} for i, row in enumerate(rows)] for rows in (log(), log()[::-1])]
    files = write("a.jsonl", numbered[0]), write("b.jsonl", numbered[1])
    assert "b.jsonl: line 1: an earlier row with this id has another prompt" in run("import", *files, code=2)
    run("import", *files, "--join-on", join_on)
    assert pd.read_parquet(pool).query("prompt == 'Question 0'")["reward_main"].tolist() == rewards


def test_a_generated_system_answers_the_imported_prompts(run, pool, write, server):
    run("import", write("march.jsonl", [row | {"prompt_id": f"q{i}"} for i, row in enumerate(log())]))
    run("generate", "--prompts", pool, *server.options)
    assert pd.read_parquet(pool).groupby("prompt_id").size().to_dict() == {f"q{i}": 4 for i in range(4)}


def test_names_cannot_steer_the_terminal(run, write):
    assert "\x1b" not in run("import", write("march.jsonl", log(model="a\x1b[2J"))) + run("info")
