#!/usr/bin/env bash
set -eo pipefail
source "$(dirname "$0")/setup.sh"
# Two workers with one thread each: most tests spend their time in Python, where a second thread is idle.
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist worksteal -m "not slow" "$@"
