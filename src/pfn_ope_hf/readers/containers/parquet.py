"""Parquet."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...modeling.errors import InputError
from .. import limits
from ..records import JsonObject, Record, dig, list_or_empty


def read_parquet(path: Path) -> Iterator[Record]:
    with _opened(path) as file:
        counters = _range_indexes(file.schema_arrow)
        for position, row in enumerate(_rows(file)):
            index = {counter["name"]: counter["start"] + position * counter["step"] for counter in counters}
            yield Record(f"row {position + 1}", index | row)


def parquet_size(path: Path) -> int:
    """The bytes that the file unpacks to, measured without keeping any. It is refused once past a limit."""
    with _opened(path) as file:
        if file.metadata.num_rows > limits.MAX_ROWS:
            raise InputError(f"the file {limits.TOO_MANY_ROWS}")
        _check_size(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
        size = 0  # the sizes above count a repeated text once
        for batch in file.iter_batches(batch_size=64, use_threads=False):
            _check_size(size := size + sum(map(_unpacked_size, batch.columns)))
    return size


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb") as source, pq.ParquetFile(source) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(f"the Parquet file is damaged or cut off ({str(error).strip()}). Export it again.") from None


def _rows(file: pq.ParquetFile) -> Iterator[JsonObject]:
    encoded = [(field.name, field.type) for field in file.schema_arrow if "arrow.json" in str(field.type)]
    for batch in file.iter_batches(batch_size=1024, use_threads=False):
        for row in batch.to_pylist(maps_as_pydicts="lossy"):
            yield row | {name: _decoded(row[name], kind) for name, kind in encoded}


def _range_indexes(schema: pa.Schema) -> list[JsonObject]:
    """pandas stores an index of evenly spaced integers, as `prompt_id` often is, in the metadata alone."""
    indexes = list_or_empty(dig(schema.pandas_metadata, "index_columns"))
    return [index for index in indexes if dig(index, "name") and dig(index, "kind") == "range"]


def _decoded(value: Any, kind: pa.DataType) -> Any:
    """`datasets` stores a field of mixed types, as TRL's chat messages may be, as strings of JSON."""
    if isinstance(value, str) and isinstance(kind, pa.JsonType):
        return json.loads(value)
    if isinstance(value, list):
        return [_decoded(item, kind.value_type) for item in value]
    if isinstance(value, dict) and pa.types.is_struct(kind):
        return {key: _decoded(item, kind.field(key).type) for key, item in value.items()}
    return value


def _unpacked_size(column: pa.Array) -> int:
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).nbytes


def _check_size(size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise InputError(f"the file, once unpacked, {limits.TOO_LARGE}")
