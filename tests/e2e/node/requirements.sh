# shellcheck shell=bash
# Checks and installs what the one-node cluster needs of this machine.

readonly KUBERNETES=1.34.3 ETCD=3.4.16

check_machine() {
  [[ $(uname -s) == Linux ]] || die "needs Linux"
  [[ $(stat -fc %T /sys/fs/cgroup) == tmpfs ]] ||
    die "the one-node cluster needs cgroup v1 or hybrid; use \`make e2e-cluster\` with a cluster such as kind's"
  as_root true || die "needs root, or sudo"
}

has_cni() {
  local dir
  for dir in "${CNI_PATH:-/opt/cni/bin}" /usr/lib/cni /usr/libexec/cni; do
    [[ ! -x $dir/host-local ]] || return 0
  done
  return 1
}

install_system_packages() {
  local pair missing=()
  for pair in buildah:buildah ctr:containerd runc:runc ip:iproute2 pgrep:procps openssl:openssl socat:socat; do
    has "${pair%:*}" || missing+=("${pair#*:}")
  done
  is_static "$(type -P busybox)" || missing+=(busybox-static)
  has_cni || missing+=(containernetworking-plugins)
  ((${#missing[@]})) || return 0
  has apt-get || die "install what Debian calls: ${missing[*]}"
  say "installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

install_kubernetes() {
  local programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl)
  local prefix=$PWD/.testbed/e2e-$KUBERNETES-$ETCD conda
  type -P "${programs[@]}" >/dev/null && return
  if [[ ! -e $prefix/.complete ]]; then
    conda=$(type -P micromamba || type -P mamba || type -P conda) ||
      die "needs micromamba, mamba or conda, or these on PATH: ${programs[*]}"
    say "installing Kubernetes $KUBERNETES and etcd $ETCD"
    rm -rf "$prefix"
    mkdir -p .testbed
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-"{server,node,client}"=$KUBERNETES" "etcd=$ETCD"
    touch "$prefix/.complete" # tells a finished prefix from an interrupted one
  fi
  PATH=$prefix/bin:$PATH
}
