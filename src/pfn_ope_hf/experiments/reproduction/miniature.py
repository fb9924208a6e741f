"""The six experiments in the paper's own setting, on a pool and networks that training/miniature.py has made."""

import json
from dataclasses import asdict, replace
from itertools import permutations, product
from pathlib import Path

import numpy as np

from ...estimator import Estimator
from ...modeling.encoder import Encoder
from ...modeling.errors import InputError
from ...pools.embed import load_pool
from ...pools.pool import Pool
from ...prior import Prior
from ...protocol.results import OURS
from ...protocol.table import figure
from ...train.config import RunConfig
from ..runner import Entrants
from .claims import judge_claims
from .diagnosis import gains, losses, two_ridges
from .experiments import Experiments, Part
from .miniature_plan import MiniaturePlan, has_full_prior
from .pair_bench import PairBench
from .papers_network import PapersNetwork
from .plane import FULL, NARROW, coverage_plane
from .suites import Source, Suites, penalise_length

MINIATURE_VERSION = 1
DEFAULT = "default_checkpoint"


def measure(
    plan: MiniaturePlan, full: RunConfig, training: Path, evaluation: Path, checkpoints: dict[str, dict[int, Path]]
) -> Part:
    """`papers` is of the variant with the lowest held-out loss, and `default` of the default checkpoint."""
    default, runs = Estimator.from_pretrained(cache=False), plan.runs(full)
    seen, pool = (load_pool(path, full.encoder, damage=False) for path in (training, evaluation))
    encoder, version = Encoder(**default.processor.encoder), default.processor.features_version
    own_records = load_pool(evaluation, encoder, features_version=version, damage=False).records
    bench = PairBench(plan.seed, plan.tasks, asdict(full.encoder), own_records=own_records)
    suites, baselines = make_suites(pool, seen, plan), ["logged_mean", *plan.baselines]
    trained_on, held_out = (seen.split(part, full.data.held_out_share) for part in ("train", "seen"))

    networks = {f"{name}/{seed}": PapersNetwork(path) for name, of in checkpoints.items() for seed, path in of.items()}
    methods = {name: {seed: networks[f"{name}/{seed}"].method for seed in of} for name, of in checkpoints.items()}
    tried = {name: network for name, network in networks.items() if has_full_prior(name.split("/")[0])}
    loss, training_loss = (losses(tried, Prior([part], full.prior), bench) for part in (held_out, trained_on))
    best = loss.loc[0].idxmin()
    chosen = best.split("/")[0]

    papers = Experiments(bench, suites, baselines, methods | {"recipe": methods[chosen]}, default, default, set())
    priors = {name: Prior([trained_on], runs[name][plan.training_seeds[0]].prior) for name in (NARROW, FULL)}
    ablations = {"priors": papers.priors(), "plane": coverage_plane(papers, priors, as_many=True)}
    entrants: Entrants = {**papers.seeds(*checkpoints), DEFAULT: default, "two_ridges": two_ridges(trained_on)}
    entrants |= {f"{OURS}/{seed}": method for seed, method in methods[chosen].items()}
    seen_rewards = pool.with_rewards(seen.reward_names)

    def describe(name: str) -> Part:
        variant, seed = name.split("/")
        estimator = networks[name].estimator
        facts = {"sha256": estimator.checkpoint_sha256, "parameters": estimator.model.num_parameters()}
        found = {"loss": loss, "training_loss": training_loss, "loss_over_best": loss.div(loss[best], axis=0)}
        figures = {kind: figure(draws[name]) for kind, draws in found.items() if name in tried}
        return facts | {"steps": runs[variant][int(seed)].training.steps} | figures

    results = {
        "miniature_version": MINIATURE_VERSION,
        "checkpoint_sha256": default.checkpoint_sha256,
        "plan": plan.model_dump(),
        "config": full.model_dump(),
        "pools": {"training": _describe_pool(seen), "evaluation": _describe_pool(pool)},
        "prompts": {"trained_on": len(trained_on.prompts), "held_out": len(held_out.prompts)},
        "rewards": {name: _describe_reward(source.pool, seen_rewards) for name, (source,) in _filled(suites)},
        "networks": {name: describe(name) for name in networks},
        "chosen": chosen,
        "papers": _judged(_contests(replace(papers, beside={DEFAULT: default})) | ablations),
        "default": _judged(_contests(replace(papers, networks={"recipe": {0: default}}))),
        "gains": {name: gains(bench, source, entrants, baselines, seen_rewards) for name, (source,) in _filled(suites)},
        "not_run": bench.not_run,
    }
    return json.loads(json.dumps(results))  # as it will be read back


def make_suites(pool: Pool, training: Pool, plan: MiniaturePlan) -> Suites:
    """Every ordered pair of seen LLMs under four rewards; and in `shift`, each seen logger with each unseen target."""
    unseen_rewards = [name for name in pool.reward_names if name not in training.reward_names]
    if unknown := {plan.held_out_reward, plan.other_reward} - set(unseen_rewards):
        raise InputError(f"The plan names {sorted(unknown)}, but the unseen scorers give {unseen_rewards}.")
    is_seen = np.isin(pool.systems, training.systems)
    seen, unseen = np.flatnonzero(is_seen).tolist(), np.flatnonzero(~is_seen).tolist()
    held_out, other = pool.with_rewards([plan.held_out_reward]), pool.with_rewards([plan.other_reward])
    rewards = {
        "seen": pool.with_rewards(training.reward_names[:1]),
        "held_out": held_out,
        "penalised": penalise_length(held_out),
        "other_scorer": other,
    }
    suites = {name: [Source(replace(part, name=name), list(permutations(seen, 2)))] for name, part in rewards.items()}
    return suites | {"shift": [Source(replace(other, name="shift"), list(product(seen, unseen)))], "new": []}


def _filled(suites: Suites) -> list[tuple[str, list[Source]]]:
    return [(name, sources) for name, sources in suites.items() if sources]


def _contests(experiments: Experiments) -> Part:
    return {
        "reward_shift": experiments.reward_shift(),
        "pairs": experiments.pairs(),
        "corrections": experiments.corrections(),
        "rows": experiments.rows(),
    }


def _judged(results: Part) -> Part:
    as_read = json.loads(json.dumps(results))
    return as_read | {"claims": judge_claims(as_read)}


def _describe_pool(pool: Pool) -> Part:
    sizes = {"prompts": len(pool.prompts), "responses": len(pool.responses)}
    return sizes | {"llms": pool.systems.tolist(), "rewards": pool.reward_names, "sha256": pool.info["fingerprint"]}


def _describe_reward(pool: Pool, seen_rewards: Pool) -> Part:
    """Each LLM's true value, and the share of the reward's variance that a combination of the seen ones explains."""
    reward = np.nan_to_num(pool.rewards[:, 0] - np.nanmean(pool.rewards[:, 0]))
    design = np.nan_to_num(seen_rewards.rewards)
    unexplained = (reward - design @ np.linalg.lstsq(design, reward)[0]).var() / reward.var()
    values = np.nanmean(np.where(pool.slots >= 0, pool.rewards[pool.slots, 0], np.nan), (0, 2))
    return {
        "column": pool.reward_names[0],
        "explained": round(1 - unexplained, 3),
        "values": dict(zip(pool.systems.tolist(), values.round(3).tolist(), strict=True)),
    }
