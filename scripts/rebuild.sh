#!/usr/bin/env bash
# Builds the public pools, and trains the default checkpoint again: bash scripts/rebuild.sh POOLS [--mirror URL]
set -eo pipefail
mkdir -p "${1:?Name a folder for the pools.}"
pools=$(realpath "$1")
source "$(dirname "$0")/setup.sh"

pfn-ope corpus build "$pools" "${@:2}"
OMP_NUM_THREADS=1 python training/pretrain.py training/configs/default.toml --pools "$pools/train" \
    --references "${REFERENCES:-$pools/references}/train" --output runs/default
cp runs/default/checkpoint/{config.json,processor_config.json,training.json,model.safetensors} src/pfn_ope_hf/checkpoint
python scripts/make_reference.py
