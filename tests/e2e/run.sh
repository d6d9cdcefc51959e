#!/usr/bin/env bash
# run.sh [PROFILE]   makes target/dist, and tries its files on a one-node cluster with a real kubelet
#
# It follows docs/getting-started.md on the empty cluster. Then it installs the chart again, and runs each scenario.
#
# To add a scenario, write scenario_NAME, list NAME in SCENARIOS, and add its rule in bumper_config.
# BUMPER_BINARY names a static binary to test in place of a fresh build.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=manifests/packaging/helm-version.sh
source manifests/packaging/helm-version.sh

readonly PROFILE=${1:-release} DIST=target/dist IMAGE=localhost/bumper
readonly SCENARIOS=(watcher workload staged hook)
readonly KUBERNETES=1.34.3 ETCD=3.4.16
readonly SYSTEM=bumper-system BUMPER_PODS=app.kubernetes.io/name=bumper
readonly EXAMPLE=manifests/examples/watcher
readonly RECEIVER=10.96.0.1:8099 # on the loopback interface of the cluster's own network, where pods reach it
readonly PATIENCE=90 # seconds; a busy CI machine starts pods slowly
PATH=$PATH:/usr/sbin:/sbin

say() { echo "e2e: [${SECONDS}s] $*" >&2; }
die() { say "$@"; exit 1; }
has() { type -P "$1" >/dev/null; }

as_root() { if ((EUID == 0)); then "$@"; else sudo env "PATH=$PATH" "$@"; fi; }
inside() { as_root tests/e2e/node/cluster.sh exec "$WORK/cluster" "$@"; }
# Shadowing these keeps every call away from the caller's own cluster.
kubectl() { inside kubectl "$@"; }
helm() { inside helm "$@"; }

# wait_for WHAT CMD...
wait_for() {
  local what=$1 deadline=$((SECONDS + PATIENCE))
  shift
  until "$@" >"$WORK/attempt.log" 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what. $(cat "$WORK/attempt.log")"
    sleep 0.3
  done
}

# expect WHAT EXPECTED ACTUAL
expect() { [[ $3 == "$2" ]] || die "$1: expected '$2', got '$3'"; }

source tests/e2e/node/requirements.sh
source tests/e2e/images.sh
source tests/e2e/bumper.sh
source tests/e2e/steps.sh
source tests/e2e/scenarios/getting-started.sh
source tests/e2e/scenarios/watcher.sh
source tests/e2e/scenarios/workload.sh
source tests/e2e/scenarios/staged.sh
source tests/e2e/scenarios/hook.sh

# --- The run ------------------------------------------------------------------

print_logs() {
  local namespace pod
  as_root tail -n 10 "$WORK/cluster/log/"{kubelet,containerd}.log
  kubectl get pods,leases --all-namespaces -o wide
  for namespace in bumper demo "$SYSTEM" "${SCENARIOS[@]}"; do
    kubectl -n "$namespace" get events --sort-by .metadata.creationTimestamp
    for pod in $(kubectl -n "$namespace" get pods -o name); do
      echo "==> $namespace $pod <=="
      kubectl -n "$namespace" logs "$pod" --tail 100
      kubectl -n "$namespace" logs "$pod" --tail 100 --previous 2>/dev/null
    done
  done
}

clean_up() {
  local status=$?
  set +e
  trap '' INT TERM HUP # an interrupted clean-up would leave the cluster running
  if ((status > 0 && status < 129)) && $CLUSTER_UP; then print_logs >&2; fi
  # After a failed `down`, the folder holds what a second one needs.
  as_root tests/e2e/node/cluster.sh down "$WORK/cluster" || die "could not stop the cluster in $WORK/cluster"
  as_root rm -rf --one-file-system "$WORK"
  exit "$status"
}

check_machine
install_system_packages
install_kubernetes

CLUSTER_UP=false
WORK=$(mktemp -d -t bumper-e2e.XXXXXX)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

make_dist
build_example_image
start_cluster
follow_getting_started
install_bumper
for NS in "${SCENARIOS[@]}"; do
  say "scenario: $NS"
  create_restricted_namespace "$NS"
  "scenario_$NS"
done
check_bumper_never_crashed
report_memory
say passed
