# shellcheck shell=bash
# The scenario of the Helm hook in manifests/examples/wait.

# Makes a chart of workload.yaml and the unedited hook.
write_greeter_chart() {
  local chart=$WORK/greeter version
  version=$(helm show chart "$DIST"/bumper-*.tgz | sed -n 's/^appVersion: //p')
  install -D -t "$chart/templates" manifests/examples/wait/helm-hook.yaml
  echo '{apiVersion: v2, name: greeter, version: 1.0.0}' >"$chart/Chart.yaml"
  echo "{deadline: 600, bumperWait: {image: '$IMAGE:$version', config: {rules: [{preset: workloads}]}}}" >"$chart/values.yaml"
  sed -e 's/GREETING: hello/GREETING: {{ .Values.greeting }}/' \
    -e 's|^  annotations: .*|&\n  labels: {app.kubernetes.io/instance: greeter}|' \
    -e 's/^spec:$/&\n  progressDeadlineSeconds: {{ .Values.deadline }}/' \
    tests/e2e/workload.yaml >"$chart/templates/workload.yaml"
}

# release VALUES: installs or upgrades that chart.
release() { helm upgrade --install greeter "$WORK/greeter" --namespace "$NS" --wait --timeout "${PATIENCE}s" --set "$1"; }

hook_has_logged() { [[ $(kubectl -n "$NS" logs job/greeter-wait) == *"$1"* ]]; }

# Nothing here waits, as Helm must not return before this holds.
expect_finished_rollout() {
  expect_rollouts "$1" "$1"
  kubectl -n "$NS" rollout status deployment/greeter --watch=false | grep 'successfully rolled out' ||
    die "Helm returned before the rollout had finished"
}

scenario_hook() {
  local upgrade
  write_greeter_chart
  release greeting=hello
  has_annotation deployment/greeter seen.bumper.dev/workloads || die "Helm returned before bumper had adopted the Deployment"

  release greeting=hola
  expect_finished_rollout 1
  wait_for "a pod to print 'hola'" only_pod_prints hola
  say "a good config passed the upgrade"

  # With bumper down, the hook is certain to run first.
  check_bumper_never_crashed
  kubectl -n "$SYSTEM" scale deployment/bumper --replicas 0
  kubectl -n "$SYSTEM" wait --for delete pods -l "$BUMPER_PODS" --timeout "${PATIENCE}s"
  release greeting=broken,deadline=10 >"$WORK/upgrade.log" 2>&1 &
  upgrade=$!
  wait_for "the hook to find the change" hook_has_logged "deployment/greeter: pending"
  kubectl -n "$SYSTEM" scale deployment/bumper --replicas 2
  if wait "$upgrade"; then die "a bad config passed the upgrade"; fi
  cat "$WORK/upgrade.log"
  grep -q 'post-upgrade hooks failed' "$WORK/upgrade.log" || die "the upgrade failed, but not for its hook"
  hook_has_logged "deployment/greeter: failed" || die "the hook does not name the Deployment that failed"
  say "a bad config failed the upgrade"

  helm rollback greeter --namespace "$NS" --timeout "${PATIENCE}s"
  expect_finished_rollout 3
  wait_for "a pod to print 'hola'" only_pod_prints hola
  say "the rollback passed"
  wait_for_bumper
}
