//! The two custom resources, and how each becomes a [`Policy`].
//!
//! The CRDs refuse an invalid spec at admission. What matters for safety is checked here again.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::json;

use super::{
    naming::Naming,
    policy::{From, Namespaces, OwnerRef, PROPAGATION_LABEL, Phase, Policy, Projection, To},
    scope::Scope,
};
use crate::{
    base::{
        names::{is_dns_label, is_ours},
        object::{Kind, Name, Object, ObjectRef, SourceKind},
        selector::{Selector, Test},
    },
    config::Copies,
};

/// On a Mirror, until its copies are gone.
pub const FINALIZER: &str = "bumper.dev/copies";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnerKind {
    Propagation,
    Mirror,
}

impl OwnerKind {
    pub const ALL: [Self; 2] = [Self::Propagation, Self::Mirror];

    pub fn enabled(config: &Copies) -> impl Iterator<Item = Self> + use<> {
        let switches = [config.propagations, !config.mirrors.is_empty()];
        Self::ALL.into_iter().zip(switches).filter_map(|(owner_kind, on)| on.then_some(owner_kind))
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Propagation => Kind::new("bumper.dev/v1alpha1", "ConfigMapPropagation", "configmappropagations"),
            Self::Mirror => Kind::new("bumper.dev/v1alpha1", "Mirror", "mirrors"),
        }
    }

    /// As YAML.
    pub fn crd(self) -> &'static str {
        match self {
            Self::Propagation => include_str!("crds/configmappropagation.yaml"),
            Self::Mirror => include_str!("crds/mirror.yaml"),
        }
    }

    pub fn policy(self, object: &Object) -> Result<Policy, String> {
        let (owner, spec) = (ObjectRef::of(self.kind(), object), &object.0["spec"]);
        let mut policy = match self {
            Self::Propagation => PropagationSpec::deserialize(spec).map_err(|error| error.to_string())?.policy(owner),
            Self::Mirror => MirrorSpec::deserialize(spec).map_err(|error| error.to_string())?.policy(owner),
        }?;
        if object.is_deleting() {
            policy.phase = Phase::Terminating;
            // `kubectl delete --cascade=orphan` asks that the copies stay.
            policy.retain |= object.finalizers().any(|finalizer| finalizer == "orphan");
        }
        Ok(policy)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PropagationSpec {
    original_namespace: Name,
    selector: Option<LabelSelector>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

impl PropagationSpec {
    fn policy(self, owner: ObjectRef) -> Result<Policy, String> {
        if !is_dns_label(&self.original_namespace) || owner.namespace.is_empty() {
            return Err("originalNamespace is not the name of a namespace".into());
        }
        let mut labels = unreserved(self.labels)?;
        labels.insert(PROPAGATION_LABEL.into(), "copy".into());
        let ObjectRef { kind, namespace, name, uid } = &owner;
        let reference =
            json!({"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": true});
        Ok(Policy {
            kind: SourceKind::ConfigMap,
            from: From {
                cluster: None,
                namespaces: Scope::from_iter([self.original_namespace]),
                names: None,
                selector: selector(self.selector)?,
            },
            to: To {
                cluster: None,
                namespaces: Namespaces::Named(Scope::from_iter([namespace.clone()])),
                naming: Naming::Prefixed(name.to_string()),
                owner_ref: OwnerRef::Fixed(reference),
            },
            projection: Projection { keys: None, labels, omit: None },
            retain: false,
            source_finalizer: false,
            phase: Phase::Active,
            owner,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MirrorSpec {
    kind: SourceKind,
    from: FromSpec,
    to: ToSpec,
    keys: Option<BTreeSet<String>>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    omit_metadata: Vec<String>,
    deletion_policy: Option<String>,
    #[serde(default)]
    source_finalizer: bool,
    #[serde(default)]
    suspend: bool,
}

#[derive(Deserialize)]
struct FromSpec {
    cluster: Option<ClusterSpec>,
    namespaces: Scope,
    names: Option<BTreeSet<Name>>,
    selector: Option<LabelSelector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToSpec {
    cluster: Option<ClusterSpec>,
    namespaces: Option<Scope>,
    namespace_selector: Option<LabelSelector>,
    naming: Option<String>,
    cluster_name: Option<String>,
    owner: Option<OwnerSpec>,
}

#[derive(Deserialize)]
struct ClusterSpec {
    secret: Name,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OwnerSpec {
    api_version: String,
    kind: String,
    name: Name,
}

impl MirrorSpec {
    fn policy(self, owner: ObjectRef) -> Result<Policy, String> {
        let (from, to) = (self.from, self.to);
        let namespaces = match (to.namespaces, to.namespace_selector) {
            (Some(named), None) => Namespaces::Named(named),
            (None, labels @ Some(_)) => Namespaces::Selected(selector(labels)?),
            (None, None) if from.cluster.is_none() => Namespaces::Same,
            _ => return Err("it needs one of to.namespaces and to.namespaceSelector".into()),
        };
        let naming = match (to.naming.as_deref(), to.cluster_name) {
            (None | Some("Same"), None) => Naming::Same,
            (Some("K3k"), Some(cluster)) => Naming::K3k(cluster),
            _ => return Err("naming K3k and clusterName go together".into()),
        };
        let owner_ref = to.owner.map_or(OwnerRef::None, |owner| OwnerRef::Found {
            kind: Kind::guess(&owner.api_version, &owner.kind),
            name: owner.name,
        });
        Ok(Policy {
            owner,
            kind: self.kind,
            from: From {
                cluster: from.cluster.map(|it| it.secret),
                namespaces: from.namespaces,
                names: from.names,
                selector: selector(from.selector)?,
            },
            to: To { cluster: to.cluster.map(|it| it.secret), namespaces, naming, owner_ref },
            projection: Projection {
                keys: self.keys,
                labels: unreserved(self.labels)?,
                omit: Some(self.omit_metadata),
            },
            retain: self.deletion_policy.as_deref() == Some("Retain"),
            source_finalizer: self.source_finalizer,
            phase: if self.suspend { Phase::Suspended } else { Phase::Active },
        })
    }
}

fn unreserved(labels: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
    if labels.keys().any(|key| is_ours(key)) { Err("labels under bumper.dev/ are reserved".into()) } else { Ok(labels) }
}

fn selector(spec: Option<LabelSelector>) -> Result<Selector, String> {
    let (spec, mut selector) = (spec.unwrap_or_default(), Selector::default());
    for (key, value) in spec.match_labels.into_iter().flatten() {
        selector.require(&key, Test::In([value].into()))?;
    }
    for expression in spec.match_expressions.into_iter().flatten() {
        let values = expression.values.into_iter().flatten().collect();
        let test = match &*expression.operator {
            "In" => Test::In(values),
            "NotIn" => Test::NotIn(values),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::Absent,
            _ => return Err("a selector has an unknown operator".into()),
        };
        selector.require(&expression.key, test)?;
    }
    Ok(selector)
}
