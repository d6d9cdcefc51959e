//! The queue of dependents that need a request. A dependent is in it at most once, and not at all while it is claimed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::gate::Pace;
use crate::bump::model::dependent::DependentKey;

/// What a dependent is queued for. Earlier lanes are served first, so that adopting a whole cluster delays no bump.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// A live read, or a write of the record, has to come before a bump.
    BeforeBump,
    Bump,
    /// The record has to be written, and no bump waits for that.
    RecordOnly,
}

/// A dependent that has been claimed from the queue. Until it is released, only the job's holder writes to it.
#[derive(Clone, Debug)]
pub struct Job {
    pub key: DependentKey,
    pub lane: Lane,
}

pub struct Queue {
    /// The lane of each queued dependent, and when it is due.
    entries: BTreeMap<DependentKey, (Lane, Instant)>,
    /// For each lane and rule, the same dependents in the order in which they are due.
    lines: BTreeMap<(Lane, usize), BTreeSet<(Instant, DependentKey)>>,
    /// The pace of each rule.
    paces: Vec<Pace>,
    claimed: BTreeSet<DependentKey>,
}

impl Queue {
    /// Takes the `perMinute` of each rule.
    pub fn new(per_minute: impl Iterator<Item = u32>) -> Self {
        Self {
            entries: BTreeMap::new(),
            lines: BTreeMap::new(),
            paces: per_minute.map(Pace::per_minute).collect(),
            claimed: BTreeSet::new(),
        }
    }

    /// Queues or moves a dependent, or with `None` takes it out. A claimed dependent stays out until it is released.
    pub fn schedule(&mut self, key: &DependentKey, entry: Option<(Lane, Instant)>) {
        if let Some((lane, due)) = self.entries.remove(key) {
            self.line(lane, key).remove(&(due, key.clone()));
        }
        if let Some((lane, due)) = entry.filter(|_| !self.claimed.contains(key)) {
            self.entries.insert(key.clone(), (lane, due));
            self.line(lane, key).insert((due, key.clone()));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.heads().map(|(_, due, _)| due).min()
    }

    /// Takes out the most urgent of the dependents that are due.
    pub fn claim(&mut self, now: Instant) -> Option<Job> {
        let (lane, _, key) = self.heads().filter(|(_, due, _)| *due <= now).min()?;
        let key = key.clone();
        self.schedule(&key, None);
        self.claimed.insert(key.clone());
        if lane == Lane::Bump {
            self.count_bump(&key, now);
        }
        Some(Job { key, lane })
    }

    pub fn release(&mut self, key: &DependentKey) {
        self.claimed.remove(key);
    }

    /// The pace of this dependent's rule.
    pub fn pace(&self, key: &DependentKey) -> Pace {
        self.paces[key.target.rule]
    }

    /// Counts a bump of this dependent against its rule's pace.
    pub fn count_bump(&mut self, key: &DependentKey, now: Instant) {
        self.paces[key.target.rule].count_bump(now);
    }

    fn line(&mut self, lane: Lane, key: &DependentKey) -> &mut BTreeSet<(Instant, DependentKey)> {
        self.lines.entry((lane, key.target.rule)).or_default()
    }

    /// The first dependent of each line, and when it may go. The pace moves with every bump, so it is applied here
    /// instead of being written into each entry.
    fn heads(&self) -> impl Iterator<Item = (Lane, Instant, &DependentKey)> {
        self.lines.iter().filter_map(|(&(lane, _), line)| {
            let (due, key) = line.first()?;
            let due = if lane == Lane::Bump { self.pace(key).earliest(*due) } else { *due };
            Some((lane, due, key))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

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
        queue.schedule(&a, Some((Lane::RecordOnly, now)));
        queue.schedule(&a, Some((Lane::Bump, now + SECOND)));
        assert_eq!(drain(&mut queue, now), [""; 0]);
        assert_eq!(drain(&mut queue, now + SECOND), ["a"]);
        queue.schedule(&a, Some((Lane::Bump, now)));
        assert_eq!(queue.next_due(), None);
    }

    #[test]
    fn a_bump_overtakes_adoptions() {
        let (mut queue, now) = (Queue::new([0].into_iter()), Instant::now());
        queue.schedule(&key(0, "adopt"), Some((Lane::RecordOnly, now)));
        queue.schedule(&key(0, "bump"), Some((Lane::Bump, now + SECOND)));
        assert_eq!(drain(&mut queue, now + SECOND), ["bump", "adopt"]);
    }

    #[test]
    fn pacing_slows_only_the_bumps_of_its_rule() {
        let (mut queue, now) = (Queue::new([60, 0].into_iter()), Instant::now());
        for (rule, name, lane) in
            [(0, "a", Lane::Bump), (0, "b", Lane::Bump), (0, "c", Lane::RecordOnly), (1, "d", Lane::Bump)]
        {
            queue.schedule(&key(rule, name), Some((lane, now)));
        }
        assert_eq!(drain(&mut queue, now), ["a", "d", "c"]);
        assert_eq!(queue.next_due(), Some(now + SECOND));
        assert_eq!(drain(&mut queue, now + SECOND), ["b"]);
    }
}
