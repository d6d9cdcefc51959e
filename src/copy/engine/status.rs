//! Turns a plan into the status of its custom resource. The size of a status is bounded, however large the plan is.

use std::{collections::BTreeSet, fmt::Display};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    plan::{CopyState, CopyStatus, Problem},
    sources::SourceProblem,
};
use crate::{
    base::{
        names::clip,
        object::{Object, elements},
    },
    copy::model::{
        crds::status::{
            CommonStatus, CopyProblem, MirrorStatus, PropagatedCopy, PropagationStatus, SecretPropagationStatus,
        },
        owner::OwnerKind,
        reasons,
    },
};

const MAX_LISTED_PROBLEMS: usize = 20;
const MAX_LISTED_COPIES: usize = 500;

/// The state of one owner and of all its copies.
#[derive(Default)]
pub struct Summary {
    pub copies: Vec<CopyStatus>,
    pub source_problems: Vec<SourceProblem>,
    /// A problem that concerns the owner as a whole, and not one copy.
    pub problem: Option<Problem>,
    /// Advice that is added to the message while the owner is Ready.
    pub hint: Option<String>,
}

impl Summary {
    /// Says why the owner is not Ready, or returns `None` if it is.
    pub fn unready_reason(&self) -> Option<Problem> {
        if let Some(problem) = &self.problem {
            return Some(problem.clone());
        }
        if let Some(problem) = summarize(self.problems()) {
            return Some(problem);
        }
        let is_writing = self.copies.iter().any(|copy| copy.state == CopyState::Pending);
        is_writing.then(|| Problem::new(reasons::SYNCING, "copies are being written"))
    }

    /// Returns one problem for each reason that applies, and not only for the one that the condition shows.
    pub fn problem_of_each_reason(&self) -> Vec<Problem> {
        let mut seen: BTreeSet<_> = self.problem.iter().map(|problem| problem.reason).collect();
        let reasons = self.problems().map(|(_, problem)| problem.reason).filter(|reason| seen.insert(*reason));
        let each = reasons.filter_map(|reason| summarize(self.problems().filter(|(_, it)| it.reason == reason)));
        self.problem.iter().cloned().chain(each).collect()
    }

    /// Returns the status as a merge patch. It leaves out a Mirror's cleanup scope, which is written on its own.
    pub fn status(&self, owner_kind: OwnerKind, owner: &Object, now: Timestamp) -> Value {
        let common = CommonStatus {
            observed_generation: generation(owner),
            copies: self.desired().count(),
            ready: self.desired().filter(|copy| is_settled(copy)).count(),
            conditions: vec![self.condition(owner, now)],
        };
        match owner_kind {
            OwnerKind::ConfigMapPropagation => {
                json!(PropagationStatus { common, copy_configmaps: self.listed_copies() })
            }
            OwnerKind::SecretPropagation => json!(SecretPropagationStatus { common, problems: self.listed_problems() }),
            OwnerKind::Mirror => json!(MirrorStatus { common, problems: self.listed_problems(), cleanup_scope: None }),
        }
    }

