import json

import pytest
import torch

from pfn_ope_hf import DEFAULT_CHECKPOINT, InputError
from pfn_ope_hf.modeling.pipeline_pfn_ope import PFNOPEPipeline

REPO = "team/pfn-ope"
FIELDS = ["value", "interval", "difference", "difference_interval", "prob_better", "quantiles"]
USE = """
import json, sys
from transformers import pipeline
rows = json.load(open(sys.argv[1]))
published = pipeline(model=sys.argv[2], trust_remote_code=True)
published.save_pretrained("saved")
saved = pipeline("off-policy-evaluation", "saved", trust_remote_code=True, local_files_only=True)
print(json.dumps([published(rows), saved(rows)]))
"""


@pytest.fixture
def estimate(estimator):
    return PFNOPEPipeline(model=estimator.model, processor=estimator.processor, device="cpu")


def assert_same(found, expected):
    for name in FIELDS:
        assert found[name] == pytest.approx(getattr(expected, name), abs=0.01), name


@pytest.mark.slow
def test_a_published_checkpoint_is_a_pipeline_without_the_package(publish, python, estimator, example, tmp_path):
    publish(DEFAULT_CHECKPOINT, REPO)
    (tmp_path / "rows.json").write_text(json.dumps(example))
    answers = json.loads(python(USE, tmp_path / "rows.json", REPO))
    assert len(answers) == 2
    for answer in answers:
        assert_same(answer, estimator.estimate(**example))


def test_optional_arguments_reach_the_processor_from_the_dict_or_the_call(estimate, estimator, example, history):
    expected = estimator.estimate(**example, history=history, level=0.5)
    assert expected.value != pytest.approx(estimator.estimate(**example).value, abs=0.02)
    assert_same(estimate(example | {"history": history}, level=0.5), expected)
    assert_same(estimate(example, history=history, level=0.5), expected)


def test_a_misspelt_argument_is_not_ignored(estimate, example, truth):
    with pytest.raises((TypeError, InputError), match="target_reward"):
        estimate(example | {"target_reward": truth})


def test_a_list_of_tasks_of_any_sizes_gives_a_list(estimate, estimator, example):
    tasks = [example, {name: column[:30] for name, column in example.items()}]
    for answer, task in zip(estimate(tasks, batch_size=2), tasks, strict=True):
        assert_same(answer, estimator.estimate(**task))


def test_every_output_that_is_not_none_becomes_a_plain_number(estimate, example):
    outputs = dict(estimate.forward(estimate.preprocess(example)))
    answer = estimate.postprocess(outputs | {"absent": None, "added": torch.tensor([0.25])})
    assert "absent" not in answer
    assert answer["added"] == 0.25
    assert len(answer["quantile_levels"]) == len(answer["quantiles"]) == 100
    for item in answer.values():
        assert {type(number) for number in (item if isinstance(item, list) else [item])} == {float}


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [("a text", {}, "is a str"), ({"prompts": ["a"]}, {}, "lacks logged_responses"), ({}, {"level": 90}, "level is")],
)
def test_bad_input_is_refused(estimate, given, options, message):
    with pytest.raises(InputError, match=message):
        estimate(given, **options)
