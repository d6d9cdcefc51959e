# shellcheck shell=bash
# Finds Helm. Source this from the repository's root, in a script that defines `say` and `die`.

readonly HELM_VERSION=4.2.0

# Prints the path of helm, which it installs if PATH has none.
find_helm() {
  local prefix=$PWD/.testbed/helm-$HELM_VERSION log=.testbed/helm.log conda
  type -P helm && return
  for conda in micromamba mamba conda; do
    [[ -e $prefix/.complete ]] && break
    type -P "$conda" >/dev/null || continue
    say "installing Helm $HELM_VERSION with $conda"
    rm -rf "$prefix"
    mkdir -p .testbed
    if "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "kubernetes-helm=$HELM_VERSION" >"$log" 2>&1; then
      # A prefix cannot be moved into place, so a mark tells it from an interrupted one.
      touch "$prefix/.complete"
    else
      say "$conda failed; its output is in $log"
    fi
  done
  [[ -e $prefix/.complete ]] || die "this needs helm on PATH, or micromamba, mamba or conda to install it"
  echo "$prefix/bin/helm"
}
