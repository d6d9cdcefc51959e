//! Asks the controller to halt a staged rollout, or to go on with it. It writes only a ConfigRollout's spec, and needs no config.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    inspect::rollouts,
    tree::cannot,
    view::{
        self,
        rollouts::{Present, marked_origin},
    },
};
use crate::{
    base::{
        copy_link::SourceKey,
        names::{clip, is_dns_subdomain},
        object::Object,
    },
    bump::model::{
        config_rollout::{self, ConfigRolloutStatus, HaltRequest, Phase, Resume, StoredRollout},
        source::Source,
    },
    copy::model::cached::CachedObject,
    k8s::{ApiClient, Error, Reply},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    Halt,
    /// It ends a halt, or approves a step.
    Resume,
    /// The change also skips its remaining steps and the windows.
    ResumeAll,
}

impl Request {
    fn verb(self) -> &'static str {
        if self == Self::Halt { "halt" } else { "resume" }
    }

    fn applies_to(self, phase: Phase) -> bool {
        phase != Phase::Complete && (self != Self::Resume || phase != Phase::Progressing)
    }
}

/// Every error is a message for the user.
pub struct Requester<'a> {
    pub client: &'a ApiClient,
    pub source: SourceKey,
    /// The one rule whose rollout is meant. `None` means every rule.
    pub rule: Option<String>,
    pub request: Request,
    /// How long the controller gets for each thing that is waited for.
    pub patience: Duration,
}

/// The change of one rollout that a request is for.
pub struct Change {
    rule: String,
    status: ConfigRolloutStatus,
}

/// Reads the ConfigRollout with this name.
pub async fn read(client: &ApiClient, namespace: &str, name: &str) -> Result<StoredRollout, String> {
    let what = format!("the ConfigRollout {name} in the namespace {namespace}");
    let object = client.get(&config_rollout::kind(), namespace, name).await.map_err(|error| {
        if error.is_not_found() { format!("{what} was not found") } else { cannot(&format!("get {what}"), &error) }
    })?;
    let rollout = StoredRollout::read(&object).filter(|rollout| is_dns_subdomain(&rollout.source.name));
    rollout.ok_or_else(|| format!("bumper did not make {what}"))
}

