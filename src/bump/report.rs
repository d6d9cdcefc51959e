//! What the bumping loop says of its work: log lines, Events and metrics.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;

use super::{
    engine::index::{Index, Notice, Write},
    model::{dependent::DependentKey, watch_plan::WatchPlan},
};
use crate::{
    base::object::{ObjectRef, SourceKind},
    context::Context,
    k8s::Error,
    telemetry::metrics::{Metrics, set},
};

/// The failure in a row that earns a Warning. Fewer are everyday contention.
const PERSISTENT: u32 = 5;

/// One cause can fail thousands of dependents. Each gets its Event, but the log gets a line this often.
const LOG_GAP: Duration = Duration::from_secs(30);

pub struct Reporter {
    context: Context,
    watch_plan: Arc<WatchPlan>,
    retrying: Arc<Mutex<BTreeSet<DependentKey>>>,
    /// When each rule last logged a failure, by reason.
    logged: Mutex<BTreeMap<(usize, &'static str), Instant>>,
}

impl Reporter {
    pub fn new(context: &Context, watch_plan: &Arc<WatchPlan>, index: &Arc<Mutex<Index>>) -> Self {
        let metrics = &context.metrics;
        for rule in &watch_plan.config.rules {
            let name = rule.name.as_str();
            metrics.bumps.with_label_values(&[name]);
            metrics.conflicts.with_label_values(&[name]);
            metrics.delivery.with_label_values(&[name]);
            for reason in Error::REASONS {
                metrics.errors.with_label_values(&[name, reason]);
            }
        }

        let reporter = Self {
            context: context.clone(),
            watch_plan: watch_plan.clone(),
            retrying: Arc::default(),
            logged: Mutex::default(),
        };
        let (watch_plan, index, retrying) = (watch_plan.clone(), index.clone(), reporter.retrying.clone());
        metrics.on_scrape(move |metrics| count(metrics, &watch_plan, &index.lock(), &retrying.lock()));
        reporter
    }

    fn rule(&self, key: &DependentKey) -> &str {
        &self.watch_plan.rule(key.target).name
    }

    pub fn notice(&self, notice: Notice) {
        let Context { metrics, events, leadership, .. } = &self.context;
        match notice {
            Notice::Changed { kind, source, dependents } => {
                metrics.source_changes.with_label_values(&[kind.name()]).inc();
                tracing::debug!(%source, dependents, "changed");
                if dependents > 0 && leadership.is_held() {
                    let users = if dependents == 1 { "dependent refers" } else { "dependents refer" };
                    events.normal(source, "Changed", &format!("{dependents} {users} to it"));
                }
            }
            Notice::Problem { key, dependent, problem } if leadership.is_held() => {
                let (rule, reason) = (self.rule(&key), problem.reason.name());
                tracing::warn!(rule, %dependent, reason, "{}", problem.note);
                events.warning(dependent, reason, &format!("Rule {rule}: {}", problem.note));
            }
            Notice::Problem { .. } => {}
        }
    }

    pub fn written(&self, key: &DependentKey, Write { dependent, patch, seen }: &Write) {
        let (rule, Context { metrics, events, .. }) = (self.rule(key), &self.context);
        if !patch.is_bump() {
            tracing::debug!(rule, %dependent, "recorded");
            return;
        }
        let (counter, sources) = (patch.record.count, patch.causes.join(", "));
        tracing::info!(rule, %dependent, counter, %sources, "bumped");
        events.normal(
            dependent.clone(),
            "Bumped",
            &format!("Rule {rule} raised the counter to {counter} for {sources}"),
        );
        metrics.bumps.with_label_values(&[rule]).inc();
        if let Some(seen) = seen {
            metrics.delivery.with_label_values(&[rule]).observe(seen.elapsed().as_secs_f64());
        }
    }

    pub fn would_write(&self, key: &DependentKey, Write { dependent, patch, .. }: &Write) {
        let (rule, counter, sources) = (self.rule(key), patch.record.count, patch.causes.join(", "));
        if patch.is_bump() {
            tracing::info!(rule, %dependent, counter, %sources, "would bump");
        } else {
            tracing::info!(rule, %dependent, "would record");
        }
    }

    /// `failures` counts this one.
    pub fn failed(&self, key: &DependentKey, dependent: Option<ObjectRef>, error: &Error, failures: u32) {
        let (rule, metrics) = (self.rule(key), &self.context.metrics);
        self.retrying.lock().insert(key.clone());
        if error.is_conflict() {
            metrics.conflicts.with_label_values(&[rule]).inc();
        } else {
            metrics.errors.with_label_values(&[rule, error.reason()]).inc();
        }
        let Some(dependent) = dependent else { return };
        tracing::debug!(rule, %dependent, failures, cause = %error, "attempt failed");
        if failures == PERSISTENT {
            self.warn_failing(key, dependent, error);
        }
    }

    pub fn warn_failing(&self, key: &DependentKey, dependent: ObjectRef, error: &Error) {
        let (rule, cause) = (self.rule(key), format!("{error}{}", error.advice()));
        let (mut logged, topic) = (self.logged.lock(), (key.target.rule, error.reason()));
        if logged.get(&topic).is_none_or(|last| last.elapsed() > LOG_GAP) {
            logged.insert(topic, Instant::now());
            tracing::warn!(rule, %dependent, cause, retrying = self.retrying.lock().len(), "cannot write");
        }
        self.context.events.warning(dependent, "BumpFailing", &format!("Rule {rule} cannot write: {cause}"));
    }

    pub fn finished(&self, key: &DependentKey) {
        self.retrying.lock().remove(key);
    }
}

#[derive(Clone, Default)]
struct Tally {
    dependents: usize,
    missing: usize,
    waiting: usize,
    held: usize,
    retrying: usize,
    oldest: Option<Instant>,
}

fn count(metrics: &Metrics, watch_plan: &WatchPlan, index: &Index, retrying: &BTreeSet<DependentKey>) {
    let mut tallies = vec![Tally::default(); watch_plan.config.rules.len()];
    for standing in index.standings() {
        let tally = &mut tallies[standing.key.target.rule];
        let (pending, held) = (standing.pending_since, standing.dependent.hold.is_some());
        tally.dependents += 1;
        tally.missing += standing.missing;
        match pending {
            _ if retrying.contains(standing.key) => tally.retrying += 1,
            Some(_) if held => tally.held += 1,
            Some(_) => tally.waiting += 1,
            None => {}
        }
        tally.oldest = tally.oldest.into_iter().chain(pending.filter(|_| !held)).min();
    }

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    for (rule, tally) in watch_plan.config.rules.iter().zip(tallies) {
        let rule = rule.name.as_str();
        set(&metrics.dependents, &[rule], tally.dependents);
        set(&metrics.missing_sources, &[rule], tally.missing);
        for (state, count) in [("waiting", tally.waiting), ("held", tally.held), ("retrying", tally.retrying)] {
            set(&metrics.pending, &[rule, state], count);
        }
        let oldest = tally.oldest.map(|seen| now.saturating_sub(seen.elapsed())).unwrap_or_default();
        metrics.oldest_pending.with_label_values(&[rule]).set(oldest.as_secs_f64());
    }
    for kind in SourceKind::ALL.into_iter().filter(|kind| watch_plan.config.follows(*kind)) {
        set(&metrics.sources, &[kind.name()], index.count_sources(kind));
        metrics.source_changes.with_label_values(&[kind.name()]);
    }
}
