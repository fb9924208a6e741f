import pytest

from pfn_ope_hf import DEFAULT_CHECKPOINT

MARKS = """
import sys
from transformers import AutoModel
for name in sys.argv[1:]:
    model = AutoModel.from_pretrained(name, trust_remote_code=True)
    print(sys.modules[type(model).__module__.rpartition(".")[0] + ".network"].MARK)
"""


@pytest.mark.slow
def test_two_folders_that_differ_only_in_the_network_each_run_their_own(publish, python, tmp_path):
    folders = [tmp_path / mark / "checkpoint" for mark in ("first", "second")]
    for folder in folders:
        publish(DEFAULT_CHECKPOINT, "team/pfn-ope", "--dry-run", folder)
        with (folder / "network.py").open("a") as code:
            code.write(f"MARK = {folder.parent.name!r}\n")
    assert python(MARKS, *folders, folders[0]).split() == ["first", "second", "first"]
