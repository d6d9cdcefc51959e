#!/usr/bin/env bash
# check-cluster.sh FILE   fails unless the kubeconfig FILE names a cluster that looks throwaway. It only reads.
set -euo pipefail
# shellcheck source=tests/e2e/common.sh
source "$(dirname "$0")/common.sh"

refuse() { die "refusing to run: $*"; }

# A kubeconfig that kubectl reads unasked is one that the user works with.
check_file() {
  local usual file
  [[ $1 ]] || refuse "no cluster is named. Set E2E_KUBECONFIG to the kubeconfig of a throwaway cluster."
  [[ -f $1 && -r $1 ]] || refuse "$1 is not a readable file."
  IFS=: read -ra usual <<<"${KUBECONFIG:-}"
  for file in ~/.kube/config "${usual[@]}"; do
    [[ ! $1 -ef $file ]] ||
      refuse "$1 is ~/.kube/config or is in \$KUBECONFIG. Give the throwaway cluster a file that is neither."
  done
}

check_context() {
  local contexts server
  contexts=$(kubectl config get-contexts -o name) || refuse "$CLUSTER is not a kubeconfig."
  [[ $contexts && $contexts != *$'\n'* ]] || refuse "$CLUSTER must have exactly one context."
  # Without a server, kubectl would try localhost:8080.
  server=$(kubectl config view --minify -o 'jsonpath={.clusters[0].cluster.server}') || true
  [[ $server ]] || refuse "$CLUSTER has no current context with a server."
}

# Prints the objects that show that the cluster is in use, or that the test would collide with and then delete.
signs_of_use() {
  local list=(kubectl --request-timeout 30s get -o name) global=customresourcedefinitions,clusterroles,clusterrolebindings
  "${list[@]}" namespaces | sed -E '\#/(default|kube-system|kube-public|kube-node-lease|local-path-storage)$#d' &&
    "${list[@]}" all,configmaps,secrets,persistentvolumeclaims --namespace default |
    sed -E '\#^(service/kubernetes|configmap/kube-root-ca\.crt)$#d' &&
    "${list[@]}" "$global" | sed -nE '/bumper|watcher\.example\.com/p' &&
    "${list[@]}" "$global" -l app.kubernetes.io/instance=bumper
}

clean_up() { rm -rf "$WORK"; }

check_file "${1:-}"
has kubectl || die "needs kubectl on PATH"
CLUSTER=$(realpath -s -- "$1")
make_work_folder
check_context
signs=$(signs_of_use | sort -u) || refuse "the cluster of $CLUSTER could not be read."
[[ -z $signs ]] || refuse "the cluster of $CLUSTER does not look throwaway. Make a new one, as this one has:"$'\n'"$signs"
