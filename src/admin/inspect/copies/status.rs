//! Quotes the status of a Mirror or a propagation, and gives a hint for each reason.

use serde_json::Value;

use super::is_turned_off;
use crate::{
    admin::{
        commands::{Operand, edit_manifest},
        session::Session,
        tree::{Node, State},
    },
    base::{
        flux,
        names::clip,
        object::{Kind, Object, elements},
    },
    copy::{
        engine::status::ready_condition,
        model::{cached::NamespacedName, owner::OwnerKind, reasons},
    },
};

/// What a status says of one copy.
pub struct Entry {
    pub copy: NamespacedName,
    /// Only a ConfigMapPropagation names the source.
    pub source: Option<NamespacedName>,
    reason: String,
    message: String,
}

impl Entry {
    pub fn is_copied(&self) -> bool {
        self.reason == "Copied"
    }

    pub fn explain(&self, subject: String) -> Node {
        with_reason(Node::new(subject), &self.reason, &self.message)
    }
}

/// Yields a ConfigMapPropagation's copies, or the problems of another owner.
pub fn entries(owner: &Object) -> impl Iterator<Item = Entry> {
    let status = &owner.0["status"];
    elements(&status["problems"]).chain(elements(&status["copyConfigmaps"])).map(|entry| Entry {
        copy: match entry["name"].as_str() {
            Some(name) => NamespacedName::new(owner.namespace(), name),
            None => text(&entry["copy"]).into(),
        },
        source: entry["source"].as_str().map(|source| source.to_owned().into()),
        reason: text(&entry["reason"]),
        message: text(&entry["message"]),
    })
}

/// Returns the node for the owner's Ready condition.
pub fn explain(session: &Session, kind: &Kind, owner: &Object) -> Node {
    let (node, status) = (Node::new("status"), &owner.0["status"]);
    if let Some(off) = OwnerKind::ALL.into_iter().find(|it| it.kind().is_same_as(kind) && is_turned_off(session, *it)) {
        let node = node.is(State::NotFollowed).detail(format!("the config does not turn {}s on", kind.name));
        return node.remedy(format!("set `copies.{}` in bumper's config", off.config_field()));
    }
    let Some(ready) = ready_condition(owner).filter(|_| status["observedGeneration"] == owner.generation()) else {
        let node = node.is(State::Pending).detail("the controller has not reported on its present spec");
        return node.remedy("if that lasts, see that the controller runs, and that its config has `copies`");
    };
    let mut node = with_reason(node, &text(&ready["reason"]), &text(&ready["message"]));
    if let (Some(ready), Some(copies @ 1..)) = (status["ready"].as_u64(), status["copies"].as_u64()) {
        node = node.detail(format!("copies that are ready: {ready} of {copies}"));
    }
    if owner.is_deleting() {
        node.detail("it is being deleted")
    } else if owner.0["spec"]["suspend"] == true {
        if flux::sets(owner, &["spec", "suspend"]) {
            return node.advise(edit_manifest("remove `spec.suspend`", kind, owner));
        }
        let operand = Operand { kind, namespace: owner.namespace(), name: owner.name() };
        node.fix(session.commands.kubectl("patch", operand, &["--type=merge", "-p", r#"{"spec":{"suspend":false}}"#]))
    } else {
        node
    }
}

fn text(value: &Value) -> String {
    clip(value.as_str().unwrap_or_default(), 1024)
}

fn with_reason(node: Node, reason: &str, message: &str) -> Node {
    let state = match reason {
        "Copied" => State::UpToDate,
        reasons::SYNCING => State::Pending,
        reasons::SUSPENDED => State::Held,
        reasons::DETACHED => State::NotFollowed,
        reasons::SOURCE_MISSING | reasons::NOT_SHARED => State::MissingSource,
        _ => State::Failed,
    };
    let node = node.is(state).detail(if message.is_empty() { reason.into() } else { format!("{reason}: {message}") });
    Node { remedy: hint(reason).map(Into::into), ..node }
}

fn hint(reason: &str) -> Option<&'static str> {
    Some(match reason {
        reasons::COLLISION => {
            "delete or rename the object that has the name, or narrow the selection; a Mirror or a \
             SecretPropagation can also have `takeOver`"
        }
        reasons::COPY_LOST => {
            "remove the cause that the message names, or undo the edit; no other copy is replaced meanwhile"
        }
        reasons::DETACHED => {
            "label it bumper.dev/propagation=copy to follow the source again, which overwrites its content"
        }
        reasons::INVALID_KUBECONFIG => "mend the kubeconfig in the Secret that the message names",
        reasons::INVALID_SPEC => "mend the field that the message names",
        reasons::KEY_MISSING => {
            "put the key back into the source, or correct `keys`; the last good copy stays meanwhile"
        }
        reasons::KIND_DISABLED => "add the kind to `copies.mirrors` in bumper's config",
        reasons::LIMIT_EXCEEDED => "delete or narrow propagations, or remove large objects, as the message says",
        reasons::NAMESPACE_MISSING => "create the namespace, or take it out of `to.namespaces`",
        reasons::NOT_SHARED => {
            "check `spec.from`, and ask the Secret's team to run `bumper explain` on it, which says what it lacks"
        }
        reasons::OWNER_MISSING => "create the object that `to.owner` names, or correct that field",
        reasons::SOURCE_MISSING => "create the source, or correct `from.names` and `from.namespaces`",
        reasons::SOURCE_REFUSED => {
            "remove the cause that the message names, or take that source or destination out of the spec"
        }
        reasons::TERMINATING => "find the controller that owns the copy's finalizer",
        reasons::UNREADABLE => {
            "restore bumper's rights, its credentials, or the way to the cluster that the message names"
        }
        reasons::WRITE_FAILED => "the write is retried; look for a missing right, a full quota or an admission policy",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_text_of_a_status_is_bounded_and_stays_text() {
        let problem = json!({"copy": "a/b", "reason": "New\x1b[2J", "message": "x".repeat(9000)});
        let owner = Object(json!({"status": {"problems": [problem, 7]}}));
        let nodes: Vec<_> = entries(&owner).map(|entry| entry.explain(entry.copy.to_string())).collect();
        let detail = nodes[0].detail.as_deref().unwrap();
        assert!(detail.starts_with("New [2J: x") && detail.len() < 1100, "{detail}");
        assert_eq!((&*nodes[0].subject, nodes[0].state, &nodes[0].remedy), ("a/b", Some(State::Failed), &None));
    }

    #[test]
    fn each_reason_that_the_manual_calls_a_failure_has_a_hint() {
        let manual = include_str!("../../../../docs/runbook.md");
        let (_, table) = manual.split_once("| Reason |").unwrap();
        let rows = table.lines().skip(2).map_while(|row| row.split('|').nth(1));
        let reasons: Vec<_> = rows.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        assert!(reasons.contains(&"Collision"));
        for reason in reasons {
            let node = with_reason(Node::default(), reason, "");
            assert_eq!(node.state.unwrap().is_bad(), node.remedy.is_some(), "{reason}");
        }
    }
}
