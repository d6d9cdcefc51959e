//! Explains a Mirror or a propagation: its status, its sources and its copies.

use serde_json::Value;

use super::{
    selection::{self, Sources},
    status, subject,
};
use crate::{
    admin::{
        inspect::{abbreviate, controller},
        session::Session,
        tree::{Node, State, cannot},
    },
    base::object::{Object, ObjectRef, SourceKind, elements},
    copy::model::{
        cached::{NamespacedName, OWNER_LABEL},
        owner::OwnerKind,
        policy::{Namespaces, Policy},
    },
    k8s::Query,
};

/// At most this many sources are shown, and as many copies.
const MAX_SHOWN: usize = 20;

pub async fn explain(session: &Session, owner_kind: OwnerKind, object: &Object) -> Node {
    let kind = owner_kind.kind();
    let root = Node::new(ObjectRef::of(kind.clone(), object).to_string());
    let parts = match owner_kind.policy(object) {
        Ok(policy) => vec![sources(session, &policy).await, copies(session, &policy, object).await],
        Err(why) => vec![Node::new("spec").is(State::Failed).detail(why)],
    };
    root.with([status::explain(session, &kind, object)]).with(parts).with([controller::explain(session).await])
}

async fn sources(session: &Session, policy: &Policy) -> Node {
    let from = &policy.from;
    let mut asked = format!("{}s in {}", policy.kind.name(), abbreviate(from.namespaces.iter()));
    asked.extend(from.cluster.as_ref().map(|cluster| format!(" of the cluster {cluster}")));
    asked.extend(from.names.as_ref().map(|names| format!(", named {}", abbreviate(names))));
    asked.extend((!from.selector.is_empty()).then(|| format!(", with the labels `{}`", from.selector)));
    let mut node = Node::new("sources").detail(asked);
    if let Some(keys) = &policy.projection.keys {
        node = node.detail(format!("only these keys are copied: {}", abbreviate(keys)));
    }
    let mut sources = Sources::default();
    let found = match sources.read(session, policy).await {
        Ok(found) => found,
        Err(why) => return node.unknown(why),
    };
    let missing = selection::missing_sources(policy, &found).map(|id| selection::missing(policy, &id));
    // A source that is named is shown even if the selector leaves it out.
    let is_named = |id: &NamespacedName| from.names.as_ref().is_some_and(|names| names.contains(&id.name));
    let present = found.values().filter(|source| is_named(&source.id) || selection::is_asked_for(policy, source));
    let mut present: Vec<_> = present.map(|source| selection::explain_source(session, policy, source)).collect();
    present.sort_by_key(|source| source.state != Some(State::Ok));
    if present.is_empty() {
        node = node.detail("there is none");
    }
    node.with(first_few(missing.chain(present)))
}

async fn copies(session: &Session, policy: &Policy, object: &Object) -> Node {
    let entries = |field: &str| elements(&object.0["spec"]["to"][field]).filter_map(Value::as_str).collect::<Vec<_>>();
    let mut places = match &policy.to.namespaces {
        _ if policy.is_propagation() => format!("in {}", policy.owner.namespace),
        Namespaces::Same => "in the namespace of each source".into(),
        Namespaces::Selected(selector) if selector.is_empty() => "in all namespaces".into(),
        Namespaces::Selected(selector) => format!("in the namespaces with the labels `{selector}`"),
        Namespaces::Named(_) | Namespaces::Matched(_) => format!("in {}", abbreviate(entries("namespaces"))),
    };
    places.extend(policy.to.cluster.as_ref().map(|cluster| format!(" of the cluster {cluster}")));
    let excluded = entries("excludeNamespaces");
    places.extend((!excluded.is_empty()).then(|| format!(", except {}", abbreviate(excluded))));
    // That the source is not shared is no news of a copy, and the status has said it.
    let entries = status::entries(object)
        .filter(|entry| !policy.is_propagation() || entry.copy.namespace == policy.owner.namespace);
    let node = Node::new("copies").detail(places).with(first_few(entries.map(|entry| {
        let node = entry.explain(subject(policy.kind, &entry.copy));
        entry.source.iter().fold(node, |node, source| node.detail(format!("from {}", subject(policy.kind, source))))
    })));
    // A ConfigMapPropagation's status lists all of its copies, but the others have only the problems.
    if (policy.is_propagation() && policy.kind == SourceKind::ConfigMap) || policy.to.cluster.is_some() {
        return node;
    }
    let scope = policy.is_propagation().then(|| policy.owner.namespace.clone());
    let query = Query::sources(policy.kind, scope).labelled(&format!("{OWNER_LABEL}={}", policy.owner.uid)).metadata();
    let mut existing = Vec::new();
    match session.client.list(&query, |copy| existing.push(NamespacedName::of(&copy).to_string())).await {
        Ok(_) if existing.is_empty() => node.detail("none exists"),
        Ok(_) => node.detail(format!("these exist: {}", abbreviate(existing))),
        Err(error) => node.unknown(cannot(&format!("list {query}"), &error)),
    }
}

fn first_few(mut nodes: impl Iterator<Item = Node>) -> Vec<Node> {
    let mut shown: Vec<_> = nodes.by_ref().take(MAX_SHOWN).collect();
    shown.extend(Some(nodes.count()).filter(|more| *more > 0).map(|more| Node::new(format!("and {more} more"))));
    shown
}
