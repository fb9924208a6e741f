"""Stored checkpoints give the values that release 0.2's code gave. `cases.py` wrote those into answers.json."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from pfn_ope_hf import Estimator, InputError
from pfn_ope_hf.modeling.quantiles import central_interval

HERE = Path(__file__).parent
SCRIPT = runpy.run_path(str(HERE / "cases.py"))
TEXTS, ANSWERS = (json.loads((HERE / name).read_bytes()) for name in ("texts.json", "answers.json"))
CASES = {generation: SCRIPT["cases"](TEXTS, generation) for generation in (1, 2)}
EVERY_CASE = [(generation, name) for generation in CASES for name in CASES[generation]]


@pytest.fixture(scope="module")
def older():
    return {generation: Estimator.from_pretrained(folder) for generation, folder in SCRIPT["CHECKPOINTS"].items()}


def forward(estimator, arguments):
    return estimator.model(**estimator.processor(**arguments))


def assert_like(ends, stored, name, share):
    """Of both intervals. Where the log has gaps, that of the difference counts them twice, and is wider."""
    slack = share * (stored[1] - stored[0])
    assert ends[:2] == pytest.approx(stored[:2], abs=slack), name
    assert ends[2] < stored[2] + slack and ends[3] > stored[3] - slack, name
    assert ends[3] - ends[2] < 1.45 * (stored[3] - stored[2]) + 2 * slack, name


@pytest.mark.parametrize(("generation", "name"), EVERY_CASE)
def test_the_model_gives_the_old_answer(older, generation, name):
    output = forward(older[generation], CASES[generation][name])
    intervals = (central_interval(part[0].numpy(), 0.9) for part in (output.quantiles, output.difference_quantiles))
    found = [output.value.item(), output.difference.item(), *(end for ends in intervals for end in ends)]
    stored = ANSWERS[f"{generation} {name}"]
    assert found[:2] == pytest.approx(stored[:2], abs=1e-4)
    assert_like(found[2:], stored[2:], name, 0.03)
    assert all(item.isfinite().all() for item in output.values())
    assert output.keys() == output.__dataclass_fields__.keys() - {"loss"}


@pytest.mark.parametrize(("generation", "name"), EVERY_CASE)
def test_the_estimator_gives_the_old_value(older, generation, name):
    found, stored = SCRIPT["answer"](older[generation], CASES[generation][name]), ANSWERS[f"{generation} {name}"]
    assert found[:2] == pytest.approx(stored[:2], abs=1e-4)
    # Generation 1 knew neither a duplicate's reward, nor that passes and fails bound a mean.
    if generation > 1 or name not in ("copy", "broken", "boilerplate"):
        assert_like(found[2:], stored[2:], name, 0.3 if generation == 1 else 0.03)


@pytest.mark.parametrize(("generation", "name"), [(1, "plain"), (2, "sparse_history")])
def test_each_of_several_candidates_gets_its_own_answer(older, generation, name):
    arguments = CASES[generation][name]
    candidates = {name: CASES[generation][name]["target_responses"] for name in ("plain", "broken", "repeats")}
    together = forward(older[generation], arguments | {"target_responses": candidates}).system_values[0, 1:4]
    alone = [forward(older[generation], arguments | {"target_responses": one}).value for one in candidates.values()]
    torch.testing.assert_close(together, torch.cat(alone))


@pytest.mark.parametrize(("generation", "names"), [(1, ("few_rows", "judge")), (2, ("few_rows", "signals"))])
def test_padding_changes_no_answer(older, generation, names):
    model, processor = older[generation].model, older[generation].processor
    tasks = [processor(**CASES[generation][name]) for name in names]
    batch = processor.pad(tasks)
    for name in ("value", "quantiles"):
        torch.testing.assert_close(model(**batch)[name], torch.cat([model(**task)[name] for task in tasks]))
    has_entry = model.track_record(**batch).isfinite().all(2).tolist()
    assert has_entry == ([[False] * 2] * 2 if generation == 1 else [[False] * 6, [True, False, *[True] * 4]])


@pytest.mark.parametrize("generation", [1, 2])
def test_rows_come_back_in_the_callers_order(older, generation):
    plain = CASES[generation]["plain"]
    backwards = forward(older[generation], {name: column[::-1] for name, column in plain.items()})
    torch.testing.assert_close(backwards.rewards.flip(1), forward(older[generation], plain).rewards)


def test_the_track_record_is_in_the_tables_order(older):
    record = older[2].model.track_record(**older[2].processor(**CASES[2]["history"]))[0, :, 0]
    means = [np.mean(TEXTS["rewards"]), np.nan, *(np.mean(rewards) for _, rewards in TEXTS["history"].values())]
    np.testing.assert_allclose(record, means)


@pytest.mark.parametrize(
    ("added", "message"),
    [
        ({"history": TEXTS["history"]}, "generation 1.*a history"),
        ({"signals": dict.fromkeys("ab", (TEXTS["rewards"],) * 2)}, "generation 1.*more than one signal"),
    ],
)
def test_generation_1_refuses_what_it_cannot_use(older, added, message):
    with pytest.raises(InputError, match=message):
        older[1].estimate(**CASES[1]["plain"], **added)


def test_labels_go_through_the_estimator_alone(older):
    arguments = CASES[2]["plain"] | {"target_rewards": [1] * len(TEXTS["rewards"])}
    assert older[2].estimate(**arguments).value == pytest.approx(1)
    with pytest.raises(InputError, match="reads no target_rewards"):
        older[2].processor(**arguments)


def test_another_generations_inputs_are_refused(older, estimator):
    for processor in (older[1].processor, estimator.processor):
        with pytest.raises(InputError, match="another generation's processor"):
            older[2].model(**processor(**CASES[1]["few_rows"]))
