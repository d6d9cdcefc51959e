//! The kinds of custom resource that own copies, and how the spec of each becomes a [`Policy`].
//!
//! The CRDs refuse an invalid spec at admission. Whatever matters for safety is checked here again, in case the
//! installed CRD is not ours.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    cached::{Mark, PROPAGATION_LABEL},
    crds::{
        mirror::{DeletionPolicy, Mirror, MirrorSpec, NamingSpec, TakeOver},
        propagation::{ConfigMapPropagation, PropagationSpec},
        secret_propagation::{self, SecretPropagation, SecretPropagationSpec},
    },
    naming::Naming,
    policy::{From, Namespaces, OwnerRef, Phase, Policy, Projection, To},
    scope::{NamesAndPatterns, Scope},
    spec_check::check_copies,
};
use crate::{
    base::{
        crd,
        names::{is_dns_label, is_ours},
        object::{Kind, Name, Object, ObjectRef, SourceKind, Uid, elements},
        selector::Selector,
    },
    config::Copies,
    copy::model::reasons,
};

/// The finalizer that keeps a Mirror until its copies are gone.
pub const FINALIZER: &str = "bumper.dev/copies";

/// The kind of an owner, which is a custom resource that asks for copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnerKind {
    ConfigMapPropagation,
    SecretPropagation,
    Mirror,
}

/// Identifies an owner, and orders the owners of each namespace from the oldest to the youngest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority {
    pub namespace: Name,
    created: Name,
    name: Name,
    uid: Uid,
}

impl Seniority {
    pub fn of(owner: &Object) -> Self {
        let created = owner.0["metadata"]["creationTimestamp"].as_str().unwrap_or_default().into();
        Self { namespace: owner.namespace().into(), created, name: owner.name().into(), uid: owner.uid().into() }
    }
}

impl OwnerKind {
    pub const ALL: [Self; 3] = [Self::ConfigMapPropagation, Self::SecretPropagation, Self::Mirror];

    /// Returns the kinds that the config turns on.
    pub fn enabled(config: &Copies) -> impl Iterator<Item = Self> + use<> {
        let is_on = [config.propagations, config.secret_propagations, !config.mirrors.is_empty()];
        Self::ALL.into_iter().zip(is_on).filter_map(|(kind, is_on)| is_on.then_some(kind))
    }

    /// The field under `copies` that turns it on.
    pub fn config_field(self) -> &'static str {
        match self {
            Self::ConfigMapPropagation => "propagations",
            Self::SecretPropagation => "secretPropagations",
            Self::Mirror => "mirrors",
        }
    }

    /// The kind that a propagation copies. A Mirror's is in its spec.
    pub fn propagates(self) -> Option<SourceKind> {
        match self {
            Self::ConfigMapPropagation => Some(SourceKind::ConfigMap),
            Self::SecretPropagation => Some(SourceKind::Secret),
            Self::Mirror => None,
        }
    }

    /// Returns the kind and the name of the owner that a mark names.
    pub fn named_in(mark: &Mark) -> Option<(Self, &str)> {
        let (kind, name) = mark.provenance.owner.split_once('/')?;
        Some((Self::ALL.into_iter().find(|it| it.kind().name == kind)?, name))
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::ConfigMapPropagation => kind_of::<ConfigMapPropagation>(),
            Self::SecretPropagation => kind_of::<SecretPropagation>(),
            Self::Mirror => kind_of::<Mirror>(),
        }
    }

    pub fn crd(self) -> Value {
        match self {
            Self::ConfigMapPropagation => crd::manifest::<ConfigMapPropagation>(),
            Self::SecretPropagation => crd::manifest::<SecretPropagation>(),
            Self::Mirror => crd::manifest::<Mirror>(),
        }
    }

    /// Reads what an object of this kind asks for, or says why its spec is invalid.
    pub fn policy(self, object: &Object) -> Result<Policy, String> {
        let owner = ObjectRef::of(self.kind(), object);
        let mut policy = match self {
            Self::ConfigMapPropagation => configmap_policy(owner, spec_of(object)?)?,
            Self::SecretPropagation => secret_policy(owner, spec_of(object)?)?,
            Self::Mirror => mirror_policy(owner, spec_of(object)?)?,
        };
        policy.reports_missing_key =
            elements(&object.0["status"]["problems"]).any(|problem| problem["reason"] == reasons::KEY_MISSING);
        // What the copies would hold does not matter for their removal, so it cannot hold up a deletion.
        if !object.is_deleting() {
            check_copies(&policy)?;
        }
        if object.is_deleting() {
            policy.phase = Phase::Terminating;
            policy.retain |= is_orphaning(object);
        }
        Ok(policy)
    }
}

/// Whether the owner is being deleted with `--cascade=orphan`, which asks that its copies stay. The garbage collector
/// soon removes the finalizer that shows it.
pub fn is_orphaning(owner: &Object) -> bool {
    owner.is_deleting() && owner.finalizers().any(|finalizer| finalizer == "orphan")
}

fn kind_of<R: Resource<DynamicType = ()>>() -> Kind {
    Kind::new(&R::api_version(&()), &R::kind(&()), &R::plural(&()))
}

fn spec_of<Spec: DeserializeOwned>(object: &Object) -> Result<Spec, String> {
    Spec::deserialize(&object.0["spec"]).map_err(|error| error.to_string())
}

