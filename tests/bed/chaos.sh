#!/usr/bin/env bash
# chaos.sh full|short   runs that chaos test alone, and shows its rounds as they go
set -euo pipefail
cd "$(dirname "$0")/../.."

[[ $# == 1 && $1 =~ ^(full|short)$ ]] || { echo "usage: $0 full|short" >&2; exit 2; }
export KUBEBUILDER_ASSETS=$PWD/.testbed/bin
exec cargo test --locked --test cluster -- --ignored --exact --nocapture --test-threads 1 "chaos::$1"
