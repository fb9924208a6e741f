#!/usr/bin/env bash
# Adds the evaluation frameworks that tests/graders runs, and actionlint, to .venv. Without them, those tests skip.
set -eo pipefail
cd "$(dirname "$0")/.."
mkdir -p .venv/bin

install_promptfoo() {
    # The last release that runs on Node 20. Of its optional packages, it needs only this platform's SQLite.
    local sqlite="@libsql/$(node -p 'process.platform + "-" + process.arch + (process.platform == "linux" ? "-gnu" : "")')@0.5.29"
    npm install --prefix .venv/node --silent --no-audit --no-fund --omit=optional --ignore-scripts promptfoo@0.121.20 "$sqlite"
    ln -sf ../node/node_modules/.bin/promptfoo .venv/bin/promptfoo
}

install_actionlint() {
    micromamba create --yes --quiet --prefix "$PWD/.venv/conda" --channel conda-forge actionlint >/dev/null
    ln -sf ../conda/bin/actionlint .venv/bin/actionlint
}

# These two need no Python, so they are installed while the project is.
install_promptfoo &
promptfoo=$!
if command -v micromamba >/dev/null; then install_actionlint; fi &
actionlint=$!
source scripts/setup.sh
# Not as the project's extras: DeepEval's limit on click would make pip take older releases of transformers.
pip install --quiet --no-compile --no-warn-conflicts inspect-ai deepeval autoevals mlflow-skinny
# Apart, since pip would search through old releases for versions that suit all five.
pip install --quiet --no-compile --no-warn-conflicts lm-eval
wait $promptfoo
wait $actionlint
