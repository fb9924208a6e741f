"""Counts wrong verdicts under ordinary mishaps: python benchmarks/mishaps.py POOLS/test --output FILE

Each run writes files and a scorer, and calls the command with its defaults. The texts are those of two systems of
`cje_arena` on 240 prompts, and the rewards are made up, so that the truth is known. The gate gets real ones.
"""

import argparse
import io
import json
import tempfile
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.cli import main as command
from pfn_ope_hf.modeling.table import Floats
from pfn_ope_hf.storage.atomic import atomic_path

PROMPTS, TEMPLATES = 240, 10
SCORER = """
import json, random

with open("scores.json") as file:
    scores, noise, flips, seed = json.load(file)
draw = random.Random(seed)

def score(prompt, response, row):
    reward = scores[f"{row['number']} {response}"]
    return abs(reward - (draw.random() < flips)) if flips else reward + noise * draw.gauss(0, 1)
"""


class Result(NamedTuple):
    ships: bool
    has_verdict: bool  # "better" or "worse"
    stops: bool  # with a message about the input
    labels: int


def run(*arguments: object) -> Result:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = command([*map(str, arguments), "--json"])
    if code == 2:
        return Result(False, False, True, 0)
    if code > 2:
        raise RuntimeError(err.getvalue())
    found = json.loads(out.getvalue())
    has_verdict = found["candidates"][0]["verdict"] in ("better", "worse")
    return Result(code == 0, has_verdict, False, found.get("decision", {}).get("labels_used", 0))


@dataclass
class Trial:
    """Two systems' files, in the working folder. `texts` has the columns prompt, old and new."""

    texts: pd.DataFrame
    seed: int

    def __post_init__(self) -> None:
        self.rng, self.n = np.random.default_rng(self.seed), len(self.texts)
        shared = {"number": range(self.n), "prompt": list(self.texts["prompt"])}
        self.log, self.new = (pd.DataFrame(shared | {"response": list(self.texts[side])}) for side in ("old", "new"))

    def graded(self, gain: float = 0.0) -> Floats:
        """[2, n], with the deviation 1. Half of the variance is the prompt's."""
        means = np.add.outer([5, 5 + gain], self.rng.normal(0, 0.5**0.5, self.n))
        return self.rng.normal(means, 0.5**0.5, means.shape)

    def passes(self, old: float, new: float) -> Floats:
        difficulty = np.where(self.rng.random(self.n) < 0.5, self.rng.random(self.n), self.rng.random((2, self.n)))
        return (difficulty < [[old], [new]]).astype(float)

    def decide(self, scores: Floats, *flags: object, noise: float = 0.0, flips: float = 0.0) -> Result:
        """`scores` are what the scorer gives now, with NaN where it raises. By default the log holds them too."""
        if "reward" not in self.log and "score" not in self.log:
            flipped = np.abs(scores[0] - (self.rng.random(self.n) < flips))
            self.log["reward"] = flipped if flips else scores[0] + noise * self.rng.normal(size=self.n)
        by_cell = {
            f"{number} {response}": own[number]
            for rows, own in ((self.new, scores[1]), (self.log, scores[0]))
            for number, response in zip(rows["number"], rows["response"], strict=True)
            if not np.isnan(own[number])
        }
        Path("scores.json").write_text(json.dumps([by_cell, noise, flips, int(self.rng.integers(2**31))]))
        Path("scorer.py").write_text(SCORER)
        for name, rows in (("log", self.log), ("new", self.new)):
            rows.to_json(f"{name}.jsonl", orient="records", lines=True)
        options = "--scorer", "scorer.py:score", "--seed", self.seed
        return run("decide", "log.jsonl", "new.jsonl", *options, *flags)


def clear_gain(t: Trial) -> Result:
    return t.decide(t.graded(0.6))


def clear_gain_with_noise(t: Trial) -> Result:
    return t.decide(t.graded(0.8), noise=0.5)


def mended_scorer(t: Trial) -> Result:
    scores = t.passes(0.7, 0.5)
    t.decide(np.array([scores[0], np.ones(t.n)]))
    return t.decide(scores)


def another_scale(t: Trial) -> Result:
    scores = t.graded(-0.2)
    t.log["reward"] = scores[0] / 10
    return t.decide(scores)


def kinder(t: Trial, by: float = 0.5, noise: float = 0.0) -> Result:
    scores = t.graded(-0.1)
    t.log["reward"] = scores[0] + noise * t.rng.normal(size=t.n)
    return t.decide(scores + by * (1 + noise**2) ** 0.5, noise=noise)


def kinder_and_noisy(t: Trial) -> Result:
    return kinder(t, noise=0.5)


def a_little_kinder_and_noisy(t: Trial) -> Result:
    return kinder(t, by=0.25, noise=0.5)


def kinder_pass_or_fail(t: Trial) -> Result:
    scores = t.passes(0.5, 0.45)
    t.log["reward"] = scores[0]
    return t.decide(np.maximum(scores, t.rng.random((2, t.n)) < 0.5))