    /// Returns the Ready condition. Its transition time changes only when its status does.
    fn condition(&self, owner: &Object, now: Timestamp) -> Condition {
        let (status, reason, message) = match self.unready_reason() {
            Some(problem) => ("False", problem.reason, problem.message),
            None if self.desired().next().is_none() => ("True", "Copied", "there is nothing to copy".into()),
            None if self.desired().all(|copy| copy.state == CopyState::Detached) => {
                ("True", "Copied", "every copy is detached, and no longer follows its source".into())
            }
            None => {
                let hint = self.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
                ("True", "Copied", format!("every copy is up to date{hint}"))
            }
        };
        let unchanged = ready_condition(owner).filter(|stored| stored["status"] == status);
        let stored_time = unchanged.and_then(|stored| Time::deserialize(&stored["lastTransitionTime"]).ok());
        Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: reason.into(),
            message: clip(&message, 1024),
            observed_generation: generation(owner),
            last_transition_time: stored_time.unwrap_or(Time(now)),
        }
    }

    fn listed_copies(&self) -> Vec<PropagatedCopy> {
        let (settled, unsettled): (Vec<_>, Vec<_>) = self.copies.iter().partition(|copy| is_settled(copy));
        each_reason_first(unsettled, |copy| reason(copy)).chain(settled).take(MAX_LISTED_COPIES).map(describe).collect()
    }

    fn listed_problems(&self) -> Vec<CopyProblem> {
        let problems = each_reason_first(self.problems(), |(_, it)| it.reason).map(|(name, problem)| CopyProblem {
            copy: name.to_string(),
            reason: problem.reason.into(),
            message: problem.message.clone(),
        });
        problems.take(MAX_LISTED_PROBLEMS).collect()
    }

    fn desired(&self) -> impl Iterator<Item = &CopyStatus> {
        self.copies.iter().filter(|copy| copy.source_version.is_some())
    }

    /// Yields the problems of the copies and then of the sources, each with the name of its object.
    fn problems(&self) -> impl Iterator<Item = (&dyn Display, &Problem)> {
        let of_copies = self.copies.iter().filter_map(|copy| match &copy.state {
            CopyState::Blocked(problem) => Some((&copy.id as &dyn Display, problem)),
            _ => None,
        });
        of_copies.chain(self.source_problems.iter().map(|source| (&source.name as &dyn Display, &source.problem)))
    }
}

/// Returns the first problem, with the number of the others in its message.
fn summarize<'a>(mut problems: impl Iterator<Item = (&'a dyn Display, &'a Problem)>) -> Option<Problem> {
    let (name, problem) = problems.next()?;
    let others = match problems.count() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    Some(Problem::new(problem.reason, format!("{name}: {}{others}", problem.message)))
}

/// Moves the first entry of each reason to the front, so that a list that is cut short still shows every reason.
fn each_reason_first<T>(
    entries: impl IntoIterator<Item = T>,
    reason: impl Fn(&T) -> &'static str,
) -> impl Iterator<Item = T> {
    let mut seen = BTreeSet::new();
    let (first, rest): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| seen.insert(reason(entry)));
    first.into_iter().chain(rest)
}

/// Returns every reason in the owner's stored status. Those have been announced, also if that was before a restart.
pub fn stored_reasons(owner: &Object) -> BTreeSet<&str> {
    let entries = ["conditions", "problems", "copyConfigmaps"].map(|list| elements(&owner.0["status"][list]));
    entries.into_iter().flatten().filter_map(|entry| entry["reason"].as_str()).collect()
}

/// Returns the Ready condition that is stored in the owner's status.
pub fn ready_condition(owner: &Object) -> Option<&Value> {
    elements(&owner.0["status"]["conditions"]).find(|condition| condition["type"] == "Ready")
}

fn generation(owner: &Object) -> Option<i64> {
    owner.0["metadata"]["generation"].as_i64()
}

/// A copy is settled when bumper has nothing left to do for it.
fn is_settled(copy: &CopyStatus) -> bool {
    matches!(copy.state, CopyState::Ready | CopyState::Detached)
}

fn reason(copy: &CopyStatus) -> &'static str {
    match &copy.state {
        CopyState::Detached => reasons::DETACHED,
        CopyState::Ready => "Copied",
        CopyState::Pending => reasons::SYNCING,
        CopyState::Blocked(problem) => problem.reason,
    }
}

fn describe(copy: &CopyStatus) -> PropagatedCopy {
    let operation = match copy.state {
        CopyState::Detached => "Stop",
        _ if copy.source_version.is_some() => "Copy",
        _ => "Delete",
    };
    let copied_version = copy.source_version.as_deref().filter(|_| copy.state == CopyState::Ready);
    PropagatedCopy {
        name: copy.id.name.to_string(),
        source: copy.source.to_string(),
        operation: operation.into(),
        ready: is_settled(copy),
        reason: reason(copy).into(),
        resource_version_from_source: copied_version.unwrap_or_default().into(),
    }
}
