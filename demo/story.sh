# shellcheck shell=bash
# The demo's story. Each part makes one edit, shows what follows, and checks it against the cluster.

readonly CLUSTER_COUNTER='.metadata.annotations.kubedirector\.hpe\.com/connUpdateCounter'
readonly APP_COUNTER='.spec.template.metadata.annotations.bumper\.dev/counter'

# expect_counters KIND PATH EXPECTED: compares the counters, as in "a=1 b=", where b has none.
expect_counters() {
  local actual
  actual=$(kubectl get "$1" -o "jsonpath={range .items[*]}{.metadata.name}={$2} {end}")
  [[ $actual == "$3 " ]] || die "expected the counters [$3], found [${actual% }]"
}

# expect_app_counters FIRST OTHERS: compares the counter of the first Deployment, and that of all the others.
expect_app_counters() {
  local expected="${APPS[0]}=$1" app
  for app in "${APPS[@]:1}"; do expected+=" $app=$2"; done
  expect_counters deployments "$APP_COUNTER" "$expected"
}

phase_is() { [[ $(kubectl get configrollouts -o 'jsonpath={.items[*].status.phase}') == "$1" ]]; }

# The timeline is written in the background, and may lag behind the cluster.
all_are_noted_ready() {
  awk '
    $2 ~ /^(starting|restored|ready)$/ { phase[$3] = $2 }
    END { for (app in phase) if (phase[app] != "ready") exit 1 }
  ' "$WORK/timeline"
}

# Fails unless, since the good edit, the second app restarted after one was ready, and the fourth after three were.
expect_steps() {
  wait_for "the timeline" all_are_noted_ready
  awk '
    $2 == "edit" { edited = 1 }
    edited && $2 == "ready" { ready++ }
    edited && $2 == "starting" { started++; if (started > (ready < 1 ? 1 : ready < 3 ? 3 : 6)) early = 1 }
    END { exit early || ready != 6 }
  ' "$WORK/timeline" || die "expected steps of 1, 3 and 6 apps, but the timeline is: $(cat "$WORK/timeline")"
}

# set_workers VALUE LABEL: edits the ConfigMap. The picture marks the edit with the label.
set_workers() {
  note edit "$1" "$2"
  show "kubectl patch configmap shop -p 'data: {workers: \"$1\"}'"
}

counters_rise() {
  heading "1. A ConfigMap changes, and the custom resources that use it get a higher counter"
  show 'kubectl get kdcluster'
  expect_counters kdcluster "$CLUSTER_COUNTER" 'bystander= inference= notebook='
  show "kubectl patch configmap model -p 'data: {version: \"2\"}'"
  settle
  show 'kubectl get kdcluster'
  expect_counters kdcluster "$CLUSTER_COUNTER" 'bystander= inference=1 notebook=1'
  good "the two that use 'model' were bumped once, which is their operator's cue, and the bystander was not"
}

good_edit_spreads() {
  heading "2. A good edit spreads in steps over six Deployments (simulated pods)"
  say "They all use the ConfigMap 'shop', and have the annotation bumper.dev/auto: \"true\"." \
    "A Deployment's counter is in its pod template, so a bump restarts its pods." \
    "The bump also pins them to a revision, which is an immutable copy of what 'shop' holds."
  set_workers 8 'A good edit'
  show 'bumper wait configmap/shop --timeout 2m'
  wait_for "the rollout to complete" phase_is Complete
  expect_app_counters 1 1
  expect_steps
  good "one app restarted, then two more, then the last three, each step only after the one before was healthy"
}

is_rolled_back() { [[ $(kubectl get configrollouts -o 'jsonpath={.items[*].status.rolledBack}') == 1 ]]; }

bad_edit_is_rolled_back() {
  heading "3. A bad edit harms one pod, and is rolled back (simulated pods)"
  set_workers eight 'A bad edit'
  show_crashing_pod "${APPS[0]}"
  drain_a_pod_of "${APPS[3]}"
  wait_for "the rollback" is_rolled_back
  show 'bumper wait configmap/shop --timeout 2m' 1
  expect_shown "deployment/${APPS[0]}: rolled back"
  kubectl rollout status "deployment/${APPS[0]}" >/dev/null
  wait_for "the timeline" all_are_noted_ready
  show 'kubectl get deployments'
  expect_app_counters 1 1
  [[ $(awk '$2 == "crashing" { print $3 }' "$WORK/timeline" | sort -u) == "${APPS[0]}" ]] ||
    die "expected only ${APPS[0]} to crash, but the timeline is: $(cat "$WORK/timeline")"
  good "only a new pod of '${APPS[0]}' had the bad value, and bumper took it back with nobody's help"
}

revert_restarts_nothing() {
  local pods
  heading "4. The next morning, the history says what happened, and the revert restarts nothing"
  show 'bumper history configmap/shop --diff'
  expect_shown '\+eight'
  pods=$(pod_names)
  set_workers 8 'The revert'
  show 'bumper wait configmap/shop --timeout 2m'
  wait_for "the rollout to complete" phase_is Complete
  note end
  show 'bumper status configmap/shop'
  expect_app_counters 1 1
  [[ $(pod_names) == "$pods" ]] || die "expected the revert to replace no pod"
  good "every pod already had this content, so none was replaced"
}

tell_the_story() {
  counters_rise
  good_edit_spreads
  bad_edit_is_rolled_back
  revert_restarts_nothing
  stop_bumper
  stop_pods
  heading "Done. To try it yourself: make playground"
}
