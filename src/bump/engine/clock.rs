//! Time for the engine, which reads no clock itself: the time of day, and the timers that it has set.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;

/// One reading of the monotonic clock and the time of day together. It converts between the two.
#[derive(Clone, Copy, Debug)]
pub struct WallClock {
    instant: Instant,
    time: Timestamp,
}

impl WallClock {
    /// A record can name any time, and an `Instant` that far away could overflow.
    const HORIZON: Duration = Duration::from_hours(24 * 400);

    pub fn new(instant: Instant, time: Timestamp) -> Self {
        Self { instant, time }
    }

    /// When the clocks were read.
    pub fn instant(self) -> Instant {
        self.instant
    }

    pub fn time_at(self, instant: Instant) -> Timestamp {
        after(self.time, instant.saturating_duration_since(self.instant))
    }

    /// A time that has passed gives the instant of the reading.
    pub fn instant_at(self, time: Timestamp) -> Instant {
        let ahead = Duration::try_from(time.duration_since(self.time)).unwrap_or_default();
        self.instant + ahead.min(Self::HORIZON)
    }
}

pub fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Rounds a time down, as Kubernetes does with those that it stores.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// The timers that are set. Each is set at most once.
pub struct Timers<T> {
    times: BTreeMap<T, Instant>,
    in_order: BTreeSet<(Instant, T)>,
}

impl<T> Default for Timers<T> {
    fn default() -> Self {
        Self { times: BTreeMap::new(), in_order: BTreeSet::new() }
    }
}

impl<T: Clone + Ord> Timers<T> {
    /// Sets or moves a timer, or with `None` cancels it.
    pub fn set(&mut self, timer: T, time: Option<Instant>) {
        if let Some(old_time) = self.times.remove(&timer) {
            self.in_order.remove(&(old_time, timer.clone()));
        }
        if let Some(time) = time {
            self.times.insert(timer.clone(), time);
            self.in_order.insert((time, timer));
        }
    }

    /// Makes sure that a timer goes off at this time or earlier.
    pub fn set_no_later(&mut self, timer: T, time: Instant) {
        if self.times.get(&timer).is_none_or(|old_time| time < *old_time) {
            self.set(timer, Some(time));
        }
    }

    pub fn next(&self) -> Option<Instant> {
        self.in_order.first().map(|(time, _)| *time)
    }

    /// Takes out a timer that has gone off.
    pub fn pop_due(&mut self, now: Instant) -> Option<T> {
        self.next().filter(|time| *time <= now)?;
        let (_, timer) = self.in_order.pop_first()?;
        self.times.remove(&timer);
        Some(timer)
    }
}
