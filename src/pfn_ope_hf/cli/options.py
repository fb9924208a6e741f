"""The options that several commands share, and what they turn into."""

import argparse
import gc
import importlib
import io
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..modeling.errors import InputError
from ..readers.columns import plain
from ..readers.formats import FORMATS
from ..readers.log import Layout
from ..readers.marks import Meaning
from ..readers.records import show, show_all
from ..readers.scores import WordScores, is_number, word_key
from ..readers.sources import Sources
from ..storage.atomic import mode_like

if TYPE_CHECKING:
    from ..estimator import Estimator
    from ..readers.tables import Options

Subparsers: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

_ROLES = ("prompt", "response", "id", "system", "judge")
_CANDIDATE_ROLES = ("prompt", "response", "id")
_SCOPE_HELP = "the mean over all prompts like these (default), or what scoring these very responses would give"


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add_first_group(parser, "the files", needs_a_file=True)
    add_reading_options(parser)


def add_first_group(parser: argparse.ArgumentParser, title: str, needs_a_file: bool) -> "argparse._ArgumentGroup":
    (group := parser.add_argument_group(title)).add_argument(
        "logged",
        type=Path,
        nargs=None if needs_a_file else "?",
        metavar="LOGGED",
        help="prompts, responses and their rewards: a file, or a folder of shards",
    )
    group.add_argument(
        "candidates",
        type=Path,
        nargs="*",
        default=[],
        metavar="CANDIDATE",
        help="a candidate's responses to those prompts, perhaps a few with rewards (default: LOGGED's other systems)",
    )
    return group


def add_reading_options(parser: argparse.ArgumentParser, has_a_baseline: bool = True) -> None:
    add = parser.add_argument_group("what to read").add_argument
    add("--history", nargs="+", action="extend", default=[], type=Path, metavar="FILE", help="past systems, scored")
    add("--history-system", action="append", default=[], metavar="NAME", help="a past system in a file of several")
    add("--signal", action="append", default=[], metavar="COLUMN", help="a cheap score on both sides; may be repeated")
    add("--reward", action="append", default=[], metavar="COLUMN", help="the reward's column; repeat for several")
    add("--cluster", metavar="COLUMN", help="of LOGGED: groups of prompts that are alike, such as templates")
    if has_a_baseline:
        add("--logged-system", metavar="NAME", help="the logged system, where LOGGED holds several")
    add("--candidate-system", action="append", default=[], metavar="NAME", help="only this system; may be repeated")
    add("--one-system", action="store_true", help="read each file as one policy, whatever its column of systems says")
    add("--labels", action="append", default=[], type=Path, metavar="FILE", help="a file from `plan`, filled in")
    add("--ignore-labels", action="store_true", help="do not use the rewards in the candidates' own files")
    add("--trust-labels", action="store_true", help="use them even if they look like a reference or a copy")
    add(
        "--void-score", action="append", default=[], type=finite, metavar="N", help="a value that marks a failed grader"
    )
    add_score_of_option(add)
    add("--join-on", choices=["id", "prompt"], help="default: the id where both files have one, else the prompt")
    add = parser.add_argument_group("how to read it", "A COLUMN may be a dotted path: outputs.answer.").add_argument
    add("--format", choices=FORMATS, metavar="NAME", help=f"of LOGGED: {', '.join(FORMATS)} (default: by content)")
    add("--candidate-format", choices=FORMATS, metavar="NAME", help="the same for the candidates")
    add_column_options(add, "in LOGGED, and in each candidate that has it")
    for role in _CANDIDATE_ROLES:
        add(f"--candidate-{role}-column", metavar="COLUMN", help="in the candidates")


def add_column_options(add: Callable[..., object], where: str) -> None:
    add("--encoding", type=_encoding, metavar="NAME", help="of the first file alone (default: UTF-8)")
    add("--encoding-of", nargs=2, action="append", default=[], metavar=("FILE", "NAME"), help="of any other file")
    means = "what an error beside a row's response and lowest score says has failed"
    add("--error-means", type=Meaning, choices=list(Meaning), help=means)
    for role in _ROLES:
        add(f"--{role}-column", metavar="COLUMN", help=where)


def encodings(arguments: argparse.Namespace, first: Path | None) -> dict[Path, str]:
    """By resolved path. Any bytes read as cp1252, so one name for all files would garble those in UTF-8."""
    try:
        named = {Path(file).resolve(): _encoding(name) for file, name in arguments.encoding_of}
    except argparse.ArgumentTypeError as error:
        raise InputError(f"--encoding-of: {error}. Give the file first.") from None
    return ({first.resolve(): arguments.encoding} if arguments.encoding and first else {}) | named


