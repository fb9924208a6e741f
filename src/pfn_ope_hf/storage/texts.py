"""Embeds each text once: the encoder is loaded only for texts that the cache lacks."""

import hashlib
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from tqdm import tqdm

from ..modeling.encoder import Encoder
from ..modeling.processing_pfn_ope import PFNOPEProcessor
from ..modeling.table import Records
from ..modeling.texts import record_type
from .cache import ScratchCache, TextCache

CHUNK_TEXTS = 512  # looked up, or embedded and saved, at a time
KEY_BYTES = 16

Texts = dict[bytes, str]  # by key
Packed = dict[bytes, bytes]  # records, by key


class TextStore:
    def __init__(self, processor: PFNOPEProcessor, device: str | None, cache: TextCache | None, progress: bool) -> None:
        self.processor, self.device, self.progress = processor, device, progress
        self.cache = cache or ScratchCache()
        self.is_on_disk = cache is not None
        self.encoder = Encoder(**processor.encoder)
        self._dtype = record_type(self.encoder.dimensions)
        self._salt = f"{processor.features_version} {self._dtype.itemsize} {self.encoder!r} ".encode()

    def describe(self, texts: list[str]) -> Records:
        """One record for each text. Beside the result, only a chunk of records is held."""
        first_rows: dict[bytes, int] = {}
        sources = np.array([first_rows.setdefault(self._key(text), row) for row, text in enumerate(texts)], np.int64)
        records = np.empty(len(texts), f"V{self._dtype.itemsize}")
        for packed in self._find_or_embed({key: texts[row] for key, row in first_rows.items()}):
            records[[first_rows[key] for key in packed]] = np.frombuffer(b"".join(packed.values()), records.dtype)
        for row in np.flatnonzero(sources != np.arange(len(texts))):  # a text that came before
            records[row] = records[sources[row]]
        return records.view(self._dtype)

    def _key(self, text: str) -> bytes:
        return hashlib.sha256(self._salt + text.encode()).digest()[:KEY_BYTES]

    def _find_or_embed(self, texts: Texts) -> Iterator[Packed]:
        new: list[bytes] = []
        for keys in _chunks(list(texts)):
            found: Packed = {}
            with self._or_a_scratch_cache():
                found = self.cache.get(keys)
            new += [key for key in keys if key not in found]
            yield found
        # A transformer pads least on texts of one length. Otherwise, the cache's index grows fastest in its own order.
        new.sort(key=None if self.encoder.static else lambda key: len(texts[key]))
        with tqdm(
            total=len(new), desc="Embedding", unit="text", leave=False, disable=not (self.progress and new)
        ) as bar:
            for keys in _chunks(new):
                records = self.processor.describe([texts[key] for key in keys], self.device)
                made = _pack(keys, records)
                with self._or_a_scratch_cache():
                    self.cache.put(made.items())
                bar.update(len(keys))
                yield made

    @contextmanager
    def _or_a_scratch_cache(self) -> Iterator[None]:
        """A full disk or a read-only home costs speed, never the answer."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if isinstance(self.cache, ScratchCache):
                advice = "Free some space, or set TMPDIR to another folder."
            else:
                advice = "Free some space, set PFN_OPE_CACHE to another folder, or run `pfn-ope cache clear`."
            warnings.warn(f"The text cache cannot be used ({error}), so this run goes without. {advice}", stacklevel=1)
            self.cache = ScratchCache()


def _chunks(keys: list[bytes]) -> Iterator[list[bytes]]:
    return (keys[start : start + CHUNK_TEXTS] for start in range(0, len(keys), CHUNK_TEXTS))


def _pack(keys: list[bytes], records: Records) -> Packed:
    return dict(zip(keys, records.view(f"V{records.itemsize}").tolist(), strict=True))
