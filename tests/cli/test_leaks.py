"""No text of a response leaves through a scorer's error."""

import json
from pathlib import Path

import pytest

from pfn_ope_hf import Project

RESPONSE = "Mrs Quillfeather owes 48213.\nHer PIN is ox7 and 秘密の言葉"
SECRETS = ["quillfeather", "48213", "ox7", "秘密", "79d8", "owes", "her pin"]
FAULTS = [
    "float(response)",
    "{}[response.split()[1].lower()]",
    "{}[json.dumps(response)]",
    "{}[response.encode()]",
    "fail(f'cannot grade {response[:11]}')",
    "fail(row['reference'])",
    "response",
    "{response: 1, 'other': 2}",
]


def assert_hidden(text):
    assert not [secret for secret in SECRETS if secret in text.casefold()], text


@pytest.mark.parametrize("fault", FAULTS)
def test_no_output_quotes_the_response_and_no_file_is_wider_than_the_inputs(run, write, tmp_path, monkeypatch, fault):
    monkeypatch.chdir(tmp_path)
    Path("scorer.py").write_text(
        "import json\ndef fail(text):\n    raise ValueError(text)\n"
        f"def score(prompt, response, row):\n    return {fault} if 'Mrs' in response else 1"
    )
    for name in ("old", "new"):
        texts = (RESPONSE if name == "new" and i % 3 == 0 else name for i in range(30))
        rows = [{"prompt": f"{i}?", "response": text, "reference": "Quillfeather"} for i, text in enumerate(texts)]
        write(f"{name}.jsonl", rows).chmod(0o600)
    run("project", "add", "releases", "old.jsonl")
    outputs = "--summary", "out.md", "--junit", "out.xml", "--json"
    done = run("decide", "--project", "releases", "new.jsonl", "--scorer", "scorer.py:score", *outputs)
    assert done.code == 1 and done.json["warnings"][0].startswith("scorer_failed")
    run("project", "show", "releases", "--report", "season.html")
    shown = [Path("out.md"), Path("out.xml"), *Path("releases/events").iterdir()]
    for text in (json.dumps(done.json["warnings"], ensure_ascii=False), done.err, *map(Path.read_text, shown)):
        assert_hidden(text)
    assert not any(
        path.stat().st_mode & 0o077 for path in (*shown, Path("season.html"), *Path("releases").glob("*/[!.]*"))
    )


def test_a_batchs_error_hides_all_of_its_responses_and_keeps_its_own_words(estimator, tmp_path):
    class Batch:
        def score_batch(self, items):
            raise ConnectionError(f"the grader is down; it got {items[-1].response}")

    project = Project(tmp_path, estimator)
    project.add("old", [{"prompt": f"{i}?", "response": "No."} for i in range(30)])
    project.add("new", [{"prompt": f"{i}?", "response": RESPONSE} for i in range(30)])
    warnings = " ".join(project.decide(["new"], scorer=Batch()).warnings)
    assert "ConnectionError('the grader is down; it got [...]" in warnings
    assert_hidden(warnings)
