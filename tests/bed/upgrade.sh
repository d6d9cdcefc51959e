#!/usr/bin/env bash
# Builds each release from git history, and tests today's bumper against them. Arguments go to the test harness.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly RELEASES=$PWD/.testbed/releases

say() { echo "upgrade: $*" >&2; }
die() { say "$@"; exit 1; }

# shellcheck source=manifests/packaging/helm.sh
source manifests/packaging/helm.sh

# build_release VERSION COMMIT: leaves the release's files in $RELEASES/VERSION, and its binary among them as `bumper`.
build_release() {
  local release=$RELEASES/$1 ours=${CARGO_TARGET_DIR:-target}/debug
  local theirs=$release/target
  [[ -x $release/bumper ]] && return
  git cat-file -e "$2^{commit}" 2>/dev/null ||
    die "release $1, commit $2, is not in this folder's git history. In a shallow clone, run \`git fetch --unshallow\`."
  say "building release $1 in ${release#"$PWD"/}"
  rm -rf "$release"
  mkdir -p "$theirs/debug"
  git archive "$2" | tar -x -C "$release"

  # Cargo would take the two bumpers for one package, so the release gets a target folder of its own. That starts as
  # a copy of ours, for the compiled dependencies, from which today's bumper is then removed.
  cargo test --locked --test cluster --no-run
  cp -pR "$ours/.fingerprint" "$ours/build" "$ours/deps" "$theirs/debug/"
  (
    cd "$release"
    export CARGO_TARGET_DIR=$theirs CARGO_INCREMENTAL=0
    cargo clean --locked --package kube-bumper
    # There are no examples, but asking for them gives the dependencies the features that they have in our tests.
    cargo build --locked --bin bumper --examples
  )
  # The binary arrives last, so an interrupted build is never taken for a finished one.
  mv "$theirs/debug/bumper" "$release/bumper"
  rm -rf "$theirs"
}

build_release 0.1.0 e3c5cfa72e4af79b5e71e2a1ddf484941ae44174
build_release 0.2.0 4421706632a374ff94750e8eb1342e91bea84d66
HELM=$(find_helm)
export HELM RELEASES KUBEBUILDER_ASSETS=$PWD/.testbed/bin
cargo test --locked --test cluster -- --ignored upgrade:: "$@"
