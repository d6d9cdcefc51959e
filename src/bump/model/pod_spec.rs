//! What a workload's spec says of its pods: how to find them, and which keys they cannot start without.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    base::{
        object::{Kind, Name, Object, SourceKind, Strings, elements},
        selector::{Selector, Test},
    },
    bump::model::{
        pod::{Owner, Pod},
        reference::MAX_SOURCES,
        workload::template::usages,
    },
    rule::{Rule, health::is_built_in},
};

/// A selector with more terms or values than this finds no pods, as it is held against every pod of its namespace.
const MAX_TERMS: usize = 16;
/// Kubernetes allows no longer key.
const MAX_KEY_BYTES: usize = 253;

#[derive(Clone, Debug)]
pub struct PodSpec {
    pub ownership: Ownership,
    /// They are sorted.
    pub required_keys: Box<[RequiredKey]>,
    /// The SecretProviderClasses whose rotations the workload follows, sorted.
    pub classes: Box<[Name]>,
}

/// Tells a workload's pods from all others.
#[derive(Clone, Debug)]
pub struct Ownership {
    owner: Owner,
    /// This finds the pods of a custom kind, if it makes them under another name. A built-in kind has none.
    selector: Option<Selector>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequiredKey {
    pub kind: SourceKind,
    pub source: Name,
    pub key: Name,
}

impl PodSpec {
    /// Returns `None` unless the object has both a pod template and a `spec.selector`.
    pub fn of(rule: &Rule, kind: &Kind, object: &Object) -> Option<Self> {
        let template = Some(rule.workload.as_ref()?.template.get(&object.0)).filter(|it| it.is_object())?;
        let selector = object.0["spec"].get("selector")?;
        let mut required_keys = BTreeSet::new();
        for usage in usages(template).iter().filter(|usage| usage.names_keys && !usage.optional) {
            let keys = usage.keys.iter().flatten().filter(|key| key.len() <= MAX_KEY_BYTES);
            required_keys.extend(keys.map(|key| RequiredKey {
                kind: usage.kind,
                source: usage.name.into(),
                key: (*key).into(),
            }));
        }
        let ownership = Ownership {
            owner: Owner::new(is_built_in(kind).then_some(&kind.name), object.name()),
            selector: if is_built_in(kind) { None } else { Some(read_selector(selector)?) },
        };
        let required_keys = required_keys.into_iter().take(MAX_SOURCES).collect();
        Some(Self { ownership, required_keys, classes: Box::default() })
    }

    /// The keys of one source without which a pod cannot start.
    pub fn keys_required_of(&self, kind: SourceKind, name: &str) -> impl Iterator<Item = &str> {
        let first = self.required_keys.partition_point(|it| (it.kind, &*it.source) < (kind, name));
        self.required_keys[first..]
            .iter()
            .take_while(move |it| (it.kind, &*it.source) == (kind, name))
            .map(|it| &*it.key)
    }
}

impl Ownership {
    pub fn is_built_in(&self) -> bool {
        self.selector.is_none()
    }

    pub fn controls(&self, pod: &Pod) -> bool {
        pod.owner == Some(self.owner)
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| pod.label(key)))
    }
}

/// Reads a label selector, or the plain map of labels that a DeploymentConfig has.
fn read_selector(value: &Value) -> Option<Selector> {
    let labels = Strings(value.get("matchLabels").unwrap_or(value)).iter();
    let labels = labels.map(|(key, value)| Some((key, Test::In([value.into()].into()))));
    let expressions = elements(&value["matchExpressions"]).map(|term| {
        let values: BTreeSet<_> = elements(&term["values"]).filter_map(Value::as_str).map(String::from).collect();
        let test = match term["operator"].as_str().filter(|_| values.len() <= MAX_TERMS)? {
            "In" => Test::In(values),
            "NotIn" => Test::NotIn(values),
            "Exists" => Test::Exists,
            "DoesNotExist" => Test::Absent,
            _ => return None,
        };
        Some((term["key"].as_str()?, test))
    });
    let mut selector = Selector::default();
    for (position, term) in labels.chain(expressions).enumerate() {
        let (key, test) = term.filter(|_| position < MAX_TERMS)?;
        selector.require(key, test).ok()?;
    }
    Some(selector).filter(|selector| !selector.is_empty())
}
