//! The verdict on a history. It is a pure function, and knows nothing of how bumper works.

mod tests;

use std::time::{Duration, Instant};

use super::history::{Cast, Id, Reference, Version};
use crate::support::Value;

/// Two clusters share no revisions, so the observer's clock orders their events. One watch may lag by this much.
const SKEW: Duration = Duration::from_secs(5);

/// What one change obliges bumper to do to one dependent or copy.
pub struct Debt {
    pub creditor: Id,
    pub change: Version,
    pub paid: Option<Instant>,
}

#[derive(Default)]
pub struct Verdict {
    pub debts: Vec<Debt>,
    pub bumps: usize,
    pub deletions: usize,
    pub needless: Vec<Version>,
    /// Also any write to a foreign object.
    pub wrong_deletions: Vec<Version>,
}

/// Judges the groups. The versions of each object must be in order, but those of different objects need not be.
pub fn judge<'a>(groups: impl IntoIterator<Item = (&'a Cast, &'a [Version])>) -> Verdict {
    let mut verdict = Verdict::default();
    for (cast, history) in groups {
        let versions = |id: &Id| history.iter().filter(|version| version.id == *id).collect::<Vec<_>>();
        for (dependent, references) in &cast.dependents {
            let changes = references.iter().flat_map(|reference| changes(reference, &versions(&reference.0)));
            verdict.dependent(changes.collect(), &versions(dependent));
        }
        for copy in &cast.copies {
            verdict.copy(copy, &versions(&cast.sources[0]), &versions(copy));
        }
        let own = cast.sources.iter().chain(cast.dependents.iter().map(|(id, _)| id)).flat_map(versions);
        verdict.wrong_deletions.extend(own.filter(|version| version.deleted && !version.doomed).cloned());
        verdict.wrong_deletions.extend(cast.foreign.iter().flat_map(|id| versions(id).into_iter().skip(1)).cloned());
    }
    verdict
}

/// The versions in which the content that a reference covers differs from the last. A deletion is none of them.
fn changes<'a>((_, key): &Reference, source: &[&'a Version]) -> Vec<&'a Version> {
    let mut changes: Vec<_> = source.iter().copied().filter(|version| !version.deleted).collect();
    changes.dedup_by_key(|version| key.map_or(&version.data, |key| &version.data[key]));
    changes
}

/// What a copy of this source should hold, if it should exist.
fn wanted(source: &Version) -> Option<&Value> {
    (source.shared && !source.deleted).then_some(&source.data)
}

fn held(copy: &Version) -> Option<&Value> {
    (!copy.deleted).then_some(&copy.data)
}

fn may_follow(effect: &Version, cause: &Version) -> bool {
    if effect.id.cluster == cause.id.cluster { effect.revision > cause.revision } else { effect.at + SKEW > cause.at }
}

impl Verdict {
    pub fn missed(&self) -> impl Iterator<Item = &Debt> {
        self.debts.iter().filter(|debt| debt.paid.is_none())
    }

    /// Each change needs a later bump, which several may share. Each bump needs an earlier change of its own.
    fn dependent(&mut self, mut changes: Vec<&Version>, versions: &[&Version]) {
        let Some(created) = versions.first() else { return };
        changes.retain(|change| may_follow(change, created));
        let bumps: Vec<_> = versions.windows(2).filter(|pair| pair[0].counter != pair[1].counter).collect();
        let mut justified = 0;
        for pair in &bumps {
            let earlier = changes.iter().filter(|change| may_follow(pair[1], change)).count();
            if justified < earlier && pair[1].counter == pair[0].counter + 1 {
                justified += 1;
            } else {
                self.needless.push(pair[1].clone());
            }
        }
        self.bumps += bumps.len();
        for change in changes {
            let paid = bumps.iter().find(|pair| may_follow(pair[1], change)).map(|pair| pair[1].at);
            self.debts.push(Debt { creditor: created.id.clone(), change: change.clone(), paid });
        }
    }

    /// A copy must pass through the states of its source and end in the last. Any other deletion is wrong.
    fn copy(&mut self, id: &Id, source: &[&Version], copy: &[&Version]) {
        let mut states = source.to_vec();
        states.dedup_by_key(|version| wanted(version));
        let mut matched: Vec<usize> = Vec::new();
        for (n, state) in states.iter().enumerate() {
            let next = matched.last().map_or(0, |index| index + 1);
            let found = (next..copy.len()).find(|i| held(copy[*i]) == wanted(state) && may_follow(copy[*i], state));
            matched.extend(found);
            let undone = n + 1 == states.len() && copy.last().is_some_and(|last| held(last) != wanted(state));
            let paid = found.filter(|_| !undone).map(|index| copy[index].at);
            self.debts.push(Debt { creditor: id.clone(), change: (*state).clone(), paid });
        }
        for (index, version) in copy.iter().enumerate().filter(|(_, version)| version.deleted) {
            self.deletions += 1;
            if !matched.contains(&index) {
                self.wrong_deletions.push((*version).clone());
            }
        }
    }

    /// How long after `from` bumper paid the last of the debts that arose `during` a fault and its aftermath.
    pub fn recovery(&self, during: &std::ops::Range<Instant>, from: Instant) -> Option<Duration> {
        let debts = self.debts.iter().filter(|debt| during.contains(&debt.change.at));
        debts.map(|debt| debt.paid.unwrap_or(during.end).saturating_duration_since(from)).max()
    }
}
