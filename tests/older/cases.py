"""Inputs for the stored checkpoints. Run with release 0.2 on the path, this file writes their answers.json."""

import json
import random
from pathlib import Path

HERE = Path(__file__).parent
CHECKPOINTS = {1: HERE.parent / "formats/0.1.0/pretrained", 2: HERE.parent / "formats/0.2.0/grid"}


def cases(texts, generation):
    """From names to the arguments of `Estimator.estimate`."""
    rng, plain = random.Random(0), dict(texts)
    history = plain.pop("history")
    prompts, logged, rewards, target = plain.values()
    n = len(prompts)

    def noisy(scores):
        return [round(3 * score + rng.random(), 3) for score in scores]

    def with_gaps(items, every):
        return [None if row % every == 0 else item for row, item in enumerate(items)]

    def changed(**columns):
        return plain | columns

    judge = {"logged_judge_scores": noisy(rewards), "target_judge_scores": noisy(row % 4 > 0 for row in range(n))}
    repeats = [logged[row] if row % 3 < 2 else target[row] for row in range(n)]
    preamble = "You are a careful tutor, and you check every step of a sum. " * 8
    found = {
        "plain": plain,
        "few_rows": {name: column[:6] for name, column in plain.items()} | {"reward_range": (0, 1)},
        "gaps": changed(rewards=with_gaps(noisy(rewards), 3), prompt_ids=[row // 2 for row in range(n)]),
        "judge": changed(**judge),
        "judge_with_gaps": changed(**judge, rewards=with_gaps(noisy(rewards), 2), target_responses=repeats),
        "repeats": changed(target_responses=repeats, rewards=noisy(rewards)),
        "repeated_prompts": {name: column + column[::3] for name, column in plain.items()},
        "copy": changed(target_responses=logged),
        "constant": changed(rewards=[1] * n),
        "broken": changed(target_responses=["I cannot help." if row % 2 else "" for row in range(n)]),
        "echo": changed(target_responses=prompts, rewards=noisy(rewards)),
        "no_prompts": changed(prompts=[""] * n, prompt_ids=list(range(n))),
        "boilerplate": changed(
            prompts=[preamble + text for text in prompts],
            logged_responses=[preamble + text for text in logged],
            target_responses=[preamble + text for text in target],
        ),
    }
    if generation == 1:
        return found
    sparse = {
        name: (past, with_gaps(scores, 2 + place)) for place, (name, (past, scores)) in enumerate(history.items())
    }
    past_responses = next(iter(history.values()))[0]
    many = {
        f"{name} {copy}": ([f"{text} ({copy})" for text in past], noisy(scores))
        for name, (past, scores) in history.items()
        for copy in range(5)
    }
    return found | {
        "history": changed(history=history),
        "these_prompts": changed(history=history, scope="prompts"),
        "sparse_history": changed(history=sparse, rewards=with_gaps(rewards, 3), target_responses=repeats),
        "repeats_of_history": changed(
            history=history,
            rewards=with_gaps(rewards, 2),
            logged_responses=past_responses[:9] + logged[9:],
            target_responses=past_responses[:5] + target[5:-9] + past_responses[-9:],
        ),
        "signals": changed(history=history, **judge, signals={"other": (noisy(rewards), noisy(rewards))}),
        "long_history": changed(history=many, rewards=noisy(rewards)),
    }


def answer(estimator, arguments):
    """The value, the difference, and the ends of their intervals."""
    found = estimator.estimate(**arguments)
    return [found.value, found.difference, *found.interval, *found.difference_interval]


if __name__ == "__main__":
    import pfn_ope_hf

    assert hasattr(pfn_ope_hf.PFNOPEConfig(), "generation"), "put release 0.2 on the path"
    lines = []
    for generation, folder in CHECKPOINTS.items():
        estimator = pfn_ope_hf.Estimator.from_pretrained(folder, cache=False)
        for name, arguments in cases(json.loads((HERE / "texts.json").read_bytes()), generation).items():
            lines.append(f' "{generation} {name}": {[round(number, 7) for number in answer(estimator, arguments)]}')
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
