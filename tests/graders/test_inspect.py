import json
import sys
from pathlib import Path

import pytest

inspect_ai = pytest.importorskip("inspect_ai")
pytestmark = pytest.mark.slow

N = 80
TASK = f"""
import re

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, ModelAPI, ModelOutput, modelapi
from inspect_ai.scorer import Score, accuracy, choice, match, scorer
from inspect_ai.solver import multiple_choice


class Doubler(ModelAPI):
    '''It is right on so many tenths of the numbers as its name says.'''

    def __init__(self, model_name, base_url=None, api_key=None, config=GenerateConfig(), **_):
        super().__init__(model_name, base_url, api_key, [], config)

    async def generate(self, input, tools, tool_choice, config):
        number = int(re.search(r"Double (\\d+)", input[-1].text)[1])
        answer = 2 * number + (number * 7 % 10 >= int(self.model_name))
        letter = re.search(rf"(\\w)\\) {{answer}}\\b", input[-1].text)
        text = f"ANSWER: {{letter[1]}}" if letter else f"{{self.model_name}} says {{answer}}"
        return ModelOutput.from_content("doubler", text)


modelapi("doubler")(lambda: Doubler)


@scorer(metrics=[accuracy()])
def doubled():
    async def score(state, target):
        with open("calls.txt", "a") as calls:
            print(state.output.completion, file=calls)
        if open("mood.txt").read() == "down":
            raise ConnectionError("the grader is down")
        is_right = state.output.completion.split()[-1] == target.text == str(2 * state.metadata["number"])
        return Score(value="C" if is_right else "I")

    return score


def samples(**fields):
    own = [{{name: value(i) for name, value in fields.items()}} for i in range({N})]
    return [Sample(f"Double {{i}}.", id=i + 1, metadata={{"number": i}}, **own[i]) for i in range({N})]


@task
def doubling(kind="own"):
    if kind == "choice":
        options = samples(choices=lambda i: [str(2 * i + (k + i) % 3) for k in range(3)], target=lambda i: "ACB"[i % 3])
        return Task(options, solver=multiple_choice(), scorer=choice())
    scorers = [doubled(), match(numeric=True)] if kind == "both" else doubled()
    return Task(samples(target=lambda i: str(2 * i)), scorer=scorers)
"""


@pytest.fixture(autouse=True)
def task(folder):
    Path("task.py").write_text(TASK)
    Path("mood.txt").write_text("up")


def evaluate(skill, kind="own", score=False, **options):
    from inspect_ai._eval.loader import load_task_spec

    (task,) = load_task_spec("task.py", {"kind": kind})
    (log,) = inspect_ai.eval(task, model=f"doubler/{skill}", score=score, display="none", **options)
    assert log.status == "success", log.error
    return log


def in_full(kind="own"):
    """Each score of Inspect's own run, by the sample and the response."""
    samples = [sample for skill in (3, 9) for sample in evaluate(skill, kind, score=True).samples]
    return {(str(s.id), s.output.completion): {k: float(v.value == "C") for k, v in s.scores.items()} for s in samples}


def labels(pattern="**/*labels*.jsonl"):
    return [json.loads(line) for path in Path().glob(pattern) for line in path.read_text().splitlines()]


def test_the_recipe_goes_from_unscored_runs_to_a_decision_and_grades_only_the_chosen(recipe, shell):
    *runs, decide = recipe("Inspect", "sh").splitlines()
    for line, skill in zip(runs, (3, 9), strict=True):
        assert "--no-score" in line
        evaluate(skill, log_dir=line.split()[-1])
    code, output = shell(decide)
    calls, bought = Path("calls.txt").read_text().splitlines(), labels()
    assert code == 0 and "Ship" in output, output
    assert sorted(calls) == sorted(label["response"] for label in bought) and 60 <= len(calls) < 1.5 * N
    full = in_full()
    assert all(label["reward"] == full[label["prompt_id"], label["response"]]["doubled"] for label in bought)


@pytest.mark.parametrize(
    ("kind", "flags"), [("both", "--require doubled --require match=0.1"), ("choice", "--require choice")]
)
def test_each_label_of_a_project_is_that_of_inspects_own_run(shell, monkeypatch, kind, flags):
    monkeypatch.setattr("pfn_ope_hf.project.parts.PART_BYTES", 100_000)  # so that a log is kept in parts
    for name, skill in (("old", 3), ("new", 9)):
        location = Path(evaluate(skill, kind, log_format="json" if kind == "both" else "eval").location)
        shell(f"pfn-ope project add releases {location} --name {name}")
        location.unlink()
    if kind == "both":
        assert "Say what each must do" in shell("pfn-ope decide --project releases new --inspect")[1]
    code, output = shell(f"pfn-ope decide --project releases new --inspect {flags}")
    assert code == 0, output
    full = in_full(kind)
    assert all(
        label.items() >= full[label["prompt_id"], label["response"]].items()
        for label in labels("releases/labels/*.jsonl")
    )


