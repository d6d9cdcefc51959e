# shellcheck shell=bash
# Sets up what the demo and the playground share: the cluster, its objects, and a running bumper.

readonly CONFIG=demo/config.yaml
APPS=(cart catalog checkout orders search web)

# note WORDS...: adds a line to the timeline, from which the story checks the steps and the picture is drawn.
note() { echo "$SECONDS $*" >>"$WORK/timeline"; }

# The commands and the controller get an empty environment, so that the user's BUMPER_* and RUST_LOG
# do not change the demo. The config is not installed in this cluster, so they are told where it is.
bumper() { env -i KUBECONFIG="$KUBECONFIG" BUMPER_CONFIG="$CONFIG" PATH="$WORK/bin" bumper "$@"; }
run_bumper() {
  exec env -i "$BINARY" run --config "$CONFIG" --kubeconfig "$KUBECONFIG" --listen 127.0.0.1:0 --leader-elect
}

start_bumper() {
  local log=$WORK/bumper.log
  run_bumper >"$log" 2>&1 &
  BUMPER=$!
  wait_for "bumper to listen" logged_or_dead "$BUMPER" "$log" listening
  alive "$BUMPER" || die "bumper did not start"
}

stop_bumper() {
  kill -TERM "$BUMPER"
  wait "$BUMPER" || die "bumper exited with $? on SIGTERM"
}

# Waits until bumper has adopted every dependent, no bump is owed, and no Deployment is rolling.
settle() {
  bumper wait --timeout 90s >"$WORK/wait.log" 2>&1 || die "the dependents did not come to be up to date"
}

crds_are_served() { kubectl get kdcluster,configrollouts >"$WORK/crds.log" 2>&1; }

create_objects() {
  local app
  bumper policy --beta | kubectl apply -f - >/dev/null
  bumper crds | kubectl apply -f demo/crd.yaml -f - >/dev/null
  wait_for "the CRDs" crds_are_served
  for app in "${APPS[@]}"; do
    echo ---
    sed "s/APP/$app/" demo/deployment.yaml
  done | kubectl apply -f demo/objects.yaml -f - >/dev/null
}

set_the_scene() {
  heading "Start a throwaway cluster, and bumper"
  describe_pods
  say "No KubeDirector runs; a small CRD stands in for its custom resource."
  start_control_plane
  # bumper's hints quote the name by which it was called, so it is called through PATH, as a user would.
  mkdir "$WORK/bin"
  ln -s "$BINARY" "$WORK/bin/bumper"
  ln -s "$BIN/kubectl" "$WORK/bin/kubectl"
  create_objects
  start_pods
  kubectl wait deployments --all --for "jsonpath={.status.readyReplicas}=2" --timeout 90s >/dev/null
  show "cat $CONFIG"
  start_bumper
  settle
}
