import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from pfn_ope_hf.cli.demo import EXAMPLE

HOSTILE = "a|b <img src=x> [c](http://example.com) **d** `e` @someone #12 $x$ :tada: \\ &amp;"


@pytest.fixture
def workflow(recipe):
    return recipe("GitHub Actions", "yaml", "ci.md")


def test_the_workflows_step_decides_and_writes_its_summary_and_tests(workflow, shell):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    shell("pfn-ope project add releases logged.jsonl")
    step = " ".join(re.search(r"run: >-\n(.*?)\n +- name", workflow, re.DOTALL)[1].split())
    Path("summary.md").write_text("An earlier step's.\n")
    for sha, file, code in (("1" * 40, "candidate.jsonl", 0), ("2" * 40, "logged.jsonl", 1)):
        shutil.copy(file, f"{sha[:8]}.jsonl")
        assert shell(step, GITHUB_SHA=sha, GITHUB_STEP_SUMMARY="summary.md")[0] == code
        suite = ElementTree.parse("decision.xml").find("testsuite")
        assert (suite.get("tests"), suite.get("failures")) == ("2", str(2 * code)) and len(
            suite.findall("*/failure")
        ) == 2 * code
    summary = Path("summary.md").read_text("utf-8")
    assert summary.startswith("An earlier") and "Ship 11111111" in summary and "Keep 11111111" in summary


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on the PATH")
def test_the_workflow_passes_actionlint(workflow):
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_names_stay_text_in_the_summary_and_the_xml(write, estimator):
    from pfn_ope_hf.cli import main

    rows = [
        {"prompt": str(i), "system": name, "response": name, "reward": (name != "old") + i % 2}
        for i in range(40)
        for name in ("old", HOSTILE, "\x1b")
    ]
    Path("scorer.py").write_text("def score(p, r):\n    return (r != 'old') + int(p) % 2")
    command = ["decide", str(write("all.jsonl", rows)), "--logged-system", "old", "--scorer", "scorer.py:score"]
    assert main([*command, "--summary", "out.md", "--junit", "out.xml"]) == 0
    page = ElementTree.fromstring(
        f"<body>{MarkdownIt('commonmark').enable('table').render(Path('out.md').read_text('utf-8'))}</body>"
    )
    assert HOSTILE in ["".join(cell.itertext()) for cell in page.iter("td")]
    assert not {"a", "img", "strong"} & {element.tag for element in page.iter()}
    assert {"@someone", "#12", ":tada:"} <= {code.text for code in page.iter("code")}
    assert HOSTILE in {case.get("classname") for case in ElementTree.parse("out.xml").iter("testcase")}
    assert main([*command, "--junit", "scorer.py"]) == main([*command, "--summary", "all.jsonl"]) == 2


def test_a_summary_stays_within_githubs_limit(write):
    from pfn_ope_hf.cli import main

    rows = [
        {
            "prompt": str(i),
            "topic": f"{i // 2} " + "long name, " * 600,
            "system": name,
            "response": name,
            "reward": i % 2,
        }
        for i in range(400)
        for name in "ab"
    ]
    Path("scorer.py").write_text("def score(p, r):\n    return int(p) % 2")
    flags = "--logged-system a --by topic --trust-labels --scorer scorer.py:score --summary out.md"
    assert main(["decide", str(write("all.jsonl", rows)), *flags.split()]) == 1
    assert Path("out.md").stat().st_size < 2**19 and "more lines are in" in Path("out.md").read_text("utf-8")


def test_the_workflow_keeps_its_labels_when_another_push_came_first(workflow, recipe, monkeypatch):
    def bash(script, folder="."):
        subprocess.run(["bash", "-ec", script], cwd=folder, check=True)

    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "pfn-ope")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "pfn-ope@example.com")
    bash("git init -q --bare origin && git clone -q origin code && git -C code commit -q --allow-empty -m Start")
    shutil.copy(EXAMPLE / "logged.jsonl", "code/june.jsonl")
    bash(recipe("GitHub Actions", "sh", "ci.md"), "code")
    bash('git clone -q --depth 1 --branch releases "file://$PWD/origin" job')
    bash("touch other && git add other && git commit -qm Other && git push -q origin releases", "code/releases")
    bash("mkdir labels && echo paid > labels/paid.jsonl", "job")
    bash(re.search(r"run: \|\n(.*?)\n +- ", workflow, re.DOTALL)[1], "job")
    bash("git cat-file -e releases:labels/paid.jsonl && git cat-file -e releases:other", "origin")