def test_a_grader_that_fails_or_is_missing_gives_one_message_and_loses_no_label(shell, monkeypatch):
    command = f"pfn-ope decide {evaluate(3, score=True).location} {evaluate(9).location} --inspect"
    assert shell(f"{command} --budget 15")[0] == 1 and len(before := labels()) == 15
    Path("mood.txt").write_text("down")
    code, output = shell(command)
    assert code == 2 and "the grader is down" in output and labels() == before
    assert "cannot make its scorers" in shell(f"{command} no_such_scorer")[1]
    monkeypatch.setitem(sys.modules, "inspect_ai._eval.score", None)
    assert "does not work with inspect-ai" in shell(command)[1]


OTHER_TASKS = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, ModelAPI, ModelOutput, modelapi
from inspect_ai.scorer import Score, accuracy, metric, model_graded_fact, scorer
from inspect_ai.solver import solver


class Grader(ModelAPI):
    '''It is right on so many tenths of the numbers as its name says. As a grader, 4 passes everything.'''

    def __init__(self, model_name, base_url=None, api_key=None, config=GenerateConfig(), **_):
        super().__init__(model_name, base_url, api_key, [], config)

    async def generate(self, input, tools, tool_choice, config):
        if "GRADE" not in input[-1].text:
            is_right = int(input[-1].text) % 10 < int(self.model_name)
            return ModelOutput.from_content("grader", f"{{self.model_name}}: {{'spot on' if is_right else 'astray'}}")
        print(self.model_name, file=open("graders.txt", "a"))
        is_passed = self.model_name == "4" or "spot on" in input[-1].text
        return ModelOutput.from_content("grader", "GRADE: " + "IC"[is_passed])


modelapi("grader")(lambda: Grader)


@solver
def acting():
    async def solve(state, generate):
        state.store.set("is_done", state.sample_id % 10 < int(state.model.name))
        state.output = ModelOutput.from_content("grader", "Done.")
        return state

    return solve


@metric
def spread():
    return lambda scores: 1 / (len(scores) - 1)


@scorer(metrics={{"solved": [accuracy(), spread()]}})
def outcome():
    async def score(state, target):
        return Score(value={{"solved": state.store.get("is_done"), "remark": "as stored"}})

    return score


@task
def other(kind):
    samples = [Sample(str(i), id=i + 1, target="it") for i in range({N})]
    if kind == "store":
        return Task(samples, solver=acting(), scorer=outcome())
    return Task(samples, scorer=model_graded_fact())
"""


def other_task(kind, skill, **options):
    from inspect_ai._eval.loader import load_task_spec

    Path("other.py").write_text(OTHER_TASKS)
    (task,) = load_task_spec("other.py", {"kind": kind})
    (log,) = inspect_ai.eval(task, model=f"grader/{skill}", display="none", **{"score": False} | options)
    assert log.status == "success", log.error
    return log.location


@pytest.mark.parametrize(
    ("roles", "flags", "grader"),
    [({}, "", "7"), ({"grader": "grader/5"}, "", "5"), ({"grader": "grader/4"}, "--judge-model grader/6", "6")],
)
def test_one_model_grades_every_log(shell, roles, flags, grader):
    old, new = other_task("judged", 7), other_task("judged", 4, model_roles=roles)
    code, output = shell(f"pfn-ope decide {old} {new} --inspect {flags}")
    assert code == 1 and set(Path("graders.txt").read_text().split()) == {grader}, output


@pytest.mark.parametrize("is_scored", [False, True])
def test_equal_answers_with_other_stores_are_graded_whatever_the_metrics(shell, is_scored):
    old, new = other_task("store", 9, score=is_scored), other_task("store", 2)
    shell(f"pfn-ope project add releases {old} --name old")
    for files in (f"{old} {new}", f"--project releases {new}"):
        code, output = shell(f"pfn-ope decide {files} --inspect --margin 0.05")
        assert code == 1 and "the candidate is worse" in output and "scorer_failed" not in output, output
