"""The processor. Features depend on which candidate is asked about, so the model's inputs are the table itself."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from transformers import BatchFeature, ProcessorMixin

from ..modeling.columns import as_ids, numbered, read_columns
from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..modeling.features import Features
from ..modeling.processing_pfn_ope import PFNOPEProcessor, collate
from ..modeling.table import CANDIDATE, LOG, NO_RESPONSE, Indices, Records, Table, take
from ..modeling.texts import describe, record_type, split_words
from ..table.boilerplate import without_boilerplate
from .answers import ANSWER_KINDS, answer_keys
from .output import OrderedTable, rows_with_evidence
from .pair_features import CHANNELS

UNCOUNTED = 1e-12  # the weight of a row that says nothing


class OlderProcessor(ProcessorMixin):
    """`features_version` is the model's generation, and `channels` names the features that generation 1 reads."""

    reads_any_cell = False  # it needs rewards of the log, and takes none of a candidate

    def __init__(self, encoder: dict[str, Any], channels: list[str], features_version: int = 1, **kwargs: Any) -> None:
        if unknown := sorted(set(channels) - set(CHANNELS)):
            raise InputError(f"The checkpoint names the unknown channels {unknown}. Restore its processor_config.json.")
        self.encoder, self.channels, self.features_version = encoder, channels, features_version
        super().__init__(**kwargs)

    @property
    def cuts_boilerplate(self) -> bool:
        return self.features_version > 1

    def __call__(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        target_responses: Any,
        return_tensors: str = "pt",
        **optional: Any,
    ) -> BatchFeature:
        """Make a batch of one task, as `PFNOPEProcessor` does."""
        if return_tensors != "pt":
            raise InputError(f'return_tensors is {return_tensors!r}. The model runs on PyTorch: pass "pt".')
        columns = prompts, logged_responses, rewards, target_responses
        table = read_columns(lambda texts: np.array([*texts, ""], object), *columns, **optional)
        if (ids := optional.get("prompt_ids")) is not None:  # the rows that count weigh 1 for each id
            counted = rows_with_evidence(table, CANDIDATE) & table.present[:, LOG]
            units = numbered(zip(as_ids(ids, len(counted)), counted, strict=True))
            table = replace(table, weights=np.where(counted, 1 / np.bincount(units)[units], UNCOUNTED))
        return BatchFeature(collate([self._pack(OrderedTable(self._described(table), *_content_order(table)))]))

    def describe(self, texts: Sequence[str], device: str | None = None) -> Records:
        records = describe(texts, Encoder(**self.encoder), device)
        for keys, text in zip(records["answers"], texts, strict=True):
            keys[: len(ANSWER_KINDS)] = answer_keys(text, split_words(text))
        return records

    def encode(self, tables: Sequence[Table]) -> BatchFeature:
        """Make a padded batch. Rows and systems are read in the tables' own order."""
        questions = (OrderedTable(table, *map(np.arange, table.rewards.shape)) for table in tables)
        return BatchFeature(collate([self._pack(question) for question in questions]))

    def pad(self, tasks: Sequence[Mapping[str, Any]]) -> BatchFeature:
        return BatchFeature(collate([{key: item[0] for key, item in task.items()} for task in tasks]))

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"processor_class": PFNOPEProcessor.__name__}  # which `AutoProcessor` knows

    def _described(self, table: Table) -> Table:
        """From a table whose records are still texts."""
        asked, *whole = (table.records[column].tolist() for column in (table.prompts, *table.responses.T))
        cut = whole
        if self.cuts_boilerplate:
            (asked,), cut = without_boilerplate([asked], sides=1), without_boilerplate(whole, sides=2)
        texts = [text for column in (asked, *cut) for text in column]
        places = numbered(texts).reshape(-1, len(asked)).T
        # A response that lost its boilerplate is no twin of one that never had it.
        lost = np.vectorize(len)(np.array(whole, object)) - np.vectorize(len)(np.array(cut, object))
        return replace(
            table,
            records=self.describe(list(dict.fromkeys(texts))),
            prompts=places[:, 0],
            responses=np.where(table.present, places[:, 1:], NO_RESPONSE),
            cases=table.cases + len(asked) * lost.T,
        )

    def _pack(self, question: OrderedTable) -> Features:
        table = question.table
        if table.scored[:, CANDIDATE].any():
            raise InputError(
                "A model of release 0.1 or 0.2 reads no target_rewards. Pass them to pfn_ope_hf.Estimator."
            )
        given = {"a history": table.scored[:, CANDIDATE:].any(), "more than one signal": table.signals.shape[-1] > 1}
        if self.features_version == 1 and (refused := [name for name in given if given[name]]):
            raise InputError(
                f"This checkpoint is of generation 1, like those of release 0.1, and cannot use "
                f"{' or '.join(refused)}. Use the default checkpoint, or leave that out."
            )
        used = np.union1d(table.prompts, table.responses[table.present])
        return {
            "records": take(table.records, used).view(np.uint8).reshape(len(used), -1),
            "prompts": used.searchsorted(table.prompts),
            "responses": np.where(table.present, used.searchsorted(table.responses), NO_RESPONSE),
            **{
                name: np.array(getattr(table, name))
                for name in ("rewards", "signals", "cases", "weights", "population")
            },
            "reward_range": np.array(table.reward_range, float),
            "rows": question.rows,
            "systems": question.systems,
            "sizes": np.array([*table.signals.shape, table.records["embedding"].shape[1]]),
            "channels": np.isin(CHANNELS, self.channels),
            "generation": np.array(self.features_version),
        }


def unpack(task: Features) -> OrderedTable:
    """One task of a batch, without its padding."""
    n, systems, signals, dimensions = task["sizes"].tolist()
    table = Table(
        records=np.ascontiguousarray(task["records"]).view(record_type(dimensions))[:, 0],
        **{name: task[name][:n] for name in ("prompts", "weights")},
        **{name: task[name][:n, :systems] for name in ("responses", "rewards", "cases")},
        signals=task["signals"][:n, :systems, :signals],
        reward_range=tuple(task["reward_range"].tolist()),
        population=bool(task["population"]),
    )
    return OrderedTable(table, task["rows"][:n], task["systems"][:systems])


def _content_order(table: Table) -> tuple[Indices, Indices]:
    """Of the rows and the systems of a table whose records are still texts. The caller's order has no part in it."""
    is_read = table.scored | (np.arange(table.scored.shape[1]) <= CANDIDATE)
    prompts, texts = table.records[table.prompts], np.where(is_read, table.records[table.responses], "")

    def of_system(system: int) -> tuple[bool, int]:
        rows = zip(prompts, texts[:, system], strict=True)
        return system != LOG, sum(zlib.crc32(f"{prompt}\0{text}".encode()) for prompt, text in rows)

    systems = np.array(sorted(range(texts.shape[1]), key=of_system))
    columns = [LOG, CANDIDATE, *(system for system in systems if system > CANDIDATE)]
    signals = table.signals[:, columns].swapaxes(1, 2).reshape(len(texts), -1)
    numbers = np.nan_to_num(np.column_stack([table.rewards[:, LOG], signals, table.rewards[:, columns]]), nan=-np.inf)

    def of_row(row: int) -> tuple[Any, ...]:
        return zlib.crc32(prompts[row].encode()), prompts[row], *texts[row, columns], *numbers[row]

    return np.array(sorted(range(len(texts)), key=of_row)), systems
