"""One file as rows of prompt, response and rewards."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..amounts import counted
from ..modeling.errors import InputError
from ..table.identity import ID_START, OLDER_DECIDE_START, OLDER_PLAN_START
from ..warning_codes import Code
from . import formats, limits
from .attempts import refuse_second_chances, without_retried_calls
from .columns import FEEDBACK_NAMES, USUAL_NAMES, Column, FileColumns, flag, known_names, plain, reward_synonyms
from .containers import read_shards
from .containers.compressed import unpacked_name
from .marks import Meaning, apply_marks
from .metric_rows import with_a_column_for_each_metric
from .records import ONE_RATING, Record, dig, show, show_all, show_places
from .rows import LeftOut, LogRow, parse_records
from .scores import WordScores
from .without_texts import mark_absent_texts, name_absent_texts

UTF_8 = "utf-8-sig"  # with or without a byte-order mark
ROLES = ("id", "prompt", "response", "system", "judge", "segment", "cluster")
_ONLY_BY_FLAG = {"segment": "--by", "cluster": "--cluster"}
_ABOUT_THE_RESPONSE = ("calls", "finish")


@dataclass(frozen=True)
class Log:
    """The rows of a file, or of one system in it."""

    path: Path
    name: str
    format: str
    columns: dict[str, str]  # role -> the column that it was read from
    rewards: dict[str, str]  # a reward's name, which is its column in the scored log -> its column here
    synonyms: tuple[str, ...]  # other names under which a candidate's labels are looked for
    rows: list[LogRow]
    left_out: list[LeftOut]
    warnings: list[str]
    doubtful: tuple[str, ...] = ()  # roles whose column was guessed, and may as well hold the data set's reference
    lower_is_better: dict[str, bool] = field(default_factory=dict)  # by a score's plain name, where the tool says
    scorer_failures: int = 0  # on its responses, as a labels file counts them
    is_id_named: bool = False  # the user has said which column holds the prompts' ids
    # Once it is aligned with the baseline. The last two have an entry for each of the baseline's rows.
    is_history: bool = False
    joined_on: str = ""  # "id" or "prompt"
    beside: Sequence[Sequence[int]] = ()  # which of its own rows answer that one
    units: Sequence[str] = ()  # equal for rows that count as one prompt


@dataclass(frozen=True)
class Layout:
    """What the user said about a file. The rest is told from the file itself."""

    format: str | None = None
    encodings: Mapping[Path, str] = field(default_factory=dict)  # by resolved path; any other file is UTF-8
    columns: dict[str, str] = field(default_factory=dict)  # role -> a column that must be there
    preferred: dict[str, str] = field(default_factory=dict)  # role -> a column to take if it is there
    rewards: tuple[str, ...] = ()
    required: tuple[str, ...] = ()  # rewards that the scorer gives, so the file may lack them
    needs_rewards: bool = True  # False where any response can be scored later
    may_be_run: bool = False  # it can be run, so the file may hold prompts alone
    is_run: bool = False  # and it will be
    one_system: bool = False
    void_scores: tuple[float, ...] = ()  # values that mark a failure, and are no scores
    signals: tuple[str, ...] = ()  # columns of cheap scores, each read if it is there
    trust_labels: bool = False  # a candidate's rewards are its own, however they look
    word_scores: WordScores = field(default_factory=dict)
    error_means: Meaning | None = None  # on a row that has a response and a score too

    def encoding_of(self, path: Path) -> str:
        return self.encodings.get(path.resolve(), UTF_8)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    except RecursionError:
        raise InputError(f"{path}: a value {limits.TOO_DEEP}") from None
    except MemoryError:
        raise InputError(f"{path}: does not fit in memory. Pass a random sample of its rows.") from None


def log_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else unpacked_name(path).stem


def read_log(path: Path, layout: Layout | None = None, scored: Log | None = None) -> Log:
    """Reads a scored log or, given that log as `scored`, a candidate, which may have no rewards."""
    layout = layout or Layout()
    named = layout.preferred | layout.columns
    sought = [*layout.rewards, *layout.required, *(scored.rewards if scored else ())]
    with reading(path):
        known = known_names([*named.values(), *sought])
        shards = read_shards(path, known, layout.encoding_of(path))
        format, records = formats.convert(
            shards, layout.format, known, named.get("response"), scored.format if scored else None
        )
        del shards
        if all(record.failure for record in records):
            raise InputError(f"read as {format}, no row can be used. At {records[0].place}: {records[0].failure}.")
        columns, choices = FileColumns([record for record in records if not record.failure]), list[str]()
        _refuse_a_sheet(columns, records, format)
        # A format that adds the prompt and response beside the file's own fields has made the choice.
        roles = _roles(columns, layout, [] if format in formats.INFERRED else choices)
        if wide := with_a_column_for_each_metric(records, columns, roles, sought):
            records, columns = wide, FileColumns([record for record in wide if not record.failure])
            roles = _roles(columns, layout, [])
        if "response" not in roles and layout.needs_rewards and not scored:
            raise columns.missing("response column", flag("response"))
        rewards = (
            _labels(columns, scored, layout.trust_labels) if scored else _rewards(columns, records, layout, choices)
        )
        is_an_answer = "response" in roles and "response" not in named and plain(roles["response"].name) == "answer"
        if layout.is_run and is_an_answer and not rewards:  # as in a data set of questions and answers
            del roles["response"]
        mark_absent_texts(records, columns, roles, list(rewards.values()), layout.may_be_run)
        is_alone = _is_the_only_response(columns, roles["response"], named.get("response"))
        details = {role: column for role in _ABOUT_THE_RESPONSE if is_alone and (column := columns.usual(role, []))}
        signals = {name: column for name in layout.signals if (column := columns.find(name))}
        if rewards and not scored:
            rewards = _apart_from_signals(rewards, signals, layout.needs_rewards)
        names = [getattr(columns.find(name), "name", name) for name in layout.required]
        names = names or list(rewards) or ([] if scored else ["reward"])
        synonyms = tuple(name for name in reward_synonyms(names) if not columns.find(name))
        guessed = {} if columns.find(named.get("response", "")) else {"response": roles["response"]}
        if rewards and not (scored or layout.rewards or layout.required or format == "trl"):
            guessed["reward"] = next(iter(rewards.values()))
        doubtful = tuple(role for role, column in guessed.items() if _may_be_the_reference(columns, role, column))
        lower_is_better = _directions(records)
        apply_marks(
            records, columns, roles | details, list(rewards.values()), layout.error_means, layout.word_scores, is_alone
        )
        parsed = parse_records(
            records,
            roles | details,
            rewards,
            signals,
            layout.void_scores,
            layout.word_scores,
            needs_score=layout.needs_rewards and not scored,
        )
        name_absent_texts(parsed, str(path), is_the_log=layout.may_be_run or not scored)
        refuse_second_chances(parsed.rows, [column.name for column in columns.all()])
    warnings = [Code.CHECK_READING.warning(f"in {path}, {choice}.") for choice in choices]
    for caveat, places in parsed.caveats.items():
        rows = f"{counted(len(places), 'row')} of {path} ({show_places(places)})"
        warnings.append(caveat.code.warning(f"in {rows}, {caveat.words}."))
    return Log(
        path=path,
        name=log_name(path),
        format=format,
        columns={role: column.name for role, column in roles.items()},
        rewards={name: rewards[name].name if name in rewards else name for name in names},
        synonyms=synonyms,
        rows=parsed.rows,
        left_out=without_retried_calls(parsed.rows, parsed.left_out),
        warnings=warnings,
        doubtful=doubtful,
        lower_is_better=lower_is_better,
        is_id_named=bool(columns.find(named["id"])) if "id" in named else False,
    )


def _refuse_a_sheet(columns: FileColumns, records: list[Record], format: str) -> None:
    """It mixes systems, so it is none of them."""
    if format == "flat" and (ids := columns.find("label_id")) and (columns.find("draws") or columns.find("source")):
        starts = ID_START, OLDER_PLAN_START, OLDER_DECIDE_START
        if any(str(dig(record.fields, *ids.path)).startswith(starts) for record in records):
            raise InputError(
                f"this is a sheet for raters, and no system's file. {ONE_RATING} See --sheet and --labels."
            )


def _may_be_the_reference(columns: FileColumns, role: str, column: Column) -> bool:
    """`answer` and `label` often are, and are refused beside a rival. `output` seldom is, and only beside one."""
    rivals = columns.rivals(role)
    if plain(column.name) not in ("answer", "label"):
        return bool(rivals) and plain(column.name) in ("output", "completion")
    if rivals:
        raise InputError(
            f"{show(column.name)} looks like the reference, since {show_all(rivals)} could be the {role} too. "
            f"Name the {role}'s column with {flag(role)}."
        )
    return True


def _directions(records: list[Record]) -> dict[str, bool]:
    """By most of the records, since a rounded score can lie on the wrong side of its threshold."""
    votes = Counter(vote for record in records for vote in record.lower_is_better)
    return {plain(name): votes[name, True] > votes[name, False] for name, _ in votes}


def _is_the_only_response(columns: FileColumns, response: Column, named: str | None) -> bool:
    """A column that the user names may be one of several responses, of which a row's calls or error describe one."""
    return not (named and columns.find(named)) or plain(response.name) in USUAL_NAMES["response"]


