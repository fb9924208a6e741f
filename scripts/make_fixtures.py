"""Store one small file of each format in tests/formats/VERSION, for every later release to open. Run at a release."""

import csv
import io
import json
import os
import random
import runpy
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pfn_ope_hf
from pfn_ope_hf import cli

ROOT = Path(__file__).parents[1]
RESPONSES = [  # from worst to best
    "I'm sorry, I cannot count.",
    "perhaps 7, 7, 7, 7 (or",
    "答えは九です。",
    "=SUM(A1:A2)?</s>",
    "```\nprint(12)\n```",
    "- **Twelve**\n- So the answer is 12.",
]
PRETRAIN = """\
model.hidden_size = 8
model.num_hidden_layers = 1
model.num_quantiles = 20
model.extra_inputs = ["references", "absent_texts", "signal_fit"]
data.held_out_share = 0.3
prior = { median_rows = 16, max_rows = 32 }
training = { steps = 20, batch_size = 4, learning_rate = 0.03, save_every = 12 }
validation = { settings = [{ rows = 16, history = 2 }], tasks = 8 }

[encoder]
name = "sentence-transformers/all-MiniLM-L6-v2"
revision = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
dimensions = 40
static = true
"""
STUDY = "logged.jsonl candidate.jsonl --history history.jsonl --checkpoint pretrained"
DECIDE = f"decide {STUDY} --spend-all --budget 8 --json"
IN_PROJECT = "decide --project project --checkpoint pretrained --no-recheck --json"
OPTIONS = "--checkpoint pretrained --no-recheck --spend-all --json"
AGENT = "--run agent function=reward.txt:agent version=1 --scorer reward.txt:length"
PREFER = "--pairwise --scorer reward.txt:prefer"
PAID_FOR = {  # by the name of its result, a command that stores what it pays for
    "run": f"decide logged.jsonl {AGENT} --labels-file run.jsonl {OPTIONS}",
    "compared": f"decide logged.jsonl candidate.jsonl {PREFER} --labels-file compared.jsonl {OPTIONS}",
    "ranked": f"rank candidate.jsonl next.jsonl --scorer reward.txt:length --labels-file ranked.jsonl {OPTIONS}",
    "project-run": f"decide --project agents {AGENT} {OPTIONS}",
}
FINETUNE = """\
rows = 16
tasks = 10
prior.max_rows = 32
training = { steps = 8, batch_size = 2, save_every = 3 }
"""
REWARD = """\
import os

def length(prompt, response):
    return len(response) + float(os.environ.get("BONUS", 0))

def agent(prompt):
    return {"response": prompt[8:] + os.environ.get("BONUS", "") + " makes 12.", "cost": 0.25}

def prefer(prompt, first, second):
    return 0.5 if "BONUS" in os.environ else float(len(first) > len(second))
"""


def main() -> None:
    output = ROOT / "tests" / "formats" / pfn_ope_hf.__version__
    if output.exists():
        sys.exit(f"{output} exists. The files of a release are never made again.")
    with TemporaryDirectory() as folder, chdir(folder), patch.dict(os.environ, PFN_OPE_CACHE="cache"):
        make_inputs()
        make_checkpoints()
        make_results()
        make_sheets()
        make_shards()
        make_decisions()
        make_project()
        make_runs_and_comparisons()
        shutil.copytree(ROOT / "training" / "configs", "configs")
        shutil.copytree(folder, output, ignore=shutil.ignore_patterns("*.lock", "*.py", "*.md"))


def make_inputs() -> None:
    rng = random.Random(0)

    def rows(system: str, skill: int, prompts: int) -> Iterator[dict[str, Any]]:
        """Every response once, then the best more often as `skill` rises."""
        ranks = [*range(len(RESPONSES)), *(min(rng.randrange(6) + skill, 5) for _ in range(prompts - len(RESPONSES)))]
        for number, rank in enumerate(rng.sample(ranks, prompts)):
            texts = {"prompt": f"What is {number} + {12 - number}?", "response": RESPONSES[rank]}
            scores = {name: round(rng.gauss(rank, 1), 2) for name in ("reward", "judge_score")}
            yield {"prompt_id": f"p{number}", "system": system, **texts, **scores}

    write_rows("logged.jsonl", rows("old", 0, 12))
    write_rows("candidate.jsonl", (row | {"reward": None} for row in rows("new", 2, 12)))
    write_rows("systems.jsonl", (row for skill in range(3) for row in rows(f"s{skill}", skill, 20)))
    run("pool import pools/sums.parquet systems.jsonl")
    Path("systems.jsonl").unlink()
    info = {"source": "made-up sums", "licence": "CC0-1.0", "scored_by": "a rule", "group": "arithmetic"}
    Path("pools/sums.json").write_text(json.dumps(info))
    for name, text in {"pretrain.toml": PRETRAIN, "finetune.toml": FINETUNE, "reward.txt": REWARD}.items():
        Path(name).write_text(text)


def make_checkpoints() -> None:
    pretrain("pretrain.toml --pools pools --output run")
    shutil.move("run/checkpoint", "pretrained")
    shutil.rmtree("run")
    with cut_before("final.safetensors", 2):
        pretrain("pretrain.toml --pools pools --output half-pretrained")

    finetune = "finetune pools --checkpoint pretrained --config finetune.toml --output"
    run(f"{finetune} run")
    shutil.move("run/checkpoint", "finetuned")
    shutil.rmtree("run")
    with cut_before("fold-0.safetensors", 2):
        run(f"{finetune} half-finetuned")
    run("publish pretrained team/tiny --dry-run published")


