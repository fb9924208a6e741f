#!/usr/bin/env bash
# Runs the tests with the oldest Python, and the oldest version of each direct dependency, that pyproject.toml allows.
set -eo pipefail
cd "$(dirname "$0")/.."
"${PYTHON:-python3.11}" -m venv --clear build/lowest
source build/lowest/bin/activate
pip install --quiet uv
uv pip install --resolution lowest-direct --requirements pyproject.toml --extra benchmark --extra corpus --extra generate --extra peers
uv pip install --editable ".[dev]"  # adds the test tools, and keeps the versions above
pytest "$@"
