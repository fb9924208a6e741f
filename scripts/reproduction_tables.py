"""The tables of docs/reproduction.md."""

from collections.abc import Callable

from tables import figure, markdown, read

from pfn_ope_hf.reproduction.claims import claims_table
from pfn_ope_hf.reproduction.figures import STEPS, SUITES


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
    def count(place: str) -> str:
        verdicts = [claim[place]["verdict"] for claim in read("reproduction")["claims"] if place in claim]
        smaller = verdicts.count("failed: smaller")
        return f"{verdicts.count('held')} of {len(verdicts)} held and {smaller} more showed a smaller effect"

    return f"Of our tests of the paper's claims on the training pools, {count('home')}. On new pools, {count('new')}."


TABLES: dict[str, Callable[[], str]] = {
    "claims": lambda: claims_table(read("reproduction")["claims"]),
    "claims-held": claims_held,
    "reward-shift": reward_shift,
    "ladder": ladder,
}
