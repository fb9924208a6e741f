"""Embeds a text as the mean of its tokens' vectors."""

from collections.abc import Callable
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor


class TokenTable:
    """`look_up` gives the vectors of distinct token ids, as [ids, dimensions]. `prompt` goes before every text."""

    def __init__(
        self, tokenizer: Tokenizer, look_up: Callable[[list[int]], Tensor], max_tokens: int, prompt: str = ""
    ) -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        self._tokenizer, self._look_up, self._max_tokens, self._prompt = tokenizer, look_up, max_tokens, prompt

    def __call__(self, texts: list[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        """A vector for each text, which is zero if it has no tokens, and whether the text was cut."""
        prompted = [self._prompt + text for text in texts]
        ids = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(prompted, add_special_tokens=False)]
        lengths = np.array([len(of_text) for of_text in ids])
        distinct, positions = np.unique(np.fromiter(chain.from_iterable(ids), np.int64), return_inverse=True)
        starts = np.cumsum(lengths) - lengths
        vectors = self._look_up(distinct.tolist())
        means = torch.nn.functional.embedding_bag(torch.as_tensor(positions), vectors, torch.as_tensor(starts))
        return means, lengths >= self._max_tokens
