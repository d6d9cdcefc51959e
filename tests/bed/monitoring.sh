#!/usr/bin/env bash
# Tests the alerts with promtool, the dashboard against Grafana's schema, and its queries with a Prometheus that scrapes
# running replicas. The alerts and the dashboard are also tested as the chart renders them for several installations.
set -euo pipefail
cd "$(dirname "$0")/../.."

say() { echo "monitoring: $*" >&2; }
die() { say "$@"; exit 1; }

# shellcheck source=manifests/packaging/helm.sh
source manifests/packaging/helm.sh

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

# render NAMESPACE RELEASE [FLAG...]: writes that installation's rules and dashboard to the scratch folder.
render() {
  local template=("$HELM" template "$2" manifests/chart --namespace "$1" --show-only templates/monitoring.yaml "${@:3}")
  local data file
  "${template[@]}" --set prometheusRule.enabled=true | sed '1,/^spec:$/d' >"$SCRATCH/$1.$2.yaml"
  # As Grafana's sidecar does, name the file after the ConfigMap's key.
  data=$("${template[@]}" --set dashboard.enabled=true | sed '1,/^data:$/d')
  file=$(sed -n '1s/^ *\(.*\): |$/\1/p' <<<"$data")
  [[ ! -e $SCRATCH/$file ]] || die "two installations' dashboards are both named $file"
  sed 1d <<<"$data" >"$SCRATCH/$file"
}

if ! command -v prometheus >/dev/null && [[ $EUID == 0 ]] && command -v apt-get >/dev/null; then
  install_prometheus
fi
if ! installed; then
  echo "error: prometheus and promtool must be on the PATH." \
    "On Debian or Ubuntu: apt-get install --no-install-recommends prometheus" >&2
  exit 1
fi

HELM=$(find_helm)
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
render one bumper
render two bumper --set prometheusRule.runbookUrl=https://wiki.example/bumper
render one second --set-literal 'prometheusRule.matchers=namespace="one", service=~"second-.*$"'

promtool check rules --lint-fatal dashboards/alerts.yaml
cp dashboards/chart.test.yaml "$SCRATCH"
promtool test rules dashboards/alerts.test.yaml "$SCRATCH/chart.test.yaml"
if grep -oE 'bumper_[a-z_]+(\{[a-z]+)?' "$SCRATCH/one.bumper.yaml" | grep -v '{namespace$'; then
  die "the chart has not narrowed these metrics to its installation"
fi

distinct=$(grep -hE '^ {6}"(uid|title)":' "$SCRATCH"/*.json | sort | uniq -u | wc -l)
((distinct == 6)) || die "each of the three dashboards must have its own uid and title"
tests/bed/dashboard-schema.sh dashboards/bumper.json "$SCRATCH/bumper.one.json"

KUBEBUILDER_ASSETS=$PWD/.testbed/bin cargo test --locked --test cluster -- --ignored with_prometheus
