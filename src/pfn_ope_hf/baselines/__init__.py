"""Other estimators, behind one interface: `BASELINES[name](estimator.observe(prompts=..., ...), level)`."""

from .answer import Answer, Baseline, NotRun, scored_mean
from .direct import dm_features, dm_kernel, dm_mlp, dm_ridge, dm_tabicl, dm_tabpfn, mips
from .labelled import cje, label_mean, ppi
from .pooled import history_boosting, history_ridge
from .simple import history_mean, logged_mean, nearest_system

__all__ = ["BASELINES", "Answer", "NotRun"]

BASELINES: dict[str, Baseline] = {
    "logged_mean": logged_mean,
    "scored_mean": scored_mean,
    "dm_ridge": dm_ridge,
    "dm_kernel": dm_kernel,
    "dm_mlp": dm_mlp,
    "dm_tabpfn": dm_tabpfn,
    "dm_tabicl": dm_tabicl,
    "mips": mips,
    "dm_features": dm_features,
    "history_mean": history_mean,
    "nearest_system": nearest_system,
    "history_ridge": history_ridge,
    "history_boosting": history_boosting,
    "label_mean": label_mean,
    "ppi": ppi,
    "cje": cje,
}
