"""The estimator that users call: a thin pipeline over the processor and the model."""

import hashlib
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError

from .cache import TextCache
from .diagnostics import Terms, diagnose, response_profile
from .estimate import Estimate
from .modeling.encoder import Encoder, quiet_loading
from .modeling.errors import InputError
from .modeling.modeling_pfn_ope import PFNOPEModel
from .modeling.observation import Observation
from .modeling.posterior import central_interval
from .modeling.processing_pfn_ope import PFNOPEProcessor
from .modeling.rows import Rows, read_rows
from .store import TextStore

DEFAULT_CHECKPOINT = str(Path(__file__).parent / "checkpoint")
SHIPPED = {  # the two checkpoints of release 0.1
    "0.1": Path(__file__).parent / "checkpoint_0_1",
    "permissive": Path(__file__).parent / "checkpoint_permissive",
}
CHECKPOINT_FILES = ("config.json", "processor_config.json", "model.safetensors")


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
        """Load the default checkpoint, the shipped `"permissive"` one, a folder or a Hub id.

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
        store = TextStore(Encoder(**processor.encoder), device, disk, progress, processor.features_version)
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
    ) -> Estimate:
        """Estimate the candidate's mean reward. Columns are lists, arrays or Series of one length.

        Args:
            prompts, logged_responses, target_responses: strings, or lists of chat messages.
            rewards: of the logged responses, higher being better; None or NaN where there is none.
            target_rewards: true rewards of a random few target responses; None or NaN for the rest.
            prompt_ids: rows with one id count as one unit. By default, rows with one prompt text do.
            reward_range: the lowest and highest possible reward. The answer stays inside it.
            level: of both intervals.
            logged_judge_scores, target_judge_scores: a cheap scorer's scores, on any scale.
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
        )
        return self.estimate_rows(rows, level, Terms())

    def estimate_rows(self, rows: Rows, level: float, terms: Terms) -> Estimate:
        """`estimate` for the command line, which names rows by file and line. It is not part of the public API."""
        highest = 1 - 1 / self.model.config.num_quantiles
        if not isinstance(level, float | np.floating) or not 0 < level <= highest + 1e-9:
            raise InputError(f"level is {level!r}. Pass a share above 0 and at most {highest:g}, such as 0.9.")
        observation = rows.observe(self._store.describe)
        output = self.model(**self.processor.encode([observation]))
        answer = {key: item[0].numpy() for key, item in output.items()}
        row_differences = np.full(len(rows.prompts), np.nan)
        row_differences[rows.used] = answer["row_differences"]
        return Estimate(
            value=float(answer["value"]),
            interval=central_interval(answer["quantiles"], level),
            difference=float(answer["difference"]),
            difference_interval=central_interval(answer["difference_quantiles"], level),
            prob_better=float(answer["prob_better"]),
            logged_mean=observation.logged_mean,
            n=len({rows.units[row] for row in rows.used}),
            n_labelled=len({rows.units[row] for row in np.flatnonzero(~np.isnan(rows.labels))}),
            level=float(level),
            warnings=diagnose(rows, observation, self.model.config, terms),
            quantile_levels=output.quantile_levels.numpy(),
            quantiles=answer["quantiles"],
            difference_quantiles=answer["difference_quantiles"],
            row_differences=row_differences,
            row_deviation=float(answer["row_deviation"]),
            response_profile=response_profile(observation),
        )

    def observe(self, *columns: Any, **named: Any) -> Observation:
        """Check and embed the columns of `estimate`, for use with `pfn_ope_hf.baselines`."""
        return read_rows(*columns, **named).observe(self._store.describe)


def locate(checkpoint: str | Path, revision: str | None = None) -> Path:
    """The folder of a checkpoint, downloaded if it is a Hub id. Its code is neither fetched nor run."""
    folder = Path(SHIPPED.get(str(checkpoint), checkpoint))
    if not folder.is_dir():
        try:
            folder = Path(
                snapshot_download(str(checkpoint), revision=revision, allow_patterns=["*.json", "*.safetensors"])
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"The checkpoint {checkpoint} is not a folder, and could not be fetched from the Hub "
                f"({type(error).__name__}). Check its name and your access."
            ) from error
    if missing := [name for name in CHECKPOINT_FILES if not (folder / name).is_file()]:
        raise InputError(f"{checkpoint} is not a checkpoint: it has no {', '.join(missing)}.")
    return folder


def checkpoint_sha256(folder: Path) -> str:
    """The SHA-256 of `model.safetensors`."""
    return hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