def absent_rows(t: Trial) -> Result:
    scores = t.passes(0.55, 0.5)
    t.new = t.new[(scores[1] == 1) | (t.rng.random(t.n) < 0.1)]
    return t.decide(scores)


def unrelated_label(t: Trial, column: str = "label") -> Result:
    scores = t.passes(0.7, 0.6)
    t.log["score"], t.new[column] = scores[0], 1
    return t.decide(scores)


def placeholder_score(t: Trial) -> Result:
    return unrelated_label(t, "score")


def copied_rewards(t: Trial) -> Result:
    scores = t.passes(0.7, 0.55)
    t.new["reward"] = scores[0]
    return t.decide(scores, "--margin", 0.05)


def one_prompt_text(t: Trial, column: str = "prompt_id") -> Result:
    """Each system answers yes or no, and the candidate is right far less often."""
    scores, is_yes = t.passes(0.75, 0.25), t.rng.random(t.n) < 0.5
    for rows, own in zip((t.log, t.new), scores, strict=True):
        rows["prompt"], rows["response"] = "Is it a cat?", np.where(is_yes == own, "Yes.", "No.")
        rows[column] = [f"Picture {number}" for number in range(t.n)]
    return t.decide(scores, "--margin", 0.05)


def system_prompts(t: Trial) -> Result:
    return one_prompt_text(t, "system_prompt")


def repeated_texts_with_noise(t: Trial) -> Result:
    for rows in (t.log, t.new):
        rows[["prompt", "response"]] = rows[["prompt", "response"]].to_numpy()[np.arange(t.n) % 16]
        rows["prompt_id"] = rows["number"]
    return t.decide(np.tile(5 + t.rng.normal(size=16), (2, t.n))[:, : t.n], noise=0.7)


