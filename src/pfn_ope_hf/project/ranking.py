"""A ranking of a project's systems. Its labels and runs stay in the project, and count in later decisions."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..estimator import Estimator
from ..experiment.label_log import LabelLog
from ..experiment.question import Question
from ..experiment.ranking import RankingExperiment, on_shared_prompts
from ..modeling.errors import InputError
from ..readers.sweep import as_a_sweep, sweep_warnings
from ..readers.tables import Options
from .contents import Contents
from .journal import Journal
from .logs import project_logs
from .preparing import labels_file, project_runs, project_table, scorer_identity, with_what_is_kept
from .runs import add_runnable
from .trust import Trust


def ranking_in(
    journal: Journal,
    estimator: Estimator,
    names: Sequence[str],
    question: Question,
    options: Options,
    scorer: str,
    versions: Mapping[str, str],
) -> tuple[RankingExperiment, list[str]]:
    """With the warnings. `versions` has each system that can be run."""
    add_runnable(journal, versions, names)
    contents = Contents(journal)
    if len(set(names)) < max(len(names), 2):
        raise InputError("Name two or more systems to rank, each once.")
    for name in names:
        contents.check_known(name)
    identity = ["rank", sorted(names), question.rewards, question.seed, scorer_identity(scorer)]
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()
    file, question = f"{digest[:16]}.jsonl", replace(question, seed=int(digest[:8], 16))
    options = replace(with_what_is_kept(contents, options), random_subset=True)
    trust = Trust(contents, question.rewards, scorer, [file])
    runs = project_runs(journal, contents, question, versions, file)
    others, repeats = [name for name in names if name != contents.baseline], dict.fromkeys(versions, question.repeats)
    logs, warnings = project_logs(contents, contents.baseline, others, options, trust, runs.of_other_files, repeats)
    logs = as_a_sweep(logs, is_first_ranked=contents.baseline in names)
    table, unshared = on_shared_prompts(project_table(contents, logs, options))
    log = LabelLog(labels_file(journal, file), question.rewards, scorer, journal.mode)
    experiment = RankingExperiment(table, question, estimator.network, log, trust.doubted(), options.void_scores, runs)
    return experiment, [*warnings, *sweep_warnings(logs), *unshared]
