//! Writes the Mirrors, the SecretPropagations and the notes as a file that `kubectl apply` accepts.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    inventory::{Item, MIRROR_PREFIX},
    namespaces::{Destination, values},
};
use crate::{
    base::{digest::Digest, namespace_pattern::NamespacePattern, selector::Test},
    copy::model::owner::OwnerKind,
};

/// What the translation has to say of one source, or of one copy that has no source.
#[derive(Default)]
pub struct Section {
    pub title: String,
    pub notes: Vec<String>,
    pub mirrors: Vec<Value>,
    pub propagations: Vec<Value>,
}

/// The name and the type that the hand-made copies of one Mirror share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Shape<'a> {
    pub name: &'a str,
    pub r#type: Option<&'a str>,
    /// The copy's namespace, if it has a Mirror to itself.
    pub only_in: Option<&'a str>,
}

impl<'a> Shape<'a> {
    pub fn of(item: &'a Item) -> Self {
        Self { name: &item.object.id.name, r#type: item.object.r#type.as_deref(), only_in: None }
    }

    /// A copy with metadata of its own gets a Mirror to itself. One that has been taken over stays with its Mirror,
    /// whatever metadata it has now.
    pub fn of_hand_made(source: &Item, copy: &'a Item) -> Self {
        let alone = Self { only_in: Some(&copy.object.id.namespace), ..Self::of(copy) };
        let is_alone = match &copy.object.mark {
            Some(mark) => mark.provenance.owner == format!("Mirror/{}", mirror_name(source, Some(&alone))),
            None => copy.own.keys().next().is_some(),
        };
        if is_alone { alone } else { Self::of(copy) }
    }
}

/// Returns the Mirror for a source's automatic copies.
pub(super) fn automatic_mirror(source: &Item, to: &Destination, excluded: &BTreeSet<NamespacePattern>) -> Value {
    let mut mirror = mirror(source, to, None);
    // A list of names has only those that get a copy.
    let is_list = matches!(to, Destination::Patterns(patterns) if patterns.iter().all(|it| it.name().is_some()));
    if !is_list && !excluded.is_empty() {
        mirror["spec"]["to"]["excludeNamespaces"] = excluded.iter().map(ToString::to_string).collect();
    }
    mirror
}

/// Returns the Mirror for a source's hand-made copies of one shape.
pub(super) fn hand_made_mirror(source: &Item, shape: &Shape, copies: &[&Item]) -> Value {
    let namespaces = copies.iter().flat_map(|copy| copy.object.id.namespace.parse()).collect();
    let mut mirror = mirror(source, &Destination::Patterns(namespaces), Some(shape));
    if let (Some(_), [copy]) = (shape.only_in, copies) {
        for (field, entries) in [("labels", &copy.own.labels), ("annotations", &copy.own.annotations)] {
            if !entries.is_empty() {
                mirror["spec"][field] = json!(entries);
            }
        }
    }
    mirror
}

/// Returns the SecretPropagation that takes a hand-made copy over.
pub(super) fn propagation(source: &Item, copy: &Item) -> Value {
    let (kind, from, to) = (OwnerKind::SecretPropagation.kind(), &source.object.id, &copy.object.id);
    json!({
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"namespace": to.namespace, "name": to.name},
        "spec": {"from": {"namespace": from.namespace, "name": from.name}, "takeOver": "Identical"},
    })
}

fn mirror(source: &Item, destination: &Destination, hand_made: Option<&Shape>) -> Value {
    let id = &source.object.id;
    let mut spec = json!({
        "kind": source.kind,
        "from": {"namespaces": [id.namespace], "names": [id.name]},
        "to": to(destination),
        // Reflector copies none of the source's labels and annotations.
        "omitMetadata": ["*"],
        "takeOver": "Identical",
    });
    if let Some(shape) = hand_made {
        // A hand-made copy belongs to whoever made it, so it outlives its source.
        spec["deletionPolicy"] = "Retain".into();
        let own = Shape::of(source);
        if shape.name != own.name {
            spec["to"]["name"] = shape.name.into();
        }
        if shape.r#type != own.r#type {
            spec["type"] = shape.r#type.into();
        }
    }
    let metadata = json!({"name": mirror_name(source, hand_made)});
    let kind = OwnerKind::Mirror.kind();
    json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec})
}

/// The name ends in a digest, so that no tenant can name a source such that its Mirror replaces another's.
fn mirror_name(source: &Item, hand_made: Option<&Shape>) -> String {
    let id = &source.object.id;
    let shape = hand_made
        .into_iter()
        .flat_map(|shape| [shape.name, shape.r#type.unwrap_or_default()].into_iter().chain(shape.only_in));
    let digest = Digest::of([source.kind.name(), &id.namespace, &id.name].into_iter().chain(shape));
    let digest = digest.as_ref().iter().take(8).fold(0_u64, |number, byte| number << 8 | u64::from(*byte));
    let readable = format!("{MIRROR_PREFIX}{}-{}", id.namespace, id.name).replace('.', "-");
    format!("{}-{digest:016x}", readable.chars().take(46).collect::<String>().trim_end_matches('-'))
}

fn to(destination: &Destination) -> Value {
    match destination {
        Destination::Patterns(patterns) => {
            json!({"namespaces": patterns.iter().map(ToString::to_string).collect::<Vec<_>>()})
        }
        Destination::Selector(selector) if selector.is_empty() => json!({"namespaceSelector": {}}),
        Destination::Selector(selector) => {
            let requirements: Vec<_> = selector.requirements().map(|(key, test)| requirement(key, test)).collect();
            json!({"namespaceSelector": {"matchExpressions": requirements}})
        }
    }
}

fn requirement(key: &str, test: &Test) -> Value {
    let operator = match test {
        Test::Exists => "Exists",
        Test::Absent => "DoesNotExist",
        Test::In(_) => "In",
        Test::NotIn(_) => "NotIn",
    };
    match values(test) {
        Some(values) => json!({"key": key, "operator": operator, "values": values}),
        None => json!({"key": key, "operator": operator}),
    }
}

impl Section {
    /// Returns the notes as comments, followed by the objects.
    pub fn to_yaml(&self) -> Result<String, impl std::error::Error + use<>> {
        let mut text = format!("---\n{}", comment(&self.title));
        text.extend(self.notes.iter().map(|note| comment(&format!("NOTE: {note}"))));
        let mirrors: Result<Vec<_>, _> = self.mirrors.iter().chain(&self.propagations).map(mirror_yaml).collect();
        mirrors.map(|mirrors| text + &mirrors.join("---\n"))
    }
}

/// A tenant wrote the labels and annotations. As JSON, none of them can be taken for anything but a string.
fn mirror_yaml(mirror: &Value) -> Result<String, impl std::error::Error + use<>> {
    let mut mirror = mirror.clone();
    let lines = ["labels", "annotations"].map(|field| {
        let entries = mirror["spec"].as_object_mut().and_then(|spec| spec.remove(field));
        entries.map(|entries| format!("  {field}: {entries}\n")).unwrap_or_default()
    });
    // The spec comes last.
    serde_saphyr::to_string(&mirror).map(|text| text + &lines.concat())
}

/// Only printable ASCII is kept, because kubectl's YAML also ends a line at characters such as U+2028.
fn comment(text: &str) -> String {
    format!("# {}\n", text.replace(|c: char| c != ' ' && !c.is_ascii_graphic(), "?"))
}