def _roles(columns: FileColumns, layout: Layout, choices: list[str]) -> dict[str, Column]:
    roles = {}
    for role in ROLES:
        if role == "system" and layout.one_system:
            continue
        name = layout.columns.get(role) or layout.preferred.get(role)
        column = columns.find(name) if name else None
        if not column and role in layout.columns:
            raise columns.missing(f"column {show(name)}", _ONLY_BY_FLAG.get(role) or flag(role))
        if not column and role not in _ONLY_BY_FLAG:
            column = columns.usual(role, choices)
        if column:
            roles[role] = column
    if "prompt" not in roles and "id" not in roles:
        raise columns.missing("prompt column", flag("prompt"))
    return roles


def _rewards(columns: FileColumns, records: list[Record], layout: Layout, choices: list[str]) -> dict[str, Column]:
    if layout.required:
        return {column.name: column for column in columns.present(layout.required)}
    for name in (named := layout.rewards):
        if not columns.find(name):
            raise columns.missing(f"column {show(name)}", flag("reward"))
    chosen = columns.present(named or dict.fromkeys(name for record in records for name in record.scores))
    if not chosen:
        usual = columns.usual("reward", choices)
        chosen = [usual] if usual else columns.starting_with("reward_") or columns.present(FEEDBACK_NAMES)[:1]
    if not chosen and layout.needs_rewards:
        raise columns.missing("reward column, and the first file must be the scored one", flag("reward"))
    if len(chosen) > limits.MAX_REWARDS:
        raise InputError(f"there are over {limits.MAX_REWARDS} rewards, which is the limit. Choose with --reward.")
    return {column.name: column for column in chosen}


def _apart_from_signals(rewards: dict[str, Column], signals: dict[str, Column], needs_one: bool) -> dict[str, Column]:
    kept = {name: column for name, column in rewards.items() if column not in signals.values()}
    if needs_one and not kept:
        raise InputError(f"{show_all(list(rewards))} is both the reward and a --signal. Name the reward with --reward.")
    return kept


def _labels(columns: FileColumns, scored: Log, is_trusted: bool) -> dict[str, Column]:
    found = {name: column for name in scored.rewards if (column := columns.find(name))}
    if found or not (others := columns.present(scored.synonyms)):
        return found
    (name,) = scored.rewards
    if len(others) > 1 and plain(others[0].name) != "reward":
        raise InputError(
            f"{show_all([column.name for column in others])} could each hold its rewards. "
            f"Call the right one {show(name)}, as the log does, or pass --ignore-labels."
        )
    if plain(others[0].name) == "label" and not is_trusted:
        raise InputError(
            f"{show(others[0].name)} may be the reference, or the score that the log calls {show(name)}. Pass "
            "--trust-labels if it is that score, and --ignore-labels if it is not."
        )
    return {name: others[0]}
