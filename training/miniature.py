"""The paper's own setting in miniature: build a pool, train on it, and run the six experiments.

python training/miniature.py PROMPTS

PROMPTS is a pool, or any file that `pfn-ope pool generate --prompts` reads. Run it again to resume.
"""

import argparse
import json
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pretrain

from pfn_ope_hf import InputError, cli
from pfn_ope_hf.experiments.reproduction.claims import side_by_side
from pfn_ope_hf.experiments.reproduction.miniature import measure
from pfn_ope_hf.experiments.reproduction.miniature_figures import FIGURE_FILES, draw_miniature
from pfn_ope_hf.experiments.reproduction.miniature_plan import MiniaturePlan
from pfn_ope_hf.experiments.reproduction.run import write_files
from pfn_ope_hf.pools.prompts import choose_prompts, file_prompts
from pfn_ope_hf.pools.table import read_table
from pfn_ope_hf.storage.atomic import atomic_path, json_with, refuse_foreign
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.record import read_versioned

PLAN = Path(__file__).parent / "configs" / "miniature-plan.toml"
RESULTS = "results/miniature.json"
PROGRESS_VERSION = 1
POOL_KEYS = {"prompts", "evaluation_prompts", "sampling", "seen_llms", "unseen_llms", "seen_scorers", "unseen_scorers"}


class Miniature:
    def __init__(self, plan_file: Path, prompts: Path, prompt_column: str | None, folder: Path) -> None:
        self.plan, self.plans, self.folder = MiniaturePlan.read(plan_file), plan_file.parent, folder
        self.full = RunConfig.read(self.plans / self.plan.network)
        self.runs = self.plan.runs(self.full)
        self.whole, self.training, self.evaluation = (
            folder / part / "miniature.parquet" for part in ("pool", "training", "evaluation")
        )
        self.prompt_options = [
            "--prompts",
            str(prompts),
            *(["--prompt-column", prompt_column] if prompt_column else []),
        ]
        self.prompts, _ = choose_prompts(file_prompts(prompts, prompt_column), self.plan.prompts)
        if len(self.prompts) < self.plan.prompts:
            raise InputError(f"{prompts} has {len(self.prompts):,} distinct prompts. Lower `prompts` in {plan_file}.")
        self.seconds = self._claim_folder()

    def build_pool(self) -> None:
        """The evaluation prompts are those that the lower --limit takes. Nothing unseen enters the training file."""
        plan = self.plan
        for llms, limit in ((plan.seen_llms, plan.prompts), (plan.unseen_llms, plan.evaluation_prompts)):
            for name, options in llms.items():
                chosen = [*self.prompt_options, "--limit", str(limit)]
                self._pool("generate", self.whole, f"{plan.sampling} {options}", "--name", name, *chosen)
        for name, options in plan.seen_scorers.items():
            self._pool("score", self.whole, options, "--name", name)
        self._split()
        for name, options in plan.unseen_scorers.items():
            self._pool("score", self.evaluation, options, "--name", name)
        for path in (self.training, self.evaluation):
            self._pool("embed", path, "", "--config", str(self.plans / plan.network))

    def train(self, variant: str, seed: int) -> Path:
        """The checkpoint. Its config lies beside its folder, for training/pretrain.py to be run on by hand too."""
        run, name = self.runs[variant][seed], f"{variant}-{seed}"
        output, config = self.folder / "networks" / name, self.folder / "networks" / f"{name}.toml"
        write_files({config.name: _as_toml(run).encode()}, config.parent)
        with self.timed("train"):
            pretrain.main([str(config), "--pools", str(self.training.parent), "--output", str(output)])
        return output / "checkpoint"

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Add to a stage's seconds, which are kept over resumed runs. Only a kill loses some."""
        cpu, wall = time.process_time(), time.monotonic()
        try:
            yield
        finally:
            spent = self.seconds.setdefault(stage, {"cpu": 0, "wall": 0})
            spent["cpu"] += round(time.process_time() - cpu)
            spent["wall"] += round(time.monotonic() - wall)
            progress = {"progress_version": PROGRESS_VERSION, "pool": self._pool_settings(), "seconds": self.seconds}
            write_files({"progress.json": json.dumps(progress).encode()}, self.folder)

    def _claim_folder(self) -> dict[str, dict[str, int]]:
        """The seconds so far. A folder whose pool was begun otherwise is refused."""
        path = self.folder / "progress.json"
        if not path.exists():
            return {}
        progress = read_versioned(path, {"progress_version": PROGRESS_VERSION})
        if self.training.exists() and progress["pool"] != self._pool_settings():
            raise InputError(f"{self.folder} holds a pool of other prompts, LLMs or scorers. Give another --folder.")
        return progress["seconds"]

    def _pool_settings(self) -> dict[str, object]:
        return self.plan.model_dump(include=POOL_KEYS) | {"texts": self.prompts}

    def _pool(self, stage: str, path: Path, options: str, *more: str) -> None:
        words = [word.replace("{plans}", str(self.plans)) for word in shlex.split(options)]
        with self.timed(stage):
            if code := cli.main(["pool", stage, str(path), *words, *more]):
                sys.exit(code)

    def _split(self) -> None:
        table = read_table(self.whole)
        table = table[
            table["prompt"].isin(self.prompts) & table["system"].isin(self.plan.seen_llms | self.plan.unseen_llms)
        ]
        held_out = table["prompt"].isin(self.prompts[: self.plan.evaluation_prompts])
        seen = table["system"].isin(self.plan.seen_llms)
        for path, rows in ((self.evaluation, held_out), (self.training, ~held_out & seen)):
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                with atomic_path(path) as temporary:
                    table[rows].to_parquet(temporary, index=False)


