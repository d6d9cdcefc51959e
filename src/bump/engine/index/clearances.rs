//! Under a rule with `rollout`, a bump waits until each of its changes has a clearance. The index only keeps those, for
//! the gate to read. Whoever gives them decides.

use std::time::Instant;

use super::{Index, tracked::Cleared};
use crate::bump::{
    engine::decide::FindingId,
    model::{dependent::DependentKey, hold::Clearance},
};

/// For some dependents, the clearances of some of their changes. `None` withdraws one.
pub type Clearances = Vec<(DependentKey, Vec<(FindingId, Option<Cleared>)>)>;

impl Index {
    pub(in crate::bump::engine) fn set_clearances(&mut self, clearances: Clearances, now: Instant) {
        for (key, changes) in clearances {
            let Some(tracked) = self.dependents.get_mut(&key) else { continue };
            let mut halt_differs = false;
            for (finding, cleared) in changes {
                let earlier = match cleared {
                    Some(cleared) => tracked.clearances.insert(finding, cleared),
                    None => tracked.clearances.remove(&finding),
                };
                let is_halted = |cleared: Option<Cleared>| cleared.is_some_and(|it| it.clearance == Clearance::Halted);
                halt_differs |= is_halted(earlier) != is_halted(cleared);
            }
            self.reschedule(&key, now);
            // A halt of one change holds back the dependent's other changes too.
            if halt_differs {
                self.emit_change(&key);
            }
        }
    }

    /// Withdraws every clearance, as what it rested on may no longer hold.
    pub(in crate::bump::engine) fn withdraw_clearances(&mut self, now: Instant) {
        let waiting = self.dependents.iter_mut().filter(|(_, it)| it.dependent.needs_clearance && it.pending.is_some());
        let keys: Vec<_> = waiting
            .map(|(key, tracked)| {
                tracked.clearances.clear();
                key.clone()
            })
            .collect();
        for key in keys {
            self.emit_change(&key);
            self.reschedule(&key, now);
        }
    }
}
