//! Reports the work of copying as log lines, Events and metrics.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Copier,
    apply::Operation,
    engine::{
        plan::{Action, CopyState},
        status::{Summary, stored_reasons},
    },
    model::{cached::NamespacedName, owner::OwnerKind},
};
use crate::{
    base::object::{Object, ObjectRef, SourceKind, Uid, Version},
    config::Copies,
    context::Context,
    copy::model::reasons,
    k8s::Error,
    telemetry::metrics::{Metrics, set},
};

const COPY_STATES: [&str; 4] = ["ready", "detached", "pending", "blocked"];

/// What each owner contributes to the metrics, by its uid.
pub type MetricsByOwner = Arc<Mutex<BTreeMap<Uid, OwnerMetrics>>>;

pub struct OwnerMetrics {
    owner_kind: OwnerKind,
    state: &'static str,
    kind: Option<SourceKind>,
    /// The number of copies in each state, in the order of [`COPY_STATES`].
    copies: [usize; 4],
}

/// Reports the work of one owner.
pub struct Reporter {
    copier: Arc<Copier>,
    owner_kind: OwnerKind,
    owner: ObjectRef,
    /// The writes that have not been announced yet. For each reason of an Event, it holds the first copy and the number
    /// of copies.
    unannounced: BTreeMap<&'static str, (NamespacedName, usize)>,
    last_error: Option<Error>,
    /// The writes that a dry run has already logged, each with the version of its source.
    logged_writes: BTreeSet<(&'static str, NamespacedName, Option<Version>)>,
}

impl Reporter {
    pub fn new(copier: Arc<Copier>, owner_kind: OwnerKind, owner: ObjectRef) -> Self {
        Self {
            copier,
            owner_kind,
            owner,
            unannounced: BTreeMap::new(),
            last_error: None,
            logged_writes: BTreeSet::new(),
        }
    }

    pub fn record_write(&mut self, done: Option<(Operation, NamespacedName)>) {
        let Some((operation, copy)) = done else { return };
        tracing::debug!(owner = %self.owner, %copy, operation = operation.name(), "wrote a copy");
        let reason = match operation {
            Operation::Create | Operation::Update => "Copied",
            Operation::TakeOver => "TakenOver",
            Operation::Delete => "CopyDeleted",
            Operation::Release => "CopyReleased",
        };
        self.unannounced.entry(reason).or_insert((copy, 0)).1 += 1;
    }

    /// In a dry run, logs each write that the previous plan did not have.
    pub fn log_planned_writes(&mut self, actions: &[Action]) {
        let described = actions.iter().map(|action| {
            let (verb, version) = match action {
                Action::Put(_, Some(object)) if object.mark_of(&self.owner.uid).is_none() => {
                    ("take over an object", None)
                }
                Action::Put(desired, _) => ("write a copy", Some(desired.content.source.version())),
                Action::Redact(..) => ("remove annotations from a copy", None),
                Action::Delete(_) => ("delete a copy", None),
                Action::Release(_) | Action::Detach(_) => ("release a copy", None),
                Action::SetFinalizer(_, true) => ("add a finalizer to a source, and then copy it", None),
                Action::SetFinalizer(_, false) => ("remove a finalizer from a source", None),
            };
            (verb, action.id().clone(), version)
        });
        let before = std::mem::replace(&mut self.logged_writes, described.collect());
        for (verb, object, _) in self.logged_writes.difference(&before) {
            tracing::info!(owner = %self.owner, %object, "would {verb}");
        }
    }

    pub fn log_planned_status(&self, status: &Value) {
        tracing::info!(owner = %self.owner, reason = status["conditions"][0]["reason"].as_str(), "would write the status");
    }

    /// Publishes one Event for each kind of write, however many copies were written, and a warning for each reason
    /// that the stored status does not have yet.
    pub fn announce(&mut self, before: &Object, summary: &Summary) {
        let (owner, Context { events, log_repeats, .. }) = (&self.owner, &self.copier.context);
        for (reason, (first, count)) in std::mem::take(&mut self.unannounced) {
            let copies = if count == 1 { first.to_string() } else { format!("{first} and {} more", count - 1) };
            events.normal(owner.clone(), reason, &copies);
            let name = owner.to_string();
            log_repeats.report(owner, reason, move |series| {
                tracing::info!(owner = %name, reason, copies, count = series.map(|series| series.count), "copies written");
            });
        }
        let mut known = stored_reasons(before);
        known.extend([reasons::SYNCING, reasons::SUSPENDED]);
        for problem in summary.problem_of_each_reason().into_iter().filter(|problem| !known.contains(problem.reason)) {
            let (name, reason, cause) = (owner.to_string(), problem.reason, problem.message.clone());
            log_repeats.report(owner, reason, move |series| {
                tracing::warn!(owner = %name, reason, cause, count = series.map(|series| series.count), "not ready");
            });
            events.warning(owner.clone(), problem.reason, &problem.message);
        }
    }

    /// Warns that the owner itself cannot be written to, unless the error is the same as the last one.
    pub fn cannot_update(&mut self, error: &Error) {
        if self.last_error.replace(error.clone()).as_ref() != Some(error) {
            tracing::warn!(owner = %self.owner, cause = format!("{error}{}", error.advice()), "cannot update; will keep trying");
        }
    }

    /// Stores the owner's counts for the next scrape.
    pub fn count(&self, kind: Option<SourceKind>, summary: &Summary) {
        let mut copies = [0; 4];
        for copy in &summary.copies {
            copies[match copy.state {
                CopyState::Ready => 0,
                CopyState::Detached => 1,
                CopyState::Pending => 2,
                CopyState::Blocked(_) => 3,
            }] += 1;
        }
        let state = match summary.unready_reason() {
            None => "ready",
            Some(problem) if problem.reason == reasons::SUSPENDED => "suspended",
            Some(_) => "unready",
        };
        let metrics = OwnerMetrics { owner_kind: self.owner_kind, state, kind, copies };
        self.copier.owner_metrics.lock().insert(self.owner.uid.clone(), metrics);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.copier.owner_metrics.lock().remove(&self.owner.uid);
    }
}

/// Sets the gauges from the counts of all owners. It also creates the write counters, so that they start at zero.
pub fn publish(metrics: &Metrics, config: &Copies, owner_metrics: &BTreeMap<Uid, OwnerMetrics>) {
    for owner_kind in OwnerKind::enabled(config) {
        for state in ["ready", "unready", "suspended"] {
            let owners = owner_metrics.values().filter(|owner| owner.owner_kind == owner_kind && owner.state == state);
            set(&metrics.copy_owners, &[&owner_kind.kind().name, state], owners.count());
        }
    }
    for kind in config.kinds() {
        for (index, state) in COPY_STATES.into_iter().enumerate() {
            let counts =
                owner_metrics.values().filter(|owner| owner.kind == Some(kind)).map(|owner| owner.copies[index]);
            set(&metrics.copies, &[kind.name(), state], counts.sum());
        }
        for operation in Operation::ALL {
            metrics.copy_writes.with_label_values(&[kind.name(), operation.name()]);
        }
    }
}
