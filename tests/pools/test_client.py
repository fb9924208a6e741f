import socket

import pandas as pd
import pytest

from pfn_ope_hf import InputError
from pfn_ope_hf.pools.client import ChatClient, ServerError

HELLO = [{"role": "user", "content": "Hello"}]
OPTIONAL = {"seed", "max_tokens", "max_completion_tokens"}


@pytest.fixture
def warned():
    return []


@pytest.fixture
def ask(server, warned):
    client = ChatClient(server.url, "echo", warned.append)
    return lambda: client.ask(HELLO, max_tokens=9, seed=7)


def completion(content, reason="stop", **more):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": reason}], **more}


def test_the_limit_is_sent_under_both_names(ask, server):
    assert ask()[:2] == ("Hello 7", False)
    assert (server.answered[0]["max_tokens"], server.answered[0]["max_completion_tokens"]) == (9, 9)


@pytest.mark.parametrize("status", [200, 400, 422, 500])
@pytest.mark.parametrize("echoes", [False, True], ids=["names the field", "echoes the request"])
@pytest.mark.parametrize(
    "rejected", [["seed"], ["max_tokens"], ["max_completion_tokens"], ["seed", "max_completion_tokens"]], ids="+".join
)
def test_only_the_fields_that_a_server_rejects_are_left_out(ask, server, warned, rejected, echoes, status):
    def reject(request):
        for name in rejected:
            if name in request:
                return status, {"error": {"message": f"Unknown field {name}", "input": request if echoes else None}}

    server.fault = reject
    assert ask().response.startswith("Hello")
    rejections = len(server.faults)
    ask()
    assert len(server.faults) == rejections
    assert [OPTIONAL - request.keys() for request in server.answered] == [set(rejected)] * 2
    assert len(warned) == ("seed" in rejected)


def test_a_server_that_takes_one_limit_at_a_time_gets_the_newer(ask, server):
    error = {"error": {"message": "Give max_tokens or max_completion_tokens, not both."}}
    server.fault = lambda request: (400, error) if request.keys() >= OPTIONAL else None
    ask()
    assert OPTIONAL - server.answered[0].keys() == {"max_tokens"}


@pytest.mark.parametrize("kept", ["temperature", "top_p"])
def test_a_server_that_takes_one_way_of_sampling_gets_the_one_that_was_set(server, warned, kept):
    error = {"error": {"message": "temperature and top_p cannot both be given."}}
    server.fault = lambda request: (400, error) if {"temperature", "top_p"} <= request.keys() else None
    ChatClient(server.url, "echo", warned.append).ask(HELLO, 9, 7, **{"temperature": 1.0, "top_p": 1.0, kept: 0.5})
    assert server.answered[0].keys() & {"temperature", "top_p"} == {kept} and len(warned) == 1


def test_a_limit_that_is_too_large_is_the_cause_and_is_never_dropped(ask, server):
    error = {"error": {"message": "max_tokens or max_completion_tokens is too large"}}
    server.fault = lambda request: (400, error) if request.keys() & {"max_tokens", "max_completion_tokens"} else None
    with pytest.raises(ServerError, match="is too large"):
        ask()


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (completion([{"type": "text", "text": "One, "}, {"type": "text", "text": "two."}]), ("One, two.", False)),
        (completion([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Yes."}]), ("Yes.", False)),
        (completion([{"type": "thinking", "thinking": "Hm."}], "length"), ("", True)),
        (completion([{"type": "refusal", "refusal": "I will not."}]), ("I will not.", False)),
        (completion("Done.", "eos_token", error=None), ("Done.", False)),
        (completion("Half a", "MAX_TOKENS", usage={"completion_tokens": 10}), ("Half a", True)),
    ],
)
def test_an_answer_is_read_in_any_shape(ask, server, reply, expected):
    server.fault = lambda request: reply
    assert ask()[:2] == expected


FAILURES = [
    (completion("Half a", "error"), "finish_reason is error"),
    (completion("Half a", "abort"), "finish_reason is abort"),
    (completion("", "content_filter"), "finish_reason is content_filter"),
    (completion(None, "content_filter"), "finish_reason is content_filter"),
    (completion("Half a", "insufficient_system_resource"), "insufficient_system_resource"),
    (completion("Half a", error={"message": "the engine died"}), "the engine died"),
    ((200, {"choices": [{"message": {"content": "Half a"}, "error": {"message": "no credit"}}]}), "no credit"),
    ((200, {"object": "error", "message": "no such model"}), "no such model"),
    ((200, {"error": "wrong key made-up-key"}), "wrong key [the key]"),
    ((200, b"<html>Please\nlog in</html>"), "not JSON: <html>Please log in"),
    ((200, ["a list"]), "no choices"),
    ((200, {"choices": [{"message": {"content": "", "tool_calls": [{"id": "1"}]}}]}), "called a tool"),
    (completion([{"type": "image_url"}]), "choices[0].message.content[0] is not text"),
    (completion({"answer": "4"}, "length"), "no text"),
    (completion("On and on", usage={"completion_tokens": 800}), "ignored the limit of 512 tokens, and wrote 800"),
]


@pytest.mark.parametrize(("reply", "cause"), FAILURES, ids=[cause for _, cause in FAILURES])
def test_a_failure_is_never_stored_and_its_cause_is_named(run, pool, prompts, server, reply, cause):
    server.fault = lambda request: reply if "2" in request["messages"][0]["content"] else None
    error = run("generate", "--prompts", prompts, *server.options, code=2)
    assert "'Name 2 animals.'" in error
    assert cause in error
    assert not pool.exists()

    failures = iter([reply])
    server.fault = lambda request: next(failures, None)
    run("generate", "--prompts", prompts, *server.options)
    table = pd.read_parquet(pool)
    assert [row.response.startswith(row.prompt) for row in table.itertuples()] == [True] * 18


def test_an_empty_reply_among_failures_is_no_answer(ask, server):
    replies = iter([completion("", "content_filter")] * 3 + [completion("")])
    server.fault = lambda request: next(replies)
    with pytest.raises(ServerError, match="content_filter"):
        ask()


@pytest.mark.parametrize(
    ("header", "words"),
    [("3600", "wait 3600 seconds"), ("Fri, 01 Jan 2100 00:00:00 GMT", "wait until Fri, 01 Jan 2100")],
)
def test_a_long_wait_is_named(server, monkeypatch, header, words):
    monkeypatch.setattr("pfn_ope_hf.pools.client.RETRIES", 1)
    server.fault = lambda request: (429, {"error": "quota"}, {"Retry-After": header})
    with pytest.raises(ServerError, match=f"HTTP 429.*{words}.*quota"):
        ChatClient(server.url, "echo", print).ask(HELLO, 9, 7)


def test_a_refused_connection_is_named(monkeypatch):
    monkeypatch.setattr("pfn_ope_hf.pools.client.RETRIES", 0)
    with socket.socket() as closed, pytest.raises(ServerError, match="refused"):
        closed.bind(("127.0.0.1", 0))
        ChatClient(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "echo", print).ask(HELLO, 9, 7)


def test_a_key_that_no_header_can_hold_is_not_shown(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made\nup")
    with pytest.raises(InputError, match="OPENAI_API_KEY holds a line break"):
        ChatClient(server.url, "echo", print)