def encoding_of(arguments: argparse.Namespace, path: Path) -> str:
    return Layout(encodings=encodings(arguments, arguments.logged)).encoding_of(path)


def add_score_of_option(add: Callable[..., object]) -> None:
    words = 'the score of a grade in words, as in "Partly right" 0.5; repeat for each'
    add("--score-of", nargs=2, action="append", default=[], metavar=("WORDS", "N"), help=words)


def word_scores(arguments: argparse.Namespace) -> WordScores:
    scores: dict[str, float] = {}
    for words, number in arguments.score_of:
        if is_number(words) or not word_key(words):
            raise InputError(f"--score-of: {show(words)} is not a grade in words. Give the words, then their score.")
        try:
            score = finite(number)
        except argparse.ArgumentTypeError as error:
            raise InputError(f"--score-of {show(words)}: {error}. Put several words in quotes.") from None
        if scores.setdefault(word_key(words), score) != score:
            raise InputError(f"--score-of gives {show(words)} two scores. Keep one.")
    return scores


def named_columns(arguments: argparse.Namespace) -> dict[str, str]:
    return {role: name for role in _ROLES if (name := vars(arguments)[f"{role}_column"])}


def sources(arguments: argparse.Namespace, needs_rewards: bool = True) -> Sources:
    given = vars(arguments)
    shared = named_columns(arguments)
    own = {role: name for role in _CANDIDATE_ROLES if (name := given[f"candidate_{role}_column"])}
    groups = {role: given[flag] for role, flag in (("segment", "by"), ("cluster", "cluster")) if given.get(flag)}
    signals = tuple(name for name in dict.fromkeys(arguments.signal) if plain(name) != "judge_score")
    both = Layout(
        encodings=encodings(arguments, arguments.logged),
        error_means=arguments.error_means,
        one_system=arguments.one_system,
        void_scores=tuple(arguments.void_score),
        signals=signals,
        word_scores=word_scores(arguments),
    )
    # With no candidate file, the candidates are read from LOGGED.
    candidate_format = arguments.candidate_format or (None if arguments.candidates else arguments.format)
    return Sources(
        logged=arguments.logged,
        candidates=arguments.candidates,
        logged_layout=replace(
            both,
            format=arguments.format,
            columns=shared | groups,
            rewards=tuple(arguments.reward),
            required=tuple(name for name, _ in given.get("require", ())),
            needs_rewards=needs_rewards,
        ),
        candidate_layout=replace(
            both, format=candidate_format, columns=own, preferred=shared, trust_labels=arguments.trust_labels
        ),
        logged_system=given.get("logged_system"),
        candidate_systems=arguments.candidate_system,
        join_on=arguments.join_on,
        labels=arguments.labels,
        ignore_labels=arguments.ignore_labels,
        history=arguments.history,
        history_systems=arguments.history_system,
    )


def add_range_option(add: Callable[..., object]) -> None:
    add("--reward-range", type=finite, nargs=2, metavar=("LOW", "HIGH"), help="the lowest and highest possible reward")


def add_reward_options(parser: argparse.ArgumentParser, has_the_range: bool = True) -> None:
    add = parser.add_argument_group("rewards and intervals").add_argument
    add("--level", type=_level, default=0.9, help="of the intervals (default: 0.9)")
    if has_the_range:
        add_range_option(add)
    add("--scope", choices=["population", "prompts"], default="population", help=_SCOPE_HELP)
    add("--minimise", action="append", default=[], metavar="REWARD", help="lower is better for this reward")
    add("--maximise", action="append", default=[], metavar="REWARD", help="higher is better for this reward")
    add("--lower-is-better", action="store_true", help="for every reward that --maximise does not name")
    add("--range-of", nargs=3, action="append", default=[], metavar=("REWARD", "LOW", "HIGH"), help="one reward's own")


def add_require_option(add: Callable[..., object]) -> None:
    required = "REWARD must improve; REWARD=0.02 may lose that much; repeat for several"
    add("--require", action="append", default=[], type=_requirement, metavar="REWARD[=LOSS]", help=required)


def _requirement(text: str) -> tuple[str, str | float]:
    name, _, asked = text.rpartition("=") if "=" in text else (text, "", "better")
    if not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} names no reward; write it as quality, or as safe=0.02")
    return name.strip(), asked if plain(asked) in ("better", "no_worse") else margin(asked)


