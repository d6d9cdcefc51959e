//! Decides which namespace may send the next write. This is the bookkeeping behind `WritePermits`, and does no waiting.
//!
//! Namespaces take turns. One alone may have `limit` writes in flight, and so may all healthy namespaces together.
//!
//! A namespace is *slow* while one of its writes is overdue, as when an admission webhook hangs. Its writes then stop
//! counting against the healthy namespaces' limit, so those go on at full speed. The slow namespaces share a second
//! `limit` among themselves.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use crate::base::object::Name;

/// A write is overdue once it has been in flight for this long.
pub const OVERDUE: Duration = Duration::from_millis(250);
/// After a write that took this long, its namespace stays slow until a write is faster. Otherwise it would take the
/// healthy namespaces' permits again each time that its writes time out.
const STALLED: Duration = Duration::from_secs(2);
/// A namespace that has had no write in flight for this long starts afresh.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(1);
/// If the API server itself is slow, one namespace after another turns slow. The writes in flight then still stay below
/// this multiple of the limit.
const OVERCOMMIT: usize = 4;

/// `W` is whatever stands for a waiting write.
pub struct Turns<W> {
    limit: usize,
    /// The writes that wait in each namespace, oldest first.
    waiting: BTreeMap<Name, VecDeque<W>>,
    /// The namespaces that have a waiting write, in the order of their turns.
    order: VecDeque<Name>,
    /// For each namespace, when each of its writes in flight began, oldest first.
    in_flight: BTreeMap<Name, Vec<Instant>>,
    /// The namespaces whose last write stalled, and when it ended.
    stalled: BTreeMap<Name, Instant>,
    /// When a write last had to wait because healthy namespaces had all the permits.
    saturated_at: Option<Instant>,
}

/// The number of writes in flight.
#[derive(Clone, Copy, Default)]
struct Load {
    healthy: usize,
    slow: usize,
}

impl<W> Turns<W> {
    pub fn new(limit: usize) -> Self {
        let (waiting, order, in_flight, stalled) = Default::default();
        Self { limit, waiting, order, in_flight, stalled, saturated_at: None }
    }

    pub fn enqueue(&mut self, namespace: &Name, write: W) {
        let waiting = self.waiting.entry(namespace.clone()).or_default();
        if waiting.is_empty() {
            self.order.push_back(namespace.clone());
        }
        waiting.push_back(write);
    }

    /// Returns the next write that may begin, and counts it as in flight from `now`.
    pub fn begin_next(&mut self, now: Instant) -> Option<(Name, W)> {
        let load = self.load(now);
        if load.healthy >= self.limit && self.has_waiting() {
            self.saturated_at = Some(now);
            // In a large fan-out this is the usual answer, and it saves a look at every waiting namespace.
            if load.slow == 0 && self.stalled.is_empty() {
                return None;
            }
        }
        let position = self.order.iter().position(|namespace| self.has_room(namespace, load, now))?;
        let namespace = self.order.remove(position)?;
        let waiting = self.waiting.get_mut(&namespace)?;
        let write = waiting.pop_front()?;
        if waiting.is_empty() {
            self.waiting.remove(&namespace);
        } else {
            self.order.push_back(namespace.clone());
        }
        self.in_flight.entry(namespace.clone()).or_default().push(now);
        Some((namespace, write))
    }

    /// Ends the write that began at `began`.
    pub fn end(&mut self, namespace: &Name, began: Instant, now: Instant) {
        let Some(writes) = self.in_flight.get_mut(namespace) else { return };
        if let Some(position) = writes.iter().position(|other| *other == began) {
            writes.remove(position);
        }
        if writes.is_empty() {
            self.in_flight.remove(namespace);
        }
        self.stalled.retain(|stalled, ended| stalled != namespace && now < *ended + FORGOTTEN_AFTER);
        if now >= began + STALLED {
            self.stalled.insert(namespace.clone(), now);
        }
    }

    /// Drops every waiting write.
    pub fn clear_waiting(&mut self) {
        self.waiting.clear();
        self.order.clear();
    }

