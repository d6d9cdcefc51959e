//! The record is an annotation on a dependent. It lists the digest of each source as of the last bump, or as of when
//! bumper first saw the reference. A source whose digest differs from the record has changed.
//!
//! The format is frozen, and docs/internals/record.md describes it. An incompatible format needs a new value of `v`.

use std::{num::NonZeroI64, sync::Arc};

use serde::{Deserialize, Serialize};

pub use super::versioned_digest::VersionedDigest;
use super::{
    delivery::DeliveredChange, hold::StagedHold, mount::StartingContents, rollback::RolledBack, write_times::Moment,
};
use crate::base::{
    digest::Digest,
    name_map::NameMap,
    object::{Name, Uid, Version},
};

const FORMAT: u64 = 1;
/// The largest record that bumper writes.
pub const MAX_BYTES: usize = 64 << 10;
/// The largest record that bumper reads. While deletions wait for their bump, a record can pass [`MAX_BYTES`].
pub const MAX_READ_BYTES: usize = 2 * MAX_BYTES;
/// The record keeps a list of keys only up to this length.
pub const MAX_LISTED_KEYS: usize = 64;
/// The record notes at most this many sources that have left their content.
pub const MAX_LEFT: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The version of the format.
    v: u64,
    /// The uid of the dependent. A record that came with a cloned manifest or a backup has another uid, and is
    /// ignored.
    pub uid: Uid,
    /// The version that the dependent had just before this record was written. Of two records, the one with the
    /// higher basis is newer.
    pub basis: Version,
    /// The value of the counter after the last bump.
    pub count: i64,
    /// The id of the key that sealed the digests of Secrets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// One entry for each reference, keyed by the reference's id.
    pub refs: NameMap<Entry>,
    /// The last bump.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Box<DeliveredChange>>,
    /// The last change that reached the pods without a bump, if no bump has come since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried: Option<Box<DeliveredChange>>,
    /// This is set while someone else's new pod template carries a change, and has yet to replace the old pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<Box<Release>>,
    /// The entries of the references that a release has dropped, for as long as its old pods run. An undo needs them.
    #[serde(default, skip_serializing_if = "NameMap::is_empty")]
    pub earlier: NameMap<Entry>,
    /// When a source left the recorded content, if a pod has started since. For that pod, a revert is a change.
    /// The key is the reference's id, a slash and the source's name.
    #[serde(default, skip_serializing_if = "NameMap::is_empty")]
    pub left: NameMap<Moment>,
    /// This is set while a bump waits for a staged rollout in another namespace, which the dependent's team may be unable
    /// to read. The controller only writes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<StagedHold>,
    #[serde(default, rename = "rolledBack", skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<Box<RolledBack>>,
    /// The counter's value in a pod template that bumper has taken back, until the next bump.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abandoned: Option<NonZeroI64>,
    /// What the pods' secrets-store CSI volumes held when the pods started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csi: Option<Box<StartingContents>>,
}

/// A pod template that someone other than bumper has given the dependent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub template: Digest,
    /// No pod of that template is older than this version of the dependent.
    pub since: Version,
}

/// What the record holds for one reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The dependent's version when this reference was first seen. A source that changed before then owes no bump.
    pub since: Version,
    /// For a reference by name, what its source held. `None` means that the source did not exist.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<VersionedDigest>,
    /// For a reference that covers more keys than the pods mount, the digest of the mounted keys alone. It describes the
    /// same content as `seen`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounted: Option<Digest>,
    /// The keys that the digests are of, if a user has listed them. They let those be checked after the list changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<Box<ListedKeys>>,
    /// For a pattern or a selector, what each matching source held, keyed by the source's name.
    #[serde(default, skip_serializing_if = "NameMap::is_empty")]
    pub members: NameMap<VersionedDigest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListedKeys {
    /// The digests of their names, sorted.
    pub names: Box<[Digest]>,
    /// The fingerprint that the reference would have without them.
    pub of: String,
}

/// What was found in a dependent's record annotation.
#[derive(Clone, Debug, PartialEq)]
pub enum StoredRecord {
    /// There is no annotation, or it holds the record of another object.
    Nothing,
    /// The annotation is not a record in any format, or is too large to be one.
    Corrupt,
    /// A later release of bumper wrote the record in this format. It must be left alone.
    Newer(u64),
    Record(Arc<Record>),
    /// The annotation holds this, and more that the dependent's references do not cover. It must be written anew.
    Trimmed(Arc<Record>),
}

