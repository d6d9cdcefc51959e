//! The bounded queue of the messages for one destination. It says which is tried when, and does no I/O.
//!
//! Halts go first, and the namespaces take turns. A message that has failed waits by itself, while the others go on.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    message::Message,
    send::{Failure, FailureKind},
};
use crate::{
    base::{digest::Digest, news::Topic},
    k8s::backoff::Backoff,
};

const CAPACITY: usize = 256;
const BACKOFF: Backoff = Backoff { initial: Duration::from_millis(500), max: Duration::from_mins(2) };
/// A message is tried for this long, and a halt for as long as it lasts.
const GIVE_UP_AFTER: Duration = Duration::from_mins(20);
/// A halt that was refused is tried again after this long, as someone may yet mend the URL.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_mins(1);
/// After an error, every message waits this long, so that a full queue does not flood a destination that is down.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);
/// The halts of this many namespaces can be in flight together, so that one that hangs holds up no other.
const MAX_URGENT_IN_FLIGHT: usize = 3;

pub struct Outbox {
    /// They are in the order of their turns.
    entries: Vec<Entry>,
    wants_recoveries: bool,
    /// The incidents that the destination has heard of, and whose end it has yet to hear of.
    heard: BTreeSet<Digest>,
    paused_until: Option<Instant>,
    /// How often the destination has asked for a pause since it last accepted a message.
    throttles: usize,
    /// Whether a task is sending its messages.
    pub is_served: bool,
}

struct Entry {
    message: Arc<Message>,
    first_tried: Option<Instant>,
    /// How many of its attempts have ended in an error or a timeout.
    errors: usize,
    not_before: Option<Instant>,
    /// Whether it is a halt that has not been refused.
    is_urgent: bool,
    is_in_flight: bool,
    /// Whether later news has made it untrue. It is then kept only until its attempt has ended.
    is_outdated: bool,
}

/// One attempt to send a message. Pass what comes of it to [`Outbox::end_attempt`].
pub struct Attempt {
    pub message: Arc<Message>,
    pub is_first: bool,
}

impl Outbox {
    pub fn new(wants_recoveries: bool) -> Self {
        let (entries, heard) = Default::default();
        Self { entries, wants_recoveries, heard, paused_until: None, throttles: 0, is_served: false }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Notes that the destination has had this message from an earlier leader.
    pub fn remember(&mut self, message: &Message) {
        self.heard.extend(message.incident.filter(|_| self.wants_recoveries));
    }

    /// Adds a message, and returns whether one had to be dropped.
    pub fn push(&mut self, message: Message) -> bool {
        // A halt and a recovery say how things stand, so later news replaces them. A failure has happened in any case.
        for earlier in self.entries.iter_mut().filter(|it| it.message.shares_incident_with(&message)) {
            earlier.is_outdated |= !earlier.message.is(Topic::Failed);
        }
        self.entries.push(Entry {
            is_urgent: message.is(Topic::Halted),
            message: Arc::new(message),
            first_tried: None,
            errors: 0,
            not_before: None,
            is_in_flight: false,
            is_outdated: false,
        });
        self.discard_needless();
        let dropped = (self.entries.len() > CAPACITY).then(|| self.position_to_drop()).flatten();
        dropped.inspect(|position| self.remove(*position)).is_some()
    }

    /// Hands out the next attempt, if one may begin now.
    pub fn begin_attempt(&mut self, now: Instant) -> Option<Attempt> {
        let position = self.position_to_try(now)?;
        let entry = &mut self.entries[position];
        let attempt = Attempt { message: entry.message.clone(), is_first: entry.first_tried.is_none() };
        entry.first_tried.get_or_insert(now);
        entry.is_in_flight = true;
        Some(attempt)
    }

    /// Takes in how an attempt has failed, if it has. Returns whether that was the last one that its message gets.
    pub fn end_attempt(&mut self, attempt: &Attempt, failure: Option<&Failure>, now: Instant) -> bool {
        let Some(position) = self.entries.iter().position(|it| Arc::ptr_eq(&it.message, &attempt.message)) else {
            return false;
        };
        let (message, failure) = (&attempt.message, failure.map(|failure| failure.kind));
        self.pause_after(failure, now);
        // A slow destination may well have passed the message on.
        if self.wants_recoveries && matches!(failure, None | Some(FailureKind::Timeout)) {
            self.heard.extend(message.incident);
        }

        let entry = &mut self.entries[position];
        let delay = failure.and_then(|failure| entry.delay_after(failure, now));
        entry.is_in_flight = false;
        entry.is_urgent &= !failure.is_some_and(FailureKind::is_refusal);
        match delay {
            Some(delay) => entry.not_before = Some(now + delay),
            None => self.remove(position),
        }
        // The namespace goes to the back. A throttle costs no turn, or it could hit the same namespace every time.
        if !matches!(failure, Some(FailureKind::Throttled { .. })) {
            self.entries.sort_by_key(|it| it.message.namespace == message.namespace);
        }
        self.discard_needless();
        failure.is_some() && delay.is_none()
    }

    /// When the next wait ends.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.entries.iter().filter_map(|it| it.not_before).chain(self.paused_until).filter(|time| *time > now).min()
    }

