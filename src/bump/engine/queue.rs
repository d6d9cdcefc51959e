//! When to serve each dependent. A key is in the queue at most once, or claimed by one worker.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::bump::model::dependent::DependentKey;

/// In order of precedence, so that adopting a whole cluster delays no bump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// What must be done before a bump can be.
    BeforeBump,
    Bump,
    Record,
}

/// The right to write to one dependent, until it is released.
#[derive(Clone, Debug)]
pub struct Job {
    pub key: DependentKey,
    pub lane: Lane,
}

pub struct Queue {
    places: BTreeMap<DependentKey, (Lane, Instant)>,
    /// By lane and rule.
    lines: BTreeMap<(Lane, usize), BTreeSet<(Instant, DependentKey)>>,
    /// By rule.
    paces: Vec<Pace>,
    claimed: BTreeSet<DependentKey>,
}

struct Pace {
    gap: Duration,
    next: Option<Instant>,
}

impl Queue {
    /// Takes each rule's bumps per minute, where 0 is unlimited.
    pub fn new(per_minute: impl Iterator<Item = u32>) -> Self {
        let pace = |rate| Pace { gap: Duration::from_mins(1).checked_div(rate).unwrap_or_default(), next: None };
        Self {
            places: BTreeMap::new(),
            lines: BTreeMap::new(),
            paces: per_minute.map(pace).collect(),
            claimed: BTreeSet::new(),
        }
    }

    /// Moves a key, or with `None` removes it. A claimed key stays out until it is released.
    pub fn place(&mut self, key: &DependentKey, place: Option<(Lane, Instant)>) {
        if let Some((lane, due)) = self.places.remove(key) {
            self.line(lane, key).remove(&(due, key.clone()));
        }
        if let Some((lane, due)) = place.filter(|_| !self.claimed.contains(key)) {
            self.places.insert(key.clone(), (lane, due));
            self.line(lane, key).insert((due, key.clone()));
        }
    }

    fn line(&mut self, lane: Lane, key: &DependentKey) -> &mut BTreeSet<(Instant, DependentKey)> {
        self.lines.entry((lane, key.target.rule)).or_default()
    }

    /// The first of each line, and when it may go.
    fn heads(&self) -> impl Iterator<Item = (Lane, Instant, &DependentKey)> {
        self.lines.iter().filter_map(|(&(lane, rule), line)| {
            let (due, key) = line.first()?;
            let paced = self.paces[rule].next.filter(|_| lane == Lane::Bump);
            Some((lane, paced.map_or(*due, |paced| paced.max(*due)), key))
        })
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.heads().map(|(_, due, _)| due).min()
    }

    pub fn claim(&mut self, now: Instant) -> Option<Job> {
        let (lane, _, key) = self.heads().filter(|(_, due, _)| *due <= now).min()?;
        let key = key.clone();
        self.place(&key, None);
        self.claimed.insert(key.clone());
        if lane == Lane::Bump {
            self.charge(key.target.rule, now);
        }
        Some(Job { key, lane })
    }

    /// Counts a bump against its rule's pace. Returns the gap before the next.
    pub fn charge(&mut self, rule: usize, now: Instant) -> Duration {
        let pace = &mut self.paces[rule];
        pace.next = (!pace.gap.is_zero()).then(|| now + pace.gap);
        pace.gap
    }

    pub fn release(&mut self, key: &DependentKey) {
        self.claimed.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bump::model::watch_plan::Target;

    const SECOND: Duration = Duration::from_secs(1);

    fn key(rule: usize, name: &str) -> DependentKey {
        DependentKey { target: Target { rule, kind: 0 }, namespace: "ns".into(), name: name.into() }
    }

    fn drain(queue: &mut Queue, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| queue.claim(now)).map(|job| job.key.name.to_string()).collect()
    }

    #[test]
    fn a_key_has_one_place_and_none_while_it_is_claimed() {
        let (mut queue, now, a) = (Queue::new([0].into_iter()), Instant::now(), key(0, "a"));
        queue.place(&a, Some((Lane::Record, now)));
        queue.place(&a, Some((Lane::Bump, now + SECOND)));
        assert_eq!(drain(&mut queue, now), [""; 0]);
        assert_eq!(drain(&mut queue, now + SECOND), ["a"]);
        queue.place(&a, Some((Lane::Bump, now)));
        assert_eq!(queue.next_due(), None);
    }

    #[test]
    fn a_bump_overtakes_adoptions() {
        let (mut queue, now) = (Queue::new([0].into_iter()), Instant::now());
        queue.place(&key(0, "adopt"), Some((Lane::Record, now)));
        queue.place(&key(0, "bump"), Some((Lane::Bump, now + SECOND)));
        assert_eq!(drain(&mut queue, now + SECOND), ["bump", "adopt"]);
    }

    #[test]
    fn pacing_slows_only_the_bumps_of_its_rule() {
        let (mut queue, now) = (Queue::new([60, 0].into_iter()), Instant::now());
        for (rule, name, lane) in
            [(0, "a", Lane::Bump), (0, "b", Lane::Bump), (0, "c", Lane::Record), (1, "d", Lane::Bump)]
        {
            queue.place(&key(rule, name), Some((lane, now)));
        }
        assert_eq!(drain(&mut queue, now), ["a", "d", "c"]);
        assert_eq!(queue.next_due(), Some(now + SECOND));
        assert_eq!(drain(&mut queue, now + SECOND), ["b"]);
    }
}
