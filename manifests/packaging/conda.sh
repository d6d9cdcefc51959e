# shellcheck shell=bash
# Source this in a script that defines `say`.

# install_from_conda_forge PACKAGE PREFIX: installs the package unless it is there. Fails if no installer could.
install_from_conda_forge() {
  local package=$1 prefix=$2 log=$2.log conda
  for conda in micromamba mamba conda; do
    [[ -e $prefix/.complete ]] && break
    type -P "$conda" >/dev/null || continue
    say "installing $package with $conda"
    rm -rf "$prefix"
    mkdir -p "${prefix%/*}"
    if "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge "$package" >"$log" 2>&1; then
      # A prefix cannot be moved into place, so a mark tells it from an interrupted one.
      touch "$prefix/.complete"
    else
      say "$conda failed; its output is in $log"
    fi
  done
  [[ -e $prefix/.complete ]]
}
