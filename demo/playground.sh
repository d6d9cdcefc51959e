# shellcheck shell=bash
# Hands the demo's cluster over to the user.

playground() {
  local address
  address=$(sed -n '/listening/s/.*address=\([0-9.:]*\).*/\1/p' "$WORK/bumper.log")

  heading "The cluster is yours. In another terminal:"
  cat <<END

  export KUBECONFIG=$(printf %q "$KUBECONFIG")
  export KUBECACHEDIR=$(printf %q "$KUBECACHEDIR")
  export PATH=$(printf %q "$WORK/bin"):"\$PATH"
  export BUMPER_CONFIG=$(printf %q "$PWD/$CONFIG")
END
  heading "Raise the counters of two custom resources:"
  say "kubectl patch configmap model -p 'data: {version: \"2\"}'" \
    "bumper wait configmap/model" \
    "kubectl get kdcluster"
  heading "Make a bad edit, and see it rolled back:"
  say "kubectl patch configmap shop -p 'data: {workers: \"eight\"}'" \
    "bumper wait configmap/shop" \
    "bumper history configmap/shop --diff"
  heading "Revert it, or give it another number to see the steps:"
  say "kubectl patch configmap shop -p 'data: {workers: \"4\"}'" \
    "bumper wait configmap/shop" \
    "bumper status" \
    "curl $address/metrics"

  heading "bumper's log follows. Ctrl-C stops everything and deletes the cluster."
  trap 'exit 0' INT # here Ctrl-C is the way out, not a failure
  tail -n +1 -f "$WORK/bumper.log" &
  wait "$BUMPER"
}
