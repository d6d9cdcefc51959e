#!/usr/bin/env bash
# Tests the alerts with promtool, and the dashboard's queries with a Prometheus that scrapes running replicas.
set -euo pipefail
cd "$(dirname "$0")/../.."

installed() {
  command -v prometheus >/dev/null && command -v promtool >/dev/null
}

# Debian's package starts a server on all interfaces, unless policy-rc.d forbids it, and enables it for the next boot.
# The subshell scopes the trap.
install_prometheus() (
  policy=/usr/sbin/policy-rc.d
  if [[ -e $policy || -L $policy ]]; then
    # The machine's own policy is not ours to replace. Status 101 means that it forbids the start too.
    verdict=0
    "$policy" prometheus start >/dev/null 2>&1 || verdict=$?
    [[ $verdict == 101 ]] || return 0
  else
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends prometheus
  if command -v systemctl >/dev/null; then
    systemctl disable prometheus || echo "warning: the prometheus service may start at the next boot" >&2
  fi
)

if ! command -v prometheus >/dev/null && [[ $EUID == 0 ]] && command -v apt-get >/dev/null; then
  install_prometheus
fi
if ! installed; then
  echo "error: prometheus and promtool must be on the PATH." \
    "On Debian or Ubuntu: apt-get install --no-install-recommends prometheus" >&2
  exit 1
fi

promtool check rules --lint-fatal dashboards/alerts.yaml
promtool test rules dashboards/alerts.test.yaml
KUBEBUILDER_ASSETS=$PWD/.testbed/bin cargo test --locked --test cluster -- --ignored with_prometheus
