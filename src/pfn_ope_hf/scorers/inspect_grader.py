"""Inspect's own scorers, on the chosen samples of its logs."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from ..experiment.requests import Failure, Request, Score
from ..modeling.errors import InputError
from ..readers.formats.inspect_ai import sample_scores
from ..readers.origins import Origin, Origins
from ..readers.records import Void, show_all
from ..readers.scores import is_score, read_named_scores
from ..readers.text import to_id
from .timed import awaited

TESTED_WITH = "0.3.298"


class InspectGrader:
    """The first candidate's log names the scorers, and they grade every log with one model. Threads may share one."""

    def __init__(
        self, origins: Origins, scorer: str, model: str | None, rewards: Sequence[str], timeout: float
    ) -> None:
        self._origins, self._model, self._timeout = origins, model, timeout
        self._logs: dict[Path, tuple[Any, dict[tuple[str, str], Any]]] = {}
        self._lock = threading.Lock()
        try:
            installed = version("inspect-ai")
            # Only private functions rebuild the scorers that a log names, and read a response's choices.
            from inspect_ai._eval.score import named_scorers_from_log_header, resolve_scorers

            marking = _marking_choices()
        except PackageNotFoundError:
            raise InputError('--inspect needs Inspect: pip install ".[inspect]" in a clone.') from None
        except ImportError:
            raise InputError(f"--inspect does not work with inspect-ai {installed}. Install {TESTED_WITH}.") from None
        if not (first := origins.first):
            raise InputError("--inspect grades Inspect's own logs. Give the .eval or .json file of each run.")
        header = self._log(_file(first))[0]
        for own in (one.options for one in header.eval.scorers or () if model and (one.options or {}).get("model")):
            own["model"] = model
        try:
            scorers = resolve_scorers(header, scorer or None)
        except Exception as error:
            raise InputError(
                f"{first.path}: Inspect cannot make its scorers ({error}). Run this where the task was run, or name "
                "one: --inspect FILE.py@NAME."
            ) from None
        if not scorers:
            raise InputError(f"{first.path} names no scorer. Name one: --inspect NAME, or --inspect FILE.py@NAME.")
        named = [] if scorer else header.eval.scorers or []
        if len(named) > 1 and list(rewards) == ["reward"]:
            names = show_all([one.name for one in named])
            raise InputError(f"{first.path} has the scorers {names}. Say what each must do, with --require.")
        own = scorers if scorer else named_scorers_from_log_header(header, scorers)
        first_step = marking(any(step.params.get("multiple_correct") for step in header.plan.steps))
        self._scorers = {"marked_choices": first_step} | own if isinstance(own, dict) else [first_step, *own]
        # One grader for all logs: the user's, or else the one in a role, or else the baseline's model.
        self._default = header
        with suppress(InputError):  # a log of another tool
            self._default = self._log(_file(origins.of_the_baseline or first))[0]
        self._roles = (self._default.eval.model_roles or {}) | (header.eval.model_roles or {})
        code = Path(scorer.partition("@")[0])
        identity: list[Any] = [[(one.name, one.options) for one in named], model, code.is_file() and code.read_bytes()]
        if not model and any("model_graded" in name for name in (scorer, *(one.name for one in named))):
            identity.append(self._roles or self._default.eval.model)
        digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:12]
        self.name = f"Inspect's {scorer or ', '.join(one.name for one in named)} {digest}"

    def __call__(self, request: Request) -> Score | Failure:
        from inspect_ai import score_async

        try:
            with self._lock:
                (header, sample), options = self._sample(self._origins.of(request.cell)), self._options
            cut = header.model_copy(update={"samples": [sample]})
            (graded,) = awaited(score_async(cut, self._scorers, **options), self._timeout).samples
            given = dict(sample_scores(graded.model_dump(include={"scores"})))
            scores = read_named_scores({name: value for name, value in given.items() if is_score(value)})
        except Exception as error:
            return Failure.quoting("Inspect raised", error, [request])
        if not scores:
            return Failure(
                next((value.reason for value in given.values() if isinstance(value, Void)), "it gave no score")
            )
        return Score(scores)

    @cached_property
    def _options(self) -> dict[str, Any]:
        """Of `score_async`. The task's metrics are left out, since some cannot be computed from one sample."""
        from inspect_ai.model import get_model
        from inspect_ai.model._model_config import model_roles_config_to_model_roles
        from inspect_ai.scorer import metric

        def no_metric() -> Any:
            return lambda scores: 0.0

        if self._model:
            model, roles = get_model(self._model), dict.fromkeys([*self._roles, "grader"], self._model)
        else:
            spec, plan = self._default.eval, self._default.plan
            config = spec.model_generate_config.merge(plan.config)
            model = get_model(spec.model, config=config, base_url=spec.model_base_url, **spec.model_args)
            roles = model_roles_config_to_model_roles(self._roles)
        shared = {"metrics": [metric(no_metric)()], "action": "overwrite", "display": "none"}
        return {"model": model, "model_roles": roles} | shared

    def _sample(self, origin: Origin | None) -> tuple[Any, Any]:
        """With its log's header, less the log's own graders and its reducers."""
        if not origin:
            raise LookupError("this response is in no Inspect log")
        header, samples = self._log(_file(origin))
        config = header.eval.config.model_copy(update={"epochs_reducer": []})
        spec = header.eval.model_copy(update={"model_roles": None, "config": config})
        return header.model_copy(update={"eval": spec}), samples[origin.id, origin.place.rpartition("epoch ")[2]]

    def _log(self, path: Path) -> tuple[Any, dict[tuple[str, str], Any]]:
        """Its header, and its samples by id and epoch."""
        from inspect_ai.log import read_eval_log

        if path not in self._logs:
            try:
                log = read_eval_log(str(path))
            except Exception as error:
                raise InputError(
                    f"{path} is no log that Inspect opens ({type(error).__name__}). Give its .eval or .json file."
                ) from None
            samples = {(to_id(sample.id), str(sample.epoch)): sample for sample in log.samples or ()}
            self._logs[path] = log.model_copy(update={"samples": None, "results": None, "reductions": None}), samples
        return self._logs[path]


def _file(origin: Origin) -> Path:
    """In a folder, a place starts with its file's name."""
    return origin.path / origin.place.partition(": sample ")[0] if origin.path.is_dir() else origin.path


def _marking_choices() -> Callable[[bool], Any]:
    """A scorer that gives no score, and marks the options that a response chose, as `multiple_choice` does in a run.

    A log does not keep those marks, and without them `choice` finds every response wrong.
    """
    from inspect_ai.scorer import scorer
    from inspect_ai.solver._multiple_choice import parse_answers, set_choices_based_on_generated_response

    def marked_choices(multiple_correct: bool) -> Any:
        async def mark(state: Any, target: Any) -> None:
            if state.choices and (answers := parse_answers(state, multiple_correct)):
                set_choices_based_on_generated_response(state, answers)

        return mark

    return scorer(metrics=[])(marked_choices)
