# shellcheck shell=bash
# The watcher example restarts its app once for each edit, also while bumper changes its leader.

scenario_watcher() {
  local app=apps.watcher.example.com/greeter old_leader
  kubectl apply -f "$EXAMPLE/crd.yaml"
  kubectl wait --for condition=Established -f "$EXAMPLE/crd.yaml" --timeout "${PATIENCE}s"
  mkdir "$WORK/overlay"
  cp -r "$EXAMPLE" "$WORK/overlay/example" # kustomize takes no absolute path
  cat >"$WORK/overlay/kustomization.yaml" <<END
namespace: $NS
resources: [example]
images: [{name: busybox, newName: localhost/busybox, newTag: local}]
END
  kubectl apply -k "$WORK/overlay"
  wait_for "the first pod to print 'hello'" only_pod_prints hello
  # An edit before bumper's first sight of the App would be no change.
  wait_for "bumper to adopt the App" has_annotation "$app" seen.bumper.dev/apps
  expect_bumps "$app" "" 0

  change_greeting bonjour
  expect_bumps "$app" 1 1

  # No wait for a successor, so that the edit can fall into the failover.
  old_leader=$(leader)
  kubectl -n "$SYSTEM" delete pod "$old_leader" --wait=false
  change_greeting hola
  wait_for "a new leader" leader_is_not "$old_leader"
  say "$(leader) took over from $old_leader"
  kubectl -n "$SYSTEM" wait --for delete "pod/$old_leader" --timeout "${PATIENCE}s"
  wait_for_bumper
  expect_bumps "$app" 2 2
}
