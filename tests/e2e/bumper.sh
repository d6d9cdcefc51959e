# shellcheck shell=bash
# Installs the bumper that the scenarios share, and looks at its pods.

bumper_config() {
  cat "$EXAMPLE/config.yaml" # ends in its list of rules
  echo "  - {preset: workloads, selector: '!staged,!pinned'}"
  echo '  - {preset: workloads, name: staged, selector: staged, rollout: {soak: 2s}}'
  echo '  - {preset: workloads, name: pinned, selector: pinned, rollout: {soak: 2s, pin: true},'
  echo '     kinds: [{apiVersion: apps/v1, kind: Deployment}]}'
  echo 'notify: [{urlFile: /etc/bumper/notify/chat/url, format: cloudevents}]'
}

# Starts the pod that gets bumper's notifications, and gives bumper its URL in a Secret.
# The URL has the pod's address, as a cluster need not have DNS or Services.
start_receiver() {
  local address
  create_restricted_namespace receiver
  kubectl -n receiver apply -f tests/e2e/receiver.yaml
  kubectl -n receiver wait --for condition=Ready pod/receiver --timeout "${PATIENCE}s"
  address=$(kubectl -n receiver get pod/receiver -o 'jsonpath={.status.podIP}')
  [[ $address != *:* ]] || address=[$address]
  kubectl -n "$SYSTEM" create secret generic chat --from-literal "url=http://$address:8099/cgi-bin/hook"
}

has_notified() { [[ $(kubectl -n receiver exec receiver -- cat /received/messages) == *"$1"* ]]; }

install_bumper() {
  local account
  say "installing the chart"
  create_restricted_namespace "$SYSTEM"
  start_receiver
  { echo config:; bumper_config | sed 's/^/  /'; } >"$WORK/values.yaml"
  helm install bumper "$DIST"/bumper-*.tgz --namespace "$SYSTEM" --values "$WORK/values.yaml" \
    --set "image.repository=$IMAGE,image.pullPolicy=Never" >/dev/null
  wait_for_bumper

  account=$(kubectl -n "$SYSTEM" get pod "$(leader)" -o 'jsonpath={.spec.serviceAccountName}')
  expect "bumper's ServiceAccount" bumper "$account"
  expect "may read Secrets" no "$(bumper_may get secrets)"
  expect "may write ConfigMaps" no "$(bumper_may patch configmaps)"
  expect "may delete pods" no "$(bumper_may delete pods)"
  # With the checks above alone, a wrong name for the account would pass too.
  expect "may watch ConfigMaps" yes "$(bumper_may watch configmaps)"
}

bumper_may() { kubectl auth can-i "$@" --as "system:serviceaccount:$SYSTEM:bumper"; }

leader() {
  local holder
  holder=$(kubectl -n "$SYSTEM" get lease bumper -o 'jsonpath={.spec.holderIdentity}') &&
    [[ $holder ]] && echo "${holder%%_*}"
}

leader_is_not() { local now; now=$(leader) && [[ $now != "$1" ]]; }

wait_for_bumper() {
  kubectl -n "$SYSTEM" rollout status deployment/bumper --timeout "${PATIENCE}s"
  wait_for "a leader" leader
}

# A crash could hide behind the other replica.
check_bumper_never_crashed() {
  expect "restarts of bumper's two pods" "0 0" \
    "$(kubectl -n "$SYSTEM" get pods -l "$BUMPER_PODS" -o 'jsonpath={.items[*].status.containerStatuses[*].restartCount}')"
}

report_memory() {
  local pod
  for pod in $(kubectl -n "$SYSTEM" get pods -l "$BUMPER_PODS" -o 'jsonpath={.items[*].metadata.name}'); do
    say "$pod: $(kubectl get --raw "/api/v1/namespaces/$SYSTEM/pods/$pod:8080/proxy/metrics" | awk '
      $1 == "bumper_leader" { role = $2 ? "leader" : "standby" }
      $1 == "process_resident_memory_bytes" { bytes = $2 }
      END { printf "%s, %.1f MiB resident", role, bytes / 1048576 }')"
  done
}