impl StoredRecord {
    /// Reads the annotation of the dependent that has this `uid`.
    pub fn read(annotation: Option<&str>, uid: &str) -> Self {
        #[derive(Deserialize)]
        struct Format {
            v: u64,
        }

        let Some(text) = annotation else { return Self::Nothing };
        let record = (text.len() <= MAX_READ_BYTES).then(|| serde_json::from_str::<Record>(text).ok());
        match record.flatten() {
            Some(record) if record.v == FORMAT && &*record.uid == uid => Self::Record(Arc::new(record)),
            Some(record) if record.v == FORMAT => Self::Nothing,
            // This skips over everything but `v`, and so allocates nothing for it.
            _ => match serde_json::from_str(text) {
                Ok(Format { v }) if v > FORMAT => Self::Newer(v),
                _ => Self::Corrupt,
            },
        }
    }

    /// Whether the annotation holds this record, and nothing else.
    pub fn is_exactly(&self, record: &Arc<Record>) -> bool {
        matches!(self, Self::Record(stored) if Arc::ptr_eq(stored, record) || stored == record)
    }

    pub fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Self::Record(record) | Self::Trimmed(record) => Some(record),
            Self::Nothing | Self::Corrupt | Self::Newer(_) => None,
        }
    }
}

impl Record {
    pub fn empty(uid: Uid) -> Self {
        Self {
            v: FORMAT,
            uid,
            basis: Version(0),
            count: 0,
            key: None,
            refs: NameMap::default(),
            last: None,
            carried: None,
            release: None,
            earlier: NameMap::default(),
            left: NameMap::default(),
            held: None,
            rolled_back: None,
            abandoned: None,
            csi: None,
        }
    }

    /// Whether it says nothing of any source or volume.
    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.csi.is_none()
    }

    /// The last change that was delivered, with or without a bump.
    pub fn delivery(&self) -> Option<&DeliveredChange> {
        self.carried.as_deref().or(self.last.as_deref())
    }

    pub fn delivery_mut(&mut self) -> Option<&mut DeliveredChange> {
        self.carried.as_deref_mut().or(self.last.as_deref_mut())
    }

    /// Whether the pod template is back from the last bump, by a rollback. That may have lapsed since.
    pub fn is_last_abandoned(&self) -> bool {
        self.abandoned.is_some_and(|count| count.get() == self.count)
    }

    pub fn encode(&self) -> String {
        // Serializing cannot fail, because all of a record's map keys are strings.
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Entry {
    /// Returns what is recorded for one source. `member` is the source's name, or `None` for a reference by name.
    pub fn get(&self, member: Option<&Name>) -> Option<VersionedDigest> {
        member.map_or(self.seen, |name| self.members.get(name).copied())
    }

    /// Records what one source holds, or with `None` that it does not exist. `member` is as in [`Self::get`].
    pub fn set(&mut self, member: Option<&Name>, seen: Option<VersionedDigest>) {
        match (member, seen) {
            (None, _) => self.seen = seen,
            (Some(name), Some(seen)) => self.members.insert(name.clone(), seen),
            (Some(name), None) => _ = self.members.remove(name),
        }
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
    fn an_oversized_record_is_corrupt_unless_its_format_is_later() {
        let oversized = GOLDEN.replace("KKKKKKKK", &"K".repeat(MAX_READ_BYTES));
        assert_eq!(StoredRecord::read(Some(&oversized), "u"), StoredRecord::Corrupt);
        assert_eq!(StoredRecord::read(Some(&oversized.replace(r#""v":1"#, r#""v":2"#)), "u"), StoredRecord::Newer(2));
    }

    #[test]
    fn a_later_format_is_recognised_whatever_its_shape() {
        assert_eq!(StoredRecord::read(Some(r#"{"v":2,"refs":[]}"#), "u"), StoredRecord::Newer(2));
        assert_eq!(StoredRecord::read(Some(&GOLDEN.replace(r#""v":1"#, r#""v":2"#)), "u"), StoredRecord::Newer(2));
    }
}
