# shellcheck shell=bash
# Finds Helm. Source this from the repository's root, in a script that defines `say` and `die`.

readonly HELM_VERSION=4.2.0

# shellcheck source=manifests/packaging/conda.sh
source manifests/packaging/conda.sh

# Prints the path of helm, which it installs if PATH has none.
find_helm() {
  local prefix=$PWD/.testbed/helm-$HELM_VERSION
  type -P helm && return
  install_from_conda_forge "kubernetes-helm=$HELM_VERSION" "$prefix" ||
    die "this needs helm on PATH, or micromamba, mamba or conda to install it"
  echo "$prefix/bin/helm"
}
