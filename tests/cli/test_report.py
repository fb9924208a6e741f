"""The page in a real browser, users' text in every output, and writes that fail."""

import shutil
from datetime import date

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "</div><script>document.title='ran'</script><img src=x.png> [red]x[/] \x1b[2J $\\frac{$ {{7*7}}"


@pytest.fixture(scope="module")
def browse():
    """Opens a file, and returns the page with every request and complaint that it caused."""
    if not CHROMIUM:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def browse(path):
            page, events = browser.new_page(offline=True), []
            page.on("request", lambda request: events.append(request.url))
            page.on("console", lambda message: events.append(message.text))
            page.goto(path.as_uri())
            return page, events

        yield browse
        browser.close()


@pytest.fixture
def hostile(write, logged_rows, candidate_rows):
    """One file in which every text that is shown, names included, is `HOSTILE`."""
    rows = [row | {"system": "old"} for row in logged_rows]
    rows += [row | {"system": HOSTILE, "response": f"{HOSTILE} {row['response']}"} for row in candidate_rows]
    rows = [row | {"topic": HOSTILE, HOSTILE: row.pop("reward", None)} for row in rows]
    return [
        write("hostile.jsonl", rows),
        "--logged-system",
        "old",
        "--by",
        "topic",
        "--reward",
        HOSTILE,
        "--maximise",
        HOSTILE,
    ]


def test_the_page_shows_the_decision_and_needs_nothing_else(
    run, browse, tmp_path, logged, labelled, write, candidate_rows
):
    files = [labelled("bad", -2), labelled("good", 2), write("half.jsonl", candidate_rows[:20])]
    done = run("estimate", logged, *files, "--fail-if-worse", "--report", tmp_path / "out.html", "--json")
    page, events = browse(tmp_path / "out.html")
    assert done.code == 1 and events == [(tmp_path / "out.html").as_uri()]
    ranked = sorted(done.json["candidates"], key=lambda entry: entry["rank"])
    assert page.locator(".ranking tbody th").all_inner_texts() == [entry["name"] for entry in ranked]
    assert page.locator(".ranking tbody td:first-of-type").all_inner_texts() == [entry["verdict"] for entry in ranked]
    assert page.locator("#gate").inner_text().startswith("Gate failed")
    assert page.locator("img").evaluate("image => image.naturalWidth") > 0
    assert "words" in page.locator(".profile").inner_text()
    assert "unmatched_prompts" in page.locator(".warnings").first.inner_text()
    last = page.locator("details").last
    assert not last.locator(".pair").first.is_visible()
    last.locator("summary").click()
    assert "The sum comes to" in last.locator(".pair").first.inner_text()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


@pytest.mark.parametrize(
    ("shifts", "headline"),
    [((-2, 2), "second is better than the log."), ((-2, -3), "Every candidate is worse"), ((-2, 0), "Cannot tell")],
)
def test_the_page_starts_with_the_outcome(run, browse, tmp_path, logged, labelled, shifts, headline):
    run("estimate", logged, *map(labelled, ("first", "second"), shifts), "--report", tmp_path / "out.html")
    assert browse(tmp_path / "out.html")[0].locator("body").inner_text().startswith(headline)


def test_a_warning_that_candidates_share_is_given_once(run, tmp_path, logged, write, candidate_rows):
    files = [write(f"{name}.jsonl", candidate_rows[:5]) for name in ("one", "two", "three")]
    done = run("estimate", logged, *files, "--report", tmp_path / "out.html")
    for output in (done.out, (tmp_path / "out.html").read_text()):
        assert (output.count("few_rows"), output.count("unmatched_prompts")) == (1, 1)


def test_users_text_stays_text_in_the_page(run, browse, tmp_path, hostile):
    assert run("estimate", *hostile, "--report", tmp_path / "out.html").code == 0
    page, events = browse(tmp_path / "out.html")
    shown = HOSTILE.replace("\x1b", "\\x1b")
    assert len(events) == 1 and page.locator("script").count() == 0 and page.title() != "ran"
    assert page.locator(".ranking tbody th").first.inner_text() == shown
    assert shown in page.locator(".pair").first.inner_text()
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True, True]


@pytest.mark.parametrize("command", [["estimate"], ["validate"], ["validate", "--candidate-system", "absent"]])
def test_users_text_stays_text_in_the_terminal(run, hostile, command):
    done = run(*command, *hostile)
    assert "\x1b[2J" not in done.out + done.err and "]x[/] \\x1b[2J" in done.out + done.err


def test_the_log_against_itself_can_be_drawn(run, tmp_path, logged):
    assert run("estimate", logged, logged, "--report", tmp_path / "out.html").code == 0
    assert "No row is predicted to change" in (tmp_path / "out.html").read_text()


