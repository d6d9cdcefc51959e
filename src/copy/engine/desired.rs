//! The desired state of a copy: how to tell whether an object matches it, and the write that makes it match.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use crate::{
    base::{
        digest::Digest,
        names::{clip, is_ours},
        object::Object,
        well_known::{IGNORE, PAUSE},
    },
    copy::model::{
        cached::{CachedObject, DataEntry, MARK, Mark, NamespacedName, OWNER_LABEL, Provenance},
        naming::{Naming, glob},
        policy::Policy,
        secret_type::missing_keys,
        tool_marks::{HNC_NONE, HNC_SELECTORS, is_tool_mark},
    },
};

const OPAQUE: &str = "Opaque";

/// The content that all the copies of one source share.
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

/// The desired value of an annotation.
#[derive(Debug)]
enum AnnotationValue {
    Literal(String),
    /// The source's value. Only its digest is cached, so the value itself is read when the copy is written.
    FromSource(Digest),
}

/// One copy that should exist.
#[derive(Debug)]
pub struct DesiredCopy {
    pub content: Arc<DesiredContent>,
    pub id: NamespacedName,
    /// The owner reference that the copy should have, if any.
    pub owner_ref: Option<OwnerReference>,
}

impl DesiredContent {
    pub fn new(policy: &Policy, source: &Arc<CachedObject>, visited: Vec<String>) -> Self {
        let projection = &policy.projection;
        let is_asked_for =
            |key: &str| projection.omit.as_ref().is_some_and(|omit| !omit.iter().any(|pattern| glob(pattern, key)));
        let carries = |key: &str| is_asked_for(key) && !is_ours(key) && !is_tool_mark(key);
        let carried = source.labels.iter().filter(|(key, _)| carries(key));
        let mut labels: BTreeMap<_, _> = carried.map(|(key, value)| (key.to_string(), value.to_string())).collect();
        labels.extend(projection.labels.clone());
        labels.insert(OWNER_LABEL.into(), policy.owner.uid.to_string());
        // Any annotation may hold the whole source, and so the keys that a partial copy must leave behind.
        let carried = source.annotations.iter().filter(|(key, _)| projection.keys.is_none() && carries(key));
        let mut annotations: BTreeMap<_, _> =
            carried.map(|(key, value)| (key.to_string(), AnnotationValue::FromSource(*value))).collect();
        let loses = |key: &&str| projection.keys.is_none() && is_asked_for(key) && source.annotation(key).is_some();
        let instructs_hnc = projection.annotations.keys().any(|key| key.starts_with("propagate.hnc.x-k8s.io/"));
        if HNC_SELECTORS.iter().any(loses) && !instructs_hnc {
            annotations.insert(HNC_NONE.into(), AnnotationValue::Literal("true".into()));
        }
        let added = projection.annotations.iter();
        annotations.extend(added.map(|(key, value)| (key.clone(), AnnotationValue::Literal(value.clone()))));
        // Of bumper's own annotations, only these two are copied, so that they apply to the dependents of the copies too.
        for (key, is_set) in [(PAUSE, source.is_paused), (IGNORE, source.is_ignored)] {
            if is_set {
                annotations.insert(key.into(), AnnotationValue::Literal("true".into()));
            }
        }
        if let Naming::K3k(cluster) = &policy.to.naming {
            labels.insert("k3k.io/clusterName".into(), cluster.clone());
            annotations.insert("k3k.io/name".into(), AnnotationValue::Literal(source.id.name.to_string()));
            annotations.insert("k3k.io/namespace".into(), AnnotationValue::Literal(source.id.namespace.to_string()));
        }

        let desired = |entry: &&DataEntry| projection.keys.as_ref().is_none_or(|keys| keys.contains(&*entry.key));
        // Unless the policy gives a type, a partial Secret is Opaque, because the other types require certain keys.
        let default_type = |own| if projection.keys.is_some() { OPAQUE } else { own };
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
            r#type: projection.r#type.as_deref().or(source.r#type.as_deref().map(default_type)).map(Into::into),
            immutable: source.immutable && !policy.is_propagation(),
            source: source.clone(),
        }
    }

    /// Points to the field `type` if the copies are Opaque by default, although they have the keys for their source's.
    pub fn type_hint(&self, policy: &Policy) -> Option<String> {
        let own = self.source.r#type.as_deref().filter(|own| Some(*own) != self.r#type.as_deref())?;
        let has_keys = missing_keys(own, |key| self.data.iter().any(|entry| *entry.key == *key)).is_none();
        (policy.projection.r#type.is_none() && has_keys && !policy.is_propagation()).then(|| {
            format!(
                "the copies of {} are Opaque, as keys is set; to keep its type, set spec.type to {}",
                self.source.id,
                clip(own, 253)
            )
        })
    }
}

impl DesiredCopy {
    fn owner_ref_uid(&self) -> Option<&str> {
        Some(&self.owner_ref.as_ref()?.uid)
    }

