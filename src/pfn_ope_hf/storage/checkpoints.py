"""Checkpoints on disk: those in the package, a user's folder, or a copy from the Hub."""

import hashlib
from pathlib import Path

from huggingface_hub import snapshot_download

from ..modeling.errors import InputError

PACKAGE = Path(__file__).parents[1]
DEFAULT_CHECKPOINT = str(PACKAGE / "checkpoint")
SHIPPED = {  # the two checkpoints of release 0.1
    "0.1": PACKAGE / "checkpoint_0_1",
    "permissive": PACKAGE / "checkpoint_permissive",
}
CHECKPOINT_FILES = ("config.json", "processor_config.json", "model.safetensors")


def locate(checkpoint: str | Path, revision: str | None = None) -> Path:
    """The folder of a checkpoint, downloaded if it is a Hub id. Its code is neither fetched nor run."""
    folder = Path(SHIPPED.get(str(checkpoint), checkpoint))
    if not folder.is_dir():
        try:
            folder = Path(
                snapshot_download(str(checkpoint), revision=revision, allow_patterns=["*.json", "*.safetensors"])
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"The checkpoint {checkpoint} is not a folder, and could not be fetched from the Hub "
                f"({type(error).__name__}). Check its name and your access."
            ) from error
    if missing := [name for name in CHECKPOINT_FILES if not (folder / name).is_file()]:
        raise InputError(f"{checkpoint} is not a checkpoint: it has no {', '.join(missing)}.")
    return folder


def checkpoint_sha256(folder: Path) -> str:
    """The SHA-256 of `model.safetensors`."""
    return hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
