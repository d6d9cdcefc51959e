# shellcheck shell=bash
# What the scripts of the end-to-end test share.

PATH=$PATH:/usr/sbin:/sbin

say() { echo "e2e: [${SECONDS}s] $*" >&2; }
die() { say "$@"; exit 1; }
has() { type -P "$1" >/dev/null; }
is_static() { [[ -x $1 && $(ldd "$1" 2>/dev/null) != *'=>'* ]]; }
as_root() { if ((EUID == 0)); then "$@"; else sudo env "PATH=$PATH" "$@"; fi; }

# Sets WORK, a private scratch folder, and has the caller's clean_up run however the script ends.
make_work_folder() {
  WORK=$(mktemp -d -t bumper-e2e.XXXXXX)
  mkdir "$WORK/home"
  trap clean_up EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# isolated COMMAND...: runs it with CLUSTER as its kubeconfig, and without the caller's variables and home folder.
# Those could lead kubectl, Helm or bumper to another cluster.
isolated() { env -i "PATH=$PATH" "HOME=$WORK/home" "KUBECONFIG=$CLUSTER" "$@"; }
kubectl() { isolated kubectl "$@"; }
helm() { isolated helm "$@"; }