def _as_toml(run: RunConfig) -> str:
    """Dotted keys. TOML writes a number, a string or a list as JSON does; an empty table is left to its default."""
    sections = run.model_dump(exclude={"seed"}, exclude_none=True)
    keys = {f"{name}.{key}": item for name, part in sections.items() for key, item in part.items() if item != {}}
    return "".join(f"{key} = {json.dumps(item)}\n" for key, item in ({"seed": run.seed} | keys).items())


def _refuse_foreign_results(output: Path) -> None:
    advice = "Give another --output."
    refuse_foreign(output / RESULTS, json_with("miniature_version"), advice)
    for name in FIGURE_FILES.values():
        refuse_foreign(output / name, lambda _: (output / RESULTS).exists(), advice)


def run(a: argparse.Namespace) -> None:
    _refuse_foreign_results(a.output)
    miniature = Miniature(a.plan, a.prompts, a.prompt_column, a.folder)
    miniature.build_pool()
    checkpoints = {name: {seed: miniature.train(name, seed) for seed in of} for name, of in miniature.runs.items()}
    with miniature.timed("measure"):
        results = measure(miniature.plan, miniature.full, miniature.training, miniature.evaluation, checkpoints)
    results |= {"prompts_file": a.prompts.name, "seconds": miniature.seconds}
    write_files({RESULTS: f"{json.dumps(results)}\n".encode()} | draw_miniature(results), a.output)
    columns = {"The paper's method": results["papers"], "The default checkpoint": results["default"]}
    print(side_by_side({title: (found["claims"], "home") for title, found in columns.items()}))
    for name, reason in results["not_run"].items():
        print(f"not run: {name}: {reason}")
    print(f"\nThe results and figures are in {a.output}.")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("prompts", type=Path, metavar="PROMPTS")
    add("--prompt-column", metavar="COLUMN")
    add("--plan", type=Path, default=PLAN, metavar="FILE", help=f"the LLMs, scorers and sizes (default: {PLAN.name})")
    add("--folder", type=Path, default=Path("runs/miniature"), help="for the pool and networks (default: %(default)s)")
    add("--output", type=Path, default=Path("hub_card"), metavar="FOLDER", help="for the results (default: hub_card)")
    try:
        run(parser.parse_args(argv))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