    /// Other messages go one at a time, and only while no urgent one is due or in flight. A destination that limits its
    /// rate would otherwise accept them in place of the halt.
    fn position_to_try(&self, now: Instant) -> Option<usize> {
        if self.paused_until > Some(now) {
            return None;
        }
        let in_flight: Vec<_> = self.entries.iter().filter(|it| it.is_in_flight).collect();
        let urgent: Vec<_> = in_flight.iter().filter(|it| it.is_urgent).map(|it| &it.message.namespace).collect();
        let is_due = |it: &Entry| !it.is_in_flight && it.not_before <= Some(now) && !self.waits_for_its_incident(it);
        let may_overtake = |it: &Entry| {
            it.is_urgent && urgent.len() < MAX_URGENT_IN_FLIGHT && !urgent.contains(&&it.message.namespace)
        };
        let first_urgent = self.entries.iter().position(|it| may_overtake(it) && is_due(it));
        first_urgent.or_else(|| self.entries.iter().position(|it| in_flight.is_empty() && is_due(it)))
    }

    /// The messages of one incident must not overtake each other, and its recovery comes last.
    fn waits_for_its_incident(&self, entry: &Entry) -> bool {
        let mut others = self.entries.iter().filter(|it| !Arc::ptr_eq(&it.message, &entry.message));
        let is_recovery = entry.message.is(Topic::Recovered);
        others.any(|it| it.message.shares_incident_with(&entry.message) && (it.is_in_flight || is_recovery))
    }

    fn pause_after(&mut self, failure: Option<FailureKind>, now: Instant) {
        let pause = match failure {
            None => return self.throttles = 0,
            Some(FailureKind::Refused | FailureKind::Gone) => return,
            Some(FailureKind::Error | FailureKind::Timeout) => PAUSE_AFTER_ERROR,
            Some(FailureKind::Throttled { retry_after }) => {
                self.throttles += 1;
                if retry_after.is_zero() { backoff(self.throttles) } else { retry_after.max(PAUSE_AFTER_ERROR) }
            }
        };
        self.paused_until = self.paused_until.max(Some(now + pause));
    }

    /// Discards what is outdated, and each recovery from something that the destination will never have heard of.
    fn discard_needless(&mut self) {
        self.entries.retain(|it| it.is_in_flight || !it.is_outdated);
        let is_recovery = |it: &Entry| it.message.is(Topic::Recovered);
        let unsent = self.entries.iter().filter(|it| !is_recovery(it)).filter_map(|it| it.message.incident);
        let may_be_heard: BTreeSet<_> = unsent.filter(|_| self.wants_recoveries).collect();
        let is_known = |incident| self.heard.contains(&incident) || may_be_heard.contains(&incident);
        self.entries.retain(|it| it.is_in_flight || !is_recovery(it) || it.message.incident.is_some_and(is_known));
    }

    /// Picks the oldest message of the namespace that has the most, so that a flood from one team costs no other team a
    /// message. A halt goes only if that namespace has nothing else.
    fn position_to_drop(&self) -> Option<usize> {
        let mut counts = BTreeMap::<_, usize>::new();
        for entry in &self.entries {
            *counts.entry(&entry.message.namespace).or_default() += 1;
        }
        let rank = |it: &Entry| (Reverse(counts.get(&it.message.namespace)), it.message.is(Topic::Halted));
        let waiting = self.entries.iter().enumerate().filter(|(_, it)| !it.is_in_flight);
        waiting.min_by_key(|(_, it)| rank(it)).map(|(position, _)| position)
    }

    fn remove(&mut self, position: usize) {
        let Entry { message, is_outdated, .. } = self.entries.remove(position);
        // A recovery closes its incident, sent or lost, unless new trouble has come since.
        if let Some(incident) = message.incident.filter(|_| message.is(Topic::Recovered) && !is_outdated) {
            self.heard.remove(&incident);
        }
    }
}

impl Entry {
    /// How long it waits for its next attempt, or `None` if it gets none.
    fn delay_after(&mut self, failure: FailureKind, now: Instant) -> Option<Duration> {
        let is_halt = self.message.is(Topic::Halted);
        match failure {
            FailureKind::Gone => None,
            FailureKind::Refused => is_halt.then_some(PAUSE_AFTER_REFUSAL),
            _ if !is_halt && self.first_tried.is_some_and(|first| now >= first + GIVE_UP_AFTER) => None,
            // The whole queue pauses, and the message keeps its rank.
            FailureKind::Throttled { .. } => Some(Duration::ZERO),
            FailureKind::Error | FailureKind::Timeout => {
                self.errors += 1;
                Some(backoff(self.errors))
            }
        }
    }
}

/// The wait after this many failures in a row.
fn backoff(failures: usize) -> Duration {
    BACKOFF.delays().take(failures).last().unwrap_or_default()
}

#[cfg(test)]
mod tests;
