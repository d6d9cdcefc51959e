//! Computes the least RBAC permissions that a config needs. The Helm chart derives the same ones, and a test keeps
//! the two equal.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use k8s_openapi::{
    api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, to_value};

use crate::{
    base::object::{Kind, Name, SourceKind},
    bump::model::mount,
    bump::{
        digest_key,
        model::{config_rollout, pod, watch_plan::WatchPlan},
    },
    config::Copies,
    copy::model::owner::OwnerKind,
    k8s::{events, lease},
    revisions::template_keeper,
};

/// The verbs that are needed on each resource.
#[derive(Default)]
pub struct Rights(BTreeMap<Resource, BTreeSet<&'static str>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// The namespace in which the right is needed, or `None` for the whole cluster.
    pub namespace: Option<Name>,
    pub group: String,
    pub plural: String,
    /// The one object to which the right is limited, or `None` for every object.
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
    /// Returns the rights that a controller needs to run this plan in `controller_namespace`.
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
        for scope in watch_plan.config.scopes().iter().filter(|_| watch_plan.has_workloads()) {
            rights.grant(scope.as_ref(), &pod::kind(), None, &["list", "watch"]);
        }
        for scope in watch_plan.mount_scopes() {
            rights.grant(scope.as_ref(), &mount::kind(), None, &["list", "watch"]);
        }
        for scope in &watch_plan.config_rollouts {
            rights.grant(scope.as_ref(), &config_rollout::kind(), None, &["get", "list", "watch", "create", "delete"]);
            rights.grant(scope.as_ref(), &status_of(config_rollout::kind()), None, &["patch"]);
        }
        for (kind, scope) in watch_plan
            .pinned_kinds()
            .iter()
            .flat_map(|kind| watch_plan.config.scopes().into_iter().map(move |it| (kind, it)))
        {
            rights.grant_pinning(kind, scope.as_ref());
        }
        if watch_plan.config.namespace_selector.is_some() {
            rights.grant(None, &Kind::namespace(), None, &["list", "watch"]);
        }
        rights.grant_copying(&watch_plan.config.copies, controller_namespace.as_ref());
        // RBAC cannot limit `create` to one name, so that verb is granted on the whole resource, here and for the
        // Lease.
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

    fn grant_pinning(&mut self, workload: &Kind, scope: Option<&Name>) {
        self.grant(scope, &SourceKind::ConfigMap.kind(), None, &["get", "list", "watch", "create", "delete"]);
        self.grant(scope, &template_keeper(workload), None, &["list", "delete"]);
        if workload.name == "StatefulSet" {
            self.grant(scope, &pod::kind(), None, &["delete"]);
        }
    }

    fn grant_copying(&mut self, copies: &Copies, controller_namespace: Option<&Name>) {
        for api in OwnerKind::enabled(copies) {
            let kind = api.kind();
            self.grant(None, &kind, None, &["list", "watch"]);
            self.grant(None, &status_of(kind), None, &["patch"]);
            self.grant(None, &events::kind(), None, &["create"]);
        }
        for kind in copies.kinds() {
            self.grant(None, &kind.kind(), None, &["get", "list", "watch", "create", "patch", "delete"]);
        }
        if !copies.mirrors.is_empty() {
            // A Mirror is patched to add its finalizer. The Secrets hold the kubeconfigs of other clusters.
            self.grant(None, &OwnerKind::Mirror.kind(), None, &["patch"]);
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

    /// Returns each resource with its verbs, leaving out the verbs that a cluster-wide right already grants.
    pub fn iter(&self) -> impl Iterator<Item = (&Resource, Vec<&'static str>)> {
        self.0.iter().filter_map(|(resource, verbs)| {
            let everywhere = Resource {
                namespace: None,
                group: resource.group.clone(),
                plural: resource.plural.clone(),
                name: None,
            };
            let cluster_wide_verbs = self.0.get(&everywhere).filter(|_| *resource != everywhere);
            let verbs: Vec<_> = verbs
                .iter()
                .copied()
                .filter(|verb| cluster_wide_verbs.is_none_or(|cluster_wide_verbs| !cluster_wide_verbs.contains(verb)))
                .collect();
            (!verbs.is_empty()).then_some((resource, verbs))
        })
    }

    /// Returns a ClusterRole and Roles called `name`, each followed by its binding to the ServiceAccount `account`.
    pub fn manifests(&self, name: &str, controller_namespace: &str, account: &str) -> serde_json::Result<Vec<Value>> {
        let mut rules_by_namespace = BTreeMap::<_, Vec<PolicyRule>>::new();
        for (resource, verbs) in self.iter() {
            rules_by_namespace.entry(resource.namespace.as_deref()).or_default().push(PolicyRule {
                api_groups: Some(vec![resource.group.clone()]),
                resources: Some(vec![resource.plural.clone()]),
                resource_names: resource.name.map(|name| vec![name.into()]),
                verbs: verbs.into_iter().map(String::from).collect(),
                ..PolicyRule::default()
            });
        }

        let service_account = Subject {
            kind: "ServiceAccount".into(),
            name: account.into(),
            namespace: Some(controller_namespace.into()),
            api_group: None,
        };
        let role_ref = |kind: &str| RoleRef {
            api_group: "rbac.authorization.k8s.io".into(),
            kind: kind.into(),
            name: name.into(),
        };
        let mut manifests = Vec::new();
        for (namespace, rules) in rules_by_namespace {
            let metadata =
                ObjectMeta { name: Some(name.into()), namespace: namespace.map(String::from), ..ObjectMeta::default() };
            let subjects = Some(vec![service_account.clone()]);
            if namespace.is_some() {
                let role = Role { metadata: metadata.clone(), rules: Some(rules) };
                let binding = RoleBinding { metadata, role_ref: role_ref("Role"), subjects };
                manifests.extend([to_value(role)?, to_value(binding)?]);
            } else {
                let role = ClusterRole { metadata: metadata.clone(), rules: Some(rules), aggregation_rule: None };
                let binding = ClusterRoleBinding { metadata, role_ref: role_ref("ClusterRole"), subjects };
                manifests.extend([to_value(role)?, to_value(binding)?]);
            }
        }
        Ok(manifests)
    }
}

/// RBAC takes a status subresource for a resource of its own.
fn status_of(kind: Kind) -> Kind {
    Kind { plural: format!("{}/status", kind.plural), ..kind }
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
