//! What a dependent's status says of its pods. The built-in kinds are read as `kubectl rollout status` reads them.
//!
//! A status can be older than the bump. This module only reads it, and `outcome.rs` decides what it proves.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{
        digest::Digest,
        object::{Object, elements},
    },
    rule::health::{HealthCheck, HealthRule},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health {
    pub readiness: Readiness,
    /// This is set if the status cannot show what a bump does.
    pub unobserved: Option<Unobserved>,
    /// Whether every pod has been replaced, and has been available. Only a Deployment still shows that once it is unready.
    pub has_finished: bool,
    /// Whether pods of an earlier template may still run.
    pub has_old_pods: bool,
    /// The digest of a field that moves whenever the status is written anew, such as the rule's `changed`.
    pub changed: Option<Digest>,
    /// Whether `changed` has to move before the status proves that a bump has succeeded.
    pub must_change: bool,
    pub generation: i64,
    pub observed_generation: Option<i64>,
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
    /// A StatefulSet's partition leaves out all of its pods.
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
        self.observed_generation.map_or(self.must_change, |observed| observed >= generation)
    }

    /// Whether the status proves that no pod is left from an earlier template.
    pub fn runs_only_present_template(&self) -> bool {
        let has_no_pods = self.unobserved == Some(Unobserved::NoReplicas) && !self.has_old_pods;
        (self.has_finished || has_no_pods) && self.has_observed(self.generation)
    }

    /// Whether the status suggests that pods of an earlier template may still run.
    pub fn may_run_earlier_template(&self) -> bool {
        self.has_old_pods || self.observed_generation.is_some_and(|observed| observed < self.generation)
    }

    /// Makes the health of a kind whose status says no more than whether it is ready at present.
    fn at_present(is_ready: bool) -> Self {
        let readiness = if is_ready { Readiness::Ready } else { Readiness::Unready };
        Self { readiness, has_finished: is_ready, ..Self::default() }
    }
}

/// The API server leaves out a count of 0.
fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}

fn wanted_replicas(spec: &Value) -> i64 {
    spec["replicas"].as_i64().unwrap_or(1)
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
    let updated = count(&status["updatedReplicas"]);
    let has_old_pods = count(&status["replicas"]) > updated;
    let is_ready = updated >= wanted_replicas(spec) && !has_old_pods && count(&status["availableReplicas"]) >= updated;
    let progressing = elements(&status["conditions"]).find(|it| it["type"] == "Progressing").unwrap_or(&Value::Null);
    let readiness = match &progressing["reason"] {
        _ if is_ready => Readiness::Ready,
        reason if reason == "ProgressDeadlineExceeded" => Readiness::Failed,
        _ => Readiness::Unready,
    };
    Health {
        readiness,
        unobserved: unobserved(spec),
        // With the Recreate strategy, the previous rollout's condition stays until the old pods are gone. While they
        // shut down, the status counts no pods at all.
        has_finished: is_ready || (progressing["reason"] == "NewReplicaSetAvailable" && !has_old_pods && updated > 0),
        has_old_pods,
        changed: (readiness == Readiness::Failed).then(|| Digest::of([progressing.to_string()])),
        ..Health::default()
    }
}

fn stateful_set(spec: &Value, status: &Value) -> Health {
    let (wanted, updated) = (wanted_replicas(spec), count(&status["updatedReplicas"]));
    let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64();
    let is_updated = match partition {
        Some(partition) => updated >= wanted.saturating_sub(partition),
        None => status["currentRevision"] == status["updateRevision"],
    };
    Health {
        unobserved: unobserved(spec).or((partition >= Some(wanted)).then_some(Unobserved::Partitioned)),
        has_old_pods: count(&status["replicas"]) > updated,
        ..Health::at_present(is_updated && count(&status["readyReplicas"]) >= wanted)
    }
}

fn daemon_set(spec: &Value, status: &Value) -> Health {
    let (wanted, updated) = (count(&status["desiredNumberScheduled"]), count(&status["updatedNumberScheduled"]));
    let matches_no_node = wanted == 0 && !status["observedGeneration"].is_null();
    Health {
        unobserved: matches_no_node.then_some(Unobserved::NoReplicas).or(unobserved(spec)),
        has_old_pods: count(&status["currentNumberScheduled"]) > updated,
        ..Health::at_present(wanted > 0 && updated >= wanted && count(&status["numberAvailable"]) >= wanted)
    }
}

fn by_conditions(rule: &HealthRule, object: &Value) -> Health {
    let has_failed = rule.failed.iter().any(|condition| condition.holds(object));
    let is_ready = !has_failed && rule.ready.iter().all(|condition| condition.holds(object));
    let at_present = Health::at_present(is_ready);
    Health {
        readiness: if has_failed { Readiness::Failed } else { at_present.readiness },
        unobserved: unobserved(&object["spec"]),
        has_old_pods: !is_ready,
        changed: rule.changed.as_ref().map(|path| Digest::of(path.select(object).map(Value::to_string))),
        must_change: rule.changed.is_some(),
        ..at_present
    }
}
