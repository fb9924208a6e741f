#!/usr/bin/env bash
# Measures the default checkpoint, and writes the manual's tables: bash scripts/measure.sh POOLS [STEP...]
# POOLS is a folder from `pfn-ope corpus build`. By default every step runs, but for speed-large, other-methods and run-peers.
# Each step's output is in runs/measure. After a kill, the screening steps resume.
# REFERENCES, SCORES and PAIRWISE name the folders of the other data, which by default are in POOLS (docs/corpus.md).
# SYSRS names that peer's bai_algs.py, without which it is left out.
set -eo pipefail
test=$(realpath "${1:?Name the folder of the pools.}")/test
references=$(realpath -m "${REFERENCES:-$1/references}")/test
scores=$(realpath -m "${SCORES:-$1/scores}")/test
pairwise=$(realpath -m "${PAIRWISE:-$1/pairwise}")
shift
source "$(dirname "$0")/setup.sh"

results=hub_card/results
work=runs/measure
previous=$work/release-0.3
subset="--max-prompts 300 --max-systems 20"
side_by_side="season runs equal-systems rank runs-equal bill mishaps history-8 sparse-history no-history best-candidate decide
    references season-references finetune pairwise sweep repeats repeats-equal changed-scorer judge unhelpful damaged winners gains signal peers"
side_by_side=$(echo $side_by_side)
alone="other-methods run-peers workers speed features speed-large docs"

measure() { pfn-ope benchmark "${@:2}" $subset --output "$results/$1.json"; }
screen() { measure "$1" "$test" "${@:2}" --against $previous --baselines scored_mean history_ridge; }
script() { python "benchmarks/$1.py" "${@:2}" --output "$results/more/$1.json"; }

with_references() { echo "$test"/{arena_bench,elyza,gmeg_wiki,mrbench_tutors,seeda,simpeval,wmt23_heen,wmt24_encs}.parquet; }

step() {
    case $1 in
    embed) pfn-ope benchmark "$test" $subset --tasks 1 --baselines ;;
    history-8) screen history-8 --history 8 --rows 96 --tasks 60 ;;
    sparse-history) screen sparse-history --history 8 --rows 250 --scored-each 25 --tasks 30 ;;
    no-history) screen no-history --history 1 --rows 96 --tasks 60 ;;
    best-candidate) screen more/best-candidate --history 8 --rows 96 --scenario best --tasks 20 ;;
    season) measure more/season "$test" --season weeks no-scores --seasons 15 ;;
    equal-systems) measure more/season-equal "$test" --season equal --seasons 6 ;;
    runs) measure more/runs "$scores"/{swebench,openhands,hal}_*.parquet --season weeks --seasons 12 ;;
    runs-equal) measure more/runs-equal "$scores"/{swebench_*,openhands_*,hal_*,terminalbench2_trials,mcpmark}.parquet --season equal --seasons 6 ;;
    repeats-equal) measure more/repeats-equal "$scores"/{terminalbench2_trials,mcpmark}.parquet --season equal --seasons 60 ;;
    repeats) measure more/runs-repeats "$scores"/{terminalbench2_trials,mcpmark}.parquet --season weeks --seasons 12 ;;
    bill) measure more/season-bill "$test" --season bill --seasons 5 ;;
    workers) script workers ;;
    features) script features ;;
    references)
        measure more/references-8 $(with_references) --references "$references" --history 8 --scored-each 30 --tasks 60 --baselines
        measure more/references-1 $(with_references) --references "$references" --history 1 --tasks 60 --baselines
        ;;
    season-references) measure more/season-references $(with_references) --references "$references" --season references --seasons 8 ;;
    changed-scorer) measure more/season-changed-scorer "$test"/{elyza,humaneval,pfmt_finance_ja,wmt23_heen}.parquet --season changed-scorer --seasons 6 ;;
    sweep) script sweep "$test" $subset --tasks 8 ;;
    rank) script rank "$test" "$scores"/{relevance_prompts_*,swebench_verified,hal_gaia}.parquet $subset --tasks 16 ${SYSRS:+--sysrs "$SYSRS"} ;;
    pairwise) script pairwise "$pairwise" ;;
    finetune) script finetune "$test"/{elyza,wmt23_heen,zeroeval_math}.parquet ;;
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
    run-peers) # nor do these
        PATH=${RUN_PEERS:-.venv/run-peers}/bin:$PATH
        python benchmarks/run_peers.py "$scores"/{swebench,openhands,hal}_*.parquet --seasons 12 --output "$results/run-peers.json"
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

asked=${*:-$side_by_side workers speed features docs}
for name in $asked; do
    [[ " $side_by_side $alone " == *" $name "* ]] || { echo "No step is called $name. Choose from: $side_by_side $alone" >&2; exit 2; }
done
export test references scores pairwise results work previous subset
export -f measure screen script with_references step logged
mkdir -p $results/more $previous

if first=$(asked_among "$side_by_side") && [[ $first ]]; then
    git archive f2df142:src/pfn_ope_hf/checkpoint | tar -x -C $previous
    logged embed
    two_at_a_time $first
fi
for name in $(asked_among "$alone"); do logged "$name"; done
