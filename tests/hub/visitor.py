"""Another user's Python. It imports the slow libraries once, and runs each program that it is sent in a fork of itself.

A line of its input is a program, its arguments, and whether it is offline. A line of its output is an exit code.
"""

import json
import multiprocessing
import os
import sys

import transformers.modeling_utils
import transformers.pipelines  # noqa: F401
from huggingface_hub import constants


def run(code, arguments, offline):
    for stream, name in ((sys.stdout, "stdout"), (sys.stderr, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream.fileno())
    sys.argv[1:], constants.HF_HUB_OFFLINE = arguments, offline
    exec(code, {"__name__": "__main__"})


for line in sys.stdin:
    program = multiprocessing.get_context("fork").Process(target=run, args=json.loads(line))
    program.start()
    program.join()
    print(program.exitcode, flush=True)
