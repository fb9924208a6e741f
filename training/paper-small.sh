#!/bin/sh
# The paper's path at a size for a CPU: three LLM settings, K = 8, two scoring models, and the paper's network.
# Run it from the repository's root. It writes to FOLDER (default: runs/paper-small), and resumes if run again.
set -eu
folder=${1:-runs/paper-small}
pool=$folder/pools/sums.parquet

generate() {
    pfn-ope pool generate "$pool" --prompts src/pfn_ope_hf/example/logged.jsonl --limit 20 --responses 8 \
        --model HuggingFaceTB/SmolLM2-135M-Instruct --max-tokens 12 --batch-size 80 "$@"
}
generate --name calm --system-prompt "Answer." --temperature 0.5
generate --name wild --system-prompt "Answer." --temperature 1.5
generate --name poet --system-prompt "Write a poem."
pfn-ope pool score "$pool" --model cross-encoder/ms-marco-MiniLM-L6-v2 --name relevance
pfn-ope pool score "$pool" --model distilbert/distilbert-base-uncased-finetuned-sst-2-english --name tone
pfn-ope pool info "$pool"
python training/pretrain.py training/configs/paper-small.toml --pools "$folder/pools" --output "$folder"
