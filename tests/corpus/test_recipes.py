"""The shipped recipes, against the manual and against the tables that the checkpoints were made from."""

import json
import os
import re
import tomllib
from fnmatch import fnmatchcase
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest

from pfn_ope_hf.pools.corpus.recipe import choose_recipes, read_recipes
from pfn_ope_hf.pools.corpus.rows import digest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
DOWNLOADS = os.environ.get("PFN_OPE_TEST_DOWNLOADS")
RECIPES = read_recipes()
CONFIG = tomllib.loads((ROOT / "training" / "configs" / "default.toml").read_text())


def test_every_table_is_pinned_and_has_a_converter_that_takes_its_options():
    for recipe in RECIPES.values():
        signature(resolve_name(f"pfn_ope_hf.pools.corpus.converters.{recipe.converter}")).bind(
            "source", **recipe.options
        )
        assert re.fullmatch("[0-9a-f]{40}", recipe.commit)
        assert all(re.fullmatch("[0-9a-f]{64}", sha) for sha in [recipe.rows_sha256, *recipe.files.values()])


def test_the_list_credits_each_table(corpus):
    entries = re.split(r"\n(?=\w)", corpus("list"))
    for entry, recipe in zip(entries, RECIPES.values(), strict=True):
        facts = [recipe.name, recipe.source, recipe.about["licence"], recipe.about["scored_by"]]
        assert all(fact and fact in entry for fact in facts)


def test_the_corpus_has_the_pools_of_the_default_config_and_the_manual_names_each():
    needed = {*CONFIG["data"]["include"], *CONFIG["validation"]["pools"]}
    assert needed <= {name for name, recipe in RECIPES.items() if recipe.split == "train"}
    named = re.findall(r"`([\w*]+)`", (ROOT / "docs" / "corpus.md").read_text("utf-8").partition("## Pools")[2])
    assert [
        each.name for each in RECIPES.values() if not any(fnmatchcase(each.name, pattern) for pattern in named)
    ] == []


def test_the_default_learns_from_permissive_pools_or_leaves_their_restricted_prompts_out():
    restricted = {name for name in CONFIG["data"]["include"] if not RECIPES[name].permissive}
    assert restricted - CONFIG["data"]["without_prompts"].keys() == {"intercode_sql"}  # its questions are share-alike


def test_references_lie_beside_a_pool_and_are_no_freer_than_it():
    for recipe in RECIPES.values():
        pool = RECIPES[recipe.name]
        assert recipe.split == pool.split and recipe.permissive <= pool.permissive


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.exists(), reason="needs the tables in ../shared")
def test_the_pinned_rows_and_facts_are_those_of_the_tables():
    assert {path.stem for path in SHARED.glob("pools/test/*.parquet")} <= RECIPES.keys()
    learned = {path.stem for path in SHARED.glob("references/train/*.parquet")} & {*CONFIG["data"]["include"]}
    assert {f"{name}.references" for name in learned} <= RECIPES.keys()
    for recipe in RECIPES.values():
        path = SHARED / ("pools" if recipe.kind == "pool" else "") / recipe.folder / f"{recipe.name}.parquet"
        assert digest(pd.read_parquet(path)) == recipe.rows_sha256, path
        info = json.loads(path.with_suffix(".json").read_bytes())
        pinned = {"source": recipe.source, "commit": recipe.commit, **recipe.about}
        assert all(pinned[key] == info[key] for key in info.keys() & {"source", "commit", "group", "leave_out_systems"})
        assert recipe.about["licence"].startswith(info.get("licence", ""))


@pytest.mark.skipif(not DOWNLOADS, reason="needs PFN_OPE_TEST_DOWNLOADS, the downloads folder of a built corpus")
@pytest.mark.parametrize("name", dict.fromkeys(recipe.name for recipe in RECIPES.values()))
def test_the_real_sources_give_the_pinned_rows(corpus, serve, tmp_path, name):
    mirror, recipes = serve(DOWNLOADS), choose_recipes([name], only_permissive=False)
    corpus("build", tmp_path, name, "--mirror", mirror.url)
    assert len(mirror.requests) == len({(recipe.source, path) for recipe in recipes for path in recipe.files})
    for recipe in recipes:
        assert digest(pd.read_parquet(tmp_path / recipe.folder / f"{name}.parquet")) == recipe.rows_sha256
