# shellcheck shell=bash disable=SC2034
# The Helm that tests/bed/helm.sh and tests/e2e/run.sh install.
readonly HELM_VERSION=4.2.0
