"""From the trained networks to the results."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from pfn_ope_hf import Estimator, __version__
from pfn_ope_hf.baselines.answer import Answer, point
from pfn_ope_hf.baselines.direct import PENALTIES
from pfn_ope_hf.evaluate.answers import answer_with
from pfn_ope_hf.evaluate.metrics import RESAMPLES
from pfn_ope_hf.evaluate.runner import Entrants, Method
from pfn_ope_hf.evaluate.score_table import figures, lowest, resampled_means
from pfn_ope_hf.modeling.table import CANDIDATE, LOG, Floats, Indices, Table
from pfn_ope_hf.pools.embed import load_pool
from pfn_ope_hf.pools.pool import Pool
from pfn_ope_hf.prior import Prior
from pfn_ope_hf.train.config import RunConfig

from . import plane
from .claims import judge_claims
from .contest import LEVEL, Contest, make_suites
from .experiments import Part, contests, two_by_two
from .plan import NARROW, PRIORS, Network, Plan
from .relatedness import relatedness

MINIATURE_VERSION = 2
HELD_OUT_TIMES = 40  # the plan's `tasks`: on so many of the prior's, the length and the learning rate are chosen


def measure(plan: Plan, full: RunConfig, training: Path, evaluation: Path, checkpoints: Mapping[Network, Path]) -> Part:
    seen, pool = (load_pool(path, full.encoder, damage=False) for path in (training, evaluation))
    trained_on, held_out = (seen.split(part, full.data.held_out_share) for part in ("train", "seen"))
    contest, suites = Contest(plan, full.encoder), make_suites(pool, seen, plan)
    networks = {network: Estimator.from_pretrained(path, cache=False) for network, path in checkpoints.items()}

    trials = {network.name: networks[network] for column in plan.columns for network in plan.trials(column)}
    errors = _mean_errors(Prior([held_out], full.prior), trials, plan)
    names = {column: [network.name for network in plan.trials(column)] for column in plan.columns}
    chosen = {column: lowest(errors, names[column]) for column in plan.columns}
    over_chosen = pd.concat([errors[names[column]].div(errors[chosen[column]], axis=0) for column in chosen], axis=1)
    entrants: Entrants = {column: trials[name] for column, name in chosen.items()}
    results = {
        "miniature_version": MINIATURE_VERSION,
        "package_version": __version__,
        "plan": plan.model_dump(),
        "config": full.model_dump(mode="json"),
        "pools": {"training": seen.info["fingerprint"], "evaluation": pool.info["fingerprint"]},
        "networks": {
            network.name: {
                "sha256": networks[network].checkpoint_sha256,
                "parameters": networks[network].model.num_parameters(),
                "steps": run.training.steps,
                "learning_rate": run.training.learning_rate,
            }
            for network, run in plan.runs(full).items()
        },
        "held_out_mse": figures(errors),
        "held_out_mse_over_chosen": figures(over_chosen),
        "chosen": chosen,
        "relatedness": relatedness(pool, seen.reward_names, plan.seed),
        **contests(contest, suites, entrants | {"two_ridges": two_ridges(trained_on)}),
    }
    by_column = {name: {one: networks[one] for one in four} for name in plan.columns if (four := plan.two_by_two(name))}
    if by_column:
        pairs, shift = suites["seen"] + suites["shift"], suites["shift"]
        uncovered = plane.uncovered(contest, shift, Prior([trained_on], full.changed(prior=PRIORS[NARROW]).prior))
        results["priors"] = {column: two_by_two(contest, pairs, four) for column, four in by_column.items()}
        results["plane"] = {
            column: plane.coverage(contest, shift, four, uncovered) for column, four in by_column.items()
        }
    results |= {"claims": judge_claims(results, list(plan.columns)), "not_run": contest.runner.not_run}
    return json.loads(json.dumps(results))  # as it will be read back


def two_ridges(pool: Pool) -> Method:
    """What pretraining gives with no transformer: one ridge learns the seen rewards, and one combines them in a log."""

    def inputs(embeddings: Floats, prompts: Indices, responses: Indices) -> Floats:
        x, a = embeddings[prompts].astype(float), embeddings[responses].astype(float)
        return np.hstack([x, a, np.sqrt(x.shape[1]) * x * a])  # without the product, no linear model sees relevance

    prompts, rows = pool.prompts[np.nonzero(pool.slots >= 0)[0]], pool.slots[pool.slots >= 0]
    design = inputs(pool.records["embedding"], prompts, pool.responses[rows])
    first = RidgeCV(PENALTIES, alpha_per_target=True).fit(design, np.nan_to_num(pool.rewards[rows]))

    def answer(table: Table, level: float) -> Answer:
        sides = (inputs(table.records["embedding"], table.prompts, table.responses[:, s]) for s in (LOG, CANDIDATE))
        logged, target = (first.predict(side).reshape(len(side), -1) for side in sides)
        return point(table, RidgeCV(PENALTIES).fit(logged, table.rewards[:, LOG]).predict(target).mean())

    return Method(["two ridges", pool.info["fingerprint"], len(pool.prompts)], lambda: answer)


def _mean_errors(prior: Prior, networks: Mapping[str, Estimator], plan: Plan) -> pd.DataFrame:
    """Each network's MSE and its resamplings, on the same tasks, in variances of each task's logged rewards."""
    answers = {name: answer_with(network.model, network.processor, doubts=False) for name, network in networks.items()}
    misses = []
    for index in range(HELD_OUT_TIMES * plan.tasks):
        rng = np.random.default_rng([plan.seed, index])
        example = prior.sample_example(rng, *prior.sample_size(rng))
        table, (_, scale) = example.observation, example.observation.offset_and_scale()
        misses.append({name: (answer(table, LEVEL).value - example.value) / scale for name, answer in answers.items()})
    weights = np.random.default_rng(plan.seed).exponential(size=(RESAMPLES, len(misses)))
    return resampled_means(pd.DataFrame(misses) ** 2, weights)
