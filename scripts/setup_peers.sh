#!/usr/bin/env bash
# Makes the environment in which benchmarks/peers.py runs the peers: bash scripts/setup_peers.sh [FOLDER]
# Run it with the project's environment active. The new one, by default .venv/peers, sees that one's packages.
set -eo pipefail
folder=${1:-$(dirname "$0")/../.venv/peers}
site_packages() { "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

python -m venv --without-pip "$folder"
echo "import site; site.addsitedir('$(site_packages python)')" >"$(site_packages "$folder/bin/python")/project.pth"

# Without their dependencies, since benchpred pins NumPy 1. The second line is what they import and the project lacks.
"$folder/bin/python" -m pip install --quiet --no-compile --no-deps \
    banditeval==0.1.1 benchpred==1.0.0 ppi-python==0.2.3 proeval==0.1.1 subset2evaluate==1.0.27 \
    einops kmedoids opt-einsum ordered-set pyro-api pyro-ppl toml
