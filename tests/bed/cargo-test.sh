#!/usr/bin/env bash
# Runs `cargo test` on the programs in .testbed/bin. Arguments go to the test harness.
#
# Tests with `with_controllers` in their path need kube-controller-manager. Without it they are
# skipped, except in CI, where a pass must mean that everything ran.
set -euo pipefail
cd "$(dirname "$0")/../.."

export KUBEBUILDER_ASSETS=$PWD/.testbed/bin
# The cluster tests mostly wait, so more of them can run at once than there are cores.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-9}
# The control planes cost less if Go collects garbage less often, and has no idle threads to wake.
export GOGC=${GOGC:-400} GOMEMLIMIT=${GOMEMLIMIT:-900MiB} GOMAXPROCS=${GOMAXPROCS:-1}

# The unit tests only compute, so they run in the time that the cluster tests leave. Their output comes last.
run_tests() {
  local output status=0
  cargo test --locked --no-run
  # Unlike a background job, both sides of a pipe end on Ctrl-C. Nothing is sent through this one.
  {
    output=$(cargo test --locked --test cluster -- "$@" >&3 | nice cargo test --locked --lib -- "$@" 2>&1) || status=$?
  } 3>&1
  echo "$output"
  if ((status)); then echo "error: a cluster test or a unit test has failed; see above." >&2; fi
  return "$status"
}

if [[ -x $KUBEBUILDER_ASSETS/kube-controller-manager ]]; then
  run_tests "$@"
  exit
fi

remedy="Put it beside kube-apiserver, or let \`make tools\` install everything through micromamba."
if [[ ${CI:-} == true ]]; then
  echo "error: kube-controller-manager is missing, and CI=true allows no skipped tests. $remedy" >&2
  exit 1
fi

warn() {
  cat >&2 <<END

!!! NOT ALL TESTS RUN: kube-controller-manager is missing, so the with_controllers tests are SKIPPED.
!!! $remedy

END
}
warn
trap warn EXIT # by then the first warning has scrolled away
run_tests --skip with_controllers "$@"
