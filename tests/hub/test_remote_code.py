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


WITH_REFERENCES = """
import sys
from transformers import AutoModel, AutoProcessor
model, processor = (auto.from_pretrained(sys.argv[1], trust_remote_code=True) for auto in (AutoModel, AutoProcessor))
answers = [str(7919 * row % 1000) for row in range(60)]
logged = [answer if row % 2 else answers[row - 7] for row, answer in enumerate(answers)]
columns = [f"The code of room {row}?" for row in range(60)], logged, [row % 2 for row in range(60)]
for references in (None, answers):
    print(model(**processor(*columns, answers, references=references)).value.item())
"""


@pytest.mark.slow
def test_a_published_folder_reads_references_without_the_package(publish, python, tmp_path):
    publish(DEFAULT_CHECKPOINT, "team/pfn-ope", "--dry-run", tmp_path / "checkpoint")
    without, found = map(float, python(WITH_REFERENCES, tmp_path / "checkpoint").split())
    assert found > 0.9 > without
