"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator

from ...modeling.errors import InputError
from .. import limits
from ..records import Record
from .grid import HEADER_ROWS, GridRow, header_score, read_grid


def read_delimited(text: str, known: frozenset[str]) -> Iterator[Record]:
    """The separator is the one under which a header appears. Quoted prose misleads `csv.Sniffer`."""
    csv.field_size_limit(limits.MAX_FIELD_CHARS)
    top = re.split("[\r\n]+", text[:1_000_000], maxsplit=HEADER_ROWS)[:HEADER_ROWS]

    def best_header(separator: str) -> tuple[int, int]:
        scores = [header_score(_cells([line], separator, True), known) for line in top]
        return max(names for names, _ in scores), scores[0][1]

    separator = max(",;\t|", key=best_header)
    header = max(top, key=lambda line: header_score(_cells([line], separator, True), known))
    return read_grid(_rows(text, separator, is_padded=f"{separator} " in header), known)


def _cells(lines: list[str], separator: str, skip_spaces: bool) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces), [])


def _rows(text: str, separator: str, is_padded: bool) -> Iterator[GridRow]:
    """Spaces after a separator are part of the text, as in indented code, unless the header has them too."""
    lines = list(io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            spaced = cells if is_padded else _cells(lines[line - 1 : reader.line_num], separator, False)
            if len(spaced) == len(cells):  # else a quoted field follows a space
                cells = [own if own.lstrip(" ") == cell else cell for own, cell in zip(spaced, cells, strict=True)]
            yield f"line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"a field on line {line} {limits.TOO_LONG}") from None
        raise InputError(
            f"line {line} is cut off or has a stray double quote ({error}). "
            'Put the whole field in double quotes, and write each quote inside it as "".'
        ) from None
