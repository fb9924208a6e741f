"""The output folder of a run: `run.json`, which says whose it is, and in the end the checkpoint."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from accelerate import Accelerator

from .. import __version__
from ..modeling.configuration_pfn_ope import PFNOPEConfig
from ..modeling.errors import InputError
from ..modeling.modeling_pfn_ope import PFNOPEModel
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.sentence_model import quiet_loading
from ..storage.atomic import atomic_folder, atomic_path, json_with, refuse_foreign
from .config import RunConfig

# They change no more than the rounding, so a run may go on with others, as on another machine.
FREE_SETTINGS = {f"config.training.{key}" for key in ("accumulation", "workers", "save_every", "trackers")}


def claim(output: Path, record: dict[str, Any], accelerator: Accelerator) -> None:
    """Mark the folder as this run's, or refuse it if it holds the work of another."""
    path = output / "run.json"
    if output.is_file():
        raise InputError(f"{output} is a file. Give a folder.")
    refuse_foreign(path, json_with("record_version"), "Give another folder.")
    if any(output.glob("[!.]*.safetensors")) or os.path.lexists(output / "checkpoint"):
        if not (path.exists() and path.stat().st_size):
            raise InputError(f"{output} holds weights that are not of a run. Give another folder.")
        earlier = json.loads(path.read_bytes())
        if earlier["record_version"] < record["record_version"]:
            raise InputError(_about_older_run(output, accelerator))
        earlier["config"] = RunConfig.model_validate(earlier["config"]).model_dump(mode="json")  # with any newer keys
        if changed := [name for name in _changes(earlier, record) if name not in FREE_SETTINGS]:
            raise InputError(
                f"{output} holds a run that differs in {', '.join(changed)}. Restore that, or give another folder."
            )
    elif accelerator.is_main_process:
        output.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            temporary.write_text(json.dumps(record, indent=1))
    accelerator.wait_for_everyone()


def save_checkpoint(model: PFNOPEModel, processor: PFNOPEProcessor, record: dict[str, Any], path: Path) -> None:
    """With the model's code, so that it loads where the package is not installed."""
    for kind in (PFNOPEConfig, PFNOPEModel, PFNOPEProcessor):
        kind.register_for_auto_class()
    with atomic_folder(path) as folder, quiet_loading():
        model.save_pretrained(folder)
        processor.save_pretrained(folder)
        shutil.copymode(folder / "config.json", folder / "model.safetensors")  # safetensors lets only its owner read
        (folder / "training.json").write_text(json.dumps(record | {"package_version": __version__}, indent=1) + "\n")
        if path.is_dir():
            _carry_over(path, folder)


def _carry_over(earlier: Path, folder: Path) -> None:
    """Keep what a user has put in an earlier checkpoint's folder, such as notes."""
    ours = os.listdir(folder)
    shutil.copytree(
        earlier, folder, symlinks=True, dirs_exist_ok=True, ignore=lambda at, _: ours if Path(at) == earlier else []
    )


def _about_older_run(output: Path, accelerator: Accelerator) -> str:
    """Its network is no longer trained, so it cannot go on. Its weights so far are made a checkpoint."""
    from ..older.runs import finish_run

    checkpoint = finish_run(output) if accelerator.is_main_process else output / "checkpoint"
    accelerator.wait_for_everyone()  # a launcher ends every rank as soon as one stops
    return (
        f"{output} holds a run of an earlier release, which cannot go on. Its weights are in {checkpoint}, and open "
        "as any checkpoint does. For a new run, give another folder."
    )


def _changes(before: Any, now: Any, place: str = "") -> list[str]:
    """The dotted names at which two records differ."""
    if isinstance(before, dict) and isinstance(now, dict):
        return [name for key in before | now for name in _changes(before.get(key), now.get(key), f"{place}.{key}")]
    return [] if before == now else [place[1:]]
