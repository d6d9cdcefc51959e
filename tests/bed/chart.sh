#!/usr/bin/env bash
# chart.sh generate   writes the plain manifests, and the chart's copies of the CRDs, the policy, the dashboard and the alerts
# chart.sh test       lints the chart, fails if those files are stale, and runs the tests that need Helm
set -euo pipefail
cd "$(dirname "$0")/../.."

readonly CHART=manifests/chart

say() { echo "chart: $*" >&2; }
die() { say "$@"; exit 1; }

# shellcheck source=manifests/packaging/helm.sh
source manifests/packaging/helm.sh

# generate FOLDER: writes the generated files of `manifests` there.
generate() {
  local rendered crds kind
  rendered=$("$HELM" template bumper "$CHART" --namespace bumper)
  mkdir -p "$1/chart/files/crds"
  {
    echo "# Generated from the chart by \`make manifests\`. Do not edit."
    # Helm does not manage these objects, and its versions differ in their blank lines.
    sed -e '/^# Source: /d' -e '/^ *app.kubernetes.io\/managed-by: Helm$/d' -e '/^$/d' <<<"$rendered"
  } >"$1/bumper.yaml"
  # A chart cannot read files outside its folder.
  cp dashboards/bumper.json dashboards/alerts.yaml "$1/chart/files/"
  cp src/revisions/policy.yaml "$1/chart/files/pin-policy.yaml"
  # The chart installs each CRD on its own, so each gets a file that is named after its kind.
  crds=$("$(tests/bed/build.sh)" crds)
  for kind in configmappropagation configrollout mirror secretpropagation; do
    {
      echo "# Generated from \`bumper crds\` by \`make manifests\`. Do not edit."
      awk -v wanted="  name: ${kind}s.bumper.dev" '
        function flush() { if (found) printf "%s", document; document = ""; found = 0 }
        $0 == "---" { flush(); next }
        $0 == wanted { found = 1 }
        { document = document $0 "\n" }
        END { flush() }' <<<"$crds"
    } >"$1/chart/files/crds/$kind.yaml"
  done
}

check_fresh() {
  local file
  SCRATCH=$(mktemp -d)
  trap 'rm -rf "$SCRATCH"' EXIT
  generate "$SCRATCH"
  for file in bumper.yaml chart/files; do
    diff -ru "manifests/$file" "$SCRATCH/$file" || die "manifests/$file is stale; run \`make manifests\`"
  done
}

[[ $# == 1 && $1 =~ ^(test|generate)$ ]] || { say "usage: $0 test|generate"; exit 2; }
HELM=$(find_helm)
if [[ $1 == generate ]]; then
  generate manifests
else
  "$HELM" lint --strict "$CHART"
  check_fresh
  HELM=$HELM KUBEBUILDER_ASSETS=$PWD/.testbed/bin cargo test --locked --test cluster -- --ignored with_helm
fi
