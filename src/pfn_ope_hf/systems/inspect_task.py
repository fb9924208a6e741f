"""A system that is an Inspect task with a model. Inspect runs it and grades it, in the task's own sandbox."""

import copy
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..experiment.requests import Failure, Request
from ..experiment.run_outcomes import OUTAGE_ERRORS, Outage
from ..modeling.errors import InputError
from ..pools.llm import TokenPrices
from ..readers.text import prompt_key, to_id
from ..scorers.limits import WORKERS
from .harness import Context, Result, harness_system
from .system import Runnable
from .version import digest

RETRIES = 6  # of a model's request. By default Inspect tries a dead server until the sample's time is up.
_OUTAGE = re.compile("|".join([*sorted(OUTAGE_ERRORS), "RetryError", "AuthenticationError", "RateLimitError"]))


class InspectTask:
    def __init__(self, reference: str) -> None:
        """`reference` is as `inspect eval` takes it: a name, a file, or FILE.py@NAME."""
        try:
            from inspect_ai._eval.loader import load_tasks  # no public function loads a task without running it
        except ImportError:
            raise InputError('inspect= needs Inspect: pip install ".[inspect]" in a clone.') from None
        try:
            tasks = load_tasks([reference])
        except Exception as error:
            raise InputError(f"Inspect cannot load {reference} ({error!r}). Check it with `inspect eval`.") from None
        if len(tasks) != 1:
            raise InputError(f"{reference} names {len(tasks)} Inspect tasks. Name one, as FILE.py@NAME.")
        self.reference, self._task = reference, tasks[0]
        numbered = enumerate(self._task.dataset, 1)  # as Inspect numbers those without an id
        samples = (one.model_copy(update={"id": number if one.id is None else one.id}) for number, one in numbered)
        self._samples = {to_id(sample.id): sample for sample in samples}
        self._by_text = {prompt_key(one.input): one for one in self._samples.values() if isinstance(one.input, str)}

    @property
    def name(self) -> str:
        return re.sub(r"[^\w-]+", "-", self._task.name)

    def prompts(self) -> str:
        """The task's dataset, as the text of a file of prompts."""
        rows = (one.model_dump(mode="json", include={"id", "input", "target"}) for one in self._samples.values())
        lines = ({"prompt_id": row["id"], "prompt": row["input"], "target": row["target"]} for row in rows)
        return "".join(json.dumps(line) + "\n" for line in lines)

    def system(
        self,
        model: str,
        server: str | None,
        prices: TokenPrices | None,
        pace: tuple[int | None, float],
        context: Context,
    ) -> Runnable:
        """`pace` is the workers and the time limit of a sample."""
        workers, timeout = pace

        def program(requests: Sequence[Request], output: Path) -> Result:
            from inspect_ai import eval, task_with

            samples = [self._sample(request) for request in requests]
            task = task_with(copy.copy(self._task), dataset=samples, epochs=1)
            limits = {"max_samples": workers or WORKERS, "max_retries": RETRIES, "fail_on_error": False}
            limits |= {} if task.time_limit else {"time_limit": max(round(timeout), 1)}
            output.mkdir()
            try:
                (log,) = eval(
                    task, model, model_base_url=server, log_dir=str(output), log_buffer=1, display="none", **limits
                )
            except Exception as error:
                return Result(Failure.quoting("Inspect raised", error, requests).cause)
            shutil.copytree(output, "logs", dirs_exist_ok=True)  # where `inspect view` finds them
            cause = "" if log.status == "success" else Failure.quoting("Inspect stopped", log.error, requests).cause
            return Result(cause, {to_id(one.id): _beyond_its_row(one, prices, requests) for one in log.samples or ()})

        code = Path(self.reference.partition("@")[0])
        return harness_system(digest(self._task.name, code.is_file() and code.read_bytes(), model), program, context)

    def _sample(self, request: Request) -> Any:
        """Under the request's own id. The text leads where they disagree, since ids may be places in a shuffle."""
        case = request.cell.case
        sample = self._samples.get(case.id)
        if not (sample and isinstance(sample.input, str) and prompt_key(sample.input) == prompt_key(case.prompt)):
            sample = self._by_text.get(prompt_key(case.prompt), sample)
        if not sample:
            raise InputError(f"{self.reference} has no sample {(case.id or case.prompt)[:60]!r}. Give its own prompts.")
        return sample.model_copy(update={"id": case.id} if case.id not in ("", to_id(sample.id)) else {}, deep=True)


def _beyond_its_row(sample: Any, prices: TokenPrices | None, requests: Sequence[Request]) -> dict[str, Any] | Outage:
    if sample.error and _OUTAGE.search(sample.error.message):
        return Outage(Failure.quoting("a sample ended with", sample.error.message, requests).cause, is_lasting=True)
    usages = list((sample.model_usage or {}).values())
    if prices:
        written = sum(usage.output_tokens for usage in usages)
        read = sum(usage.total_tokens for usage in usages) - written
        return {"cost": prices.of({"prompt_tokens": read, "completion_tokens": written})}
    costs = [usage.total_cost for usage in usages if usage.total_cost is not None]
    return {"cost": sum(costs)} if costs else {}
