#!/usr/bin/env bash
set -eo pipefail
source "$(dirname "$0")/setup.sh"
pytest -m "not slow" "$@"
