import signal
from collections import Counter

import pandas as pd
import pytest
from datasets import Dataset, Image
from transformers import Gemma3Config, GenerationConfig, LlamaForCausalLM, pipeline

from pfn_ope_hf.pools.pretrained import context_length


def assert_whole(pool):
    """Three distinct responses to each of six prompts, each of them to its own prompt."""
    table = pd.read_parquet(pool)
    assert table.groupby("prompt_id")["response"].nunique().tolist() == [3] * 6
    assert len(table) == 18
    assert all(row.response.startswith(row.prompt) for row in table.itertuples())
    assert not list(pool.parent.glob("*.shards"))


def test_the_server_gets_the_settings_and_the_pool_keeps_them(run, pool, prompts, server):
    settings = ["--system-prompt", "Be brief.", "--temperature", "0.5", "--max-tokens", "9", "--name", "brief"]
    assert "Added 18 responses of 'brief'" in run("generate", "--prompts", prompts, *server.options, *settings)
    assert_whole(pool)
    request = server.answered[0]
    assert (request["model"], request["temperature"], request["max_completion_tokens"]) == ("echo", 0.5, 9)
    assert request["messages"][0] == {"role": "system", "content": "Be brief."}
    assert "Be brief." in run("info")


@pytest.mark.parametrize("fault", [429, 500, "no choice", "null", "blank", "no reply", "half a reply"])
def test_a_faulty_server_loses_and_repeats_no_row(run, pool, prompts, server, fault):
    asked = Counter()

    def first_try_of_a_prompt(request):
        asked[request["seed"]] += 1
        return fault if asked[request["seed"]] == 1 and "2" in request["messages"][0]["content"] else None

    server.fault = first_try_of_a_prompt
    run("generate", "--prompts", prompts, *server.options)
    assert_whole(pool)
    assert (len(server.faults), len(server.answered)) == (3, 18)


@pytest.mark.parametrize("fault", [500, 401, "no choice"])
def test_a_server_that_stays_down_is_one_error_and_the_run_resumes(run, pool, prompts, server, fault):
    server.fault = lambda request: fault if len(server.answered) >= 8 else None
    error = run("generate", "--prompts", prompts, *server.options, code=2)
    assert "did not answer the prompt 'Name" in error
    assert "made-up-key" not in error
    assert not pool.exists()
    server.fault = lambda request: None
    run("generate", "--prompts", prompts, *server.options)
    assert_whole(pool)
    assert len(server.answered) == 18


def test_a_response_that_is_always_empty_is_kept_and_counted(run, prompts, server):
    server.fault = lambda request: "blank" if "2" in request["messages"][0]["content"] else None
    assert "3 are empty" in run("generate", "--prompts", prompts, *server.options)


def test_a_reply_that_is_cut_while_reasoning_is_empty_and_asked_for_once(run, prompts, server):
    server.fault = lambda request: "still reasoning" if "2" in request["messages"][0]["content"] else None
    assert "3 were cut at 512 tokens, and 3 are empty" in run("generate", "--prompts", prompts, *server.options)
    assert len(server.faults) == 3


def test_a_killed_run_resumes(run, start, pool, prompts, server):
    process = start("generate", "--prompts", prompts, *server.options)
    server.fault = lambda request: (process.kill() or "no reply") if len(server.answered) >= 8 else None
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert len(list(pool.parent.glob("*.shards/*.parquet"))) == 2
    done = {request["seed"] for request in server.answered}
    server.fault, server.answered = lambda request: None, []
    run("generate", "--prompts", prompts, *server.options)
    assert_whole(pool)
    assert len({request["seed"] for request in server.answered} - done) == 10
    assert not {request["seed"] for request in server.answered} & done


@pytest.mark.slow
def test_two_ranks_divide_the_work(two_ranks, pool, prompts, server):
    assert two_ranks("generate", "--prompts", prompts, *server.options).count("Added 18 responses") == 1
    assert_whole(pool)
    assert len(server.answered) == 18


def test_running_again_adds_only_what_is_missing_and_other_settings_are_refused(run, pool, prompts, server):
    run("generate", "--prompts", prompts, *server.options, "--limit", "4", "--responses", "2")
    run("generate", "--prompts", prompts, *server.options)
    assert "already holds" in run("generate", "--prompts", prompts, *server.options)
    assert "another --name" in run("generate", "--prompts", prompts, *server.options, "--top-p", "0.5", code=2)
    assert_whole(pool)
    assert len(server.answered) == 18


