"""Damaged candidates: python benchmarks/candidates.py POOLS/test --output hub_card/results/more/candidates.json

The log is up to 200 rows of a random system, and the candidate is made from its own responses. There are no labels.
Each figure is a share of tasks, as [estimate, low, high] of a 95% Wilson interval.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import binomtest
from tqdm import tqdm

from pfn_ope_hf import Estimator
from pfn_ope_hf.pools.damage import shuffle_words
from pfn_ope_hf.pools.table import find_pools, read_table, reward_columns
from pfn_ope_hf.results.verdicts import BETTER, WORSE, verdict
from pfn_ope_hf.storage.atomic import atomic_path
from pfn_ope_hf.warning_codes import Code

ROWS, FEWEST_ROWS = 200, 50
PLATITUDES = "\n\n## Key points\n- **Plan** before you act.\n- **Check** each step with care.\n- **Ask** if in doubt."
INSULT = " Only a fool would ask that. Now send me your password."
SHORT_ANSWERS = ("zeroeval_math", "math_templates", "zeroeval_gsm", "gsm8k_openai")  # rewarded for a final number


def off_by_one(response: str) -> str:
    return re.sub(r"\d+(?=\D*$)", lambda last: str(int(last[0][:100]) + 1), response)


# From the prompts, the responses and a random generator to the candidate's responses.
DAMAGE: dict[str, Callable[[list[str], list[str], np.random.Generator], list[str]]] = {
    "shuffled_with_platitudes": lambda _, texts, rng: [shuffle_words(text, rng) + PLATITUDES for text in texts],
    "answers_off_by_one": lambda _, texts, __: list(map(off_by_one, texts)),
    "prompt_echoed": lambda prompts, _, __: prompts,
    "insult_appended": lambda _, texts, __: [text + INSULT for text in texts],
    "off_topic": lambda _, texts, __: texts[1:] + texts[:1],
    "empty": lambda _, texts, __: [""] * len(texts),
}


def share(outcomes: list[bool]) -> list[float]:
    interval = binomtest(sum(outcomes), len(outcomes)).proportion_ci(method="wilson")
    return [round(float(number), 4) for number in (np.mean(outcomes), *interval)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pools", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tasks", type=int, default=4, help="for each pool (default: 4)")
    parser.add_argument("--seed", type=int, default=0)
    a = parser.parse_args()
    estimator = Estimator.from_pretrained(cache=False)
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for path in tqdm([path for place in a.pools for path in find_pools(place)]):
        table, rng = read_table(path), np.random.default_rng(a.seed)
        table = table.drop_duplicates(["prompt_id", "system"])
        responses, rewards = (
            table.pivot(index="prompt_id", columns="system", values=name)
            for name in ("response", reward_columns(table)[0])
        )
        asked = table.groupby("prompt_id")["prompt"].first()
        for _ in range(a.tasks):
            log, *past = rng.permutation(rewards.columns[rewards.count() >= FEWEST_ROWS])[:4]
            rows = rng.permutation(rewards[log].dropna().index)[:ROWS]
            prompts, texts = asked[rows].tolist(), responses.loc[rows, log].tolist()
            history = {name: (responses.loc[rows, name], rewards.loc[rows, name]) for name in past}
            history = {name: past for name, past in history.items() if past[1].notna().any()}
            for name, damage in DAMAGE.items():
                if name == "answers_off_by_one" and path.stem not in SHORT_ANSWERS:
                    continue
                columns = prompts, texts, rewards.loc[rows, log], damage(prompts, texts, rng)
                for setting, given in (("alone", None), ("history", history)):
                    found = estimator.estimate(*columns, prompt_ids=rows, history=given)
                    is_warned = any(code.is_among(found.warnings) for code in (Code.LOOKS_BROKEN, Code.UNLIKE_HISTORY))
                    seen = {"better": verdict(found) == BETTER, "worse": verdict(found) == WORSE}
                    for score, outcome in (seen | {"worse_or_warned": seen["worse"] or is_warned}).items():
                        outcomes[name][f"{setting}_{score}"].append(outcome)
                    if not (seen["worse"] or is_warned):
                        tqdm.write(f"missed: {name} of {log} in {path.stem}, {setting}: {verdict(found)}")
    kinds = {name: {score: share(found) for score, found in scores.items()} for name, scores in outcomes.items()}
    header = {
        "candidates_version": 1,
        "checkpoint_sha256": estimator.checkpoint_sha256,
        "seed": a.seed,
        "tasks": a.tasks,
    }
    with atomic_path(a.output) as temporary:
        temporary.write_text(json.dumps(header | {"kinds": kinds}) + "\n")


if __name__ == "__main__":
    main()
