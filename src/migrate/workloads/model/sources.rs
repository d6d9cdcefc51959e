//! The ConfigMaps and Secrets that exist, reduced to the metadata that decides whether they are followed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::base::{
    copy_link::SourceKey,
    object::{Object, SourceKind},
};

#[derive(Default)]
pub struct Sources {
    objects: BTreeMap<SourceKey, Object>,
    /// The kinds that were listed in full.
    complete: BTreeSet<SourceKind>,
}

impl Sources {
    pub fn insert(&mut self, kind: SourceKind, object: &Object) {
        // Only switches matter here. The other annotations are dropped, as one of them can hold a whole Secret.
        let switches = object.annotations().iter().filter(|(_, value)| value.eq_ignore_ascii_case("true"));
        let annotations: Map<_, _> = switches.map(|(key, value)| (key.into(), Value::from(value))).collect();
        let metadata = &object.0["metadata"];
        let kept = json!({"metadata": {
            "labels": metadata["labels"],
            "annotations": annotations,
            "ownerReferences": metadata["ownerReferences"],
        }});
        let key = SourceKey { kind, namespace: object.namespace().into(), name: object.name().into() };
        self.objects.insert(key, Object(kept));
    }

    pub fn set_complete(&mut self, kind: SourceKind) {
        self.complete.insert(kind);
    }

    pub fn is_complete(&self) -> bool {
        self.complete.len() == SourceKind::ALL.len()
    }

    pub fn get(&self, key: &SourceKey) -> Option<&Object> {
        self.objects.get(key)
    }

    /// Whether the source is known not to exist.
    pub fn is_missing(&self, key: &SourceKey) -> bool {
        self.complete.contains(&key.kind) && !self.objects.contains_key(key)
    }

    pub fn in_namespace(&self, kind: SourceKind, namespace: &str) -> impl Iterator<Item = (&SourceKey, &Object)> {
        let first = SourceKey { kind, namespace: namespace.into(), name: "".into() };
        let rest = self.objects.range(first..);
        rest.take_while(move |(key, _)| key.kind == kind && *key.namespace == *namespace)
    }
}
