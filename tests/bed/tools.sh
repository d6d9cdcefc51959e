#!/usr/bin/env bash
# Links the control plane's programs into .testbed/bin, from the first of these that has them:
#
#   1. the folder KUBEBUILDER_ASSETS
#   2. PATH
#   3. conda-forge, through micromamba, mamba or conda
#   4. the envtest archive that envtest.sha512 names for this platform
#
# All come from one place, so that their versions match. Downloads are kept for the next run.
set -euo pipefail

readonly KUBERNETES=1.34.3 ETCD=3.4.16
readonly REQUIRED=(etcd kube-apiserver kubectl)
readonly OPTIONAL=(kube-controller-manager) # the envtest archive lacks it

HERE=$(cd "$(dirname "$0")" && pwd)
TESTBED=$(cd "$HERE/../.." && pwd)/.testbed

say() { echo "tools: $*" >&2; }
die() { say "$@"; exit 1; }

# find_in SEARCH_PATH PROGRAM: prints the program's absolute path.
find_in() {
  local found
  found=$(PATH=$1 type -P "$2") && [[ -x $found ]] || return 1
  [[ $found == /* ]] || found=$PWD/$found
  echo "$found"
}

has_required() {
  local program
  for program in "${REQUIRED[@]}"; do
    find_in "$1" "$program" >/dev/null || return 1
  done
}

# use SEARCH_PATH DESCRIPTION
use() {
  local program found link
  mkdir -p "$TESTBED/bin"
  for program in "${REQUIRED[@]}" "${OPTIONAL[@]}"; do
    link=$TESTBED/bin/$program
    if ! found=$(find_in "$1" "$program"); then
      rm -f "$link"
    elif ! [[ $found -ef $link ]]; then # with .testbed/bin on PATH, it would link to itself
      ln -sf "$found" "$link"
    fi
  done
  say "using $("$TESTBED/bin/kube-apiserver" --version) from $2"
}

# Fails softly: conda-forge does not build these packages for every platform.
install_with_conda() {
  local prefix=$1 conda log=$TESTBED/conda.log
  [[ -e $prefix/.complete ]] && has_required "$prefix/bin" && return
  for conda in micromamba mamba conda; do
    type -P "$conda" >/dev/null || continue
    say "installing Kubernetes $KUBERNETES and etcd $ETCD with $conda"
    rm -rf "$prefix"
    mkdir -p "$TESTBED"
    if "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES" "etcd=$ETCD" >"$log" 2>&1 &&
      has_required "$prefix/bin"; then
      # A prefix cannot be moved into place, so a mark tells it from an interrupted one.
      touch "$prefix/.complete"
      return
    fi
    say "$conda failed; its output is in $log"
  done
  return 1
}

platform() {
  local arch
  arch=$(uname -m)
  case $arch in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
  esac
  echo "$(uname -s | tr '[:upper:]' '[:lower:]')-$arch"
}

sha512() {
  if type -P sha512sum >/dev/null; then sha512sum; else shasum -a 512; fi <"$1" | cut -d ' ' -f 1
}

# install_archive URL CHECKSUM FOLDER
install_archive() {
  local url=$1 expected=$2 folder=$3 actual
  has_required "$folder" && return
  say "downloading $url"
  mkdir -p "$TESTBED"
  SCRATCH=$(mktemp -d "$TESTBED/download.XXXXXX")
  trap 'rm -rf "$SCRATCH"' EXIT
  curl --fail --silent --show-error --location --retry 3 --connect-timeout 20 \
    --output "$SCRATCH/archive" "$url" ||
    die "the download failed; set KUBEBUILDER_ASSETS to a folder that holds: ${REQUIRED[*]}"
  actual=$(sha512 "$SCRATCH/archive")
  [[ $actual == "$expected" ]] ||
    die "wrong checksum, so nothing was unpacked: expected SHA-512 $expected, got $actual"
  tar -xzf "$SCRATCH/archive" -C "$SCRATCH"
  has_required "$SCRATCH/controller-tools/envtest" || die "the archive lacks one of: ${REQUIRED[*]}"
  rm -rf "$folder"
  mv "$SCRATCH/controller-tools/envtest" "$folder"
}

conda_prefix=$TESTBED/conda-$KUBERNETES-$ETCD
if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  has_required "$KUBEBUILDER_ASSETS" ||
    die "KUBEBUILDER_ASSETS ($KUBEBUILDER_ASSETS) lacks one of: ${REQUIRED[*]}. Correct it or unset it."
  use "$KUBEBUILDER_ASSETS" KUBEBUILDER_ASSETS
elif has_required "$PATH"; then
  use "$PATH" PATH
elif install_with_conda "$conda_prefix"; then
  use "$conda_prefix/bin" conda-forge
else
  pin=$(grep -F -e "-$(platform).tar.gz" "$HERE/envtest.sha512") ||
    die "no envtest archive for $(platform); set KUBEBUILDER_ASSETS to a folder that holds: ${REQUIRED[*]}"
  read -r checksum url <<<"$pin"
  folder=$TESTBED/$(basename "$url" .tar.gz)
  install_archive "$url" "$checksum" "$folder"
  use "$folder" "the envtest archive"
fi
