"""One agent's trace, as each provider writes it, is one prompt and one response."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from openai.types.chat import ChatCompletionMessage

from pfn_ope_hf import InputError
from pfn_ope_hf.readers.aligning import pairs
from pfn_ope_hf.readers.log import read_log
from pfn_ope_hf.readers.sources import Sources, read_sources
from pfn_ope_hf.table.columns import as_texts

ARGUMENTS = {"city": "Zürich", "days": 2}
TEXT = '{"days":2,"city":"Z\\u00fcrich"}'
RESPONSE = 'forecast({"city": "Zürich", "days": 2})\nRain.'
USER, ANSWER = {"role": "user", "content": "Weather?"}, {"role": "assistant", "content": "Rain."}
USE = {"type": "tool_use", "id": "a", "name": "forecast", "input": ARGUMENTS}
LANGCHAIN = [
    {"type": "system", "content": "Be brief"},
    {"type": "human", "content": "Weather?"},
    {"type": "ai", "content": [USE], "tool_calls": [{"name": "forecast", "args": ARGUMENTS, "type": "tool_call"}]},
    {"type": "tool", "content": "wet"},
    {"type": "ai", "content": "Rain."},
]
CLASSES = {"system": "SystemMessage", "human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}
TRACES = {
    "openai chat": [
        USER,
        {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "forecast", "arguments": TEXT}}]},
        {"role": "tool", "content": "wet"},
        ANSWER | {"reasoning_content": "hidden"},
    ],
    "openai responses": [
        USER,
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hidden"}]},
        {"type": "function_call", "call_id": "b", "name": "forecast", "arguments": TEXT},
        {"type": "function_call_output", "call_id": "b", "output": "wet"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Rain."}]},
    ],
    "anthropic": [
        USER,
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "hidden"}, USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "wet"}]},
        ANSWER,
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Weather?"}]},
        {"role": "model", "parts": [{"text": "hidden", "thought": True}]},
        {"role": "model", "parts": [{"functionCall": {"name": "forecast", "args": ARGUMENTS | {"days": 2.0}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "forecast", "response": "wet"}}]},
        {"role": "model", "parts": [{"text": "Rain.", "function_call": None}]},
    ],
    "opentelemetry": [
        {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "name": "forecast", "arguments": ARGUMENTS}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "response": "wet"}]},
        {"role": "assistant", "parts": [{"type": "reasoning", "content": "x"}, {"type": "text", "content": "Rain."}]},
    ],
    "langchain": LANGCHAIN,
    "langchain dicts": [{"type": message["type"], "data": message} for message in LANGCHAIN],
    "langchain dumpd": [
        {"lc": 1, "type": "constructor", "id": ["langchain", CLASSES[message["type"]]], "kwargs": message}
        for message in LANGCHAIN
    ],
}
LAYOUTS = {
    "whole": lambda trace: {"messages": trace},
    "last call": lambda trace: {"prompt": trace[:-1], "response": trace[-1]},
    "state": lambda trace: {"prompt": "Weather?", "response": {"messages": trace}},
    "request": lambda trace: {"request": {"messages": trace[:-1]}, "response": {"choices": [{"message": trace[-1]}]}},
    "answer twice": lambda trace: {"messages": trace, "response": "Rain."},
}


def only_row(path):
    (row,) = set((row.prompt, row.response, row.tools) for row in read_log(path).rows)
    return row


def with_response(write, response, **more):
    rows = [{"prompt": "q", "response": response, "reward": 1} | more, {"prompt": "r", "response": "a", "reward": 0}]
    return read_log(write("log.jsonl", rows))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("provider", TRACES)
def test_every_provider_gives_the_same_row(write, provider, layout):
    rows = [LAYOUTS[layout](TRACES[provider]) | {"reward": 1}] * 2
    assert only_row(write("log.jsonl", rows)) == ("Weather?", RESPONSE, ("forecast",))
    if layout != "state":  # as a string, a response with a user's turn is a dialogue that the model wrote
        assert only_row(write("log.csv", pd.DataFrame(rows).to_csv())) == ("Weather?", RESPONSE, ("forecast",))


@pytest.mark.parametrize("provider", TRACES)
def test_earlier_exchanges_are_the_prompt(write, provider):
    messages = [*TRACES[provider], {"role": "user", "content": "Sure?"}, {"role": "assistant", "content": "Yes."}]
    call = RESPONSE.split("\n")[0]
    prompt = f"user: Weather?\n\nassistant: {call}\n\ntool: wet\n\nassistant: Rain.\n\nuser: Sure?"
    assert only_row(write("log.jsonl", [{"messages": messages, "reward": 1}])) == (prompt, "Yes.", ())


@pytest.mark.parametrize("provider", TRACES)
def test_the_python_api_reads_the_same(provider):
    assert as_texts("target_responses", [TRACES[provider]]) == [RESPONSE]


def test_a_role_is_read_however_it_was_typed(write):
    messages = [turn | {"role": f" {turn['role'].title()} "} for turn in TRACES["openai chat"]]
    assert only_row(write("log.jsonl", [{"messages": messages, "reward": 1}])) == ("Weather?", RESPONSE, ("forecast",))


def test_the_python_api_takes_a_providers_object_and_names_an_unknown_part():
    assert as_texts("logged_responses", [ChatCompletionMessage(role="assistant", content="Rain.")]) == ["Rain."]
    with pytest.raises(InputError, match=r"prompts, row 1 holds .*'hologram' at prompts\.1\.0\.content\.0"):
        as_texts("prompts", ["q", [{"role": "user", "content": [{"type": "hologram"}]}]])


def test_parquet_adds_nothing_to_a_calls_arguments(tmp_path):
    responses = [{"role": "assistant", "content": [USE | {"input": given}]} for given in ({"a": 1}, {"b": "x"})]
    pd.DataFrame({"prompt": ["q", "r"], "response": responses, "reward": 1}).to_parquet(tmp_path / "log.parquet")
    texts = [row.response for row in read_log(tmp_path / "log.parquet").rows]
    assert texts == ['forecast({"a": 1})', 'forecast({"b": "x"})']


@pytest.mark.parametrize(
    ("message", "path"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "hologram"}]}, r"messages\.1\.content\.1"),
        ({"content": {"final": "a"}}, r"messages\.1\.content"),
        ({"parts": [{"sound": "a"}]}, r"messages\.1\.parts\.0"),
        ({"content": [{"type": "text", "body": "a"}]}, r"messages\.1\.content\.0"),
        ({"tool_calls": ["search"]}, r"messages\.1\.tool_calls\.0"),
        ({"content": [{"type": "tool_use", "input": {}}]}, r"messages\.1\.content\.0"),
        ({"content": "", "toolInvocations": [{"toolName": "f"}]}, r"messages\.1"),
        ({"body": "a"}, r"messages\.1"),
    ],
)
def test_what_is_not_understood_is_an_error_with_its_path(write, message, path):
    with pytest.raises(InputError, match=f"log.jsonl: line 1, column 'messages' holds .* at {path}, which is not"):
        read_log(write("log.jsonl", [{"messages": [USER, {"role": "assistant", **message}], "reward": 1}]))


@pytest.mark.parametrize(
    ("response", "text"),
    [
        ({"role": "assistant", "content": {"answer": "a", "thought": "hidden"}}, "a"),
        ({"role": "assistant", "content": None, "refusal": "No."}, "No."),
        ({"role": "assistant", "content": [{"type": "image", "source": {}}]}, "[image]"),
        ({"role": "assistant", "content": None, "audio": {"transcript": "a"}}, "a"),
        ([{"type": "web_search_call", "id": "1", "action": {"query": "x"}}], 'web_search({"query": "x"})'),
        ({"choices": [{"finish_reason": "length", "message": {"role": "assistant", "content": None}}]}, ""),
        ({"object": "response", "status": "incomplete", "output": []}, ""),
        ({"type": "message", "role": "assistant", "content": [], "stop_reason": "refusal"}, ""),
        ({"candidates": [{"finishReason": "MAX_TOKENS", "content": {"role": "model"}}]}, ""),
        ({"candidates": [{"finishReason": "SAFETY"}]}, ""),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, ""),
        ('{"role": "user", "name": "Ann"}', '{"role": "user", "name": "Ann"}'),
        ('[{"type": "file", "name": "a"}]', '[{"type": "file", "name": "a"}]'),
    ],
)
def test_whatever_the_model_did_is_its_answer(write, response, text):
    assert with_response(write, response).rows[0].response == text


def test_a_null_response_is_an_answer_if_the_tokens_ran_out_or_a_tool_was_called(write):
    assert with_response(write, None, finish_reason="length").rows[0].response == ""
    assert with_response(write, None, tool_calls=[{"name": "f", "args": {}}]).rows[0].response == "f({})"
    assert with_response(write, "a", tool_calls=3).rows[0].response == "a"


@pytest.mark.parametrize(
    ("response", "more"),
    [
        ("$ERROR$", {}),
        ("", {"error": "timeout"}),
        ("half", {"finish_reason": "abort"}),
        ({"error": {"message": "overloaded"}}, {}),
        ({"object": "response", "status": "failed", "output": []}, {}),
        ({"choices": [{"finish_reason": "error", "message": ANSWER}]}, {}),
    ],
)
def test_a_failed_call_is_left_out(write, response, more):
    log = with_response(write, response, **more)
    assert ([row.place for row in log.left_out], len(log.rows)) == (["line 1"], 1)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [(str(np.array([USER, ANSWER])), "NumPy"), (json.dumps([USER] * 2000)[:32_767], "a spreadsheet cut off")],
    ids=["numpy", "cut"],
)
def test_messages_that_were_mangled_are_not_taken_for_text(write, saved, cause):
    with pytest.raises(InputError, match=f"line 1, column 'prompt' holds chat messages .*{cause}"):
        with_response(write, "a", prompt=saved)


def test_a_last_user_turn_without_an_answer_is_warned_of(write):
    log = read_log(write("log.jsonl", [{"messages": [USER, ANSWER, USER], "reward": 1}]))
    assert log.rows[0].response == "Rain." and log.warnings[0].startswith("rows_left_out: in 1 row of")


def test_a_sheet_of_labels_with_a_call_as_release_0_1_spelled_it_still_opens(write):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '{"b":1,"a":2}'}}]}
    spelled = 'f({"b":1,"a":2})'
    id = "v1-" + hashlib.sha256(json.dumps(["", "q", spelled]).encode()).hexdigest()[:16]
    entry = {"label_id": id, "source": "line 1", "prompt": "q", "response": spelled, "reward": 3}
    logged = write("log.jsonl", [{"prompt": "q", "response": "a", "reward": 1}])
    sources = Sources(logged, [write("new.jsonl", [{"prompt": "q", "response": call}])], labels=[write("s", [entry])])
    assert next(pairs(*read_sources(sources)[0]))[1].rewards == {"reward": 3}
    write("s", [entry | {"response": 'f({"b":1,"a":5})'}])
    with pytest.raises(InputError, match="labels a response that the candidate lacks"):
        read_sources(sources)
