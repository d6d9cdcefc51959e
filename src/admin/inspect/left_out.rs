//! Says why the config leaves a namespace or a source out.

use crate::{
    admin::tree::{Node, State},
    base::object::SourceKind,
    config::Config,
    rule::Rule,
};

/// Returns a sentence that says that the config does not cover the namespace, and why.
pub fn namespace_note(config: &Config, namespace: &str) -> String {
    let why = match (config.exclusion_of(namespace), &config.namespace_selector) {
        (Some(pattern), _) => format!("it matches `{pattern}` in `excludeNamespaces`"),
        (None, Some(selector)) => format!("it does not match the namespaceSelector `{selector}`"),
        (None, None) => "it is not among the config's `namespaces`".into(),
    };
    format!("The config does not cover the namespace {namespace}: {why}.")
}

/// Says that the rule's `sourceKinds` leaves this kind out.
pub fn kind(node: Node, rule: &Rule, kind: SourceKind) -> Node {
    let secrets = if kind == SourceKind::Secret { ", which also takes `secrets: true` in the config" } else { "" };
    node.is(State::NotFollowed).detail(format!("the rule's `sourceKinds` leaves {}s out", kind.name())).remedy(format!(
        "add {} to the `sourceKinds` of the rule {}{secrets}",
        kind.name(),
        rule.name
    ))
}

/// Returns a node for each rule whose `sourceKinds` leaves this kind out.
pub fn rules_without(config: &Config, source_kind: SourceKind) -> impl Iterator<Item = Node> {
    let leaves_out = move |rule: &&Rule| rule.choice.as_ref().is_some_and(|it| !it.kinds.contains(&source_kind));
    let explain = move |rule: &Rule| kind(Node::new(format!("rule {}", rule.name)), rule, source_kind);
    config.rules.iter().filter(leaves_out).map(explain)
}
