//! Turns what the bumping loop does into log lines, Events, counters and notifications.

mod gauges;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    engine::{
        Engine,
        announce::Notice,
        cause::Cause,
        index::{DependentStatus, Write},
        staging::{RolloutEvent, RolloutRequest, storage::Action},
    },
    model::{dependent::DependentKey, event_reasons, problem::Reason, watch_plan::WatchPlan},
};
use crate::{
    base::{
        names::clip,
        news::Mention,
        object::{ObjectRef, list_for_namespace},
    },
    context::Context,
    k8s::Error,
    rule::RuleId,
};

/// A dependent gets a Warning at this many failures in a row. Fewer are everyday contention.
const FAILURES_BEFORE_WARNING: u32 = 5;

/// One cause can fail thousands of dependents. Each gets its Event, but the log gets a line only this often.
const FAILURE_LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Reporter {
    context: Context,
    watch_plan: Arc<WatchPlan>,
    engine: Arc<Mutex<Engine>>,
    /// When a failure was last logged, for each rule and reason.
    failures_logged_at: Mutex<BTreeMap<(RuleId, &'static str), Instant>>,
}

impl Reporter {
    pub fn new(context: &Context, watch_plan: &Arc<WatchPlan>, engine: &Arc<Mutex<Engine>>) -> Self {
        let metrics = &context.metrics;
        // Each series exists from the start, so that Prometheus sees its first increase.
        for rule in &watch_plan.config.rules {
            let name = rule.name.as_str();
            metrics.bumps.with_label_values(&[name]);
            metrics.rollbacks.with_label_values(&[name]);
            metrics.conflicts.with_label_values(&[name]);
            metrics.delivery.with_label_values(&[name]);
            for reason in Error::REASONS {
                metrics.errors.with_label_values(&[name, reason]);
            }
        }

        metrics.on_scrape_of(engine.clone(), gauges::publish);
        Self {
            context: context.clone(),
            watch_plan: watch_plan.clone(),
            engine: engine.clone(),
            failures_logged_at: Mutex::default(),
        }
    }

    pub fn notice(&self, notice: Notice) {
        let Context { metrics, events, notifier, log_repeats, leadership, .. } = &self.context;
        match notice {
            Notice::SourceChanged { kind, source, dependents, edit } => {
                metrics.source_changes.with_label_values(&[kind.name()]).inc();
                tracing::debug!(%source, dependents, "changed");
                if dependents > 0 && leadership.is_held() {
                    let refer = if dependents == 1 { "dependent refers" } else { "dependents refer" };
                    let edit = edit.map(|edit| format!(" ({edit})")).unwrap_or_default();
                    events.normal(source, "Changed", &format!("{dependents} {refer} to it{edit}"));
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
            Notice::SourceProblem { source, problem } => {
                let reason = problem.reason.name();
                events.warning(source.clone(), reason, &problem.note);
                log_repeats.report(&source.clone(), reason, move |series| {
                    tracing::warn!(%source, reason, count = series.map(|series| series.count), "{}", problem.note);
                });
            }
            Notice::BumpsFailed { rule, source, failed } if leadership.is_held() => {
                let (rule, failed) = (&self.watch_plan.config.rules[rule].name, describe_failures(&source, &failed));
                let note = format!("Rule {rule}: its change has failed in {failed}");
                events.warning(source, Reason::RolloutFailed.name(), &note);
            }
            Notice::Problem { .. } | Notice::BumpsFailed { .. } => {}
            Notice::Rollout { rule, source, event } => self.rollout_event(rule, source, &event),
            Notice::Announce { destination, news } => notifier.announce(destination, &news),
            Notice::AnnouncedBefore { destination, news } => notifier.remember(destination, &news),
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
        let Some(dependent) = self.engine.lock().index().status(key).map(DependentStatus::object_ref) else { return };
        tracing::debug!(rule, %dependent, failures, cause = %error, "attempt failed");
        if failures == FAILURES_BEFORE_WARNING {
            self.warn_of_failure(key, dependent, error);
        }
    }

    /// Reports a failed request about a ConfigRollout. The bumps of its change wait until one succeeds.
    pub fn rollout_not_stored(&self, request: &RolloutRequest, error: &Error) {
        let (rule, source) = (self.watch_plan.config.rules[request.rule].name.clone(), request.source.clone());
        if error.code() == Some(409) {
            return;
        }
        self.context.metrics.errors.with_label_values(&[&rule, error.reason()]).inc();
        let cause = if error.code() == Some(404) && matches!(request.action, Action::Create(_)) {
            "the ConfigRollout CRD is not installed; `bumper crds` prints it".into()
        } else if request.failures + 1 >= FAILURES_BEFORE_WARNING {
            format!("{error}{}", error.advice())
        } else {
            return;
        };
        let note = format!("Rule {rule} holds its bumps, as it cannot store the ConfigRollout: {cause}");
        self.context.events.warning(source.clone(), "RolloutNotStored", &note);
        self.context.log_repeats.report(&source.clone(), "RolloutNotStored", move |_| {
            tracing::warn!(rule, %source, cause, "cannot store the ConfigRollout, so the bumps are held");
        });
    }

    fn rollout_event(&self, rule: RuleId, source: ObjectRef, event: &RolloutEvent) {
        let (rule, events) = (&self.watch_plan.config.rules[rule].name, &self.context.events);
        let (kind, lowercase) = (source.kind.name.clone(), source.kind.name.to_lowercase());
        let resume = format!("run `bumper resume {lowercase}/{} -n {}`", source.name, source.namespace);
        match event {
            RolloutEvent::HaltedByHand => {
                tracing::warn!(rule, %source, "halted by hand");
                let note = format!(
                    "Rule {rule} has halted the change, as `bumper halt` asks. Edit or revert this {kind}, or {resume}"
                );
                events.warning(source, event_reasons::HALTED, &note);
            }
            RolloutEvent::AwaitsApproval { step } => {
                tracing::info!(rule, %source, step, "awaiting approval");
                events.normal(
                    source,
                    "AwaitingApproval",
                    &format!("Rule {rule} awaits approval in step {step}. To give it, {resume}"),
                );
            }
            RolloutEvent::Approved => {
                tracing::info!(rule, %source, "approved");
                events.normal(
                    source,
                    "Resumed",
                    &format!("Rule {rule} goes on with the change, which has been approved"),
                );
            }
            RolloutEvent::Halted { step, failed } => {
                let all = failed.iter().map(|it| it.dependent.to_string()).collect::<Vec<_>>().join(", ");
                tracing::warn!(rule, %source, step, failed = all, "halted");
                let failed = describe_failures(&source, failed);
                let note = format!(
                    "Rule {rule} has halted the change in step {step}, as it failed in {failed} Edit or revert this {kind}, or {resume}"
                );
                events.warning(source, event_reasons::HALTED, &note);
            }
            RolloutEvent::Resumed { skips_steps } => {
                tracing::info!(rule, %source, skips_steps, "resumed");
                let how = if *skips_steps { "for all dependents at once" } else { "and accepts its present failures" };
                events.normal(source, "Resumed", &format!("Rule {rule} goes on with the change, {how}"));
            }
            RolloutEvent::Recovered => {
                tracing::info!(rule, %source, "recovered");
                events.normal(
                    source,
                    "Resumed",
                    &format!("Rule {rule} goes on with the change, as nothing fails with it any longer"),
                );
            }
            RolloutEvent::Completed { reached, verified } => {
                let bumped = reached.len();
                tracing::info!(rule, %source, bumped, verified, "completed");
                let but = if *verified < bumped {
                    format!(", of which {verified} were seen to run with it")
                } else {
                    String::new()
                };
                events.normal(
                    source,
                    "Completed",
                    &format!("Rule {rule} has completed the change, for {bumped} in all{but}"),
                );
            }
        }
    }

    fn written(&self, key: &DependentKey, Write { dependent, patch, first_change, causes, .. }: &Write) {
        let (rule, Context { metrics, events, .. }) = (self.rule_name(key), &self.context);
        if let Some(rolled_back) = patch.record.rolled_back.as_ref().filter(|_| patch.is_rollback) {
            let sources = patch.record.last.as_ref().map(|last| last.by.join(", ")).unwrap_or_default();
            let (counter, cause) = (rolled_back.count, rolled_back.cause.to_string());
            tracing::warn!(rule, %dependent, counter, %sources, cause, "rolled back");
            let note = format!("Rule {rule} has rolled back bump {counter}, for {sources}, as {cause}");
            events.warning(dependent.clone(), event_reasons::ROLLED_BACK, &note);
            return metrics.rollbacks.with_label_values(&[rule]).inc();
        }
        if let Some(pins) = patch.pins.as_ref().filter(|_| !patch.is_bump()) {
            let pins = clip(pins.text().unwrap_or("none"), 512);
            tracing::info!(rule, %dependent, pins, "pinned");
            return events.normal(dependent.clone(), "Pinned", &format!("Rule {rule} has set its pins: {pins}"));
        }
        if !patch.is_bump() {
            tracing::debug!(rule, %dependent, "recorded");
            return;
        }
        let (counter, sources) = (patch.record.count, patch.causes.join(", "));
        let changes = describe(causes);
        tracing::info!(rule, %dependent, counter, %sources, changes, "bumped");
        let note = format!("Rule {rule} raised the counter to {counter} for {changes}");
        events.normal(dependent.clone(), event_reasons::BUMPED, &note);
        metrics.bumps.with_label_values(&[rule]).inc();
        if let Some(first_change) = first_change {
            metrics.delivery.with_label_values(&[rule]).observe(first_change.elapsed().as_secs_f64());
        }
    }

    fn would_write(&self, key: &DependentKey, Write { dependent, patch, causes, .. }: &Write) {
        let (rule, counter, sources) = (self.rule_name(key), patch.record.count, patch.causes.join(", "));
        if patch.is_bump() {
            tracing::info!(rule, %dependent, counter, %sources, changes = describe(causes), "would bump");
        } else if patch.restarts() {
            tracing::info!(rule, %dependent, pins = patch.pins.as_ref().and_then(|pins| pins.text()), "would pin");
        } else {
            tracing::info!(rule, %dependent, "would record");
        }
    }

    fn warn_of_failure(&self, key: &DependentKey, dependent: ObjectRef, error: &Error) {
        let (rule, cause) = (self.rule_name(key), format!("{error}{}", error.advice()));
        let (mut logged_at, topic) = (self.failures_logged_at.lock(), (key.target.rule, error.reason()));
        if logged_at.get(&topic).is_none_or(|last| last.elapsed() > FAILURE_LOG_INTERVAL) {
            logged_at.insert(topic, Instant::now());
            let retrying = self.engine.lock().index().statuses().filter(|status| status.is_retrying()).count();
            tracing::warn!(rule, %dependent, cause, retrying, "cannot write");
        }
        self.context.events.warning(
            dependent,
            event_reasons::BUMP_FAILING,
            &format!("Rule {rule} cannot write: {cause}"),
        );
    }

    fn rule_name(&self, key: &DependentKey) -> &str {
        &self.watch_plan.rule(key.target).name
    }
}

/// Lists the sources of a bump, each with the keys that changed and who wrote them, as far as that is known.
fn describe(causes: &[Cause]) -> String {
    clip(&causes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), 1024)
}

/// Ends a sentence with the dependents that have failed, and gives a cause. Those of other namespaces are only counted.
fn describe_failures(source: &ObjectRef, failed: &[Mention]) -> String {
    let dependents: Vec<_> = failed.iter().map(|mention| mention.dependent.clone()).collect();
    format!(
        "{}.{}",
        list_for_namespace(&source.namespace, &dependents),
        Mention::first_cause(
            failed,
            |it| it.namespace == source.namespace,
            |it| it.label(&source.namespace),
            str::to_owned
        )
    )
}
