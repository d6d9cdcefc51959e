# shellcheck shell=bash
# A plain Deployment restarts only for a key that it uses, and bumper reports how the rollout ended.

scenario_workload() {
  local pod
  kubectl -n "$NS" apply -f tests/e2e/workload.yaml
  wait_for "the first pod to print 'hello'" only_pod_prints hello
  wait_for "bumper to adopt the Deployment" has_annotation deployment/greeter seen.bumper.dev/workloads
  expect_rollouts "" 0

  pod=$(greeter_pods)
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"UNUSED":"2"}}'
  sleep 5 # well past the rule's quiet time, or a wrong bump would merge with the next one
  expect_rollouts "" 0
  expect "the pod after an edit of an unused key" "$pod" "$(greeter_pods)"
  say "an unused key rolled nothing"

  # The getting-started page has made a good edit, so this begins with a bad one.
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"broken"}}'
  wait_for_outcome rolling
  kubectl -n "$NS" patch deployment greeter --patch '{"spec":{"progressDeadlineSeconds":10}}'
  wait_for_outcome failed
  wait_for "RolloutFailed on the Deployment" has_event Deployment RolloutFailed
  wait_for "RolloutFailed on the ConfigMap" has_event ConfigMap RolloutFailed
  expect "the old pod's greeting" hello "$(kubectl -n "$NS" logs "$pod")"

  change_greeting hola
  wait_for_outcome "done"
  expect_rollouts 2 2
}
