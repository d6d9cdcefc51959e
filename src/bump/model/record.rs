//! The record: the annotation in which a dependent keeps what it has been told of.
//!
//! The format is frozen, and described in docs/record.md. A new one needs a new `v`.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::base::{
    digest::Digest,
    object::{Name, Version},
};

const FORMAT: u64 = 1;
pub const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    v: u64,
    /// Its dependent's. A record that came with a cloned manifest or a backup has another.
    pub uid: Name,
    /// The version of the dependent that the write was conditional on. It orders records.
    pub basis: Version,
    /// The counter at the last bump.
    pub count: i64,
    /// The id of the key that sealed the digests of Secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// By the id of their reference.
    pub refs: BTreeMap<Name, Entry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<LastBump>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The dependent's version when this reference was first seen. Earlier changes are no news.
    pub since: Version,
    /// Of a reference by name. `None` is absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<VersionedDigest>,
    /// Of a pattern or a selector.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub members: BTreeMap<Name, VersionedDigest>,
}

/// What a source held at one of its versions, written `digest@version`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VersionedDigest {
    pub digest: Digest,
    pub at: Version,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastBump {
    pub at: Timestamp,
    /// The first few of the sources that caused it.
    pub by: Vec<String>,
}

/// What a dependent's annotation holds.
#[derive(Clone, Debug, PartialEq)]
pub enum StoredRecord {
    /// Nothing, or another object's record.
    Nothing,
    Corrupt,
    /// The work of a later bumper, to be left alone.
    Newer(u64),
    Record(Arc<Record>),
}

impl StoredRecord {
    pub fn read(annotation: Option<&str>, uid: &str) -> Self {
        #[derive(Deserialize)]
        struct Format {
            v: u64,
        }

        let Some(text) = annotation else { return Self::Nothing };
        match serde_json::from_str::<Record>(text) {
            Ok(record) if record.v == FORMAT && &*record.uid == uid => Self::Record(Arc::new(record)),
            Ok(record) if record.v == FORMAT => Self::Nothing,
            _ => match serde_json::from_str(text) {
                Ok(Format { v }) if v > FORMAT => Self::Newer(v),
                _ => Self::Corrupt,
            },
        }
    }

    pub fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Self::Record(record) => Some(record),
            Self::Nothing | Self::Corrupt | Self::Newer(_) => None,
        }
    }
}

impl Record {
    pub fn empty(uid: Name) -> Self {
        Self { v: FORMAT, uid, basis: Version(0), count: 0, key: None, refs: BTreeMap::new(), last: None }
    }

    pub fn encode(&self) -> String {
        // Nothing in a record can fail to serialize: its keys are strings, its numbers integers.
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Entry {
    /// `member` is `None` for a reference by name.
    pub fn get(&self, member: Option<&Name>) -> Option<VersionedDigest> {
        member.map_or(self.seen, |name| self.members.get(name).copied())
    }

    pub fn set(&mut self, member: Option<&Name>, seen: Option<VersionedDigest>) {
        match (member, seen) {
            (None, _) => self.seen = seen,
            (Some(name), Some(seen)) => _ = self.members.insert(name.clone(), seen),
            (Some(name), None) => _ = self.members.remove(name),
        }
    }
}

impl Serialize for VersionedDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}@{}", self.digest, self.at.0))
    }
}

impl<'de> Deserialize<'de> for VersionedDigest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.split_once('@')
            .and_then(|(digest, at)| Some(Self { digest: digest.parse().ok()?, at: Version(at.parse().ok()?) }))
            .ok_or_else(|| D::Error::custom("expected digest@version"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &str = concat!(
        r#"{"v":1,"uid":"u","basis":90,"count":3,"key":"KKKKKKKK","refs":{"#,
        r#""configmap/*#aaaaaaaa":{"since":5,"members":{"x":"AAAAAAAAAAAAAAAA@7"}},"#,
        r#""configmap/absent#bbbbbbbb":{"since":5},"#,
        r#""secret/db#cccccccc":{"since":5,"seen":"BBBBBBBBBBBBBBBB@80"}},"#,
        r#""last":{"at":"2026-01-02T03:04:05Z","by":["secret/db"]}}"#,
    );

    #[test]
    fn the_format_is_frozen() {
        let stored = StoredRecord::read(Some(GOLDEN), "u");
        let record = stored.record().unwrap();
        assert_eq!((record.count, record.basis), (3, Version(90)));
        assert_eq!(record.refs["secret/db#cccccccc"].seen.unwrap().at, Version(80));
        assert_eq!(record.encode(), GOLDEN);
    }

    #[test]
    fn a_corrupt_or_borrowed_record_is_no_record() {
        assert_eq!(StoredRecord::read(Some(GOLDEN), "another"), StoredRecord::Nothing);
        for text in ["", "junk", "{}", r#"{"v":1}"#, r#"{"v":"2"}"#, &GOLDEN.replace("@80", "")] {
            assert_eq!(StoredRecord::read(Some(text), "u"), StoredRecord::Corrupt, "{text}");
        }
    }

    #[test]
    fn a_later_format_is_recognised_whatever_its_shape() {
        assert_eq!(StoredRecord::read(Some(r#"{"v":2,"refs":[]}"#), "u"), StoredRecord::Newer(2));
        assert_eq!(StoredRecord::read(Some(&GOLDEN.replace(r#""v":1"#, r#""v":2"#)), "u"), StoredRecord::Newer(2));
    }
}
