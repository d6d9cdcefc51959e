#!/usr/bin/env bash
# Builds the benchmark and the release binary, and runs the one on the other. Arguments go to the benchmark:
# see --help. BUMPER_BINARY names another binary to measure.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

# Runs cargo, and prints the path of the executable that it built for the target named $1.
build() {
  local target=$1
  shift
  (cd "$root" && cargo "$@" --locked --message-format=json-render-diagnostics) |
    sed -n "s/.*\"name\":\"$target\".*\"executable\":\"\([^\"]*\)\".*/\1/p"
}

# In this order: `cargo bench` replaces the release binary with one that has the features of the dev-dependencies.
bench=$(build bench bench --bench bench --no-run)
BUMPER_BINARY=${BUMPER_BINARY:-$(build bumper build --release)}

export BUMPER_BINARY KUBEBUILDER_ASSETS=$root/.testbed/bin
exec "$bench" "$@"
