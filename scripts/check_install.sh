#!/usr/bin/env bash
# Installs topicdrift from this checkout's git URL, which gives the last commit, and from a path that holds only what
# .dockerignore lets the Dockerfile see. It then runs each binary's demo elsewhere.
# Both builds are unoptimised and use target/, so that they share the C libraries with the tests.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

check() {
    local name=$1
    shift
    cargo install --locked --debug --root "$scratch/$name" --target-dir "$checkout/target" "$@"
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
mkdir context
sed -n 's/^!//p' "$checkout/.dockerignore" | tar --create --directory "$checkout" --files-from - | tar --extract --directory context
check path --path context
