//! What a revision is, and which ones exist.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::base::{
    object::{Name, Object, Uid, Update, Version},
    pins::{Pin, Suffix, is_revision},
    well_known::{REVISION, REVISION_OF},
};

/// Of the revisions of one source that nothing names, this many stay.
const KEPT: usize = 5;

#[derive(Clone, Debug)]
pub struct Revision {
    pub pin: Pin,
    pub uid: Uid,
    /// Its version when it was first seen. It never changes, so that is nearly always the one of its creation.
    version: Version,
    /// When a pin was last about to name it, on the catalog's own count.
    asked: u64,
    /// Whether the list that is under way has yet to show it.
    is_unlisted: bool,
}

#[derive(Default)]
pub struct Catalog {
    namespaces: BTreeMap<Name, BTreeMap<Pin, Revision>>,
    /// The namespaces that have got a revision since they were last taken.
    grown: BTreeSet<Name>,
    asked: u64,
}

impl Revision {
    /// Returns `None` unless the ConfigMap is immutable, and holds the very content that its name says. So a label
    /// alone makes bumper neither use a ConfigMap nor delete it.
    pub fn read(configmap: &Object) -> Option<Self> {
        let pin = Pin::of(configmap.annotations().get(REVISION_OF)?, configmap);
        let is_genuine = is_revision(configmap) && configmap.0["immutable"] == true && !configmap.is_deleting();
        (is_genuine && pin.revision_name() == configmap.name()).then(|| Self {
            pin,
            uid: configmap.uid().into(),
            version: configmap.version(),
            asked: 0,
            is_unlisted: false,
        })
    }

    /// Returns `None` if the source holds other content than the pin names.
    pub fn manifest(pin: &Pin, mut source: Object) -> Option<Object> {
        let metadata = json!({
            "name": pin.revision_name(),
            "labels": {REVISION: pin.suffix},
            "annotations": {REVISION_OF: pin.source},
        });
        (Pin::of(&pin.source, &source) == *pin).then(|| {
            let mut manifest =
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true});
            for field in ["data", "binaryData"] {
                manifest[field] = source.0.get_mut(field).map(Value::take).unwrap_or_default();
            }
            Object(manifest)
        })
    }
}

impl Catalog {
    pub fn len(&self) -> usize {
        self.namespaces.values().map(BTreeMap::len).sum()
    }

    /// Takes in an update from the watch of one namespace, or with `None` of all. Returns the revisions that are gone.
    pub fn update(&mut self, scope: Option<&Name>, update: &Update) -> Vec<(Name, Suffix)> {
        let within = |namespace: &Name| scope.is_none_or(|scope| scope == namespace);
        match update {
            Update::Listing => {
                let listed = self.namespaces.iter_mut().filter(|(namespace, _)| within(namespace));
                listed.flat_map(|(_, revisions)| revisions.values_mut()).for_each(|it| it.is_unlisted = true);
            }
            Update::Listed(object) | Update::Applied(object) => match Revision::read(object) {
                Some(revision) => self.put(&object.namespace().into(), revision),
                None => return self.remove(object.namespace(), object.uid()),
            },
            Update::Deleted(object) => return self.remove(object.namespace(), object.uid()),
            Update::Synced(_) => {
                let listed = self.namespaces.iter().filter(|(namespace, _)| within(namespace));
                let all = listed.flat_map(|(namespace, all)| all.values().map(move |it| (namespace, it)));
                let gone: Vec<_> =
                    all.filter(|(_, it)| it.is_unlisted).map(|(of, it)| (of.clone(), it.uid.clone())).collect();
                return gone.iter().flat_map(|(namespace, uid)| self.remove(namespace, uid)).collect();
            }
            Update::Failed => {}
        }
        Vec::new()
    }

    pub fn put(&mut self, namespace: &Name, revision: Revision) {
        let revisions = self.namespaces.entry(namespace.clone()).or_default();
        match revisions.get_mut(&revision.pin) {
            Some(known) if known.uid == revision.uid => known.is_unlisted = false,
            _ => {
                revisions.insert(revision.pin.clone(), revision);
                self.grown.insert(namespace.clone());
            }
        }
    }

    pub fn remove(&mut self, namespace: &str, uid: &str) -> Vec<(Name, Suffix)> {
        let Some(revisions) = self.namespaces.get_mut(namespace) else { return Vec::new() };
        let gone =
            revisions.extract_if(.., |_, it| *it.uid == *uid).map(|(pin, _)| (namespace.into(), pin.suffix)).collect();
        if revisions.is_empty() {
            self.namespaces.remove(namespace);
        }
        gone
    }

