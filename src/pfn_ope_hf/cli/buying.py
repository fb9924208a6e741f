"""What `decide` and `rank` share: both buy runs and labels, for systems in files or in a project."""

import argparse
import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..amounts import counted
from ..modeling.errors import InputError
from ..project.changes import only_reward
from ..project.contents import Contents
from ..project.journal import Journal
from ..readers.columns import plain
from ..readers.log import Log, log_name, read_log
from ..readers.origins import origins_of
from ..readers.records import show_all
from ..readers.sources import Sources
from ..report.wording import one_line
from ..storage.atomic import mode_like
from ..storage.runs import runs_beside
from ..table.cases import Case
from ..table.identity import has_text
from . import options, output, project, scorer, systems

if TYPE_CHECKING:
    from ..estimator import Estimator
    from ..experiment.loop import AnyLoop
    from ..experiment.question import Question
    from ..readers.tables import Options
    from ..systems.runner import Runner
    from ..systems.system import Runnable
    from ..table.table import Table

WAITING_FOR_RATERS = 4
NAME_THE_SCORER = "name the scorer, as with --scorer, --judge, --serve, --sheet or --inspect."
_NOT_WITH_A_PROJECT = (
    "history",
    "history_system",
    "logged_system",
    "candidate_system",
    "labels",
    "labels_file",
    "ignore_labels",
)

Runnables = dict[str, "Runnable"]
OneLoop = TypeVar("OneLoop", bound="AnyLoop")


class Files(NamedTuple):
    """What a command has read, and the systems that it can run."""

    logs: Sequence[Log]
    table: "Table"
    options: "Options"
    runnable: Runnables


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the labels").add_argument
    budget = "the most responses to run or score (default: as many as it takes)"
    add("--budget", type=options.count, metavar="N", help=budget)
    add("--spend-all", action="store_true", help="do not stop when the question is answered")
    add("--round-size", type=options.count, metavar="N", help="labels in a round (default: few, but more on a sheet)")
    add("--labels-file", type=Path, metavar="FILE", help="keeps every label (default: a file beside the first)")
    add("--seed", type=options.seed, default=0, help="of the draws (default: 0)")
    add("--no-recheck", action="store_true", help="trust the known rewards, for a scorer that cannot score the log")


def check(arguments: argparse.Namespace, other_outputs: Sequence[Path | None] = ()) -> None:
    scorer.check(arguments)
    if arguments.repeats > 1 and not (arguments.runs or vars(arguments).get("run_baseline")):
        raise InputError("--repeats is for a system that --run names. Give a file a row for each repeat.")
    if arguments.project and (given := [name for name in _NOT_WITH_A_PROJECT if vars(arguments).get(name)]):
        raise InputError(f"a project keeps its own history and labels. Leave out --{given[0].replace('_', '-')}.")
    if arguments.labels_file:
        options.check_output(arguments.labels_file)
    outputs = *arguments.sheets, arguments.labels_file, arguments.report, *other_outputs
    written = [path.resolve() for path in outputs if path]
    if len(set(written)) < len(written):
        raise InputError("--sheet, --labels-file, --report, --summary and --junit each need a file of their own.")
    if arguments.labels_file and arguments.labels_file.resolve() in map(Path.resolve, arguments.history):
        raise InputError("--labels-file grows during the run, so it cannot be the --history too. Name a new one.")
    output.check(arguments)


def open_systems(
    arguments: argparse.Namespace,
    by_system: dict[str, systems.Settings],
    cases: list[Case],
    folder: Path,
    rewards: list[str],
) -> Runnables:
    options.import_torch_and_transformers()
    from ..systems.harness import Context

    with output.printing_aside():
        return systems.open_systems(arguments, by_system, cases, Context(folder, rewards, scorer.is_named(arguments)))


def with_systems(
    arguments: argparse.Namespace, sources: Sources, by_system: dict[str, systems.Settings], is_first_run: bool
) -> tuple[Sources, Runnables]:
    """The first file may then hold prompts alone."""
    if not by_system:
        return sources, {}
    sources = replace(
        sources, logged_layout=replace(sources.logged_layout, may_be_run=is_first_run, is_run=is_first_run)
    )
    file, folder = read_log(sources.logged, sources.logged_layout), sources.logged.resolve().parent
    runnable = open_systems(arguments, by_system, [row.case for row in file.rows], folder, list(file.rewards))
    return replace(sources, versions=versions_of(runnable), repeats=arguments.repeats), runnable


def versions_of(runnable: Runnables) -> dict[str, str]:
    return {name: system.version for name, system in runnable.items()}


def rewards_of(arguments: argparse.Namespace, first: Log) -> list[str]:
    if len(rewards := list(first.rewards)) > 1 and not vars(arguments).get("require"):
        see = ", or see --require" if "require" in arguments else ""
        raise InputError(f"there are the rewards {show_all(rewards)}. Choose one with --reward{see}.")
    return rewards


def check_for_a_scorer(arguments: argparse.Namespace, lacks_texts: bool) -> None:
    """It may be left out only where responses without texts are compared, which come with their rewards."""
    if not (scorer.is_named(arguments) or vars(arguments).get("dry_run") or lacks_texts):
        raise InputError(NAME_THE_SCORER)


