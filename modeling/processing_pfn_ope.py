"""The processor: from texts and rewards to a table, and from tables to the model's inputs."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from transformers import BatchFeature, ProcessorMixin

from .columns import read_columns
from .encoder import Encoder
from .errors import InputError
from .features import Features, reference_features, signal_features, text_features
from .shipped_encoder import CARRIED_FILES, find_carried
from .table import Records, Table, is_flat, possible_range
from .texts import FEATURES_VERSION, describe

NO_NEIGHBOUR = -1  # pads the array `neighbours`, in which 0 would name the log


class PFNOPEProcessor(ProcessorMixin):
    """`encoder` holds the arguments of `Encoder`, and `tokens` is the model's."""

    cuts_boilerplate = True  # the package may remove a long opening or ending that nearly all texts share
    reads_any_cell = True  # a table may have rewards of the candidates, and none of the log
    carried: Path | None = None  # the folder of the checkpoint, if that has a copy of the encoder
    open_older: ClassVar[Callable[..., Any] | None] = None  # the package sets it, to open its earlier formats

    def __init__(
        self, encoder: dict[str, Any], tokens: str = "features", features_version: int = FEATURES_VERSION, **kwargs: Any
    ) -> None:
        if features_version != FEATURES_VERSION:
            raise InputError(
                f"The checkpoint needs features version {features_version}, and this code has version "
                f"{FEATURES_VERSION}. Upgrade pfn-ope-hf."
            )
        self.encoder = encoder
        self.tokens = tokens
        self.features_version = features_version
        super().__init__(**kwargs)

    def __call__(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        target_responses: Any,
        return_tensors: str = "pt",
        **optional: Any,
    ) -> BatchFeature:
        """Make a batch of one task, from columns of plain texts and numbers. `read_columns` lists the optional ones."""
        if return_tensors != "pt":
            raise InputError(f'return_tensors is {return_tensors!r}. The model runs on PyTorch: pass "pt".')
        return self.encode(
            [read_columns(self.describe, prompts, logged_responses, rewards, target_responses, **optional)]
        )

    def describe(self, texts: Sequence[str], device: str | None = None) -> Records:
        return describe(texts, Encoder(**self.encoder), device, self.carried)

    def encode(self, tables: Sequence[Table]) -> BatchFeature:
        """Make a padded batch."""
        return BatchFeature(collate([table_inputs(table, self.tokens) for table in tables]))

    def pad(self, tasks: Sequence[Mapping[str, Any]]) -> BatchFeature:
        """Join the results of several calls, of any sizes, into one padded batch."""
        return BatchFeature(collate([{key: item[0] for key, item in task.items()} for task in tasks]))

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        if cls.open_older and cls.get_processor_dict(name, **kwargs)[0].get("features_version") in (1, 2):
            return cls.open_older(name, *args, **kwargs)
        processor = super().from_pretrained(name, *args, **kwargs)
        if Encoder(**processor.encoder).can_be_carried:
            processor.carried = find_carried(name, kwargs)
        return processor

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        """As transformers' own. A copy of the encoder that came with the checkpoint goes along."""
        saved = super().save_pretrained(save_directory, *args, **kwargs)
        if self.carried and not self.carried.samefile(save_directory):
            for file in CARRIED_FILES:
                shutil.copyfile(self.carried / file, Path(save_directory) / file)
        return saved


def table_inputs(table: Table, tokens: str) -> Features:
    """The model's inputs for one table. Rewards are standardised here, in float64: 1e6 +- 1 vanishes in float32."""
    offset, scale = table.offset_and_scale()
    (duplicates, own_duplicates), width = table.duplicates(), table.reward_range[1] - table.reward_range[0]
    numbers = {
        "weights": table.weights[:, None] * table.present,
        "rewards": np.nan_to_num((table.rewards - offset) / scale) * (not is_flat(table.rewards)),
        "bounds": (np.array(possible_range(table.rewards[table.scored], table.reward_range)) - offset) / scale,
        "range_width": np.nan_to_num(width, posinf=0) / scale,
    }
    return {
        **text_features(table, tokens),
        **signal_features(table),
        **reference_features(table),
        **{name: np.asarray(array, np.float32) for name, array in numbers.items()},
        "scored": table.scored,
        "has_text": table.has_text,
        "duplicates": duplicates,
        "own_duplicates": own_duplicates,
        "population": np.array(table.population),
        "units": np.array([offset, scale]).view(np.int64),  # the bits of two float64, which any device can hold
    }


def collate(tasks: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    """Stack tasks of any sizes. Each array is padded with 0, so that a cell of padding has no weight."""
    batch = {}
    for key in tasks[0]:
        items = [torch.as_tensor(task[key]) for task in tasks]
        if len(items) == 1:  # a large task is not copied
            batch[key] = items[0][None]
            continue
        largest = [max(sizes) for sizes in zip(*(item.shape for item in items), strict=True)]
        batch[key] = items[0].new_full((len(items), *largest), NO_NEIGHBOUR if key == "neighbours" else 0)
        for place, item in enumerate(items):
            batch[key][place][tuple(slice(size) for size in item.shape)] = item
    return batch
