"""References, scorers as signals, a retired scorer's scores and cells without text, through the shipped checkpoint."""

import numpy as np
import pandas as pd
import pytest

import pfn_ope_hf
from pfn_ope_hf.modeling.extra_inputs import with_reference_signals

N = 80
WORDS = "amber birch cedar delta ember fjord grove heron inlet jetty knoll larch maple north otter pearl".split()  # noqa: SIM905
RNG = np.random.default_rng(0)
PROMPTS = [f"What is the password of room {row}?" for row in range(N)]
REFERENCES = [" ".join(RNG.choice(WORDS, 3)) for _ in range(N)]


def system(skill):
    """Only the reference shows whether a response is right."""
    rewards = (RNG.random(N) < skill).astype(float)
    wrong = (" ".join(RNG.choice(WORDS, 3)) for _ in range(N))
    texts = [right if reward else other for right, other, reward in zip(REFERENCES, wrong, rewards, strict=True)]
    return [RNG.choice(["{}", "It is {}.", "Try {}, I think."]).format(text) for text in texts], rewards


OLD, OLD_REWARDS = system(0.4)
NEW, NEW_REWARDS = system(0.85)
COLUMNS = PROMPTS, OLD, OLD_REWARDS, NEW


def is_right(prompt, response):
    return float(REFERENCES[PROMPTS.index(prompt)] in response)


def miss(value):
    return abs(float(value) - NEW_REWARDS.mean())


def test_references_reach_the_model_through_the_estimator_and_the_processor(estimator):
    without, found = (estimator.estimate(*COLUMNS, fields=own) for own in (None, {"reference": REFERENCES}))
    assert miss(found.value) < miss(without.value) / 2
    output = estimator.model(**estimator.processor(*COLUMNS, references=REFERENCES))
    assert output.value.item() == pytest.approx(found.value, abs=1e-4)


def test_references_may_be_several_missing_or_useless(estimator):
    def value(references):
        return estimator.estimate(*COLUMNS, fields={"reference": references}).value

    without = estimator.estimate(*COLUMNS).value
    assert miss(value([[one, "something else"] for one in REFERENCES])) < miss(without) / 2
    assert miss(value([one if row % 4 else None for row, one in enumerate(REFERENCES)])) < miss(without)
    assert value([None] * N) == pytest.approx(without)
    assert value(REFERENCES[::-1]) == pytest.approx(without, abs=0.1)


def test_the_measure_of_likeness_that_fits_the_rewards_becomes_a_signal(estimator):
    """Here the characters are mostly those of the reasoning, and only the final answer counts."""
    answers, rewards = [f"{7919 * row % 1000}" for row in range(N)], np.arange(N) % 2
    texts = [f"{OLD[row]} " * 3 + f"The answer is {answers[row - 1 + rewards[row]]}." for row in range(N)]
    references = [f"{REFERENCES[row]} The answer is {answers[row]}." for row in range(N)]
    inputs = dict(estimator.processor(PROMPTS, texts, rewards, NEW, references=references))
    signals = with_reference_signals(inputs)["signals"][0, :, 0]
    assert signals.shape == (N, 2) and all(np.corrcoef(signal, rewards)[0, 1] > 0.95 for signal in signals.T)


def test_a_projects_references_save_labels(estimator, tmp_path):
    def predicted_gain(folder, **columns):
        project = pfn_ope_hf.Project(tmp_path / folder, estimator)
        project.add("old", pd.DataFrame({"prompt": PROMPTS, "response": OLD, "reward": OLD_REWARDS, **columns}))
        project.add("new", pd.DataFrame({"prompt": PROMPTS, "response": NEW}))
        return project.decide(["new"], scorer=is_right, budget=0, recheck=False).checks[0].difference

    assert predicted_gain("with", expected=REFERENCES) > predicted_gain("without") + 0.15


def test_a_scorer_is_a_signal_and_is_called_once_on_each_response(estimator):
    calls = []

    def cheap(prompt, response):
        calls.append(response)
        return 10 - 3 * is_right(prompt, response)

    assert miss(estimator.estimate(*COLUMNS, signals={"cheap": cheap}).value) < 0.04  # it is exact, on another scale
    estimator.estimate(*COLUMNS, signals={"cheap": cheap})
    assert len(calls) == N + sum(old != new for old, new in zip(OLD, NEW, strict=True))


def test_a_retired_scorers_scores_become_a_signal(estimator):
    experiment = estimator.experiment(PROMPTS, OLD, 3 * OLD_REWARDS - 2, {"new": NEW})
    while requests := experiment.ask():
        for request in requests:
            experiment.tell(request, is_right(request.prompt, request.response))
    assert experiment.result().ship == "new" and list(experiment.goal.table.signals) == ["reward, as scored before"]


def test_the_network_predicts_cells_that_are_not_run_from_the_scores_alone(estimator, embedded):
    is_easy = np.arange(N) % 2
    history = {name: (None, is_easy * (RNG.random(N) < 0.9)) for name in ("a", "b", "c")}
    candidates = {"new": lambda prompt: {"reward": 1}}
    test = estimator.experiment(PROMPTS, None, is_easy, candidates, history=history).goal
    predicted = estimator.network.predict(test.table, "reward")[0].rewards[:, 1]
    assert predicted[is_easy == 1].mean() > predicted[is_easy == 0].mean() + 0.5 and not embedded
