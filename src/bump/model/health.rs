//! What a dependent's status says of its pods.
//!
//! A status can be older than the change. This module only reads it, and `engine/verdict.rs` decides what it proves.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{
        digest::Digest,
        failure::{Failure, FailureReason},
        object::{Object, elements},
    },
    rule::health::{HealthCheck, HealthRule},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub readiness: Readiness,
    /// This is set if a rollout cannot proceed, or cannot be seen.
    pub unobserved: Option<Unobserved>,
    /// Only the built-in kinds count their pods.
    pub replicas: Option<Box<Replicas>>,
    /// What the status says is wrong.
    pub complaint: Option<Box<Failure>>,
    /// The digest of a field that moves whenever the status is written anew, such as the rule's `changed`.
    pub changed: Option<Digest>,
    /// Under a rule with `changed`, the digest of the whole status.
    pub status: Option<Digest>,
    pub generation: i64,
    pub observed_generation: Option<i64>,
}

/// The counts in a status. Apart from a StatefulSet's, they leave out the pods that are terminating.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Replicas {
    pub wanted: u32,
    /// The pods of the present template.
    pub updated: u32,
    /// The pods of earlier templates.
    pub old: u32,
    pub ready: u32,
    pub available: u32,
    /// Whether a Deployment calls its rollout complete. It goes on doing so if a pod crashes later, and it also does so
    /// when it has no replicas.
    pub is_complete: bool,
    /// Whether its controller replaces no pod while one is not ready, as a StatefulSet's does by default.
    pub is_ordered: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    Ready,
    #[default]
    Unready,
    /// The status itself reports a failure.
    Failed,
}

/// Why nothing can be seen of a rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unobserved {
    NoHealthRule,
    NoReplicas,
    /// The workload has `spec.paused`.
    Paused,
    OnDelete,
    /// A StatefulSet's partition leaves out all the pods that have yet to be replaced.
    Partitioned,
}

impl Health {
    pub fn read(check: Option<HealthCheck<'_>>, object: &Object) -> Self {
        let (spec, status) = (&object.0["spec"], &object.0["status"]);
        // Argo Rollouts writes the number as a string.
        let observed = &status["observedGeneration"];
        let observed_generation = observed.as_i64().or_else(|| observed.as_str()?.parse().ok());
        let health = match check {
            None => Self { unobserved: Some(Unobserved::NoHealthRule), ..Self::default() },
            Some(HealthCheck::Deployment) => deployment(spec, status),
            Some(HealthCheck::StatefulSet) => stateful_set(spec, status),
            Some(HealthCheck::DaemonSet) => daemon_set(spec, status),
            Some(HealthCheck::Conditions(rule)) => by_conditions(rule, &object.0),
        };
        Self { generation: object.generation(), observed_generation, ..health }
    }

    /// Whether the status was written for this generation or a later one.
    pub fn has_observed(&self, generation: i64) -> bool {
        // Without an `observedGeneration`, the rule's `changed` is what shows that a status is new.
        self.observed_generation.map_or(self.must_change(), |observed| observed >= generation)
    }

    /// Whether the status was written for the present spec.
    pub fn is_current(&self) -> bool {
        self.has_observed(self.generation)
    }

    /// Whether the rule has `changed`, so that a status proves nothing until it has moved.
    pub fn must_change(&self) -> bool {
        self.status.is_some()
    }

    /// Whether the status suggests that pods of an earlier template still run.
    pub fn may_run_earlier_template(&self) -> bool {
        let has_old_pods = self.replicas.as_ref().map_or(self.readiness != Readiness::Ready, |it| it.old > 0);
        let lags = self.observed_generation.is_some_and(|observed| observed < self.generation);
        (has_old_pods || lags) && self.unobserved != Some(Unobserved::NoHealthRule)
    }

    /// How many of the pods that it should have are not available.
    pub fn missing_pods(&self) -> u32 {
        self.replicas.as_ref().map_or(0, |it| it.wanted.saturating_sub(it.available))
    }

    fn of_replicas(replicas: Replicas, spec: &Value) -> Self {
        let Replicas { wanted, updated, old, available, .. } = replicas;
        let is_ready = wanted > 0 && old == 0 && updated.min(available) >= wanted;
        let readiness = if is_ready { Readiness::Ready } else { Readiness::Unready };
        Self { readiness, unobserved: unobserved(spec), replicas: Some(Box::new(replicas)), ..Self::default() }
    }
}

