"""tau-bench's episodes, lm-eval's choices, and promptfoo's templates that leave out a variable."""

import json

import pandas as pd
import pytest

from pfn_ope_hf.modeling.errors import InputError
from pfn_ope_hf.readers.aligning import matched_prompts
from pfn_ope_hf.readers.log import Layout, read_log
from pfn_ope_hf.readers.sources import Sources, read_sources
from pfn_ope_hf.readers.tables import Options, to_table

BOOK = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"seat": 4}'}}


def content(log):
    return [(row.prompt, row.response, row.rewards) for row in log.rows]


def episode(opening):
    return [
        {"role": "system", "content": "Airline policy"},
        {"role": "user", "content": opening},
        {"role": "assistant", "content": None, "tool_calls": [BOOK]},
        {"role": "tool", "tool_call_id": "1", "content": "booked"},
        {"role": "assistant", "content": "Booked."},
        {"role": "user", "content": "Great"},
        {"role": "assistant", "content": "Bye."},
        {"role": "user", "content": "###STOP###"},
    ]


def result(task, trial=0, opening="Hi"):
    info = {"task": {"instruction": f"Fly to {task}", "actions": [{"name": "book"}]}, "user_cost": trial}
    return {
        "task_id": task,
        "reward": float(trial),
        "info": info,
        "traj": episode(f"{opening} {trial}"),
        "trial": trial,
    }


@pytest.mark.parametrize("as_a_table", [False, True])
def test_an_episodes_response_is_all_that_the_agent_did(write, as_a_table):
    runs = [result(0), result(0, 1), result(1) | {"info": {"error": "timeout"}, "traj": []}]
    path = (
        write("old.csv", pd.DataFrame(runs).to_csv(index=False)) if as_a_table else write("old.json", json.dumps(runs))
    )
    (logged, new), _ = read_sources(Sources(path, [write("new.jsonl", [result(0, opening="Hello")])]))
    did = 'book({"seat": 4})\nBooked.\nBye.'
    assert content(logged) == [("Fly to 0", did, {"reward": 0}), ("Fly to 0", did, {"reward": 1})]
    assert [(row.id, row.is_failed_call) for row in logged.left_out] == [("1", True)]
    assert new.joined_on == "id" and len({row.case for row in (*logged.rows, *new.rows)}) == 1
    row = new.rows[0].case.row
    assert (row["trace"], row["reference"]) == (episode("Hello 0"), {"actions": [{"name": "book"}]})


def test_an_episode_without_a_task_is_known_by_its_first_turn(write):
    log = read_log(write("runs.jsonl", [{"trajectory": episode("A seat, please"), "score": 1}]))
    assert content(log) == [("A seat, please", 'book({"seat": 4})\nBooked.\nBye.', {"score": 1})]


def test_tau2s_simulations(write):
    def call(name, who):
        return {
            "role": who,
            "content": None,
            "tool_calls": [{"id": "", "name": name, "arguments": {}, "requestor": who}],
        }

    said = [
        {"role": "assistant", "content": "Hi!", "tool_calls": None},
        call("reboot", "user"),
        call("reset", "assistant"),
    ]
    runs = [
        {"task_id": "a", "messages": said, "reward_info": {"reward": 1.0}, "termination_reason": "user_stop"},
        {"task_id": "a", "messages": said, "reward_info": None, "termination_reason": "infrastructure_error"},
    ]
    tasks = [{"id": "a", "user_scenario": {"instructions": {"reason_for_call": "No signal", "known_info": None}}}]
    log = read_log(write("results.json", {"info": {}, "tasks": tasks, "simulations": runs}))
    assert content(log) == [("No signal", "Hi!\nreset({})", {"reward": 1})]
    assert [row.place for row in log.left_out] == ["simulation 2"]


def sample(requests, likelihoods, **scores):
    arguments = {f"gen_args_{n}": {"arg_0": context, "arg_1": text} for n, (context, text) in enumerate(requests)}
    resps = [[[str(likelihood), "False"]] for likelihood in likelihoods]
    return {"doc_id": 0, "target": "1", "arguments": arguments, "resps": resps, "metrics": list(scores)} | scores


PETS = [("Barks:", " cat"), ("Barks:", " a big dog")]


@pytest.mark.parametrize(
    ("line", "prompt", "response"),
    [
        (sample(PETS, [-10, -9], acc=1), "Barks:", "a big dog"),
        (sample(PETS, [-2, -3], acc=0), "Barks:", "cat"),
        (sample(PETS, [-2, -3], acc=0, acc_norm=1), "Barks:", "cat\nacc_norm: a big dog"),
        (sample(PETS, [], acc=0) | {"arguments": PETS, "resps": [[[-1.0, True]], [[-3.0, False]]]}, "Barks:", "cat"),
        (
            sample([*PETS, ("", " cat"), ("", " a big dog")], [-2, -3, -1, -9], acc_mutual_info=1),
            "Barks:",
            "cat\nacc_mutual_info: a big dog",
        ),
        (sample([("So Ann", " won."), ("So Anna", " won.")], [-2, -1], acc=1), "So _ won.", "Anna"),
        (sample([("", "He go."), ("", "He goes.")], [-2, -1], acc=1), "He go.\nHe goes.", "He goes."),
    ],
)
def test_the_likeliest_choice_is_the_response(write, line, prompt, response):
    log = read_log(write("samples.jsonl", [line]))
    assert content(log) == [(prompt, response, {name: line[name] for name in line["metrics"]})]
    assert len(log.rows[0].case.row["options"]) == 2


def test_a_choice_without_its_likelihood_is_refused(write):
    with pytest.raises(InputError, match="line 1 lacks a log-likelihood"):
        read_log(write("samples.jsonl", [sample(PETS, [-1], acc=1)]))


@pytest.mark.parametrize("old_template", ["{city}?", "{city}?{unit}"])
def test_tests_that_differ_in_a_variable_which_the_template_leaves_out_are_apart(write, old_template):
    tests = [{"city": city, "unit": unit} for city in ("Oslo", "Rome") for unit in ("", "F")]

    def run(name, template):
        rows = [{"testIdx": n, "vars": one, "prompt": {"raw": template.format(**one)}} for n, one in enumerate(tests)]
        return write(name, [row | {"provider": {"id": name}, "response": {"output": "9"}, "score": 1} for row in rows])

    logs, _ = read_sources(Sources(run("old.jsonl", old_template), [run("new.jsonl", "{city}?")], Layout()))
    table = to_table(logs, Options(list(logs[0].rewards)))
    assert (logs[1].joined_on, matched_prompts(logs[1]), len(set(table.cells[:, 1]))) == ("id", 4, 4)
    for side in (system.cases for system in table.systems):
        assert [case.row["vars"] for case in side] == tests
