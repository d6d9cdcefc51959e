//! Says which objects are an owner's copies, and of what, so that a source and its copies can share one staged rollout.
//!
//! A mark alone makes no link, as anyone can forge one. The policy must ask for the copy, or have asked for it before.

use std::collections::BTreeMap;

use super::{
    observed::Observed,
    plan::{CopyState, CopyStatus},
};
use crate::copy::model::{
    cached::NamespacedName,
    policy::{Phase, Policy},
};

/// The source of each copy.
pub type Links = BTreeMap<NamespacedName, NamespacedName>;

/// Returns the links of the copies that exist or are about to be written, or `None` while they cannot be known.
///
/// A copy that is no longer desired keeps its `earlier` link until it is gone, which a suspended Mirror puts off.
pub fn links(policy: &Policy, observed: &Observed<'_>, planned: &[CopyStatus], earlier: &Links) -> Option<Links> {
    let views = [&observed.sources, &observed.copies, &observed.namespaces, &observed.local_namespaces];
    if !views.iter().all(|view| view.is_current()) {
        return None;
    }
    let exists = |id: &NamespacedName, source: &NamespacedName| {
        let copy = observed.copies.store(&id.namespace).and_then(|store| store.get(id));
        let mark = copy.filter(|copy| !policy.is_detached(copy)).and_then(|copy| copy.mark_of(&policy.owner.uid));
        mark.is_some_and(|mark| mark.provenance.source == *source)
    };
    let will_be_written = |copy: &CopyStatus| copy.state == CopyState::Pending && policy.phase == Phase::Active;
    let desired = planned.iter().filter(|copy| copy.source_version.is_some());
    let linked = desired.filter(|copy| will_be_written(copy) || exists(&copy.id, &copy.source));
    let kept = earlier.iter().filter(|(id, source)| exists(id, source));
    let links = kept.chain(linked.map(|copy| (&copy.id, &copy.source)));
    Some(links.map(|(id, source)| (id.clone(), source.clone())).collect())
}
