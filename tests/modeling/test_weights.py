import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from pfn_ope_hf import DEFAULT_CHECKPOINT, Estimator, InputError, PFNOPEModel

WITHOUT_DIGESTS = Path(__file__).parents[1] / "formats" / "0.1.0" / "pretrained"


def spoiled(source, tmp_path, spoil):
    folder = shutil.copytree(source, tmp_path / "checkpoint")
    spoil(folder / "model.safetensors")
    return folder


def zero_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def flip_one_bit(path):
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)


def change(how):
    def spoil(path):
        save_file({name: how(weight.clone()) for name, weight in load_file(path).items()}, path)

    return spoil


@pytest.mark.parametrize("spoil", [zero_second_half, flip_one_bit])
def test_any_change_to_a_shipped_checkpoints_weights_is_noticed(tmp_path, spoil):
    folder = spoiled(DEFAULT_CHECKPOINT, tmp_path, spoil)
    for load in (Estimator.from_pretrained, AutoModel.from_pretrained):
        load(DEFAULT_CHECKPOINT)
        with pytest.raises(InputError, match=f"{folder} is damaged: its weights are not those"):
            load(folder)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16], ids=str)
def test_another_precision_is_no_damage_and_hides_none(tmp_path, dtype):
    model = PFNOPEModel.from_pretrained(DEFAULT_CHECKPOINT, dtype=dtype)
    model.save_pretrained(tmp_path / "saved")
    for again in ("auto", torch.float32, torch.float16):
        PFNOPEModel.from_pretrained(tmp_path / "saved", dtype=again)
    with pytest.raises(InputError, match="damaged"):
        PFNOPEModel.from_pretrained(spoiled(DEFAULT_CHECKPOINT, tmp_path, zero_second_half), dtype=dtype)


@pytest.mark.parametrize("source", [DEFAULT_CHECKPOINT, WITHOUT_DIGESTS], ids=["with digests", "without"])
@pytest.mark.parametrize("as_argument", [False, True])
def test_weights_that_a_user_changes_and_saves_open_and_are_protected(tmp_path, source, as_argument):
    model = PFNOPEModel.from_pretrained(source)
    pruned = {name: weight * (weight > 0) for name, weight in model.state_dict().items()}
    if as_argument:
        model.save_pretrained(tmp_path / "saved", state_dict=dict(pruned))
    else:
        model.load_state_dict(pruned)
        model.save_pretrained(tmp_path / "saved")
    torch.testing.assert_close(dict(PFNOPEModel.from_pretrained(tmp_path / "saved").state_dict()), pruned)
    with pytest.raises(InputError, match="damaged"):
        PFNOPEModel.from_pretrained(spoiled(tmp_path / "saved", tmp_path, flip_one_bit))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (zero_second_half, "are zero"),
        (change(lambda weight: weight * (weight > 0)), "are zero"),
        (change(lambda weight: weight / (weight > 0)), "not finite"),
    ],
)
def test_plain_damage_is_noticed_without_a_digest(tmp_path, spoil, fault):
    with pytest.raises(InputError, match=f"is damaged.*{fault}"):
        Estimator.from_pretrained(spoiled(WITHOUT_DIGESTS, tmp_path, spoil))


def test_a_head_of_another_size_may_be_asked_for():
    model = PFNOPEModel.from_pretrained(DEFAULT_CHECKPOINT, num_quantiles=10, ignore_mismatched_sizes=True)
    assert model.config.num_quantiles == 10


def test_weights_that_are_not_finite_are_noticed_without_a_digest(tmp_path):
    folder = spoiled(DEFAULT_CHECKPOINT, tmp_path, change(lambda weight: weight / (weight > 0)))
    config = json.loads((folder / "config.json").read_text())
    del config["weight_digests"]
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="not finite"):
        PFNOPEModel.from_pretrained(folder)
