//! Estimates the memory that a dependent makes bumper keep.
//!
//! The estimate does not depend on the allocator or the platform, so every replica counts alike.

use std::collections::BTreeMap;

use crate::{
    base::{digest::Digest, object::Name},
    bump::model::{dependent::Dependent, mount::MAX_NOTED_PODS, record::Record},
};

const DEPENDENT_BYTES: usize = 768;
/// This includes the reference's entry in the record, and its place in the lookup.
const REFERENCE_BYTES: usize = 320;
const NAME_BYTES: usize = 80;

/// Estimates the bytes for a dependent. `baseline` is its record as bumper would write it.
pub fn footprint(dependent: &Dependent, baseline: &Record) -> usize {
    let own_windows = dependent.windows.as_ref().filter(|_| dependent.has_own_windows);
    let mut bytes = DEPENDENT_BYTES + own_windows.map_or(0, |windows| windows.footprint());
    // The patterns of one kind share their exclusions.
    let mut exclusions = BTreeMap::new();
    for reference in &dependent.references {
        // The id holds the source's name, which is also kept on its own.
        bytes += REFERENCE_BYTES + 2 * reference.id.len();
        bytes += reference
            .keys
            .iter()
            .chain(&reference.mounted_keys)
            .map(|keys| size_of_val::<[Digest]>(keys))
            .sum::<usize>();
        exclusions.extend(reference.except.as_ref().map(|names| (reference.kind, names)));
    }
    bytes += exclusions.values().map(|names| name_bytes(names.iter())).sum::<usize>();
    let required_keys = dependent.pods.iter().flat_map(|pods| &pods.required_keys);
    bytes += name_bytes(required_keys.flat_map(|required| [&required.source, &required.key]));
    // A class is charged for all the pods that the record may come to note.
    bytes +=
        name_bytes(dependent.classes().iter()) + dependent.classes().len() * MAX_NOTED_PODS * 2 * size_of::<Digest>();
    let pinning = dependent.pinning.iter();
    bytes += pinning
        .map(|it| it.pins.text().map_or(0, str::len) + name_bytes(it.pinnable.iter().map(|(name, _)| name)))
        .sum::<usize>();
    // Each problem is also kept as having been reported.
    bytes += dependent.problems.iter().map(|problem| 2 * (NAME_BYTES + problem.note.len())).sum::<usize>();
    // The two records are one and the same, except until the next write.
    bytes + record_bytes(baseline).max(dependent.record.record().map_or(0, |stored| record_bytes(stored)))
}

fn record_bytes(record: &Record) -> usize {
    let members = record.refs.iter().flat_map(|(_, entry)| entry.members.keys());
    let members = members.chain(record.earlier.keys()).chain(record.left.keys());
    let way_back = record.last.iter().chain(&record.carried).filter_map(|last| last.way_back.as_ref());
    let members = members.chain(way_back.clone().flat_map(|it| it.sources.keys()));
    let members = members.chain(record.rolled_back.iter().flat_map(|it| it.sources.keys()));
    let classes = record.csi.iter().chain(way_back.clone().flat_map(|it| &it.csi)).flat_map(|it| it.classes.iter());
    let noted_pods = classes.map(|(_, noted)| (1 + noted.pods.len()) * NAME_BYTES).sum::<usize>();
    let earlier = way_back.map(|it| size_of_val(&*it.counters) + it.pins.text().map_or(0, str::len)).sum::<usize>();
    let causes = record.last.iter().chain(&record.carried).flat_map(|last| &last.by);
    let places = record.last.iter().chain(&record.carried).map(|last| size_of_val(&*last.places)).sum::<usize>();
    places + earlier + noted_pods + name_bytes(members) + causes.map(String::len).sum::<usize>()
}

fn name_bytes<'a>(names: impl Iterator<Item = &'a Name>) -> usize {
    names.map(|name| NAME_BYTES + name.len()).sum()
}
