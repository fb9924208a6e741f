from pathlib import Path

import pytest
from huggingface_hub import constants

from pfn_ope_hf import DEFAULT_CHECKPOINT, Estimator, InputError


@pytest.fixture
def serve(hub, monkeypatch, tmp_path):
    def serve(files):
        hub.private["team/model"], hub.commits["team/model"] = False, {"a" * 40: files}

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's tries
    return serve


def test_an_llm_is_refused_before_its_weights_are_fetched(hub, serve):
    serve({"config.json": b'{"model_type": "llama"}', "model.safetensors": b"gigabytes"})
    with pytest.raises(InputError, match="a model of the type 'llama'"):
        Estimator.from_pretrained("team/model")
    assert not any("safetensors" in path for path in hub.requests)


def test_a_cut_download_is_one_message_and_the_next_try_works(hub, serve, estimator):
    serve({path.name: path.read_bytes() for path in Path(DEFAULT_CHECKPOINT).iterdir()})
    hub.cut.add("model.safetensors")
    with pytest.raises(InputError, match="could not be fetched"):
        Estimator.from_pretrained("team/model")
    hub.cut.clear()
    assert Estimator.from_pretrained("team/model").checkpoint_sha256 == estimator.checkpoint_sha256
