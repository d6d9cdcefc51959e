//! Says whether an owner copies a source, and whether it copies to a namespace.

use std::collections::BTreeMap;

use super::subject;
use crate::{
    admin::{
        inspect::abbreviate,
        session::Session,
        tree::{Node, State, cannot},
    },
    base::object::{Kind, Name, Object, SourceKind},
    copy::model::{
        cached::{CachedObject, NamespacedName, PROPAGATION_LABEL},
        policy::{Namespaces, Policy},
        scope::ALL,
    },
    k8s::Query,
};

/// The objects in the namespaces that owners copy from. Each namespace is listed once, and no value is kept.
#[derive(Default)]
pub struct Sources(BTreeMap<Query, Result<Vec<CachedObject>, String>>);

impl Sources {
    /// Returns all objects of the policy's kind in the namespaces that it copies from, or says why they are unknown.
    pub async fn read(
        &mut self,
        session: &Session,
        policy: &Policy,
    ) -> Result<BTreeMap<&NamespacedName, &CachedObject>, String> {
        why_remote(policy).map_or(Ok(()), Err)?;
        let query = |namespace: &Name| Query::new(policy.kind.kind(), (**namespace != *ALL).then(|| namespace.clone()));
        let queries: Vec<_> = policy.from.namespaces.iter().map(query).collect();
        for query in &queries {
            if !self.0.contains_key(query) {
                let mut objects = Vec::new();
                let listed = session.client.list(query, |object| objects.push(CachedObject::new(&object))).await;
                let listed = listed.map(|_| objects).map_err(|error| cannot(&format!("list {query}"), &error));
                self.0.insert(query.clone(), listed);
            }
        }
        let mut found = BTreeMap::new();
        for listed in queries.iter().filter_map(|query| self.0.get(query)) {
            found.extend(listed.as_ref().map_err(Clone::clone)?.iter().map(|object| (&object.id, object)));
        }
        Ok(found)
    }
}

/// Says why the sources cannot be read, if they are in another cluster.
pub fn why_remote(policy: &Policy) -> Option<String> {
    policy.from.cluster.as_ref().map(|cluster| format!("this command does not read the cluster {cluster}"))
}

/// Yields each name in `from.names` that none of the `found` objects has, in the namespaces where it was looked for.
pub fn missing_sources<'a>(
    policy: &'a Policy,
    found: &'a BTreeMap<&NamespacedName, &CachedObject>,
) -> impl Iterator<Item = NamespacedName> {
    let names = policy.from.names.iter().flatten().filter(|name| found.keys().all(|id| id.name != **name));
    names.flat_map(|name| policy.from.namespaces.iter().map(|namespace| NamespacedName::new(namespace, name)))
}

/// Whether the spec names or selects the source, whether or not that may be copied.
pub fn is_asked_for(policy: &Policy, source: &CachedObject) -> bool {
    why_not_asked_for(policy, source).is_none()
}

fn why_not_asked_for(policy: &Policy, source: &CachedObject) -> Option<String> {
    let from = &policy.from;
    if !from.namespaces.covers(&source.id.namespace) {
        Some(format!("the sources are in {}", abbreviate(from.namespaces.iter())))
    } else if from.names.as_ref().is_some_and(|names| !names.contains(&source.id.name)) {
        Some("`from.names` leaves it out".into())
    } else {
        (!from.selector.matches(|key| source.label(key))).then(|| format!("it lacks the labels `{}`", from.selector))
    }
}

fn source_node(policy: &Policy, id: &NamespacedName) -> Node {
    Node::new(format!("source {}", subject(policy.kind, id)))
}

pub fn missing(policy: &Policy, id: &NamespacedName) -> Node {
    source_node(policy, id).is(State::Missing).detail("it does not exist")
}

pub fn unreadable(policy: &Policy, id: &NamespacedName, why: &str) -> Node {
    source_node(policy, id).unknown(why)
}

/// The policy decides whether the source is copied. This only finds the words for it.
pub fn explain_source(session: &Session, policy: &Policy, source: &CachedObject) -> Node {
    let node = source_node(policy, &source.id);
    let controller_namespace = session.controller_namespace.as_deref().unwrap_or_default();
    if policy.selects(source, controller_namespace) {
        return node.is(State::Ok);
    }
    let node = node.is(State::NotFollowed);
    if let Some(why) = why_not_asked_for(policy, source) {
        node.detail(why)
    } else if source.deleting {
        node.detail("it is being deleted")
    } else if let Some(why) = policy.refusal(source, controller_namespace) {
        node.detail(why)
    } else if !source.is_original() {
        node.detail(format!("it does not consent, as it lacks the label {PROPAGATION_LABEL}=original"))
    } else if source.allowed_namespaces.is_none() {
        node.detail("it does not consent, as it lacks the annotation bumper.dev/allowed-namespaces")
    } else {
        node.detail(format!("its bumper.dev/allowed-namespaces leaves out {}", policy.owner.namespace))
    }
}

/// Reads a Namespace. The error is a message for the user.
pub async fn read_namespace(session: &Session, name: &str) -> Result<Object, String> {
    let read = session.client.get(&Kind::namespace(), "", name).await;
    read.map_err(|error| cannot(&format!("get the namespace {name}"), &error))
}

/// Returns a node if the policy does not copy this source to the namespace of `copy`, or if that is unknown.
pub fn explain_destination(
    session: &Session,
    policy: &Policy,
    source: &NamespacedName,
    copy: &NamespacedName,
    namespace: &Result<Object, String>,
) -> Option<Node> {
    let name = &*copy.namespace;
    let node = Node::new(format!("namespace {name}")).is(State::NotFollowed);
    if policy.kind == SourceKind::Secret && session.controller_namespace.as_deref() == Some(name) {
        return Some(node.detail("no Secret is copied into bumper's own namespace"));
    }
    if policy.to.cluster.is_some() {
        return Some(node.detail("the copies go to another cluster"));
    }
    if let Some(entry) = policy.to.excluded.entry_for(name) {
        return Some(node.detail(format!("`to.excludeNamespaces` has `{entry}`")));
    }
    match (&policy.to.namespaces, namespace) {
        (Namespaces::Same, _) if [name, ALL].contains(&&*source.namespace) && policy.from.namespaces.covers(name) => {
            None
        }
        (Namespaces::Same, _) => Some(node.detail("each copy goes to the namespace of its source")),
        (Namespaces::Named(scope), _) if scope.covers(name) => None,
        (Namespaces::Matched(list), _) if list.covers(name) => None,
        (Namespaces::Named(_) | Namespaces::Matched(_), _) => {
            Some(node.detail("`to.namespaces` leaves it out").remedy("add it to that list"))
        }
        (Namespaces::Selected(selector), _) if selector.is_empty() => None,
        (Namespaces::Selected(_), Err(why)) => Some(node.unknown(why)),
        (Namespaces::Selected(selector), Ok(namespace)) => {
            if selector.matches(|key| namespace.labels().get(key)) {
                return None;
            }
            let node = node.detail(format!("`to.namespaceSelector` asks for the labels `{selector}`"));
            Some(session.commands.label(&Kind::namespace(), namespace, selector).into_iter().fold(node, Node::advise))
        }
    }
}
