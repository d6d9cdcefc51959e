//! Under a rule with `rollout`, a bump waits until it has a clearance. The index only keeps those, for the gate to read.
//! Whoever gives them decides.
//!
//! A bump restarts the pods whichever rule sends it. So it also waits for as long as the object is owed a change under
//! another rule, and has no clearance there.

use std::time::Instant;

use super::Index;
use crate::{
    base::{copy_link::SourceKey, failure::Failure},
    bump::model::{dependent::DependentKey, hold::Clearance, place::RolloutId},
    rule::RuleId,
};

/// What the staged rollouts say of one dependent's bump.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cleared {
    pub clearance: Clearance,
    /// The rollout that refuses the bump, if one does.
    pub by: Option<RolloutId>,
    /// Whether that rollout is in a namespace that the dependent's team may be unable to read.
    pub is_by_other_namespace: bool,
}

/// What came of planning one rollout.
pub struct Decisions {
    pub clearances: Vec<(Cleared, DependentKey)>,
    /// The dependents whose pods that rollout has begun to need, or with `false` needs no longer.
    pub soaking: Vec<(DependentKey, bool)>,
    /// This is set if the rule has `pin`.
    pub for_pins: Option<ForPins>,
}

pub struct ForPins {
    pub rule: RuleId,
    pub origin: SourceKey,
    pub is_halted: bool,
    /// The members that the change is to blame for, and whose last bump is therefore to be rolled back.
    pub failed: Vec<(DependentKey, Failure)>,
}

impl Index {
    pub(in crate::bump::engine) fn apply(
        &mut self,
        Decisions { clearances, soaking, for_pins }: Decisions,
        now: Instant,
    ) {
        for (cleared, key) in clearances {
            for key in self.keys_of_object(&key).collect::<Vec<_>>() {
                self.set_clearance(&key, cleared, now);
            }
        }
        for (key, begins) in soaking {
            let rollouts = self.soaking.remove(&key).unwrap_or(0);
            let rollouts = if begins { rollouts + 1 } else { rollouts.saturating_sub(1) };
            self.soaking.extend((rollouts > 0).then(|| (key.clone(), rollouts)));
            self.update_pod_reader(&key, now);
        }
        if let Some(ForPins { rule, origin, is_halted, failed }) = for_pins {
            self.freeze_pins(rule, &origin, is_halted, now);
            for (key, cause) in failed {
                self.note_failure(&key, cause, now);
            }
        }
    }

    /// Withdraws every clearance, as what it rested on may no longer hold.
    pub(in crate::bump::engine) fn withdraw_clearances(&mut self, now: Instant) {
        let waiting = self.dependents.iter().filter(|(_, it)| it.pending.is_some()).map(|(key, _)| key.clone());
        for key in waiting.collect::<Vec<_>>() {
            self.set_clearance(&key, Cleared::default(), now);
        }
    }

    /// Tells each rule's entry for one object what the others need. Returns the entries for which that is news.
    pub(super) fn share_clearances(&mut self, key: &DependentKey) -> Vec<DependentKey> {
        let keys: Vec<_> = self.keys_of_object(key).filter(|_| self.watch_plan.has_rivals(key.target)).collect();
        let of_all = keys.iter().filter_map(|key| self.dependents.get(key)?.own_clearance()).max();
        let is_news = |key: &DependentKey| {
            self.dependents.get_mut(key).is_some_and(|it| std::mem::replace(&mut it.shared_clearance, of_all) != of_all)
        };
        keys.into_iter().filter(is_news).collect()
    }

    /// The keys that one object would have under each rule for its kind.
    pub(super) fn keys_of_object<'a>(&'a self, key: &'a DependentKey) -> impl Iterator<Item = DependentKey> {
        self.watch_plan.targets_of_same_kind(key.target).map(|target| DependentKey { target, ..key.clone() })
    }

    fn set_clearance(&mut self, key: &DependentKey, cleared: Cleared, now: Instant) {
        let tracked = self.dependents.get_mut(key).filter(|it| it.dependent.needs_clearance && it.pending.is_some());
        let Some(tracked) = tracked else { return };
        tracked.cleared = cleared;
        if tracked.note_staged_hold() {
            self.reassess(key, now);
        } else {
            self.emit_change(key);
            self.reschedule(key, now);
        }
    }
}
