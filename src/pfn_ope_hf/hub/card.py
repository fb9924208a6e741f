"""Fills the model card from a checkpoint's training record and from results that were measured on it."""

import io
import re
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import ModelCardData
from jinja2 import Environment, StrictUndefined, UndefinedError

from ..baselines import BASELINES
from ..estimator import Estimator
from ..evaluate.benchmark import BENCHMARK_VERSION
from ..evaluate.results import OURS
from ..modeling.configuration_pfn_ope import FORMAT_VERSION
from ..modeling.encoder import Encoder
from ..modeling.errors import InputError
from ..report.wording import one_line
from ..storage.training_record import read_record, read_versioned, trained_pools
from ..train.before_after import COMPARISON_VERSION, whether_it_helped

TAGS = ["off-policy-evaluation", "llm-evaluation", "prior-fitted-network", "custom_code"]
PIPELINE_TAG = "other"  # the Hub takes only its own list of tasks, and this one is not on it
RESULT_VERSIONS = {
    "benchmark_version": BENCHMARK_VERSION,
    "comparison_version": COMPARISON_VERSION,
    "reproduction_version": 1,  # which only releases 0.1 and 0.2 wrote
}
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


class Verbatim(str):
    """Goes into the card as it is. Any other text is escaped, so that it stays text."""


def render_card(checkpoint: Path, repo_id: str, results: Sequence[Path], licence: str) -> str:
    estimator, record = Estimator.from_pretrained(checkpoint, cache=False), read_record(checkpoint)
    measured = {path.stem: _read_results(path, estimator.checkpoint_sha256) for path in results}
    if len(measured) < len(results):
        raise InputError("Two files of --results have one name, by which the card cites them. Rename one.")
    has_code = estimator.model.config.format_version == FORMAT_VERSION
    metadata = ModelCardData(
        library_name="transformers",
        pipeline_tag=PIPELINE_TAG,
        language=_languages(record) or None,
        license=licence,
        tags=TAGS,
        inference=False,
    )
    environment = Environment(
        undefined=StrictUndefined, finalize=_as_text, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"figure": _figure, "verbatim": Verbatim, "printed": partial(_printed, estimator)}
    try:
        return environment.from_string(files(__package__).joinpath("template.md").read_text("utf-8")).render(
            metadata=Verbatim(metadata.to_yaml()),
            repo_id=Verbatim(repo_id),
            licence=licence,
            sha256=estimator.checkpoint_sha256,
            config=estimator.model.config,
            has_code=has_code,
            carries_encoder=has_code and Encoder(**estimator.processor.encoder).can_be_carried,
            parameters=estimator.model.num_parameters(),
            processor=estimator.processor,
            record=record,
            pools=list(
                {(name, info.get("fingerprint")): (name, info) for name, info in trained_pools(record)}.values()
            ),
            benchmarks={name: found for name, found in measured.items() if "benchmark_version" in found},
            comparisons=[found for found in measured.values() if "comparison_version" in found],
            reproductions=[found for found in measured.values() if "reproduction_version" in found],
            ours=OURS,
            baselines=BASELINES,
            whether_it_helped=whether_it_helped,
        )
    except (UndefinedError, KeyError) as error:
        raise InputError(f"training.json or a file of --results lacks a field ({error}). Write it again.") from error


def _languages(record: dict[str, Any]) -> list[str]:
    """The two-letter codes that the training pools name. A pool of translations names two, as in `en-de`."""
    named = (str(info.get("language", "")) for _, info in trained_pools(record))
    return sorted({code for language in named for code in re.findall(r"\b[a-z]{2}\b", language)})


def _printed(estimator: Estimator, example: str) -> Verbatim:
    """What the template's example prints with this checkpoint. It is our own code, and holds no text of a user's."""
    output = io.StringIO()
    names = {"np": np, "model": estimator.model, "processor": estimator.processor}
    exec(example, names | {"print": partial(print, file=output)})
    return Verbatim(output.getvalue())


def _read_results(path: Path, sha256: str) -> dict[str, Any]:
    results = read_versioned(path, RESULT_VERSIONS)
    if results.get("checkpoint_sha256") != sha256:
        raise InputError(
            f"{path} was measured on another checkpoint: its checkpoint_sha256 is not {sha256[:12]}... "
            "Measure this one with --checkpoint, or leave the file out."
        )
    return results


def _figure(figure: Any, form: str, unit: str = "") -> str:
    if not isinstance(figure, list):
        return ""
    value, low, high = (format(number, form) for number in figure)
    return f"{value}{unit} ({low} to {high})"


def _as_text(value: object) -> str:
    return value if isinstance(value, Verbatim) else _MARKUP.sub(r"\\\g<0>", one_line(value))
