//! What the translation needs to know of a cluster. It keeps digests of the objects' data, and never the data.

use std::collections::BTreeMap;

use super::own_metadata::OwnMetadata;
use crate::{
    base::object::{Name, Object, SourceKind},
    copy::model::{
        cached::{CachedObject, NamespacedName},
        tool_marks::REFLECTOR,
    },
};

/// The name of every Mirror that the translation makes begins with this.
pub const MIRROR_PREFIX: &str = "reflector-";

#[derive(Default)]
pub struct Inventory {
    /// The namespaces that are not being deleted.
    pub(super) namespaces: BTreeMap<Name, CachedObject>,
    pub(super) items: BTreeMap<(SourceKind, NamespacedName), Item>,
}

/// A ConfigMap or a Secret.
pub(super) struct Item {
    pub kind: SourceKind,
    pub object: CachedObject,
    /// Reflector's annotations, without their prefix.
    annotations: BTreeMap<String, String>,
    /// It is empty unless the object may be a hand-made copy.
    pub own: OwnMetadata,
}

impl Inventory {
    pub fn add_namespace(&mut self, namespace: &Object) {
        if !namespace.is_deleting() {
            self.namespaces.insert(namespace.name().into(), CachedObject::new(namespace));
        }
    }

    pub fn add(&mut self, kind: SourceKind, object: &Object) {
        let annotations = object.annotations().iter();
        let annotations =
            annotations.filter_map(|(key, value)| Some((key.strip_prefix(REFLECTOR)?.to_owned(), value.to_owned())));
        let mut item = Item {
            kind,
            object: CachedObject::new(object),
            annotations: annotations.collect(),
            own: OwnMetadata::default(),
        };
        if item.claimed_source().is_some() && !item.is_true("auto-reflects") {
            item.own = OwnMetadata::of(kind, object);
        }
        self.items.insert((kind, item.object.id.clone()), item);
    }

    pub(super) fn get(&self, kind: SourceKind, id: NamespacedName) -> Option<&Item> {
        self.items.get(&(kind, id))
    }
}

impl Item {
    /// Returns one of Reflector's annotations. As in Reflector, a missing one is the same as an empty one.
    pub fn annotation(&self, key: &str) -> &str {
        self.annotations.get(key).map_or("", String::as_str)
    }

    /// Reflector itself writes `True`, and its users write `true`.
    pub fn is_true(&self, key: &str) -> bool {
        self.annotation(key).trim().eq_ignore_ascii_case("true")
    }

    /// Whether the object is marked as one of Reflector's copies.
    pub fn is_reflection(&self) -> bool {
        !self.annotation("reflects").is_empty()
    }

    /// Returns the source that the object claims to be a copy of. Anyone can write that claim, so it grants nothing.
    ///
    /// A copy that one of the translation's Mirrors has taken over still counts. Otherwise a second run would leave
    /// it out, and applying that run's output would delete it.
    pub fn claimed_source(&self) -> Option<NamespacedName> {
        if let Some(mark) = &self.object.mark {
            let is_taken_over =
                mark.provenance.owner.strip_prefix("Mirror/").is_some_and(|it| it.starts_with(MIRROR_PREFIX));
            return is_taken_over.then(|| mark.provenance.source.clone());
        }
        let (namespace, name) = self.annotation("reflects").split_once('/')?;
        Some(NamespacedName { namespace: namespace.into(), name: name.into() })
    }

    /// Names the object for a note, as in `Secret platform/tls`.
    pub fn title(&self) -> String {
        format!("{} {}/{}", self.kind.name(), self.object.id.namespace, self.object.id.name)
    }
}
