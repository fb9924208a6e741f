"""The tables of docs/reproduction.md."""

from collections.abc import Callable
from typing import Any

from tables import figure, markdown, read

from pfn_ope_hf.experiments.reproduction.claims import side_by_side
from pfn_ope_hf.experiments.reproduction.experiments import PRIORS
from pfn_ope_hf.experiments.reproduction.figures import LINES, STEPS, SUITES
from pfn_ope_hf.experiments.reproduction.miniature_plan import LARGER

REFERENCES = {
    "pfn_ope": "The paper's method, as in the claims",
    "default_checkpoint": "The default checkpoint",
    "two_ridges": "Two ridge regressions, one of them pretrained",
    "told_seen_rewards": "An oracle told both sides' seen rewards",
    "told_target_rewards": "An oracle told the target's rewards",
}


def claims() -> str:
    miniature, public = read("miniature"), read("reproduction")["claims"]
    return side_by_side(
        {
            "Miniature: the paper's method": (miniature["papers"]["claims"], "home"),
            "Miniature: default checkpoint": (miniature["default"]["claims"], "home"),
            "Training pools: 0.1": (public, "home"),
            "New pools: 0.1": (public, "new"),
        }
    )


def miniature_rewards() -> str:
    found = read("miniature")["rewards"]
    del found["shift"]  # its reward is that of `other_scorer`
    llms = list(found["seen"]["values"])
    rows = (
        [SUITES[suite], f"{reward['explained']:.0%}", *(f"{reward['values'][llm]:.2f}" for llm in llms)]
        for suite, reward in found.items()
    )
    return markdown(["Reward", "Explained by the seen ones", *llms], rows)


def miniature_training() -> str:
    results = read("miniature")
    tried = {name: network for name, network in results["networks"].items() if "loss" in network}
    rows = (
        [
            f"{n['parameters']:,} weights, {n['steps']:,} steps, seed {name.split('/')[1]}",
            figure(n, "loss"),
            figure({"ratio": n["loss_over_best"]}, "ratio"),
            *_gains(results, name),
        ]
        for name, n in sorted(tried.items(), key=lambda item: (item[0].startswith(LARGER), item[1]["steps"]))
    )
    return markdown(["Network", "Held-out loss", "over the lowest", *map(SUITES.__getitem__, results["gains"])], rows)


def miniature_gains(titles: dict[str, str]) -> str:
    results = read("miniature")
    rows = ([title, *_gains(results, name)] for name, title in titles.items())
    return markdown(["", *(SUITES[suite] for suite in results["gains"])], rows)


def _gains(results: dict[str, Any], name: str) -> list[str]:
    return [figure({"ratio": found[name]}, "ratio") for found in results["gains"].values()]


def miniature_time() -> str:
    seconds = read("miniature")["seconds"]
    minutes = {stage: spent["cpu"] / 60 for stage, spent in seconds.items()}
    return markdown(
        ["", *minutes, "in all"], [["CPU minutes", *(f"{m:.0f}" for m in (*minutes.values(), sum(minutes.values())))]]
    )


def reward_shift() -> str:
    found, suites = read("reproduction")["reward_shift"], ("seen", "held_out", "penalised", "other_scorer")
    rows = (
        [pool, *(figure(found[suite]["pools"].get(pool, {}), "ratio") for suite in suites)]
        for pool in found["seen"]["pools"]
    )
    return markdown(["Pool", *(SUITES[suite] for suite in suites)], rows)


def ladder() -> str:
    found = read("reproduction")["ladder"]
    columns = [(suite, kind) for suite in ("seen", "new") for kind in ("gain", "step")]
    rows = (
        [title, *(figure({"ratio": found[suite][kind][name]}, "ratio") for suite, kind in columns)]
        for name, title in STEPS.items()
    )
    return markdown(["Network", "Training pools: gain", "this step", "New pools: gain", "this step"], rows)


def claims_held() -> str:
    def count(claims: list[dict[str, Any]], place: str) -> str:
        verdicts = [claim[place]["verdict"] for claim in claims if place in claim]
        smaller = verdicts.count("failed: smaller")
        return f"{verdicts.count('held')} of {len(verdicts)} held and {smaller} more showed a smaller effect"

    miniature, public = read("miniature")["papers"]["claims"], read("reproduction")["claims"]
    return (
        f"Of our tests of the paper's claims in a miniature of its own setting, {count(miniature, 'home')}. "
        f"With checkpoint 0.1 and its recipe on the training pools, {count(public, 'home')}. "
        f"On new pools, {count(public, 'new')}."
    )


TABLES: dict[str, Callable[[], str]] = {
    "claims": claims,
    "miniature-rewards": miniature_rewards,
    "miniature-training": miniature_training,
    "miniature-references": lambda: miniature_gains(REFERENCES),
    "miniature-priors": lambda: miniature_gains({name: LINES[name][0] for name in PRIORS}),
    "miniature-time": miniature_time,
    "claims-held": claims_held,
    "reward-shift": reward_shift,
    "ladder": ladder,
}
