#!/usr/bin/env bash
# run.sh KUBECONFIG_FILE LOAD_IMAGE [PROFILE]   makes target/dist, and tries its files on a throwaway cluster
#
# LOAD_IMAGE is a shell command that puts an image on every node. It gets the path of an archive as its last argument.
# These two are all that the scenarios know of the cluster. BUMPER_BINARY names a static binary to test in place of a
# fresh build.
#
# To add a scenario, write scenario_NAME in scenarios/NAME.sh, source it and list it in SCENARIOS below, and add its
# rule in bumper_config.
set -euo pipefail

"$(dirname "$0")/check-cluster.sh" "${1:-}"
CLUSTER=$(realpath -s -- "$1")
cd "$(dirname "$0")/../.."

readonly CLUSTER LOAD_IMAGE=${2:-} PROFILE=${3:-release} DIST=target/dist IMAGE=localhost/bumper
readonly SCENARIOS=(watcher workload staged hook pods pins)
readonly SYSTEM=bumper-system BUMPER_PODS=app.kubernetes.io/name=bumper
readonly NAMESPACES=(bumper demo receiver "$SYSTEM" "${SCENARIOS[@]}") # the first two are the getting-started page's
readonly EXAMPLE=manifests/examples/watcher
readonly PATIENCE=90 # seconds; a busy CI machine starts pods slowly

source manifests/packaging/helm.sh
source tests/e2e/common.sh
source tests/e2e/images.sh
source tests/e2e/bumper.sh
source tests/e2e/steps.sh
source tests/e2e/scenarios/getting-started.sh
source tests/e2e/scenarios/watcher.sh
source tests/e2e/scenarios/workload.sh
source tests/e2e/scenarios/staged.sh
source tests/e2e/scenarios/hook.sh
source tests/e2e/scenarios/pods.sh
source tests/e2e/scenarios/pins.sh

print_logs() {
  local namespace pod
  kubectl get pods,leases --all-namespaces -o wide || return
  for namespace in "${NAMESPACES[@]}"; do
    kubectl -n "$namespace" get events --sort-by .metadata.creationTimestamp
    for pod in $(kubectl -n "$namespace" get pods -o name); do
      echo "==> $namespace $pod <=="
      kubectl -n "$namespace" logs "$pod" --tail 100
      kubectl -n "$namespace" logs "$pod" --tail 100 --previous 2>/dev/null
    done
  done
}

# Deletes only what check-cluster.sh has found absent at the start, and then has it look again.
empty_cluster() {
  local delete=(kubectl delete --ignore-not-found --timeout "$((2 * PATIENCE))s")
  say "removing what the test has put in the cluster"
  "${delete[@]}" namespaces "${NAMESPACES[@]}" &&
    "${delete[@]}" clusterroles,clusterrolebindings,customresourcedefinitions -l app.kubernetes.io/instance=bumper &&
    "${delete[@]}" mutatingadmissionpolicies,mutatingadmissionpolicybindings -l app.kubernetes.io/instance=bumper &&
    "${delete[@]}" -f "$EXAMPLE/crd.yaml" &&
    tests/e2e/check-cluster.sh "$CLUSTER"
}

clean_up() {
  local status=$?
  set +e
  trap '' INT TERM HUP
  if $CLUSTER_CHANGED; then
    if ((status > 0 && status < 129)); then print_logs >&2; fi
    wait # for a Helm upgrade in the background
    empty_cluster || { say "could not empty the cluster; delete it"; status=1; }
  fi
  as_root rm -rf --one-file-system "$WORK" # buildah's files are root's
  ((status)) || say passed
  exit "$status"
}

[[ $LOAD_IMAGE ]] || die "set E2E_LOAD_IMAGE to a command that puts an image archive on the cluster's nodes"
check_image_tools
HELM=$(find_helm)
PATH=$PATH:${HELM%/*}

CLUSTER_CHANGED=false
make_work_folder
make_dist
build_app_images
load_images

tests/e2e/check-cluster.sh "$CLUSTER" # again, as the build can take minutes
CLUSTER_CHANGED=true
follow_getting_started
install_bumper
for NS in "${SCENARIOS[@]}"; do
  say "scenario: $NS"
  create_restricted_namespace "$NS"
  "scenario_$NS"
done
check_bumper_never_crashed
report_memory
