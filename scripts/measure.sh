#!/usr/bin/env bash
# Measures the default checkpoint, and writes the manual's tables: bash scripts/measure.sh POOLS [STEP...]
# POOLS is a folder from `pfn-ope corpus build`. By default every step runs, but for speed-large and other-methods.
# Each step's output is in runs/measure. After a kill, the screening steps resume.
set -eo pipefail
test=$(realpath "${1:?Name the folder of the pools.}")/test
shift
source "$(dirname "$0")/setup.sh"

results=hub_card/results
work=runs/measure
previous=$work/release-0.2
subset="--max-prompts 300 --max-systems 20"
side_by_side="season equal-systems history-8 sparse-history no-history best-candidate decide judge unhelpful damaged mishaps winners gains signal peers"
alone="other-methods speed speed-large docs"

measure() { pfn-ope benchmark "${@:2}" $subset --output "$results/$1.json"; }
screen() { measure "$1" "$test" "${@:2}" --against $previous --baselines scored_mean history_ridge; }
script() { python "benchmarks/$1.py" "${@:2}" --output "$results/more/$1.json"; }

step() {
    case $1 in
    embed) pfn-ope benchmark "$test" $subset --tasks 1 --baselines ;;
    embed-0.2) pfn-ope benchmark "$test" $subset --tasks 1 --baselines --checkpoint $previous ;;
    history-8) screen history-8 --history 8 --rows 96 --tasks 60 ;;
    sparse-history) screen sparse-history --history 8 --rows 250 --scored-each 25 --tasks 30 ;;
    no-history) screen no-history --history 1 --rows 96 --tasks 60 ;;
    best-candidate) screen more/best-candidate --history 8 --rows 96 --scenario best --tasks 20 ;;
    season) measure more/season "$test" --season weeks no-scores --seasons 15 ;;
    equal-systems) measure more/season-equal "$test" --season equal --seasons 6 ;;
    signal) measure more/season-signal "$test"/{humaneval,pfmt_finance_ja,wmt23_heen}.parquet --season signal --seasons 6 ;;
    gains)
        measure more/season-gains-300 "$test"/{bfcl_simple,zeroeval_math}.parquet --season gains --seasons 4
        subset="--max-systems 8"
        measure more/season-gains-600 "$test"/{bfcl_simple,zeroeval_math}.parquet --season gains --seasons 4
        measure more/season-gains-1500 "$test/../train/evouna_nq.parquet" --season gains --seasons 6
        ;;
    decide) script decide "$test" $subset --tasks 10 --draws 3 ;;
    peers) script peers ours "$test" $subset ;;
    other-methods) # they do not depend on the checkpoint
        bash scripts/setup_peers.sh
        PATH=.venv/peers/bin:$PATH
        script peers tune "$test/../train" $subset
        script peers peers "$test" $subset
        ;;
    judge) measure more/judge "$test"/{elyza,humaneval}.parquet --judge --tasks 150 --against $previous --baselines logged_mean cje ;;
    unhelpful) measure more/unhelpful "$test/cje_arena.parquet" --systems base unhelpful --tasks 50 --baselines ;;
    damaged) script candidates "$test" --tasks 2 ;;
    mishaps) script mishaps "$test" --runs 30 ;;
    winners) script winners "$test"/{workbench,elyza}.parquet ;;
    speed)
        rm -f $results/more/speed.json # or it would keep the other parts, which are of earlier weights
        script speed "$test/arena_bench.parquet" --only in-process history decide cold-start
        script speed "$test/thumb_captions.parquet" --only long-history project # short texts, since embedding is not timed
        ;;
    speed-large) script speed "$test/arena_bench.parquet" --only judge commands half-million million ;;
    docs) python scripts/fill_docs.py ;;
    esac
}

logged() {
    local start=$SECONDS
    bash -ec 'step "$0"' "$1" >"$work/$1.log" 2>&1 || { echo "$1 failed: see $work/$1.log" >&2; return 1; }
    echo "$1: $((SECONDS - start)) s"
}

two_at_a_time() { echo "$@" | OMP_NUM_THREADS=1 xargs -n 1 -P 2 bash -c 'logged "$0"'; }
asked_among() { for name in $1; do [[ " $asked " != *" $name "* ]] || echo "$name"; done; }

asked=${*:-$side_by_side speed docs}
for name in $asked; do
    [[ " $side_by_side $alone " == *" $name "* ]] || { echo "No step is called $name. Choose from: $side_by_side $alone" >&2; exit 2; }
done
export test results work previous subset
export -f measure screen script step logged
mkdir -p $results/more $previous

if first=$(asked_among "$side_by_side") && [[ $first ]]; then
    git archive f8e331e:src/pfn_ope_hf/checkpoint | tar -x -C $previous
    two_at_a_time embed embed-0.2
    two_at_a_time $first
fi
for name in $(asked_among "$alone"); do logged "$name"; done
