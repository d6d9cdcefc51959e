#!/usr/bin/env bash
# Tests which clusters the end-to-end test accepts, on a control plane of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/bed/control-plane.sh

start_control_plane
readonly FILE=$KUBECONFIG
mkdir -p "$WORK/home/.kube"

# A run that gets past the check fails at this binary, before it has built or changed anything.
as_user() { env -i "PATH=$BIN:$PATH" "HOME=$WORK/home" "BUMPER_BINARY=$WORK/none" "$@"; }

accepts() { as_user tests/e2e/check-cluster.sh "$FILE" || die "an empty cluster was refused"; }

# refuses WORDS KUBECONFIG_FILE [NAME=VALUE...]
refuses() {
  local output
  if output=$(as_user "${@:3}" tests/e2e/run.sh "$2" false 2>&1) || [[ $output != *"refusing to run: "*"$1"* ]]; then
    die "expected a refusal with the words '$1', and got: $output"
  fi
}

# refuses_edited WORDS SED_SCRIPT
refuses_edited() {
  sed "$2" "$FILE" >"$WORK/edited"
  refuses "$1" "$WORK/edited"
}

# refuses_with NAME CREATE_ARGS...: the refusal names the object, and leaves it there.
refuses_with() {
  kubectl create "${@:2}" >/dev/null
  refuses "$1" "$FILE"
  kubectl delete "$1" --wait=false >/dev/null
}

accepts
refuses "no cluster is named" "" "KUBECONFIG=$FILE"
refuses "not a readable file" "$WORK/none"
refuses "is in \$KUBECONFIG" "$FILE" "KUBECONFIG=$WORK/none:$FILE"
ln -s "$FILE" "$WORK/home/.kube/config"
refuses "no cluster is named" ""
refuses "is ~/.kube/config" "$FILE"
rm "$WORK/home/.kube/config"

refuses_edited "not a kubeconfig" 's/^contexts: /&[/'
refuses_edited "exactly one context" 's/^contexts: \[/&{name: other, context: {cluster: throwaway}}, /'
refuses_edited "no current context" '/^current-context/d'
refuses_edited "could not be read" 's/token: "/&wrong/'

refuses_with deployment.apps/shop deployment shop --image shop
refuses_with secret/shop secret generic shop
refuses_with clusterrole.rbac.authorization.k8s.io/bumper clusterrole bumper --verb get --resource pods
refuses_with clusterrole.rbac.authorization.k8s.io/renamed -f - <<END
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: renamed, labels: {app.kubernetes.io/instance: bumper}}
END
refuses_with customresourcedefinition.apiextensions.k8s.io/apps.watcher.example.com -f manifests/examples/watcher/crd.yaml
wait_for "the CRD to go" as_user tests/e2e/check-cluster.sh "$FILE"
refuses_with namespace/shop namespace shop
echo "e2e: only a named, empty cluster is accepted"
