"""The frozen sentence-transformers encoder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

from .encoder_files import unusable
from .errors import InputError
from .sentence_model import WholeModel, load_model, quiet_loading, table_of
from .shipped_encoder import open_table, shipped_files

__all__ = ["Encoder", "quiet_loading"]

BATCH_SIZE = 32
MAX_CHARACTERS_A_TOKEN = 16  # text past max_tokens times this is not even tokenised
TRIAL_TEXTS = ["Yes.", "A longer text, so that the other is padded."]

EmbedBatch = Callable[[list[str]], tuple[torch.Tensor, NDArray[np.bool_]]]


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
            raise unusable(self.name, self.revision, "it gives numbers that are not finite")
        return vectors, truncated


@cache  # held here, not on the processor, which is deep-copied when saved
def _load(encoder: Encoder, device: str | None) -> EmbedBatch:
    """An encoder that has embedded two texts, so that one that cannot is refused by name."""
    name, revision, max_tokens, dimensions = encoder.name, encoder.revision, encoder.max_tokens, encoder.dimensions
    folder = shipped_files(name, revision)
    embed_batch: EmbedBatch
    try:
        if encoder.static and folder:
            embed_batch = open_table(folder, max_tokens, dimensions)
        elif encoder.static:
            embed_batch = table_of(load_model(name, revision, device), max_tokens, dimensions)
        else:
            embed_batch = WholeModel(load_model(name, revision, device), max_tokens)
        with torch.inference_mode():
            _, width = embed_batch(TRIAL_TEXTS)[0].shape
    except InputError:
        raise
    except Exception as error:
        raise unusable(name, revision, f"it does not embed text: {type(error).__name__}: {error}") from error
    if width < dimensions:
        raise InputError(f"{name} has only {width} dimensions. Lower encoder.dimensions.")
    return embed_batch
