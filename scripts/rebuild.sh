#!/usr/bin/env bash
# Builds the public pools, and trains the default checkpoint again: bash scripts/rebuild.sh POOLS [--mirror URL]
set -eo pipefail
mkdir -p "${1:?Name a folder for the pools.}"
pools=$(realpath "$1")
source "$(dirname "$0")/setup.sh"

pfn-ope corpus build "$pools" "${@:2}"
config=training/configs/default.toml
if grep -q '"alpaca_eval"' $config && [[ ! -e $pools/train/alpaca_eval.parquet ]]; then
    echo "The corpus does not offer alpaca_eval, so the intervals' width is fitted on the other validation pools." >&2
    mkdir -p runs
    sed -E 's/"alpaca_eval",?//' $config >runs/default.toml
    config=runs/default.toml
fi
OMP_NUM_THREADS=1 python training/pretrain.py $config --pools "$pools/train" --output runs/default
cp runs/default/checkpoint/{config.json,processor_config.json,training.json,model.safetensors} src/pfn_ope_hf/checkpoint
python scripts/make_reference.py