    pub fn has_waiting(&self) -> bool {
        !self.order.is_empty()
    }

    pub fn has_writes_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Whether writes have just had to wait, because healthy namespaces had all the permits.
    pub fn is_saturated(&self, now: Instant) -> bool {
        self.saturated_at.is_some_and(|saturated_at| now < saturated_at + OVERDUE)
    }

    fn has_room(&self, namespace: &Name, load: Load, now: Instant) -> bool {
        if !self.is_slow(namespace, now) {
            return load.healthy < self.limit && load.healthy + load.slow < self.limit * OVERCOMMIT;
        }
        // A slow namespace may have one write in flight beyond the limit, so that it can show that it has recovered.
        let is_only_write = !self.in_flight.contains_key(namespace);
        load.slow < self.limit || (is_only_write && load.slow < self.limit * 2)
    }

    fn is_slow(&self, namespace: &Name, now: Instant) -> bool {
        let oldest = self.in_flight.get(namespace).and_then(|writes| writes.first());
        oldest.is_some_and(|began| now >= *began + OVERDUE) || self.stalled.contains_key(namespace)
    }

    fn load(&self, now: Instant) -> Load {
        let mut load = Load::default();
        for (namespace, writes) in &self.in_flight {
            if self.is_slow(namespace, now) {
                load.slow += writes.len();
            } else {
                load.healthy += writes.len();
            }
        }
        load
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enqueue(turns: &mut Turns<()>, namespace: &str, count: usize) {
        (0..count).for_each(|_| turns.enqueue(&namespace.into(), ()));
    }

    /// The first letters of the namespaces whose writes begin.
    fn begin_all(turns: &mut Turns<()>, now: Instant) -> String {
        std::iter::from_fn(|| turns.begin_next(now)).map(|(namespace, ())| namespace[..1].to_owned()).collect()
    }

    #[test]
    fn namespaces_take_turns_and_one_alone_gets_every_permit() {
        let (mut turns, now) = (Turns::new(5), Instant::now());
        enqueue(&mut turns, "a", 100);
        enqueue(&mut turns, "b", 2);
        assert_eq!(begin_all(&mut turns, now), "ababa");

        let mut turns = Turns::new(5);
        enqueue(&mut turns, "a", 100);
        assert_eq!(begin_all(&mut turns, now), "aaaaa");
        assert_eq!(begin_all(&mut turns, now + STALLED), "");
    }

    #[test]
    fn a_namespace_that_hangs_keeps_the_others_waiting_only_until_it_is_overdue() {
        let (mut turns, start) = (Turns::new(3), Instant::now());
        enqueue(&mut turns, "hangs", 100);
        assert_eq!(begin_all(&mut turns, start), "hhh");
        enqueue(&mut turns, "other", 100);
        assert_eq!(begin_all(&mut turns, start), "");
        assert_eq!(begin_all(&mut turns, start + OVERDUE), "ooo");
    }

    #[test]
    fn a_namespace_whose_writes_timed_out_takes_no_healthy_permit_again() {
        let (mut turns, start) = (Turns::new(3), Instant::now());
        enqueue(&mut turns, "hangs", 100);
        begin_all(&mut turns, start);
        let timeout = start + Duration::from_secs(15);
        (0..3).for_each(|_| turns.end(&"hangs".into(), start, timeout));
        assert_eq!(begin_all(&mut turns, timeout), "hhh");
        assert!(!turns.is_saturated(timeout));
        enqueue(&mut turns, "other", 100);
        assert_eq!(begin_all(&mut turns, timeout), "ooo");
    }

    #[test]
    fn a_server_that_answers_nobody_gets_a_bounded_number_of_writes() {
        let (mut turns, start) = (Turns::new(3), Instant::now());
        (0..100).for_each(|namespace| enqueue(&mut turns, &namespace.to_string(), 10));
        let begun: usize = (0..100).map(|tick| begin_all(&mut turns, start + OVERDUE * tick).len()).sum();
        assert_eq!(begun, 3 * OVERCOMMIT);
    }
}