def test_the_report_never_replaces_an_input(run, logged, candidate):
    before = candidate.read_bytes()
    assert run("estimate", logged, candidate, "--report", candidate).code == 2 and candidate.read_bytes() == before


FULL_DISK = "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
CTRL_C = "signal.raise_signal(signal.SIGINT)"
WHILE_WRITING = """
import resource, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def hook(event, arguments):
    if event == {event!r} and str(arguments[0]).endswith("out.html"):
        {trouble}
sys.addaudithook(hook)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("event", "trouble", "code"), [("open", FULL_DISK, 2), ("os.rename", CTRL_C, 130)])
def test_a_failed_write_leaves_the_earlier_report_whole(run, start, tmp_path, logged, candidate, event, trouble, code):
    report = tmp_path / "reports" / "out.html"
    report.parent.mkdir()
    run("estimate", logged, candidate, "--report", report)
    earlier = report.read_bytes()
    script = WHILE_WRITING.format(event=event, trouble=trouble)
    done = start("estimate", logged, candidate, "--level", "0.8", "--report", report, first=script)()
    assert done.code == code and "Traceback" not in done.err
    assert report.read_bytes() == earlier and list(report.parent.iterdir()) == [report]


def test_the_page_shows_how_the_use_of_tools_changed(run, browse, tmp_path, write, logged_rows):
    def trace(row, tool):
        call = {"role": "assistant", "content": [{"type": "tool_use", "name": tool, "input": {"n": row["prompt_id"]}}]}
        answer = {"role": "assistant", "content": row["response"]}
        return {"messages": [{"role": "user", "content": row["prompt"]}, call, answer]}

    logged = write("logged.jsonl", [trace(row, "search") | {"reward": row["reward"]} for row in logged_rows])
    new = write("new.jsonl", [trace(row, HOSTILE if n % 4 else "search") for n, row in enumerate(logged_rows)])
    done = run("estimate", logged, new, "--report", tmp_path / "out.html", "--json")
    assert any(warning.startswith("unlike_history:") for warning in done.json["candidates"][0]["warnings"])
    page, events = browse(tmp_path / "out.html")
    assert len(events) == 1 and "in 75% of responses" in page.locator(".tools p").inner_text()
    assert "<script>" in page.locator(".tools tbody th").first.inner_text()
    assert page.locator(".tools td").all_inner_texts() == ["0% → 75%", "0 → 0.75", "new", "100% → 25%", "1 → 0.25", ""]


@pytest.fixture
def decided(run, write, tmp_path, logged_rows, candidate_rows):
    """A project in which a candidate whose name and texts are `HOSTILE` has been decided."""
    (tmp_path / "scorer.py").write_text(
        "def score(prompt, response):\n    i = int(prompt.split()[2])\n"
        "    return i * 7 % 5 + ('sum' in response) * (3 if i % 8 else -1)"
    )
    new = [row | {"response": f"{HOSTILE} {row['response']}"} for row in candidate_rows]
    name, folder = HOSTILE.replace("\x1b", ""), tmp_path / "releases"
    run("project", "add", folder, write("june.jsonl", logged_rows))
    run("project", "add", folder, write("new.jsonl", new), "--name", name)
    flags = "--scorer", f"{tmp_path}/scorer.py:score", "--margin", 0.25, "--report", tmp_path / "out.html", "--json"
    return run("decide", "--project", folder, name, *flags, "--promote").json["decision"]


def test_a_decisions_page_has_what_a_manager_signs(browse, tmp_path, decided):
    page, events = browse(tmp_path / "out.html")
    assert len(events) == 1 and page.locator("script").count() == 0
    assert page.locator("#advice").inner_text() == decided["advice"] and decided["ship"]
    facts = page.locator("#facts").inner_text()
    assert all(word in facts for word in (str(date.today()), "scorer.py:score", "june 0", "paired t-test"))
    assert page.locator(".ranking tbody tr").inner_text().startswith("reward may lose at most 0.25\tmet")
    first, last = (page.locator(".pair").nth(place).inner_text() for place in (0, -1))
    assert first.startswith("Regression") and last.startswith("Gain") and "It is" in last and "<script>" in last
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_projects_page_draws_its_systems_and_decisions(run, browse, tmp_path, decided):
    shown = run("project", "show", tmp_path / "releases", "--report", tmp_path / "show.html")
    page, events = browse(tmp_path / "show.html")
    assert len(events) == 1 and page.locator("script").count() == 0
    assert page.locator("#systems tbody th").all_inner_texts() == ["june", decided["ship"]]
    assert (
        page.locator("#spending").inner_text() in shown.out
        and decided["advice"] in page.locator("#decisions").inner_text()
    )
    assert page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)") == [True, True]
