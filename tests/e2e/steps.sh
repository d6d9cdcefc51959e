# shellcheck shell=bash
# Steps for scenarios.
# A scenario has a namespace of its name, NS, with a ConfigMap called greeter, and a Deployment of that name or several.

# wait_for WHAT CMD...
wait_for() {
  local what=$1 deadline=$((SECONDS + PATIENCE))
  shift
  until "$@" >"$WORK/attempt.log" 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what. $(cat "$WORK/attempt.log")"
    sleep 0.3
  done
}

# expect WHAT EXPECTED ACTUAL
expect() { [[ $3 == "$2" ]] || die "$1: expected '$2', got '$3'"; }

create_restricted_namespace() {
  kubectl create namespace "$1"
  kubectl label namespace "$1" pod-security.kubernetes.io/enforce=restricted
}

annotation() { kubectl -n "$NS" get "$1" -o "jsonpath={.metadata.annotations.${2//./\\.}}"; }
has_annotation() { [[ $(annotation "$@") ]]; }

# create_greeters LABEL [SED_SCRIPT]: creates the Deployments greeter-1 to greeter-3, with that label.
create_greeters() {
  local n
  for n in 1 2 3; do
    sed -e "/^kind: Deployment/,\$ s/^  name: greeter\$/  name: greeter-$n\n  labels: {$1: 'yes'}/" \
      -e "s/app: greeter/&-$n/" -e "${2:-}" tests/e2e/workload.yaml | kubectl -n "$NS" apply -f -
  done
}

greeter_pods() { kubectl -n "$NS" get pods -l app=greeter -o name; }

# The old pod has to be gone as well.
only_pod_prints() {
  local pod
  pod=$(greeter_pods) && [[ $pod && $pod != *$'\n'* && $(kubectl -n "$NS" logs "$pod") == "$1" ]]
}

change_greeting() {
  local old new
  old=$(greeter_pods)
  kubectl -n "$NS" patch configmap greeter --patch "{\"data\":{\"GREETING\":\"$1\"}}"
  wait_for "a pod to print '$1'" only_pod_prints "$1"
  new=$(greeter_pods)
  [[ $new != "$old" ]] || die "$old was not replaced"
  say "$new replaced $old and printed '$1'"
}

# expect_bumps DEPENDENT COUNTER ROLLOUTS
expect_bumps() {
  expect "the counter of $1" "$2" "$(annotation "$1" bumper.dev/counter)"
  expect "the app's revision" "$(($3 + 1))" "$(annotation deployment/greeter deployment.kubernetes.io/revision)"
}

# expect_rollouts COUNTER ROLLOUTS: for a Deployment that is itself the dependent.
expect_rollouts() {
  expect "the counter in the pod template" "$1" \
    "$(kubectl -n "$NS" get deployment/greeter -o 'jsonpath={.spec.template.metadata.annotations.bumper\.dev/counter}')"
  expect "the number of ReplicaSets" "$(($2 + 1))" "$(kubectl -n "$NS" get replicasets -o name | wc -l)"
}

# The number of workloads with this outcome, as the leader counts them.
rollouts() {
  kubectl get --raw "/api/v1/namespaces/$SYSTEM/pods/$(leader):8080/proxy/metrics" |
    awk -v outcome="outcome=\"$1\"" '/^bumper_rollouts.*rule="workloads"/ && index($1, outcome) { print $2 }'
}

has_outcome() { [[ $(rollouts "$1") == 1 ]]; }

wait_for_outcome() {
  wait_for "the outcome '$1'" has_outcome "$1"
  say "the outcome is '$1'"
}

# has_event KIND REASON
has_event() { [[ $(kubectl -n "$NS" get events -o name --field-selector "involvedObject.kind=$1,reason=$2") ]]; }

# has_warned TEXT: a RolloutFailed on a Deployment says so.
has_warned() {
  local events=(--field-selector 'involvedObject.kind=Deployment,reason=RolloutFailed' -o 'jsonpath={.items[*].message}')
  [[ $(kubectl -n "$NS" get events "${events[@]}") == *"$1"* ]]
}

# The counters of all Deployments in the order of their names, each followed by a comma.
counters() {
  kubectl -n "$NS" get deployments \
    -o 'jsonpath={range .items[*]}{.spec.template.metadata.annotations.bumper\.dev/counter},{end}'
}

# wait_for_phase PHASE: of the namespace's only ConfigRollout.
wait_for_phase() {
  wait_for "the phase $1" has_phase "$1"
  kubectl -n "$NS" get configrollouts
}

has_phase() { [[ $(kubectl -n "$NS" get configrollouts -o 'jsonpath={.items[*].status.phase}') == "$1" ]]; }

# every_pod_prints COUNT TEXT: there are that many pods, and no old one is left.
every_pod_prints() {
  local pod count=0
  for pod in $(kubectl -n "$NS" get pods -o name); do
    [[ $(kubectl -n "$NS" logs "$pod") == "$2" ]] || return 1
    count=$((count + 1))
  done
  ((count == $1))
}
