//! Measures for how long each watch of dependents has been down.
//!
//! An outage says nothing about a change, so no deadline and no soak runs during one.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use crate::bump::model::watch_plan::DependentWatchId;

/// Each outage counts as this much longer. A deadline that had all but passed is then not looked at again and again.
const MARGIN: Duration = Duration::from_secs(2);

/// For each watch, the length of its outages that have ended, and since when it is down at present.
#[derive(Default)]
pub struct Outages(BTreeMap<DependentWatchId, (Duration, Option<Instant>)>);

impl Outages {
    pub fn set_down(&mut self, watch: DependentWatchId, is_down: bool, now: Instant) {
        let total = self.total(watch, now);
        let (ended, since) = self.0.entry(watch).or_default();
        if is_down {
            since.get_or_insert(now);
        } else {
            (*ended, *since) = (total, None);
        }
    }

    /// This only ever grows. Whoever keeps a clock moves it on by what has been added since it last asked.
    pub fn total(&self, watch: DependentWatchId, now: Instant) -> Duration {
        let (ended, since) = self.0.get(&watch).copied().unwrap_or_default();
        ended + since.map_or(Duration::ZERO, |since| now.saturating_duration_since(since) + MARGIN)
    }
}