def add_failed_calls_option(add: Callable[..., object], default: str | None) -> None:
    usual = default or "worst in a gate, else ignore"
    words = f"a candidate's failed calls count as its worst reward, or are left out (default: {usual})"
    add("--failed-calls", choices=["worst", "ignore"], default=default, help=words)
    subset = "the candidates were run on a random part of the prompts, so the rest are no failed calls"
    add("--random-subset", action="store_true", help=subset)


def reward_range(arguments: argparse.Namespace) -> tuple[float, float] | None:
    return None if arguments.reward_range is None else _ordered("--reward-range", *arguments.reward_range)


def own_ranges(arguments: argparse.Namespace) -> dict[str, tuple[float, float]]:
    return {name: _ordered("--range-of", *ends) for name, ends in by_reward(arguments.range_of, "--range-of").items()}


def by_reward(entries: list[list[str]], flag: str) -> dict[str, list[float]]:
    """From the uses of a flag that takes a reward's name and then numbers."""
    try:
        return {plain(name): [finite(number) for number in numbers] for name, *numbers in entries}
    except argparse.ArgumentTypeError as error:
        raise InputError(f"{flag}: {error}. Give the reward's name first.") from None


def table_options(arguments: argparse.Namespace, rewards: list[str], **more: Any) -> "Options":
    from ..readers.tables import Options

    check_named_rewards(arguments, rewards)
    return Options(
        rewards,
        ranges={name: own_ranges(arguments).get(plain(name), reward_range(arguments)) for name in rewards},
        directions=stated_directions(arguments, rewards),
        random_subset=vars(arguments).get("random_subset", False),
        void_scores=arguments.void_score,
        signals=sources(arguments).logged_layout.signals,
        by=vars(arguments).get("by"),
        cluster=arguments.cluster,
        word_scores=word_scores(arguments),
        **more,
    )


def check_named_rewards(arguments: argparse.Namespace, rewards: list[str]) -> None:
    with_numbers = [*arguments.range_of, *vars(arguments).get("margin_of", [])]
    for name in [*arguments.minimise, *arguments.maximise, *(entry[0] for entry in with_numbers)]:
        if plain(name) not in map(plain, rewards):
            raise InputError(f"{show(name)} is not among the rewards, {show_all(rewards)}. Add --reward for it.")


def file_mode(arguments: argparse.Namespace) -> int:
    return mode_like([arguments.logged, *arguments.candidates, *arguments.history])


def stated_directions(arguments: argparse.Namespace, rewards: Sequence[str]) -> dict[str, bool]:
    """By a reward's plain name, whether lower is better."""
    higher = dict.fromkeys(map(plain, arguments.maximise), False)
    if both := [name for name in arguments.minimise if plain(name) in higher]:
        raise InputError(f"--minimise and --maximise both name {show(both[0])}. Keep one.")
    return dict.fromkeys(map(plain, rewards if arguments.lower_is_better else arguments.minimise), True) | higher


def _ordered(flag: str, low: float, high: float) -> tuple[float, float]:
    if low >= high:
        raise InputError(f"{flag} {low:g} {high:g}: give the lowest reward first, then a higher one.")
    return low, high


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add("--checkpoint", metavar="FOLDER_OR_ID", help="a folder or a Hub id (default: the bundled one)")
    add("--device", help="cpu, cuda or mps (default: the fastest that is present)")
    add("--no-cache", action="store_true", help="neither read nor write the disk cache of embeddings")


def import_torch_and_transformers() -> None:
    """Their objects last as long as the process. Searching them for garbage, now and at the exit, takes a second."""
    if "torch" in sys.modules:  # a program has called `main`, and the collector is that program's to set
        return
    gc.disable()
    try:
        importlib.import_module("..estimator", __package__)
    finally:
        gc.freeze()
        gc.enable()


def load_estimator(arguments: argparse.Namespace) -> "Estimator":
    from ..estimator import Estimator

    return Estimator.from_pretrained(
        arguments.checkpoint, device=arguments.device, cache=not arguments.no_cache, progress=sys.stderr.isatty()
    )


def check_output(path: Path) -> None:
    """Refuses a path that cannot be written before the work is done, not after."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {path.parent}. Create it first.")


def check_sheet(path: Path) -> None:
    check_output(path)
    if path.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"{path}: end the name in .csv, which spreadsheets open, or in .jsonl.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. What was there is unchanged.") from None


def finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number such as 0.05")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def margin(text: str) -> float:
    if finite(text) < 0:
        raise argparse.ArgumentTypeError(
            "it is the size of the loss that is tolerated, so give it without a minus sign"
        )
    return finite(text)


def _level(text: str) -> float:
    if not 0 < (level := finite(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1; for a 95% interval, write 0.95")
    return level


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding such as cp1252 or utf-16") from None
    return name
