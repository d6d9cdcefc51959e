//! What the copies of one source should be: how to tell whether one is, and the write that makes it so.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::{
    base::{digest::Digest, names::is_ours, object::Object},
    copy::model::{
        item::{Datum, Item, MARK, Mark, NamespacedName, OWNER_LABEL, Origin},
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
pub struct Template {
    pub source: Arc<Item>,
    pub origin: Origin,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, Note>,
    data: Vec<Datum>,
    r#type: Option<Box<str>>,
    immutable: bool,
}

/// The value of an annotation.
#[derive(Debug)]
enum Note {
    Given(String),
    /// The source's, of which only the digest is at hand.
    Carried(Digest),
}

/// One wanted copy.
#[derive(Debug)]
pub struct Wanted {
    pub template: Arc<Template>,
    pub place: NamespacedName,
    /// Its owner reference.
    pub anchor: Option<Value>,
}

impl Template {
    pub fn new(policy: &Policy, source: &Arc<Item>, trail: Vec<String>) -> Self {
        let content = &policy.content;
        let carries = |key: &str| {
            let omitted =
                |omit: &Vec<String>| omit.iter().map(String::as_str).chain(OWNERSHIP).any(|pattern| glob(pattern, key));
            !is_ours(key) && !content.omit.as_ref().is_none_or(omitted)
        };
        let carried = source.labels.iter().filter(|(key, _)| carries(key));
        let mut labels: BTreeMap<_, _> = carried.map(|(key, value)| (key.to_string(), value.to_string())).collect();
        labels.extend(content.labels.clone());
        labels.insert(OWNER_LABEL.into(), policy.owner.uid.to_string());
        let carried = source.annotations.iter().filter(|(key, _)| carries(key));
        let mut annotations: BTreeMap<_, _> =
            carried.map(|(key, value)| (key.to_string(), Note::Carried(*value))).collect();
        if let Naming::K3k(cluster) = &policy.to.naming {
            labels.insert("k3k.io/clusterName".into(), cluster.clone());
            annotations.insert("k3k.io/name".into(), Note::Given(source.place.name.to_string()));
            annotations.insert("k3k.io/namespace".into(), Note::Given(source.place.namespace.to_string()));
        }

        let wanted = |datum: &&Datum| content.keys.as_ref().is_none_or(|keys| keys.contains(&*datum.key));
        Self {
            origin: Origin {
                owner: format!("{}/{}", policy.owner.kind.name, policy.owner.name),
                uid: policy.owner.uid.clone(),
                source: source.place.clone(),
                labels: labels.keys().cloned().collect(),
                annotations: annotations.keys().cloned().collect(),
                trail,
            },
            labels,
            annotations,
            data: source.data.iter().filter(wanted).cloned().collect(),
            // Other types demand certain keys.
            r#type: source.r#type.clone().map(|own| if content.keys.is_some() { "Opaque".into() } else { own }),
            immutable: source.immutable && !policy.is_pull(),
            source: source.clone(),
        }
    }
}

impl Wanted {
    fn anchor_uid(&self) -> Option<&str> {
        self.anchor.as_ref()?["uid"].as_str()
    }

    /// What others have added to the copy's metadata makes no difference.
    pub fn is_met_by(&self, copy: &Item) -> bool {
        let template = &self.template;
        let digest = |note: &Note| match note {
            Note::Given(text) => Digest::of([text]),
            Note::Carried(digest) => *digest,
        };
        copy.mark
            .as_ref()
            .is_some_and(|mark| mark.origin == template.origin && mark.anchor.as_deref() == self.anchor_uid())
            && *copy.data == template.data
            && copy.r#type == template.r#type
            && (copy.immutable || !template.immutable)
            && self.anchor_uid().is_none_or(|uid| copy.has_owner_reference(uid))
            && template.labels.iter().all(|(key, value)| copy.label(key) == Some(value))
            && template.annotations.iter().all(|(key, note)| copy.annotation(key) == Some(digest(note)))
    }

    /// Whether the API server would refuse to change the copy into this.
    pub fn must_replace(&self, copy: &Item) -> bool {
        copy.r#type != self.template.r#type || (copy.immutable && *copy.data != self.template.data)
    }

    /// The object to create, or for an `existing` copy the merge patch. `source` is the whole source.
    pub fn body(&self, source: &Object, existing: Option<&Item>) -> Value {
        let template = &self.template;
        let mut body = match existing {
            Some(copy) => clearing(copy),
            None => json!({"metadata": {"name": self.place.name}}),
        };
        for Datum { field, key, .. } in &template.data {
            body[field][&**key] = source.0[field][&**key].clone();
        }
        if let Some(r#type) = &template.r#type {
            body["type"] = json!(r#type);
        }
        if template.immutable {
            body["immutable"] = true.into();
        }

        let metadata = &mut body["metadata"];
        for (key, value) in &template.labels {
            metadata["labels"][key] = json!(value);
        }
        for (key, note) in &template.annotations {
            metadata["annotations"][key] = match note {
                Note::Given(text) => json!(text),
                Note::Carried(_) => json!(source.annotations().get(key)),
            };
        }
        let anchor = self.anchor_uid().map(Into::into);
        let mark = Mark { v: Mark::FORMAT, at: self.place.clone(), anchor, origin: template.origin.clone() };
        metadata["annotations"][MARK] = json!(mark).to_string().into();
        let others =
            existing.into_iter().flat_map(unanchored).filter(|other| other["uid"].as_str() != self.anchor_uid());
        metadata["ownerReferences"] = others.chain(&self.anchor).cloned().collect();
        body
    }
}

/// The start of every patch: it applies to this very object, as it was seen.
pub fn precondition(item: &Item) -> Value {
    json!({"uid": item.uid, "resourceVersion": item.resource_version})
}

/// The patch that removes all that bumper put on a copy.
fn clearing(copy: &Item) -> Value {
    let mut patch = json!({"metadata": precondition(copy)});
    for Datum { field, key, .. } in &copy.data {
        patch[field][&**key] = Value::Null;
    }
    for Origin { labels, annotations, .. } in copy.mark.iter().map(|mark| &mark.origin) {
        for (field, key) in
            labels.iter().map(|key| ("labels", key)).chain(annotations.iter().map(|key| ("annotations", key)))
        {
            patch["metadata"][field][key] = Value::Null;
        }
    }
    patch
}

/// The patch that takes a copy out of the garbage collector's reach, and with `unmark` out of bumper's.
pub fn releasing(copy: &Item, unmark: bool) -> Value {
    let mut metadata = precondition(copy);
    metadata["ownerReferences"] = unanchored(copy).cloned().collect();
    if unmark {
        metadata["labels"][OWNER_LABEL] = Value::Null;
        metadata["annotations"][MARK] = Value::Null;
    }
    json!({"metadata": metadata})
}

/// The owner references that others gave it.
fn unanchored(copy: &Item) -> impl Iterator<Item = &Value> {
    let anchor = copy.mark.as_ref().and_then(|mark| mark.anchor.as_deref());
    copy.owner_references.iter().filter(move |reference| reference["uid"].as_str() != anchor)
}
