"""From a caller's columns of plain texts and numbers to a `Table`."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from .errors import InputError
from .limits import MAX_MAGNITUDE, MAX_REFERENCES, MAX_ROWS, is_outside
from .table import CANDIDATE, LOG, NO_RESPONSE, UNBOUNDED, Floats, Indices, Records, Table, take

SCOPES = ("population", "prompts")  # the mean over the distribution of prompts, or over the given ones


def read_columns(
    describe: Callable[[list[str]], Records],
    prompts: Any,
    logged_responses: Any,
    rewards: Any,
    target_responses: Any,
    *,
    target_rewards: Any = None,
    history: Mapping[str, Any] | None = None,
    signals: Mapping[str, Any] | None = None,
    logged_judge_scores: Any = None,
    target_judge_scores: Any = None,
    references: Any = None,
    prompt_ids: Any = None,
    reward_range: tuple[float, float] | None = None,
    scope: str = "population",
    **unknown: Any,
) -> Table:
    """The table's columns are the log, the candidates and then the history. Its rows are the caller's.

    Args:
        target_responses: one candidate's, or `{name: responses}` for several.
        target_rewards: those that are known of the first candidate. None or NaN is a gap, here and in any reward.
        history: `{name: (responses, rewards)}`. A third item, `{signal: scores}`, gives that system's signals.
        signals: cheap scores, as `{name: (logged_scores, target_scores, ...)}` with a column for each candidate.
        logged_judge_scores, target_judge_scores: the signal `judge_score`.
        references: each prompt's reference answer, a list of several, or None.
        prompt_ids: rows with one id weigh 1 together. By default, rows with one prompt do.
        scope: "population" asks about all prompts like these, and "prompts" about these alone.
    """
    if unknown:
        raise InputError(
            f"The processor takes no {', '.join(unknown)}. For clusters and fields, use pfn_ope_hf.Estimator."
        )
    check_scope(scope)
    n = len(asked := _texts("prompts", prompts, None, may_lack=False))
    candidates = target_responses.values() if isinstance(target_responses, Mapping) else [target_responses]
    texts = [_texts("logged_responses", logged_responses, n, may_lack=bool(history))]
    texts += [_texts("target_responses", responses, n, may_lack=False) for responses in candidates]
    scores = [as_numbers("rewards", rewards, n), as_numbers("target_rewards", target_rewards, n)]
    scores += [np.full(n, np.nan)] * (len(texts) - len(scores))
    names = [
        "rewards",
        *["target_rewards"] * (len(texts) - 1),
        *(f"history[{name!r}] rewards" for name in history or {}),
    ]
    cheap = _signal_columns(signals, logged_judge_scores, target_judge_scores, len(texts))
    for name, past in (history or {}).items():
        responses, past_rewards, *past_signals = as_past_system(name, past)
        for signal, column in (past_signals[0] if past_signals else {}).items():
            cheap.setdefault(signal, {})[len(texts)] = column
        texts.append(_texts(f"history[{name!r}] responses", responses, n, may_lack=True))
        scores.append(as_numbers(f"history[{name!r}] rewards", past_rewards, n))

    places: dict[str, int] = {}
    prompt_places, *columns = (
        [NO_RESPONSE if text is None else places.setdefault(text, len(places)) for text in column]
        for column in (asked, *texts)
    )
    responses = np.column_stack(columns)
    off_the_log = responses[:, LOG] == NO_RESPONSE
    responses[off_the_log, CANDIDATE : CANDIDATE + len(candidates)] = NO_RESPONSE  # differences are on its prompts
    units = asked if prompt_ids is None else as_ids(prompt_ids, n)
    signal_scores = np.full((*responses.shape, len(cheap)), np.nan)
    for place, (name, by_system) in enumerate(cheap.items()):
        for system, column in by_system.items():
            signal_scores[:, system, place] = as_numbers(f"signals[{name!r}]", column, n)
    known = np.where(responses == NO_RESPONSE, np.nan, np.column_stack(scores))
    if len({unit for unit, reward in zip(units, known[:, LOG], strict=True) if not np.isnan(reward)}) < 2:
        raise InputError("rewards: fewer than 2 prompts have a logged reward. Score at least 2 logged responses.")
    return Table(
        records=describe(list(places)),
        prompts=np.array(prompt_places),
        responses=responses,
        rewards=known,
        signals=signal_scores,
        cases=np.broadcast_to(numbered(zip(units, asked, strict=True))[:, None], responses.shape),
        weights=unit_weights(units),
        reward_range=as_range(reward_range, dict(zip(names, scores, strict=True))) or UNBOUNDED,
        population=scope == "population",
        references=None if references is None else describe_references(describe, as_list("references", references, n)),
    )


def describe_references(describe: Callable[[list[str]], Records], references: Sequence[Any]) -> Records | None:
    """[n, R], from each row's text, number or list of them. None if no row has any."""
    by_row = [list(dict.fromkeys(_reference_texts(own)))[:MAX_REFERENCES] for own in references]
    if not (count := max(map(len, by_row))):
        return None
    places: dict[str, int] = {}
    index = [[places.setdefault(text, len(places)) for text in own + [""] * (count - len(own))] for own in by_row]
    return take(describe(list(places)), np.array(index))


