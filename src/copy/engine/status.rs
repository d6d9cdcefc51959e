//! The status of a custom resource, from its plan. Its size is bounded whatever the plan's.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    plan::{Entry, Problem, State},
    store::Scope,
};
use crate::{
    base::{
        names::clip,
        object::{Object, elements},
    },
    copy::model::api::Api,
};

const MAX_PROBLEMS: usize = 20;
const MAX_ENTRIES: usize = 500;

/// The namespaces of other clusters that a Mirror has written to, and so must clean up, even
/// after its spec has stopped naming them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    pub from: Scope,
    pub to: Scope,
}

impl Reach {
    pub fn of(owner: &Object) -> Self {
        Self::deserialize(&owner.0["status"]["reach"]).unwrap_or_default()
    }
}

/// How an owner stands.
#[derive(Default)]
pub struct Summary {
    pub entries: Vec<Entry>,
    /// One that is not about a single copy.
    pub problem: Option<Problem>,
}

impl Summary {
    /// Why it is not Ready.
    pub fn obstacle(&self) -> Option<Problem> {
        let mut blocked = self.entries.iter().filter_map(|entry| Some((entry, problem(entry)?)));
        let first = blocked.next().map(|(entry, Problem { reason, message })| {
            let more = Some(blocked.count()).filter(|more| *more > 0).map(|more| format!(" (and {more} more)"));
            Problem::new(reason, format!("{}: {message}{}", entry.place, more.unwrap_or_default()))
        });
        let pending = self.entries.iter().any(|entry| entry.state == State::Pending);
        self.problem.clone().or(first).or_else(|| pending.then(|| Problem::new("Syncing", "copies are being written")))
    }

    /// Everything but the reach.
    pub fn status(&self, api: Api, owner: &Object, now: Timestamp) -> Value {
        let wanted = || self.entries.iter().filter(|entry| entry.source_version.is_some());
        let (copies, generation) = (wanted().count(), &owner.0["metadata"]["generation"]);
        let obstacle = self.obstacle();
        let is_ready = if obstacle.is_none() { "True" } else { "False" };
        let Problem { reason, message } = obstacle.unwrap_or_else(|| {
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
        match api {
            Api::Propagation => status["copyConfigmaps"] = self.each_copy(),
            Api::Mirror => status["problems"] = self.problems(),
        }
        status
    }

    fn each_copy(&self) -> Value {
        let (settled, open): (Vec<_>, Vec<_>) = self.entries.iter().partition(|entry| is_settled(entry));
        let describe = |entry: &Entry| {
            let (operation, reason) = match &entry.state {
                State::Detached => ("Stop", "Detached"),
                State::Ready => ("Copy", "Copied"),
                _ => (
                    if entry.source_version.is_some() { "Copy" } else { "Delete" },
                    problem(entry).map_or("Syncing", |problem| problem.reason),
                ),
            };
            json!({
                "name": entry.place.name,
                "source": entry.source,
                "operation": operation,
                "ready": is_settled(entry),
                "reason": reason,
                "resourceVersionFromSource": entry.source_version.as_deref().filter(|_| entry.state == State::Ready).unwrap_or_default(),
            })
        };
        open.into_iter().chain(settled).take(MAX_ENTRIES).map(describe).collect()
    }

    fn problems(&self) -> Value {
        let describe = |entry: &Entry| {
            problem(entry).map(|it| json!({"copy": entry.place, "reason": it.reason, "message": it.message}))
        };
        self.entries.iter().filter_map(describe).take(MAX_PROBLEMS).collect()
    }
}

pub fn ready_condition(owner: &Object) -> Option<&Value> {
    elements(&owner.0["status"]["conditions"]).find(|condition| condition["type"] == "Ready")
}

fn is_settled(entry: &Entry) -> bool {
    matches!(entry.state, State::Ready | State::Detached)
}

fn problem(entry: &Entry) -> Option<&Problem> {
    match &entry.state {
        State::Blocked(problem) => Some(problem),
        _ => None,
    }
}