fn configmap_policy(owner: ObjectRef, spec: PropagationSpec) -> Result<Policy, String> {
    let naming = Naming::Prefixed(owner.name.to_string());
    let mut policy = propagation_policy(owner, SourceKind::ConfigMap, spec.original_namespace, naming)
        .ok_or("originalNamespace is not the name of a namespace")?;
    policy.from.selector = spec.selector.unwrap_or_default().parse()?;
    policy.projection.labels.extend(refuse_reserved(spec.labels.unwrap_or_default())?);
    Ok(policy)
}

fn secret_policy(owner: ObjectRef, spec: SecretPropagationSpec) -> Result<Policy, String> {
    let naming = Naming::Fixed(owner.name.clone());
    let mut policy = propagation_policy(owner, SourceKind::Secret, spec.from.namespace, naming)
        .ok_or("from.namespace is not the name of a namespace")?;
    policy.from.names = Some([spec.from.name].into());
    policy.projection.keys = spec.keys;
    if let Some(secret_propagation::TakeOver::Identical) = spec.take_over {
        policy.take_over = TakeOver::Identical;
    }
    Ok(policy)
}

/// Returns the policy that pulls all that consents in the namespace `from`, or `None` if that is no valid name.
fn propagation_policy(owner: ObjectRef, kind: SourceKind, from: Name, naming: Naming) -> Option<Policy> {
    if !is_dns_label(&from) || owner.namespace.is_empty() {
        return None;
    }
    let labels = [(PROPAGATION_LABEL.into(), "copy".into())].into();
    let reference = OwnerReference {
        api_version: owner.kind.api_version.clone(),
        kind: owner.kind.name.clone(),
        name: owner.name.to_string(),
        uid: owner.uid.to_string(),
        controller: Some(true),
        block_owner_deletion: None,
    };
    Some(Policy {
        kind,
        from: From { cluster: None, namespaces: Scope::from_iter([from]), names: None, selector: Selector::default() },
        to: To {
            cluster: None,
            namespaces: Namespaces::Named(Scope::from_iter([owner.namespace.clone()])),
            excluded: NamesAndPatterns::default(),
            naming,
            owner_ref: OwnerRef::Fixed(reference),
        },
        projection: Projection { keys: None, r#type: None, labels, annotations: BTreeMap::new(), omit: None },
        retain: false,
        take_over: TakeOver::Never,
        source_finalizer: false,
        phase: Phase::Active,
        reports_missing_key: false,
        owner,
    })
}

fn mirror_policy(owner: ObjectRef, spec: MirrorSpec) -> Result<Policy, String> {
    let (from, to) = (spec.from, spec.to);
    let excluded = NamesAndPatterns::parse(to.exclude_namespaces.unwrap_or_default())?;
    let namespaces = match (to.namespaces, to.namespace_selector) {
        (Some(entries), None) => {
            let mut list = NamesAndPatterns::parse(entries)?;
            list.names = list.names.iter().filter(|name| !excluded.covers(name)).cloned().collect();
            if list.patterns.is_empty() { Namespaces::Named(list.names) } else { Namespaces::Matched(list) }
        }
        (None, Some(selector)) => Namespaces::Selected(selector.parse()?),
        (None, None) if from.cluster.is_none() => Namespaces::Same,
        _ => return Err("the Mirror needs exactly one of to.namespaces and to.namespaceSelector".into()),
    };
    let naming = match (to.naming, to.cluster_name) {
        (NamingSpec::Same, None) => to.name.map_or(Naming::Same, Naming::Fixed),
        _ if to.name.is_some() => return Err("give to.name or naming K3k, not both".into()),
        (NamingSpec::K3k, Some(cluster)) => Naming::K3k(cluster),
        _ => return Err("naming K3k and clusterName go together".into()),
    };
    let owner_ref = match to.owner {
        Some(object) => OwnerRef::Found { kind: Kind::guess(&object.api_version, &object.kind), name: object.name },
        None => OwnerRef::None,
    };
    Ok(Policy {
        owner,
        kind: spec.kind,
        from: From {
            cluster: from.cluster.map(|cluster| cluster.secret),
            namespaces: Scope::from_iter(from.namespaces),
            names: from.names,
            selector: from.selector.unwrap_or_default().parse()?,
        },
        to: To { cluster: to.cluster.map(|cluster| cluster.secret), namespaces, excluded, naming, owner_ref },
        projection: Projection {
            keys: spec.keys,
            r#type: spec.r#type,
            labels: refuse_reserved(spec.labels.unwrap_or_default())?,
            annotations: spec.annotations.unwrap_or_default(),
            omit: Some(spec.omit_metadata.unwrap_or_default()),
        },
        retain: spec.deletion_policy == DeletionPolicy::Retain,
        take_over: spec.take_over.unwrap_or_default(),
        source_finalizer: spec.source_finalizer.unwrap_or_default(),
        phase: if spec.suspend.unwrap_or_default() { Phase::Suspended } else { Phase::Active },
        reports_missing_key: false,
    })
}

fn refuse_reserved(labels: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
    if labels.keys().any(|key| is_ours(key)) { Err("labels under bumper.dev/ are reserved".into()) } else { Ok(labels) }
}
