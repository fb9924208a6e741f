"""Train a checkpoint: accelerate launch training/pretrain.py CONFIG.toml --pools FOLDER"""

import argparse
from pathlib import Path
from typing import Any

import torch

from pfn_ope_hf import InputError
from pfn_ope_hf.pools.shards import processes
from pfn_ope_hf.storage.training_record import read_record
from pfn_ope_hf.train.config import RunConfig
from pfn_ope_hf.train.pretrain import pretrain


def summary(validation: dict[str, list[dict[str, Any]]]) -> str:
    lines = []
    for kind, trials in validation.items():
        if trials:
            lines.append(f"\n{kind.replace('_', ' ')}: the scored systems' mean's MSE over ours; coverage")
        for trial in trials:
            ratio = trial["history_mean_mse"] / max(trial["mse"], 1e-12)
            size = f"n={trial['rows']:<5} K={trial['systems']:<3} scored={trial['scored_each'] or 'all':<4}"
            lines.append(f"  {trial['pool']:<20} {size} {ratio:6.2f}x  {trial['coverage']:.0%}")
    return "\n".join(lines)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--pools", type=Path, default=Path("pools"), help="a folder of pools (default: pools)")
    parser.add_argument("--references", type=Path, help="a folder of the pools' reference answers")
    parser.add_argument("--start-from", type=Path, metavar="CHECKPOINT", help="go on from its weights")
    parser.add_argument("--output", type=Path, help="where the run is kept and resumed (default: runs/CONFIG)")
    arguments = parser.parse_args(argv)
    torch.set_flush_denormal(True)  # a CPU is many times slower on numbers that are next to 0
    output = arguments.output or Path("runs") / arguments.config.stem
    try:
        checkpoint = pretrain(
            RunConfig.read(arguments.config), arguments.pools, output, arguments.references, arguments.start_from
        )
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    except FloatingPointError as error:
        parser.exit(3, f"error: {error}\n")
    if processes().is_main_process:
        print(f"{summary(read_record(checkpoint)['validation'])}\n\nThe checkpoint is in {checkpoint}")


if __name__ == "__main__":
    main()
