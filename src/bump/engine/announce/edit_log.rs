//! Remembers who last changed each key of one source, so that a bump can say which edits it delivers.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    base::{
        digest::Digest,
        edit::Edit,
        names::clip,
        object::{Name, Object, SourceKind, Version, elements},
    },
    bump::model::{source::Source, write_times::Second},
};

/// A log remembers this many keys. It forgets those that changed longest ago.
const MAX_ENTRIES: usize = 32;
/// The API server allows no longer name for a field manager.
const MAX_MANAGER_BYTES: usize = 128;

#[derive(Default)]
pub struct EditLog {
    /// The oldest entry comes first.
    entries: Vec<Entry>,
    /// The version of the newest entry that has been forgotten.
    forgotten: Version,
}

struct Entry {
    /// This is `None` for a change of which no key is known, such as a source's creation.
    key: Option<Box<str>>,
    manager: Option<Name>,
    version: Version,
}

impl EditLog {
    /// Notes the change that turned `before` into `after`, which was made from `object`.
    pub fn add(&mut self, before: Option<&Source>, after: &Source, object: &Object) {
        let version = object.version();
        // After an etcd restore, the entries may be of edits that never happened.
        self.entries.retain(|entry| entry.version < version);
        let changed = before.and_then(|before| after.keys.changed_since(&before.keys)).unwrap_or_default();
        if changed.len() > MAX_ENTRIES {
            self.forgotten = version;
        }
        let mut keys: Vec<_> = changed.into_iter().take(MAX_ENTRIES).map(Some).collect();
        if keys.is_empty() {
            keys.push(None);
        }

        self.entries.retain(|entry| !keys.contains(&entry.key.as_deref()));
        let last_write = before.map(|before| before.write_times.any).unwrap_or_default();
        for key in keys {
            let manager = key.and_then(|key| owner_of(key, object)).or_else(|| only_writer_after(last_write, object));
            let manager = manager.map(|name| clip(name, MAX_MANAGER_BYTES).into());
            self.entries.push(Entry { key: key.map(Box::from), manager, version });
        }
        let excess = self.entries.len().saturating_sub(MAX_ENTRIES);
        self.forgotten = self.entries.drain(..excess).map(|entry| entry.version).fold(self.forgotten, Version::max);
    }

    /// Describes the edits after a version, as far as they concern `keys`. `None` stands for all keys.
    pub fn since(&self, version: Version, keys: Option<&[Digest]>, kind: SourceKind) -> Option<Edit> {
        let is_used = |name: &str| keys.is_none_or(|keys| keys.binary_search(&Source::key(name)).is_ok());
        let entries = self.entries.iter().filter(|it| it.version > version && it.key.as_deref().is_none_or(is_used));
        let names: BTreeSet<_> = entries.clone().filter_map(|entry| entry.key.as_deref().map(String::from)).collect();
        let edit = Edit {
            key_count: names.len(),
            keys: if kind == SourceKind::Secret { BTreeSet::new() } else { names },
            is_partial: self.forgotten > version,
            managers: entries.filter_map(|entry| entry.manager.as_deref().map(String::from)).collect(),
        };
        (edit.key_count > 0 || !edit.managers.is_empty()).then_some(edit)
    }

    /// Describes the last edit alone.
    pub fn last(&self, kind: SourceKind) -> Option<Edit> {
        self.since(Version(self.entries.last()?.version.0.saturating_sub(1)), None, kind)
    }
}

fn field_managers(object: &Object) -> impl Iterator<Item = &Value> {
    elements(&object.0["metadata"]["managedFields"])
}

/// Whoever changes a value takes its field over from the other managers.
fn owner_of<'a>(key: &str, object: &'a Object) -> Option<&'a str> {
    let field = format!("f:{key}");
    // A server-side apply of a Secret owns `stringData` instead of `data`.
    let maps = ["f:data", "f:binaryData", "f:stringData"];
    let owners = field_managers(object).filter(|it| maps.iter().any(|map| it["fieldsV1"][map].get(&field).is_some()));
    owners.max_by_key(|owner| Second::read(&owner["time"]))?["manager"].as_str()
}

/// Nobody owns a key that has been removed. Only the time of a manager's entry can then show that it has written.
fn only_writer_after(time: Second, object: &Object) -> Option<&str> {
    let mut writers = field_managers(object).filter(|manager| Second::read(&manager["time"]) > time);
    writers.next().filter(|_| writers.next().is_none())?["manager"].as_str()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Plays the states of a source, which have the versions 1, 2 and so on. Each has one manager, who owns all keys.
    fn log_of(states: &[(&str, Value)], for_single_keys: bool) -> EditLog {
        let (mut log, mut before) = (EditLog::default(), None);
        for ((manager, data), version) in states.iter().zip(1..) {
            let owned: Value = data.as_object().unwrap().keys().map(|key| (format!("f:{key}"), json!({}))).collect();
            let time = format!("2030-01-01T00:00:{version:02}Z");
            let managed = json!([{"manager": manager, "time": time, "fieldsV1": {"f:data": owned}}]);
            let metadata = json!({"resourceVersion": version.to_string(), "managedFields": managed});
            let object = Object(json!({"metadata": metadata, "data": data}));
            let after = Source::reduce(&object, for_single_keys);
            log.add(before.as_ref(), &after, &object);
            before = Some(after);
        }
        log
    }

    #[test]
    fn a_dependent_is_told_of_the_edits_since_its_last_bump_to_the_keys_that_it_uses() {
        let states = [
            ("helm", json!({"a": "1", "b": "1", "c": "1"})),
            ("argocd", json!({"a": "2", "b": "1", "c": "1"})),
            ("kubectl", json!({"a": "2", "c": "1", "d": "1"})),
        ];
        for for_single_keys in [true, false] {
            let log = log_of(&states, for_single_keys);
            let since = |version, keys, kind| log.since(Version(version), keys, kind).map(|edit| edit.to_string());
            let (only_a, only_c) = ([Source::key("a")], [Source::key("c")]);
            assert_eq!(since(1, None, SourceKind::ConfigMap).unwrap(), "keys a, b, d changed by argocd, kubectl");
            assert_eq!(since(2, None, SourceKind::ConfigMap).unwrap(), "keys b, d changed by kubectl");
            assert_eq!(since(1, Some(&only_a), SourceKind::ConfigMap).unwrap(), "key a changed by argocd");
            assert_eq!(since(1, Some(&only_c), SourceKind::ConfigMap), None);
            assert_eq!(since(2, None, SourceKind::Secret).unwrap(), "2 keys changed by kubectl");
            assert_eq!(since(3, None, SourceKind::ConfigMap), None);
        }
    }

    #[test]
    fn a_large_edit_is_described_in_part_and_says_so() {
        let data = |keys: usize, value: &str| (0..keys).map(|key| (format!("k{key:04}"), value)).collect::<Value>();
        let last = |keys, kind| log_of(&[("a", data(keys, "1")), ("b", data(keys, "2"))], false).last(kind).unwrap();
        let named = "keys k0000, k0001, k0002, k0003, k0004 and";
        assert_eq!(last(7, SourceKind::ConfigMap).to_string(), format!("{named} 2 more changed by b"));
        assert_eq!(last(99, SourceKind::ConfigMap).to_string(), format!("{named} at least 27 more changed by b"));
        assert_eq!(last(99, SourceKind::Secret).to_string(), "at least 32 keys changed by b");
        assert_eq!(last(5000, SourceKind::ConfigMap).to_string(), "changed by b");
    }
}
