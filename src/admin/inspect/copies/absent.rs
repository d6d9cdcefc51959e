//! Explains why an owner has not made a copy of a given name.

use super::{
    Owner, owners_for,
    selection::{self, Sources},
    status, subject,
};
use crate::{
    admin::{
        inspect::controller,
        session::Session,
        tree::{Node, State},
    },
    base::object::SourceKind,
    copy::model::{cached::NamespacedName, policy::Policy},
};

/// At most this many sources are shown that would give a copy the same name.
const MAX_SOURCES: usize = 5;

/// Explains a ConfigMap or Secret that does not exist. It returns `None` if no owner can have to do with it.
pub async fn explain(session: &Session, kind: SourceKind, copy: &NamespacedName) -> Option<Node> {
    let (owners, unreadable) = owners_for(session, kind, &copy.namespace).await;
    let root = Node::new(subject(kind, copy)).is(State::Missing).detail("it does not exist");
    let root = root.with(explain_each(session, &owners, copy).await).with(unreadable);
    if root.children.is_empty() { None } else { Some(root.with([controller::explain(session).await])) }
}

/// Returns a node for each owner that the user may read, and that makes such a copy or leaves it out.
pub async fn concerned_owners(session: &Session, kind: SourceKind, copy: &NamespacedName) -> Vec<Node> {
    explain_each(session, &owners_for(session, kind, &copy.namespace).await.0, copy).await
}

/// Returns a node for each owner whose status says that it wants the name of an object that is not its copy.
pub async fn blocked_owners(session: &Session, kind: SourceKind, id: &NamespacedName, own: &str) -> Vec<Node> {
    let (owners, _) = owners_for(session, kind, &id.namespace).await;
    let blocked = owners.iter().filter(|owner| *owner.policy.owner.uid != *own && reports_on(owner, id));
    blocked.map(|owner| owner.explain(session, id, []).detail("it wants a copy of this name")).collect()
}

fn reports_on(owner: &Owner, copy: &NamespacedName) -> bool {
    status::entries(&owner.object).any(|entry| entry.copy == *copy)
}

async fn explain_each(session: &Session, owners: &[Owner], copy: &NamespacedName) -> Vec<Node> {
    let (mut sources, mut nodes) = (Sources::default(), Vec::new());
    if owners.is_empty() {
        return nodes;
    }
    let namespace = selection::read_namespace(session, &copy.namespace).await;
    for owner @ Owner { policy, .. } in owners {
        // Each candidate for the source comes with whether the spec asks for it.
        let mut candidates = Vec::new();
        match sources.read(session, policy).await {
            Ok(found) => {
                let fitting = found.values().filter(|source| gives_name(policy, &source.id, copy));
                candidates.extend(fitting.map(|source| {
                    let node = selection::explain_source(session, policy, source);
                    (source.id.clone(), selection::is_asked_for(policy, source), node)
                }));
                if candidates.is_empty() {
                    let missing =
                        |id| (NamespacedName::clone(&id), policy.from.names.is_some(), selection::missing(policy, &id));
                    candidates.extend(likely_sources(policy, copy).map(missing));
                }
            }
            Err(why) => candidates.extend(likely_sources(policy, copy).map(|id| {
                let node = selection::unreadable(policy, &id, &why);
                (id, policy.from.names.is_some(), node)
            })),
        }
        // An owner that wants neither the source nor the namespace has nothing to do with this copy.
        let concerned = candidates.into_iter().filter_map(|(source, is_asked_for, node)| {
            let left_out = selection::explain_destination(session, policy, &source, copy, &namespace);
            (is_asked_for || left_out.is_none()).then_some((node, left_out))
        });
        let (found, left_out): (Vec<_>, Vec<_>) = concerned.take(MAX_SOURCES).unzip();
        if !found.is_empty() || reports_on(owner, copy) {
            let left_out = left_out.into_iter().reduce(Option::and).flatten();
            nodes.push(owner.explain(session, copy, found.into_iter().chain(left_out)));
        }
    }
    nodes
}

fn gives_name(policy: &Policy, source: &NamespacedName, copy: &NamespacedName) -> bool {
    policy.to.naming.name(source) == *copy.name
}

/// Yields the sources from which the copy would come, to judge by the spec alone.
fn likely_sources<'a>(policy: &'a Policy, copy: &'a NamespacedName) -> impl Iterator<Item = NamespacedName> {
    let unprefixed = copy.name.strip_prefix(&format!("{}-", policy.owner.name));
    let names: Vec<&str> = match &policy.from.names {
        Some(names) => names.iter().map(|name| &**name).collect(),
        None => unprefixed.into_iter().chain([&*copy.name]).collect(),
    };
    let in_namespace = move |namespace| names.clone().into_iter().map(move |name| NamespacedName::new(namespace, name));
    let ids = policy.from.namespaces.iter().map(|namespace| &**namespace).flat_map(in_namespace);
    ids.filter(move |id| gives_name(policy, id, copy))
}
