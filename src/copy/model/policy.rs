//! What is to be copied, and where: the one form to which both custom resources reduce.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{
    cached::CachedObject,
    naming::{Naming, glob},
    scope::Scope,
};
use crate::base::{
    object::{Kind, Name, ObjectRef, SourceKind},
    selector::Selector,
};

/// On a source, `original` consents to propagation. On a copy, `copy` keeps it attached.
pub const PROPAGATION_LABEL: &str = "bumper.dev/propagation";

#[derive(Debug)]
pub struct Policy {
    pub owner: ObjectRef,
    pub kind: SourceKind,
    pub from: From,
    pub to: To,
    pub projection: Projection,
    /// Whether a copy that is no longer wanted is released, rather than deleted.
    pub retain: bool,
    pub source_finalizer: bool,
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Active,
    Suspended,
    /// Its owner is being deleted, so nothing is wanted.
    Terminating,
}

#[derive(Debug)]
pub struct From {
    /// The Secret with its kubeconfig. `None` is this cluster.
    pub cluster: Option<Name>,
    pub namespaces: Scope,
    pub names: Option<BTreeSet<Name>>,
    pub selector: Selector,
}

#[derive(Debug)]
pub struct To {
    pub cluster: Option<Name>,
    pub namespaces: Namespaces,
    pub naming: Naming,
    pub owner_ref: OwnerRef,
}

#[derive(Debug)]
pub enum Namespaces {
    /// That of each source.
    Same,
    Named(Scope),
    Selected(Selector),
}

/// The owner reference that copies get.
#[derive(Debug)]
pub enum OwnerRef {
    None,
    Fixed(OwnerReference),
    /// An object at the destination, without which there are no copies.
    Found {
        kind: Kind,
        name: Name,
    },
}

#[derive(Debug)]
pub struct Projection {
    pub keys: Option<BTreeSet<String>>,
    pub labels: BTreeMap<String, String>,
    /// The patterns of label and annotation keys to leave behind. `None` leaves all of them.
    pub omit: Option<Vec<String>>,
}

impl Policy {
    /// A tenant's pull, for which sources must consent and from which copies can be detached.
    pub fn is_propagation(&self) -> bool {
        !self.owner.namespace.is_empty()
    }

    pub fn is_detached(&self, copy: &CachedObject) -> bool {
        self.is_propagation() && copy.label(PROPAGATION_LABEL) != Some("copy")
    }

    /// `home` is bumper's namespace.
    pub fn selects(&self, source: &CachedObject, controller_namespace: &str) -> bool {
        let (From { namespaces, names, selector, .. }, id) = (&self.from, &source.id);
        let asked = namespaces.covers(&id.namespace)
            && names.as_ref().is_none_or(|names| names.contains(&id.name))
            && selector.matches(|key| source.label(key));
        let forbidden = source.no_copy
            || (self.kind == SourceKind::Secret && *id.namespace == *controller_namespace)
            || matches!(source.r#type.as_deref(), Some("kubernetes.io/service-account-token" | "helm.sh/release.v1"))
            // Every namespace has its own, for its own cluster.
            || (&*id.name == "kube-root-ca.crt" && matches!(self.to.naming, Naming::Same));
        asked && !forbidden && !source.deleting && (!self.is_propagation() || consents(source, &self.owner.namespace))
    }

    /// Where its copies can be.
    pub fn destinations(&self) -> Scope {
        match &self.to.namespaces {
            Namespaces::Same => self.from.namespaces.clone(),
            Namespaces::Named(scope) => scope.clone(),
            Namespaces::Selected(_) => Scope::all(),
        }
    }
}

fn consents(source: &CachedObject, namespace: &str) -> bool {
    source.label(PROPAGATION_LABEL) == Some("original")
        && source
            .allowed_namespaces
            .as_ref()
            .is_none_or(|list| list.split(',').any(|pattern| glob(pattern.trim(), namespace)))
}
