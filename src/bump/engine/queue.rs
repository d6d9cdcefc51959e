//! The queue of dependents that need a request. A dependent is in it at most once, and not at all while it is claimed.
//!
//! The dependents of one namespace, lane and rule form a *line*. When the first of a line is due, the line asks for a
//! [`Turn`]. The dispatcher gets a write permit for the turn's namespace, and only then claims a job. So a namespace
//! that has to wait for permits keeps its work in the queue, and stands in no other namespace's way.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::gate::Pace;
use crate::{
    base::{object::Name, table::Table},
    bump::model::dependent::DependentKey,
    rule::RuleId,
};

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

/// Says that a namespace has due work, and needs a write permit.
///
/// Its line asks for no other until this one is passed to [`Queue::claim`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub namespace: Name,
    lane: Lane,
    rule: RuleId,
}

pub struct Queue {
    /// The lane of each queued dependent, and when it is due.
    entries: BTreeMap<DependentKey, (Lane, Instant)>,
    /// Each line, under the turn that it asks for.
    lines: BTreeMap<Turn, Line>,
    /// For each lane and rule, the namespaces whose lines have yet to ask for a turn, in the order in which they will.
    upcoming: BTreeMap<(Lane, RuleId), BTreeSet<(Instant, Name)>>,
    /// The pace of each rule.
    paces: Table<RuleId, Pace>,
    claimed: BTreeSet<DependentKey>,
}

#[derive(Default)]
struct Line {
    dependents: BTreeSet<(Instant, DependentKey)>,
    has_asked: bool,
    /// When the line was last served. It then goes behind the lines that have waited since before that, so that
    /// namespaces also take turns at their rule's pace.
    served_at: Option<Instant>,
}

impl Line {
    /// When the line will ask for a turn.
    fn asks_at(&self) -> Option<Instant> {
        let (due, _) = self.dependents.first().filter(|_| !self.has_asked)?;
        Some(self.served_at.map_or(*due, |served_at| served_at.max(*due)))
    }
}

impl Turn {
    fn of(key: &DependentKey, lane: Lane) -> Self {
        Self { namespace: key.namespace.clone(), lane, rule: key.target.rule }
    }
}

impl Queue {
    /// Takes the `perMinute` of each rule.
    pub fn new(per_minute: impl Iterator<Item = u32>) -> Self {
        let (entries, lines, upcoming, claimed) = Default::default();
        Self { entries, lines, upcoming, paces: per_minute.map(Pace::per_minute).collect(), claimed }
    }

    /// Queues or moves a dependent, or with `None` takes it out. A claimed dependent stays out until it is released.
    pub fn schedule(&mut self, key: &DependentKey, entry: Option<(Lane, Instant)>) {
        let entry = entry.filter(|_| !self.claimed.contains(key));
        let old = match entry {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(key),
        };
        if old == entry {
            return;
        }
        if let Some((lane, due)) = old {
            self.update_line(&Turn::of(key, lane), |line| _ = line.dependents.remove(&(due, key.clone())));
        }
        if let Some((lane, due)) = entry {
            self.update_line(&Turn::of(key, lane), |line| _ = line.dependents.insert((due, key.clone())));
        }
    }

    /// When a line will next ask for a turn.
    pub fn next_due(&self) -> Option<Instant> {
        self.first_upcoming().map(|(_, due, ..)| due).min()
    }

    /// Returns the turn of the most urgent line that is due.
    pub fn next_turn(&mut self, now: Instant) -> Option<Turn> {
        let (lane, _, rule, namespace) = self.first_upcoming().filter(|(_, due, ..)| *due <= now).min()?;
        let turn = Turn { namespace: namespace.clone(), lane, rule };
        self.update_line(&turn, |line| line.has_asked = true);
        Some(turn)
    }

