# shellcheck shell=bash disable=SC2034
# The Helm that manifests/packaging/helm.sh and tests/e2e/run.sh install.
readonly HELM_VERSION=4.2.0
