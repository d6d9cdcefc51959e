//! What copying says of its work: log lines, Events and metrics.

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
        plan::{Action, State},
        status::{Summary, ready_condition},
    },
    model::{api::Api, item::NamespacedName},
};
use crate::{
    base::object::{Name, Object, ObjectRef, SourceKind, Version},
    config::Copies,
    k8s::Error,
    telemetry::metrics::{Metrics, set},
};

const COPY_STATES: [&str; 4] = ["ready", "detached", "pending", "blocked"];

/// By the uid of the custom resource.
pub type Tallies = Arc<Mutex<BTreeMap<Name, Tally>>>;

pub struct Tally {
    api: Api,
    state: &'static str,
    kind: Option<SourceKind>,
    /// In the order of [`COPY_STATES`].
    copies: [usize; 4],
}

/// Speaks for one custom resource.
pub struct Reporter {
    copier: Arc<Copier>,
    api: Api,
    owner: ObjectRef,
    /// By an Event's reason: the first copy and the count, since the last announcement.
    done: BTreeMap<&'static str, (NamespacedName, usize)>,
    last_error: Option<Error>,
    /// In a dry run: the writes that have been logged, each with the version of its source.
    foretold: BTreeSet<(&'static str, NamespacedName, Option<Version>)>,
}

impl Reporter {
    pub fn new(copier: Arc<Copier>, api: Api, owner: ObjectRef) -> Self {
        Self { copier, api, owner, done: BTreeMap::new(), last_error: None, foretold: BTreeSet::new() }
    }

    pub fn did(&mut self, done: Option<(Operation, NamespacedName)>) {
        let Some((operation, copy)) = done else { return };
        tracing::debug!(owner = %self.owner, %copy, operation = operation.name(), "wrote a copy");
        let reason = match operation {
            Operation::Create | Operation::Update => "Copied",
            Operation::Delete => "CopyDeleted",
            Operation::Release => "CopyReleased",
        };
        self.done.entry(reason).or_insert((copy, 0)).1 += 1;
    }

    /// Logs each write that the last plan did not have.
    pub fn would_do(&mut self, actions: &[Action]) {
        let described = actions.iter().map(|action| {
            let (verb, version) = match action {
                Action::Put(wanted, _) => ("write a copy", Some(wanted.template.source.version())),
                Action::Delete(_) => ("delete a copy", None),
                Action::Release(_) | Action::Detach(_) => ("release a copy", None),
                Action::Finalize(_, true) => ("add a finalizer to a source, and then copy it", None),
                Action::Finalize(_, false) => ("remove a finalizer from a source", None),
            };
            (verb, action.place().clone(), version)
        });
        let before = std::mem::replace(&mut self.foretold, described.collect());
        for (verb, object, _) in self.foretold.difference(&before) {
            tracing::info!(owner = %self.owner, %object, "would {verb}");
        }
    }

    pub fn would_report(&self, status: &Value) {
        tracing::info!(owner = %self.owner, reason = status["conditions"][0]["reason"].as_str(), "would write the status");
    }

    /// One Event for each kind of write, however many copies there are, and one for a new obstacle.
    pub fn announce(&mut self, before: &Object, summary: &Summary) {
        let (owner, events) = (&self.owner, &self.copier.context.events);
        for (reason, (first, count)) in std::mem::take(&mut self.done) {
            let copies = if count == 1 { first.to_string() } else { format!("{first} and {} more", count - 1) };
            tracing::info!(%owner, reason, copies, "copies written");
            events.normal(owner.clone(), reason, &copies);
        }
        let obstacle = summary.obstacle().filter(|it| !matches!(it.reason, "Syncing" | "Suspended"));
        if let Some(problem) =
            obstacle.filter(|it| ready_condition(before).is_none_or(|was| was["reason"] != it.reason))
        {
            tracing::warn!(%owner, reason = problem.reason, cause = problem.message, "not ready");
            events.warning(owner.clone(), problem.reason, &problem.message);
        }
    }

    pub fn cannot_update(&mut self, error: &Error) {
        if self.last_error.replace(error.clone()).as_ref() != Some(error) {
            tracing::warn!(owner = %self.owner, cause = format!("{error}{}", error.advice()), "cannot update; will keep trying");
        }
    }

    pub fn count(&self, kind: Option<SourceKind>, summary: &Summary) {
        let mut copies = [0; 4];
        for entry in &summary.entries {
            copies[match entry.state {
                State::Ready => 0,
                State::Detached => 1,
                State::Pending => 2,
                State::Blocked(_) => 3,
            }] += 1;
        }
        let state =
            summary.obstacle().map_or("ready", |it| if it.reason == "Suspended" { "suspended" } else { "unready" });
        self.copier.tallies.lock().insert(self.owner.uid.clone(), Tally { api: self.api, state, kind, copies });
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.copier.tallies.lock().remove(&self.owner.uid);
    }
}

pub fn publish(metrics: &Metrics, config: &Copies, tallies: &BTreeMap<Name, Tally>) {
    for api in Api::enabled(config) {
        for state in ["ready", "unready", "suspended"] {
            let owners = tallies.values().filter(|tally| tally.api == api && tally.state == state);
            set(&metrics.copy_owners, &[&api.kind().name, state], owners.count());
        }
    }
    for kind in config.kinds() {
        for (at, state) in COPY_STATES.into_iter().enumerate() {
            let counts = tallies.values().filter(|tally| tally.kind == Some(kind)).map(|tally| tally.copies[at]);
            set(&metrics.copies, &[kind.name(), state], counts.sum());
        }
        for operation in Operation::ALL {
            metrics.copy_writes.with_label_values(&[kind.name(), operation.name()]);
        }
    }
}
