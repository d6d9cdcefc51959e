#!/usr/bin/env bash
# dashboard-schema.sh FILE...   checks dashboards against Grafana's schema
#
# Grafana publishes the schema as TypeScript types. So each dashboard becomes a constant of that type in a throwaway
# file, with its line numbers kept, and the compiler reports the fields that are unknown, missing or of the wrong type.
set -euo pipefail

readonly SCHEMA_VERSION=13.2.3 TYPESCRIPT_VERSION=5.9.3 NODE_VERSION=22.22.3
TESTBED=$(cd "$(dirname "$0")/../.." && pwd)/.testbed
readonly TESTBED PACKAGES=$TESTBED/grafana-schema-$SCHEMA_VERSION-$TYPESCRIPT_VERSION

say() { echo "dashboard-schema: $*" >&2; }
die() { say "$@"; exit 1; }

# shellcheck source=manifests/packaging/conda.sh
source "$(dirname "$0")/../../manifests/packaging/conda.sh"

# Puts node and npm on the PATH, and installs them if it lacks one.
find_node() {
  local prefix=$TESTBED/node-$NODE_VERSION
  type -P node npm >/dev/null && return
  install_from_conda_forge "nodejs=$NODE_VERSION" "$prefix" ||
    die "this needs node and npm on PATH, or micromamba, mamba or conda to install them"
  PATH=$prefix/bin:$PATH
}

# Neither package has dependencies, so these two versions pin everything.
install_packages() {
  [[ -e $PACKAGES/.complete ]] && return
  mkdir -p "$PACKAGES"
  npm install --prefix "$PACKAGES" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
    "@grafana/schema@$SCHEMA_VERSION" "typescript@$TYPESCRIPT_VERSION"
  touch "$PACKAGES/.complete"
}

# Prints the type of a dashboard whose panels are rows, stats and time series.
dashboard_type() {
  cat <<'TYPES'
import type { Dashboard, FieldConfig, FieldConfigSource, GraphFieldConfig, Panel, RowPanel } from "@grafana/schema";
import type { Options as Stat } from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type { Options as TimeSeries } from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON holds the values of enums, and not their members.
type Json<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Json<T[Key]> } : T;
// The schema leaves a panel's options to its plugin, which has a default for each.
type PanelOf<Type, Options, Custom> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options?: Partial<Options>;
  fieldConfig: Omit<FieldConfigSource, "defaults"> & { defaults: Omit<FieldConfig, "custom"> & { custom?: Custom } };
};
type AnyPanel = RowPanel | PanelOf<"stat", Stat, never> | PanelOf<"timeseries", TimeSeries, GraphFieldConfig>;
type Checked = Json<Omit<Dashboard, "panels"> & { panels: AnyPanel[] }>;
TYPES
}

(($#)) || { say "usage: $0 FILE..."; exit 2; }
mkdir -p "$TESTBED"
find_node
install_packages
# The compiler looks for node_modules in the folders above a file.
SCRATCH=$(mktemp -d "$PACKAGES/check.XXXXXX")
trap 'rm -rf "$SCRATCH"' EXIT
for file in "$@"; do
  { printf 'export const dashboard: Checked = '; cat "$file"; echo ';'; dashboard_type; } >"$SCRATCH/${file##*/}.ts"
done
cd "$SCRATCH"
"$PACKAGES/node_modules/.bin/tsc" --noEmit --strict --skipLibCheck --lib es2022 --module preserve ./*.ts ||
  die "a dashboard does not fit Grafana's schema"
say "the dashboards fit the schema of Grafana $SCHEMA_VERSION"