impl Replicas {
    /// `fields` names the counts of all pods, and of those that are updated, ready and available.
    fn read(wanted: u32, status: &Value, fields: [&str; 4]) -> Self {
        let [all, updated, ready, available] = fields.map(|field| count(&status[field]).unwrap_or(0));
        let old = all.saturating_sub(updated);
        Self { wanted, updated, old, ready, available, is_complete: false, is_ordered: false }
    }

    fn with_spec(spec: &Value, status: &Value) -> Self {
        let fields = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"];
        Self::read(count(&spec["replicas"]).unwrap_or(1), status, fields)
    }
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn complaint(reason: FailureReason, message: &Value) -> Failure {
    Failure::new(reason, message.as_str().unwrap_or_default())
}

fn unobserved(spec: &Value) -> Option<Unobserved> {
    if spec["replicas"] == 0 {
        Some(Unobserved::NoReplicas)
    } else if spec["paused"] == true {
        Some(Unobserved::Paused)
    } else {
        (spec["updateStrategy"]["type"] == "OnDelete").then_some(Unobserved::OnDelete)
    }
}

fn deployment(spec: &Value, status: &Value) -> Health {
    let condition = |name: &str| elements(&status["conditions"]).find(|it| it["type"] == name).unwrap_or(&Value::Null);
    let (progressing, refusal) = (condition("Progressing"), condition("ReplicaFailure"));
    let mut replicas = Replicas::with_spec(spec, status);
    // With the Recreate strategy, the previous rollout's condition stays until the old pods are gone. While they
    // shut down, the status counts no pods at all.
    let has_new_pods = replicas.old == 0 && (replicas.updated > 0 || replicas.wanted == 0);
    replicas.is_complete = progressing["reason"] == "NewReplicaSetAvailable" && has_new_pods;
    let mut health = Health::of_replicas(replicas, spec);
    if health.readiness != Readiness::Ready && progressing["reason"] == "ProgressDeadlineExceeded" {
        health.readiness = Readiness::Failed;
        health.changed = Some(Digest::of([progressing.to_string()]));
        health.complaint = Some(complaint(FailureReason::Reported, &progressing["message"]).into());
    }
    if refusal["status"] == "True" {
        let is_quota = refusal["message"].as_str().is_some_and(|message| message.contains("quota"));
        let reason = if is_quota { FailureReason::Quota } else { FailureReason::Admission };
        health.complaint = Some(complaint(reason, &refusal["message"]).into());
    }
    health
}

fn stateful_set(spec: &Value, status: &Value) -> Health {
    let replicas =
        Replicas { is_ordered: spec["podManagementPolicy"] != "Parallel", ..Replicas::with_spec(spec, status) };
    let Replicas { wanted, updated, old, available, .. } = replicas;
    let partition = count(&spec["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or(0);
    let has_reached_partition = partition >= wanted || (updated >= wanted - partition && available >= wanted);
    let is_partitioned = partition > 0 && old > 0 && has_reached_partition;
    let health = Health::of_replicas(replicas, spec);
    Health { unobserved: health.unobserved.or(is_partitioned.then_some(Unobserved::Partitioned)), ..health }
}

fn daemon_set(spec: &Value, status: &Value) -> Health {
    let wanted = count(&status["desiredNumberScheduled"]).unwrap_or(0);
    let fields = ["currentNumberScheduled", "updatedNumberScheduled", "numberReady", "numberAvailable"];
    let matches_no_node = wanted == 0 && !status["observedGeneration"].is_null();
    let health = Health::of_replicas(Replicas::read(wanted, status, fields), spec);
    Health { unobserved: matches_no_node.then_some(Unobserved::NoReplicas).or(health.unobserved), ..health }
}

fn by_conditions(rule: &HealthRule, object: &Value) -> Health {
    let readiness = if rule.failed.iter().any(|condition| condition.holds(object)) {
        Readiness::Failed
    } else if rule.ready.iter().all(|condition| condition.holds(object)) {
        Readiness::Ready
    } else {
        Readiness::Unready
    };
    Health {
        readiness,
        unobserved: unobserved(&object["spec"]),
        complaint: (readiness == Readiness::Failed)
            .then(|| complaint(FailureReason::Reported, &object["status"]["message"]).into()),
        changed: rule.changed.as_ref().map(|path| Digest::of(path.select(object).map(Value::to_string))),
        status: rule.changed.as_ref().map(|_| Digest::of([object["status"].to_string()])),
        ..Health::default()
    }
}
