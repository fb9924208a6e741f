"""A system that is any command. The prompts reach it in a file, and no shell is involved."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..experiment.requests import Request
from ..modeling.errors import InputError
from .harness import Context, Result, harness_system
from .system import Runnable
from .version import digest

PROMPTS, OUTPUT = "{prompts}", "{output}"
LARGEST_SCRIPT = 2**20  # bytes. A larger file that the command names is no part of its version.


def command_system(command: str, timeout: float, context: Context) -> Runnable:
    """`timeout` is for each prompt of a round."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"the command cannot be split into words ({error}). Check its quotes.") from None
    if PROMPTS not in command or OUTPUT not in command:
        raise InputError(f"the command must name its files as {PROMPTS} and {OUTPUT}. Add them.")
    if not shutil.which(words[0]):
        raise InputError(f"the command's program, {words[0]}, is not found. Check its name.")

    def program(requests: Sequence[Request], output: Path) -> Result:
        prompts = output.with_name("prompts.jsonl")
        prompts.write_text("".join(json.dumps(_line(request), default=str) + "\n" for request in requests))
        filled = [word.replace(PROMPTS, str(prompts)).replace(OUTPUT, str(output)) for word in words]
        with subprocess.Popen(filled, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True) as process:
            try:
                code = process.wait(timeout * len(requests))
            except subprocess.TimeoutExpired:
                return Result(f"its command took over {timeout:g} s for each prompt; see --timeout")
            finally:
                _stop(process)
        return Result(f"its command ended with the code {code}" if code else "")

    scripts = (Path(word) for word in words if os.path.isfile(word))
    code = [path.read_bytes() for path in scripts if path.stat().st_size <= LARGEST_SCRIPT]
    return harness_system(digest(words, code), program, context)


def _line(request: Request) -> dict[str, object]:
    id = {"prompt_id": request.row["id"]} if request.cell.case.id else {}
    return id | {"prompt": request.prompt} | {name: item for name, item in request.row.items() if name != "id"}


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With whatever it has started, which would go on spending."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
