//! Turns what the bumping loop does into log lines, Events and counters.

mod gauges;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    engine::index::{DependentStatus, Index, Notice, Write},
    model::{dependent::DependentKey, watch_plan::WatchPlan},
};
use crate::{
    base::{
        names::clip,
        object::{ObjectRef, list_for_namespace},
    },
    context::Context,
    k8s::Error,
};

/// A dependent gets a Warning at this many failures in a row. Fewer are everyday contention.
const FAILURES_BEFORE_WARNING: u32 = 5;

/// One cause can fail thousands of dependents. Each gets its Event, but the log gets a line only this often.
const FAILURE_LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Reporter {
    context: Context,
    watch_plan: Arc<WatchPlan>,
    index: Arc<Mutex<Index>>,
    /// When a failure was last logged, for each rule and reason.
    failures_logged_at: Mutex<BTreeMap<(usize, &'static str), Instant>>,
}

impl Reporter {
    pub fn new(context: &Context, watch_plan: &Arc<WatchPlan>, index: &Arc<Mutex<Index>>) -> Self {
        let metrics = &context.metrics;
        // Each series exists from the start, so that Prometheus sees its first increase.
        for rule in &watch_plan.config.rules {
            let name = rule.name.as_str();
            metrics.bumps.with_label_values(&[name]);
            metrics.conflicts.with_label_values(&[name]);
            metrics.delivery.with_label_values(&[name]);
            for reason in Error::REASONS {
                metrics.errors.with_label_values(&[name, reason]);
            }
        }

        let scraped_plan = watch_plan.clone();
        metrics.on_scrape_of(index.clone(), move |metrics, index| gauges::publish(metrics, &scraped_plan, index));
        Self {
            context: context.clone(),
            watch_plan: watch_plan.clone(),
            index: index.clone(),
            failures_logged_at: Mutex::default(),
        }
    }

    pub fn notice(&self, notice: Notice) {
        let Context { metrics, events, log_repeats, leadership, .. } = &self.context;
        match notice {
            Notice::SourceChanged { kind, source, dependents } => {
                metrics.source_changes.with_label_values(&[kind.name()]).inc();
                tracing::debug!(%source, dependents, "changed");
                if dependents > 0 && leadership.is_held() {
                    let refer = if dependents == 1 { "dependent refers" } else { "dependents refer" };
                    events.normal(source, "Changed", &format!("{dependents} {refer} to it"));
                }
            }
            Notice::Problem { key, dependent, problem } if leadership.is_held() => {
                let (rule, reason) = (self.rule_name(&key), problem.reason.name());
                events.warning(dependent.clone(), reason, &format!("Rule {rule}: {}", problem.note));
                let (rule, note) = (rule.to_owned(), clip(&problem.note, 1024));
                log_repeats.report(&dependent.clone(), reason, move |series| {
                    tracing::warn!(rule, %dependent, reason, count = series.map(|series| series.count), "{note}");
                });
            }
            Notice::RolloutsFailed { rule, source, failed } if leadership.is_held() => {
                let (rule, failed) =
                    (&self.watch_plan.config.rules[rule].name, list_for_namespace(&source.namespace, &failed));
                events.warning(source, "RolloutFailed", &format!("Rule {rule}: its change has failed in {failed}"));
            }
            Notice::Problem { .. } | Notice::RolloutsFailed { .. } => {}
            Notice::Written { key, write } => self.written(&key, &write),
            Notice::WouldWrite { key, write } => self.would_write(&key, &write),
            Notice::BumpSwallowed { key, dependent, cause } => {
                self.warn_of_failure(&key, dependent, &Error::Unexpected(cause.to_string()));
            }
        }
    }

    /// Reports an attempt that failed. `failures` includes this one.
    pub fn failed(&self, key: &DependentKey, error: &Error, failures: u32) {
        let (rule, metrics) = (self.rule_name(key), &self.context.metrics);
        if error.is_conflict() {
            metrics.conflicts.with_label_values(&[rule]).inc();
        } else {
            metrics.errors.with_label_values(&[rule, error.reason()]).inc();
        }
        let Some(dependent) = self.index.lock().status(key).map(DependentStatus::object_ref) else { return };
        tracing::debug!(rule, %dependent, failures, cause = %error, "attempt failed");
        if failures == FAILURES_BEFORE_WARNING {
            self.warn_of_failure(key, dependent, error);
        }
    }

    fn written(&self, key: &DependentKey, Write { dependent, patch, first_change, .. }: &Write) {
        let (rule, Context { metrics, events, .. }) = (self.rule_name(key), &self.context);
        if !patch.is_bump() {
            tracing::debug!(rule, %dependent, "recorded");
            return;
        }
        let (counter, sources) = (patch.record.count, patch.causes.join(", "));
        tracing::info!(rule, %dependent, counter, %sources, "bumped");
        let note = format!("Rule {rule} raised the counter to {counter} for {sources}");
        events.normal(dependent.clone(), "Bumped", &note);
        metrics.bumps.with_label_values(&[rule]).inc();
        if let Some(first_change) = first_change {
            metrics.delivery.with_label_values(&[rule]).observe(first_change.elapsed().as_secs_f64());
        }
    }

    fn would_write(&self, key: &DependentKey, Write { dependent, patch, .. }: &Write) {
        let (rule, counter, sources) = (self.rule_name(key), patch.record.count, patch.causes.join(", "));
        if patch.is_bump() {
            tracing::info!(rule, %dependent, counter, %sources, "would bump");
        } else {
            tracing::info!(rule, %dependent, "would record");
        }
    }

    fn warn_of_failure(&self, key: &DependentKey, dependent: ObjectRef, error: &Error) {
        let (rule, cause) = (self.rule_name(key), format!("{error}{}", error.advice()));
        let (mut logged_at, topic) = (self.failures_logged_at.lock(), (key.target.rule, error.reason()));
        if logged_at.get(&topic).is_none_or(|last| last.elapsed() > FAILURE_LOG_INTERVAL) {
            logged_at.insert(topic, Instant::now());
            let retrying = self.index.lock().statuses().filter(|status| status.is_retrying()).count();
            tracing::warn!(rule, %dependent, cause, retrying, "cannot write");
        }
        self.context.events.warning(dependent, "BumpFailing", &format!("Rule {rule} cannot write: {cause}"));
    }

    fn rule_name(&self, key: &DependentKey) -> &str {
        &self.watch_plan.rule(key.target).name
    }
}