def _reference_texts(given: Any) -> Iterator[str]:
    if isinstance(given, list | tuple | np.ndarray):
        yield from (text for one in given for text in _reference_texts(one))
    elif not is_missing(given):
        text = str(int(given) if isinstance(given, float) and given.is_integer() else given)
        if text.strip():
            yield text.encode(errors="replace").decode()


def check_scope(scope: str) -> None:
    if scope not in SCOPES:
        raise InputError(f'scope is {scope!r}. Pass "population", or "prompts" for the mean on these very prompts.')


def _signal_columns(signals: Any, logged_judge: Any, target_judge: Any, systems: int) -> dict[str, dict[int, Any]]:
    """By name, and then by system."""
    if (logged_judge is None) != (target_judge is None):
        raise InputError("Judge scores were given for one side only. Pass logged_judge_scores and target_judge_scores.")
    named = dict(signals or {}) | ({} if logged_judge is None else {"judge_score": (logged_judge, target_judge)})
    for name, columns in named.items():
        if not isinstance(columns, tuple | list) or len(columns) != systems:
            raise InputError(f"signals[{name!r}] needs a column for the log and one for each candidate.")
    return {name: dict(enumerate(columns)) for name, columns in named.items()}


def as_past_system(name: str, entry: Any) -> tuple[Any, ...]:
    if not isinstance(entry, tuple | list) or len(entry) not in (2, 3):
        raise InputError(
            f"history[{name!r}] is not a pair. Pass (responses, rewards), each with one item for each prompt."
        )
    return tuple(entry)


def as_list(name: str, column: Any, length: int | None = None) -> list[Any]:
    """Take a list, an array, a Series, an Arrow column or a `datasets` column, by position."""
    if isinstance(column, str | bytes | Mapping | Set) or not hasattr(column, "__iter__"):
        raise InputError(f"{name} has the type {type(column).__name__}. Pass a list with one item for each row.")
    if getattr(column, "ndim", 1) != 1:
        raise InputError(f"{name} has {column.ndim} dimensions. Pass one column, with one item for each row.")
    items = column.to_pylist() if hasattr(column, "to_pylist") else list(column)
    if length is not None and len(items) != length:
        raise InputError(
            f"{name} has {len(items)} rows and prompts has {length}, so row {min(len(items), length)} is incomplete. "
            "Pass columns of one length."
        )
    if len(items) > MAX_ROWS:
        raise InputError(f"{name} has {len(items):,} rows, and the limit is {MAX_ROWS:,}. Pass a random sample.")
    return items


def as_numbers(name: str, column: Any, length: int) -> Floats:
    """Floats, with NaN for None, NaN and `pd.NA`. No column at all is a column of NaN."""
    numbers, items = np.full(length, np.nan), [] if column is None else as_list(name, column, length)
    if holds_numbers(column) and not (np.abs(plain := np.asarray(column, float)) > MAX_MAGNITUDE).any():
        return plain.copy()
    for row, item in enumerate(items):
        try:
            numbers[row] = math.nan if is_missing(item) else float(item)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{name}, row {row}: {repr(item)[:60]} is not a number. Pass a number, or None where there is none."
            ) from None
        if abs(numbers[row]) > MAX_MAGNITUDE:
            raise InputError(
                f"{name}, row {row}: {numbers[row]} is infinite or too large. "
                "Pass a finite number, or None where there is none."
            )
    return numbers


def holds_numbers(column: Any) -> bool:
    """Whether it is an array or a Series of plain numbers, whose items need no check."""
    return isinstance(kind := getattr(column, "dtype", None), np.dtype) and kind.kind in "fiub" and column.ndim == 1


def as_ids(column: Any, length: int, name: str = "prompt_ids") -> list[str]:
    """Ids as text, with 7, "7" and 7.0 the same."""
    ids = []
    for row, item in enumerate(as_list(name, column, length)):
        if is_missing(item):
            raise InputError(f"{name}, row {row}: the id is missing. Give every row one, or pass no {name}.")
        ids.append(str(int(item) if isinstance(item, float | np.floating) and item.is_integer() else item))
    return ids


def is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or (isinstance(item, float | np.floating) and item != item)


def as_range(reward_range: Any, columns: dict[str, Floats]) -> tuple[float, float] | None:
    if reward_range is None:
        return None
    try:
        low, high = map(float, reward_range)
    except (TypeError, ValueError):
        low = high = np.nan
    if not (low < high and np.isfinite(high - low)):
        raise InputError(f"reward_range is {reward_range!r}. Pass two finite numbers (low, high), with low < high.")
    for name, numbers in columns.items():
        for row, number in enumerate(numbers):
            if is_outside(number, low, high):
                raise InputError(
                    f"{name}, row {row}: {number:g} lies outside reward_range ({low:g}, {high:g}). "
                    "Correct the reward or widen the range."
                )
    return low, high


def numbered(names: Iterable[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)


def unit_weights(units: list[Any]) -> Floats:
    sizes = Counter(units)
    return np.array([1 / sizes[unit] for unit in units])


def _texts(name: str, column: Any, length: int | None, may_lack: bool) -> list[str | None]:
    texts = as_list(name, column, length)
    for row, text in enumerate(texts):
        if not (isinstance(text, str) or (may_lack and is_missing(text))):
            raise InputError(
                f'{name}, row {row}: {repr(text)[:60]} is not text. Pass a string, and "" for an empty response. '
                "For chat messages, use pfn_ope_hf.Estimator."
            )
    return [text.encode(errors="replace").decode() if isinstance(text, str) else None for text in texts]
