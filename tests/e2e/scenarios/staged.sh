# shellcheck shell=bash
# A bad edit halts at the first of three Deployments, and its revert restarts only that one.

scenario_staged() {
  local n spared others=(kubectl -n "$NS" get pods -l 'app!=greeter-1' -o name)
  create_greeters staged
  for n in 1 2 3; do
    wait_for "bumper to adopt greeter-$n" has_annotation "deployment/greeter-$n" seen.bumper.dev/staged
    kubectl -n "$NS" rollout status "deployment/greeter-$n" --timeout "${PATIENCE}s"
  done
  spared=$("${others[@]}")

  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"broken"}}'
  wait_for "the first step's bump" has_event Deployment Bumped
  kubectl -n "$NS" patch deployment greeter-1 --patch '{"spec":{"progressDeadlineSeconds":10}}'
  wait_for_phase Halted
  wait_for "Halted on the ConfigMap" has_event ConfigMap Halted
  expect "the counters during the halt" 1,,, "$(counters)"
  say "the bad edit reached 1 of 3 Deployments"
  # Only the mounted Secret has the receiver's URL.
  wait_for "a notification of the halt" has_notified dev.bumper.halted

  kubectl -n "$NS" patch deployment greeter-1 --patch '{"spec":{"progressDeadlineSeconds":600}}'
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"hello"}}'
  wait_for_phase Complete
  wait_for "three pods to print 'hello'" every_pod_prints 3 hello
  expect "the counters after the revert" 2,,, "$(counters)"
  expect "the other Deployments' pods" "$spared" "$("${others[@]}")"
  say "the revert restarted only that one"
}
