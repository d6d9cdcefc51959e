//! The flags of Reloader that decide what it restarts. A running Reloader publishes them in a ConfigMap.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{NamespaceView, workload::WorkloadKind};
use crate::{
    base::{
        object::{Object, SourceKind, elements},
        selector::Selector,
        well_known,
    },
    config::Config,
    rule::Dialect,
};

pub const CONFIGMAP_NAME: &str = "reloader-meta-info";

/// For each annotation that a flag can rename, holds its usual key and the published field that has the real one.
const RENAMEABLE: [(&str, &str); 10] = [
    (well_known::RELOADER_AUTO, "reloaderAutoAnnotation"),
    (well_known::RELOADER_SEARCH, "autoSearchAnnotation"),
    (well_known::RELOADER_MATCH, "searchMatchAnnotation"),
    (well_known::RELOADER_IGNORE, "ignoreResourceAnnotation"),
    (well_known::RELOADER_CONFIGMAP_AUTO, "configmapReloaderAutoAnnotation"),
    (well_known::RELOADER_CONFIGMAP_RELOAD, "configmapUpdateOnChangeAnnotation"),
    (well_known::RELOADER_SECRET_AUTO, "secretReloaderAutoAnnotation"),
    (well_known::RELOADER_SECRET_RELOAD, "secretUpdateOnChangeAnnotation"),
    (well_known::RELOADER_PAUSE_PERIOD, "pauseDeploymentAnnotation"),
    (well_known::RELOADER_PAUSED_AT, "pauseDeploymentTimeAnnotation"),
];

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is one of Reloader's flags")]
pub struct ReloaderFlags {
    pub auto_reload_all: bool,
    pub reload_on_create: bool,
    pub reload_on_delete: bool,
    pub csi: bool,
    argo_rollouts: bool,
    /// With `--webhook-url`, Reloader calls that URL and restarts nothing.
    only_calls_webhook: bool,
    ignored_resources: Vec<String>,
    ignored_workload_types: Vec<String>,
    ignored_namespaces: Vec<String>,
    pub namespace_selector: Selector,
    pub source_selector: Selector,
    /// Maps the usual key of each renamed annotation to the key that Reloader reads.
    pub renamed: BTreeMap<&'static str, String>,
}

impl ReloaderFlags {
    /// Returns the flags to assume where none are published. An annotated workload then counts as followed, whatever
    /// its kind. A rule that has `auto: true` and reads Reloader's annotations is taken to replace `--auto-reload-all`.
    pub fn assumed(config: &Config) -> Self {
        let mut workloads = config.rules.iter().filter_map(|rule| rule.workload.as_ref());
        let auto_reload_all = workloads.any(|it| it.auto && it.dialects.contains(&Dialect::Reloader));
        Self { auto_reload_all, csi: true, argo_rollouts: true, ..Self::default() }
    }

    /// Returns `None` if the ConfigMap does not hold what Reloader writes.
    pub fn read(configmap: &Object) -> Option<Self> {
        let text = configmap.0["data"]["reloaderOptions"].as_str()?;
        let options = serde_json::from_str::<Value>(text).ok().filter(Value::is_object)?;
        let list = |field: &str| -> Vec<String> {
            elements(&options[field]).filter_map(Value::as_str).map(String::from).collect()
        };
        let renamed = RENAMEABLE.into_iter().filter_map(|(usual, field)| {
            options[field].as_str().filter(|key| *key != usual).map(|key| (usual, key.to_owned()))
        });
        Some(Self {
            auto_reload_all: options["autoReloadAll"] == true,
            reload_on_create: options["reloadOnCreate"] == true,
            reload_on_delete: options["reloadOnDelete"] == true,
            csi: options["enableCSIIntegration"] == true,
            argo_rollouts: options["isArgoRollouts"] == true,
            only_calls_webhook: options["webhookUrl"].as_str().is_some_and(|url| !url.is_empty()),
            ignored_resources: list("resourcesToIgnore"),
            ignored_workload_types: list("workloadTypesToIgnore"),
            ignored_namespaces: list("namespacesToIgnore"),
            namespace_selector: selector(&list("namespaceSelectors"))?,
            source_selector: selector(&list("resourceSelectors"))?,
            renamed: renamed.collect(),
        })
    }

    /// Returns the key under which Reloader looks for the annotation whose usual key is given.
    pub fn key<'a>(&'a self, usual: &'a str) -> &'a str {
        self.renamed.get(usual).map_or(usual, String::as_str)
    }

    pub fn restarts(&self, kind: WorkloadKind, namespace: NamespaceView<'_>) -> bool {
        !self.only_calls_webhook
            && (self.argo_rollouts || kind != WorkloadKind::Rollout)
            && !self.ignored_workload_types.contains(&kind.kind().plural)
            && !self.ignored_namespaces.iter().any(|name| name == namespace.name)
            && namespace.matches(&self.namespace_selector)
    }

    pub fn watches(&self, kind: SourceKind) -> bool {
        !self.ignored_resources.iter().any(|resource| resource.eq_ignore_ascii_case(&kind.kind().plural))
    }
}

/// Reloader also takes `key:value` for `key=value`, and `*` for any value.
fn selector(terms: &[String]) -> Option<Selector> {
    let terms = terms.iter().map(|term| term.replace(':', "=").replace("=*", ""));
    terms.collect::<Vec<_>>().join(",").parse().ok()
}
