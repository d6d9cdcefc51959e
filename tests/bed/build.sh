#!/usr/bin/env bash
# Builds bumper and the demo's nodes, and prints the path of bumper, or of the program that is named.
# It asks cargo for that, as the target folder can be configured.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Asking for the examples also gives the dependencies the features that they have in the tests.
# Otherwise many would be compiled a second time.
cargo build --locked --bin bumper --examples --message-format json-render-diagnostics |
  sed -n 's|.*"executable":"\([^"]*/'"${1:-bumper}"'\)".*|\1|p'
