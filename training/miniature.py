"""The paper's own setting in miniature: build a pool, train on it, and run the six experiments.

python training/miniature.py PROMPTS

PROMPTS is a pool, or any file that `pfn-ope pool generate --prompts` reads. Run it again to resume.
"""

import argparse
import json
import shlex
import sys
from pathlib import Path

import torch
from pydantic import ValidationError
from reproduction.claims import claims_table
from reproduction.figure import draw
from reproduction.measure import measure
from reproduction.plan import Plan

from pfn_ope_hf import InputError, cli
from pfn_ope_hf.pools.prompts import choose_prompts, file_prompts
from pfn_ope_hf.pools.table import read_table
from pfn_ope_hf.storage.atomic import atomic_path, json_with, refuse_foreign
from pfn_ope_hf.storage.training_record import read_versioned
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.pretrain import pretrain

PLAN = Path(__file__).parent / "configs" / "miniature-plan.toml"
PROGRESS_VERSION = 1
POOL_KEYS = {
    "prompts", "evaluation_prompts", "sampling", "bfloat16",
    "seen_llms", "unseen_llms", "seen_scorers", "unseen_scorers",
}  # fmt: skip


def build_pools(plan: Plan, a: argparse.Namespace) -> tuple[Path, Path]:
    """The files for training and for evaluation. No unseen prompt, LLM or scorer enters the first."""
    prompts, _ = choose_prompts(file_prompts(a.prompts, a.prompt_column), plan.prompts)
    if len(prompts) < plan.prompts:
        raise InputError(f"{a.prompts} has {len(prompts):,} distinct prompts. Lower `prompts` in {a.plan}.")
    whole, training, evaluation = (a.folder / part / "miniature.parquet" for part in ("pool", "training", "evaluation"))
    _claim(a.folder, plan.model_dump(include=POOL_KEYS) | {"texts": prompts}, is_begun=evaluation.exists())

    def stage(kind: str, pool: Path, name: str, options: str, *more: str) -> None:
        words = [word.replace("{plans}", str(a.plan.parent)) for word in shlex.split(options)]
        with torch.autocast("cpu", torch.bfloat16, enabled=plan.bfloat16 and _cpu_has_bfloat16()):
            if code := cli.main(["pool", kind, str(pool), "--name", name, *words, *more]):
                sys.exit(code)

    source = ["--prompts", str(a.prompts), *(["--prompt-column", a.prompt_column] if a.prompt_column else [])]
    for llms, limit in ((plan.seen_llms, plan.prompts), (plan.unseen_llms, plan.evaluation_prompts)):
        for name, options in llms.items():  # a lower --limit takes the first prompts of a higher one
            stage("generate", whole, name, f"{plan.sampling} {options}", *source, "--limit", str(limit))
    for name, options in plan.seen_scorers.items():
        stage("score", whole, name, options)

    table = read_table(whole)
    table = table[table["prompt"].isin(prompts) & table["system"].isin(plan.seen_llms | plan.unseen_llms)]
    held_out = table["prompt"].isin(prompts[: plan.evaluation_prompts])
    for path, rows in ((evaluation, held_out), (training, ~held_out & table["system"].isin(plan.seen_llms))):
        if not path.exists():
            _write(path, table[rows].to_parquet(index=False))
    for name, options in plan.unseen_scorers.items():
        stage("score", evaluation, name, options)
    return training, evaluation


def _cpu_has_bfloat16() -> bool:
    """Without its instructions, it is about eight times slower than float32."""
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


def _claim(folder: Path, pool: dict[str, object], is_begun: bool) -> None:
    """Note what the folder's pool is made of, and refuse one that was made otherwise."""
    path = folder / "progress.json"
    earlier = read_versioned(path, {"progress_version": PROGRESS_VERSION})["pool"] if path.exists() else None
    if is_begun and earlier != pool:
        raise InputError(f"{folder} holds a pool of other prompts, LLMs or scorers. Give another --folder.")
    _write(path, json.dumps({"progress_version": PROGRESS_VERSION, "pool": pool}).encode())


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def run(a: argparse.Namespace) -> None:
    plan, output = Plan.read(a.plan), a.folder / "miniature.json"
    full = RunConfig.read(a.plan.parent / plan.config)
    try:
        runs = plan.runs(full)
    except ValidationError as error:
        raise InputError(f"{a.plan}: a column does not fit {plan.config}: {error}") from error
    if a.train and a.train not in plan.columns:
        raise InputError(f"--train is {a.train}, but the plan's columns are {list(plan.columns)}.")
    refuse_foreign(output, json_with("miniature_version"), "Give another --folder.")
    refuse_foreign(output.with_suffix(".png"), lambda _: output.exists(), "Give another --folder.")

    training, evaluation = build_pools(plan, a)
    checkpoints = {
        network: pretrain(config, training.parent, a.folder / "networks" / network.name)
        for network, config in runs.items()
        if a.train in (None, network.column)
    }
    if a.train:
        return
    results = measure(plan, full, training, evaluation, checkpoints)
    _write(output, f"{json.dumps(results)}\n".encode())
    _write(output.with_suffix(".png"), draw(results))
    print(claims_table(results["claims"], list(plan.columns)))
    for name, reason in results["not_run"].items():
        print(f"not run: {name}: {reason}")
    print(f"\nThe results are in {output}, and their figure is beside it.")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("prompts", type=Path, metavar="PROMPTS")
    add("--prompt-column", metavar="COLUMN")
    add("--plan", type=Path, default=PLAN, metavar="FILE", help=f"the LLMs, scorers and sizes (default: {PLAN.name})")
    add("--folder", type=Path, default=Path("runs/miniature"), help="for all that it makes (default: %(default)s)")
    add("--train", metavar="COLUMN", help="train this column's networks and stop, to give each column a process")
    try:
        run(parser.parse_args(argv))
    except (InputError, OSError, FloatingPointError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # a CPU is many times slower on numbers that are next to 0
    main()
