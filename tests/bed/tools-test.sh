#!/usr/bin/env bash
# Tests tools.sh and cargo-test.sh offline. Each case gets a copy of them, stand-ins for the
# programs, an archive on disk, and a PATH that hides whatever this machine has installed.
set -euo pipefail

HERE=$(cd "$(dirname "$0")" && pwd)
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT

# stub FILE BODY
stub() {
  mkdir -p "$(dirname "$1")"
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

# programs FOLDER MARK [EXTRA]: stand-ins that print MARK, which tells where a link leads.
programs() {
  local program
  for program in etcd kube-apiserver kubectl ${3:-}; do stub "$1/$program" "echo $2"; done
}

setup() {
  local tool found checksum
  mkdir -p path tests/bed
  cp "$HERE/tools.sh" "$HERE/cargo-test.sh" tests/bed
  for tool in basename cat cp curl cut dirname grep gzip ln mkdir mktemp mv nice rm sha512sum shasum tar touch tr; do
    if found=$(type -P "$tool"); then ln -s "$found" path; fi
  done
  stub path/uname "case \$1 in -s) echo Darwin ;; -m) echo x86_64 ;; esac"
  stub path/cargo 'echo cargo "$@"'
  programs controller-tools/envtest archive
  tar -czf envtest-darwin-amd64.tar.gz controller-tools
  checksum=$(openssl dgst -sha512 <envtest-darwin-amd64.tar.gz | sed 's/.* //')
  echo "$checksum file://${PWD// /%20}/envtest-darwin-amd64.tar.gz" >tests/bed/envtest.sha512
}

working_conda() {
  programs packages/bin conda kube-controller-manager
  stub "path/$1" "while [ \"\$1\" != --prefix ]; do shift; done; cp -R packages \"\$2\""
}

# run SCRIPT [NAME=VALUE...]
run() { env -i PATH="$PWD/path" "${@:2}" "$BASH" "tests/bed/$1" >output 2>&1; }
fail() { echo "expected $*; the output was:"; cat output; exit 1; }
succeeds() { run "$@" || fail "$1 to succeed"; }
fails() { if run "$@"; then fail "$1 to fail"; fi; }
says() { grep -qF -e "$1" output || fail "the words '$1'"; }
links_to() { [[ $(.testbed/bin/etcd) == "$1" ]] || fail "the etcd of $1"; }

test_each_source_gives_way_to_the_one_before_it() {
  succeeds tools.sh
  links_to archive
  working_conda mamba
  succeeds tools.sh
  links_to conda
  programs path path
  succeeds tools.sh
  links_to path
  [[ ! -e .testbed/bin/kube-controller-manager ]] || fail "no link left from conda"
  programs "my assets" assets
  succeeds tools.sh "KUBEBUILDER_ASSETS=my assets"
  links_to assets
}

test_a_failing_conda_falls_back_to_the_archive() {
  stub path/micromamba "exit 1"
  succeeds tools.sh
  says "micromamba failed"
  links_to archive
}

test_downloads_are_reused() {
  succeeds tools.sh
  rm envtest-darwin-amd64.tar.gz
  succeeds tools.sh
  working_conda conda
  succeeds tools.sh
  rm -r packages
  succeeds tools.sh
  links_to conda
}

test_a_wrong_checksum_installs_nothing() {
  programs controller-tools/envtest altered
  tar -czf envtest-darwin-amd64.tar.gz controller-tools
  fails tools.sh
  says "wrong checksum"
  [[ -z $(ls -A .testbed) ]] || fail "an empty .testbed"
}

test_a_failed_download_names_the_way_out() {
  rm envtest-darwin-amd64.tar.gz
  fails tools.sh
  says "set KUBEBUILDER_ASSETS"
}

test_an_unknown_platform_is_named() {
  stub path/uname "echo vax"
  fails tools.sh
  says "no envtest archive for vax-vax"
}

test_incomplete_assets_are_an_error() {
  fails tools.sh KUBEBUILDER_ASSETS=path
  says "lacks one of"
}

test_its_own_links_can_be_the_source() {
  succeeds tools.sh
  succeeds tools.sh KUBEBUILDER_ASSETS=.testbed/bin
  links_to archive
}

test_a_missing_controller_manager_skips_loudly_and_fails_ci() {
  succeeds tools.sh
  succeeds cargo-test.sh
  says "--skip with_controllers"
  says SKIPPED
  fails cargo-test.sh CI=true
  says "kube-controller-manager is missing"
}

test_nothing_is_skipped_with_a_controller_manager() {
  programs path path kube-controller-manager
  succeeds tools.sh
  succeeds cargo-test.sh CI=true
  [[ $(cat output) == "$(printf 'cargo test --locked %s\n' --no-run '--test cluster --' '--lib --')" ]] ||
    fail "all tests, without a filter"
}

test_a_failure_of_the_build_or_of_either_kind_of_test_fails_the_run() {
  local failing
  programs path path kube-controller-manager
  succeeds tools.sh
  for failing in --no-run --test --lib; do
    stub path/cargo "[ \"\$3\" != $failing ]"
    fails cargo-test.sh
  done
}

for name in $(compgen -A function test_); do
  printf 'test bed::%s ... ' "${name#test_}"
  mkdir "$SCRATCH/$name"
  (
    cd "$SCRATCH/$name"
    setup
    "$name"
  )
  echo ok
done
