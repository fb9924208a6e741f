# Sourced by demo.sh and test.sh. Makes .venv, installs the project into it when pyproject.toml has changed, and enters it.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if ! cmp -s pyproject.toml .venv/installed.toml; then
    echo "Installing into .venv. This takes a few minutes, once." >&2
    "${PYTHON:-python3}" -m venv .venv
    # This torch is the one that CI tests. Where it has no wheel, pip takes any that pyproject.toml allows.
    .venv/bin/python -m pip install --quiet --no-compile "torch==2.13.0" 2>/dev/null ||
        echo "torch 2.13.0 cannot be installed here, so another release is sought." >&2
    if ! .venv/bin/python -m pip install --quiet --no-compile --editable ".[dev]"; then
        echo "The install failed with $(.venv/bin/python --version) on $(uname -sm); pip's reason is above. It needs" \
            "Python 3.11 or later, with a wheel of torch 2.11 or later. To try another, remove .venv and set PYTHON." >&2
        return 1
    fi
    # Compiles only the modules that are used, which every process of the tests would otherwise do again.
    env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -c "from pfn_ope_hf import *; import pfn_ope_hf.cli, sentence_transformers"
    cp pyproject.toml .venv/installed.toml
fi
source .venv/bin/activate
