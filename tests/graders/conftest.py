import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pfn_ope_hf.cli import main

DOCS = Path(__file__).parents[2] / "docs"
OFFLINE = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_DEBUG_LOG": "1",  # on Node 20, closing that file can crash it
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "true",
    "INSPECT_DISPLAY": "none",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    homes = {"PROMPTFOO_CONFIG_DIR": tmp_path / "promptfoo", "XDG_DATA_HOME": tmp_path / "data"}
    for name, value in (OFFLINE | homes).items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture
def recipe():
    """The first block of code in this language under a heading of the manual."""

    def recipe(heading, language, page="graders.md"):
        section = (DOCS / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
        return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]

    return recipe


@pytest.fixture
def shell(capsys):
    """Runs lines of shell, with `pfn-ope` in this process, and returns the last one's exit code and output."""

    def shell(script, *flags, **variables):
        assert len(script.splitlines()) <= 10
        for line in script.splitlines():
            environment = os.environ | variables
            words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"], env=environment, text=True)
            command, *arguments = words.split("\0")[:-1]
            if command == "pfn-ope":
                capsys.readouterr()
                found = main([*arguments, *flags]), "".join(capsys.readouterr())
            else:
                done = subprocess.run([shutil.which(command), *arguments], capture_output=True, text=True)
                found = done.returncode, done.stdout + done.stderr
                assert done.returncode in (0, 100), found[1]  # promptfoo's code for failed tests
        return found

    return shell
