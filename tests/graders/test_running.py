"""The manual's recipes for systems that are run on demand, each from nothing to a decision."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration, Trainer, TrainingArguments, set_seed

T5 = "google/flan-t5-small"
WORDS = ["wonderful", "terrible", "great", "awful", "excellent", "horrible", "lovely", "boring"]
THINGS = ["film", "book", "meal", "hotel", "show"]
REVIEWS = [
    {"prompt": f"The {thing} was {word}.", "reference": ["positive", "negative"][place % 2]}
    for thing in THINGS
    for place, word in enumerate(WORDS)
]
QUESTION = "Is this review positive or negative? {prompt}"
SCORER = "def score(prompt, response, row):\n    return response.strip().lower() == row['reference']\n"
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate, solver
from inspect_ai.util import sandbox

@solver
def from_the_sandbox():
    async def solve(state, generate):
        state.user_prompt.text = await sandbox().read_file("question.txt")
        return state
    return solve

@task
def doubling():
    samples = [Sample(f"Task {i}", target=str(2 * i), files={"question.txt": f"Double {i}"}) for i in range(80)]
    return Task(samples, solver=[from_the_sandbox(), generate()], scorer=match(), sandbox="local")
"""


def save_an_untrained_model(folder):
    config = T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=0)
    (model := T5ForConditionalGeneration(config)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(T5).save_pretrained(folder)
    return model


@pytest.fixture
def follow(recipe, shell):
    def follow(heading, *flags, **variables):
        script = recipe(heading, "sh", "running.md").replace("\\\n", "")
        code, out = shell(script, "--json", *flags, **variables)
        return code, json.JSONDecoder().raw_decode(out)[0]["decision"] if code < 2 else out

    return follow


@pytest.fixture
def server(monkeypatch):
    """Its large model doubles any number, and its small one only those that end in 0 to 3."""
    state = SimpleNamespace(requests=[], down_after=None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_down = state.down_after is not None and len(state.requests) >= state.down_after
            state.requests += [request] * (not is_down)
            text = request["messages"][-1]["content"]
            number = int(re.findall(r"\d+", text)[0])
            answer = str(2 * number + (request["model"] == "small" and number % 10 > 3))
            answer = json.dumps({"score": 1 - number % 2}) if request["model"] == "judge" else answer
            choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
            body = json.dumps({"id": "1", "model": request["model"], "choices": [choice], "usage": usage}).encode()
            self.send_response(state.status if is_down else 200)
            for header in (("Content-Type", "application/json"), ("Content-Length", len(body)), ("Retry-After-Ms", 1)):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        state.url, state.status = f"http://127.0.0.1:{http.server_port}/v1", 503
        for name, value in {"OPENAI_API_KEY": "none", "OWN_API_KEY": "none", "OWN_BASE_URL": state.url}.items():
            monkeypatch.setenv(name, value)
        yield state
        http.shutdown()


@pytest.fixture
def doubling(write):
    write("prompts.jsonl", [{"prompt": f"Double {i}", "reference": str(2 * i)} for i in range(150)])
    for name, text in (("scorer.py", SCORER), ("terse.txt", "Be terse."), ("question.txt", "Please: {prompt}")):
        Path(name).write_text(text)


def test_a_model_on_a_server_that_goes_down_and_comes_back(follow, server, doubling):
    server.down_after = 25
    code, out = follow("A model on a server", URL=server.url)
    assert code == 2 and "does not count against it" in out
    server.down_after = None
    code, decision = follow("A model on a server", URL=server.url)
    large = [request["messages"] for request in server.requests if request["model"] == "large"]
    assert code == 0 and decision["runs_used"] == len(server.requests) == len({*map(str, server.requests)}) < 150
    assert large[0][0]["content"] == "Be terse." and large[0][1]["content"].startswith("Please: Double")
    assert decision["cost"] == pytest.approx(len(large) * 350e-6)
    Path("terse.txt").write_text("Be brief.")
    follow("A model on a server", URL=server.url)
    assert "Be brief." in str(server.requests)


def test_a_judges_tokens_count_against_the_cap(shell, server, doubling):
    Path("rubric.txt").write_text("Grade {response}")
    systems = f"--run-baseline server={server.url} model=small --run new server={server.url} model=large"
    judge = f"--judge {server.url} --judge-model judge --rubric rubric.txt --judge-price 1000,10000"
    code, out = shell(f"pfn-ope decide prompts.jsonl {judge} --max-cost 5.1 {systems}")
    assert code == 1 and "The cost was 5.00" in " ".join(out.split())
    assert sum(request["model"] == "judge" for request in server.requests) == 25


@pytest.mark.slow
def test_a_local_model(follow, write):
    write("prompts.jsonl", REVIEWS)
    Path("scorer.py").write_text(SCORER)
    Path("question.txt").write_text(QUESTION)
    code, decision = follow("A local model")
    assert code == 0 and decision["checks"][0]["candidate_mean"] > 0.8 and decision["runs_in_full"] == 80


@pytest.mark.slow
def test_an_inspect_task_with_a_sandbox(follow, server):
    pytest.importorskip("inspect_ai")
    Path("task.py").write_text(TASK)
    models = {"OLD": "openai-api/own/small", "NEW": "openai-api/own/large"}
    server.down_after, server.status = 20, 401
    code, out = follow("An Inspect task", **models)
    assert code == 2 and "does not count against it" in out
    server.down_after = None
    code, decision = follow("An Inspect task", **models)
    assert code == 0 and decision["runs_used"] == len(server.requests) < 120 and not decision["labels_used"]
    assert decision["checks"][0]["candidate_mean"] > 0.9 and list(Path("logs").glob("*.eval"))


@pytest.mark.slow
def test_lm_evaluation_harness_through_a_command(follow, recipe, write, monkeypatch, tmp_path):
    pytest.importorskip("lm_eval")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "datasets"))
    write("prompts.jsonl", [row | {"prompt_id": id} for id, row in enumerate(REVIEWS[:8])])
    task = {
        "task": "reviews",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "prompts.jsonl"}},
        "test_split": "test",
        "doc_to_text": "sst2 sentence: {{prompt}}",
        "doc_to_target": "{{reference}}",
        "generation_kwargs": {"max_gen_toks": 4, "until": ["\n"]},
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    Path("reviews.yaml").write_text(json.dumps(task))
    script = recipe("Any command", "python", "running.md")
    assert len(script.splitlines()) <= 10
    Path("harness.py").write_text(script)
    save_an_untrained_model("untrained")
    code, decision = follow("Any command", TASK="reviews", OLD="untrained", NEW="google-t5/t5-small")
    assert code == 0, decision
    assert decision["runs_used"] == 16 and decision["checks"][0]["candidate_mean"] > 0.8


@pytest.mark.slow
def test_the_best_of_a_trainers_checkpoints(recipe, shell, write):
    write("prompts.jsonl", [row | {"reference": "positive"} for row in REVIEWS])
    Path("scorer.py").write_text(SCORER)
    set_seed(0)
    model, tokenizer = save_an_untrained_model("untrained"), AutoTokenizer.from_pretrained(T5)
    rows = [tokenizer(REVIEWS[0]["prompt"], text_target="positive")] * 8
    settings = {"max_steps": 80, "save_steps": 40, "learning_rate": 0.1, "warmup_steps": 80, "use_cpu": True}
    trainer = Trainer(model, TrainingArguments("out", **settings), train_dataset=rows, processing_class=tokenizer)
    trainer.save_model("out/checkpoint-0")
    trainer.train()
    code, out = shell(recipe("A Trainer's checkpoints", "sh", "ranking.md").replace("\\\n", ""), "--json")
    ranking = json.JSONDecoder().raw_decode(out)[0]
    assert code == 0 and ranking["order"][-1] == "out/checkpoint-0" and ranking["entries"][0]["mean"] > 0.8
    assert ranking["runs_used"] < ranking["runs_in_full"] == 3 * len(REVIEWS)
