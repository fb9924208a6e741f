#!/usr/bin/env bash
# Builds the public pools, and trains the default checkpoint again: bash scripts/rebuild.sh POOLS [--mirror URL]
set -eo pipefail
mkdir -p "${1:?Name a folder for the pools.}"
pools=$(realpath "$1")
source "$(dirname "$0")/setup.sh"

pfn-ope corpus build "$pools" "${@:2}"
# It goes on from the weights of release 0.3, whose config is in tests/formats/0.3.0/configs.
mkdir -p runs/release-0.3
git archive f2df142:src/pfn_ope_hf/checkpoint | tar -x -C runs/release-0.3
OMP_NUM_THREADS=1 python training/pretrain.py training/configs/default.toml --pools "$pools/train" \
    --references "${REFERENCES:-$pools/references}/train" --start-from runs/release-0.3 --output runs/default
python scripts/install_checkpoint.py runs/default/checkpoint
python scripts/make_reference.py
