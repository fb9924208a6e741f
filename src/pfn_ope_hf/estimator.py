"""The estimator that users call: a thin pipeline over the processor and the model."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError

from .experiment.estimating import estimate
from .experiment.experiment import Experiment
from .experiment.forecast import forecast, with_backtest
from .experiment.label_log import LabelLog
from .experiment.predictor import Network
from .experiment.question import Prices, Question, read_requirements
from .experiment.ranking import RankingExperiment, on_shared_prompts
from .experiment.runs import Runs
from .modeling import table as embedded
from .modeling.errors import InputError
from .modeling.limits import MAX_CANDIDATES
from .modeling.modeling_pfn_ope import PFNOPEModel
from .modeling.processing_pfn_ope import PFNOPEProcessor
from .modeling.sentence_model import quiet_loading
from .results.decision import Decision
from .results.estimate import Estimate
from .results.forecast import Forecast
from .results.ranking import Ranking
from .scorers.adapters import as_scorer
from .scorers.calls import BatchScorer, scorer_name
from .scorers.local_model import LocalModel
from .scorers.pairwise import is_pairwise
from .scorers.signals import SignalScorer, with_signals
from .storage.cache import TextCache
from .storage.checkpoints import DEFAULT_CHECKPOINT, checkpoint_sha256, locate
from .storage.runs import runs_beside
from .storage.texts import TextStore
from .systems.function import function_systems
from .systems.runner import Runner
from .systems.version import version_of
from .table.columns import NOBODY, OnDemand, decision_table, estimate_table
from .table.embedding import with_evidence
from .table.identity import LOG_NAME, TOLD
from .table.table import Table


def _from_older(name: str) -> Callable[..., Any]:
    """A function of `older`, which is imported only once a checkpoint needs it."""
    return lambda *args, **kwargs: getattr(import_module(".older", __package__), name)(*args, **kwargs)


PFNOPEModel.open_older, PFNOPEProcessor.open_older = _from_older("open_model"), _from_older("open_processor")


class Estimator:
    def __init__(self, model: PFNOPEModel, processor: PFNOPEProcessor, store: TextStore, sha256: str) -> None:
        self.model, self.processor, self.checkpoint_sha256 = model, processor, sha256
        self._store = store

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str | Path | None = None,
        *,
        revision: str | None = None,
        device: str | None = None,
        cache: bool = True,
        progress: bool = False,
    ) -> Self:
        """Load the default checkpoint, a folder or a Hub id.

        `device` is where texts are embedded: by default CUDA or MPS when present. `cache` keeps embedded texts on
        disk, and `progress` shows a bar while embedding.
        """
        try:
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, ImportError):
            raise InputError(f"The device {device} is not available here. Leave it out, or pass cpu.") from None
        folder = locate(checkpoint or DEFAULT_CHECKPOINT, revision)
        try:
            with quiet_loading():
                model = PFNOPEModel.from_pretrained(folder)
            processor = PFNOPEProcessor.from_pretrained(folder)
        except (OSError, SafetensorError, RuntimeError, TypeError) as error:
            raise InputError(f"The checkpoint {folder} is damaged ({error}). Fetch or train it again.") from error
        if model.config.encoder != processor.encoder:
            raise InputError(
                f"The checkpoint {folder} was trained with the encoder {model.config.encoder}, but its processor names "
                f"{processor.encoder}. Restore its processor_config.json."
            )
        disk = TextCache() if cache else None
        store = TextStore(processor, device, disk, progress)
        return cls(model, processor, store, checkpoint_sha256(folder))

    def estimate(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        target_responses: Any,
        *,
        target_rewards: Any = None,
        prompt_ids: Any = None,
        reward_range: tuple[float, float] | None = None,
        level: float = 0.9,
        logged_judge_scores: Any = None,
        target_judge_scores: Any = None,
        history: Any = None,
        signals: Any = None,
        scope: str = "population",
        clusters: Any = None,
        fields: Any = None,
    ) -> Estimate:
        """Estimate the candidate's mean reward. Columns are lists, arrays or Series of one length.

        Args:
            prompts, logged_responses, target_responses: strings, or lists of chat messages.
            rewards: of the logged responses, higher being better; None or NaN where there is none.
            target_rewards: true rewards of a random few target responses; None or NaN for the rest.
            prompt_ids: rows with one id count as one unit. By default, rows with one prompt text do.
            reward_range: the lowest and highest possible reward. The answer stays inside it.
            level: of both intervals.
            logged_judge_scores, target_judge_scores: the same as `signals={"judge_score": (logged, target)}`.
            history: earlier candidates that the same scorer scored, as `{name: (responses, rewards)}`, with None or NaN
                for a gap. A third item, `{signal: scores}`, gives that system's cheap signals.
            signals: cheap scores on any scales, as `{name: (logged_scores, target_scores)}`. A scorer in place of
                the pair is called on every response, and cached.
            scope: "population" asks for the mean over the distribution that the prompts came from, and "prompts" for
                the mean that scoring these very responses would give.
            clusters: a name for each row, where prompts come in groups such as the variants of one template.
            fields: the rows' other columns, as a DataFrame or a dict. A reference, options or attachments among them
                tell apart cases with one prompt.
        """
        question = self.question(level=level, scope=scope)
        columns, scorers = _split_signals(signals)
        table = estimate_table(
            prompts,
            logged_responses,
            rewards,
            target_responses,
            target_rewards,
            prompt_ids=prompt_ids,
            reward_range=reward_range,
            logged_judge_scores=logged_judge_scores,
            target_judge_scores=target_judge_scores,
            history=history,
            signals=columns,
            clusters=clusters,
            fields=fields,
        )
        (found,) = estimate(self._with_signals(table, scorers), question, self.network)[0].values()
        return found

    def decide(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        candidates: Mapping[str, Any],
        *,
        scorer: Any = None,
        budget: int | None = None,
        require: Mapping[str, str | float] | None = None,
        margin: float = 0.0,
        level: float = 0.9,
        stop_early: bool = True,
        seed: int = 0,
        labels_file: str | Path | None = None,
        recheck: bool = True,
        workers: int | None = None,
        timeout: float | None = None,
        executor: Executor | None = None,
        scope: str = "population",
        **data: Any,
    ) -> Decision:
        """Reach the verdict that scoring every response would give, and buy only the runs and labels that it takes.

        Args:
            logged_responses: None gives the rewards alone. A function is the baseline, which runs what has no reward.
            rewards: of the logged responses, with any gaps, or None. For several, a DataFrame or a dict of columns.
            candidates: `{name: responses}`. None stands for a failed call, which counts as the worst reward. In
                place of the responses, `function(prompt)` or `function(prompt, row)` is run on the drawn prompts. It
                returns text, or a dict with any of `response`, `reward` and `cost`.
            scorer: `scorer(prompt, response)` gives the true reward, or a dict of them. It may be async, and may take
                a third argument, `row`: the id, the system prompt and the row's `fields`. A `BatchScorer`, a metric of
                DeepEval, autoevals or MLflow, or a dict of functions and metrics will also do. `Pairwise(function)`
                compares each response with the baseline's, and gives the reward "preference".
            budget: the most responses to score or run. Without it, the loop stops when the answer is settled.
            require: what must hold of each reward: `{"quality": "better", "safe": 0.02}`. A number is a tolerated loss.
            margin: that loss, for a single reward. A candidate within it is "no worse".
            stop_early: False spends the whole budget, short of responses whose reward is known.
            labels_file: keeps each label as it arrives, and each run beside it, so that none is paid for twice.
            recheck: False trusts the known rewards unchecked, for a scorer that cannot score the log.
            workers: calls at once; by default 8 of an async function, and 1 of a plain one, in the caller's thread.
            timeout: the seconds after which a call counts as failed; by default 300 of a score, and 3,600 of a run.
            executor: makes the runs, `workers` at a time, as on a cluster.

        `data` takes `history`, `prompt_ids`, `clusters`, `fields` and `reward_range` as `estimate` does, and:
            candidate_rewards: `{name: rewards}`, where some are known, such as a column of costs.
            signals: cheap scores, as `{name: (logged_scores, {candidate: scores})}` or as `{name: scorer}`.
            by: a segment's name for each row. No segment may be shown to be worse.
            minimise, maximise: the rewards that are better when lower, and when higher. Each required reward must be
                in one of them, unless its name can mean only one thing, as `cost` and `accuracy` do.
            random_subset: None in `candidates` stands for a prompt that was left out at random, and is no failure.
            repeats: the runs of each prompt that a full evaluation would make.
            run_cost, label_cost: prices, for calls that return no cost. The first may be a dict by system.
            max_cost: the cap on the decision's cost, which counts calls in flight.
        """
        systems = function_systems(_functions(logged_responses, candidates), workers, timeout, executor)
        calls = Runner(systems, None if scorer is None else as_scorer(scorer, workers, timeout))
        pace: dict[str, Any] = {"pairwise": is_pairwise(scorer), "stop_early": stop_early, "recheck": recheck}
        question = self.question(require, margin, level, seed, budget, scope, **pace)
        question, table = _read(self, question, prompts, logged_responses, rewards, candidates, **data)
        return self._result(Experiment, table, question, calls, scorer_name(scorer), labels_file)

    def rank(
        self,
        prompts: Any,
        systems: Mapping[str, Any],
        *,
        scorer: Any = None,
        budget: int | None = None,
        top: int | None = 1,
        rewards: Mapping[str, Any] | None = None,
        reward: str = "reward",
        level: float = 0.9,
        stop_early: bool = True,
        seed: int = 0,
        labels_file: str | Path | None = None,
        recheck: bool = True,
        workers: int | None = None,
        timeout: float | None = None,
        executor: Executor | None = None,
        scope: str = "population",
        **data: Any,
    ) -> Ranking:
        """Find the best of several systems, or their order, with no baseline. The rest is as in `decide`.

        Args:
            systems: `{name: responses}`, or a function in place of the responses, as the candidates of `decide`.
            top: how many of the best to find. None spends the labels on the whole order.
            rewards: `{name: rewards}`, where some are known.
            reward: its name, where the scorer returns a dict, or `minimise` names it.

        In `data`, `signals` is `{name: {system: scores}}` or `{name: scorer}`.
        """
        if not isinstance(systems, Mapping) or not 1 < len(systems) <= MAX_CANDIDATES:
            raise InputError(f'Pass 2 to {MAX_CANDIDATES} systems, as a dict such as {{"a": responses, "b": agent}}.')
        calls = ranking_calls(_functions(None, systems), scorer, workers, timeout, executor)
        question = self.question(None, 0, level, seed, budget, scope, reward, stop_early=stop_early, recheck=recheck)
        columns, scorers = _split_signals(data.pop("signals", None))
        data["signals"] = {name: (None, by_system) for name, by_system in (columns or {}).items()} | scorers
        question, table = _read(
            self, question.for_the_top(top), prompts, NOBODY, None, systems, candidate_rewards=rewards, **data
        )
        table, warnings = on_shared_prompts(table)
        ranking = self._result(RankingExperiment, table, question, calls, scorer_name(scorer), labels_file)
        return ranking.with_warnings(warnings)

    def experiment(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        candidates: Mapping[str, Any],
        *,
        budget: int | None = None,
        require: Mapping[str, str | float] | None = None,
        margin: float = 0.0,
        level: float = 0.9,
        stop_early: bool = True,
        seed: int = 0,
        labels_file: str | Path | None = None,
        recheck: bool = True,
        workers: int | None = None,
        offline: bool = False,
        pairwise: bool = False,
        scope: str = "population",
        **data: Any,
    ) -> Experiment:
        """The loop of `decide`, for a caller who gets runs and labels in their own way. It takes the same arguments.

        Args:
            workers: the least that a round asks for, where so many can be answered at once.
            offline: the program ends between rounds, and starts again on the same `labels_file`. Its saved labels are
                then not rechecked at each start.
            pairwise: it asks for comparisons, as `decide` does of a `Pairwise` scorer.
        """
        pace: dict[str, Any] = {
            "stop_early": stop_early,
            "recheck": recheck,
            "workers": 1 if workers is None else workers,
            "offline": offline,
            "pairwise": pairwise,
        }
        question = self.question(require, margin, level, seed, budget, scope, **pace)
        question, table = _read(self, question, prompts, logged_responses, rewards, candidates, **data)
        log = LabelLog(Path(labels_file) if labels_file else None, question.rewards, TOLD)
        runs = Runs(question, _functions(logged_responses, candidates).keys(), log.path and runs_beside(log.path))
        return Experiment(table, question, self.network, log, runs=runs)

    def forecast(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        candidates: Mapping[str, Any],
        *,
        budget: int | None = None,
        require: Mapping[str, str | float] | None = None,
        margin: float = 0.0,
        level: float = 0.9,
        seed: int = 0,
        scope: str = "population",
        pairwise: bool = False,
        **data: Any,
    ) -> Forecast:
        """What `decide` should cost with these arguments, and what it would have saved on the `history`."""
        question = self.question(require, margin, level, seed, budget, scope, pairwise=pairwise)
        question, table = _read(self, question, prompts, logged_responses, rewards, candidates, **data)
        runs = Runs(question, _functions(logged_responses, candidates).keys())
        found, order = forecast(table, question, self.network, runs=runs), list(map(str, data.get("history") or ()))
        return with_backtest(found, table, order, question, self.network)

    def observe(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        target_responses: Any,
        scope: str = "population",
        **data: Any,
    ) -> embedded.Table:
        """Check and embed the columns of `estimate`, for use with `pfn_ope_hf.baselines`."""
        table = estimate_table(prompts, logged_responses, rewards, target_responses, **data)
        (part,) = self.network.parts(table, "reward", {1: with_evidence(table, "reward", 1)})
        return replace(part.table, population=self.question(scope=scope).population)

    def question(
        self,
        require: Any = None,
        margin: Any = 0.0,
        level: Any = 0.9,
        seed: Any = 0,
        budget: Any = None,
        scope: str = "population",
        reward: str = "reward",
        pairwise: bool = False,
        **pace: Any,
    ) -> Question:
        """Checks these arguments of `decide`. From here on, nothing is part of the public API."""
        highest = 1 - 1 / self.model.config.num_quantiles
        if not isinstance(level, float | np.floating) or not 0 < level <= highest + 1e-9:
            raise InputError(f"level is {level!r}. Pass a share above 0 and at most {highest:g}, such as 0.9.")
        requirements = read_requirements(require, margin, reward, pairwise)
        return Question(requirements, float(level), scope, budget, seed, pairwise=pairwise, **pace)

    def _result(
        self,
        kind: type[Experiment | RankingExperiment],
        table: Table,
        question: Question,
        calls: Runner,
        scorer: str,
        labels_file: str | Path | None,
    ) -> Any:
        """Of an experiment that the `calls` answer to its end."""
        log = LabelLog(Path(labels_file) if labels_file else None, question.rewards, scorer)
        with log.locked():
            runs = Runs(question, calls.versions.keys(), log.path and runs_beside(log.path))
            experiment = kind(table, calls.paced(question), self.network, log, runs=runs)
            calls.answer(experiment, self.progress)
            return experiment.result()

    def signal_adder(self, scorers: Mapping[str, Any]) -> Callable[[Table], Table]:
        return partial(self._with_signals, scorers=scorers)

    def _with_signals(self, table: Table, scorers: Mapping[str, Any]) -> Table:
        """Only a plain function or a local model can be told from an edited one, so no other is cached."""
        for name, scorer in scorers.items():
            is_known = isinstance(scorer, LocalModel) or inspect.isfunction(scorer)
            version = scorer.name if isinstance(scorer, LocalModel) else version_of(scorer)
            signal = {str(name): SignalScorer(as_scorer(scorer, None, None), version)}
            table = with_signals(table, signal, is_known and self._store.is_on_disk, self.progress, warnings.warn)
        return table

    @property
    def network(self) -> Network:
        return Network(self.model, self.processor, self._store.describe)

    @property
    def progress(self) -> bool:
        return self._store.progress


def ranking_calls(
    functions: Mapping[str, Any], scorer: Any, workers: int | None, timeout: float | None, executor: Executor | None
) -> Runner:
    if is_pairwise(scorer):
        raise InputError("A ranking takes a score for each response. For comparisons with a baseline, use decide.")
    systems = function_systems(functions, workers, timeout, executor)
    return Runner(systems, None if scorer is None else as_scorer(scorer, workers, timeout))


def _functions(logged_responses: Any, candidates: Any) -> dict[str, Any]:
    """The systems that are run on demand, by name."""
    given = {LOG_NAME: logged_responses, **(candidates if isinstance(candidates, Mapping) else {})}
    return {name: system for name, system in given.items() if callable(system)}


def _split_signals(signals: Any) -> tuple[Any, dict[str, Any]]:
    """Those that are columns, and those that are scorers."""
    if not isinstance(signals, Mapping):
        return signals, {}
    scorers = {name: one for name, one in signals.items() if callable(one) or isinstance(one, BatchScorer)}
    return {name: one for name, one in signals.items() if name not in scorers}, scorers


def _read(
    estimator: Estimator,
    question: Question,
    prompts: Any,
    logged_responses: Any,
    rewards: Any,
    candidates: Any,
    repeats: int = 1,
    run_cost: Any = None,
    label_cost: Any = None,
    max_cost: Any = None,
    **data: Any,
) -> tuple[Question, Table]:
    question = replace(question, repeats=repeats, prices=Prices(run_cost, label_cost, max_cost))
    systems = function_systems(_functions(logged_responses, candidates))
    on_demand = {name: OnDemand(system.version) for name, system in systems.items()}
    if repeats > 1 and not systems:
        raise InputError("repeats is for a system that is run on demand. Give other systems a row for each repeat.")
    logged_responses = on_demand.pop(LOG_NAME, logged_responses)
    candidates = {**candidates, **on_demand} if on_demand else candidates
    columns, scorers = _split_signals(data.pop("signals", None))
    given = prompts, logged_responses, rewards, candidates
    names = sorted(question.rewards, key=question.is_preference)  # a plain column of rewards is the first one's
    table = decision_table(names, *given, signals=columns, repeats=repeats, **data)
    return question, estimator.signal_adder(scorers)(table)
