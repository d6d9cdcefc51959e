//! Asks the controller to go on with a staged rollout. It writes only a ConfigRollout's `spec.resume`, and needs no config.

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
        config_rollout::{self, ConfigRolloutStatus, Phase, Resume, StoredRollout},
        source::Source,
    },
    copy::model::cached::CachedObject,
    k8s::{ApiClient, Error, Reply},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Every error is a message for the user.
pub struct Resumer<'a> {
    pub client: &'a ApiClient,
    pub source: SourceKey,
    /// The one rule whose rollout is meant. `None` means every rule.
    pub rule: Option<String>,
    /// Whether the change is to skip its remaining steps and the windows.
    pub all: bool,
    /// How long the controller gets for each thing that is waited for.
    pub patience: Duration,
}

/// The change of one rollout that is to be resumed.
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

impl Resumer<'_> {
    /// Reads the source. Returns `None` if it is gone or the user may not read it, as neither stands in the way.
    pub async fn read_source(&self) -> Result<Option<Object>, String> {
        let SourceKey { kind, namespace, name } = &self.source;
        match self.client.get(&kind.kind(), namespace, name).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_not_found() || error.is_forbidden() => Ok(None),
            Err(error) => Err(cannot(&format!("get {}", rollouts::label(&self.source)), &error)),
        }
    }

    /// Finds the changes to resume. If the source has just been edited, it first waits for that edit's rollout to begin.
    pub async fn find(&self, object: Option<&Object>) -> Result<Vec<Change>, String> {
        let (label, deadline) = (rollouts::label(&self.source), Instant::now() + self.patience);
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
                let all = if self.all { " --all" } else { "" };
                return Err(format!(
                    "{label} is marked as a copy, which shares the rollout of its origin; run `bumper resume{all} {}`",
                    rollouts::arguments(origin)
                ));
            }
            let matters = |change: &&Change| self.all || change.status.phase == Phase::Halted;
            let awaits_first = self.all && changes.is_empty() && object.is_some();
            let is_behind = awaits_first || changes.iter().filter(matters).any(|it| may_be_outdated(&it.status));
            if !is_behind || Instant::now() >= deadline {
                break changes;
            }
            sleep(POLL_INTERVAL).await;
        };

        let can_resume = |Change { status, .. }: &Change| {
            !is_outdated(status) && (status.phase == Phase::Halted || (self.all && status.phase == Phase::Progressing))
        };
        if changes.iter().any(can_resume) {
            changes.retain(can_resume);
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
        Err(format!("there is nothing to resume: {why}"))
    }

    async fn list(&self) -> Result<Vec<Change>, String> {
        let namespace = &self.source.namespace;
        let listed = view::rollouts::list(self.client, Some(namespace.clone())).await.map_err(|error: Error| {
            match error.code() {
                Some(404) => "there is nothing to resume: the ConfigRollout CRD is not installed".into(),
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
    pub async fn resume(&self, Change { rule, status }: &Change) -> Result<String, String> {
        let (namespace, name) = (&self.source.namespace, config_rollout::name(rule, &self.source));
        let subject = format!("{} under the rule {}", rollouts::label(&self.source), clip(rule, 63));
        let request = Resume { change: status.change.to_string(), at: Timestamp::now().to_string(), all: self.all };
        let (kind, patch) = (config_rollout::kind(), json!({"spec": {"resume": request}}));
        let written = self.client.patch(&kind, namespace, &name, &patch, Reply::Metadata).await;
        written.map_err(|error| cannot(&format!("patch the ConfigRollout {name} in {namespace}"), &error))?;

        let deadline = Instant::now() + self.patience;
        while Instant::now() < deadline {
            match read(self.client, namespace, &name).await?.status {
                Some(now) if now.change != status.change => {
                    return Err(format!(
                        "{subject} was not resumed, as a newer change has begun; run the command again"
                    ));
                }
                Some(now) if now.resumed_at == request.at => {
                    let effect =
                        if self.all { "It skips the steps and the windows" } else { "Its failures are accepted" };
                    return Ok(format!("Resumed {subject}. {effect} ({}).", rollouts::progress(&now)));
                }
                Some(now) if now.phase == Phase::Complete => {
                    return Ok(format!("The rollout of {subject} has completed."));
                }
                _ => sleep(POLL_INTERVAL).await,
            }
        }
        Err(format!(
            "the request to resume {subject} is stored, but no controller has acted on it within {:?}; one will when it runs",
            self.patience
        ))
    }
}
