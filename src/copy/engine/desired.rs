//! What the copies of one source should be: how to tell whether one is, and the write that makes it so.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::{
    base::{digest::Digest, names::is_ours, object::Object},
    copy::model::{
        cached::{CachedObject, DataEntry, MARK, Mark, NamespacedName, OWNER_LABEL, Provenance},
        naming::{Naming, glob},
        policy::Policy,
    },
};

/// The marks by which other tools claim an object. On a copy, they would prune or adopt it.
const OWNERSHIP: [&str; 8] = [
    "kubectl.kubernetes.io/*",
    "applyset.kubernetes.io/*",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/instance",
    "helm.sh/*",
    "meta.helm.sh/*",
    "argocd.argoproj.io/*",
    "*.toolkit.fluxcd.io/*",
];

#[derive(Debug)]
pub struct DesiredContent {
    pub source: Arc<CachedObject>,
    pub provenance: Provenance,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, AnnotationValue>,
    data: Vec<DataEntry>,
    r#type: Option<Box<str>>,
    immutable: bool,
}

/// The value of an annotation.
#[derive(Debug)]
enum AnnotationValue {
    Literal(String),
    /// The source's, of which only the digest is at hand.
    FromSource(Digest),
}

/// One wanted copy.
#[derive(Debug)]
pub struct DesiredCopy {
    pub content: Arc<DesiredContent>,
    pub id: NamespacedName,
    /// Its owner reference.
    pub owner_ref: Option<OwnerReference>,
}

impl DesiredContent {
    pub fn new(policy: &Policy, source: &Arc<CachedObject>, visited: Vec<String>) -> Self {
        let projection = &policy.projection;
        let carries = |key: &str| {
            let omitted =
                |omit: &Vec<String>| omit.iter().map(String::as_str).chain(OWNERSHIP).any(|pattern| glob(pattern, key));
            !is_ours(key) && !projection.omit.as_ref().is_none_or(omitted)
        };
        let carried = source.labels.iter().filter(|(key, _)| carries(key));
        let mut labels: BTreeMap<_, _> = carried.map(|(key, value)| (key.to_string(), value.to_string())).collect();
        labels.extend(projection.labels.clone());
        labels.insert(OWNER_LABEL.into(), policy.owner.uid.to_string());
        let carried = source.annotations.iter().filter(|(key, _)| carries(key));
        let mut annotations: BTreeMap<_, _> =
            carried.map(|(key, value)| (key.to_string(), AnnotationValue::FromSource(*value))).collect();
        if let Naming::K3k(cluster) = &policy.to.naming {
            labels.insert("k3k.io/clusterName".into(), cluster.clone());
            annotations.insert("k3k.io/name".into(), AnnotationValue::Literal(source.id.name.to_string()));
            annotations.insert("k3k.io/namespace".into(), AnnotationValue::Literal(source.id.namespace.to_string()));
        }

        let desired = |entry: &&DataEntry| projection.keys.as_ref().is_none_or(|keys| keys.contains(&*entry.key));
        Self {
            provenance: Provenance {
                owner: format!("{}/{}", policy.owner.kind.name, policy.owner.name),
                uid: policy.owner.uid.clone(),
                source: source.id.clone(),
                labels: labels.keys().cloned().collect(),
                annotations: annotations.keys().cloned().collect(),
                visited,
            },
            labels,
            annotations,
            data: source.data.iter().filter(desired).cloned().collect(),
            // Other types demand certain keys.
            r#type: source.r#type.clone().map(|own| if projection.keys.is_some() { "Opaque".into() } else { own }),
            immutable: source.immutable && !policy.is_propagation(),
            source: source.clone(),
        }
    }
}

impl DesiredCopy {
    fn owner_ref_uid(&self) -> Option<&str> {
        Some(&self.owner_ref.as_ref()?.uid)
    }

