"""A task's named arrays, and how several tasks become one batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

Features = dict[str, NDArray[Any]]

NO_NEIGHBOUR = -1  # pads the array `neighbours`, in which 0 would name the log


def collate(tasks: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    """Stack tasks of any sizes. Each array is padded with 0, so that a row of padding has no weight."""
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
