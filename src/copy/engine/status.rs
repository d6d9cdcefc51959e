//! The status of a custom resource, from its plan. Its size is bounded whatever the plan's.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::plan::{CopyState, CopyStatus, Problem};
use crate::{
    base::{
        names::clip,
        object::{Object, elements},
    },
    copy::model::{owner::OwnerKind, scope::Scope},
};

const MAX_PROBLEMS: usize = 20;
const MAX_ENTRIES: usize = 500;

/// The namespaces of other clusters that a Mirror has written to, and so must clean up, even
/// after its spec has stopped naming them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CleanupScope {
    pub from: Scope,
    pub to: Scope,
}

impl CleanupScope {
    pub fn of(owner: &Object) -> Self {
        Self::deserialize(&owner.0["status"]["reach"]).unwrap_or_default()
    }
}

/// How an owner stands.
#[derive(Default)]
pub struct Summary {
    pub copies: Vec<CopyStatus>,
    /// One that is not about a single copy.
    pub problem: Option<Problem>,
}

impl Summary {
    /// Why it is not Ready.
    pub fn unready_reason(&self) -> Option<Problem> {
        let mut blocked = self.copies.iter().filter_map(|entry| Some((entry, problem(entry)?)));
        let first = blocked.next().map(|(entry, Problem { reason, message })| {
            let more = Some(blocked.count()).filter(|more| *more > 0).map(|more| format!(" (and {more} more)"));
            Problem::new(reason, format!("{}: {message}{}", entry.id, more.unwrap_or_default()))
        });
        let pending = self.copies.iter().any(|entry| entry.state == CopyState::Pending);
        self.problem.clone().or(first).or_else(|| pending.then(|| Problem::new("Syncing", "copies are being written")))
    }

    /// Everything but the reach.
    pub fn status(&self, owner_kind: OwnerKind, owner: &Object, now: Timestamp) -> Value {
        let wanted = || self.copies.iter().filter(|entry| entry.source_version.is_some());
        let (copies, generation) = (wanted().count(), &owner.0["metadata"]["generation"]);
        let unready_reason = self.unready_reason();
        let is_ready = if unready_reason.is_none() { "True" } else { "False" };
        let Problem { reason, message } = unready_reason.unwrap_or_else(|| {
            Problem::new("Copied", if copies == 0 { "there is nothing to copy" } else { "every copy is up to date" })
        });
        let unchanged = ready_condition(owner).filter(|condition| condition["status"] == is_ready);
        let since =
            unchanged.map_or_else(|| json!(format!("{now:.0}")), |condition| condition["lastTransitionTime"].clone());

        let mut status = json!({
            "observedGeneration": generation,
            "copies": copies,
            "ready": wanted().filter(|entry| is_settled(entry)).count(),
            "conditions": [{
                "type": "Ready",
                "status": is_ready,
                "reason": reason,
                "message": clip(&message, 1024),
                "observedGeneration": generation,
                "lastTransitionTime": since,
            }],
        });
        match owner_kind {
            OwnerKind::Propagation => status["copyConfigmaps"] = self.each_copy(),
            OwnerKind::Mirror => status["problems"] = self.problems(),
        }
        status
    }

    fn each_copy(&self) -> Value {
        let (settled, open): (Vec<_>, Vec<_>) = self.copies.iter().partition(|entry| is_settled(entry));
        let describe = |entry: &CopyStatus| {
            let (operation, reason) = match &entry.state {
                CopyState::Detached => ("Stop", "Detached"),
                CopyState::Ready => ("Copy", "Copied"),
                _ => (
                    if entry.source_version.is_some() { "Copy" } else { "Delete" },
                    problem(entry).map_or("Syncing", |problem| problem.reason),
                ),
            };
            json!({
                "name": entry.id.name,
                "source": entry.source,
                "operation": operation,
                "ready": is_settled(entry),
                "reason": reason,
                "resourceVersionFromSource": entry.source_version.as_deref().filter(|_| entry.state == CopyState::Ready).unwrap_or_default(),
            })
        };
        open.into_iter().chain(settled).take(MAX_ENTRIES).map(describe).collect()
    }

    fn problems(&self) -> Value {
        let describe = |entry: &CopyStatus| {
            problem(entry).map(|it| json!({"copy": entry.id, "reason": it.reason, "message": it.message}))
        };
        self.copies.iter().filter_map(describe).take(MAX_PROBLEMS).collect()
    }
}

pub fn ready_condition(owner: &Object) -> Option<&Value> {
    elements(&owner.0["status"]["conditions"]).find(|condition| condition["type"] == "Ready")
}

fn is_settled(entry: &CopyStatus) -> bool {
    matches!(entry.state, CopyState::Ready | CopyState::Detached)
}

fn problem(entry: &CopyStatus) -> Option<&Problem> {
    match &entry.state {
        CopyState::Blocked(problem) => Some(problem),
        _ => None,
    }
}
