"""The frozen text encoder. The shipped one averages the vectors of a text's tokens, and needs no other model."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import constants, hf_hub_download, model_info
from huggingface_hub.errors import LocalEntryNotFoundError
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor

from .errors import InputError
from .sentence_model import WholeModel, hub_id, load_model, table_of

SHIPPED_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SHIPPED_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
SHIPPED_SHA256 = {
    "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
}

BATCH_SIZE = 32
MAX_CHARACTERS_A_TOKEN = 16  # text past max_tokens times this is not even tokenised
TRIAL_TEXTS = ["Yes.", "A longer text, so that the other is padded."]
HUB_TIMEOUT = 10  # seconds
SHOWN_CHARACTERS = 300  # of an error's cause

# Gives a vector for each text, which is zero if it has no tokens, and whether the text was cut.
EmbedBatch = Callable[[list[str]], tuple[Tensor, NDArray[np.bool_]]]


@dataclass(frozen=True)
class Encoder:
    """Everything that decides an embedding. Checkpoints and caches record it."""

    name: str
    revision: str | None = None
    max_tokens: int = 256  # a model with fewer positions stops at its last
    dimensions: int = 128  # the leading ones are kept
    static: bool = False  # average the model's token vectors, and skip its layers

    def embed(self, texts: Sequence[str], device: str | None = None) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Return a unit vector for each text, and whether the text was cut. A static encoder runs on the CPU."""
        embed_batch = _load(self, "cpu" if self.static else device)
        limit = self.max_tokens * MAX_CHARACTERS_A_TOKEN
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        truncated = np.array([len(text) > limit for text in texts], bool)
        order = np.argsort([len(text) for text in texts], kind="stable")
        for start in range(0, len(texts), BATCH_SIZE):
            rows = order[start : start + BATCH_SIZE]
            with torch.inference_mode():
                embedded, cut = embed_batch([texts[row][:limit] for row in rows])
            vectors[rows] = torch.nn.functional.normalize(embedded[:, : self.dimensions].float()).numpy()
            truncated[rows] |= cut
        if not np.isfinite(vectors).all():
            raise _unusable(self.name, "it gives numbers that are not finite")
        return vectors, truncated


class TokenMean:
    """Embeds a text as the mean of its tokens' rows of `table`. `prompt` goes before every text."""

    def __init__(self, encoder: Encoder, tokenizer: Tokenizer, table: Tensor, prompt: str = "") -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(encoder.max_tokens)
        self._tokenizer, self._max_tokens, self._prompt = tokenizer, encoder.max_tokens, prompt
        self._table = table[:, : encoder.dimensions]

    def __call__(self, texts: list[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        prompted = [self._prompt + text for text in texts]
        ids = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(prompted, add_special_tokens=False)]
        lengths = np.array([len(of_text) for of_text in ids])
        starts = torch.as_tensor(np.cumsum(lengths) - lengths)
        used, positions = np.unique(np.concatenate(ids).astype(np.int64), return_inverse=True)
        means = torch.nn.functional.embedding_bag(torch.as_tensor(positions), self._table[used], starts)
        return means, lengths >= self._max_tokens


@cache  # held here, not on the processor, which is deep-copied when saved
def _load(encoder: Encoder, device: str | None) -> EmbedBatch:
    """From this machine if it is all here, and otherwise from the Hub."""
    name = encoder.name
    try:
        return _open(encoder, device, local_files_only=True)
    except InputError:
        raise
    except Exception as error:  # each kind of file, when it is absent or cut short, has its own class of error
        if Path(name).is_dir():
            raise _unusable(name, error) from error
        local_error = error
    try:
        model_info(hub_id(name), revision=encoder.revision, timeout=HUB_TIMEOUT)  # fails at once; a download retries
    except Exception as error:
        if _downloads(name).is_dir() and not isinstance(local_error, LocalEntryNotFoundError):
            raise _unusable(name, local_error) from local_error
        raise InputError(
            f"The text encoder {name} is not on this machine, and could not be downloaded ({type(error).__name__}). "
            "Run once with access to huggingface.co, or copy the Hugging Face cache (HF_HOME) of a machine that has."
        ) from error
    try:
        return _open(encoder, device, local_files_only=False)
    except InputError:
        raise
    except Exception as error:
        raise _unusable(name, error) from error


def _open(encoder: Encoder, device: str | None, local_files_only: bool) -> EmbedBatch:
    embed_batch: EmbedBatch
    if encoder.static and (encoder.name, encoder.revision) == (SHIPPED_NAME, SHIPPED_REVISION):
        tokenizer = Tokenizer.from_file(_shipped_file("tokenizer.json", local_files_only))
        with safe_open(_shipped_file("model.safetensors", local_files_only), "pt") as weights:
            table = weights.get_tensor("embeddings.word_embeddings.weight")  # mapped from the file, not copied
        embed_batch = TokenMean(encoder, tokenizer, table)
    else:
        model = load_model(encoder.name, encoder.revision, device, local_files_only)
        embed_batch = TokenMean(encoder, *table_of(model)) if encoder.static else WholeModel(model, encoder.max_tokens)
    try:
        with torch.inference_mode():
            _, width = embed_batch(TRIAL_TEXTS)[0].shape
    except Exception as error:
        raise _unusable(encoder.name, f"it does not embed text: {type(error).__name__}: {error}") from error
    if width < encoder.dimensions:
        raise InputError(f"{encoder.name} has only {width} dimensions. Lower encoder.dimensions.")
    return embed_batch


def _shipped_file(file: str, local_files_only: bool) -> str:
    path = hf_hub_download(
        SHIPPED_NAME, file, revision=SHIPPED_REVISION, cache_dir=_hub_cache(), local_files_only=local_files_only
    )
    with open(path, "rb") as content:
        if hashlib.file_digest(content, "sha256").hexdigest() != SHIPPED_SHA256[file]:
            raise _unusable(SHIPPED_NAME, f"{file} is damaged: its checksum is wrong")
    return path


def _hub_cache() -> Path:
    """The folder that sentence-transformers downloads to."""
    return Path(os.environ.get("SENTENCE_TRANSFORMERS_HOME") or constants.HF_HUB_CACHE)


def _downloads(name: str) -> Path:
    return _hub_cache() / f"models--{hub_id(name).replace('/', '--')}"


def _unusable(name: str, cause: object) -> InputError:
    """The error for an encoder whose files are damaged, or that is of a kind that cannot run here."""
    repair = "restore them" if Path(name).is_dir() else f"delete {_downloads(name)}, and they are downloaded again"
    return InputError(
        f"The text encoder {name} cannot be used ({' '.join(str(cause).split())[:SHOWN_CHARACTERS]}). "
        f"If its files are damaged, {repair}. Otherwise, choose another encoder."
    )
