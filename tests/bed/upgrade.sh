#!/usr/bin/env bash
# Builds the last release from git history, and tests today's bumper against it. Arguments go to the test harness.
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly RELEASE_COMMIT=e3c5cfa72e4af79b5e71e2a1ddf484941ae44174 # 0.1.0
readonly RELEASE=$PWD/.testbed/release-$RELEASE_COMMIT

say() { echo "upgrade: $*" >&2; }
die() { say "$@"; exit 1; }

# shellcheck source=tests/bed/helm.sh
source tests/bed/helm.sh

# Leaves the release's files in $RELEASE, and its binary among them as `bumper`.
build_release() {
  local ours=${CARGO_TARGET_DIR:-target}/debug theirs=$RELEASE/target
  say "building the last release in ${RELEASE#"$PWD"/}"
  rm -rf "$RELEASE"
  mkdir -p "$theirs/debug"
  git archive "$RELEASE_COMMIT" | tar -x -C "$RELEASE"

  # Cargo would take the two bumpers for one package, so the release gets a target folder of its own. That starts as
  # a copy of ours, for the compiled dependencies, from which today's bumper is then removed.
  cargo test --locked --test cluster --no-run
  cp -pR "$ours/.fingerprint" "$ours/build" "$ours/deps" "$theirs/debug/"
  (
    cd "$RELEASE"
    export CARGO_TARGET_DIR=$theirs CARGO_INCREMENTAL=0
    cargo clean --locked --package kube-bumper
    # There are no examples, but asking for them gives the dependencies the features that they have in our tests.
    cargo build --locked --bin bumper --examples
  )
  # The binary arrives last, so an interrupted build is never taken for a finished one.
  mv "$theirs/debug/bumper" "$RELEASE/bumper"
  rm -rf "$theirs"
}

if [[ ! -x $RELEASE/bumper ]]; then
  git cat-file -e "$RELEASE_COMMIT^{commit}" 2>/dev/null ||
    die "the last release, commit $RELEASE_COMMIT, is not in this folder's git history." \
      "In a shallow clone, run \`git fetch --unshallow\`."
  build_release
fi
HELM=$(find_helm)
HELM=$HELM LAST_RELEASE=$RELEASE KUBEBUILDER_ASSETS=$PWD/.testbed/bin \
  cargo test --locked --test cluster -- --ignored upgrade:: "$@"