    /// What others have added to the copy's metadata makes no difference.
    pub fn is_met_by(&self, copy: &CachedObject) -> bool {
        let content = &self.content;
        let digest = |annotation: &AnnotationValue| match annotation {
            AnnotationValue::Literal(text) => Digest::of([text]),
            AnnotationValue::FromSource(digest) => *digest,
        };
        copy.mark.as_ref().is_some_and(|mark| {
            mark.provenance == content.provenance && mark.owner_ref_uid.as_deref() == self.owner_ref_uid()
        }) && *copy.data == content.data
            && copy.r#type == content.r#type
            && (copy.immutable || !content.immutable)
            && self.owner_ref_uid().is_none_or(|uid| copy.has_owner_reference(uid))
            && content.labels.iter().all(|(key, value)| copy.label(key) == Some(value))
            && content.annotations.iter().all(|(key, annotation)| copy.annotation(key) == Some(digest(annotation)))
    }

    /// Whether the API server would refuse to change the copy into this.
    pub fn must_replace(&self, copy: &CachedObject) -> bool {
        copy.r#type != self.content.r#type || (copy.immutable && *copy.data != self.content.data)
    }

    /// The object to create, or for an `existing` copy the merge patch. `source` is the whole source.
    pub fn body(&self, source: &Object, existing: Option<&CachedObject>) -> Value {
        let content = &self.content;
        let mut body = match existing {
            Some(copy) => clearing_patch(copy),
            None => json!({"metadata": {"name": self.id.name}}),
        };
        for DataEntry { field, key, .. } in &content.data {
            body[field][&**key] = source.0[field][&**key].clone();
        }
        if let Some(r#type) = &content.r#type {
            body["type"] = json!(r#type);
        }
        if content.immutable {
            body["immutable"] = true.into();
        }

        let metadata = &mut body["metadata"];
        for (key, value) in &content.labels {
            metadata["labels"][key] = json!(value);
        }
        for (key, annotation) in &content.annotations {
            metadata["annotations"][key] = match annotation {
                AnnotationValue::Literal(text) => json!(text),
                AnnotationValue::FromSource(_) => json!(source.annotations().get(key)),
            };
        }
        let owner_ref = self.owner_ref_uid().map(Into::into);
        let mark = Mark {
            v: Mark::FORMAT,
            written_to: self.id.clone(),
            owner_ref_uid: owner_ref,
            provenance: content.provenance.clone(),
        };
        metadata["annotations"][MARK] = json!(mark).to_string().into();
        let others = existing
            .into_iter()
            .flat_map(foreign_owner_refs)
            .filter(|other| other["uid"].as_str() != self.owner_ref_uid());
        let ours = self.owner_ref.as_ref().map(|reference| json!(reference));
        metadata["ownerReferences"] = others.cloned().chain(ours).collect();
        body
    }
}

/// The start of every patch: it applies to this very object, as it was seen.
pub fn precondition(object: &CachedObject) -> Value {
    json!({"uid": object.uid, "resourceVersion": object.resource_version})
}

/// The patch that removes all that bumper put on a copy.
fn clearing_patch(copy: &CachedObject) -> Value {
    let mut patch = json!({"metadata": precondition(copy)});
    for DataEntry { field, key, .. } in &copy.data {
        patch[field][&**key] = Value::Null;
    }
    for Provenance { labels, annotations, .. } in copy.mark.iter().map(|mark| &mark.provenance) {
        for (field, key) in
            labels.iter().map(|key| ("labels", key)).chain(annotations.iter().map(|key| ("annotations", key)))
        {
            patch["metadata"][field][key] = Value::Null;
        }
    }
    patch
}

/// The patch that takes a copy out of the garbage collector's reach, and with `unmark` out of bumper's.
pub fn release_patch(copy: &CachedObject, unmark: bool) -> Value {
    let mut metadata = precondition(copy);
    metadata["ownerReferences"] = foreign_owner_refs(copy).cloned().collect();
    if unmark {
        metadata["labels"][OWNER_LABEL] = Value::Null;
        metadata["annotations"][MARK] = Value::Null;
    }
    json!({"metadata": metadata})
}

/// The owner references that others gave it.
fn foreign_owner_refs(copy: &CachedObject) -> impl Iterator<Item = &Value> {
    let owner_ref = copy.mark.as_ref().and_then(|mark| mark.owner_ref_uid.as_deref());
    copy.owner_references.iter().filter(move |reference| reference["uid"].as_str() != owner_ref)
}
