"""`pfn-ope demo`."""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ..example.scorer import score
from . import options

if TYPE_CHECKING:
    from ..estimator import Estimator

EXAMPLE = Path(__file__).parents[1] / "example"
RELEASES = ("small-sampled", "hot", "logged", "small-greedy", "cool", "candidate")  # the example's systems, as a season


def add_parser(subparsers: options.Subparsers) -> None:
    summary = "play a short season on the bundled example, beside what scoring everything gives"
    parser = subparsers.add_parser("demo", help=summary, description=summary)
    options.add_model_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    estimator = options.load_estimator(arguments)
    print("Small local language models generated these responses, and a rule scores them (scripts/make_example.py).")
    _play_a_season(estimator)
    _run_on_demand(estimator)
    _estimate(estimator)
    return 0


def _rows(name: str) -> list[dict[str, Any]]:
    return list(map(json.loads, (EXAMPLE / f"{name}.jsonl").read_bytes().splitlines()))


def _play_a_season(estimator: "Estimator") -> None:
    from ..project.project import Project
    from ..report.project import print_summary

    rows = [*_rows("history"), *(row | {"system": name} for name in ("logged", "candidate") for row in _rows(name))]
    tables = {
        name: [{"prompt": r["prompt"], "response": r["response"]} for r in rows if r["system"] == name]
        for name in RELEASES
    }
    scored = {name: [row | {"reward": score(**row)} for row in table] for name, table in tables.items()}
    print(f"\nA season: {RELEASES[0]} runs today and is scored in full. Each later release comes with no scores.\n")
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, estimator)
        project.add(RELEASES[0], scored[RELEASES[0]])
        for name in RELEASES[1:]:
            print(f"$ pfn-ope decide --project releases {name}.jsonl --scorer scorer.py:score --promote", flush=True)
            project.add(name, tables[name])
            decision = project.decide([name], scorer=score)
            old, new = ([row["reward"] for row in scored[system]] for system in (decision.baseline, name))
            in_full = estimator.decide(
                [row["prompt"] for row in tables[name]],
                [row["response"] for row in tables[decision.baseline]],
                old,
                {name: [row["response"] for row in tables[name]]},
                candidate_rewards={name: new},
                scorer=score,
                recheck=False,
            )
            print(f"{decision.advice} ({decision.labels_used} labels)")
            verdict = "ship" if in_full.ship else "keep"
            print(f"Scoring all {len(new)}: {fmean(new):.2f} against {fmean(old):.2f}, so {verdict}.\n")
            if decision.ship:
                project.promote(name)
        print("$ pfn-ope project show releases\n")
        print_summary(project.summary())


def _run_on_demand(estimator: "Estimator") -> None:
    logged, responses = _rows("logged"), {row["prompt"]: row["response"] for row in _rows("candidate")}

    def candidate(prompt: str) -> str:
        return str(responses[prompt])

    print(
        "\nA candidate that has not been run. Here a function looks its responses up, where yours would call a model:\n"
    )
    print("$ pfn-ope decide logged.jsonl --run candidate function=agent.py:answer --scorer scorer.py:score", flush=True)
    prompts, old, rewards = ([row[name] for row in logged] for name in ("prompt", "response", "reward"))
    decision = estimator.decide(prompts, old, rewards, {"candidate": candidate}, scorer=score)
    print(f"{decision.advice} {decision.bill}")


def _estimate(estimator: "Estimator") -> None:
    from ..readers.sources import Sources, read_sources
    from ..readers.tables import Options, to_table
    from ..report.comparison import of_estimates
    from ..report.terminal import print_comparison

    logged, candidate, history = (EXAMPLE / f"{name}.jsonl" for name in ("logged", "candidate", "history"))
    print("\nAn estimate before any label, from earlier systems that were scored in full:\n")
    print(f"$ cd {EXAMPLE}\n$ pfn-ope estimate {logged.name} {candidate.name} --history {history.name}\n", flush=True)
    logs, warnings = read_sources(Sources(logged, [candidate], history=[history]))
    table = to_table(logs, Options(["reward"], needs_rewards=True))
    comparison = of_estimates(logs, warnings, table, estimator.question(), estimator)
    print_comparison(comparison)

    estimate, truth = comparison.sections[0].findings[0].estimate, fmean(row["reward"] for row in _rows("truth"))
    low, high = estimate.interval
    print(f"true value   {truth:.3f}   the mean of the candidate's hidden rewards")
    print(f"estimate     {estimate.value:.3f}   off by {abs(estimate.value - truth):.3f}", end="; ")
    print(f"its {estimate.level:.0%} interval {'holds' if low <= truth <= high else 'misses'} the true value")
    print(f"logged mean  {estimate.logged_mean:.3f}   off by {abs(estimate.logged_mean - truth):.3f}")
