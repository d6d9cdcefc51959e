#!/usr/bin/env bash
# Shows bumper at work on a throwaway control plane, and fails if what it shows is wrong.
# With --playground, sets the same scene and hands it over until Ctrl-C.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=tests/bed/control-plane.sh
source tests/bed/control-plane.sh

readonly COUNTER='kubedirector\.hpe\.com/connUpdateCounter' RECORD='seen\.bumper\.dev/kubedirector'
readonly CONFIG=tests/bed/demo-config.yaml TEMPLATE_COUNTER='.spec.template.metadata.annotations.bumper\.dev/counter'

BOLD='' CYAN='' GREEN='' PLAIN=''
if [[ -t 1 && -z ${NO_COLOR:-} ]]; then
  BOLD=$'\e[1m' CYAN=$'\e[36m' GREEN=$'\e[32m' PLAIN=$'\e[0m'
fi

step() { printf '\n%s\n' "$BOLD$*$PLAIN"; }
good() { echo "  ${GREEN}ok:$PLAIN $*"; }
indent() { sed 's/^/    /'; }

# Takes the command as one string, so that what is printed is exactly what runs.
show() {
  echo "  $CYAN\$ $1$PLAIN"
  eval "$1" | indent
}

# annotations KEY: prints "NAME=VALUE " for each dependent.
annotations() {
  kubectl get kdcluster -o "jsonpath={range .items[*]}{.metadata.name}={.metadata.annotations.$1} {end}"
}

# The config is not installed in this cluster, so the commands are told where it is.
bumper() { env -i KUBECONFIG="$KUBECONFIG" BUMPER_CONFIG="$CONFIG" "$BINARY" "$@" 2>&1; }

http() { curl --fail --silent --max-time 10 "http://$ADDRESS$1"; }
ready() { http /readyz >/dev/null; }
installed() { kubectl get kdcluster >/dev/null 2>&1; }
adopted() { local records; records=$(annotations "$RECORD") && [[ $records != *'= '* ]]; }
web() { kubectl get deployment web -o "jsonpath={$1}"; }
web_adopted() { [[ $(web '.metadata.annotations.seen\.bumper\.dev/workloads') ]]; }
idle() { http /metrics | awk '/^bumper_pending\{/ { seen = 1; n += $NF } END { exit !seen || n }'; }
bumped() { (($(grep -c bumped "$WORK/bumper.log") >= $1)); }
announced() { (($(kubectl get events --field-selector reason=Bumped -o name | wc -l) >= $1)); }

# expect_counters BYSTANDER INFERENCE NOTEBOOK
expect_counters() {
  local expected="bystander=$1 inference=$2 notebook=$3 " actual
  # With nothing pending, a counter that has not risen is not merely late.
  wait_for "bumper to be idle" idle
  show 'kubectl get kdcluster'
  actual=$(annotations "$COUNTER")
  [[ $actual == "$expected" ]] || die "expected the counters [$expected], found [$actual]"
}

# expect_web COUNTER
expect_web() {
  local actual
  wait_for "bumper to be idle" idle
  show "kubectl get deployment web -o 'custom-columns=NAME:metadata.name,COUNTER:$TEMPLATE_COUNTER'"
  actual=$(web "$TEMPLATE_COUNTER")
  [[ $actual == "$1" ]] || die "expected the Deployment's counter [$1], found [$actual]"
}

start_bumper() {
  local log=$WORK/bumper.log
  : >"$log"
  # An empty environment, so that the user's BUMPER_* and RUST_LOG do not change the demo.
  env -i "$BINARY" run --config "$CONFIG" --kubeconfig "$KUBECONFIG" --listen 127.0.0.1:0 --leader-elect 2>>"$log" &
  BUMPER=$!
  wait_for "bumper to listen" logged_or_dead "$BUMPER" "$log" listening
  alive "$BUMPER" || die "bumper did not start"
  ADDRESS=$(sed -n '/listening/s/.*address=\([0-9.:]*\).*/\1/p' "$log")
  wait_for "bumper to be ready" ready
}

stop_bumper() {
  kill -TERM "$BUMPER"
  wait "$BUMPER" || die "bumper exited with $? on SIGTERM"
}

