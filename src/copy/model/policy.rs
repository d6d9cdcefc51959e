//! A policy says what to copy, and where. Each kind of owner is read into this one form.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{
    cached::{CachedObject, PROPAGATION_LABEL},
    crds::mirror::TakeOver,
    naming::{Naming, glob},
    scope::{NamesAndPatterns, Scope},
    secret_type::NEVER_COPIED,
};
use crate::base::{
    object::{Kind, Name, ObjectRef, SourceKind},
    selector::Selector,
    well_known::REVISION,
};

#[derive(Debug)]
pub struct Policy {
    pub owner: ObjectRef,
    pub kind: SourceKind,
    pub from: From,
    pub to: To,
    pub projection: Projection,
    /// Whether a copy that is no longer desired is left as an ordinary object, instead of being deleted.
    pub retain: bool,
    pub take_over: TakeOver,
    pub source_finalizer: bool,
    pub phase: Phase,
    /// Whether the owner's stored status has the reason `KeyMissing`.
    pub reports_missing_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Active,
    /// Nothing is written, except to let the deletion of a source finish.
    Suspended,
    /// The owner is being deleted, so no copy is desired.
    Terminating,
}

/// Where the sources are, and which of them to copy.
#[derive(Debug)]
pub struct From {
    /// The name of the Secret that holds the cluster's kubeconfig. `None` means the local cluster.
    pub cluster: Option<Name>,
    pub namespaces: Scope,
    pub names: Option<BTreeSet<Name>>,
    pub selector: Selector,
}

/// Where the copies go.
#[derive(Debug)]
pub struct To {
    pub cluster: Option<Name>,
    pub namespaces: Namespaces,
    /// These get no copies, even if a pattern or a selector matches them. `namespaces` names none of them.
    pub excluded: NamesAndPatterns,
    pub naming: Naming,
    pub owner_ref: OwnerRef,
}

#[derive(Debug)]
pub enum Namespaces {
    /// Each copy goes to the namespace that its source is in.
    Same,
    Named(Scope),
    /// The list has at least one pattern. A name in it must exist, but a pattern may match nothing.
    Matched(NamesAndPatterns),
    Selected(Selector),
}

/// The owner reference that the copies get.
#[derive(Debug)]
pub enum OwnerRef {
    None,
    /// The copies refer to their propagation, so that the garbage collector deletes them with it.
    Fixed(OwnerReference),
    /// The copies refer to an object that is looked up at the destination. While it is absent, there are no copies.
    Found {
        kind: Kind,
        name: Name,
    },
}

/// Which parts of a source a copy gets, and what is added to them.
#[derive(Debug)]
pub struct Projection {
    /// The keys of the data to copy. `None` copies all of them.
    pub keys: Option<BTreeSet<String>>,
    /// The type of a Secret's copy, if the policy sets one.
    pub r#type: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The patterns of the label and annotation keys that are not copied. With `None`, none of the source's are copied.
    pub omit: Option<Vec<String>>,
}

impl Policy {
    /// Whether the owner is a ConfigMapPropagation or a SecretPropagation. A tenant can create one, so its sources must
    /// consent, and its copies can be detached.
    pub fn is_propagation(&self) -> bool {
        !self.owner.namespace.is_empty()
    }

    /// Whether the sources and the copies are both in bumper's own cluster.
    pub fn is_local(&self) -> bool {
        self.from.cluster.is_none() && self.to.cluster.is_none()
    }

    /// Whether the tenant has changed the copy's label, which asks bumper to stop syncing it.
    pub fn is_detached(&self, copy: &CachedObject) -> bool {
        self.is_propagation() && copy.label(PROPAGATION_LABEL) != Some("copy")
    }

    /// Whether this policy asks for the source and is allowed to copy it.
    pub fn selects(&self, source: &CachedObject, controller_namespace: &str) -> bool {
        self.asks_for(source)
            && self.refusal(source, controller_namespace).is_none()
            && !source.deleting
            && (!self.is_propagation() || consents(self.kind, source, &self.owner.namespace))
    }

    pub fn asks_for(&self, source: &CachedObject) -> bool {
        let (From { namespaces, names, selector, .. }, id) = (&self.from, &source.id);
        namespaces.covers(&id.namespace)
            && names.as_ref().is_none_or(|names| names.contains(&id.name))
            && selector.matches(|key| source.label(key))
            && source.label(REVISION).is_none()
    }

    /// Says why this policy may not copy the source.
    pub fn refusal(&self, source: &CachedObject, controller_namespace: &str) -> Option<&'static str> {
        let is_root_ca = &*source.id.name == "kube-root-ca.crt" && matches!(self.to.naming, Naming::Same);
        refusal(self.kind, source, controller_namespace).or(is_root_ca
            .then_some("every namespace already has a ConfigMap of this name, with the CA of its own cluster"))
    }

    /// Returns the namespaces in which this policy's copies can be.
    pub fn destinations(&self) -> Scope {
        match &self.to.namespaces {
            Namespaces::Same => self.from.namespaces.clone(),
            Namespaces::Named(scope) => scope.clone(),
            Namespaces::Matched(_) | Namespaces::Selected(_) => Scope::all(),
        }
    }
}

/// Says why the source may not be copied, whoever asks for it.
pub fn refusal(kind: SourceKind, source: &CachedObject, controller_namespace: &str) -> Option<&'static str> {
    match source.r#type.as_deref() {
        _ if source.no_copy => Some("the source has bumper.dev/no-copy"),
        _ if kind == SourceKind::Secret && *source.id.namespace == *controller_namespace => {
            Some("no Secret is copied out of bumper's own namespace")
        }
        Some(own) if NEVER_COPIED.contains(&own) => Some("service-account tokens and Helm releases are never copied"),
        _ => None,
    }
}

/// Whether the source allows a propagation to copy it into `namespace`. Without a list of namespaces, a ConfigMap is
/// offered to all, and a Secret to none.
pub fn consents(kind: SourceKind, source: &CachedObject, namespace: &str) -> bool {
    let names_namespace = |patterns: &str| patterns.split(',').any(|pattern| glob(pattern.trim(), namespace));
    source.is_original() && source.allowed_namespaces.as_deref().map_or(kind == SourceKind::ConfigMap, names_namespace)
}
