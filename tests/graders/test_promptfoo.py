import json
import os
import shutil
from pathlib import Path

import pytest

N = 70
PROVIDER = """
module.exports = class {
  id() { return "doubler-SKILL"; }
  async callApi(prompt) {
    require("fs").appendFileSync("generated.txt", "x");
    const number = Number(prompt.match(/\\d+/)[0]);
    return { output: `>>SKILL says ${2 * number + ((number * 7) % 10 >= SKILL)}` };
  }
};
"""
GRADER = """
module.exports = (output, { prompt, vars }) => {
  require("fs").appendFileSync("calls.txt", output + "\\n");
  return prompt === `Double ${vars.number}. {{ 1 + 1 }}` ? 1 / output.length : 0;
};
"""
needs_promptfoo = pytest.mark.skipif(not shutil.which("promptfoo"), reason="needs promptfoo on the PATH")


@pytest.fixture(autouse=True)
def config(folder):
    for skill in (3, 9):
        Path(f"skill{skill}.js").write_text(PROVIDER.replace("SKILL", str(skill)))
    Path("grader.js").write_text(GRADER)
    tests = [
        {"vars": {"number": i}, "assert": [{"type": "regex", "value": f" {2 * i}$", "metric": "right"}]}
        for i in range(N)
    ]
    default = {
        "assert": [{"type": "javascript", "value": "file://grader.js"}],
        "options": {"transform": "output.slice(2)"},
    }
    prompt = "Double {{ number }}. {% raw %}{{ 1 + 1 }}{% endraw %}"
    config = {
        "prompts": [prompt],
        "providers": ["file://skill3.js", "file://skill9.js"],
        "defaultTest": default,
        "tests": tests,
    }
    Path("promptfooconfig.yaml").write_text(json.dumps(config))


@needs_promptfoo
@pytest.mark.slow
def test_the_recipe_goes_from_unscored_runs_to_a_decision_and_grades_only_the_chosen(recipe, shell):
    Path("unscored.js").write_text(recipe("promptfoo", "js"))
    code, output = shell(
        recipe("promptfoo", "sh"), "--labels-file", "labels.jsonl", OLD="file://skill3.js", NEW="file://skill9.js"
    )
    assert code == 0 and "Ship" in output, output
    calls, labels = (
        Path("calls.txt").read_text().splitlines(),
        list(map(json.loads, Path("labels.jsonl").read_text().splitlines())),
    )
    assert sorted(calls) == sorted(label["response"] for label in labels) and len(calls) < 1.6 * N
    assert len(Path("generated.txt").read_text()) == 2 * N
    shell("promptfoo eval --output full.json")
    full = {one["response"]["output"]: one for one in json.loads(Path("full.json").read_text())["results"]["results"]}
    for label in labels:
        assert (label["score"], label["namedScores.right"]) == (
            full[label["response"]]["score"],
            full[label["response"]]["namedScores"]["right"],
        )

    Path("promptfooconfig.yaml").write_text("tests: [")
    code, output = shell("pfn-ope decide old.json new.json --promptfoo promptfooconfig.yaml --labels-file labels.jsonl")
    assert (
        code == 2
        and "promptfoo exited with" in output
        and len(Path("labels.jsonl").read_text().splitlines()) == len(labels)
    )


@pytest.mark.parametrize(
    ("version", "message"),
    [(None, "npm install promptfoo"), ("0.99.3", "is 0.99.3"), ("0.121.0", "promptfoo's own results")],
)
def test_a_missing_or_old_promptfoo_or_another_file_is_named(shell, write, monkeypatch, tmp_path, version, message):
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), "/bin"]))
    if version:
        Path("promptfoo").write_text(f"#!/bin/sh\necho {version}")
        Path("promptfoo").chmod(0o755)
    files = (write(f"{name}.jsonl", [{"prompt": str(i), "response": name} for i in range(9)]) for name in "ab")
    code, output = shell("pfn-ope decide {} {} --promptfoo promptfooconfig.yaml".format(*files))
    assert code == 2 and message in output


def replayed(shell, assertions, variables=None, **default):
    """The labels of a decision on unscored runs, its output, and promptfoo's own score of each output."""
    config = json.loads(Path("promptfooconfig.yaml").read_text())
    tests = [{"vars": {"number": i} | (variables or {})} for i in range(8)]
    for name, own in (("bare.yaml", []), ("promptfooconfig.yaml", assertions)):
        Path(name).write_text(json.dumps(config | {"tests": tests, "defaultTest": {"assert": own} | default}))
    shell("promptfoo eval --config bare.yaml --output all.json")
    flags = "--logged-system doubler-3 --promptfoo promptfooconfig.yaml --labels-file labels.jsonl --spend-all"
    _, output = shell(f"pfn-ope decide all.json {flags}")
    return [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()], output


@needs_promptfoo
@pytest.mark.slow
def test_an_assertion_sees_the_provider_and_the_variables_as_they_were(shell):
    seen = (
        "context.provider.id() === 'doubler-' + output[2]",
        "Object.keys(context.vars).filter((name) => !name.startsWith('__')).join() === 'number,token'",
        "context.vars.token === 'plain'",
        "context.providerResponse.providerTransformedOutput === output",
    )
    labels, output = replayed(shell, [{"type": "javascript", "value": one} for one in seen], {"token": "plain"})
    assert [label["score"] for label in labels] == [1] * 16, output


@needs_promptfoo
@pytest.mark.slow
@pytest.mark.parametrize(
    ("assertion", "cause"),
    [
        ({"type": "javascript", "value": "undefinedName"}, "Custom function threw"),
        ({"type": "similar", "value": "4", "provider": "file://embedder.js"}, "over quota"),
        ({"type": "max-score"}, "compares providers"),
        ({"type": "javascript", "value": "!!context.providerResponse.providerTransformedOutput"}, "before the test's"),
    ],
)
def test_an_assertion_that_breaks_or_cannot_be_replayed_gives_no_label(shell, assertion, cause):
    Path("embedder.js").write_text(
        "module.exports = class { id() { return 'e'; } async callEmbeddingApi() { return { error: 'over quota' }; } };"
    )
    labels, output = replayed(shell, [assertion], options={"transform": "output.slice(2)"})
    assert not labels and cause in output, output
