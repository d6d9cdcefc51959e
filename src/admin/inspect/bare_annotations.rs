//! Warns of manifests that have a bare `annotations:` where the counter goes. YAML reads that as null, and a client-side
//! apply then removes every annotation there, which restarts the pods.

use std::collections::BTreeSet;

use crate::{
    admin::tree::{Node, State},
    base::object::Object,
    bump::model::workload::template::apply_removes_counter,
    rule::Rule,
};

/// Returns the warning for one dependent, if it needs one.
pub fn explain(rule: &Rule, object: &Object) -> Option<Node> {
    apply_removes_counter(object, &rule.counter).then(warning)
}

/// Returns one warning for all of these workloads, if there are any.
pub fn check(workloads: BTreeSet<String>) -> Option<Node> {
    (!workloads.is_empty()).then(|| warning().with(workloads.into_iter().map(|it| Node::new(it).is(State::Warning))))
}

fn warning() -> Node {
    Node::new("last applied configuration")
        .is(State::Warning)
        .detail("it has a bare `annotations:` where the counter goes, so each client-side apply takes a bump back")
        .remedy(
            "delete that line from the manifest, use server-side apply, or give the rule \
             `counter: {in: $.spec.template.metadata.labels}`",
        )
}
