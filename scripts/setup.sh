# Sourced by demo.sh and test.sh. Makes .venv, installs the project into it when pyproject.toml has changed, and enters it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if ! cmp -s pyproject.toml .venv/installed.toml; then
    echo "Installing into .venv. This takes a few minutes, once." >&2
    "${PYTHON:-python3}" -m venv .venv
    .venv/bin/python -m pip install --quiet --no-compile "torch==2.13.0" --editable ".[dev]"
    # Compiles only the modules that are used, which every process of the tests would otherwise do again.
    env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -c "from pfn_ope_hf import *; import pfn_ope_hf.cli, sentence_transformers"
    cp pyproject.toml .venv/installed.toml
fi
source .venv/bin/activate
