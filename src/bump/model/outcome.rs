//! The outcome of a dependent's last bump: whether its pods have come to run with the change.
//!
//! It follows from the object alone, so the commands and a restarted controller agree on it.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{
    dependent::Dependent,
    health::{Readiness, Unobserved},
    record::{AtBump, LastBump, Record},
    undo::UndoneBy,
};
use crate::{base::digest::Digest, rule::Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It has been bumped, and is not yet healthy with the change.
    Rolling,
    Done,
    Failed(Failure),
    /// Someone took the counter back, so some pods may still have the old content.
    Undone(UndoneBy),
    Unobserved(Unobserved),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The dependent's own status says so.
    Reported,
    /// The rule's `health.deadline` has passed.
    Deadline,
}

impl Outcome {
    pub const NAMES: [&str; 5] = ["rolling", "done", "failed", "undone", "unobserved"];

    /// Returns the outcome of the last bump in `record`. There is none if the dependent was never bumped, if 0.1.0 did
    /// that, or if someone has given it another pod template since.
    pub fn of(rule: &Rule, dependent: &Dependent, record: &Record, now: Timestamp) -> Option<Self> {
        let last = record.last.as_ref()?;
        // If the rule has moved its counter since, the new place says nothing about that bump.
        let at_bump = last.rollout.as_deref().filter(|it| it.counter == counter_digest(rule))?;
        let (health, is_taken_back) = (&dependent.health, dependent.counter < record.count);
        if !at_bump.has_template_of(dependent) {
            // This may be a rollback to pods that were never replaced. If it is not, the controller says so in the record.
            let may_have_old_content = is_taken_back && health.has_finished;
            let is_settled = health.unobserved.is_none() && health.has_observed(health.generation);
            return (may_have_old_content && is_settled).then_some(Self::Undone(dependent.undone_by));
        }
        match health.unobserved {
            Some(why @ (Unobserved::NoHealthRule | Unobserved::NoReplicas)) => return Some(Self::Unobserved(why)),
            _ if is_taken_back => return Some(Self::Undone(dependent.undone_by)),
            Some(why) => return Some(Self::Unobserved(why)),
            None => {}
        }

        // The record's own writes raise a Deployment's generation too, so it is the bump's generation that counts.
        let is_after_bump = health.has_observed(at_bump.generation.saturating_add(1).min(health.generation));
        let has_changed = health.changed != at_bump.changed;
        let is_new_failure = health.readiness == Readiness::Failed && (has_changed || at_bump.was != Readiness::Failed);
        Some(if is_after_bump && health.has_finished && (has_changed || !health.must_change) {
            Self::Done
        } else if is_after_bump && is_new_failure {
            Self::Failed(Failure::Reported)
        } else if now >= last.deadline(rule) {
            Self::Failed(Failure::Deadline)
        } else {
            Self::Rolling
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Rolling => "rolling",
            Self::Done => "done",
            Self::Failed(_) => "failed",
            Self::Undone(_) => "undone",
            Self::Unobserved(_) => "unobserved",
        }
    }

    /// Says why the dependent may not run with the change, and what its owner can do.
    pub fn reason(self) -> Option<&'static str> {
        Some(match self {
            Self::Rolling | Self::Done => return None,
            Self::Failed(Failure::Reported) => "its status reports that the rollout has failed",
            Self::Failed(Failure::Deadline) => "it is not healthy, and the rule's `health.deadline` has passed",
            Self::Undone(by) => by.reason(),
            Self::Unobserved(Unobserved::NoHealthRule) => {
                "the rule has no `health` that says when this kind is healthy"
            }
            Self::Unobserved(Unobserved::NoReplicas) => "it has no replicas",
            Self::Unobserved(Unobserved::Paused) => {
                "it has `spec.paused`, so its pods restart only after `kubectl rollout resume`"
            }
            Self::Unobserved(Unobserved::Partitioned) => "its `partition` leaves out every pod, so none restarts",
            Self::Unobserved(Unobserved::OnDelete) => {
                "its update strategy is OnDelete, so a pod gets the change only when it is deleted; delete the pods, or \
                 use the RollingUpdate strategy"
            }
        })
    }
}

impl AtBump {
    /// Notes what the dependent is like just before its bump.
    pub fn of(rule: &Rule, dependent: &Dependent) -> Self {
        let health = &dependent.health;
        Self {
            counter: counter_digest(rule),
            template: dependent.template.map(|template| template.digest),
            generation: health.generation,
            changed: health.changed,
            was: health.readiness,
        }
    }

    /// Whether the dependent still has the pod template that was bumped, apart from the counter.
    pub fn has_template_of(&self, dependent: &Dependent) -> bool {
        self.template == dependent.template.map(|template| template.digest)
    }
}

impl LastBump {
    /// When a rollout that is still unfinished counts as failed.
    pub fn deadline(&self, rule: &Rule) -> Timestamp {
        // The time of the bump is rounded down to a second.
        let allowed =
            SignedDuration::try_from(rule.health.deadline()).unwrap_or_default() + SignedDuration::from_secs(1);
        self.at.checked_add(allowed).unwrap_or(Timestamp::MAX)
    }
}

fn counter_digest(rule: &Rule) -> Digest {
    Digest::of(rule.counter.fields())
}
