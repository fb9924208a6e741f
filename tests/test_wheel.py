import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_built_wheel_is_whole_and_answers_outside_the_checkout(tmp_path, estimator, example):
    def links_and_litter(folder, names):  # not every checkout keeps links
        return [name for name in names if Path(folder, name).is_symlink() or name.startswith(".") or "egg-info" in name]

    source = shutil.copytree(ROOT, tmp_path / "source", ignore=links_and_litter)
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True, capture_output=True)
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

    code = "import sys, _pfn_ope_launcher as l, pfn_ope_hf as p; print(p.__file__, file=sys.stderr); l.main()"
    files = [site / "pfn_ope_hf" / "example" / f"{name}.jsonl" for name in ("logged", "candidate")]
    result = subprocess.run(
        [sys.executable, "-c", code, "estimate", *files, "--json"], cwd=site, capture_output=True, text=True
    )
    assert str(site) in result.stderr
    value = json.loads(result.stdout)["candidates"][0]["value"]
    assert value == pytest.approx(estimator.estimate(**example).value, abs=1e-3)
