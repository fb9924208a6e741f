import json
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest
from accelerate import PartialState

from pfn_ope_hf.cli import main


@pytest.fixture
def pool(tmp_path):
    return tmp_path / "pools" / "mine.parquet"


@pytest.fixture
def fill(pool):
    def fill(count=6):
        rows = [(str(i), f"Question {i}", "a", "Yes" + " indeed" * (i * 5 % 7)) for i in range(count)]
        pool.parent.mkdir(exist_ok=True)
        pd.DataFrame(rows, columns=["prompt_id", "prompt", "system", "response"]).to_parquet(pool)

    return fill


@pytest.fixture
def run(capsys, pool):
    """Runs a stage of `pfn-ope pool` on `pool`, in this process, and checks its exit code."""

    def run(stage, *arguments, code=0):
        found = main(["pool", stage, str(pool), *map(str, arguments)])
        out, err = capsys.readouterr()
        assert found == code, err
        return err.splitlines()[-1] if code else out

    return run


@pytest.fixture
def start(pool):
    """Starts a stage in a fork of this process, which spares it the imports. Keywords go into its environment."""

    def start(stage, *arguments, **environment):
        def run():
            os.environ.update(environment)
            PartialState._reset_state()
            sys.exit(main(["pool", stage, str(pool), *map(str, arguments)]))

        process = multiprocessing.get_context("fork").Process(target=run, daemon=True)
        process.start()
        return process

    return start


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def two_ranks(pool, port):
    def two_ranks(stage, *arguments):
        launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port} -m pfn_ope_hf"
        environment = {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
        command = [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), "pool", stage, pool, *arguments]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return two_ranks


@pytest.fixture
def prompts(write):
    return write("prompts.jsonl", [{"prompt": f"Name {count} animals."} for count in range(6)])


@pytest.fixture
def server(monkeypatch):
    """An OpenAI-compatible server that echoes the prompt and the seed, unless `fault(request)` names another reply.

    A fault is a word, a status, or a whole reply: its status, its body and its headers.
    """
    state = SimpleNamespace(fault=lambda request: None, answered=[], faults=[])
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                fault = state.fault(request)
                state.faults.append(fault) if fault else state.answered.append(request)
            if fault == "no reply":
                return
            if isinstance(fault, tuple):
                return self.reply(*fault)
            echo = f"{request['messages'][-1]['content']} {request.get('seed', uuid.uuid4())}"
            message = {"content": {"null": None, "still reasoning": None, "blank": ""}.get(fault, echo)}
            reason = "length" if fault == "still reasoning" else "stop"
            choices = [] if fault == "no choice" else [{"message": message, "finish_reason": reason}]
            failed = isinstance(fault, int)
            body = {"error": self.headers["Authorization"]} if failed else {"choices": choices}
            self.reply(fault if failed else 200, body, length=20 if fault == "half a reply" else None)

        def reply(self, status, body, headers=None, length=None):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            for name, value in (headers or {"Retry-After-Ms": "1"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[:length])

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setattr("pfn_ope_hf.pools.client.PAUSES", (0, 0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{http.server_port}/v1"
        state.options = ["--server", state.url, "--model", "echo"]
        state.options += ["--responses", "3", "--batch-size", "4"]
        yield state
        http.shutdown()


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    """Saves a model of random weights with a real tokenizer and chat template."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")

    def tiny_llama(model_class, **settings):
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.5, **sizes, **settings)
        folder = tmp_path_factory.mktemp("model") / "tiny"
        torch.manual_seed(0)
        model_class(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return tiny_llama
