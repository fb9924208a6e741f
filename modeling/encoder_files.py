"""An encoder's files on this machine, found without loading it and without the network."""

import os
from contextlib import suppress
from itertools import product
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from .errors import InputError

DEFAULT_OWNER = "sentence-transformers"  # of a Hub id that names none
SHOWN_CHARACTERS = 300  # of a cause
HUB_TIMEOUT = 10  # seconds


def cache_home() -> str | None:
    return os.environ.get("SENTENCE_TRANSFORMERS_HOME")


def local_folder(name: str, revision: str | None) -> Path | None:
    """The folder that `name` is, or the one in the Hub's cache, if any of it has been downloaded."""
    if Path(name).is_dir():
        return Path(name)
    for repo_id, file in product((name, f"{DEFAULT_OWNER}/{name}"), ("modules.json", "config.json")):
        with suppress(HFValidationError):  # not the form of a Hub id
            if isinstance(found := try_to_load_from_cache(repo_id, file, cache_home(), revision), str):
                return Path(found).parent
    return None


def not_downloaded(name: str, error: Exception) -> InputError:
    return InputError(
        f"The text encoder {name} is not on this machine, and could not be downloaded ({type(error).__name__}). "
        "Run once with access to huggingface.co, or copy the Hugging Face cache (HF_HOME) of a machine that has."
    )


def unusable(name: str, revision: str | None, cause: object) -> InputError:
    """The error for an encoder whose files are damaged, or that is of a kind that cannot run here."""
    folder = local_folder(name, revision)
    if folder is None or folder == Path(name):
        repair = "restore them"
    else:
        repair = f"delete {folder.parents[1]}, and they are downloaded again"
    return InputError(
        f"The text encoder {name} cannot be used ({' '.join(str(cause).split())[:SHOWN_CHARACTERS]}). "
        f"If its files are damaged, {repair}. Otherwise, choose another encoder."
    )
