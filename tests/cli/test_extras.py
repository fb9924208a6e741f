import subprocess
import sys

import pytest

from pfn_ope_hf.cli import EXTRAS
from pfn_ope_hf.cli.demo import EXAMPLE

WITHOUT_EXTRAS = f"""
import sys

sys.modules.update(dict.fromkeys({[*EXTRAS, "inspect_ai", "deepeval", "autoevals", "mlflow"]}))
import pfn_ope_hf
from pfn_ope_hf.cli import main

decide = "decide {EXAMPLE}/logged.jsonl {EXAMPLE}/candidate.jsonl --labels-file labels.jsonl"
assert main(["demo"]) == main(f"{{decide}} --scorer {EXAMPLE}/scorer.py:score --report out.html".split()) == 0
scorers = "--scorer-model any", "--judge a --judge-model b --rubric c"
for command in ("benchmark pools", "corpus build pools", *(f"{{decide}} {{scorer}}" for scorer in scorers)):
    assert main(command.split()) == 2
"""


@pytest.mark.slow
def test_a_season_needs_no_extra_and_a_missing_one_is_named(tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    named = [line.split('".[')[1].split("]")[0] for line in done.stderr.splitlines() if "pip install" in line]
    assert named[0] in ("benchmark", "train") and named[1:] == ["corpus", "train", "generate"]