set_the_scene() {
  step "Start etcd and kube-apiserver, with three ConfigMaps, three KubeDirectorClusters and a Deployment"
  start_control_plane
  kubectl apply -f tests/bed/demo-crd.yaml >/dev/null
  wait_for "the CRD" installed
  show 'kubectl apply -f tests/bed/demo-objects.yaml'

  step "Start bumper, with two presets"
  show "cat $CONFIG"
  start_bumper
  wait_for "bumper to adopt the clusters" adopted
  wait_for "bumper to adopt the Deployment" web_adopted
  expect_counters '' '' ''
  good "bumper has noted what each dependent uses, and bumped none"
}

demo() {
  step "Edit the ConfigMap 'model'"
  show "kubectl patch configmap model -p 'data: {version: \"2\"}'"
  wait_for "two bumps" bumped 2
  expect_counters '' 1 1
  good "its two dependents were bumped once, and the bystander was not"

  step "See why, in the Events and the metrics"
  wait_for "two Events" announced 2
  show 'kubectl get events -o custom-columns=ON:involvedObject.name,REASON:reason,NOTE:message'
  show "curl -s $ADDRESS/metrics | grep -E '^bumper_(bumps|conflicts|dependents|source)'"
  http /metrics | grep -xF 'bumper_bumps_total{rule="kubedirector"} 2' >/dev/null ||
    die "expected bumper_bumps_total to be 2"
  good "the metrics count two bumps"

  step "Stop bumper, edit 'model' twice, and start bumper again"
  stop_bumper
  show "kubectl patch configmap model -p 'data: {version: \"3\"}'"
  show "kubectl patch configmap model -p 'data: {version: \"4\"}'"
  start_bumper
  wait_for "two bumps" bumped 2
  expect_counters '' 2 2
  good "the edits that it missed arrived as one bump"

  step "Edit the ConfigMap 'web', of which the Deployment uses only the key 'greeting'"
  show "kubectl patch configmap web -p 'data: {unused: \"2\"}'"
  expect_web ''
  good "a key that it does not use changed nothing"
  show "kubectl patch configmap web -p 'data: {greeting: bonjour}'"
  wait_for "the Deployment's bump" bumped 3
  expect_web 1
  good "the counter rose in its pod template, which is what rolls its pods"

  step "Ask why, and why not"
  show 'kubectl label configmap model kubedirector.hpe.com/cmType-'
  show 'bumper status'
  show 'bumper explain kdcluster/notebook'
  show 'bumper explain cm/web'
  bumper explain kdcluster/notebook | grep -F 'exists, but lacks the label' >/dev/null ||
    die "expected explain to name the missing label"
  good "explain found the label that was taken away, and says how to put it back"

  stop_bumper
  step "Done. To try it yourself: make playground"
}

playground() {
  step "The cluster is yours. In another terminal:"
  cat <<END

  export KUBECONFIG=$(printf %q "$KUBECONFIG")
  export KUBECACHEDIR=$(printf %q "$KUBECACHEDIR")
  export PATH=$(printf %q "$BIN"):$(printf %q "${BINARY%/*}"):"\$PATH"
  export BUMPER_CONFIG=$(printf %q "$PWD/$CONFIG")

  kubectl patch configmap model -p 'data: {version: "2"}'
  kubectl get kdcluster --watch
  kubectl patch configmap web -p 'data: {greeting: bonjour}'
  kubectl describe deployment web
  bumper status
  bumper explain deploy/web
  curl $ADDRESS/metrics
END
  step "bumper's log follows. Ctrl-C stops everything and deletes the cluster."
  trap 'exit 0' INT # here Ctrl-C is the way out, not a failure
  tail -n +1 -f "$WORK/bumper.log" &
  wait "$BUMPER"
}

case ${1:-} in
  '') act=demo ;;
  --playground) act=playground ;;
  *) echo "usage: $0 [--playground]" >&2; exit 2 ;;
esac
BINARY=$(tests/bed/build.sh)
set_the_scene
if [[ $act == demo ]]; then demo; else playground; fi
