"""Scores with a sequence-classification model, one column for each head."""

from bisect import bisect_left
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification
from transformers.models.llama import modeling_llama

from ..amounts import counted
from ..modeling.errors import InputError
from .pretrained import column_name, context_length, load_pretrained

OUTPUTS = ("logits", "rewards")  # every model has the first; ArmoRM's is its aggregate, and the second its objectives


class RewardModel:
    def __init__(
        self,
        model: str,
        revision: str | None,
        heads: list[str] | None,
        max_tokens: int,
        batch_size: int,
        trust_remote_code: bool,
        response_only: bool = False,
    ) -> None:
        self.model, self.revision, self.heads, self.max_tokens = model, revision, heads, max_tokens
        self.batch_size, self.trust_remote_code, self.response_only = batch_size, trust_remote_code, response_only
        self.name = column_name(model)
        self.settings = {"model": model, "revision": revision, "heads": heads, "max_tokens": max_tokens}
        if response_only:  # absent otherwise, as in the pools of release 0.1
            self.settings["alone"] = True

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        model, tokenizer = self._loaded
        limit = min(self.max_tokens, tokenizer.model_max_length, context_length(model.config))
        encode = _encode_response if self.response_only else _encode_chat if tokenizer.chat_template else _encode_pair
        encoded, cut = zip(
            *(encode(tokenizer, row.prompt, row.response, limit) for row in rows.itertuples()), strict=True
        )
        pad = getattr(model.config.get_text_config(), "pad_token_id", None)  # by which a decoder finds the last token
        size = self.batch_size if pad is not None and pad == tokenizer.pad_token_id else 1
        order = torch.tensor([len(tokens["input_ids"]) for tokens in encoded]).argsort(stable=True)
        parts = []
        for batch in order.split(size):
            inputs = tokenizer.pad([encoded[row] for row in batch], padding=size > 1, return_tensors="pt")
            with torch.inference_mode():
                output = model(**inputs.to(model.device))
            parts.append(torch.cat([output[key].reshape(len(batch), -1) for key in OUTPUTS if key in output], 1))
        scores = torch.cat(parts).float().cpu()[order.argsort()].numpy()
        columns = [f"_{head}" if head else "" for head in self._heads(scores.shape[1])]
        return pd.DataFrame(scores, columns=columns).assign(cut=cut)

    def _heads(self, count: int) -> list[str]:
        if self.heads is not None:
            if len(set(self.heads)) != len(self.heads) or len(self.heads) != count:
                heads = counted(count, "head")
                raise InputError(f"The model {self.model} has {heads}. Give --heads that many distinct names.")
            return self.heads
        if count == 1:
            return [""]
        labels = [str(label).lower().removeprefix("label_") for label in self._loaded[0].config.id2label.values()]
        return labels if len(set(labels)) == count else [str(number) for number in range(count)]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        vars(modeling_llama).setdefault("LLAMA_INPUTS_DOCSTRING", "")  # ArmoRM imports it; transformers 5 has none
        model, tokenizer = load_pretrained(
            AutoModelForSequenceClassification, self.model, self.revision, self.trust_remote_code
        )
        tokenizer.padding_side = "right"  # ArmoRM reads the token before the first pad
        return model, tokenizer


def _encode_response(tokenizer: Any, prompt: str, response: str, limit: int) -> tuple[Any, bool]:
    """The tokens of the response alone, as a classifier of one text takes them, and whether it was cut."""
    tokens = tokenizer(response, truncation=True, max_length=limit)
    return tokens, len(tokens["input_ids"]) >= limit


def _encode_pair(tokenizer: Any, prompt: str, response: str, limit: int) -> tuple[Any, bool]:
    """The tokens of two texts, as a cross-encoder takes them, and whether they were cut."""
    tokens = tokenizer(prompt, response, truncation=True, max_length=limit)
    return tokens, len(tokens["input_ids"]) >= limit


def _encode_chat(tokenizer: Any, prompt: str, response: str, limit: int) -> tuple[Any, bool]:
    """The tokens of a chat, and whether it was cut: from the start of the prompt, and then of the response.

    The template's own tokens stay, since ArmoRM fails without those that open the assistant's turn.
    """

    def without(characters: int) -> Any:
        chat = [
            {"role": "user", "content": prompt[characters:]},
            {"role": "assistant", "content": response[max(characters - len(prompt), 0) :]},
        ]
        return tokenizer.apply_chat_template(chat, return_dict=True)

    whole = without(0)
    if len(whole["input_ids"]) <= limit:
        return whole, False
    cuts = range(len(prompt) + len(response))
    return without(bisect_left(cuts, True, key=lambda cut: len(without(cut)["input_ids"]) <= limit)), True
