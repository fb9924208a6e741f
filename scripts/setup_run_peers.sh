#!/usr/bin/env bash
# Makes the environment in which benchmarks/run_peers.py runs: bash scripts/setup_run_peers.sh ADAPTIVE_EVAL [FOLDER]
# ADAPTIVE_EVAL is a checkout of github.com/OfirArviv/adaptive-eval at 2c44ed2. It needs R, which micromamba installs.
# Run it with the project's environment active. The new one, by default .venv/run-peers, sees that one's packages.
set -eo pipefail
adaptive_eval=$(realpath "${1:?Name a checkout of adaptive-eval.}")
folder=$(realpath -m "${2:-$(dirname "$0")/../.venv/run-peers}")
site_packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

version=$(python -c 'import sys; print(*sys.version_info[:2], sep=".")')
[[ -d $folder ]] || micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "python=$version" r-gsdesign rpy2
packages=$(site_packages "$folder/bin/python")
printf '%s\n' "import site; site.addsitedir('$(site_packages python)')" "$adaptive_eval" >"$packages/project.pth"
pip install --quiet --no-compile --no-deps --upgrade --target "$packages" \
    nscore==0.1.2 "statistical-comparison-core<0.3" statistical-comparison-helpers
