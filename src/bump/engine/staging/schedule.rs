//! Says which rollout is planned next.
//!
//! A plan looks at every dependent, so it is followed by a pause for each. The work for a whole rollout then grows only
//! in proportion to its dependents, and the rollouts of one namespace leave time for those of the others.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use crate::{
    base::object::Name,
    bump::{engine::clock::Timers, model::place::RolloutId},
};

/// The pause for each dependent, before the same rollout is planned again.
const OWN_PAUSE: Duration = Duration::from_micros(200);
/// The same before any other rollout of its namespace is planned.
const SHARED_PAUSE: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct Schedule {
    timers: Timers<Timer>,
    /// For each namespace that is pausing, the rollouts that have fallen due meanwhile.
    lines: BTreeMap<Name, VecDeque<RolloutId>>,
    in_line: BTreeSet<RolloutId>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Due(RolloutId),
    PauseEnds(Name),
}

impl Schedule {
    pub fn next(&self) -> Option<Instant> {
        self.timers.next()
    }

    /// Has a rollout planned at this time or earlier.
    pub fn request(&mut self, id: RolloutId, time: Instant) {
        if !self.in_line.contains(&id) {
            self.timers.set_no_later(Timer::Due(id), time);
        }
    }

    /// Handles one timer. Returns the rollout that is to be planned now, if that has made one due.
    pub fn pop(&mut self, namespace_of: impl Fn(RolloutId) -> Option<Name>, now: Instant) -> Option<RolloutId> {
        match self.timers.pop_due(now)? {
            Timer::Due(id) => {
                let Some(line) = self.lines.get_mut(&namespace_of(id)?) else { return Some(id) };
                line.extend(self.in_line.insert(id).then_some(id));
                None
            }
            Timer::PauseEnds(namespace) => {
                let Some(id) = self.lines.get_mut(&namespace)?.pop_front() else {
                    self.lines.remove(&namespace);
                    return None;
                };
                self.in_line.remove(&id);
                self.timers.set(Timer::PauseEnds(namespace), Some(now));
                Some(id)
            }
        }
    }

    /// Notes a plan of this many dependents. Returns when the same rollout may be planned again.
    pub fn pause(&mut self, namespace: &Name, dependents: usize, now: Instant) -> Instant {
        let after = |pause: Duration| now + pause.saturating_mul(dependents.try_into().unwrap_or(u32::MAX));
        self.lines.entry(namespace.clone()).or_default();
        self.timers.set(Timer::PauseEnds(namespace.clone()), Some(after(SHARED_PAUSE)));
        after(OWN_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::digest::Digest;

    #[test]
    fn a_namespace_with_many_rollouts_delays_no_other() {
        let (mut schedule, start, id) = (Schedule::default(), Instant::now(), |n: u8| RolloutId(Digest::of([[n]])));
        let namespace_of = |it| Name::from(if it == id(0) { "quiet" } else { "busy" });
        (1..=3).for_each(|n| schedule.request(id(n), start));
        schedule.request(id(0), start + Duration::from_millis(1));

        let mut plans = Vec::new();
        while let Some(now) = schedule.next() {
            if let Some(due) = schedule.pop(|it| Some(namespace_of(it)), now) {
                schedule.pause(&namespace_of(due), 100, now);
                plans.push(format!("{} at {}", namespace_of(due), (now - start).as_millis()));
            }
        }
        assert_eq!(plans, ["busy at 0", "quiet at 1", "busy at 10", "busy at 20"]);
    }
}
