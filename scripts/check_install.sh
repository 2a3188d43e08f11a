#!/usr/bin/env bash
# Installs topicdrift from only the files that .dockerignore lets the Dockerfile see, and runs its demo elsewhere.
# The build is unoptimised and uses target/, so that it shares the C libraries with the tests.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mkdir context
sed -n 's/^!//p' "$checkout/.dockerignore" | tar --create --directory "$checkout" --files-from - | tar --extract --directory context
cargo install --locked --debug --path context --root . --target-dir "$checkout/target"
bin/topicdrift demo >demo.txt
for kind in field_removed field_added type_changed presence_shifted value_added; do
    if ! grep -q "$kind" demo.txt; then
        cat demo.txt
        echo "error: the installed binary's demo reports no $kind" >&2
        exit 1
    fi
done
echo "ok: it installs, and its demo runs"