def make_results() -> None:
    Path("results").mkdir()
    for name, command in {
        "validate": "validate logged.jsonl candidate.jsonl",
        "pretrained": "estimate logged.jsonl candidate.jsonl --checkpoint pretrained",
        "published": "estimate logged.jsonl candidate.jsonl --checkpoint published",
        "finetuned": "estimate logged.jsonl candidate.jsonl --checkpoint finetuned",
    }.items():
        Path(f"results/{name}.json").write_text(run(f"{command} --json"))
    options = "--rows 16 --tasks 10 --baselines logged_mean dm_ridge"
    run(f"benchmark pools --checkpoint pretrained {options} --output results/benchmark.json")
    record = json.loads(Path("finetuned/training.json").read_bytes())
    comparison = record["comparison"] | {"checkpoint_sha256": record["base"]["checkpoint_sha256"]}
    Path("results/comparison.json").write_text(json.dumps(comparison))


def make_sheets() -> None:
    """Both kinds of sheet, with the same five labels filled in."""
    study = "logged.jsonl candidate.jsonl --checkpoint pretrained"
    for name in ("labels.csv", "labels.jsonl"):
        run(f"plan {study} --width 0.001 --output {name}")
    labels = [4, 2.5, 5, 3, 0]
    rows = read_rows("labels.jsonl")
    with open("labels.csv", encoding="utf-8-sig", newline="") as file:
        header, *cells = csv.reader(file)
    for row, line, label in zip(rows, cells, labels, strict=False):
        row["reward"], line[-1] = label, str(label)
    write_rows("labels.jsonl", rows)
    with open("labels.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *cells])
    gated = run(f"estimate {study} --labels labels.csv --fail-if-worse --if-unsure pass --json")
    Path("results/labelled.json").write_text(gated)


def make_shards() -> None:
    """One pool for each stage, cut off after its first shard."""
    write_rows("prompts.jsonl", ({"prompt": f"Name {count} animals."} for count in range(2)))
    with server("Stored.") as url:
        generate = f"--prompts prompts.jsonl --server {url} --model tiny"
        with cut_before("*.shards/*", 2):
            run(f"pool generate unfinished/generate.parquet {generate} --responses 3 --batch-size 4")
        run(f"pool generate unfinished/score.parquet {generate} --responses 130")
        run(f"pool generate unfinished/embed.parquet {generate} --responses 1")
    with cut_before("*.shards/*", 2):
        run("pool score unfinished/score.parquet --function reward.txt:length")
    run("pool score unfinished/embed.parquet --function reward.txt:length")
    with cut_before("pools/embed-*"):
        run("pool embed unfinished/embed.parquet --config pretrain.toml")


def make_decisions() -> None:
    """An estimate with a history, and what `decide` stores for a function and for people."""
    logged = read_rows("logged.jsonl")
    past = (
        row | {"system": name, "response": f"{name}: {row['response']}", "reward": row["reward"] + lead}
        for name, lead in (("march", -1), ("april", 0.5))
        for row in logged
    )
    write_rows("history.jsonl", past)
    Path("results/history.json").write_text(run(f"estimate {STUDY} --json"))
    Path("results/decided.json").write_text(
        run(f"{DECIDE} --scorer reward.txt:length --labels-file bought.jsonl --no-recheck", 0, 1)
    )
    run(f"{DECIDE} --sheet round.csv --labels-file by-people.jsonl", 4)


def make_project() -> None:
    """With a history, a retired prompt, a decision by a function, a promotion, and a sheet that waits for raters."""
    logged = read_rows("logged.jsonl")
    write_rows("next.jsonl", (row | {"system": "next", "response": "Twelve.", "reward": None} for row in logged))
    run("project add project logged.jsonl history.jsonl")
    run("project retire project p0")
    decided = run(f"{IN_PROJECT} candidate.jsonl --scorer reward.txt:length --spend-all", 0, 1)
    Path("results/project-decided.json").write_text(decided)
    run("project promote project candidate")
    run(f"{IN_PROJECT} next.jsonl --sheet project-round.csv --spend-all", 4)
    Path("results/project.json").write_text(run("project show project --json"))


def make_runs_and_comparisons() -> None:
    run("project add agents logged.jsonl")
    for name, command in PAID_FOR.items():
        Path(f"results/{name}.json").write_text(run(command, 0, 1))
    Path("results/agents.json").write_text(run("project show agents --json"))


def read_rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def write_rows(name: str, rows: Iterable[dict[str, Any]]) -> None:
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def run(command: str, *codes: int) -> str:
    """What `pfn-ope COMMAND` prints. It must exit with one of `codes`, or else with 0."""
    with redirect_stdout(io.StringIO()) as printed:
        code = cli.main(command.split())
    if code == cli.INTERRUPTED:
        raise KeyboardInterrupt
    assert code in (codes or (0,)), f"pfn-ope {command} exited with {code}"
    return printed.getvalue()


def pretrain(arguments: str) -> None:
    with patch.object(sys, "argv", ["pretrain.py", *arguments.split()]):
        runpy.run_path(str(ROOT / "training" / "pretrain.py"), run_name="__main__")


@contextmanager
def cut_before(pattern: str, count: int = 1) -> Iterator[None]:
    """Press Ctrl-C as the block is about to finish its `count`th file or folder that matches `pattern`."""

    def rename(source: Path, target: Path) -> None:
        nonlocal count
        if Path(target).match(pattern) and (count := count - 1) == 0:
            raise KeyboardInterrupt
        replace(source, target)

    replace = os.replace
    with patch.multiple(os, replace=rename, rename=rename), suppress(KeyboardInterrupt):
        yield
    assert count == 0, f"nothing was cut before {pattern}"


@contextmanager
def server(reply: str) -> Iterator[str]:
    """The address of an OpenAI-compatible server that has one reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.socket.listen(64)
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/v1"
        finally:
            http.shutdown()


if __name__ == "__main__":
    main()
