#!/usr/bin/env bash
# Builds the benchmark and the binary of `make dist`, and runs the one on the other. Arguments go to the benchmark:
# see --help. BUMPER_BINARY names another binary to measure.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

# The harness comes first, as `cargo bench` also builds a binary, which has the features of the dev-dependencies.
bench=$(cd "$root" && cargo bench --bench bench --no-run --locked --message-format=json-render-diagnostics |
  sed -n 's/.*"name":"bench".*"executable":"\([^"]*\)".*/\1/p')
if [[ -z ${BUMPER_BINARY:-} ]]; then
  "$root/manifests/packaging/dist.sh"
  tar --extract --file "$root"/target/dist/bumper-*-linux-*.tar.gz --directory "$root/target/tmp"
  BUMPER_BINARY=$root/target/tmp/bumper
fi

export BUMPER_BINARY KUBEBUILDER_ASSETS=$root/.testbed/bin
exec "$bench" "$@"
