//! Trims a record to what the dependent's own references cover.
//!
//! Whoever can edit a dependent can write anything into its record, and bumper looks up every source that a record
//! names. So every record passes through [`trim`] before anything else sees it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    delivery::{DeliveredChange, MAX_CAUSES, Verdict},
    record::{Entry, MAX_LEFT, MAX_LISTED_KEYS, Record, StoredRecord},
    reference::{MAX_SOURCES, Reference},
};
use crate::base::{
    name_map::NameMap,
    names::is_dns_subdomain,
    object::{Name, Uid},
};

/// More than bumper writes in one entry: a full set of sources, a full set whose deletion is still to be delivered,
/// and the departed members.
const MAX_MEMBERS: usize = 2 * MAX_SOURCES + 100;
/// The record keeps at most this many entries of dropped references.
const MAX_EARLIER: usize = 32;
/// The length of the id of a reference by name, with the longest names.
const MAX_ID_BYTES: usize = "configmap//#SqnZWC0n".len() + 63 + 253;
const KEY_ID_BYTES: usize = 8;
/// The length of `configmap/NAMESPACE/NAME` with the longest names.
const MAX_CAUSE_BYTES: usize = "configmap//".len() + 63 + 253;

/// What a dependent follows.
pub(super) struct Followed<'a> {
    pub uid: &'a Uid,
    pub references: &'a [Reference],
    pub classes: &'a [Name],
    /// Whether pods of an earlier template may still run.
    pub is_releasing: bool,
}

/// Drops whatever the dependent does not follow, and notes whether that was anything.
pub(super) fn trim(stored: StoredRecord, followed: &Followed<'_>) -> StoredRecord {
    let StoredRecord::Record(whole) = stored else { return stored };
    let covered = Arc::new(covered_part(&whole, followed));
    if covered == whole { StoredRecord::Record(covered) } else { StoredRecord::Trimmed(covered) }
}

/// Returns the part of a record that bumper could have written for this dependent.
///
/// The result shares its uid with the dependent and its ids with the references, which saves memory.
fn covered_part(record: &Record, followed: &Followed<'_>) -> Record {
    let Followed { uid, references, classes, is_releasing } = *followed;
    let mut trimmed = Record::empty(uid.clone());
    // These two stay even without references, so that neither goes backwards when the object opts in again.
    (trimmed.basis, trimmed.count) = (record.basis, record.count);
    if references.is_empty() && classes.is_empty() {
        return trimmed;
    }
    (trimmed.held, trimmed.abandoned) = (record.held, record.abandoned);
    trimmed.rolled_back = record.rolled_back.clone().filter(|rolled_back| rolled_back.cause.is_plausible());
    let covered_entry = |reference: &Reference| {
        let entry = trim_entry(reference.entry_in(record)?, reference)?;
        Some((reference.id.clone(), entry))
    };
    trimmed.refs = references.iter().filter_map(covered_entry).collect::<BTreeMap<_, _>>().into();
    trimmed.key = record.key.as_ref().filter(|id| id.len() <= KEY_ID_BYTES).cloned();
    trimmed.last = record.last.as_ref().filter(|last| is_plausible(last)).cloned();
    trimmed.carried = record.carried.as_ref().filter(|carried| is_plausible(carried)).cloned();
    trimmed.csi = record.csi.as_ref().and_then(|csi| csi.trimmed_to(classes));
    let deliveries = trimmed.last.iter_mut().chain(&mut trimmed.carried);
    for way_back in deliveries.filter_map(|it| it.way_back.as_mut()) {
        way_back.csi = way_back.csi.as_ref().and_then(|csi| csi.trimmed_to(classes));
    }
    trimmed.release.clone_from(&record.release);
    // Nothing is looked up for these entries, unless the dependent comes to have their references.
    if !record.earlier.is_empty() || is_releasing {
        trimmed.earlier = dropped_entries(record, references);
    }
    let is_covered = |key: &str| {
        let (id, name) = key.rsplit_once('/').unwrap_or_default();
        is_dns_subdomain(name)
            && references.binary_search_by(|it| (*it.id).cmp(id)).is_ok_and(|at| references[at].covers(name))
    };
    let left = record.left.iter().filter(|(key, _)| is_covered(key)).take(MAX_LEFT);
    trimmed.left = left.map(|(key, moment)| (key.clone(), *moment)).collect::<BTreeMap<_, _>>().into();
    trimmed
}

/// Returns the record's entries by name that none of these references has.
pub fn dropped_entries(record: &Record, references: &[Reference]) -> NameMap<Entry> {
    let is_dropped = |id: &Name| id.len() <= MAX_ID_BYTES && references.binary_search_by(|it| it.id.cmp(id)).is_err();
    let entries = record.refs.iter().chain(record.earlier.iter());
    let dropped = entries.filter(|(id, entry)| is_dropped(id) && entry.members.is_empty()).take(MAX_EARLIER);
    dropped.map(|(id, entry)| (id.clone(), entry.clone())).collect::<BTreeMap<_, _>>().into()
}

/// Returns `None` for an entry with too many members. Nothing says which of them are real, so it is adopted again.
fn trim_entry(entry: &Entry, reference: &Reference) -> Option<Entry> {
    let keys = entry.keys.clone().filter(|keys| keys.names.len() <= MAX_LISTED_KEYS && keys.of.len() <= KEY_ID_BYTES);
    if reference.name().is_some() {
        return Some(Entry { since: entry.since, seen: entry.seen, mounted: entry.mounted, keys, ..Entry::default() });
    }
    let mut members = entry.members.clone();
    members.retain(|name, _| is_dns_subdomain(name) && reference.covers(name));
    (members.len() <= MAX_MEMBERS).then_some(Entry { since: entry.since, members, keys, ..Entry::default() })
}

fn is_plausible(delivery: &DeliveredChange) -> bool {
    let is_label = |cause: &String| cause.len() <= MAX_CAUSE_BYTES && cause.bytes().all(|byte| byte.is_ascii_graphic());
    let has_forged_failure = matches!(delivery.verdict(), Some(Verdict::Failed(it)) if !it.cause.is_plausible());
    let DeliveredChange { by, after, places, .. } = delivery;
    by.len().max(after.len()) <= MAX_CAUSES
        && delivery.suspects().all(is_label)
        && places.len() <= MAX_SOURCES
        && !has_forged_failure
}