    /// Whether the copy is as desired. Labels, annotations and owner references that others have added make no
    /// difference.
    pub fn is_met_by(&self, copy: &CachedObject) -> bool {
        let content = &self.content;
        let digest = |annotation: &AnnotationValue| match annotation {
            AnnotationValue::Literal(text) => Digest::of([text]),
            AnnotationValue::FromSource(digest) => *digest,
        };
        let Some(mark) = &copy.mark else { return false };
        let mark_matches =
            mark.provenance == content.provenance && mark.owner_ref_uid.as_deref() == self.owner_ref_uid();
        let data_matches =
            *copy.data == content.data && copy.r#type == content.r#type && (copy.immutable || !content.immutable);
        let has_owner_ref = self.owner_ref_uid().is_none_or(|uid| copy.has_owner_reference(uid));
        let has_labels = content.labels.iter().all(|(key, value)| copy.label(key) == Some(value));
        let has_annotations =
            content.annotations.iter().all(|(key, value)| copy.annotation(key) == Some(digest(value)));
        mark_matches && data_matches && has_owner_ref && has_labels && has_annotations
    }

    /// The annotations that bumper once carried over to the copy, and no longer would. One may hold the whole source.
    pub fn unwanted_annotations(&self, copy: &CachedObject) -> Vec<String> {
        let carried = copy.mark.iter().flat_map(|mark| &mark.provenance.annotations);
        let unwanted = carried.filter(|key| !is_ours(key) && !self.content.annotations.contains_key(*key));
        unwanted.filter(|key| copy.annotation(key).is_some()).cloned().collect()
    }

    /// Completes the metadata of a copy that has just been patched with the data that the patch carried.
    pub fn as_written(&self, metadata: CachedObject, before: &CachedObject) -> CachedObject {
        let DesiredContent { data, r#type, immutable, .. } = &*self.content;
        let immutable = *immutable || before.immutable;
        CachedObject { data: data.as_slice().into(), r#type: r#type.clone(), immutable, ..metadata }
    }

    /// Whether the copy must be deleted and created again, because the API server would refuse to change it.
    pub fn must_replace(&self, copy: &CachedObject) -> bool {
        copy.r#type != self.content.r#type || (copy.immutable && *copy.data != self.content.data)
    }

    /// Returns the object to create in place of `copy`. It keeps the labels that others gave that copy, as a selector may
    /// rely on them. It keeps no such annotation, as one may hold data that the new copy must not have.
    pub fn replacement(&self, source: &Object, copy: &CachedObject) -> Value {
        let mut body = self.body(source, None);
        let was_ours = |key: &str| copy.mark.iter().flat_map(|mark| &mark.provenance.labels).any(|ours| ours == key);
        for (key, value) in copy.labels.iter().filter(|(key, _)| !was_ours(key) && !is_ours(key)) {
            if !self.content.labels.contains_key(&**key) {
                body["metadata"]["labels"][&**key] = json!(value);
            }
        }
        body
    }

    /// Returns the object to create, or the merge patch for an `existing` copy. `source` is the source with its data.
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
        let mark = Mark {
            v: Mark::FORMAT,
            written_to: self.id.clone(),
            owner_ref_uid: self.owner_ref_uid().map(Into::into),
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

/// Returns the metadata that makes a patch fail unless the object is still exactly the one that was cached.
pub fn precondition(object: &CachedObject) -> Value {
    json!({"uid": object.uid, "resourceVersion": object.resource_version})
}

/// Returns a patch that removes the copy's data, and the labels and annotations that bumper set. The desired ones are
/// then written over it.
fn clearing_patch(copy: &CachedObject) -> Value {
    let mut patch = json!({"metadata": precondition(copy)});
    for DataEntry { field, key, .. } in &copy.data {
        patch[field][&**key] = Value::Null;
    }
    if let Some(mark) = &copy.mark {
        for key in &mark.provenance.labels {
            patch["metadata"]["labels"][key] = Value::Null;
        }
        for key in &mark.provenance.annotations {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
    }
    patch
}

/// Returns a patch that removes our owner reference, so that the garbage collector leaves the copy alone. With `unmark`
/// it also removes the mark, so that bumper does too.
pub fn release_patch(copy: &CachedObject, unmark: bool) -> Value {
    let mut metadata = precondition(copy);
    metadata["ownerReferences"] = foreign_owner_refs(copy).cloned().collect();
    if unmark {
        metadata["labels"][OWNER_LABEL] = Value::Null;
        metadata["annotations"][MARK] = Value::Null;
    }
    json!({"metadata": metadata})
}

/// Yields the owner references that others gave the copy.
fn foreign_owner_refs(copy: &CachedObject) -> impl Iterator<Item = &Value> {
    let owner_ref = copy.mark.as_ref().and_then(|mark| mark.owner_ref_uid.as_deref());
    copy.owner_references.iter().filter(move |reference| reference["uid"].as_str() != owner_ref)
}