    /// Notes that a pin is about to name a revision. Returns whether that exists.
    pub fn ask_for(&mut self, namespace: &str, pin: &Pin) -> bool {
        self.asked += 1;
        let revision = self.namespaces.get_mut(namespace).and_then(|revisions| revisions.get_mut(pin));
        revision.map(|revision| revision.asked = self.asked).is_some()
    }

    pub fn take_grown(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.grown)
    }

    /// The revisions of a namespace that may be deleted, if only those with these suffixes are named.
    pub fn surplus(&self, namespace: &str, named: &BTreeSet<Suffix>) -> Vec<Revision> {
        let all = self.namespaces.get(namespace).into_iter().flat_map(BTreeMap::values);
        let mut unnamed: Vec<_> = all.filter(|it| !named.contains(&it.pin.suffix)).collect();
        unnamed.sort_by_key(|it| (&it.pin.source, std::cmp::Reverse((it.asked, it.version))));
        unnamed
            .chunk_by(|a, b| a.pin.source == b.pin.source)
            .flat_map(|it| it.iter().skip(KEPT))
            .map(|it| (*it).clone())
            .collect()
    }

    /// Whether no pin has been about to name a revision since it was found to be surplus.
    pub fn is_still_surplus(&self, namespace: &str, found: &Revision) -> bool {
        let present = self.namespaces.get(namespace).and_then(|revisions| revisions.get(&found.pin));
        present.is_some_and(|present| (present.asked, &present.uid) == (found.asked, &found.uid))
    }

    pub fn suffixes_in(&self, namespace: &str) -> BTreeSet<Suffix> {
        self.namespaces.get(namespace).into_iter().flat_map(BTreeMap::keys).map(|pin| pin.suffix).collect()
    }
}

/// Calls `found` with each suffix in any text of an object. That covers pins, references by name, and the record's way back.
pub fn find_suffixes(value: &Value, found: &mut impl FnMut(Suffix)) {
    match value {
        Value::String(text) => text.split(|it: char| !it.is_ascii_alphanumeric()).flat_map(str::parse).for_each(found),
        Value::Array(items) => items.iter().for_each(|item| find_suffixes(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| find_suffixes(field, found)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revision(number: u64) -> Object {
        let source = Object(json!({"metadata": {"labels": {"team": "a"}}, "data": {"k": number.to_string()}}));
        let mut revision = Revision::manifest(&Pin::of("app", &source), source).unwrap();
        for (field, value) in
            [("namespace", "ns".into()), ("uid", number.to_string()), ("resourceVersion", number.to_string())]
        {
            revision.0["metadata"][field] = value.into();
        }
        revision
    }

    #[test]
    fn only_a_configmap_that_holds_what_its_name_says_is_a_revision() {
        assert!(Revision::read(&revision(1)).is_some());
        for (pointer, value) in
            [("/data/k", json!("2")), ("/immutable", json!(false)), ("/metadata/name", json!("app"))]
        {
            let mut forged = revision(1);
            *forged.0.pointer_mut(pointer).unwrap() = value;
            assert!(Revision::read(&forged).is_none(), "{pointer}");
        }
    }

    #[test]
    fn the_five_that_were_last_made_or_asked_for_stay_beside_those_that_are_named() {
        let (mut catalog, pin) = (Catalog::default(), |number| Revision::read(&revision(number)).unwrap().pin);
        (1..=9).for_each(|number| _ = catalog.update(None, &Update::Applied(revision(number))));
        catalog.ask_for("ns", &pin(1));

        let surplus = catalog.surplus("ns", &[pin(2).suffix, pin(9).suffix].into());

        assert_eq!(surplus.iter().map(|it| &*it.uid).collect::<Vec<_>>(), ["4", "3"]);
        catalog.ask_for("ns", &pin(4));
        assert_eq!(surplus.iter().map(|it| catalog.is_still_surplus("ns", it)).collect::<Vec<_>>(), [false, true]);
    }

    #[test]
    fn a_revision_that_a_list_lacks_is_gone() {
        let mut catalog = Catalog::default();
        let updates =
            [Update::Applied(revision(1)), Update::Applied(revision(2)), Update::Listing, Update::Listed(revision(2))];
        assert!(updates.iter().all(|update| catalog.update(None, update).is_empty()));
        assert_eq!(catalog.update(None, &Update::Synced(Version(3))).len(), 1);
        assert_eq!(catalog.len(), 1);
    }
}
