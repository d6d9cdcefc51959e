# shellcheck shell=bash
# With pins, a bad edit reaches one pod whatever else happens, and is rolled back within 30 s of that pod's start.

# The pods also mount the ConfigMap, and can be made to exit through a file in /dev/shm.
readonly WITH_VOLUME='
  s|^      containers:|      volumes: [{name: files, configMap: {name: greeter}}]\n&|
  s|^          env:|          volumeMounts: [{name: files, mountPath: /config}]\n&|
  s|exec sleep 2147483647|until rm /dev/shm/exit 2>/dev/null; do sleep 0.5; done|'

pods_of() { kubectl -n "$NS" get pods -l "app=$1" -o name; }

# Prints the name and the pins of each pod, whenever it changes.
watch_pins() {
  exec env -i "PATH=$PATH" "HOME=$WORK/home" "KUBECONFIG=$CLUSTER" kubectl -n "$NS" get pods --watch \
    --request-timeout "$((2 * PATIENCE))s" -o 'jsonpath={.metadata.name} {.spec.volumes[0].configMap.name}{"\n"}'
}

all_pods_are_pinned() { [[ $(kubectl -n "$NS" get pods -o 'jsonpath={.items[*].spec.volumes[0].configMap.name} ') =~ ^(greeter-[0-9a-f]{10} ){$1}$ ]]; }
has_bad_pod() { (($(pods_of greeter-1 | wc -l) == 3)); }
has_only() { [[ $(pods_of "$1") == "$2" ]]; }

scenario_pins() {
  local good serving began watcher restarted
  create_greeters pinned "$WITH_VOLUME; s|^spec:|&\n  replicas: 2|"
  wait_for "six pinned pods" all_pods_are_pinned 6
  kubectl -n "$NS" wait pods --all --for condition=Ready --timeout "${PATIENCE}s"
  good=$(kubectl -n "$NS" get configmaps -l bumper.dev/revision -o 'jsonpath={.items[*].metadata.name}')
  serving=$(pods_of greeter-1) restarted=$(pods_of greeter-3 | sed -n 1p)
  watch_pins >"$WORK/pins" &
  watcher=$!

  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"fatal"}}'
  wait_for "the first step's pod" has_bad_pod
  began=$SECONDS
  kubectl -n "$NS" delete --wait=false "$(pods_of greeter-2 | sed -n 1p)"
  kubectl -n "$NS" scale deployment/greeter-3 --replicas 3
  kubectl -n "$NS" exec "$restarted" -- touch /dev/shm/exit
  wait_for "the bad pod to go, and the two that served to stay" has_only greeter-1 "$serving"
  ((SECONDS - began <= 30)) || die "the bad pod went only after $((SECONDS - began)) s"
  say "the bad pod was gone $((SECONDS - began)) s after it was created"

  wait_for "seven pods to print 'hello'" every_pod_prints 7 hello
  kubectl -n "$NS" wait pods --all --for condition=Ready --timeout "${PATIENCE}s"
  kill "$watcher"
  expect "the pods that ever had other content" 1 "$(grep -v " $good\$" "$WORK/pins" | sort -u | wc -l)"
  expect "the container's restarts" 1 "$(kubectl -n "$NS" get "$restarted" -o 'jsonpath={..restartCount}')"
  expect "the mounted file" hello "$(kubectl -n "$NS" exec "$restarted" -- cat /config/GREETING)"
  wait_for "a notification of the rollback" has_notified "was rolled back in Deployment"

  serving=$(kubectl -n "$NS" get pods -o name)
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"hello"}}'
  wait_for_phase Complete
  expect "the pods after the revert" "$serving" "$(kubectl -n "$NS" get pods -o name)"
  say "one pod had the bad content, and the revert restarted none"
}
