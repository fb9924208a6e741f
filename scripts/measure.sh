#!/usr/bin/env bash
# Measures the default checkpoint, and writes the manual's tables: bash scripts/measure.sh POOLS
# POOLS is a folder from `pfn-ope corpus build`. After a kill, the `pfn-ope benchmark` steps resume.
set -eo pipefail
test=$(realpath "${1:?Name the folder of the pools.}")/test
source "$(dirname "$0")/setup.sh"
results=hub_card/results
mkdir -p $results/more

run() { "${@:2}" --output "$results/$1.json"; }
measure() { run "$1" pfn-ope benchmark "${@:2}"; }

measure history-8 "$test" --history 8 --tasks 200
measure history-4 "$test" --history 4 --tasks 200
measure no-history "$test" --history 1 --tasks 300 --baselines logged_mean dm_ridge dm_kernel mips dm_features
run more/decide python benchmarks/decide.py "$test" --tasks 40
run more/mishaps python benchmarks/mishaps.py "$test"
run more/candidates python benchmarks/candidates.py "$test" --tasks 3
means=(--tasks 100 --baselines logged_mean history_mean)
measure more/history-2 "$test" --history 2 "${means[@]}"
measure more/history-16 "$test" --history 16 "${means[@]}"
measure more/half-missing "$test" --history 8 --missing 0.5 "${means[@]}"
measure more/best-candidate "$test" --history 8 --scenario best "${means[@]}"
measure more/judge "$test"/{elyza,humaneval}.parquet --judge --tasks 300 --baselines logged_mean cje
measure more/unhelpful "$test/cje_arena.parquet" --systems base unhelpful --tasks 100 --baselines
measure more/population "$test" --tasks 300 --baselines logged_mean
measure more/population-0.1 "$test" --tasks 300 --baselines logged_mean --checkpoint 0.1
run more/finetune python benchmarks/finetune.py "$test"/{arena_bench,zeroeval_math,simpeval}.parquet
run more/speed python benchmarks/speed.py "$test/arena_bench.parquet"
python scripts/fill_docs.py
