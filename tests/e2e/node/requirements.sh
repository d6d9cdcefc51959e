# shellcheck shell=bash
# Checks and installs what the one-node cluster needs of this machine.

check_machine() {
  [[ $(uname -s) == Linux ]] || die "needs Linux"
  [[ $(stat -fc %T /sys/fs/cgroup) == tmpfs ]] || die "needs cgroup v1 or hybrid"
  as_root true || die "needs root, or sudo"
}

has_cni() {
  local dir
  for dir in "${CNI_PATH:-/opt/cni/bin}" /usr/lib/cni /usr/libexec/cni; do
    [[ ! -x $dir/host-local ]] || return 0
  done
  return 1
}

is_static() { [[ -x $1 && $(ldd "$1" 2>/dev/null) != *'=>'* ]]; }

install_system_packages() {
  local pair missing=()
  for pair in buildah:buildah ctr:containerd runc:runc ip:iproute2 pgrep:procps openssl:openssl; do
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
  local programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl helm)
  local prefix=$PWD/.testbed/e2e-$KUBERNETES-$ETCD-$HELM_VERSION conda
  type -P "${programs[@]}" >/dev/null && return
  if [[ ! -e $prefix/.complete ]]; then
    conda=$(type -P micromamba || type -P mamba || type -P conda) ||
      die "needs micromamba, mamba or conda, or these on PATH: ${programs[*]}"
    say "installing Kubernetes $KUBERNETES, etcd $ETCD and Helm $HELM_VERSION"
    rm -rf "$prefix"
    mkdir -p .testbed
    "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-"{server,node,client}"=$KUBERNETES" "etcd=$ETCD" "kubernetes-helm=$HELM_VERSION"
    touch "$prefix/.complete" # tells a finished prefix from an interrupted one
  fi
  PATH=$prefix/bin:$PATH
}
