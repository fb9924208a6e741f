import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from pfn_ope_hf import DEFAULT_CHECKPOINT, InputError
from pfn_ope_hf.cli import main
from pfn_ope_hf.hub.card import render_card

REPO = "OWNER/NAME"


def blocks(markdown, language):
    return [token.content for token in MarkdownIt().parse(markdown) if token.type == "fence" and token.info == language]


@pytest.fixture(scope="module")
def results(example_files, tmp_path_factory):
    """The benchmark's own JSON, for a pool made of the bundled example."""
    folder = tmp_path_factory.mktemp("results")
    logged, candidate, truth = (pd.DataFrame(example_files[name]) for name in ("logged", "candidate", "truth"))
    table = pd.concat([logged.assign(system="small"), candidate.assign(system="large", reward=truth["reward"])])
    table.rename(columns={"reward": "reward_right"}).to_parquet(folder / "sums.parquet")
    options = ["--tasks", "4", "--baselines", "logged_mean", "--output", str(folder / "sums.json")]
    assert main(["benchmark", str(folder), *options]) == 0
    return folder / "sums.json"


def test_the_card_has_metadata_results_credit_and_the_paper(results):
    card = ModelCard(render_card(Path(DEFAULT_CHECKPOINT), REPO, [results], "cc-by-nc-4.0"))
    assert (card.data.library_name, card.data.license) == ("transformers", "cc-by-nc-4.0")
    assert card.data.pipeline_tag == "other" and {"en", "de", "ja"} <= set(card.data.language)
    shown = MarkdownIt().enable("table").render(card.text).replace("&quot;", '"').replace("&amp;", "&")
    assert "Amortized Off-Policy Evaluation for LLMs" in shown
    ratio, low, high = json.loads(results.read_text())["pools"]["sums"]["logged_mean"]["mse_ratio"]
    assert f"<td>{ratio:.2f}x ({low:.2f} to {high:.2f})</td>" in shown
    for info in json.loads((Path(DEFAULT_CHECKPOINT) / "training.json").read_text())["pools"].values():
        assert all(f"<td>{info[key]}</td>" in shown for key in ("source", "licence", "scored_by"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"checkpoint_sha256": "0" * 64}, "another checkpoint"),
        ({"benchmark_version": 99}, "upgrade"),
        ({"setting": {}}, "lacks a field"),
    ],
)
def test_results_of_another_checkpoint_or_format_are_refused(results, tmp_path, change, message):
    (tmp_path / "other.json").write_text(json.dumps(json.loads(results.read_text()) | change))
    with pytest.raises(InputError, match=message):
        render_card(Path(DEFAULT_CHECKPOINT), REPO, [tmp_path / "other.json"], "other")


def test_a_users_text_stays_text(tmp_path):
    text = "<b>x</b> | [a](b) ![c](d) `e` **f** _g_ &lt; {{ 7 * 7 }} \\|\n# h\n```python"
    checkpoint = shutil.copytree(DEFAULT_CHECKPOINT, tmp_path / "checkpoint")
    record = json.loads((checkpoint / "training.json").read_text()) | {"pools": {"mine": {"scored_by": text}}}
    (checkpoint / "training.json").write_text(json.dumps(record))
    tokens = MarkdownIt().enable("table").parse(render_card(checkpoint, REPO, [], "other"))
    (cell,) = (token for token in tokens if "7 }}" in token.content)
    assert [(part.type, part.content) for part in cell.children] == [("text", text.replace("\n", "\\n"))]


def test_a_checkpoint_without_a_record_says_so(tmp_path):
    checkpoint = shutil.copytree(DEFAULT_CHECKPOINT, tmp_path / "checkpoint")
    (checkpoint / "training.json").unlink()
    assert "no record of the data" in render_card(checkpoint, REPO, [], "other")


@pytest.mark.slow
def test_the_cards_example_prints_what_the_card_shows(hub, publish, python):
    publish(DEFAULT_CHECKPOINT, REPO)
    card = hub.files(REPO)[1]["README.md"].decode()
    (example,), (shown,) = blocks(card, "python"), blocks(card, "text")
    assert python(example) == shown
    value, low, high, difference = map(float, re.findall(r"\d\.\d+", shown))
    assert 0.5 < low <= value <= high and value > 0.75 and difference > 0.25  # the truth is 1, and the log's mean 0.5
