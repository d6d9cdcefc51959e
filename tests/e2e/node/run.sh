#!/usr/bin/env bash
# run.sh [PROFILE]   starts a one-node cluster, and hands it to tests/e2e/run.sh as a user would hand over their own
set -euo pipefail
cd "$(dirname "$0")/../../.."

source tests/e2e/common.sh
source tests/e2e/node/requirements.sh

cluster() { as_root tests/e2e/node/cluster.sh "$1" "$WORK/cluster"; }

clean_up() {
  local status=$?
  set +e
  trap '' INT TERM HUP # an interrupted clean-up would leave the cluster running
  if ((status > 0 && status < 129)); then as_root tail -n 10 "$WORK/cluster/log/"{kubelet,containerd}.log >&2; fi
  # After a failed `down`, the folder holds what a second one needs.
  cluster down || die "could not stop the cluster in $WORK/cluster"
  rm -rf "$WORK"
  exit "$status"
}

check_machine
install_system_packages
install_kubernetes

make_work_folder
cluster up
cluster kubeconfig >"$WORK/kubeconfig"
load_image=(tests/e2e/node/cluster.sh exec "$WORK/cluster" ctr images import)
((EUID == 0)) || load_image=(sudo env "PATH=$PATH" "${load_image[@]}")
tests/e2e/run.sh "$WORK/kubeconfig" "${load_image[*]@Q}" "$@"
