//! Explains copying: where the content of a copy comes from, and why a copy is missing.
//!
//! What an owner asks for comes from the copier's own [`Policy`], and what came of it from the owner's status. A mark
//! and a status are untrusted, so their text is clipped, and a name in them is checked before it is requested.

pub mod absent;
pub mod offer;
pub mod origin;
pub mod owner;
mod selection;
mod status;

use crate::{
    admin::{
        session::Session,
        tree::{Node, cannot},
    },
    base::{
        names::clip,
        object::{Object, SourceKind},
    },
    copy::model::{cached::NamespacedName, owner::OwnerKind, policy::Policy},
    k8s::Query,
};

/// A Mirror or a propagation whose spec is valid.
struct Owner {
    object: Object,
    policy: Policy,
}

impl Owner {
    /// Returns its node, with what its status says of one copy and of itself below the other `children`.
    fn explain(&self, session: &Session, copy: &NamespacedName, children: impl IntoIterator<Item = Node>) -> Node {
        let entries = problems_of(&self.object, copy);
        let mut whole = status::explain(session, &self.policy.owner.kind, &self.object);
        whole.remedy.take_if(|hint| entries.iter().any(|entry| entry.remedy.as_ref() == Some(hint)));
        Node::new(self.policy.owner.to_string()).with(children).with(entries).with([whole])
    }
}

/// Returns a node for each thing that an owner's status finds wrong with one copy.
pub fn problems_of(owner: &Object, copy: &NamespacedName) -> Vec<Node> {
    let entries = status::entries(owner).filter(|entry| entry.copy == *copy && !entry.is_copied());
    entries.map(|entry| entry.explain("this copy".into())).collect()
}

/// Reads the owners that could put an object of this kind into the namespace. It also returns a node for each list
/// that failed.
async fn owners_for(session: &Session, kind: SourceKind, namespace: &str) -> (Vec<Owner>, Vec<Node>) {
    let (mut owners, mut unreadable) = (Vec::new(), Vec::new());
    for owner_kind in OwnerKind::ALL {
        let query = match owner_kind.propagates() {
            Some(propagated) if propagated != kind => continue,
            propagated => Query::new(owner_kind.kind(), propagated.map(|_| namespace.into())),
        };
        let read = |object| Some(Owner { policy: owner_kind.policy(&object).ok()?, object });
        match session.client.collect(&query).await {
            Ok(found) => owners.extend(found.into_iter().filter_map(read)),
            Err(error) if error.code() == Some(404) || is_turned_off(session, owner_kind) => {}
            Err(error) => unreadable.push(
                Node::new(format!("{}s", query.kind.name))
                    .unknown(cannot(&format!("list {query}"), &error))
                    .remedy("if one of them should make this copy, ask an administrator to run this command"),
            ),
        }
    }
    owners.retain(|owner| owner.policy.kind == kind && owner.policy.to.cluster.is_none());
    (owners, unreadable)
}

/// Whether the config is known, and has no use for this kind of owner.
fn is_turned_off(session: &Session, owner_kind: OwnerKind) -> bool {
    !session.is_assumed() && OwnerKind::enabled(&session.config.copies).all(|enabled| enabled != owner_kind)
}

/// Whether copying is turned on, or may be.
pub fn may_be_on(session: &Session) -> bool {
    OwnerKind::ALL.into_iter().any(|owner_kind| !is_turned_off(session, owner_kind))
}

/// Names an object as the other trees do, such as `ConfigMap/shop/app`.
fn subject(kind: SourceKind, id: &NamespacedName) -> String {
    clip(&format!("{}/{id}", kind.name()), 330)
}
