"""Scores with a language model: the mean log-probability of a response's tokens."""

from functools import cached_property
from typing import Any

import pandas as pd
import torch
from transformers import AutoModelForCausalLM

from ..modeling.errors import InputError
from .pretrained import column_name, context_length, is_only_an_encoder, load_config, load_pretrained

SEPARATOR = "\n"  # after the prompt and after the response, so that an empty response has a token to score


class Likelihood:
    """Of the response as plain text, after the prompt or alone. No chat template is used."""

    def __init__(
        self,
        model: str,
        revision: str | None,
        max_tokens: int,
        batch_size: int,
        trust_remote_code: bool,
        response_only: bool,
    ) -> None:
        self.source = (model, revision, trust_remote_code)
        self.max_tokens, self.batch_size, self.response_only = max_tokens, batch_size, response_only
        self.name = column_name(model)
        self.settings = {"likelihood": model, "revision": revision, "max_tokens": max_tokens, "alone": response_only}

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A text that is too long loses its start."""
        model, tokenizer = self._loaded
        limit = max(2, min(self.max_tokens, context_length(model.config)))
        prompts = [SEPARATOR if self.response_only else prompt + SEPARATOR for prompt in rows["prompt"]]
        contexts = tokenizer(prompts)["input_ids"]
        responses = tokenizer([text + SEPARATOR for text in rows["response"]], add_special_tokens=False)["input_ids"]
        whole = [context + response for context, response in zip(contexts, responses, strict=True)]
        texts = [torch.tensor(tokens[-limit:]) for tokens in whole]
        scored = torch.tensor([min(len(response), limit - 1) for response in responses])
        order = torch.tensor(list(map(len, texts))).argsort(stable=True)
        parts = [self._mean([texts[row] for row in batch], scored[batch]) for batch in order.split(self.batch_size)]
        cut = [len(tokens) > limit for tokens in whole]
        return pd.DataFrame({"": torch.cat(parts)[order.argsort()].numpy(), "cut": cut})

    @torch.inference_mode()
    def _mean(self, texts: list[torch.Tensor], scored: torch.Tensor) -> torch.Tensor:
        """Over each text's last `scored` tokens. Padding follows a text, where a causal model cannot see it."""
        model, _ = self._loaded
        tokens = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True).to(model.device)
        logits = model(input_ids=tokens, use_cache=False).logits
        means = [
            -torch.nn.functional.cross_entropy(
                logits[row, end - count - 1 : end - 1].float(), tokens[row, end - count : end]
            )
            for row, (end, count) in enumerate(zip(map(len, texts), scored.tolist(), strict=True))
        ]
        return torch.stack(means).cpu()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        config = load_config(*self.source)
        if config.is_encoder_decoder or is_only_an_encoder(config):
            raise InputError(f"The model {self.source[0]} has an encoder. --likelihood needs a decoder, such as GPT-2.")
        return load_pretrained(AutoModelForCausalLM, *self.source)
