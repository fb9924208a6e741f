"""A reward model or a cross-encoder on this machine, as a scorer or as a signal. It scores each response once."""

import hashlib
import json
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from tqdm import tqdm

from ..storage.cache import ScratchCache, TextCache
from ..warning_codes import Code
from .calls import Item

MAX_TOKENS, SAVED_AT_ONCE = 4096, 256


class LocalModel:
    def __init__(
        self,
        model: str,
        *,
        revision: str | None = None,
        batch_size: int = 8,
        trust_remote_code: bool = False,
        cache: bool = True,
        reads_prompt: bool | None = None,
        warn: Callable[[str], object] = warnings.warn,
    ) -> None:
        """`model` is the Hub id or the folder of a sequence-classification model. `cache` keeps its scores on disk.

        By default it `reads_prompt` unless it is a classifier of one text. `warn` is told once if a text is cut.
        """
        from ..pools.pretrained import load_config, resolve_commit
        from ..pools.reward_model import RewardModel

        self.batch_size, self._cache, self._warn = batch_size, TextCache() if cache else ScratchCache(), warn
        commit, self._has_warned = resolve_commit(model, revision), False
        self._config = load_config(model, commit, trust_remote_code)
        is_alone = _classifies_one_text(self._config) if reads_prompt is None else not reads_prompt
        self._scorer = RewardModel(model, commit, None, MAX_TOKENS, batch_size, trust_remote_code, is_alone)

    @cached_property
    def name(self) -> str:
        """It changes with the model's weights, and with what the model is shown."""
        from ..pools.pretrained import weight_files

        scorer, files = self._scorer, weight_files(self._scorer.model)
        identity = ascii([scorer.revision, files, self._config.to_json_string(), scorer.response_only])
        return f"the model {scorer.model} {hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    def score_batch(self, items: Sequence[Item]) -> list[Any]:
        """A number for each, or a dict by head where the model has several."""
        return [own.get("", own) for own in self._scores([(item.prompt, item.response) for item in items])]

    def signal(self, prompts: Sequence[str], responses: Sequence[str]) -> list[float]:
        """Its score of each response, or its last head's, for the argument `signals`."""
        return [[*own.values()][-1] for own in self._scores(list(zip(prompts, responses, strict=True)))]

    def _scores(self, texts: Sequence[tuple[str, str]]) -> list[dict[str, float]]:
        import pandas as pd

        keys = [hashlib.sha256(ascii([self.name, *pair]).encode()).digest() for pair in texts]
        saved = self._cache.get(list(set(keys)))
        new = list({key: pair for key, pair in zip(keys, texts, strict=True) if key not in saved}.items())
        for start in tqdm(range(0, len(new), SAVED_AT_ONCE), "Scoring", leave=False, disable=len(new) <= SAVED_AT_ONCE):
            own_keys, pairs = zip(*new[start : start + SAVED_AT_ONCE], strict=True)
            records = self._scorer(pd.DataFrame(pairs, columns=["prompt", "response"])).to_dict("records")
            found = {key: json.dumps(record).encode() for key, record in zip(own_keys, records, strict=True)}
            self._cache.put(found.items())
            saved |= found
        rows = [json.loads(saved[key]) for key in keys]
        if sum(row.pop("cut") for row in rows) and not self._has_warned:
            self._has_warned = True
            words = f"some texts are longer than {self._scorer.model} reads, so it scores only a part of them"
            self._warn(Code.TRUNCATED_TEXTS.warning(f"{words}. Choose a model with a longer context."))
        return [{head.removeprefix("_"): score for head, score in row.items()} for row in rows]


def _classifies_one_text(config: Any) -> bool:
    """Such a model names its classes, as `toxic` or `positive`. A reward model or a cross-encoder has one score."""
    from ..pools.pretrained import is_only_an_encoder

    classes = [str(name).casefold() for name in config.id2label.values()]
    are_named = len(classes) > 1 and not any(name.startswith("label_") or "entail" in name for name in classes)
    return are_named and is_only_an_encoder(config)
