//! The patches that take a pod template back, and what a bump must note for them.
//!
//! They restore the earlier counters as well as the earlier pins. The template is then exactly the old one, so the pods
//! that still run with it stay.

use std::{collections::BTreeMap, num::NonZeroI64};

use super::{Patch, template_patch};
use crate::{
    base::failure::Failure,
    bump::{
        engine::decide::{Assessment, Facts, Finding},
        model::{
            outcome::Outcome,
            record::Record,
            rollback::{Earlier, RolledBack, WayBack},
        },
    },
};

impl Patch {
    /// Makes a patch that takes the last bump back. Its changes are then owed again, and are withheld.
    pub fn roll_back(facts: &Facts<'_>, assessment: &Assessment<'_>, way_back: &WayBack, cause: &Failure) -> Self {
        let (mut record, mut sources) = (Record::clone(&assessment.baseline), BTreeMap::new());
        for finding in &assessment.findings {
            let (key, entry) = (finding.key(), record.refs.get_mut(&finding.reference.id));
            if let Some((earlier, entry)) = way_back.sources.get(&key).zip(entry) {
                entry.set(finding.member(), earlier.seen);
                entry.mounted = earlier.mounted;
                sources.insert(key, finding.recorded);
            }
        }
        record.abandoned = NonZeroI64::new(record.count);
        record.csi.clone_from(&way_back.csi);
        record.rolled_back =
            Some(Box::new(RolledBack { count: record.count, cause: cause.clone(), sources: sources.into() }));
        if let Some(last) = &mut record.last {
            (last.rollout, last.way_back) = (None, None);
        }
        let body = template_patch(facts.rule, way_back.counters.iter().copied(), Some(&way_back.pins));
        Self {
            pins: Some(way_back.pins.clone()),
            is_rollback: true,
            ..Self::new(facts.rule, facts.dependent, body, record, Vec::new())
        }
    }
}

/// The way back from the last bump, if that has yet to be done. The pods of the template before it are then still there.
pub(super) fn open_way_back<'a>(facts: &Facts<'a>) -> Option<&'a WayBack> {
    facts.way_back().filter(|_| !facts.history.is_settled())
}

/// Whether the present pod template has failed with its content, and so is nothing to go back to.
pub(super) fn has_failed(facts: &Facts<'_>) -> bool {
    let outcome = facts.history.judge().map(|judge| judge.outcome);
    matches!(outcome, Some(Outcome::Failed(reason)) if reason.blames_change())
}

/// Whether these changes do nothing but return each source to what it held before.
pub(super) fn is_revert<'f>(way_back: &WayBack, changes: &[&'f Finding<'f>]) -> bool {
    let is_back = |it: &&Finding<'_>| {
        let earlier =
            way_back.sources.get(&it.key()).filter(|_| it.pin.is_some() && way_back.pins.get(&it.name).is_some());
        earlier.is_some_and(|earlier| earlier.mounted.or(earlier.seen.map(|seen| seen.digest)) == it.content())
    };
    changes.len() == way_back.sources.len() && changes.iter().all(is_back)
}

/// Describes the workload as it is before a bump that delivers these changes.
pub(super) fn way_back_from<'f>(facts: &Facts<'_>, record: &Record, changes: &[&'f Finding<'f>]) -> WayBack {
    let Facts { dependent, .. } = facts;
    let mut way_back = open_way_back(facts).cloned().unwrap_or_else(|| WayBack {
        counters: dependent.counters().collect(),
        pins: dependent.pins().cloned().unwrap_or_default(),
        sources: BTreeMap::new().into(),
        csi: record.csi.clone(),
    });
    for (finding, key) in changes.iter().map(|finding| (finding, finding.key())) {
        if let Some(entry) = record.refs.get(&finding.reference.id).filter(|_| !way_back.sources.contains_key(&key)) {
            way_back.sources.insert(key, Earlier { seen: entry.get(finding.member()), mounted: entry.mounted });
        }
    }
    way_back
}
