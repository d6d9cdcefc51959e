//! Explains an object that no rule is known to cover.

use k8s_openapi::jiff::Timestamp;

use super::{age, recorded};
use crate::{
    admin::{
        session::Session,
        tree::{Node, State},
        view::{ClusterView, assumed::Evidence, state::Delivery, versions},
    },
    base::object::{Kind, Object},
    bump::model::record::Record,
    config::Config,
    rule::Dialect,
};

/// The places in which kinds commonly keep their pod template.
const TEMPLATE_PATHS: [&str; 3] = ["/spec/template", "/spec/podTemplate", "/spec/jobTemplate/spec/template"];

/// Says why nothing follows the object, and what would change that.
pub fn explain(session: &Session, kind: &Kind, object: &Object) -> Node {
    let node = Node::new("rules").is(State::NotFollowed);
    if let Some(why) = why_no_rule_helps(kind) {
        return node.detail(why);
    }
    if session.is_assumed() {
        let node = node.detail("it has no record, which a running controller gives to whatever it follows");
        if !is_in_preset(kind) || Evidence::of(object).has_opted_in {
            return node;
        }
        return node
            .detail("it has not opted in")
            .remedy("opting in takes effect if the installed config has a rule for this namespace's workloads")
            .advise(session.commands.annotate(kind, object, Dialect::Bumper.opt_in(), Some("true")));
    }
    let node = node.detail(format!("no rule covers a served version of {}", kind.name));
    match rule_for(&session.config, kind, object) {
        Some(rule) => node.remedy(format!("add `{rule}` to the config's `rules`")),
        None => node.remedy("it has no pod template, so write a rule whose `sources` say where it names them"),
    }
}

fn why_no_rule_helps(kind: &Kind) -> Option<&'static str> {
    Some(match (kind.group(), &*kind.name) {
        ("batch", "CronJob") => "a CronJob needs no bump, as each run starts new pods, which get the present content",
        ("batch", "Job") => "a Job cannot be bumped, as its pod template cannot be changed",
        ("", "Pod") => "no workload controls this Pod, so nothing would replace it",
        ("", "ReplicationController") | ("apps", "ReplicaSet") => {
            "no workload controls it, and a change of its own pod template replaces no pod"
        }
        _ => return None,
    })
}

fn is_in_preset(kind: &Kind) -> bool {
    matches!((kind.group(), &*kind.name), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"))
}

/// Returns a whole rule that can be added to the config, or `None` if the object has no pod template.
fn rule_for(config: &Config, kind: &Kind, object: &Object) -> Option<String> {
    let is_free = |name: &str| config.rules.iter().all(|rule| rule.name != name);
    if is_in_preset(kind) && is_free("workloads") {
        return Some("{preset: workloads}".into());
    }
    let has_template = |path: &&str| object.0.pointer(path).is_some_and(|it| it["spec"]["containers"].is_array());
    let path = TEMPLATE_PATHS.into_iter().find(has_template)?.replace('/', ".");
    let Kind { api_version, name: kind, plural } = kind;
    let numbered = (2..=config.rules.len() + 1).map(|number| format!("{plural}-{number}"));
    let name = std::iter::once(plural.clone()).chain(numbered).find(|name| is_free(name))?;
    Some(format!(
        "{{name: {name}, kinds: [{{apiVersion: {api_version}, kind: {kind}, plural: {plural}}}], podTemplate: ${path}}}"
    ))
}

/// Says what a record shows by itself, where its rule cannot even be assumed.
pub fn explain_record(view: &ClusterView, object: &Object, rule: &str, record: &Record) -> Node {
    let sources = versions::of_record(view, record, object.namespace());
    let node = Node::new(format!("rule {rule}")).is(Delivery::by_versions(sources.iter()).word());
    let node = node.detail(history(record.count, Some(record))).with(recorded::explain(&sources));
    let why = "the health of this kind is defined in the config, which you may not read";
    node.with(record.last.as_ref().map(|_| Node::new("rollout").unknown(why)))
}

/// Gives the counter, and the time and the causes of the last bump.
pub fn history(counter: i64, record: Option<&Record>) -> String {
    match record.and_then(|record| record.last.as_ref()) {
        Some(last) => {
            format!("counter {counter}, last bumped {} ago for {}", age(last.at, Timestamp::now()), last.by.join(", "))
        }
        None => format!("counter {counter}, no bump is on record"),
    }
}
