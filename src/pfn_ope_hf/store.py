"""Embeds each text once: looks in memory, then on disk, and only then loads the encoder."""

import hashlib
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from tqdm import tqdm

from .cache import TextCache
from .modeling.encoder import Encoder
from .modeling.texts import Records, describe, record_type

CHUNK_TEXTS = 256  # embedded, and saved, at a time


class TextStore:
    def __init__(
        self, encoder: Encoder, device: str | None, cache: TextCache | None, progress: bool, features_version: int = 1
    ) -> None:
        self.encoder, self.device, self.cache, self.progress = encoder, device, cache, progress
        self.features_version = features_version
        self._salt = f"{features_version} {encoder!r} ".encode()
        self._memory: dict[bytes, bytes] = {}

    def describe(self, texts: list[str]) -> Records:
        dtype = record_type(self.encoder.dimensions, self.features_version)
        keys = [hashlib.sha256(self._salt + text.encode()).digest()[:16] for text in texts]
        if self.cache and (absent := [key for key in keys if key not in self._memory]):
            with self._or_without_cache():
                self._memory |= self.cache.get(absent)
        new = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._memory}
        order = sorted(new, key=lambda key: len(new[key]))
        with tqdm(
            total=len(new), desc="Embedding", unit="text", leave=False, disable=not (self.progress and new)
        ) as bar:
            for start in range(0, len(order), CHUNK_TEXTS):
                chunk = order[start : start + CHUNK_TEXTS]
                records = describe([new[key] for key in chunk], self.encoder, self.device, self.features_version)
                made = dict(zip(chunk, records.view(f"V{dtype.itemsize}").tolist(), strict=True))
                self._memory |= made
                if self.cache:
                    with self._or_without_cache():
                        self.cache.put(made.items())
                bar.update(len(chunk))
        return np.frombuffer(b"".join(self._memory[key] for key in keys), dtype)

    @contextmanager
    def _or_without_cache(self) -> Iterator[None]:
        """A full disk or a read-only home costs speed, never the answer."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            advice = "Free some space, set PFN_OPE_CACHE to another folder, or run `pfn-ope cache clear`."
            warnings.warn(f"The text cache cannot be used ({error}), so this run goes without. {advice}", stacklevel=1)
            self.cache = None
