"""Generates with transformers, in this process."""

from functools import cached_property, partial
from typing import Any

import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from ..modeling.errors import InputError
from ..readers.records import show
from .llm import LLM, GenerationRequest, Reply
from .pretrained import context_length, is_only_an_encoder, load_config, load_pretrained
from .shared_prefixes import sample_sharing_prefixes


class LocalGenerator:
    def __init__(self, llm: LLM, trust_remote_code: bool, share_prefixes: bool = False) -> None:
        self.llm, self.trust_remote_code, self.share_prefixes = llm, trust_remote_code, share_prefixes

    def __call__(self, requests: list[GenerationRequest]) -> list[Reply]:
        """One batch, seeded by its first request, so that it comes out the same in any process."""
        (model, tokenizer), llm = self._loaded, self.llm
        asked = [request.prompt for request in requests]
        prompts = list(dict.fromkeys(asked)) if self.share_prefixes else asked
        inputs = self._tokenize(prompts).to(model.device)
        length = inputs["input_ids"].shape[1]
        # Behind an encoder, the response follows one start token. Otherwise it follows the prompt.
        start = 1 if model.config.is_encoder_decoder else length
        limit = context_length(model.config)
        if max(length, start + llm.max_tokens) > limit:
            longest = prompts[int(inputs["attention_mask"].sum(1).argmax())]
            raise InputError(
                f"The prompt {show(longest)} has {length:,} tokens, and {llm.model} has {limit:,} positions, so there "
                f"is no room for {llm.max_tokens:,} more. Remove it and run again; what is done is kept. "
                "Or lower --max-tokens, which starts over."
            )
        sampling = {"temperature": llm.temperature, "top_p": llm.top_p, "top_k": 0} if llm.temperature else {}
        loop = None  # transformers' own
        if self.share_prefixes:
            prompt_of_row = torch.tensor(list(map(prompts.index, asked)), device=model.device)
            loop = partial(sample_sharing_prefixes, prompt_of_row, inputs["attention_mask"])
        torch.manual_seed(requests[0].seed)
        tokens = model.generate(
            **inputs,
            **sampling,
            do_sample=bool(sampling),
            max_new_tokens=llm.max_tokens,
            pad_token_id=tokenizer.pad_token_id,
            custom_generate=loop,
        )[:, start:].cpu()
        stops = model.generation_config.eos_token_id  # one id, which may be 0, or a list, or None
        ended = torch.isin(tokens, torch.tensor([] if stops is None else stops)).any(1)
        texts = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        return [Reply(text, not end) for text, end in zip(texts, ended.tolist(), strict=True)]

    def _tokenize(self, prompts: list[str]) -> Any:
        """Through the chat template or, if there is none, as plain text with a blank line after the system prompt."""
        _, tokenizer = self._loaded
        chats = [self.llm.messages(prompt) for prompt in prompts]
        if not tokenizer.chat_template:
            texts = ["\n\n".join(message["content"] for message in chat) for chat in chats]
            return tokenizer(texts, padding=True, return_token_type_ids=False, return_tensors="pt")
        try:
            return tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
            )
        except TemplateError as error:
            raise InputError(f"The chat template of {self.llm.model} says: {error}. Check --system-prompt.") from error

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        source = (self.llm.model, self.llm.revision, self.trust_remote_code)
        config = load_config(*source)
        if is_only_an_encoder(config):
            raise InputError(f"The model {self.llm.model} is an encoder, and writes no text. Choose a language model.")
        auto_class = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        model, tokenizer = load_pretrained(auto_class, *source)
        tokenizer.padding_side = "right" if config.is_encoder_decoder else "left"
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return model, tokenizer
