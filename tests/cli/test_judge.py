"""`decide --judge`, against a stand-in server on loopback."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

KEY = "sk-made-up-0123456789"
RUBRIC = (
    'Reply as {"score": 1}, and leave \\boxed{this} alone.\n---\n{reference}\n---\n{{ response }}\n---\n{about.topic}'
)


def said(text, finish="stop", **usage):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish}], "usage": usage}


@pytest.fixture
def server(monkeypatch):
    """It scores 1 where the response is the reference, unless `fault(request, score)` gives another reply."""
    state = SimpleNamespace(requests=[], paths=set(), fault=lambda request, score: None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.requests.append(request)
            state.paths.add(self.path)
            reference, response = request["messages"][0]["content"].split("\n---\n")[1:3]
            score = int(response.endswith(f" {reference}"))
            text = (
                json.dumps({"reason": "Of 2.", "score": score}) if "response_format" in request else f"Score: {score}"
            )
            status, reply = state.fault(request, score) or said(text, prompt_tokens=30, completion_tokens=5)
            body = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with suppress(BrokenPipeError):  # the client ran out of time
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        state.url = f"http://127.0.0.1:{running.server_port}/v1"
        yield state
        running.shutdown()


@pytest.fixture
def decide(run, write, server, tmp_path):
    def decide(*flags, rubric=RUBRIC, query=""):
        cases = [{"prompt": f"Double {i}.", "reference": 2 * i, "about": {"topic": "sums"}} for i in range(40)]
        old = [case | {"response": f"Maybe {2 * i + i % 2}", "reward": 1 - i % 2} for i, case in enumerate(cases)]
        new = [{"prompt": case["prompt"], "response": f"{{prompt}} \\1 {case['reference']}"} for case in cases]
        (tmp_path / "rubric.txt").write_text(rubric)
        judge = "--judge", server.url + query, "--judge-model", "m", "--rubric", tmp_path / "rubric.txt"
        files = write("old.jsonl", old), write("new.jsonl", new), "--labels-file", tmp_path / "labels.jsonl"
        done = run("decide", *files, *judge, "--budget", 40, "--spend-all", "--json", *flags)
        saved = tmp_path / "labels.jsonl"
        done.labels = [json.loads(line) for line in saved.read_text().splitlines()] if saved.exists() else []
        return done

    return decide


def test_the_rubric_gets_the_rows_fields_and_the_label_keeps_the_reply(decide, server):
    done = decide(query="?api-version=2024-10-21")
    assert done.code == 0 and server.paths == {"/v1/chat/completions?api-version=2024-10-21"}
    asked = server.requests[-1]["messages"][0]["content"].split("\n---\n")
    assert asked[0].endswith("leave \\boxed{this} alone.") and asked[2] == f"{{prompt}} \\1 {asked[1]}"
    assert asked[3].startswith('sums\n\nReply with JSON alone, as in {"reason"')
    assert all(request["response_format"]["type"] == "json_schema" for request in server.requests)
    for label in done.labels:
        assert json.loads(label["judge_reply"])["score"] == label["reward"]
        assert (label["prompt_tokens"], label["completion_tokens"]) == (30, 5)


@pytest.mark.parametrize("name", ["options", "baseline_response", "about.subject", "Expected answer"])
def test_a_rubric_that_names_no_field_is_refused_before_the_first_call(decide, server, name):
    done = decide(rubric=f"{{response}} {{{name}}}")
    assert done.code == 2 and f"{{{name}}}" in done.err and "'reference'" in done.err and not server.requests


def test_calls_run_at_once(decide, server):
    together = threading.Barrier(5, timeout=20)
    server.fault = lambda request, score: (together.wait(), None)[1]
    assert len(decide("--workers", 5).labels) == 40 and not together.broken


@pytest.mark.parametrize(
    ("field", "message"),
    [("response_format", "This model has no JSON mode."), ("temperature", "Only the default 'temperature' is taken.")],
)
def test_what_the_server_refuses_is_dropped(decide, server, field, message):
    server.fault = lambda request, score: (400, {"error": {"message": message}}) if field in request else None
    done = decide("--workers", 1)
    assert done.code == 0 and len(done.labels) == 40 and len(server.requests) <= 42
    assert {"response_format", "temperature"} - server.requests[-1].keys() == {field}


def test_conflicting_numbers_are_asked_again_once(decide, server):
    def waver(request, score):
        is_first = "one final score" not in request["messages"][0]["content"]
        return said("Score: 0\nOr, on reflection, score: 1") if is_first or len(server.requests) == 20 else None

    server.fault = waver
    done = decide("--workers", 1)
    assert (len(server.requests), len(done.labels)) == (80, 39) and "did not mark one score" in done.out


def test_the_users_pattern_is_used_on_free_text(decide, server):
    server.fault = lambda request, score: said(f"Score: 7 of its words are short. => {score}")
    done = decide("--judge-pattern", r"=> (\d)")
    assert done.code == 0 and {label["reward"] for label in done.labels} == {0, 1}
    assert not any("response_format" in request for request in server.requests)


def test_reasoning_past_the_limit_is_one_request(decide, server):
    reasoning = {"completion_tokens": 1505, "completion_tokens_details": {"reasoning_tokens": 1500}}
    server.fault = lambda request, score: said(f"Score: {score}", **reasoning)
    assert len(decide().labels) == len(server.requests) == 40


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (said("Score: 1", prompt_tokens=2050), "read only 2,050 tokens"),
        (said("Score: 1", "length"), "was cut"),
        (said(f"Your key {KEY} has no credit."), "[the key]"),
        (said("Score: 17"), "outside the reward's range"),
    ],
)
def test_a_servers_fault_is_never_a_label(decide, server, reply, cause):
    server.fault = lambda request, score: reply
    done = decide("--reward-range", 0, 1, rubric="Mind each word. " * 5000 + RUBRIC)
    assert done.code == 2 and cause in done.err and KEY not in done.err and not done.labels


def test_a_judge_that_hangs_runs_out_of_time(decide, server):
    released = threading.Event()
    server.fault = lambda request, score: (released.wait(), None)[1]
    done = decide("--timeout", 0.3)
    released.set()
    assert done.code == 2 and "no answer in 0.3 s" in done.err


def test_nothing_is_sent_after_a_calls_time_limit(decide, server):
    def fail_slowly(request, score):
        time.sleep(0.3)
        return 503, {}

    server.fault, threads = fail_slowly, set(threading.enumerate())
    assert decide("--timeout", 0.2).code == 2
    for thread in set(threading.enumerate()) - threads:  # the calls that were given up
        thread.join(30)
    asked = [request["messages"][0]["content"] for request in server.requests]
    assert 0 < len(asked) == len(set(asked))


def test_a_judge_compares_in_both_orders(decide, server):
    def compare(request, score):
        assert request["response_format"]["json_schema"]["schema"]["required"] == ["reason", "winner"]
        second = request["messages"][0]["content"].split("\n---\n")[3]
        return said(json.dumps({"reason": "", "winner": "second" if second.startswith("{prompt}") else "first"}))

    server.fault = compare
    done = decide("--pairwise", rubric="Which?\n---\n{reference}\n---\n{first}\n---\n{second}")
    assert done.code == 0 and {label["preference"] for label in done.labels} == {1}
    assert done.json["decision"]["preferences"]["new"]["first_chosen"] == 0.5
    assert "no {first}" in decide("--pairwise").err
