"""Loads the models that generate and score, on this process's device."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoConfig, AutoTokenizer
from transformers.utils.hub import cached_file

from ..modeling.errors import InputError
from .shards import processes


def resolve_commit(name: str, revision: str | None) -> str | None:
    """The commit that a branch or a tag of a Hub model stands for now. A folder has none."""
    with _loading(name):
        return (
            None if Path(name).is_dir() else Path(str(cached_file(name, "config.json", revision=revision))).parent.name
        )


def weight_files(name: str) -> list[tuple[str, int, int]]:
    """Those of a folder, each with its size and its time, which show an edit."""
    return [
        (path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(Path(name).glob("*.safetensors"))
    ]


def load_config(name: str, revision: str | None, trust_remote_code: bool) -> Any:
    with _loading(name):
        return AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code)


def load_pretrained(auto_class: Any, name: str, revision: str | None, trust_remote_code: bool) -> tuple[Any, Any]:
    """A model and its tokenizer. No pickle is read, and a model whose head would be random is refused."""
    device = processes().device
    source = {"revision": revision, "trust_remote_code": trust_remote_code}
    with _loading(name):
        model, loading = auto_class.from_pretrained(
            name,
            **source,
            use_safetensors=True,
            dtype="float32" if device.type == "cpu" else "auto",
            device_map={"": device},
            output_loading_info=True,
        )
        tokenizer = AutoTokenizer.from_pretrained(name, **source)
    own_class = getattr(model.config, "auto_map", {}).get(auto_class.__name__)
    if own_class and not own_class.endswith(f".{type(model).__name__}"):  # transformers put another in its place
        raise InputError(
            f"The model {name} brings its own code, and may answer otherwise without it. "
            "Read that code, then pass --trust-remote-code."
        )
    if missing := sorted(loading["missing_keys"]):
        raise InputError(
            f"The model {name} has no weights for {', '.join(missing[:3])}, so its answers would be random. "
            "Choose a model that was trained for this."
        )
    return model.eval(), tokenizer


def context_length(config: Any) -> int:
    """The most tokens that a model reads. One that also reads images keeps this in a part of its config."""
    return getattr(config.get_text_config(), "max_position_embeddings", sys.maxsize)


def is_only_an_encoder(config: Any) -> bool:
    """transformers loads a model such as BERT as a causal one without an error, and it then writes nonsense."""
    has_decoder = config.is_encoder_decoder or getattr(config, "is_decoder", False)
    return type(config) in MODEL_FOR_MASKED_LM_MAPPING and not has_decoder


def column_name(model: str) -> str:
    """Of a scoring model's rewards, unless the user gives another."""
    return re.sub(r"\W+", "_", Path(model).name).lower()


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"The model {name} cannot be loaded ({' '.join(str(error).split())[:300]}). Check its name and your "
            "access. It needs safetensors weights and, if it brings its own code, --trust-remote-code."
        ) from error
