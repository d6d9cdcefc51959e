.DEFAULT_GOAL := help
.PHONY: help demo playground test test-chart test-upgrade test-monitoring dist e2e e2e-cluster bench chaos chaos-short manifests lint tools

# The cargo profile of `dist`, `e2e` and `e2e-cluster`.
PROFILE = release
SCRIPTS = .ci/run $(shell find . \( -name target -o -name '.?*' \) -prune -o -name '*.sh' -print)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: tools ## Show bumper at work on a throwaway control plane
	@demo/run.sh

playground: tools ## Start the demo's cluster, print its kubeconfig, and stay up until Ctrl-C
	@demo/run.sh --playground

test: tools ## Run the tests; ONLY=word runs those with that word in their path
	@$(if $(ONLY),,tests/bed/tools-test.sh)
	@tests/bed/cargo-test.sh $(ONLY)

test-chart: tools ## Test the chart and the plain manifests; needs Helm
	@tests/bed/chart.sh test

test-upgrade: tools ## Test an upgrade from each release, and a rollback; needs Helm and git history
	@tests/bed/upgrade.sh

test-monitoring: tools ## Test the dashboard and the alerts; needs Prometheus, Helm and Node
	@tests/bed/monitoring.sh

dist: ## Put a static binary, the image and the chart in target/dist; PROFILE=dev builds sooner
	@manifests/packaging/dist.sh $(PROFILE)

e2e: tools ## Make dist, and run its image and chart on a one-node cluster with real pods; needs root and cgroup v1
	@tests/e2e/check-cluster-test.sh
	@tests/e2e/node/run.sh $(PROFILE)

e2e-cluster: ## The same on your throwaway cluster, such as kind's; needs E2E_KUBECONFIG=file and E2E_LOAD_IMAGE=command
	@tests/e2e/run.sh "$$E2E_KUBECONFIG" "$$E2E_LOAD_IMAGE" $(PROFILE)

bench: tools ## Measure speed and memory; ONLY=name picks scenarios, QUICK=1 tries them small
	@tests/bed/bench.sh $(if $(QUICK),--quick) $(ONLY)

chaos: tools ## Make 1,000 changes under 100 faults, and judge the history; CHAOS_SEED=n repeats a schedule
	@tests/bed/chaos.sh full

chaos-short: tools ## The same, with each kind of fault at least once
	@tests/bed/chaos.sh short

manifests: ## Generate the plain manifests from the chart
	@tests/bed/chart.sh generate

lint: ## Run rustfmt, clippy and shellcheck
	cargo fmt --check
	cargo clippy --all-targets --locked -- -D warnings
	shellcheck --external-sources $(SCRIPTS)

tools: ## Put etcd, kube-apiserver and kubectl in .testbed/bin
	@tests/bed/tools.sh
