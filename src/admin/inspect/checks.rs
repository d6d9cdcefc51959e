//! What is wrong with a valid config: in itself, and for one cluster.

use super::{
    Session, rights,
    schema::Schema,
    tree::{Node, State, cannot},
};
use crate::{
    base::object::Kind,
    config::Config,
    copy::model::api::Api,
    k8s::{discovery, discovery::ApiResource},
    rule::{Rule, path::merge},
};

pub fn offline(config: &Config) -> Vec<Node> {
    let names: Vec<_> = config.rules.iter().map(|rule| &*rule.name).collect();
    let rules = if names.is_empty() { "no rules".into() } else { format!("rules: {}", names.join(", ")) };
    let mut nodes = vec![Node::new("config").is(State::Ok).detail(rules)];
    for (at, rule) in config.rules.iter().enumerate() {
        for other in config.rules[..at].iter().filter(|other| other.counter == rule.counter) {
            for kind in rule.kinds.iter().filter(|kind| other.kinds.iter().any(|it| it.is_same_as(kind))) {
                let node = Node::new(format!("rules {} and {}", other.name, rule.name))
                    .is(State::Warning)
                    .detail(format!("both write the counter {} on a {}", rule.counter, kind.name))
                    .remedy("one change to a source that both follow bumps twice; merge them, or keep their dependents apart");
                nodes.push(node);
            }
        }
    }
    nodes
}

/// `account` is the ServiceAccount whose rights to check.
pub async fn online(session: &Session, account: Option<String>) -> Vec<Node> {
    let mut nodes = Vec::new();
    for rule in &session.config.rules {
        for kind in &rule.kinds {
            let node = Node::new(format!("{} in rule {}", kind.name, rule.name));
            nodes.push(
                match served(session, node, kind, "install its CRD, or correct the rule; it waits until then").await {
                    Ok((node, served)) => writable(session, node, rule, &served).await,
                    Err(node) => node,
                },
            );
        }
    }
    let copies = &session.config.copies;
    let apis = Api::enabled(copies).map(|api| (api.kind(), "bumper crds | kubectl apply -f -"));
    for (kind, remedy) in apis.chain(copies.owners.iter().map(|kind| (kind.clone(), "install its CRD"))) {
        let found = served(session, Node::new(format!("{} in copies", kind.name)), &kind, remedy).await;
        nodes.push(found.map_or_else(|node| node, |(node, _)| node.is(State::Ok)));
    }
    nodes.push(rights::check(session, account).await);
    nodes
}

async fn served(session: &Session, node: Node, kind: &Kind, remedy: &str) -> Result<(Node, ApiResource), Node> {
    match discovery::find(&session.client, &kind.api_version, &kind.name).await {
        Ok(Some(served)) if served.kind.plural == kind.plural => Ok((node, served)),
        Ok(Some(ApiResource { kind: real, .. })) => Err(node
            .is(State::Failed)
            .detail(format!("it is served as {}, but its RBAC would name {}", real.plural, kind.plural))
            .remedy(format!("add `plural: {}` to the kind", real.plural))),
        Ok(None) => {
            Err(node.is(State::Failed).detail(format!("it is not installed in {}", kind.api_version)).remedy(remedy))
        }
        Err(error) => Err(node.unknown(cannot(&format!("discover {}", kind.api_version), &error))),
    }
}

async fn writable(
    session: &Session,
    node: Node,
    rule: &Rule,
    ApiResource { kind, namespaced, .. }: &ApiResource,
) -> Node {
    if !namespaced && session.config.namespaces.is_some() {
        return node.is(State::Failed).detail("it is cluster-scoped, so it cannot be followed with `namespaces`");
    }
    let document = match discovery::openapi(&session.client, &kind.api_version).await {
        Ok(document) => document,
        Err(error) => return node.unknown(cannot("read its schema", &error)),
    };
    let Some(schema) = Schema::find(&document.0, kind) else { return node.unknown("its schema is not published") };
    let mut patch = rule.patch.clone().unwrap_or_default();
    merge(&mut patch, rule.counter.patch("1".into()));
    match schema.why_rejected(&patch) {
        None => node.is(State::Ok),
        Some(why) => node.is(State::Failed).detail(why).remedy("correct the rule's `counter` or `patch`, or the CRD"),
    }
}
