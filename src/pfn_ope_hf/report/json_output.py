"""A comparison as the object that `--json` prints."""

import json
from typing import Any

from .comparison import Comparison, Section

SCHEMA_VERSION = 1


def render_json(comparison: Comparison) -> str:
    gate = None
    if comparison.gate:
        if_unsure = "fail" if comparison.gate.fail_if_unsure else "pass"
        gate = {"margin": comparison.gate.margin, "if_unsure": if_unsure, "passed": comparison.passed}
        gate["outcome"] = comparison.outcome
    entries = [entry for section in comparison.sections for entry in _entries(section)]
    document = {
        "schema_version": SCHEMA_VERSION,
        "level": comparison.question.level,
        "checkpoint_sha256": comparison.checkpoint_sha256,
        "candidates": [entry for entry in entries if "segment" not in entry],
        "segments": [entry for entry in entries if "segment" in entry],
        "lower_is_better": all(one.lower_is_better for one in comparison.table.rewards.values()),
        "scope": comparison.question.scope,
        "history": [
            {"name": past.name, "prompts": past.prompts, "unused_rows": past.unused_rows} for past in comparison.history
        ],
        "gate": gate,
        "warnings": comparison.warnings,
    }
    if decision := comparison.decision:
        summary = {name: item for name, item in decision.to_dict().items() if name not in ("estimates", "warnings")}
        document["decision"] = summary | {"outcome": comparison.outcome}
    return json.dumps(document, indent=2, allow_nan=False)


def _entries(section: Section) -> list[dict[str, Any]]:
    ranks = {finding.name: rank for rank, finding in enumerate(section.best_first, 1)}
    segment = {} if section.segment is None else {"segment": section.segment}
    return [
        {
            "name": finding.name,
            **finding.estimate.to_dict(),
            "n_labelled": finding.estimate.n_labelled,
            "reward": section.reward,
            "lower_is_better": section.sign < 0,
            "rank": ranks[finding.name],
            "verdict": finding.verdict,
            "advice": finding.advice,
            "passed": finding.passed,
            **segment,
        }
        for finding in section.findings
    ]
