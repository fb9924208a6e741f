"""The assertions of the user's own promptfoo config, run by their promptfoo on the chosen outputs."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..experiment.requests import Failure, Request, Score
from ..modeling.errors import InputError
from ..readers.containers import read_records
from ..readers.formats import promptfoo
from ..readers.log import reading
from ..readers.origins import Origins
from ..readers.records import JsonObject, Void, dict_or_empty, dig
from ..readers.scores import read_named_scores

ROWS_A_RUN = 24  # promptfoo takes seconds to start, so it gets many at once
OLDEST = (0, 121)
REPLAY = Path(__file__).with_name("promptfoo_replay.cjs")
_QUIET = ("--no-share", "--no-table", "--no-progress-bar")


class PromptfooGrader:
    def __init__(self, origins: Origins, config: Path, timeout: float) -> None:
        self._origins, self._config, self._timeout = origins, config, timeout
        self._results: dict[Path, dict[str, JsonObject]] = {}
        with reading(config):
            config.stat()
        places = os.pathsep.join([str(Path("node_modules/.bin").resolve()), os.environ.get("PATH", "")])
        if not (command := shutil.which("promptfoo", path=places)):
            raise InputError("--promptfoo needs promptfoo, on the PATH or in node_modules: npm install promptfoo.")
        with tempfile.TemporaryDirectory() as empty:  # even --version fails beside a config that is broken
            said = subprocess.run(
                [os.path.abspath(command), "--version"],
                capture_output=True,
                text=True,
                stdin=subprocess.DEVNULL,
                cwd=empty,
            ).stdout
        found = re.search(r"^(\d+)\.(\d+)\.\d+", said, re.MULTILINE)
        if not found or tuple(map(int, found.groups())) < OLDEST:
            needed = ".".join(map(str, OLDEST))
            raise InputError(
                f"{command} is {found[0] if found else 'not working'}. Install promptfoo {needed} or later."
            )
        if not (first := origins.first) or first.place not in self._stored(first.path):
            raise InputError(
                "--promptfoo grades promptfoo's own results. Give the .json file of `--output` for each run."
            )
        self._command, self.name = command, f"promptfoo's assertions in {config.name}"

    def __call__(self, requests: Sequence[Request]) -> list[Score | Failure]:
        origins = [self._origins.of(request.cell) for request in requests]
        results = [origin and self._stored(origin.path).get(origin.place) for origin in origins]
        outcomes: list[Score | Failure] = [Failure("this response is in no JSON file of promptfoo")] * len(requests)
        by_provider: dict[Any, dict[int, JsonObject]] = defaultdict(dict)  # an assertion may ask which one answered
        for place, result in enumerate(results):
            if result:
                by_provider[dig(result, "provider", "id"), dig(result, "provider", "label")][place] = result
        for own in by_provider.values():
            for place, outcome in zip(own, self._grade(list(own.values()), requests), strict=True):
                outcomes[place] = outcome
        return outcomes

    def _stored(self, path: Path) -> dict[str, JsonObject]:
        """By their places."""
        if path not in self._results:
            with reading(path):
                records = read_records(path, frozenset(), "utf-8-sig")
            is_ours = promptfoo.recognises(records[0].fields)
            self._results[path] = {
                one.place: one.fields for record in records for one in promptfoo.results_of(record) if is_ours
            }
        return self._results[path]

    def _grade(self, results: Sequence[JsonObject], batch: Sequence[Request]) -> list[Score | Failure]:
        """Of one provider."""
        stored = {
            "provider": results[0]["provider"],
            "results": list(map(_to_replay, results)),
            "configFolder": str(self._config.resolve().parent),
        }
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "stored.json").write_text(json.dumps(stored))
            try:
                done = self._replay(folder)
            except subprocess.TimeoutExpired:
                return [Failure(f"promptfoo gave no answer in {self._timeout:g} s; see --timeout")] * len(results)
            if not all((folder / file).exists() for file in ("graded.json", "refusals.json")):
                complaint = _complaint(done.stdout + done.stderr)
                return [Failure.quoting(f"promptfoo exited with {done.returncode}", complaint, batch)] * len(results)
            graded = dig(json.loads((folder / "graded.json").read_bytes()), "results", "results")
            refusals = json.loads((folder / "refusals.json").read_bytes())
        by_item = {dig(one, "prompt", "label"): one for one in graded}
        items = map(str, range(len(results)))
        return [Failure(refusals[i]) if i in refusals else _as_score(by_item.get(i, {}), batch) for i in items]

    def _replay(self, folder: Path) -> subprocess.CompletedProcess[str]:
        replay = "--providers", f"file://{REPLAY}", "--extension", f"file://{REPLAY}:beforeAll", "--repeat", "1"
        files = "--config", str(self._config.resolve()), "--output", str(folder / "graded.json")
        return subprocess.run(
            [self._command, "eval", *files, *replay, "--no-cache", *_QUIET],  # a recheck must be graded afresh
            env=os.environ | {"PFN_OPE_REPLAY": str(folder), "PROMPTFOO_CONFIG_DIR": _home_in(folder)},
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
            timeout=self._timeout,
        )


def _home_in(folder: Path) -> str:
    """With the user's settings, and a database of its own, so that these runs stay out of their history."""
    settings = Path(os.environ.get("PROMPTFOO_CONFIG_DIR") or Path.home() / ".promptfoo") / "promptfoo.yaml"
    if settings.is_file():
        shutil.copy(settings, folder)
    return str(folder)


def _to_replay(result: JsonObject) -> dict[str, Any]:
    response = dict_or_empty(result.get("response")) | {
        "cached": False,
        "cost": result.get("cost"),
        "latencyMs": result.get("latencyMs"),
    }
    return {
        "vars": promptfoo.variables_of(result),
        "description": dig(result, "testCase", "description"),
        "prompt": dig(result, "prompt", "raw"),
        "response": response,
    }


def _as_score(result: JsonObject, batch: Sequence[Request]) -> Score | Failure:
    given = promptfoo.scores_of(result)
    if isinstance(given["score"], Void) or given["score"] is None:
        reason = result.get("error") or dig(result, "gradingResult", "reason") or ""
        return Failure.quoting("promptfoo gave no score", reason, batch)
    named = {"score": given["score"], "success": given["success"]} | {
        f"namedScores.{name}": one for name, one in given["namedScores"].items()
    }
    return Score(read_named_scores(named))


def _complaint(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    return next(
        (line for line in lines if re.search(r"error|invalid|fail", line, re.IGNORECASE)), lines[-1] if lines else ""
    )