impl Requester<'_> {
    /// Reads the source. Returns `None` if it is gone or the user may not read it, as neither stands in the way.
    pub async fn read_source(&self) -> Result<Option<Object>, String> {
        let SourceKey { kind, namespace, name } = &self.source;
        match self.client.get(&kind.kind(), namespace, name).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_not_found() || error.is_forbidden() => Ok(None),
            Err(error) => {
                Err(cannot(&format!("get {}", rollouts::label(&self.source, &self.source.namespace)), &error))
            }
        }
    }

    /// Finds the changes that the request is for. If the source has just been edited, it first waits for that edit's rollout to begin.
    pub async fn find(&self, object: Option<&Object>) -> Result<Vec<Change>, String> {
        let (verb, is_for_any) = (self.request.verb(), self.request != Request::Resume);
        let (label, deadline) = (rollouts::label(&self.source, &self.source.namespace), Instant::now() + self.patience);
        let origin = object.and_then(|object| marked_origin(self.source.kind, &CachedObject::new(object)));
        let content = object.map(Source::new);
        let present = content.as_ref().map(|content| Present { source: &self.source, content, key: None });
        // A Secret cannot be compared here. One that is newer than the status may have only new labels.
        let is_outdated =
            |status: &ConfigRolloutStatus| present.as_ref().and_then(|it| it.is_change_of(status)) == Some(false);
        let may_be_outdated =
            |status: &ConfigRolloutStatus| match present.as_ref().and_then(|it| it.is_change_of(status)) {
                Some(is_present) => !is_present,
                None => object.is_some_and(|object| object.version() > status.source_version),
            };

        let mut changes = loop {
            let changes = self.list().await?;
            if let Some(origin) = origin.as_ref().filter(|_| changes.is_empty()) {
                let all = if self.request == Request::ResumeAll { " --all" } else { "" };
                return Err(format!(
                    "{label} is marked as a copy, which shares the rollout of its origin; run `bumper {verb}{all} {}`",
                    rollouts::arguments(origin)
                ));
            }
            let matters = |change: &&Change| is_for_any || self.request.applies_to(change.status.phase);
            let awaits_first = is_for_any && changes.is_empty() && object.is_some();
            let is_behind = awaits_first || changes.iter().filter(matters).any(|it| may_be_outdated(&it.status));
            if !is_behind || Instant::now() >= deadline {
                break changes;
            }
            sleep(POLL_INTERVAL).await;
        };

        let is_meant = |Change { status, .. }: &Change| !is_outdated(status) && self.request.applies_to(status.phase);
        if changes.iter().any(is_meant) {
            changes.retain(is_meant);
            return Ok(changes);
        }
        let under = self.rule.as_ref().map(|rule| format!(" under the rule {}", clip(rule, 63))).unwrap_or_default();
        let why = match changes.iter().map(|it| &it.status).min_by_key(|status| status.phase == Phase::Complete) {
            None => {
                format!("{label} has no ConfigRollout{under}; one appears when it changes under a rule with `rollout`")
            }
            Some(status) if is_outdated(status) => format!(
                "the latest edit of {label} has no rollout; it may concern no dependent, be within `quiet`, or the \
                 controller may be down"
            ),
            Some(status) if status.phase == Phase::Complete => format!("the rollout of {label} is complete"),
            Some(status) => {
                format!("the rollout of {label} is not halted ({}); --all skips its steps", rollouts::progress(status))
            }
        };
        Err(format!("there is nothing to {verb}: {why}"))
    }

    async fn list(&self) -> Result<Vec<Change>, String> {
        let namespace = &self.source.namespace;
        let listed = view::rollouts::list(self.client, Some(namespace.clone())).await.map_err(|error: Error| {
            match error.code() {
                Some(404) => {
                    format!("there is nothing to {}: the ConfigRollout CRD is not installed", self.request.verb())
                }
                _ => cannot(&format!("list the ConfigRollouts in {namespace}"), &error),
            }
        })?;
        let is_meant = |it: &StoredRollout| {
            it.source == self.source && self.rule.as_ref().is_none_or(|rule| *rule == it.spec.rule)
        };
        let meant = listed.into_iter().filter(is_meant);
        Ok(meant.filter_map(|it| Some(Change { rule: it.spec.rule, status: it.status? })).collect())
    }

    /// Writes the request, and waits for the controller to act on it. Returns a sentence that says what happened.
    pub async fn send(&self, Change { rule, status }: &Change) -> Result<String, String> {
        let (namespace, name) = (&self.source.namespace, config_rollout::name(rule, &self.source));
        let subject =
            format!("{} under the rule {}", rollouts::label(&self.source, &self.source.namespace), clip(rule, 63));
        let (change, at, verb) = (status.change.to_string(), Timestamp::now().to_string(), self.request.verb());
        // Each request removes the other, so the later one wins even if no controller runs.
        let spec = match self.request {
            Request::Halt => json!({"halt": HaltRequest { change, at: at.clone() }, "resume": null}),
            _ => {
                json!({"resume": Resume { change, at: at.clone(), all: self.request == Request::ResumeAll }, "halt": null})
            }
        };
        let written =
            self.client.patch(&config_rollout::kind(), namespace, &name, &json!({"spec": spec}), Reply::Metadata).await;
        written.map_err(|error| cannot(&format!("patch the ConfigRollout {name} in {namespace}"), &error))?;

        let deadline = Instant::now() + self.patience;
        while Instant::now() < deadline {
            match read(self.client, namespace, &name).await?.status {
                Some(now) if now.change != status.change => {
                    return Err(format!("cannot {verb} {subject}, as a newer change has begun; run the command again"));
                }
                Some(now) if now.halted_at == at => {
                    return Ok(format!(
                        "Halted {subject}. No further dependent gets the change ({}).",
                        rollouts::progress(&now)
                    ));
                }
                Some(now) if now.resumed_at == at => {
                    let effect = match status.phase {
                        _ if self.request == Request::ResumeAll => "It skips the steps and the windows",
                        _ if now.phase == Phase::AwaitingApproval => "It now awaits approval",
                        Phase::AwaitingApproval => "Its step is approved",
                        _ if status.counts.failed == 0 => "Its steps go on",
                        _ => "Its failures are accepted",
                    };
                    return Ok(format!("Resumed {subject}. {effect} ({}).", rollouts::progress(&now)));
                }
                Some(now) if now.phase == Phase::Complete && self.request == Request::Halt => {
                    return Err(format!("there is nothing to halt: the rollout of {subject} has completed"));
                }
                Some(now) if now.phase == Phase::Complete => {
                    return Ok(format!("The rollout of {subject} has completed."));
                }
                _ => sleep(POLL_INTERVAL).await,
            }
        }
        Err(format!(
            "the request to {verb} {subject} is stored, but no controller has acted on it within {:?}; one will when it runs",
            self.patience
        ))
    }
}
