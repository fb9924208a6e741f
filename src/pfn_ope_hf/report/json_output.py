"""A comparison as the object that `--json` prints."""

import json
from typing import Any

from ..study.comparison import Comparison, Ranking
from .wording import gate_state

SCHEMA_VERSION = 1


def render_json(comparison: Comparison) -> str:
    settings, gate = comparison.settings, None
    if settings.gate:
        if_unsure = "fail" if settings.gate.fail_if_unsure else "pass"
        gate = {"margin": settings.gate.margin, "if_unsure": if_unsure, "passed": comparison.passed}
        gate["outcome"] = gate_state(comparison)
    entries = [entry for ranking in comparison.rankings for entry in _entries(ranking)]
    directed = comparison.decision.checks if comparison.decision else [one.settings for one in comparison.rankings]
    document = {
        "schema_version": SCHEMA_VERSION,
        "level": settings.level,
        "checkpoint_sha256": comparison.checkpoint_sha256,
        "candidates": [entry for entry in entries if "segment" not in entry],
        "segments": [entry for entry in entries if "segment" in entry],
        "lower_is_better": all(one.lower_is_better for one in directed),
        "scope": settings.scope,
        "history": [
            {"name": past.log.name, "prompts": past.prompts, "unused_rows": past.unused_rows}
            for past in comparison.study.history
        ],
        "gate": gate,
        "warnings": comparison.warnings,
    }
    if decision := comparison.decision:
        summary = {name: item for name, item in decision.to_dict().items() if name not in ("estimates", "warnings")}
        document["decision"] = summary | {"outcome": gate_state(comparison)}
    return json.dumps(document, indent=2, allow_nan=False)


def _entries(ranking: Ranking) -> list[dict[str, Any]]:
    ranks = {finding.name: rank for rank, finding in enumerate(ranking.best_first, 1)}
    segment = {} if ranking.segment is None else {"segment": ranking.segment}
    return [
        {
            "name": finding.name,
            **finding.estimate.to_dict(),
            "n_labelled": finding.estimate.n_labelled,
            "reward": ranking.reward,
            "lower_is_better": ranking.settings.lower_is_better,
            "rank": ranks[finding.name],
            "verdict": finding.verdict,
            "advice": finding.advice,
            "passed": finding.passed,
            **segment,
        }
        for finding in ranking.findings
    ]
