"""The static encoder of the shipped checkpoints, read straight from its files.

Its token vectors are one table of a 471 MB model. Only the rows that texts use are read, which spares the time and
the memory of sentence-transformers. That is safe because the files' checksums are known.
"""

import json
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download, model_info
from tokenizers import Tokenizer
from torch import Tensor

from .encoder_files import HUB_TIMEOUT, cache_home, local_folder, not_downloaded, unusable
from .token_table import TokenTable

NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"
CRC32 = {WEIGHTS: 0xEBA3DD09, TOKENIZER: 0x7ED9CD30}
TABLE = "embeddings.word_embeddings.weight"
NUMBER = np.dtype("<f4")
HEADER_LENGTH_BYTES = 8  # a safetensors file is this length, a JSON header, and then the tensors
READ_BYTES = 2**18


def shipped_files(name: str, revision: str | None) -> Path | None:
    """The checked folder of this encoder, which is downloaded if need be. None for any other."""
    if (name, revision) != (NAME, REVISION):
        return None
    folder = local_folder(name, revision)
    if folder is None or not all((folder / file).is_file() for file in CRC32):
        folder = _download()
    for file, expected in CRC32.items():
        if _crc32(folder / file) != expected:
            raise unusable(name, revision, f"{file} is damaged: its checksum is wrong")
    return folder


def _download() -> Path:
    try:
        model_info(NAME, revision=REVISION, timeout=HUB_TIMEOUT)  # this fails at once, where downloads would retry
        paths = [
            hf_hub_download(NAME, file, revision=REVISION, cache_dir=cache_home()) for file in (*CRC32, "config.json")
        ]
    except Exception as error:
        raise not_downloaded(NAME, error) from error
    return Path(paths[0]).parent


def open_table(folder: Path, max_tokens: int, dimensions: int) -> TokenTable:
    return TokenTable(Tokenizer.from_file(str(folder / TOKENIZER)), _Rows(folder / WEIGHTS, dimensions), max_tokens)


class _Rows:
    """The leading columns of the table. safetensors would read or map all of it, and either counts as memory."""

    def __init__(self, path: Path, dimensions: int) -> None:
        with path.open("rb") as file:
            header_length = int.from_bytes(file.read(HEADER_LENGTH_BYTES), "little")
            table = json.loads(file.read(header_length))[TABLE]
        _, width = table["shape"]
        self._path, self._columns = path, min(dimensions, width)
        self._start = HEADER_LENGTH_BYTES + header_length + table["data_offsets"][0]
        self._row_bytes = width * NUMBER.itemsize
        self._rows: dict[int, bytes] = {}

    def __call__(self, ids: list[int]) -> Tensor:
        if unread := [token for token in ids if token not in self._rows]:
            with self._path.open("rb", buffering=0) as file:
                for token in unread:
                    file.seek(self._start + token * self._row_bytes)
                    self._rows[token] = file.read(self._columns * NUMBER.itemsize)
        numbers = np.frombuffer(bytearray().join([self._rows[token] for token in ids]), NUMBER)
        return torch.from_numpy(numbers.reshape(len(ids), self._columns))


def _crc32(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, READ_BYTES), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum
