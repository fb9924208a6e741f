"""The pools' reference answers, where these are programs, fixes or plans."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from ..rows import Reference
from .agents import PLANBENCH_PROMPTS
from .source import Source

COLOURS = ("red", "blue", "orange", "yellow", "white", "magenta", "black", "cyan", "green", "violet", "silver", "gold")
MOVES = {
    "pick-up": "pick up the {} block",
    "put-down": "put down the {} block",
    "stack": "stack the {} block on top of the {} block",
    "unstack": "unstack the {} block from on top of the {} block",
}
JAVA_WITHOUT_EFFECT = re.compile(r"(?ms)^\s*(?:package |import |//)[^\n]*|/\*.*?\*/")
HUNK = re.compile(r"(?m)^@@ \S+ \+(\d+).*\n((?:[ +].*\n|-(?!-- ).*\n)+)")  # its first line's number, and its body
CONTEXT_LINES = 3  # of a hunk, before its first change


def conala(source: Source) -> Iterator[Reference]:
    (path,) = source.paths()
    return enumerate(record["snippet"][0] for record in source.json(path))


def mbpp(source: Source) -> Iterator[Reference]:
    (path,) = source.paths()
    code = {str(task["task_id"]): task["code"].replace("\r\n", "\n") for task in source.json_lines(path)}
    return ((prompt_id, code[prompt_id.split("_")[1]]) for prompt_id in source.pool["prompt_id"])


def planbench(source: Source) -> Iterator[Reference]:
    """The gold plan, in the words that the prompts use. It names the blocks a, b, c and so on."""
    for case in source.json(PLANBENCH_PROMPTS)["instances"]:
        steps = map(str.split, re.findall(r"\(([^()]+)\)", str(case["ground_truth_plan"])))
        plan = (MOVES[move].format(*(COLOURS[ord(block) - ord("a")] for block in blocks)) for move, *blocks in steps)
        yield case["instance_id"], "\n".join(plan)


def humaneval_java(source: Source) -> Iterator[Reference]:
    """The lines that a fix adds or changes, whatever their spacing."""
    for bug, path in source.by_system(r"/buggy/(.+)\.java"):
        buggy, fixed = _statements(source.text(path)), _statements(source.text(path.replace("/buggy/", "/correct/")))
        before, after = (["".join(line.split()) for line in side] for side in (buggy, fixed))
        changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
        yield bug, "\n".join(line for kind, _, _, start, end in changes if kind != "equal" for line in fixed[start:end])


def _statements(java: str) -> list[str]:
    return [line.strip() for line in JAVA_WITHOUT_EFFECT.sub("", java).splitlines() if line.strip()]


def defects4j(source: Source) -> Iterator[Reference]:
    """The hunk nearest the bug. A patch turns the fixed code into the buggy, so the fix is what it removes."""
    for bug in source.pool["prompt_id"].unique():
        project, number, name, line = re.findall(r"^([A-Za-z]+)_(\d+)_.*(/\w+\.java)_(\d+)-\d+$", bug)[0]
        for path in source.paths(f"*/{project}/patches/{number}.src.patch"):
            _, *files = re.split(r"(?m)^\+\+\+ ", source.files[path].read_bytes().decode(errors="replace"))
            if hunks := [hunk for file in files if name in file.partition("\n")[0] for hunk in HUNK.findall(file)]:
                _, body = min(hunks, key=lambda hunk: abs(int(hunk[0]) + CONTEXT_LINES - int(line)))
                yield bug, "\n".join(text[1:].strip() for text in body.splitlines() if text.startswith("-"))
