#!/usr/bin/env bash
# Builds bumper, and prints the path of the binary. It asks cargo for that, as the target folder can be configured.
set -euo pipefail
cd "$(dirname "$0")/../.."

# There are no examples, but asking for them gives the dependencies the features that they have in the tests.
# Otherwise many would be compiled a second time.
cargo build --locked --bin bumper --examples --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
