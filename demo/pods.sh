# shellcheck shell=bash
# The demo's pods: kube-controller-manager makes them, and nodes.rs stands in for the scheduler and the kubelets.

NODES_BINARY=$(tests/bed/build.sh demo-nodes)

describe_pods() {
  say "etcd, kube-apiserver, kube-controller-manager and bumper are real. The nodes are simulated, so the pods" \
    "run no program. Their pretend app crashes unless the setting 'workers' is a number."
}

note_each_line() {
  local line
  while read -r line; do note "$line"; done
}

start_pods() {
  "$BIN/kube-controller-manager" --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --controllers deployment,replicaset,statefulset,daemonset,serviceaccount,garbagecollector \
    --kube-api-qps 200 --kube-api-burst 200 >"$WORK/controller-manager.log" 2>&1 &
  "$NODES_BINARY" "$KUBECONFIG" > >(note_each_line) 2>"$WORK/pods.log" &
  PODS=$!
}

stop_pods() {
  kill -TERM "$PODS"
  wait "$PODS" 2>/dev/null || true
}

pod_is_backing_off() { [[ $(kubectl get pods -l "app=$1") =~ CrashLoopBackOff|Error ]]; }

show_crashing_pod() {
  wait_for "a pod of $1 to crash" pod_is_backing_off "$1"
  show "kubectl get pods -l app=$1"
}

drain_a_pod_of() {
  local pod
  pod=$(kubectl get pods -l "app=$1" -o 'jsonpath={.items[0].metadata.name}')
  say "Meanwhile a node is drained. The pod that takes this one's place reads the content that its template names."
  note drained "$1"
  show "kubectl delete pod $pod"
  kubectl wait deployment "$1" --for "jsonpath={.status.readyReplicas}=2" --timeout 90s >/dev/null
}

pod_names() { kubectl get pods -o name; }
