//! Keeps a ConfigRollout in the cluster equal to the status that its rollout has reached, one request at a time.

use serde_json::{Value, json};

use crate::{
    base::{copy_link::SourceKey, object::Version},
    bump::{
        engine::freshness::{Freshness, SeenIn, Tick},
        model::config_rollout::{self, ConfigRolloutSpec, ConfigRolloutStatus, Phase, RolloutSource, StoredRollout},
    },
};

#[derive(Default)]
pub struct Storage {
    /// The status that the rollout has reached. The API server may not have it yet.
    pub status: Option<ConfigRolloutStatus>,
    /// The latest view of the object. It is `None` if there is no object.
    stored: Option<StoredRollout>,
    freshness: Freshness,
    /// The status of our last write, by which we know it when the watch shows it.
    sent: Option<ConfigRolloutStatus>,
    /// Whether `stored` may be out of date, as it is after a failed write and for a new leader.
    must_be_read: bool,
    is_requesting: bool,
    is_unwanted: bool,
    /// How many requests have failed since the last write that succeeded.
    pub failures: u32,
}

#[derive(Clone, Debug)]
pub enum Action {
    Get,
    Create(Value),
    /// This is a merge patch, on the condition that the object is still as it was last seen.
    PatchStatus(Value),
    Delete {
        uid: String,
        resource_version: String,
    },
}

impl Storage {
    pub fn is_empty(&self) -> bool {
        self.status.is_none() && self.stored.is_none() && !self.is_requesting
    }

    pub fn is_stored(&self) -> bool {
        self.stored.is_some()
    }

    /// The generation of the object, which it is about to have if it has yet to be created.
    pub fn generation(&self) -> i64 {
        self.stored.as_ref().map_or(1, |stored| stored.generation)
    }

    pub fn spec(&self) -> Option<&ConfigRolloutSpec> {
        Some(&self.stored.as_ref()?.spec)
    }

    /// Whether the API server is known to hold the present step.
    pub fn has_stored_step(&self) -> bool {
        let both = self.stored_status().zip(self.status.as_ref());
        !self.must_be_read && both.is_some_and(|(stored, status)| stored.agrees_apart_from_counts(status))
    }

    pub fn remove(&mut self) {
        (self.status, self.is_unwanted) = (None, true);
    }

    /// Makes sure that an unfinished rollout is read again before it goes on. The previous leader may have halted it.
    pub fn distrust(&mut self) {
        self.must_be_read |= self.stored_status().is_some_and(|status| status.phase != Phase::Complete);
    }

    /// Takes in a view of the object, or with `None` its absence. A halt outlasts the object's deletion, as it is
    /// created again from memory.
    pub fn observe(&mut self, view: Option<StoredRollout>, version: Version, seen_in: SeenIn, now: Tick) {
        if !self.freshness.admit(version, seen_in, now) {
            return;
        }
        let status = view.as_ref().and_then(|view| view.status.as_ref());
        let is_from_other_writer = status.is_some() && status != self.stored_status() && status != self.sent.as_ref();
        if is_from_other_writer {
            self.status = status.cloned();
        }
        self.stored = view;
    }

    /// Forgets the object if the list that was sent at this tick has ended without it.
    pub fn finish_list(&mut self, sent_tick: Tick) {
        if self.freshness.read_tick < sent_tick && self.freshness.stored_tick < sent_tick {
            self.stored = None;
        }
    }

    /// Returns the request that is due, if any. No other is returned before [`Self::end_request`].
    pub fn begin_request(&mut self, rule: &str, source: &SourceKey) -> Option<Action> {
        let action = match (&self.stored, &self.status) {
            _ if self.is_requesting => return None,
            _ if self.must_be_read => Action::Get,
            (None, Some(_)) => Action::Create(new_object(rule, source)),
            (Some(stored), Some(status)) if stored.status.as_ref() != Some(status) => {
                self.sent = Some(status.clone());
                Action::PatchStatus(json!({"metadata": {"resourceVersion": stored.resource_version}, "status": status}))
            }
            (Some(StoredRollout { uid, resource_version, .. }), None) if self.is_unwanted => {
                Action::Delete { uid: uid.clone(), resource_version: resource_version.clone() }
            }
            _ => return None,
        };
        self.is_requesting = true;
        Some(action)
    }

    /// Whether a reply shows that the request did its job. If a webhook or an outdated CRD has dropped part of a status,
    /// that must count as a failure, or it would be written again at once and without end.
    pub fn is_reply_to(&self, action: &Action, reply: &StoredRollout) -> bool {
        !matches!(action, Action::PatchStatus(_)) || reply.status == self.sent
    }

    pub fn end_request(&mut self, action: &Action, has_succeeded: bool) {
        (self.is_requesting, self.must_be_read, self.is_unwanted) = (false, !has_succeeded, false);
        match (action, has_succeeded) {
            (_, false) => self.failures = self.failures.saturating_add(1),
            (Action::PatchStatus(_), true) => self.failures = 0,
            _ => {}
        }
    }

    /// Goes on as if the status had been stored, which is what a dry run does.
    pub fn pretend_stored(&mut self, rule: &str, source: &SourceKey) {
        self.stored = self.status.clone().map(|status| StoredRollout {
            source: source.clone(),
            uid: String::new(),
            generation: 1,
            resource_version: String::new(),
            spec: new_spec(rule, source),
            status: Some(status),
        });
    }

    fn stored_status(&self) -> Option<&ConfigRolloutStatus> {
        self.stored.as_ref()?.status.as_ref()
    }
}

fn new_spec(rule: &str, source: &SourceKey) -> ConfigRolloutSpec {
    let source = RolloutSource { kind: source.kind, name: source.name.to_string() };
    ConfigRolloutSpec { rule: rule.into(), source, resume: None, halt: None }
}

fn new_object(rule: &str, source: &SourceKey) -> Value {
    let kind = config_rollout::kind();
    json!({
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": config_rollout::name(rule, source)},
        "spec": new_spec(rule, source),
    })
}
