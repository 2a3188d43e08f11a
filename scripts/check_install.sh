#!/usr/bin/env bash
# Installs topicdrift from this checkout's path and from its git URL, and runs each binary's demo elsewhere.
# The git URL gives the last commit. Both builds use target/, so the C libraries compile once, and
# target/release/topicdrift is left as built from the checkout.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

check() {
    local name=$1
    shift
    cargo install --locked --root "$scratch/$name" --target-dir "$checkout/target" "$@"
    "$scratch/$name/bin/topicdrift" demo >"$name.txt"
    for kind in field_removed field_added type_changed presence_shifted value_added; do
        if ! grep -q "$kind" "$name.txt"; then
            cat "$name.txt"
            echo "error: the demo of the binary installed by $name reports no $kind" >&2
            exit 1
        fi
    done
    echo "ok: installed by $name, and its demo ran"
}

check git --git "file://${checkout// /%20}" --rev "$(git -C "$checkout" rev-parse HEAD)" topicdrift
check path --path "$checkout"