    /// Takes out the most urgent dependent that is due in the turn's namespace. It may be from another of the
    /// namespace's lines, and by now there may be none.
    pub fn claim(&mut self, turn: &Turn, now: Instant) -> Option<Job> {
        self.update_line(turn, |line| line.has_asked = false);
        let first_line = Turn { namespace: turn.namespace.clone(), lane: Lane::BeforeBump, rule: RuleId::default() };
        let lines = self.lines.range(first_line..).take_while(|(other, _)| other.namespace == turn.namespace);
        let candidates = lines.filter_map(|(Turn { lane, rule, .. }, line)| {
            let (due, key) = line.dependents.first()?;
            Some((*lane, self.paced(*lane, *rule, *due), key))
        });
        let (lane, _, key) = candidates.filter(|(_, due, _)| *due <= now).min()?;
        let key = key.clone();

        self.update_line(&Turn::of(&key, lane), |line| line.served_at = Some(now));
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

    /// Changes a line, and keeps its place in `upcoming` true.
    fn update_line(&mut self, turn: &Turn, change: impl FnOnce(&mut Line)) {
        let line = self.lines.entry(turn.clone()).or_default();
        let upcoming = self.upcoming.entry((turn.lane, turn.rule)).or_default();
        let place = |line: &Line| line.asks_at().map(|asks_at| (asks_at, turn.namespace.clone()));
        if let Some(old_place) = place(line) {
            upcoming.remove(&old_place);
        }
        change(line);
        upcoming.extend(place(line));
        if line.dependents.is_empty() && !line.has_asked {
            self.lines.remove(turn);
        }
    }

    /// For each lane and rule, when its next line may ask for a turn, and that line's namespace.
    fn first_upcoming(&self) -> impl Iterator<Item = (Lane, Instant, RuleId, &Name)> {
        self.upcoming.iter().filter_map(|(&(lane, rule), namespaces)| {
            let (asks_at, namespace) = namespaces.first()?;
            Some((lane, self.paced(lane, rule, *asks_at), rule, namespace))
        })
    }

    /// The pace moves with every bump, so it is applied here instead of being written into each entry.
    fn paced(&self, lane: Lane, rule: RuleId, due: Instant) -> Instant {
        if lane == Lane::Bump { self.paces[rule].earliest(due) } else { due }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{base::table::TableId, bump::model::watch_plan::Target};

    const SECOND: Duration = Duration::from_secs(1);

    fn key(rule: usize, name: &str) -> DependentKey {
        DependentKey { target: Target { rule: RuleId::at(rule), kind: 0 }, namespace: "ns".into(), name: name.into() }
    }

    fn drain(queue: &mut Queue, now: Instant) -> Vec<String> {
        let claim = || queue.next_turn(now).and_then(|turn| queue.claim(&turn, now));
        std::iter::from_fn(claim).map(|job| job.key.name.to_string()).collect()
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

    #[test]
    fn namespaces_take_turns_at_their_rules_pace() {
        let (mut queue, now) = (Queue::new([60].into_iter()), Instant::now());
        for name in ["a", "b", "c"] {
            queue.schedule(&key(0, name), Some((Lane::Bump, now)));
        }
        let late = DependentKey { namespace: "other".into(), ..key(0, "late") };
        queue.schedule(&late, Some((Lane::Bump, now + SECOND / 2)));
        let order: Vec<_> = (0..4).flat_map(|seconds| drain(&mut queue, now + SECOND * seconds)).collect();
        assert_eq!(order, ["a", "b", "late", "c"]);
    }

    #[test]
    fn a_namespace_that_waits_for_a_permit_stands_in_no_others_way() {
        let (mut queue, now) = (Queue::new([0].into_iter()), Instant::now());
        queue.schedule(&key(0, "a"), Some((Lane::Bump, now)));
        queue.schedule(&key(0, "b"), Some((Lane::Bump, now)));
        let waiting = queue.next_turn(now).unwrap();
        queue.schedule(&DependentKey { namespace: "other".into(), ..key(0, "c") }, Some((Lane::RecordOnly, now)));
        assert_eq!(drain(&mut queue, now), ["c"]);
        assert_eq!(&*queue.claim(&waiting, now).unwrap().key.name, "a");
        assert_eq!(drain(&mut queue, now), ["b"]);
    }
}
