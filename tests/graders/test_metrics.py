"""Metric objects, batches and a local model as the scorer."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pfn_ope_hf import InputError, LocalModel, Project
from pfn_ope_hf.cli.demo import EXAMPLE

N = 60
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


@pytest.fixture
def project(estimator):
    project = Project("releases", estimator)
    for name, wrong in (("june", 2), ("july", 20)):
        rows = (
            {"prompt": f"Double {i}.", "response": str(2 * i + (i % wrong == 1)), "reference": str(2 * i)}
            for i in range(N)
        )
        project.add(name, pd.DataFrame(rows))
    return project


def is_right(label):
    return label.response == label.cell.case.row["reference"]


def assert_ships_on_true_labels(decision):
    assert decision.ship == "july" and not decision.warnings, decision
    assert decision.labels and all(label.reward == is_right(label) for label in decision.labels)


@pytest.mark.slow
def test_the_recipe_takes_metrics_of_deepeval_and_autoevals(project, recipe):
    pytest.importorskip("deepeval"), pytest.importorskip("autoevals")
    exec(recipe("DeepEval, autoevals and MLflow", "python"), found := {"project": project})
    assert_ships_on_true_labels(found["decision"])
    for label in found["decision"].labels:
        assert label.rewards["close"] == found["Levenshtein"]()(label.response, label.cell.case.row["reference"]).score
    with pytest.raises(InputError, match="Pass an instance"):
        project.decide(["july"], scorer=found["Levenshtein"])


@pytest.mark.slow
def test_a_deepeval_metric_that_passes_low_scores_ships_nothing(project):
    class Errors(pytest.importorskip("deepeval.metrics").BaseMetric):
        threshold = 0.5

        def measure(self, case):
            self.score = float(case.actual_output != case.expected_output)

        async def a_measure(self, case):
            self.measure(case)

        def is_successful(self):
            return self.score < self.threshold

    project.promote("july")
    decision = project.decide(["june"], scorer=Errors())
    assert decision.ship is None and "passes a low score" in str(decision)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bool", "feedback", "list"])
def test_a_scorer_of_mlflow(project, kind):
    scorers, entities = pytest.importorskip("mlflow.genai.scorers"), pytest.importorskip("mlflow.entities")

    @scorers.scorer
    def right(inputs, outputs, expectations):
        is_right = outputs == expectations["expected_response"] and inputs["question"].startswith("Double")
        feedback = entities.Feedback(name="right", value="Yes" if is_right else "no")
        return {"bool": is_right, "feedback": feedback, "list": [feedback, entities.Feedback(name="polite", value=1)]}[
            kind
        ]

    assert_ships_on_true_labels(project.decide(["july"], scorer=right, require={"right": "better"}))


def test_the_recipe_for_a_batch_scorer(project, recipe):
    exec(recipe("Writing a scorer", "python"), found := {"project": project})
    assert_ships_on_true_labels(found["decision"])
    assert "matches, version 2" in found["decision"].scorer


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda results: 1 / 0, "ZeroDivisionError"),
        (lambda results: results[1:], "one result for each"),
        (lambda results: [KeyError("x"), *results[1:]], "for 1 response ("),
    ],
)
def test_a_batch_that_fails_loses_no_earlier_label(project, fault, message):
    class Flaky:
        batch_size, sizes = 8, list[int]()

        async def score_batch(self, items):
            self.sizes.append(len(items))
            results = [item.response == item.row["reference"] for item in items]
            return fault(results) if len(self.sizes) == 3 else results

    decision = project.decide(["july"], scorer=Flaky())
    assert (
        message in decision.warnings[0]
        and max(Flaky.sizes) == 8
        and project.summary().labels_spent == len(decision.labels) >= 16
    )
    assert all(label.reward == is_right(label) for label in decision.labels)


def test_a_local_model_is_a_signal_that_scores_each_response_once_and_a_scorer(recipe, shell, monkeypatch):
    from pfn_ope_hf.pools.reward_model import RewardModel

    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    scored, score = [], RewardModel.__call__
    monkeypatch.setattr(
        RewardModel, "__call__", lambda self, rows: (scored.extend(rows.itertuples(index=False)), score(self, rows))[1]
    )
    assert shell(recipe("A local model", "sh"))[0] == 0 and 200 < len(scored) == len(set(scored)) <= 240
    count = len(scored)
    plain, informed = (
        shell(f"pfn-ope estimate logged.jsonl candidate.jsonl --json {flags}")[1]
        for flags in ("", f"--signal-model {CROSS_ENCODER}")
    )
    assert plain.partition('"interval"')[0] != informed.partition('"interval"')[0] and len(scored) == count

    pd.read_json("logged.jsonl", lines=True, dtype=False).drop(columns="reward").to_csv("old.csv", index=False)
    assert shell(f"pfn-ope decide old.csv candidate.jsonl --scorer-model {CROSS_ENCODER} --labels-file l.jsonl")[0] < 2
    label = json.loads(Path("l.jsonl").read_text().splitlines()[0])
    assert LocalModel(CROSS_ENCODER, cache=False).signal([label["prompt"]], [label["response"]]) == [
        pytest.approx(label["reward"], abs=1e-3)
    ]
    assert "cannot be loaded" in shell("pfn-ope decide old.csv candidate.jsonl --scorer-model ./absent")[1]


def decide_with(estimator, scorer, response, **fields):
    """Every response is scored."""
    data = ["First?", "Second?"], [response] * 2, None, {"new": [f"{response} "] * 2}
    return estimator.decide(*data, scorer=scorer, fields={name: [own] * 2 for name, own in fields.items()} or None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "output", "expected"), [("ListContains", ["pear", "fig"], ["fig", "reap"]), ("NumericDiff", 12, 10)]
)
def test_autoevals_gets_lists_and_numbers_as_such(estimator, metric, output, expected):
    scorer = getattr(pytest.importorskip("autoevals"), metric)()
    labels = decide_with(estimator, scorer, json.dumps(output), reference=json.dumps(expected)).labels
    assert [label.reward for label in labels] == [scorer(output, expected).score] * 4
    assert "as JSON" in decide_with(estimator, scorer, "some words", reference=expected).warnings[0]


@pytest.mark.slow
def test_a_judge_of_autoevals_gets_its_fields_or_is_not_asked(estimator, monkeypatch):
    autoevals, asked = pytest.importorskip("autoevals"), []

    def reply(messages, **_):
        asked.append(messages[0]["content"])
        call = {"function": {"name": "select_choice", "arguments": '{"choice": "Y"}'}}
        return {"choices": [{"message": {"tool_calls": [call]}}]}

    monkeypatch.setattr("autoevals.llm.run_cached_request", reply)
    for scorer, fields, lacking in (
        (autoevals.ClosedQA(), {}, "criteria"),
        (autoevals.Factuality(), {"criteria": "Is brief"}, "expected"),
        (autoevals.ExactMatch(), {}, "expected"),
    ):
        assert f"needs {lacking!r}" in decide_with(estimator, scorer, "Yes", **fields).warnings[0].replace("\\", "")
    assert not asked
    decide_with(estimator, autoevals.ClosedQA(), "Yes", criteria="Is brief")
    decide_with(estimator, autoevals.ClosedQA.partial(criteria="Is brief")(), "Yes")
    assert len(asked) == 8 and all("[Criterion]: Is brief" in text for text in asked)


def test_a_local_model_reports_a_cut_and_a_classifier_reads_the_response_alone():
    model = LocalModel("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    kind, harsh = model.signal(["I love this!", "I hate this!"], ["It was fine."] * 2)
    assert kind == pytest.approx(harsh, abs=1e-4)
    with pytest.warns(UserWarning, match="truncated_texts"):
        LocalModel(CROSS_ENCODER).signal(["Why?"], ["Because. " * 600])


def test_a_local_models_scores_are_those_of_its_revision(tmp_path, monkeypatch):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, tokenizer = (
        own.from_pretrained(CROSS_ENCODER) for own in (AutoModelForSequenceClassification, AutoTokenizer)
    )
    repository = tmp_path / "models--team--ranker"
    (repository / "refs").mkdir(parents=True)
    for branch, commit in (("main", "a" * 40), ("turned", "b" * 40)):
        (repository / "refs" / branch).write_text(commit)
        for part in (model, tokenizer):
            part.save_pretrained(repository / "snapshots" / commit)
        for weights in model.classifier.parameters():
            weights.data *= -1
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (usual,), (turned,) = (
        LocalModel("team/ranker", revision=own).signal(["Why?"], ["So."]) for own in (None, "turned")
    )
    assert turned == pytest.approx(-usual) and abs(usual) > 1
