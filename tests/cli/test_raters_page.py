"""The raters' page, served by a real process to a real browser."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
N, HOSTILE = 60, "<img src=x onerror=\"document.title='hacked'\">"
DECIDE = "decide", "june.jsonl", "july.jsonl", "--serve", "--labels-file", "labels.jsonl", "--json"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    rows = [{"prompt": [*chat, {"role": "user", "content": f"Twice {n}?"}], "reference": 2 * n} for n in range(N)]
    write("june.jsonl", [row | {"response": f"{HOSTILE} wrong {n}"} for n, row in enumerate(rows)])
    write("july.jsonl", [row | {"response": f"right\n```python\nprint({2 * n})\n```"} for n, row in enumerate(rows)])
    Path("how.txt").write_text(f"Give 5 to a right answer. {HOSTILE}")


@pytest.fixture
def serve():
    processes = []

    def serve(*arguments):
        command = [sys.executable, "-m", "pfn_ope_hf", *map(str, arguments)]
        processes.append(
            process := subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return process, next(line.strip() for line in process.stderr if line.startswith("http"))

    yield serve
    for process in processes:
        process.kill()
        process.communicate()


def saved():
    return [json.loads(line) for line in Path("labels.jsonl").read_text().splitlines()]


def post(link, action, rater, **fields):
    with urllib.request.urlopen(link + action, json.dumps({"rater": rater, **fields}).encode(), 60) as reply:
        return json.load(reply)


def item_of(page):
    return page.locator("#work").get_attribute("data-item")


def press(page, key):
    with page.expect_response(re.compile("/(rate|skip|undo)$")) as reply:
        page.keyboard.press(key)
    expect(page.locator("#work")).to_have_attribute("data-item", (reply.value.json()["item"] or {"id": ""})["id"])


def right_key(page):
    return "5" if "right" in page.locator("#responses").inner_text() else "1"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_two_raters_reach_a_decision_by_keyboard_through_a_reload_and_a_restart(serve):
    arguments = *DECIDE, "--reward-range", 1, 5, "--instructions", "how.txt"
    process, link = serve(*arguments)
    assert link.startswith("http://127.0.0.1:")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        pages, fetched = [browser.new_context().new_page() for _ in range(2)], []
        for page, name in zip(pages, ("first rater", "second rater"), strict=True):
            page.on("request", lambda request: fetched.append(request.url))
            page.goto(link)
            page.keyboard.type(f"{name}\n")
            expect(page.locator("#responses section")).to_have_count(1)
        first, second = pages
        assert item_of(first) != item_of(second) and HOSTILE in first.locator("#instructions").inner_text()
        assert first.locator("#context h2").all_inner_texts() == ["User", "Assistant", "User", "Reference"]

        mistaken = item_of(first)
        press(first, "3")
        assert [line["reward"] for line in saved()] == [3]
        press(first, "u")
        assert item_of(first) == mistaken and not saved()
        first.keyboard.type("nsure 2 u\n")
        press(first, right_key(first))
        assert (saved()[0]["note"], saved()[0]["rater"]) == ("sure 2 u", "first rater")
        press(first, "s")
        held = item_of(second)
        second.reload()
        expect(second.locator("#work")).to_have_attribute("data-item", held)

        process.send_signal(signal.SIGKILL)
        process.wait()
        second.keyboard.press(right_key(second))
        expect(second.locator("#message")).to_contain_text("does not answer")
        process, same_link = serve(*arguments)
        press(second, right_key(second))
        assert same_link == link and saved()[-1]["label_id"] == held

        deadline = time.monotonic() + 120
        while any(working := ["That was all" not in page.locator("#state").inner_text() for page in pages]):
            assert time.monotonic() < deadline
            for page, is_working in zip(pages, working, strict=True):
                assert not re.search("june|july", page.content()) and page.title() == "Rate responses"
                if is_working and item_of(page) and not page.locator("#controls").is_hidden():
                    assert page.locator("#responses pre").count() == (right_key(page) == "5")
                    press(page, right_key(page))
        assert all(url.startswith(link) for url in fetched)
    decision = json.loads(process.communicate(timeout=30)[0])["decision"]
    assert process.returncode == 0 and decision["ship"] == "july" and decision["labels_used"] < 2 * N
    late = len({line["label_id"] for line in saved()}) - decision["labels_used"]
    assert late in (0, 1)  # the other rater's last item may come after the result, and is kept
    assert decision["agreement"]["items"] >= 3 and decision["agreement"]["same"] == 1
    assert not any(line.get("skipped") for line in saved())  # the other rater took it


def test_comparisons_need_the_secret_and_an_item_that_one_leaves_goes_to_another(serve):
    process, link = serve(*DECIDE, "--pairwise")
    for wrong in (link[:-2] + "/", link.rsplit("/", 2)[0] + "/"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            post(wrong, "next", "stranger")
    left = post(link, "next", "leaver")["item"]["id"]
    with pytest.raises(urllib.error.HTTPError, match="400"):
        post(link, "rate", "leaver", id=left, ratings={"preference": 7})
    post(link, "leave", "leaver")
    state, rated = post(link, "next", "stayer"), []
    deadline = time.monotonic() + 120
    while not state["is_finished"]:
        assert time.monotonic() < deadline
        if not (item := state["item"]):
            state = post(link, "next", "stayer")
            continue
        rated.append(item["id"])
        ratings = {"preference": "right" in str(item["responses"][0])}
        state = post(link, "rate", "stayer", id=item["id"], ratings=ratings)
    decision = json.loads(process.communicate(timeout=30)[0])["decision"]
    assert left in rated and decision["ship"] == "july" and decision["preferences"]["july"]["losses"] == 0


def test_raters_need_a_scale(run):
    assert "--reward-range" in run(*DECIDE).err
