//! Trims a record to what the dependent's own references cover.
//!
//! Whoever can edit a dependent can write anything into its record, and bumper looks up every source that a record
//! names. So every record passes through [`trim`] before anything else sees it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    record::{Entry, LastBump, MAX_CAUSES, Record, StoredRecord},
    reference::{MAX_SOURCES, Reference},
};
use crate::base::{names::is_dns_subdomain, object::Uid};

/// More than bumper writes in one entry: a full set of sources, a full set whose deletion is still to be delivered,
/// and the departed members.
const MAX_MEMBERS: usize = 2 * MAX_SOURCES + 100;
const KEY_ID_BYTES: usize = 8;
/// The length of `configmap/NAMESPACE/NAME` with the longest names.
const MAX_CAUSE_BYTES: usize = "configmap//".len() + 63 + 253;

/// Drops whatever these references do not cover, and notes whether that was anything.
pub(super) fn trim(stored: StoredRecord, uid: &Uid, references: &[Reference]) -> StoredRecord {
    let StoredRecord::Record(whole) = stored else { return stored };
    let covered = Arc::new(covered_part(&whole, uid, references));
    if covered == whole { StoredRecord::Record(covered) } else { StoredRecord::Trimmed(covered) }
}

/// Returns the part of a record that bumper could have written for these references.
///
/// The result shares its uid with the dependent and its ids with the references, which saves memory.
fn covered_part(record: &Record, uid: &Uid, references: &[Reference]) -> Record {
    let mut trimmed = Record::empty(uid.clone());
    // These two stay even without references, so that neither goes backwards when the object opts in again.
    (trimmed.basis, trimmed.count) = (record.basis, record.count);
    if references.is_empty() {
        return trimmed;
    }
    let covered_entry = |reference: &Reference| {
        let entry = trim_entry(reference.entry_in(record)?, reference)?;
        Some((reference.id.clone(), entry))
    };
    trimmed.refs = references.iter().filter_map(covered_entry).collect::<BTreeMap<_, _>>().into();
    trimmed.key = record.key.as_ref().filter(|id| id.len() <= KEY_ID_BYTES).cloned();
    trimmed.last = record.last.as_ref().filter(|last| is_plausible(last)).cloned();
    trimmed.release.clone_from(&record.release);
    trimmed
}

/// Returns `None` for an entry with too many members. Nothing says which of them are real, so it is adopted again.
fn trim_entry(entry: &Entry, reference: &Reference) -> Option<Entry> {
    if reference.name().is_some() {
        return Some(Entry { since: entry.since, seen: entry.seen, mounted: entry.mounted, ..Entry::default() });
    }
    let mut members = entry.members.clone();
    members.retain(|name, _| is_dns_subdomain(name) && reference.covers(name));
    (members.len() <= MAX_MEMBERS).then_some(Entry { since: entry.since, members, ..Entry::default() })
}

fn is_plausible(last: &LastBump) -> bool {
    let is_label = |cause: &String| cause.len() <= MAX_CAUSE_BYTES && cause.bytes().all(|byte| byte.is_ascii_graphic());
    last.by.len() <= MAX_CAUSES && last.by.iter().all(is_label) && last.places.len() <= MAX_SOURCES
}
