"""Any sentence-transformers model as an encoder: the whole of it, or its table of token vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import model_info
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.utils import logging

from .encoder_files import DEFAULT_OWNER, HUB_TIMEOUT, local_folder, not_downloaded, unusable
from .errors import InputError
from .token_table import TokenTable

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
        """A vector for each text, which is zero if it has no tokens, and whether the text was cut."""
        model = self._model
        tokens = model.preprocess(texts, prompt=_default_prompt(model) or None)
        lengths = _count_tokens(tokens, len(texts))
        if not lengths.any():
            return torch.zeros(len(texts), model.get_embedding_dimension()), lengths > 0
        tokens = {key: item.to(model.device) if torch.is_tensor(item) else item for key, item in tokens.items()}
        vectors = model(tokens)["sentence_embedding"].cpu()
        vectors[lengths == 0] = 0
        return vectors, lengths >= self._max_tokens


def table_of(model: Any, max_tokens: int, dimensions: int) -> TokenTable:
    if _is_static(model):
        tokenizer, weight = model.tokenizer, model[0].embedding.weight
    elif model.transformers_model is not None and hasattr(model.tokenizer, "backend_tokenizer"):
        tokenizer, weight = model.tokenizer.backend_tokenizer, model.transformers_model.get_input_embeddings().weight
    else:
        raise ValueError("encoder.static needs a table of token vectors and a fast tokenizer")
    table = weight[:, :dimensions].detach().cpu().clone()
    return TokenTable(tokenizer, lambda ids: table[ids], max_tokens, _default_prompt(model))


def load_model(name: str, revision: str | None, device: str | None) -> Any:
    """From this machine if it is all here, and otherwise from the Hub."""
    if not find_spec("sentence_transformers"):
        raise InputError(f"The text encoder {name} needs another package: pip install sentence-transformers.")
    try:
        return _load(name, revision, device, local_files_only=True)
    except Exception as error:  # each kind of file, when it is absent or cut short, has its own class of error
        if Path(name).is_dir():
            raise unusable(name, revision, error) from error
        local_error = error
    try:  # this fails at once, where downloads would retry
        model_info(_hub_id(name), revision=revision, timeout=HUB_TIMEOUT)
    except Exception as error:
        if local_folder(name, revision):
            raise unusable(name, revision, local_error) from local_error
        raise not_downloaded(name, error) from error
    try:
        return _load(name, revision, device, local_files_only=False)
    except Exception as error:
        raise unusable(name, revision, error) from error


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide transformers' bar for loading weights, which takes a moment here."""
    previous = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


def _load(name: str, revision: str | None, device: str | None, local_files_only: bool) -> Any:
    from sentence_transformers import SentenceTransformer

    with quiet_loading():
        model = SentenceTransformer(name, revision=revision, device=device, local_files_only=local_files_only)
    _check_tokenizer(model)
    _check_weights(model)
    return model


def _hub_id(name: str) -> str:
    """The repository that sentence-transformers takes a name for."""
    from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

    return name if "/" in name or name.lower() in ORIGINAL_TRANSFORMER_MODELS else f"{DEFAULT_OWNER}/{name}"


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
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    return isinstance(model[0], StaticEmbedding)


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
