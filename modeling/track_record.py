"""Each scored system, predicted from the others with all of its own rewards hidden.

Shapes: B tasks, n prompts, S systems.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .cells import of_others, shared_rewards

FEWEST_SYSTEMS = 3  # scored ones, the log among them
MAX_FOLDS = 5  # past this many systems, several are hidden at once, so that time stays linear in systems
ROWS_READ = 96  # of each system: the network predicts its gap to the others from these, and is judged on all
BY_ROW = (
    "traits", "z_scores", "flags", "likeness", "neighbours", "signals", "has_signals", "weights", "rewards", "scored",
    "reference_likeness", "has_reference", "has_text",
)  # fmt: skip


@torch.no_grad()
def track_record(model: Callable[..., Any], inputs: Mapping[str, Tensor]) -> Tensor:
    tasks = ({name: item[[index]].cpu() for name, item in inputs.items()} for index in range(len(inputs["rewards"])))
    return torch.stack([_of_one_task(model, task) for task in tasks])


def _of_one_task(model: Callable[..., Any], task: dict[str, Tensor]) -> Tensor:
    """[S, 3], over the rows on which another system is scored too."""
    scored, rewards, ids = task["scored"], task["rewards"].double(), (task["duplicates"], task["own_duplicates"])
    offset, scale = task["units"].view(torch.float64)[0]
    entries = torch.full((scored.shape[2], 3), torch.nan, dtype=torch.float64)
    systems = scored[0].any(0).nonzero()[:, 0]
    if len(systems) < FEWEST_SYSTEMS:
        return entries

    compared = scored & (scored.sum(2, keepdim=True) > 1)
    novel = compared & ~shared_rewards(rewards, scored.double(), *ids)[1]
    is_read = torch.stack([cells & (cells.cumsum(1) <= ROWS_READ) for cells in (compared, novel)]).any(0).any(2)[0]
    sample = task | {name: task[name][:, is_read] for name in BY_ROW}
    sample |= {name: task[name][:, is_read].unique(return_inverse=True)[1] for name in ("duplicates", "own_duplicates")}

    for hidden in (systems[fold::MAX_FOLDS] for fold in range(min(len(systems), MAX_FOLDS))):
        visible = scored.index_fill(2, hidden, False)
        if not visible[:, is_read].any():
            continue
        predicted = (model(**sample | {"scored": visible[:, is_read]}).rewards - offset) / scale
        beside = of_others(visible.double())
        others = of_others(rewards * visible) / beside.clamp(min=1)
        shared, is_shared = shared_rewards(rewards, visible.double(), *ids)
        weights = task["weights"].double() * scored * (beside > 0)
        gap = _mean(predicted - others[:, is_read], (weights * ~is_shared)[:, is_read]).nan_to_num()
        cells = rewards, torch.where(is_shared, shared, others + gap[:, None]), others
        entries[hidden] = torch.stack([_mean(part, weights)[0, hidden] for part in cells], 1)
    return offset + scale * entries


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """[1, S]; NaN over nothing."""
    return (values * weights).sum(1) / weights.sum(1)
