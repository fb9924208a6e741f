"""Each tool's log, cut down to the fields that matter."""

import json
import sys

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.readers.aligning import matched_prompts, pairs
from pfn_ope_hf.readers.log import Layout, read_log
from pfn_ope_hf.readers.sources import Sources, read_sources

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def content(log):
    return [(row.prompt, row.response, row.rewards) for row in log.rows]


def test_openai_chat(write):
    call = {"type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "cat.png"}}]
    conversations = [
        [turn("system", "Be brief"), turn("user", parts), turn("assistant", [{"type": "text", "text": "A cat"}])],
        [
            turn("user", "Hi"),
            turn("assistant", "Hello"),
            turn("user", "Add"),
            turn("assistant", None, tool_calls=[call]),
        ],
        [turn("user", "Anyone?")],
    ]
    log = read_log(write("chat.jsonl", [{"messages": messages, "rating": 4} for messages in conversations]))
    assert log.format == "openai-chat"
    assert content(log) == [
        ("Look", "A cat", {"rating": 4}),
        ("user: Hi\n\nassistant: Hello\n\nuser: Add", 'add({"a": 1})', {"rating": 4}),
    ]
    assert [row.place for row in log.left_out] == ["line 3"]


@pytest.mark.parametrize("save", [json.dumps, repr])
def test_messages_saved_in_a_table(write, save):
    prompt, answer = [turn("system", "Be brief"), turn("user", "It's q")], turn("assistant", "a", refusal=None)
    for columns in ({"Messages": [save([*prompt, answer])]}, {"Messages": [save(prompt)], "Response": "a"}):
        table = pd.DataFrame(columns).assign(reward=1).to_csv(index=False)
        assert content(read_log(write("chat.csv", table))) == [("It's q", "a", {"reward": 1})]


@pytest.mark.parametrize(
    ("messages", "text"),
    [
        ([turn("assistant", None, function_call={"name": "f", "arguments": "{}"})], "f({})"),
        ([turn("assistant", None, tool_calls=[{"type": "custom", "custom": {"name": "f", "input": "x"}}])], "f(x)"),
        ([{"type": "system", "content": "Be brief"}, {"type": "human", "content": "q"}], "q"),
        ([{"type": "ai", "content": "", "tool_calls": [{"name": "f", "args": {"a": 1}}]}], 'f({"a": 1})'),
        ([{"role": "model", "parts": [{"text": "a"}]}], "a"),
        ([{"type": "image_url"}, {"type": "text", "text": "a"}], "a"),
        (
            '[{"role": "user", "content": "written by the model"}]',
            '[{"role": "user", "content": "written by the model"}]',
        ),
    ],
)
def test_other_shapes_of_message(write, messages, text):
    log = read_log(write("log.jsonl", [{"prompt": "q", "response": messages, "reward": 1}] * 2))
    assert log.rows[0].response == text


@pytest.mark.parametrize("prompt", ['[{"role": "admin"}]', '[{"title": "t", "content": "c"}]', "[{'a': 1}] is what?"])
def test_a_prompt_that_only_looks_like_messages_is_text(write, prompt):
    assert read_log(write("log.jsonl", [{"prompt": prompt, "response": "a", "reward": 1}])).rows[0].prompt == prompt


def test_an_object_without_text_is_not_an_empty_response(write):
    serialised = {"lc": 1, "type": "constructor", "kwargs": {"content": "a"}}
    with pytest.raises(InputError, match=r"line 1, column 'response' holds .* dotted path"):
        read_log(write("runs.jsonl", [{"prompt": "q", "response": serialised, "reward": 1}]))


def test_another_system_prompt_does_not_break_the_join(write):
    def chats(system):
        return [{"messages": [turn("system", system), turn("user", q), turn("assistant", system)]} for q in "ab"]

    logged = write("logged.jsonl", [chat | {"reward": 1} for chat in chats("Be brief")])
    flat = write("flat.csv", "prompt,response\na,x\nb,y\n")
    logs, _ = read_sources(Sources(logged, [write("new.jsonl", chats("Be kind")), flat]))
    assert list(map(matched_prompts, logs[1:])) == [2, 2]


@pytest.mark.parametrize("id_column", ["prompt_id", "custom_id", "id"])
def test_openai_batch_is_joined_on_the_logs_id(write, id_column):
    def line(id, body, status=200):
        return {
            "id": f"batch_req_{id}",
            "custom_id": id,
            "response": {"status_code": status, "body": body},
            "error": None,
        }

    output = [{"type": "reasoning"}, {"type": "message", **turn("assistant", [{"type": "output_text", "text": "two"}])}]
    batch = [
        {"custom_id": "4", "response": None, "error": {"code": "batch_expired"}},
        line("3", {"error": {"message": "slow down"}}, 429),
        line("2", {"output": output}),
        line("1", {"choices": [{"message": turn("assistant", "one")}]}),
        line("0", {"choices": [{"text": "zero"}]}),
    ]
    logged = write("logged.jsonl", [{id_column: i, "prompt": f"q{i}", "response": "a", "reward": i} for i in range(5)])
    logs, _ = read_sources(Sources(logged, [write("batch.jsonl", batch)]))
    assert [(old.prompt or new.prompt, new.response) for old, new in pairs(*logs)] == [
        ("q0", "zero"),
        ("q1", "one"),
        ("q2", "two"),
    ]
    assert [row.place for row in logs[1].left_out] == ["line 1", "line 2"]


def test_a_batch_response_may_be_a_tool_call_and_a_flat_file_is_no_batch(write):
    logged = read_log(write("logged.jsonl", [{"prompt_id": 1, "prompt": "q", "response": "a", "reward": 1}]))
    body = {"output": [{"type": "function_call", "name": "f", "arguments": "{}"}]}
    batch = [{"custom_id": 1, "response": {"status_code": 200, "body": body}}]
    flat = [{"custom_id": 1, "response": "f({})"}, {"custom_id": 2, "response": None, "error": "timeout"}]
    for rows in (batch, flat):
        assert content(read_log(write("new.jsonl", rows), scored=logged)) == [("", "f({})", {})]


def test_trl_with_labels(write):
    rows = [
        {"prompt": "q", "completion": " a", "label": True},
        {"prompt": [turn("user", "q")], "completion": [turn("assistant", "b")], "label": False},
    ]
    log = read_log(write("kto.jsonl", rows))
    assert (log.format, content(log)) == ("trl", [("q", " a", {"label": 1}), ("q", "b", {"label": 0})])


def test_grpo_completions_with_messages_of_mixed_types(tmp_path):
    messages = pa.array([json.dumps(turn("assistant", text)) for text in "ab"], pa.json_())
    columns = {"step": [1, 1], "prompt": ["q", "q"], "completion": pa.ListArray.from_arrays([0, 1, 2], messages)}
    columns |= {"length": [1.0, 2.0], "format": [float("nan"), 1.0], "advantage": [-1.0, 1.0]}
    pq.write_table(pa.table(columns), tmp_path / "completions.parquet")
    log = read_log(tmp_path / "completions.parquet")
    assert content(log) == [("q", "a", {"length": 1}), ("q", "b", {"length": 2, "format": 1})]


def test_a_grpo_reward_may_be_saved_in_whole_numbers(write):
    row = {"step": 1, "id": 7, "prompt": "q", "completion": "a", "right": 1, "format": 0.5, "cut": True, "advantage": 0}
    assert content(read_log(write("completions.jsonl", [row]))) == [("q", "a", {"right": 1, "format": 0.5})]


def promptfoo_result(test, column, provider, **more):
    prompt = json.dumps([turn("system", f"Style {column}"), turn("user", f"Capital of {test}?")])
    result = {"testIdx": ord(test), "promptIdx": column, "provider": {"id": provider, "label": ""}, "vars": {"x": test}}
    result |= {"prompt": {"raw": prompt}, "response": {"output": f"{provider} {test}"}, "failureReason": 0}
    return result | {"score": 0.5, "namedScores": {"tone": 1}} | more


@pytest.mark.parametrize("name", ["out.json", "out.jsonl"])
def test_promptfoo(write, name):
    results = [promptfoo_result(test, column, system) for test in "AB" for column, system in enumerate(["old", "new"])]
    results += [
        promptfoo_result("C", 0, "old", score=0, failureReason=1, error="an assertion failed"),
        promptfoo_result("C", 1, "new", score=0, failureReason=2, error="timeout"),
        promptfoo_result(
            "D", 0, "old", score=1, gradingResult={"reason": "No assertions"}, response={"output": {"a": 1}}
        ),
    ]
    path = write(name, {"results": {"version": 3, "results": results}} if name.endswith("json") else results)
    (old, new), _ = read_sources(Sources(path, logged_system="old"))
    assert content(old)[1:] == [
        ("Capital of B?", "old B", {"score": 0.5}),
        ("Capital of C?", "old C", {"score": 0}),
        ("Capital of D?", '{"a": 1}', {}),
    ]
    assert (new.name, matched_prompts(new), len(new.left_out)) == ("new", 2, 1)
    assert read_log(path, Layout(rewards=("namedScores.tone",))).rows[0].rewards == {"namedScores.tone": 1}


def test_promptfoo_templates_of_one_provider_are_systems_and_repeats_are_one_prompt(write):
    results = [promptfoo_result(t, column, "gpt", testIdx=(t, n)) for t in "AB" for column in (0, 1) for n in (0, 1)]
    (old, new), _ = read_sources(Sources(write("out.jsonl", results), logged_system="gpt #0"))
    assert (new.name, matched_prompts(new), len(list(pairs(old, new)))) == ("gpt #1", 2, 4)


@pytest.mark.parametrize("compression", [None, zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_inspect(write, tmp_path, compression):
    samples = [
        {"id": "s", "epoch": epoch, "input": "q", "output": {"completion": "a"}, "scores": {"match": {"value": grade}}}
        for epoch, grade in enumerate("CIPN", 1)
    ]
    samples[1] |= {"input": [turn("user", "attachment://1f")], "attachments": {"1f": "q"}}
    samples[2] |= {"output": {"choices": [{"message": turn("assistant", "a")}]}}
    samples[3]["scores"]["style"] = {"value": {"tone": 3}}
    samples.append({"id": "t", "epoch": 1, "input": "r", "error": {"message": "broken"}})
    header = {"eval": {"task": "sums", "model": "mock"}}
    path = write("log.json", header | {"samples": samples})
    if compression:
        with zipfile.ZipFile(path := tmp_path / "log.eval", "w", compression) as archive:
            archive.writestr("header.json", json.dumps(header))
            for sample in samples:
                archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    log = read_log(path)
    assert log.format == "inspect"
    assert [row.rewards for row in log.rows] == [
        {"match": 1},
        {"match": 0},
        {"match": 0.5},
        {"match": 0, "style.tone": 3},
    ]
    assert {(row.id, row.prompt, row.response) for row in log.rows} == {("s", "q", "a")}
    assert [row.place for row in log.left_out] == ["sample 't', epoch 1"]


def test_an_inspect_sample_may_end_in_a_tool_call(write):
    message = turn("assistant", "", tool_calls=[{"id": "1", "function": "add", "arguments": {"a": 1}}])
    output = {"completion": "", "choices": [{"message": message}]}
    sample = {"id": 1, "input": "q", "output": output, "scores": {"match": {"value": "C"}}}
    log = read_log(write("log.json", {"eval": {"task": "sums"}, "samples": [sample]}))
    assert content(log) == [("q", 'add({"a": 1})', {"match": 1})]


def test_lm_eval_with_a_chat_api(write):
    prompt = [json.dumps([turn("system", "Be brief"), turn("user", "q")])]  # a JsonChatStr, which is a tuple
    sample = {"doc_id": 0, "arguments": {"gen_args_0": {"arg_0": prompt}}, "resps": [["a"]], "exact_match": 1}
    assert content(read_log(write("samples.jsonl", [sample]))) == [("q", "a", {"exact_match": 1})]


def test_lm_eval_merges_a_documents_filters(write):
    def sample(doc, filter, score):
        fields = {"doc_id": doc, "arguments": {"gen_args_0": {"arg_0": f"q{doc}"}}, "resps": [[f"a{doc}"]]}
        return fields | {"filter": filter, "metrics": ["exact_match", "bleu"], "exact_match": score, "bleu": ["a", "b"]}

    log = read_log(write("samples.jsonl", [sample(d, f, s) for f, s in [("strict", 0), ("loose", 1)] for d in (0, 1)]))
    assert log.format == "lm-eval"
    assert content(log) == [(f"q{d}", f"a{d}", {"exact_match,strict": 0, "exact_match,loose": 1}) for d in (0, 1)]
    assert content(read_log(write("one.jsonl", [sample(0, "none", 1)]))) == [("q0", "a0", {"exact_match": 1})]
    with pytest.raises(InputError, match="line 1 holds neither generated text nor choices"):
        read_log(write("choice.jsonl", [sample(0, "none", 1) | {"resps": [[["-1.5", "False"]]]}]))


def test_cje(write):
    rows = [
        {"prompt_id": "p", "prompt": "q", "response": "a", "judge_score": 0.7, "draw_idx": 0},
        {
            "prompt": "q",
            "response": "b",
            "draw_idx": 1,
            "metadata": {"prompt_id": "p", "judge_score": 0.2, "oracle_label": 0},
        },
    ]
    log = read_log(write("base.jsonl", rows))
    assert log.format == "cje"
    assert [(row.id, row.judge, row.rewards) for row in log.rows] == [("p", 0.7, {}), ("p", 0.2, {"oracle_label": 0})]


def test_a_format_can_be_chosen(write):
    path = write("log.jsonl", [{"messages": [turn("user", "q"), turn("assistant", "a")], "output": "b", "score": 1}])
    assert read_log(path).rows[0].response == "b"
    assert read_log(path, Layout(format="openai-chat")).rows[0].response == "a"
    with pytest.raises(InputError, match="read as inspect, the file holds no rows"):
        read_log(path, Layout(format="inspect"))
