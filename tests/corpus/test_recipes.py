"""The shipped recipes, against the manual and against the pools that the checkpoints were made from."""

import os
import re
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf.corpus.converters import CONVERTERS
from pfn_ope_hf.corpus.recipe import read_recipes
from pfn_ope_hf.corpus.rows import digest
from pfn_ope_hf.pools.table import read_info

ROOT = Path(__file__).parents[2]
POOLS = ROOT.parent / "shared" / "pools"
DOWNLOADS = os.environ.get("PFN_OPE_TEST_DOWNLOADS")
RECIPES = read_recipes()


def test_every_pool_has_a_converter_and_is_pinned():
    assert RECIPES.keys() == CONVERTERS.keys()
    for recipe in RECIPES.values():
        assert re.fullmatch("[0-9a-f]{40}", recipe.commit)
        assert all(re.fullmatch("[0-9a-f]{64}", sha) for sha in [recipe.rows_sha256, *recipe.files.values()])


def test_the_manual_lists_each_pool_with_its_source_and_licence():
    lines = (ROOT / "docs" / "corpus.md").read_text("utf-8").splitlines()
    for recipe in RECIPES.values():
        (line,) = (line for line in lines if line.startswith(f"| `{recipe.name}` | {recipe.split} |"))
        assert f"({recipe.source})" in line
        assert line.endswith(f"| {recipe.about['licence']} | {'yes' if recipe.permissive else 'no'} |")


def test_the_default_learns_from_no_pool_that_the_corpus_knows_to_be_restricted_or_for_testing():
    config = tomllib.loads((ROOT / "training" / "configs" / "default.toml").read_text())
    known = [RECIPES[name] for name in config["data"]["include"] if name in RECIPES]
    assert len(known) >= 9 and all(recipe.permissive and recipe.split == "train" for recipe in known)


@pytest.mark.skipif(not POOLS.exists(), reason="needs the pools in ../shared")
def test_the_pinned_rows_and_facts_are_those_of_the_pools():
    for recipe in RECIPES.values():
        path = POOLS / recipe.split / f"{recipe.name}.parquet"
        assert digest(pd.read_parquet(path)) == recipe.rows_sha256, recipe.name
        info = read_info(path)
        assert (info["source"], info["commit"]) == (recipe.source, recipe.commit)
        assert (info["licence"], info["group"]) == (recipe.about["licence"], recipe.about["group"])


@pytest.mark.skipif(not DOWNLOADS, reason="needs PFN_OPE_TEST_DOWNLOADS, the downloads folder of a built corpus")
@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_the_real_sources_give_the_pinned_rows(corpus, serve, tmp_path, recipe):
    mirror = serve(DOWNLOADS)
    corpus("build", tmp_path, recipe.name, "--mirror", mirror.url)
    assert len(mirror.requests) == len(recipe.files)
    assert digest(pd.read_parquet(tmp_path / recipe.split / f"{recipe.name}.parquet")) == recipe.rows_sha256