@contextmanager
def experiment_on_files(
    kind: "type[OneLoop]",
    arguments: argparse.Namespace,
    files: "Files",
    question: "Question",
    estimator: "Estimator",
) -> Iterator[tuple["OneLoop", "Runner"]]:
    """With what answers it. Its labels file is locked meanwhile, and whatever is printed goes to stderr."""
    from ..experiment.label_log import LabelLog
    from ..experiment.runs import Runs
    from ..systems.runner import Runner

    (logs, table, read, runnable), mode = files, options.file_mode(arguments)
    cases = [table.cell(row, one).case for one in table.candidates for row in table.in_order(table.answered(one))]
    ranges = {name: read.ranges[name] for name in question.rewards}
    with output.printing_aside():
        named = scorer.open_scorer(arguments, ranges, cases, origins_of(logs), mode)
        path = arguments.labels_file or _beside_the_log(arguments.logged, list(read.rewards), named.identity)
        log, runner = LabelLog(path, question.rewards, named.name, mode), Runner(runnable, named.scorer)
        with log.locked(), runner:
            runs = Runs(question, runnable.keys(), runs_file(arguments), mode)
            yield kind(table, runner.paced(question), estimator.network, log, (), read.void_scores, runs), runner


def runs_file(arguments: argparse.Namespace) -> Path:
    """By default, every scorer's decisions share one."""
    if arguments.labels_file:
        return runs_beside(arguments.labels_file)
    return Path(arguments.logged.resolve().with_name(f"{log_name(arguments.logged)}.runs.jsonl"))


def _beside_the_log(log: Path, rewards: list[str], scorer_identity: str) -> Path:
    """Each scorer has a labels file of its own by default."""
    digest = hashlib.sha256("\0".join([*sorted(rewards), scorer_identity]).encode(errors="replace")).hexdigest()
    return log.resolve().with_name(f"{log_name(log)}.labels-{digest[:8]}.jsonl")


class InAProject:
    """The systems that a command names, with any files among them added. `names` have those of `--run` too."""

    def __init__(self, arguments: argparse.Namespace, journal: Journal, ranks: bool = False) -> None:
        self._arguments, names = arguments, _added(arguments, journal)
        self._contents = contents = Contents(journal)
        self._by_system = systems.settings_by_system(arguments, contents.baseline)
        to_run = (name for name in self._by_system if ranks or name not in contents.former_baselines)
        self.names = list(dict.fromkeys([*names, *to_run]))
        if ranks and not self.names:
            self.names = list(contents.additions)
        self._added = [name for name in self.names if name in contents.additions or name not in self._by_system]
        self._rows = [one.row for name in (contents.baseline, *self._added) for one in contents.responses(name).rows]
        check_for_a_scorer(arguments, bool(self._by_system) or not all(has_text(one.response) for one in self._rows))
        if len(arguments.reward) > 1:
            raise InputError("several rewards each need a requirement. Give them to `decide` with --require.")
        required = [name for name, _ in vars(arguments).get("require", ())]
        self.rewards = required or arguments.reward or [only_reward(contents)]

    def open_systems(self, question: "Question") -> Runnables:
        cases = [row.case for row in self._rows]
        return open_systems(self._arguments, self._by_system, cases, self._contents.folder, question.rewards)

    def open_scorer(self, read: "Options") -> scorer.NamedScorer:
        contents = self._contents
        ranges = {name: read.ranges[name] or contents.ranges.get(plain(name)) for name in self.rewards}
        mode = mode_like(path for name in (contents.baseline, *self._added) for path in contents.files(name))
        return scorer.open_scorer(
            self._arguments, ranges, [row.case for row in self._rows], contents.origins(self._added), mode
        )


def _added(arguments: argparse.Namespace, journal: Journal) -> list[str]:
    sources, names = options.sources(arguments), []
    layout = replace(sources.candidate_layout, format=arguments.candidate_format or arguments.format, signals=())
    for given in filter(None, (arguments.logged, *arguments.candidates)):
        known = [name for name in Contents(journal).additions if Path(name) == given]  # as argparse has spelled it
        if known or not given.exists():
            names += known[:1] if known and str(given) not in known else [str(given)]
        else:
            names += project.add_files(journal, [given], None, layout, sources.join_on)
    return names


def table_options(arguments: argparse.Namespace, rewards: list[str]) -> "Options":
    counts_failures = arguments.failed_calls == "worst"
    return options.table_options(
        arguments, rewards, counts_failures=counts_failures, add_signals=scorer.signal_adder(arguments)
    )


def question(
    arguments: argparse.Namespace,
    estimator: "Estimator",
    reward: str,
    require: Mapping[str, str | float] | None = None,
    margin: float = 0.0,
) -> "Question":
    from ..experiment.question import Prices

    a, pairwise = arguments, vars(arguments).get("pairwise", False)
    return replace(
        estimator.question(require, margin, a.level, a.seed, a.budget, a.scope, reward, pairwise),
        repeats=a.repeats,
        prices=Prices(a.run_cost, a.label_cost, a.max_cost, bool(a.judge_price)),
        stop_early=not a.spend_all,
        round_size=a.round_size,
        recheck=not a.no_recheck,
    )


def account_for(experiment: "AnyLoop", fault: str, has_labels: bool) -> None:
    """Raises if there is no result to give, and else says where the labels and the runs are."""
    if fault:
        raise InputError(f"{fault}.")
    if (failures := experiment.failures) and not (has_labels or experiment.waiting or experiment.unscored_runs):
        raise InputError(f"the scorer failed on all {len(failures):,} of its calls: {failures[0]}.")
    if saved := len(experiment.log.rewards):
        reused = f"; this run reused {experiment.reused:,}" if experiment.reused else ""
        print(one_line(f"{experiment.log.path} holds {counted(saved, 'label')}{reused}."), file=sys.stderr)
    if experiment.runs.path:
        print(one_line(f"The runs are in {experiment.runs.path}; {experiment.runs.made:,} are new."), file=sys.stderr)
