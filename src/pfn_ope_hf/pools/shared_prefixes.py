"""A sampling loop for `generate` that runs the model once for each distinct text so far.

The K responses to a prompt share its tokens, and often their own first ones; a response that has ended costs nothing.
Each is still drawn on its own, from the distribution that transformers' loop would use.
"""

import inspect
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput


def sample_sharing_prefixes(
    prompt_of_row: Tensor,  # [rows] -> the distinct prompts, which are what `generate` was given
    prompt_mask: Tensor,  # [prompts, tokens]: 0 for padding
    model: Any,
    input_ids: Tensor,
    logits_processor: Any,
    generation_config: Any,
    **inputs: Any,
) -> Tensor:
    """[rows, tokens]: `input_ids`, and then each row's response, padded."""
    config, device = generation_config, input_ids.device
    stops = torch.tensor([] if config.eos_token_id is None else config.eos_token_id, device=device)
    written = torch.full((len(prompt_of_row), config.max_new_tokens), config.pad_token_id, device=device)
    rows, prefix_of_row = torch.arange(len(prompt_of_row), device=device), prompt_of_row  # those that have not ended
    prefixes, prompts, cache = input_ids, torch.arange(len(input_ids), device=device), None
    cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"  # renamed

    for place in range(config.max_new_tokens):
        if model.config.is_encoder_decoder:
            step = _decoder_inputs(prefixes, prompt_mask[prompts], inputs["encoder_outputs"][0][prompts])
        else:
            step = _causal_inputs(prefixes, prompt_mask[prompts])
        output = model(**step, **{cache_name: cache}, use_cache=True)
        scores = logits_processor(prefixes, output.logits[:, -1].float())
        tokens = _draw(scores, prefix_of_row) if config.do_sample else scores.argmax(1)[prefix_of_row]
        written[rows, place] = tokens
        goes_on = ~torch.isin(tokens, stops)
        if not goes_on.any():
            break
        branches, prefix_of_row = torch.stack([prefix_of_row, tokens], 1)[goes_on].unique(dim=0, return_inverse=True)
        rows, parents, cache = rows[goes_on], branches[:, 0], output[cache_name]
        prefixes, prompts = torch.cat([prefixes[parents], branches[:, 1:]], 1), prompts[parents]
        cache.reorder_cache(parents)
    return torch.cat([input_ids[prompt_of_row], written], 1)


def _decoder_inputs(prefixes: Tensor, prompt_mask: Tensor, encoded: Any) -> dict[str, Any]:
    encoder_outputs = BaseModelOutput(encoded)
    return {"decoder_input_ids": prefixes[:, -1:], "encoder_outputs": encoder_outputs, "attention_mask": prompt_mask}


def _causal_inputs(prefixes: Tensor, prompt_mask: Tensor) -> dict[str, Any]:
    """What the model has not read yet: at first the whole prompt, and then each prefix's last token."""
    written = prefixes.shape[1] - prompt_mask.shape[1]
    unread = 1 if written else prefixes.shape[1]
    mask = torch.nn.functional.pad(prompt_mask, (0, written), value=1)
    positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -unread:]
    return {"input_ids": prefixes[:, -unread:], "attention_mask": mask, "position_ids": positions, "logits_to_keep": 1}


def _draw(scores: Tensor, prefix_of_row: Tensor) -> Tensor:
    """A token for each row. One random number each, where `multinomial` takes one for every token of the vocabulary."""
    sums = scores.softmax(1).cumsum(1)[prefix_of_row]
    points = (1 - torch.rand(len(sums), 1, device=sums.device)) * sums[:, -1:]
    return torch.searchsorted(sums, points)[:, 0]
