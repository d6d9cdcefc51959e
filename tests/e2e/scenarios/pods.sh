# shellcheck shell=bash
# With the default deadline, a crash loop is reported within 30 s, and a revert mends a pod that was drained meanwhile.

some_pod_prints() {
  local pod
  for pod in $(greeter_pods); do
    [[ $(kubectl -n "$NS" logs "$pod") != "$1" ]] || return 0
  done
  return 1
}

scenario_pods() {
  local began
  kubectl -n "$NS" apply -f tests/e2e/workload.yaml
  kubectl -n "$NS" scale deployment/greeter --replicas 2
  wait_for "two pods to print 'hello'" every_pod_prints 2 hello
  wait_for "bumper to adopt the Deployment" has_annotation deployment/greeter seen.bumper.dev/workloads

  kubectl -n "$NS" annotate deployment/greeter bumper.dev/pause=true
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"broken"}}'
  kubectl -n "$NS" delete "$(greeter_pods | sed -n 1p)"
  wait_for "the pod that replaces it to print 'broken'" some_pod_prints broken
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"hello"}}'
  kubectl -n "$NS" annotate deployment/greeter bumper.dev/pause-
  wait_for "two pods to print 'hello' again" every_pod_prints 2 hello
  expect_rollouts 1 1
  say "the revert mended the pod that was drained"

  began=$SECONDS
  kubectl -n "$NS" patch configmap greeter --patch '{"data":{"GREETING":"fatal"}}'
  wait_for "a Warning with the exit code" has_warned "has crashed, with exit code 3"
  ((SECONDS - began <= 30)) || die "the crash loop was reported only after $((SECONDS - began)) s"
  say "the crash loop was reported $((SECONDS - began)) s after the edit"
}
