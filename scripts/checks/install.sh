#!/usr/bin/env bash
# Installs topicdrift as target/install/bin/topicdrift, from only the files that .dockerignore lets the Dockerfile see.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly context=target/install/context
rm -rf $context
mkdir -p $context
sed -n 's/^!//p' .dockerignore | tar --create --files-from - | tar --extract --directory $context
# As in the Dockerfile, since the check of the chart runs this binary with only the image's libraries.
LZMA_API_STATIC=1 cargo install --locked --force --path $context --root target/install --target-dir target
