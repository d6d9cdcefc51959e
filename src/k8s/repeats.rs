//! Counts the repeats of a report about one object, so that a storm of them becomes a few Events or log lines.
//!
//! The first [`BURST`] reports with the same object and reason go out at once. After those, only the latest is kept,
//! and it goes out with the count so far, at growing intervals.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::base::object::{Name, ObjectRef, Uid};

const BURST: i32 = 5;
/// The first count goes out this long after the burst. The interval then doubles, up to `MAX_INTERVAL`.
const FIRST_INTERVAL: Duration = Duration::from_secs(5);
const MAX_INTERVAL: Duration = Duration::from_mins(5);
/// A series ends once it has had no repeat for this long. The next report then begins a new burst.
const ENDS_AFTER: Duration = Duration::from_mins(1);
/// The number of series that are remembered. Beyond it, the namespace that has the most loses one.
const CAPACITY: usize = 2048;
/// How often to look for counts that are due.
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Repeats(Arc<Mutex<State>>);

/// What a report stands for, if it stands for more than itself.
#[derive(Clone, Copy)]
pub struct Series {
    /// The number of reports since `began`, including those that went out.
    pub count: i32,
    pub began: Timestamp,
}

#[derive(Default)]
struct State {
    by_namespace: BTreeMap<Name, BTreeMap<Topic, Counter>>,
    len: usize,
    has_timer: bool,
}

/// An object's uid, and a reason.
type Topic = (Uid, &'static str);
type Report = Box<dyn FnOnce(Option<Series>) + Send>;

struct Counter {
    series: Series,
    last_seen: Instant,
    last_sent: Instant,
    interval: Duration,
    /// The latest report, if it has not gone out yet.
    held: Option<Report>,
}

impl Repeats {
    /// Calls `send` at once with `None`, or later with a count, or never if a newer report takes its place.
    pub fn report(
        &self,
        subject: &ObjectRef,
        reason: &'static str,
        send: impl FnOnce(Option<Series>) + Send + 'static,
    ) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        if !std::mem::replace(&mut state.has_timer, true) {
            tokio::spawn(self.clone().send_when_due());
        }
        let counter = state.counter(&subject.namespace, (subject.uid.clone(), reason), now);
        counter.series.count = counter.series.count.saturating_add(1);
        counter.last_seen = now;
        if counter.series.count > BURST {
            counter.held = Some(Box::new(send));
            return;
        }
        counter.last_sent = now;
        drop(state);
        send(None);
    }

    /// Sends every count that is still held. A shutdown calls this.
    pub fn flush(&self) {
        self.send_counts(|_| true);
    }

    /// Runs for as long as any series is remembered.
    async fn send_when_due(self) {
        loop {
            sleep(TICK).await;
            self.send_counts(|counter| counter.last_sent.elapsed() >= counter.interval);
            let mut state = self.0.lock();
            state.forget_ended();
            if state.len == 0 {
                state.has_timer = false;
                return;
            }
        }
    }

    fn send_counts(&self, is_due: impl Fn(&Counter) -> bool) {
        let mut state = self.0.lock();
        let counters = state.by_namespace.values_mut().flat_map(BTreeMap::values_mut);
        let due: Vec<_> = counters.filter(|counter| is_due(counter)).filter_map(Counter::release).collect();
        drop(state);
        for (send, series) in due {
            send(Some(series));
        }
    }
}

impl State {
    fn counter(&mut self, namespace: &Name, topic: Topic, now: Instant) -> &mut Counter {
        let is_known = self.by_namespace.get(namespace).is_some_and(|counters| counters.contains_key(&topic));
        if !is_known {
            if self.len < CAPACITY {
                self.len += 1;
            } else if let Some(fullest) = self.by_namespace.values_mut().max_by_key(|counters| counters.len()) {
                fullest.pop_first();
            }
        }
        self.by_namespace.entry(namespace.clone()).or_default().entry(topic).or_insert_with(|| Counter {
            series: Series { count: 0, began: Timestamp::now() },
            last_seen: now,
            last_sent: now,
            interval: FIRST_INTERVAL,
            held: None,
        })
    }

    fn forget_ended(&mut self) {
        let now = Instant::now();
        self.by_namespace.retain(|_, counters| {
            counters.retain(|_, counter| counter.held.is_some() || now < counter.last_seen + ENDS_AFTER);
            !counters.is_empty()
        });
        self.len = self.by_namespace.values().map(BTreeMap::len).sum();
    }
}

impl Counter {
    /// Takes the report that is held, and begins the next interval.
    fn release(&mut self) -> Option<(Report, Series)> {
        let report = self.held.take()?;
        self.last_sent = Instant::now();
        self.interval = MAX_INTERVAL.min(self.interval * 2);
        Some((report, self.series))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::object::Kind;

    /// Collects the count of each report that goes out. One without a series counts 1.
    #[derive(Default)]
    struct Bed {
        repeats: Repeats,
        sent: Arc<Mutex<Vec<i32>>>,
    }

    impl Bed {
        fn report(&self, namespace: &str, uid: &str) {
            let (kind, sent) = (Kind::namespace(), self.sent.clone());
            let subject = ObjectRef { kind, namespace: namespace.into(), name: uid.into(), uid: uid.into() };
            let send = move |series: Option<Series>| sent.lock().push(series.map_or(1, |series| series.count));
            self.repeats.report(&subject, "Reason", send);
        }

        fn take(&self) -> Vec<i32> {
            std::mem::take(&mut self.sent.lock())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_storm_gives_a_burst_and_a_few_counts_and_is_then_forgotten() {
        let bed = Bed::default();
        for _ in 0..3000 {
            bed.report("ns", "a");
            sleep(Duration::from_millis(20)).await;
        }
        sleep(MAX_INTERVAL).await;
        let sent = bed.take();
        assert_eq!((&sent[..5], sent.len(), sent.last()), (&[1; 5][..], 9, Some(&3000)), "{sent:?}");
        assert!(bed.repeats.0.lock().by_namespace.is_empty());

        (0..7).for_each(|_| bed.report("ns", "a"));
        bed.repeats.flush();
        assert_eq!(bed.take(), [1, 1, 1, 1, 1, 7]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_with_many_objects_neither_grows_the_memory_nor_erases_anothers_count() {
        let bed = Bed::default();
        (0..10).for_each(|_| bed.report("a-small", "a"));
        (0..CAPACITY * 2).for_each(|uid| bed.report("large", &uid.to_string()));
        assert_eq!(bed.repeats.0.lock().by_namespace.values().map(BTreeMap::len).sum::<usize>(), CAPACITY);
        assert_eq!(bed.take().len(), 5 + CAPACITY * 2);
        sleep(FIRST_INTERVAL + TICK).await;
        assert_eq!(bed.take(), [10]);
    }
}
