"""The estimator that users call: a thin pipeline over the processor and the model."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError

from .labelling.arguments import check_calls, check_question, read_candidates
from .labelling.calls import function_scorer
from .labelling.decide import decide
from .labelling.decision import Decision
from .labelling.entry import Entry
from .labelling.ledger import IN_PYTHON, Ledger
from .labelling.limits import TIMEOUT
from .labelling.purchases import Purchases
from .labelling.rounds import Question
from .modeling.encoder import quiet_loading
from .modeling.errors import InputError
from .modeling.modeling_pfn_ope import PFNOPEModel
from .modeling.processing_pfn_ope import PFNOPEProcessor
from .modeling.table import Table
from .result.diagnostics import Terms
from .result.estimate import Estimate
from .result.reading import Reading, read
from .storage.cache import TextCache
from .storage.checkpoints import DEFAULT_CHECKPOINT, checkpoint_sha256, locate
from .storage.texts import TextStore
from .table.building import build_table
from .table.rows import Rows, read_rows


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
            signals: cheap scores on any scales, as `{name: (logged_scores, target_scores)}`.
            scope: "population" asks for the mean over the distribution that the prompts came from, and "prompts" for
                the mean that scoring these very responses would give.
            clusters: a name for each row, where prompts come in groups such as the variants of one template.
            fields: the rows' other columns, as a DataFrame or a dict. A reference, options or attachments among them
                tell apart cases with one prompt.
        """
        rows = read_rows(
            prompts,
            logged_responses,
            rewards,
            target_responses,
            target_rewards,
            prompt_ids,
            reward_range,
            logged_judge_scores,
            target_judge_scores,
            history=history,
            signals=signals,
            scope=scope,
            clusters=clusters,
            fields=fields,
        ).for_screening()
        self.check_level(level)
        return self.read([rows])[0].estimate(rows, level, Terms())

    def decide(
        self,
        prompts: Any,
        logged_responses: Any,
        rewards: Any,
        candidates: Mapping[str, Any],
        *,
        scorer: Callable[..., Any],
        budget: int,
        stop_early: bool = True,
        history: Any = None,
        scope: str = "population",
        margin: float = 0.0,
        level: float = 0.9,
        reward_range: tuple[float, float] | None = None,
        seed: int = 0,
        prompt_ids: Any = None,
        clusters: Any = None,
        signals: Any = None,
        labels_file: str | Path | None = None,
        fields: Any = None,
        random_subset: bool = False,
        recheck: bool = True,
        workers: int | None = None,
        timeout: float = TIMEOUT,
    ) -> Decision:
        """Buy the labels that tell most, in rounds, until each candidate's verdict and the best of them are settled.

        Args:
            candidates: `{name: responses}`. None stands for a failed call, which counts as the worst reward.
            scorer: `scorer(prompt, response)` gives the true reward. It is called at most `budget` times, may be
                async, and may take a third argument, `row`: the id, the system prompt and the row's `fields`.
            stop_early: False spends the whole budget, short of responses whose reward is known.
            margin: the loss that is tolerated. A candidate within it is "no worse".
            signals: cheap scores, as `{name: (logged_scores, {candidate: scores})}`.
            labels_file: keeps each label as it arrives, so that a second call only rechecks a few.
            random_subset: None in `candidates` stands for a prompt that was left out at random, and is no failure.
            recheck: False trusts the known rewards unchecked, for a scorer that cannot score the log.
            workers: calls at once; by default 8 of an async scorer, and 1 of a plain one, in the caller's thread.
            timeout: the seconds after which a call counts as failed.

        The other arguments are those of `estimate`.
        """
        check_question(scorer, budget, margin, seed)
        check_calls(workers, timeout)
        self.check_level(level)
        optional = {"prompt_ids": prompt_ids, "clusters": clusters, "reward_range": reward_range, "scope": scope}
        logged = prompts, logged_responses, rewards
        entries = read_candidates(*logged, candidates, history, signals, random_subset, optional | {"fields": fields})
        name = getattr(scorer, "__qualname__", type(scorer).__qualname__)
        ledger = Ledger(Path(labels_file) if labels_file else None, scorer=IN_PYTHON + name)
        calls = function_scorer(scorer, workers and int(workers), float(timeout))
        purchases = Purchases(calls, int(budget), ledger, entries[0].rows.reward_range)
        question = Question(float(level), float(margin), stop_early, None, recheck, calls.workers)
        return self.decide_entries(entries, purchases, question, seed)

    def decide_entries(self, entries: list[Entry], purchases: Purchases, question: Question, seed: int) -> Decision:
        """`decide` for the command line. It is not part of the public API."""
        return decide(entries, self.read, purchases, question, seed, self._store.progress)

    def read(self, all_rows: Sequence[Rows]) -> list[Reading]:
        """The network's part of an estimate, for each candidate. It is not part of the public API."""
        return read(self.model, self.processor, self._store.describe, all_rows)

    def check_level(self, level: float) -> None:
        highest = 1 - 1 / self.model.config.num_quantiles
        if not isinstance(level, float | np.floating) or not 0 < level <= highest + 1e-9:
            raise InputError(f"level is {level!r}. Pass a share above 0 and at most {highest:g}, such as 0.9.")

    def observe(self, *columns: Any, **named: Any) -> Table:
        """Check and embed the columns of `estimate`, for use with `pfn_ope_hf.baselines`."""
        return build_table(
            [read_rows(*columns, **named).for_screening()], self._store.describe, self.processor.cuts_boilerplate
        )
