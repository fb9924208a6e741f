"""One decision of a project: what it starts from, where its labels go, and what is recorded of it."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..decide.forecast import Forecast
from ..decide.ledger import IN_PYTHON, Ledger
from ..decide.purchases import Purchases, Scorer
from ..decide.question import Question
from ..decide.run import Outcome
from ..estimator import Estimator
from ..modeling.errors import InputError
from ..readers.lookalikes import refuse_sentinels
from ..readers.records import show
from ..readers.study import Study, check_estimable
from ..storage.atomic import mode_like
from ..study.comparison import Comparison
from ..study.deciding import decide_study, forecast_study
from ..study.settings import StudySettings
from .contents import Contents
from .journal import LABELS, Journal
from .studies import Selection, project_study


@dataclass(frozen=True)
class Motion:
    """All that is asked, but for the scorer."""

    candidates: Sequence[str]
    question: Question
    settings: StudySettings
    selection: Selection
    budget: int | None


def decide_in(
    journal: Journal, estimator: Estimator, motion: Motion, scorer: Scorer, scorer_name: str
) -> tuple[Comparison, Purchases]:
    with journal.locked():
        contents = Contents(journal)
        file, question, study, settings = _prepare(contents, motion, scorer_name)
        with journal.writing():
            (journal.folder / LABELS).mkdir(exist_ok=True)
        mode = mode_like(path for name in (contents.baseline, *motion.candidates) for path in contents.files(name))
        ledger = Ledger(journal.folder / LABELS / file, question.rewards, scorer_name, mode)
        purchases = Purchases(scorer, motion.budget, ledger, void_scores=motion.selection.void_scores)
        comparison, outcome = decide_study(estimator, study, settings, purchases, question)
        assert comparison.decision
        # Labels of an earlier run are the project's own by now, and this run has not used them up.
        decision = (
            comparison.decision if scorer.is_by_people else replace(comparison.decision, labels_used=purchases.calls)
        )
        if not decision.fault:
            summary = {name: item for name, item in decision.to_dict().items() if name != "estimates"}
            summary["unscored"] = _unscored(study, purchases.wanted)
            journal.record(
                "decision",
                labels=file,
                decision=summary,
                stale=_stale(contents, outcome, file),
                checkpoint=estimator.checkpoint_sha256,
                lower_is_better=motion.settings.stated_directions,
            )
    return replace(comparison, decision=decision), purchases


def forecast_in(journal: Journal, estimator: Estimator, motion: Motion, scorer_name: str | None) -> Forecast:
    contents = Contents(journal)
    _, question, study, settings = _prepare(contents, motion, scorer_name)
    return forecast_study(estimator, study, settings, question, motion.budget, list(contents.additions))


def _prepare(contents: Contents, motion: Motion, scorer: str | None) -> tuple[str, Question, Study, StudySettings]:
    """The first is the name of the decision's labels file, which a second run of the same decision takes up."""
    baseline, question = contents.baseline, motion.question
    if not motion.candidates or len(set(motion.candidates)) < len(motion.candidates):
        raise InputError("Name each candidate once, and at least one.")
    for name in motion.candidates:
        contents.check_known(name)
        if name == baseline:
            raise InputError(f"{show(name)} is the baseline, so it is no candidate. Name another system.")
    identity = [baseline, sorted(motion.candidates), sorted(question.rewards), question.seed]
    digest = hashlib.sha256(
        ascii([*identity, IN_PYTHON if (scorer or "").startswith(IN_PYTHON) else scorer]).encode()
    ).hexdigest()
    file = f"{digest[:16]}.jsonl"
    study = project_study(contents, motion.candidates, motion.selection, scorer, file)
    settings = replace(motion.settings, stated_directions={**contents.directions, **motion.settings.stated_directions})
    ranges = {reward: settings.range_of(reward) for reward in question.rewards}
    if not contents.label_files():  # what the scorer has given is a score, however rare
        refuse_sentinels(study.logged, [join.candidate for join in study.joins], ranges)
    check_estimable(study, ranges, needs_rewards=False)
    # Its draws must not follow those of another decision, whose labels it takes as given.
    return file, replace(question, baseline=baseline, seed=int(digest[:8], 16)), study, settings


def _unscored(study: Study, rewards: Collection[str]) -> dict[str, int]:
    """By system, the responses that lacked a reward."""
    logs = study.logged, *(join.candidate for join in study.joins)
    return {log.name: sum(not row.rewards.keys() >= set(rewards) for row in log.rows) for log in logs}


def _stale(contents: Contents, outcome: Outcome, own_file: str) -> list[dict[str, object]]:
    """The files so far whose rewards, of these systems, the rechecks have found the scorer not to give."""
    found: list[dict[str, object]] = []
    for known in outcome.known:
        if systems := (list(contents.additions) if (named := known.set_aside()) is None else named):
            paths = [*contents.label_files(), *(path for name in systems for path in contents.files(name))]
            found.append(
                {"reward": known.reward, "systems": systems, "files": [p.name for p in paths if p.name != own_file]}
            )
    return found