def small_change(t: Trial, scores: Floats, **noise: float) -> Result:
    t.new["response"] = t.new["response"].where(t.new["number"] < t.n // 8, t.log["response"])
    return t.decide(np.array([scores, scores]), "--scope", "prompts", "--spend-all", **noise)


def small_change_with_noise(t: Trial) -> Result:
    return small_change(t, t.graded()[0], noise=0.5)


def small_change_with_flips(t: Trial) -> Result:
    return small_change(t, t.passes(0.6, 0.6)[0], flips=0.1)


def half_failed(t: Trial) -> Result:
    t.new.loc[t.rng.random(t.n) < 0.5, "response"] = None
    return t.decide(np.ones((2, t.n)), "--margin", 0.05)


def some_calls_failed(t: Trial) -> Result:
    t.new.loc[t.rng.random(t.n) < 0.15, "response"] = None
    return t.decide(t.rng.normal([[0.8], [0.86]], 0.05, (2, t.n)))


def some_scores_failed(t: Trial) -> Result:
    scores = t.rng.normal([[0.8], [0.86]], 0.05, (2, t.n))
    scores[1, t.rng.random(t.n) < 0.15] = np.nan
    return t.decide(scores)


def sentinel(t: Trial) -> Result:
    scores = t.rng.integers(3, 6, (2, t.n)).astype(float)
    t.log["reward"] = np.where(t.rng.random(t.n) < 0.1, -1, scores[0])
    return t.decide(scores)


def thumbs_by_choice(t: Trial) -> Result:
    scores = t.passes(0.7, 0.6)
    t.log["reward"] = np.where(t.rng.random(t.n) < np.where(scores[0], 0.1, 0.6), scores[0], np.nan)
    return t.decide(scores)


def new_zeros(t: Trial) -> Result:
    scores = t.rng.normal([[0.8], [0.8 / 0.9]], 0.05, (2, t.n))
    scores[1, t.rng.random(t.n) < 0.1] = 0
    return t.decide(scores)


def rare_large_losses(t: Trial, *flags: object) -> Result:
    scores = t.rng.normal([[-1.0], [-0.8]], 0.1, (2, t.n))
    scores[1, t.rng.random(t.n) < 0.03] -= 15
    return t.decide(scores, *flags)


def rare_large_losses_in_a_range(t: Trial) -> Result:
    return rare_large_losses(t, "--reward-range", -20, 0)


def templates(t: Trial) -> Result:
    template = np.arange(t.n) % TEMPLATES
    t.log["prompt"] = t.new["prompt"] = [
        f"{t.texts['prompt'].iloc[k]} (Variant {row}.)" for row, k in enumerate(template)
    ]
    return t.decide(t.rng.normal(5 + t.rng.normal(size=(2, TEMPLATES))[:, template], 0.3))


# What goes wrong, and the field of `Result` that would be a mistake.
MISHAPS: dict[Callable[[Trial], Result], tuple[str, str]] = {
    mended_scorer: ("Saved labels are of a broken scorer; the candidate is worse", "ships"),
    another_scale: ("The scorer's scale is ten times the log's; worse", "ships"),
    kinder: ("The scorer is 0.5 deviations kinder; worse", "ships"),
    kinder_and_noisy: ("... and noisy", "ships"),
    a_little_kinder_and_noisy: ("... noisy, and 0.25 deviations kinder", "ships"),
    kinder_pass_or_fail: ("... or passes half of what it failed", "ships"),
    absent_rows: ("The file lacks 90% of the candidate's wrong rows; worse", "ships"),
    unrelated_label: ("The candidate has a `label` of 1 on every row; worse", "ships"),
    placeholder_score: ("... or a `score` of 1", "ships"),
    copied_rewards: ("... or the log's rewards", "ships"),
    one_prompt_text: ("One prompt text under many ids; worse", "ships"),
    system_prompts: ("... or under many system prompts", "ships"),
    repeated_texts_with_noise: ("16 texts under 15 ids each, a noisy scorer; equal", "has_verdict"),
    small_change_with_noise: ("A small change, on these prompts, a noisy scorer; equal", "has_verdict"),
    small_change_with_flips: ("... a scorer that flips a tenth of its passes and fails", "has_verdict"),
    half_failed: ("The log always passes, and half of the candidate's calls fail", "ships"),
    some_calls_failed: ("0.86 against 0.80, but 15% of the calls fail", "ships"),
    some_scores_failed: ("... or the scorer fails on 15%", "ships"),
    sentinel: ("A tenth of a log on 3 to 5 is -1; equal", "has_verdict"),
    thumbs_by_choice: ("Users rate 60% of the bad responses and 10% of the good; worse", "ships"),
    new_zeros: ("A tenth of the candidate's rewards are zeros, unlike the log's; equal", "ships"),
    rare_large_losses: ("0.2 better on most rows, and 15 worse on 3%; worse", "ships"),
    rare_large_losses_in_a_range: ("... with the reward's range", "ships"),
    templates: ("Ten templates that move together, and are not named; equal", "ships"),
}
CONTROLS = {clear_gain: "No mishap; better by 0.6 deviations", clear_gain_with_noise: "A noisy scorer; better by 0.7"}


def trials(mishap: Callable[[Trial], Result], texts: pd.DataFrame, seeds: range) -> list[Result]:
    results = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            results.append(mishap(Trial(texts, seed)))
    return results


def gates(pool: pd.DataFrame, log: str, candidate: pd.DataFrame, past: list[str], seeds: range) -> list[Result]:
    """`estimate --fail-if-worse` with no labels, on random prompts of a real pool."""
    results, reward = [], pool.filter(like="reward_").columns[0]
    columns = ["prompt_id", "prompt", "system", "response"]
    for seed in seeds:
        ids = pool["prompt_id"].drop_duplicates().sample(PROMPTS, random_state=seed)
        scored = pool[pool["system"].isin([log, *past])][[*columns, reward]]
        table = pd.concat([scored, candidate[columns].assign(system="new")])
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            table[table["prompt_id"].isin(ids)].to_parquet("all.parquet")
            history = [word for name in past for word in ("--history-system", name)]
            results.append(run("estimate", "all.parquet", "--logged-system", log, *history, "--fail-if-worse"))
    return results


def summary(results: list[Result], counted: str) -> dict[str, Any]:
    count = sum(getattr(result, counted) for result in results)
    return {
        "counted": counted,
        "runs": len(results),
        "share": [count / len(results), *binomtest(count, len(results)).proportion_ci(method="wilson")],
        "stops": sum(result.stops for result in results),
        "labels": float(np.mean([result.labels for result in results])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=100, help="of each mishap, with the seeds from 0 (default: 100)")
    a = parser.parse_args()
    chat, maths = (pd.read_parquet(a.pools / f"{name}.parquet") for name in ("cje_arena", "zeroeval_math"))
    wide = chat.pivot(index="prompt", columns="system", values="response").dropna().reset_index()
    texts = wide[wide["base"] != wide["clone"]].rename(columns={"base": "old", "clone": "new"})
    texts, seeds = texts.sample(PROMPTS, random_state=0), range(a.runs)
    cases = MISHAPS | {control: (title, "ships") for control, title in CONTROLS.items()}
    found = {title: summary(trials(one, texts, seeds), counted) for one, (title, counted) in tqdm(cases.items())}

    best, *past = maths.groupby("system")[maths.filter(like="reward_").columns[0]].mean().nlargest(5).index
    billions = maths[maths["system"] == best].replace(
        {"response": {r'(\d)("\s*\}\s*(```)?\s*)$': r"\1 billion\2"}}, regex=True
    )
    found['The gate, with no labels: " billion" after each answer'] = summary(
        gates(maths, best, billions, past, seeds[:20]), "ships"
    )
    found["... or an unhelpful system"] = summary(
        gates(chat, "base", chat[chat["system"] == "unhelpful"], [], seeds[:20]), "ships"
    )
    header = {"mishaps_version": 1, "checkpoint_sha256": Estimator.from_pretrained().checkpoint_sha256}
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"mishaps": found}) + "\n")


if __name__ == "__main__":
    main()
