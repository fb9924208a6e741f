"""Any other encoder than the shipped one, through sentence-transformers: all of it, or its table of token vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.utils import logging

from .errors import InputError

# A sound matrix may have a few rows of zeros, as for padding, and a small one may have nothing else.
MOST_ZERO_ROWS, FEWEST_ROWS_TO_JUDGE = 0.25, 16


class WholeModel:
    """Embeds as the model's own `encode` does, up to `max_tokens` or its last position, whichever comes first."""

    def __init__(self, model: Any, max_tokens: int) -> None:
        self._model, self._max_tokens = model.eval(), min(max_tokens, _positions(model) or max_tokens)
        if _is_static(model):
            model.tokenizer.enable_truncation(self._max_tokens)
        else:
            model.max_seq_length = self._max_tokens

    def __call__(self, texts: list[str]) -> tuple[Tensor, NDArray[np.bool_]]:
        model = self._model
        tokens = model.preprocess(texts, prompt=_default_prompt(model) or None)
        lengths = _count_tokens(tokens, len(texts))
        if not lengths.any():
            return torch.zeros(len(texts), model.get_embedding_dimension()), lengths > 0
        tokens = {key: item.to(model.device) if torch.is_tensor(item) else item for key, item in tokens.items()}
        vectors = model(tokens)["sentence_embedding"].cpu()
        vectors[lengths == 0] = 0
        return vectors, lengths >= self._max_tokens


def table_of(model: Any) -> tuple[Tokenizer, Tensor, str]:
    """Its tokenizer, its token vectors, and the prompt that it puts before every text."""
    if _is_static(model):
        tokenizer, table = model.tokenizer, model[0].embedding.weight
    elif model.transformers_model is not None and hasattr(model.tokenizer, "backend_tokenizer"):
        tokenizer, table = model.tokenizer.backend_tokenizer, model.transformers_model.get_input_embeddings().weight
    else:
        raise ValueError("encoder.static needs a table of token vectors and a fast tokenizer")
    return tokenizer, table.detach(), _default_prompt(model)


def load_model(name: str, revision: str | None, device: str | None, local_files_only: bool) -> Any:
    with quiet_loading():
        model = _library().SentenceTransformer(
            name, revision=revision, device=device, local_files_only=local_files_only
        )
    _check_tokenizer(model)
    _check_weights(model)
    return model


def hub_id(name: str) -> str:
    """The repository that sentence-transformers takes a name for."""
    is_whole = "/" in name or name.lower() in _library().util.ORIGINAL_TRANSFORMER_MODELS
    return name if is_whole else f"sentence-transformers/{name}"


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide transformers' bar for loading weights, which takes a moment here."""
    previous = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


def _library() -> Any:
    try:  # transformers requires every package that remote code imports, unless the import stands in a `try`
        import sentence_transformers
    except ModuleNotFoundError:
        raise InputError("This text encoder needs another package: pip install sentence-transformers.") from None
    return sentence_transformers


def _check_tokenizer(model: Any) -> None:
    """Where the tokenizer's files are missing, transformers makes one that knows no words."""
    tokenizer = getattr(model[0], "tokenizer", None)
    if isinstance(tokenizer, PreTrainedTokenizerBase) and len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise ValueError("its tokenizer has no vocabulary")


def _check_weights(model: Any) -> None:
    for name, weight in model.named_parameters():
        if weight.ndim == 2 and len(weight) >= FEWEST_ROWS_TO_JUDGE:
            zero_rows = int((~weight.any(dim=1)).sum())
            if zero_rows > MOST_ZERO_ROWS * len(weight):
                raise ValueError(f"{zero_rows:,} of the {len(weight):,} rows of {name} are zero")
    if model.transformers_model is None:
        return
    # transformers marks the weights that it read, and draws the others at random. No embedding uses the pooler.
    was_read = {
        name: getattr(weight, "_is_hf_initialized", False)
        for name, weight in model.transformers_model.named_parameters()
        if weight.ndim == 2 and not name.startswith("pooler.")
    }
    if any(was_read.values()) and (missing := [name for name, read in was_read.items() if not read]):
        raise ValueError(f"it lacks {len(missing):,} of its weights, such as {missing[0]}")


def _is_static(model: Any) -> bool:
    return isinstance(model[0], _library().sentence_transformer.modules.StaticEmbedding)


def _default_prompt(model: Any) -> str:
    return model.prompts.get(model.default_prompt_name) or ""


def _positions(model: Any) -> int | None:
    """The most tokens that the model can read, if it has a limit."""
    transformer = model.transformers_model
    if transformer is None:
        return None
    positions = getattr(transformer.config.get_text_config(), "max_position_embeddings", None)
    if positions is None or positions < 1:  # XLNet gives -1
        return None
    for name, module in transformer.named_modules():
        if name.endswith("position_embeddings") and getattr(module, "padding_idx", None) is not None:
            return positions - (module.padding_idx + 1)  # RoBERTa and MPNet count from after the padding's index
    return positions


def _count_tokens(tokens: Any, texts: int) -> NDArray[np.int64]:
    if "attention_mask" in tokens:
        return tokens["attention_mask"].sum(1).numpy()
    if "offsets" in tokens:  # a static model
        return np.diff(tokens["offsets"].numpy(), append=len(tokens["input_ids"]))
    if "cu_seq_lens_q" in tokens:  # texts that are packed for flash attention
        return np.diff(tokens["cu_seq_lens_q"].numpy())
    return np.ones(texts, np.int64)  # a bag of words, which reads all of a text