def test_prompts_that_are_left_out_are_counted(run, write, server):
    file = write("some.jsonl", [{"question": text} for text in ["a", "b", "", "a", None, "c"]])
    out = run("generate", "--prompts", file, *server.options, "--limit", "2")
    assert "Using 2 of 6 prompts: 2 blank, 1 repeated, 1 past --limit." in out


def test_chat_messages_saved_as_a_string_are_the_prompt_that_an_import_reads(run, pool, write, server):
    file = write("chats.jsonl", [{"prompt": '[{"role": "user", "content": "Hello"}]'}])
    run("generate", "--prompts", file, *server.options)
    assert set(pd.read_parquet(pool)["prompt"]) == {"Hello"}


@pytest.fixture
def data_set(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    (tmp_path / "set").mkdir()
    return tmp_path / "set"


def test_prompts_come_from_a_data_set(run, pool, prompts, server, data_set):
    prompts.rename(data_set / "test.jsonl")
    assert "cannot be loaded" in run("generate", "--dataset", data_set, *server.options, code=2)
    run("generate", "--dataset", data_set, "--split", "test", *server.options)
    assert_whole(pool)


@pytest.mark.parametrize(("name", "content"), [("train.csv", "prompt\na\nb,c,d\n"), ("set.py", "")])
def test_a_data_set_that_is_broken_or_a_script_is_refused(run, server, data_set, name, content):
    (data_set / name).write_text(content)
    assert "Check its name" in run("generate", "--dataset", data_set, *server.options, code=2)


def test_a_data_sets_images_are_not_decoded(run, server, data_set):
    rows = Dataset.from_dict({"prompt": ["a", "b"], "image": [{"bytes": b"no image", "path": None}] * 2})
    rows.cast_column("image", Image()).to_parquet(data_set / "train.parquet")
    assert "Using 2 of 2 prompts" in run("generate", "--dataset", data_set, *server.options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prompt-column", "text"], "no column 'text'"),
        (["--responses", "0"], "1 or more"),
        (["--top-p", "2"], "--top-p"),
        (["--server", "nowhere"], "not a URL"),
    ],
)
def test_bad_options_are_refused(run, pool, prompts, server, options, message):
    assert message in run("generate", "--prompts", prompts, *server.options, *options, code=2)
    assert not pool.exists()


@pytest.fixture(scope="module")
def model(tiny_llama):
    return tiny_llama(LlamaForCausalLM, max_position_embeddings=64)


def test_padded_greedy_responses_are_those_of_the_models_own_pipeline(run, pool, write, model):
    file = write("prompts.jsonl", [{"prompt": "Hi" + " there" * count} for count in (0, 3, 9)])
    options = ["--temperature", "0", "--responses", "1", "--max-tokens", "5", "--system-prompt", "Be kind."]
    assert "3 were cut at 5 tokens" in run("generate", "--prompts", file, "--model", model, *options)
    chat = pipeline("text-generation", str(model), device="cpu")
    for row in pd.read_parquet(pool).itertuples():
        messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": row.prompt}]
        alone = chat(messages, do_sample=False, max_new_tokens=5, return_full_text=False)[0]["generated_text"]
        assert row.response == alone


def test_sampled_responses_differ_and_their_seed_repeats_them(run, pool, prompts, model):
    tables = []
    for seed in (0, 0, 1):
        run("generate", "--prompts", prompts, "--model", model, "--responses", "2", "--max-tokens", "4", "--seed", seed)
        tables.append(pd.read_parquet(pool))
        pool.unlink()
    assert tables[0]["response"].nunique() == 12
    assert tables[0].equals(tables[1])
    assert not tables[0].equals(tables[2])


def test_a_response_that_ends_with_token_0_is_not_cut(run, prompts, tiny_llama):
    model = tiny_llama(LlamaForCausalLM)
    GenerationConfig(eos_token_id=0, forced_eos_token_id=0).save_pretrained(model)
    options = ["--responses", "1", "--max-tokens", "2"]
    assert ": 0 were cut" in run("generate", "--prompts", prompts, "--model", model, *options)


def test_the_context_of_a_model_that_also_reads_images_is_found():
    assert context_length(Gemma3Config(text_config={"max_position_embeddings": 64})) == 64


def test_a_prompt_that_does_not_fit_the_model_is_named(run, prompts, model):
    assert "no room for 512" in run("generate", "--prompts", prompts, "--model", model, code=2)
