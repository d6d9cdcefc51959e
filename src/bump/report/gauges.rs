//! The gauges of the bumping loop. They are counted from the index at each scrape, so they cannot drift.

use std::{
    collections::BTreeMap,
    time::{Instant, SystemTime},
};

use crate::{
    base::object::SourceKind,
    bump::{
        engine::{Engine, gate::Gate, index::DependentStatus},
        model::outcome::Outcome,
    },
    rule::Rule,
    telemetry::metrics::{Metrics, set},
};

/// The counts for one rule.
#[derive(Clone, Default)]
struct Counts {
    dependents: usize,
    not_followed: usize,
    missing_sources: usize,
    unpinned: usize,
    waiting: usize,
    held: usize,
    retrying: usize,
    outcomes: BTreeMap<&'static str, usize>,
    /// When the bump fell due that has been due for longest.
    oldest_due: Option<Instant>,
    /// When the oldest change was seen whose bump is held, or is put off by an annotation.
    oldest_held: Option<Instant>,
}

pub fn publish(metrics: &Metrics, engine: &Engine) {
    let (index, watch_plan) = (engine.index(), engine.index().watch_plan());
    let now = Instant::now();
    let mut counts_by_rule = watch_plan.config.rules.map(|_| Counts::default());
    for status in index.statuses() {
        let counts = &mut counts_by_rule[status.key.target.rule];
        counts.not_followed += usize::from(status.is_not_followed(now));
        if !status.dependent().asks_for_nothing() {
            counts.add(watch_plan.rule(status.key.target), status, now);
        }
    }

    let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    for (id, rule) in watch_plan.config.rules.with_ids() {
        let (rule, counts) = (rule.name.as_str(), &counts_by_rule[id]);
        set(&metrics.halted, &[rule], engine.rollouts().count_halted(id));
        set(&metrics.dependents, &[rule], counts.dependents);
        set(&metrics.not_followed, &[rule], counts.not_followed);
        set(&metrics.unpinned, &[rule], counts.unpinned);
        set(&metrics.missing_sources, &[rule], counts.missing_sources);
        for (state, count) in [("waiting", counts.waiting), ("held", counts.held), ("retrying", counts.retrying)] {
            set(&metrics.pending, &[rule, state], count);
        }
        for outcome in Outcome::NAMES {
            set(&metrics.rollouts, &[rule, outcome], counts.outcomes.get(outcome).copied().unwrap_or_default());
        }
        for (gauge, oldest) in
            [(&metrics.oldest_pending, counts.oldest_due), (&metrics.oldest_held, counts.oldest_held)]
        {
            let oldest = oldest.map(|seen| unix_time.saturating_sub(seen.elapsed())).unwrap_or_default();
            gauge.with_label_values(&[rule]).set(oldest.as_secs_f64());
        }
    }
    metrics.pod_watches.set(index.count_pod_watches().try_into().unwrap_or(i64::MAX));
    for kind in SourceKind::ALL.into_iter().filter(|kind| watch_plan.config.follows(*kind)) {
        set(&metrics.sources, &[kind.name()], index.count_sources(kind));
        metrics.source_changes.with_label_values(&[kind.name()]);
    }
}

impl Counts {
    fn add(&mut self, rule: &Rule, status: DependentStatus<'_>, now: Instant) {
        let is_held = matches!(status.gate(now), Gate::Held(_));
        self.dependents += 1;
        self.unpinned += usize::from(status.lacks_pins());
        self.missing_sources += status.missing_sources();
        match status.owed_since() {
            _ if status.is_retrying() => self.retrying += 1,
            Some(_) if is_held => self.held += 1,
            Some(_) => self.waiting += 1,
            None if status.awaits_release() => self.waiting += 1,
            None => {}
        }
        if let Some(outcome) = status.outcome() {
            *self.outcomes.entry(outcome.name()).or_default() += 1;
        }
        let Some((seen, due)) = status.owed_since().zip(status.due_at()) else { return };
        // An annotation can ask for a wait of days, which some alert must notice.
        let is_put_off = now < due && status.dependent().quiet > rule.quiet;
        if is_held || is_put_off {
            self.oldest_held = self.oldest_held.into_iter().chain([seen]).min();
        } else if due <= now {
            self.oldest_due = self.oldest_due.into_iter().chain([due]).min();
        }
    }
}
