//! The gauges of the bumping loop. They are counted from the index at each scrape, so they cannot drift.

use std::{
    collections::BTreeMap,
    time::{Instant, SystemTime},
};

use crate::{
    base::object::SourceKind,
    bump::{
        engine::{
            gate::Gate,
            index::{DependentStatus, Index},
        },
        model::{outcome::Outcome, watch_plan::WatchPlan},
    },
    telemetry::metrics::{Metrics, set},
};

/// The counts for one rule.
#[derive(Clone, Default)]
struct Counts {
    dependents: usize,
    missing_sources: usize,
    waiting: usize,
    held: usize,
    retrying: usize,
    outcomes: BTreeMap<&'static str, usize>,
    /// When the oldest change was seen that is owed and not held.
    oldest_owed: Option<Instant>,
    oldest_held: Option<Instant>,
}

pub fn publish(metrics: &Metrics, watch_plan: &WatchPlan, index: &Index) {
    let now = Instant::now();
    let mut counts_by_rule = vec![Counts::default(); watch_plan.config.rules.len()];
    for status in index.statuses().filter(|status| !status.dependent().references.is_empty()) {
        counts_by_rule[status.key.target.rule].add(status, now);
    }

    let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    for (position, (rule, counts)) in watch_plan.config.rules.iter().zip(counts_by_rule).enumerate() {
        let rule = rule.name.as_str();
        set(&metrics.halted, &[rule], index.count_halted(position));
        set(&metrics.dependents, &[rule], counts.dependents);
        set(&metrics.missing_sources, &[rule], counts.missing_sources);
        for (state, count) in [("waiting", counts.waiting), ("held", counts.held), ("retrying", counts.retrying)] {
            set(&metrics.pending, &[rule, state], count);
        }
        for outcome in Outcome::NAMES {
            set(&metrics.rollouts, &[rule, outcome], counts.outcomes.get(outcome).copied().unwrap_or_default());
        }
        for (gauge, oldest) in
            [(&metrics.oldest_pending, counts.oldest_owed), (&metrics.oldest_held, counts.oldest_held)]
        {
            let oldest = oldest.map(|seen| unix_time.saturating_sub(seen.elapsed())).unwrap_or_default();
            gauge.with_label_values(&[rule]).set(oldest.as_secs_f64());
        }
    }
    for kind in SourceKind::ALL.into_iter().filter(|kind| watch_plan.config.follows(*kind)) {
        set(&metrics.sources, &[kind.name()], index.count_sources(kind));
        metrics.source_changes.with_label_values(&[kind.name()]);
    }
}

impl Counts {
    fn add(&mut self, status: DependentStatus<'_>, now: Instant) {
        let is_held = matches!(status.gate(now), Gate::Held(_));
        self.dependents += 1;
        self.missing_sources += status.missing_sources();
        match status.owed_since() {
            _ if status.is_retrying() => self.retrying += 1,
            Some(_) if is_held => self.held += 1,
            Some(_) => self.waiting += 1,
            None if status.awaits_release() => self.waiting += 1,
            None => {}
        }
        if let Some(outcome) = status.outcome(now) {
            *self.outcomes.entry(outcome.name()).or_default() += 1;
        }
        if let Some(since) = status.owed_since() {
            let oldest = if is_held { &mut self.oldest_held } else { &mut self.oldest_owed };
            *oldest = Some(oldest.map_or(since, |oldest| oldest.min(since)));
        }
    }
}
