#!/usr/bin/env bash
# Scores a release binary on the detection gauntlet, and fails if a figure is worse than its bound.
#
#   scripts/detection_scores.sh BINARY FOLDER [SEED] [ROUNDS]
#
# FOLDER holds gauntlet/ and corpus/. The defaults, seed 1 and one round, are the short form that CI runs.
set -euo pipefail

if (($# < 2)); then
    echo "usage: $0 BINARY FOLDER [SEED] [ROUNDS]" >&2
    exit 2
fi
readonly binary=$1 folder=$2 seed=${3:-1} rounds=${4:-1}

report=$(python3 -B "$folder/gauntlet/gauntlet.py" "$binary" --corpus "$folder/corpus" --seed "$seed" --rounds "$rounds")
echo "$report"
tail -n 1 <<<"$report" | python3 "$(dirname "$0")/check_scores.py"
