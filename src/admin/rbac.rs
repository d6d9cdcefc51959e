//! The least rights that a config needs. The chart derives the same, and a test keeps them equal.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::{Value, json};

use crate::{
    base::object::{Kind, Name, SourceKind},
    bump::{digest_key, model::watch_plan::WatchPlan},
    config::Copies,
    copy::model::api::Api,
    k8s::{events, lease},
};

/// The verbs that are needed on each resource.
#[derive(Default)]
pub struct Rights(BTreeMap<Resource, BTreeSet<&'static str>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// `None` is the whole cluster.
    pub namespace: Option<Name>,
    pub group: String,
    pub plural: String,
    /// `None` is every object.
    pub name: Option<&'static str>,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, group, plural, name } = self;
        let dot = if group.is_empty() { "" } else { "." };
        let name = name.map(|name| format!(" named {name}")).unwrap_or_default();
        write!(f, "{plural}{dot}{group}{name} in {}", namespace.as_deref().unwrap_or("all namespaces"))
    }
}

impl Rights {
    /// `home` is bumper's own namespace.
    pub fn of(watch_plan: &WatchPlan, controller_namespace: &str, leader_elect: bool) -> Self {
        let (mut rights, controller_namespace) = (Self::default(), Some(Name::from(controller_namespace)));
        for watch in &watch_plan.sources {
            rights.grant(watch.scope.as_ref(), &watch.kind.kind(), None, &["list", "watch"]);
            rights.grant(watch.scope.as_ref(), &events::kind(), None, &["create"]);
        }
        for watch in &watch_plan.dependents {
            rights.grant(watch.scope.as_ref(), &watch.kind, None, &["get", "list", "watch", "patch"]);
            rights.grant(watch.scope.as_ref(), &events::kind(), None, &["create"]);
        }
        if watch_plan.config.namespace_selector.is_some() {
            rights.grant(None, &Kind::namespace(), None, &["list", "watch"]);
        }
        rights.grant_copying(&watch_plan.config.copies, controller_namespace.as_ref());
        // RBAC cannot limit `create` to a name.
        if watch_plan.needs_key() {
            rights.grant(controller_namespace.as_ref(), &SourceKind::Secret.kind(), None, &["create"]);
            rights.grant(controller_namespace.as_ref(), &SourceKind::Secret.kind(), Some(digest_key::SECRET), &["get"]);
        }
        if leader_elect {
            rights.grant(controller_namespace.as_ref(), &lease::kind(), None, &["create"]);
            rights.grant(controller_namespace.as_ref(), &lease::kind(), Some(lease::NAME), &["get", "patch"]);
        }
        rights
    }

    fn grant_copying(&mut self, copies: &Copies, controller_namespace: Option<&Name>) {
        for api in Api::enabled(copies) {
            let kind = api.kind();
            self.grant(None, &kind, None, &["list", "watch"]);
            self.grant(None, &Kind { plural: format!("{}/status", kind.plural), ..kind }, None, &["patch"]);
            self.grant(None, &events::kind(), None, &["create"]);
        }
        for kind in copies.kinds() {
            self.grant(None, &kind.kind(), None, &["get", "list", "watch", "create", "patch", "delete"]);
        }
        if !copies.mirrors.is_empty() {
            // For its finalizer, and for the kubeconfigs of other clusters.
            self.grant(None, &Api::Mirror.kind(), None, &["patch"]);
            self.grant(controller_namespace, &SourceKind::Secret.kind(), None, &["get", "list", "watch"]);
            for kind in copies.owners.iter().chain([&Kind::namespace()]) {
                self.grant(None, kind, None, &["list", "watch"]);
            }
        }
    }

    fn grant(&mut self, namespace: Option<&Name>, kind: &Kind, name: Option<&'static str>, verbs: &[&'static str]) {
        let resource =
            Resource { namespace: namespace.cloned(), group: kind.group().into(), plural: kind.plural.clone(), name };
        self.0.entry(resource).or_default().extend(verbs);
    }

    /// Each right, but for those that a cluster-wide one already gives.
    pub fn iter(&self) -> impl Iterator<Item = (&Resource, Vec<&'static str>)> {
        self.0.iter().filter_map(|(resource, verbs)| {
            let everywhere = Resource {
                namespace: None,
                group: resource.group.clone(),
                plural: resource.plural.clone(),
                name: None,
            };
            let given = self.0.get(&everywhere).filter(|_| *resource != everywhere);
            let verbs: Vec<_> =
                verbs.iter().copied().filter(|verb| given.is_none_or(|given| !given.contains(verb))).collect();
            (!verbs.is_empty()).then_some((resource, verbs))
        })
    }

    /// Roles called `name`, each with its binding to a ServiceAccount in `home`.
    pub fn manifests(&self, name: &str, controller_namespace: &str, account: &str) -> Vec<Value> {
        let mut roles = BTreeMap::<_, Vec<Value>>::new();
        for (resource, verbs) in self.iter() {
            let mut rule = json!({"apiGroups": [resource.group], "resources": [resource.plural], "verbs": verbs});
            if let Some(name) = resource.name {
                rule["resourceNames"] = json!([name]);
            }
            roles.entry(&resource.namespace).or_default().push(rule);
        }

        let manifests = roles.into_iter().flat_map(|(namespace, rules)| {
            let (kind, metadata) = match namespace {
                Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
                None => ("ClusterRole", json!({"name": name})),
            };
            let api_version = "rbac.authorization.k8s.io/v1";
            let binding = json!({
                "apiVersion": api_version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": controller_namespace}],
            });
            [json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}), binding]
        });
        manifests.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn rights(config: &str) -> Vec<String> {
        let rights = Rights::of(&WatchPlan::new(Config::parse(config.as_bytes()).unwrap()), "home", true);
        let line = |(it, verbs): (&Resource, Vec<_>)| {
            let name = it.name.map(|name| format!("/{name}")).unwrap_or_default();
            format!("{} {}{name} {}", it.namespace.as_deref().unwrap_or("*"), it.plural, verbs.join(","))
        };
        rights.iter().map(line).collect()
    }

    #[test]
    fn the_default_cannot_read_secrets_write_configmaps_or_delete() {
        let expected = [
            "* configmaps list,watch",
            "* events create",
            "* kubedirectorclusters get,list,patch,watch",
            "home leases create",
            "home leases/bumper get,patch",
        ];
        assert_eq!(rights(""), expected);
    }

    #[test]
    fn a_list_of_namespaces_needs_nothing_cluster_wide() {
        let rights =
            rights("namespaces: [a]\nrules: [{preset: kubedirector, sources: [{kind: ConfigMap, namespace: b}]}]");
        assert_eq!(
            rights[..4],
            [
                "a events create",
                "a kubedirectorclusters get,list,patch,watch",
                "b configmaps list,watch",
                "b events create"
            ]
        );
    }
}
