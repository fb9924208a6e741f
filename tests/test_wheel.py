import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
WITHOUT_EXTRAS = """
import _pfn_ope_launcher, pfn_ope_hf, shutil, transformers
from pfn_ope_hf.cli import main
from pfn_ope_hf.cli.demo import EXAMPLE

# On the command line, the public names come with their first use.
assert pfn_ope_hf.Estimator.from_pretrained and "Project" in pfn_ope_hf.__all__
assert type(transformers.AutoConfig.from_pretrained(pfn_ope_hf.DEFAULT_CHECKPOINT)) is pfn_ope_hf.PFNOPEConfig

shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
decide = "decide logged.jsonl candidate.jsonl --labels-file labels.jsonl"
estimate = "estimate logged.jsonl candidate.jsonl --json"
for command in "demo", f"{decide} --scorer scorer.py:score --report out.html", estimate:
    print("RUN", command)
    assert main(command.split()) == 0
scorers = "--scorer-model any", "--judge a --judge-model b --rubric c"
for command in "benchmark pools", "corpus build pools", *(f"{decide} {scorer}" for scorer in scorers):
    assert main(command.split()) == 2
"""


def link_what_is_required(package, site, extras=()):
    """Fills `site` as pip would, with links to the packages that are installed here."""
    for required in map(Requirement, package.requires or ()):
        if required.marker and not any(required.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        installed = distribution(required.name)
        names = {file.parts[0] for file in installed.files} - {"..", "__pycache__"}
        new = [name for name in names if not (site / name).exists()]
        for name in new:
            (site / name).symlink_to(installed.locate_file(name))
        if new or required.extras:
            link_what_is_required(installed, site, required.extras)


@pytest.mark.slow
def test_the_wheel_is_whole_and_plays_a_season_with_no_extra_and_names_a_missing_one(tmp_path, estimator, example):
    def links_and_litter(folder, names):  # not every checkout keeps links
        return [name for name in names if Path(folder, name).is_symlink() or name.startswith(".") or "egg-info" in name]

    source = shutil.copytree(ROOT, tmp_path / "source", ignore=links_and_litter)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    wanted = {
        Path(folder, name).relative_to(ROOT / "src")
        for folder, _, names in os.walk(ROOT / "src" / "pfn_ope_hf", followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }
    assert [path for path in wanted if not (site / path).is_file()] == []
    assert sum(path.stat().st_size for path in (site / "pfn_ope_hf" / "checkpoint").iterdir()) < 10e6

    link_what_is_required(Distribution.at(next(site.glob("*.dist-info"))), site)
    (work := tmp_path / "work").mkdir()
    command, environment = [sys.executable, "-S", "-c", WITHOUT_EXTRAS], os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    demo, _, estimate = (output.partition("\n")[2] for output in done.stdout.split("RUN ")[1:])
    assert str(site) in demo and "Ship candidate" in demo
    value = json.loads(estimate)["candidates"][0]["value"]
    assert value == pytest.approx(estimator.estimate(**example).value, abs=1e-3)
    named = [line.split('".[')[1].split("]")[0] for line in done.stderr.splitlines() if "pip install" in line]
    assert named[0] in ("benchmark", "train") and named[1:] == ["corpus", "train", "generate"]
