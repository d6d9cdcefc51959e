//! The checks of `bumper check`. They find the problems of a config that parses, but would not work as intended.

use k8s_openapi::jiff::Timestamp;

use super::{abbreviate, admission, pin_policy, queries, rights, schema::Schema};
use crate::{
    admin::{
        session::Session,
        tree::{Node, State, cannot},
        view::ClusterView,
    },
    app,
    base::{object::Kind, selector::Selector},
    bump::model::mount,
    bump::model::{config_rollout, hold::Hold},
    config::Config,
    copy::model::owner::OwnerKind,
    k8s::{
        discovery::{self, ApiResource, Availability, OtherVersions},
        open_files,
    },
    rule::{Rule, path::merge},
};

const INSTALL_CRD: &str = "install bumper's CRDs";

/// Runs the checks that need no cluster: it warns of rules that can write the same counter on one object, and says
/// how many open files the config needs.
pub fn offline(config: &Config) -> Vec<Node> {
    let names: Vec<_> = config.rules.iter().map(|rule| &*rule.name).collect();
    let rules = if names.is_empty() { "no rules".into() } else { format!("rules: {}", names.join(", ")) };
    let mut nodes = vec![Node::new("config").is(State::Ok).detail(rules)];
    for (position, rule) in config.rules.iter().enumerate() {
        for other in config
            .rules
            .iter()
            .take(position)
            .filter(|other| other.may_overlap(rule) && share_namespace(config, &[rule, other]))
        {
            let Some(shared) = rule.counters().find(|counter| other.counters().any(|it| it == *counter)) else {
                continue;
            };
            for kind in
                rule.kinds.iter().filter(|kind| other.kinds.iter().any(|other_kind| other_kind.is_same_as(kind)))
            {
                let node = Node::new(format!("rules {} and {}", other.name, rule.name))
                    .is(State::Warning)
                    .detail(format!("both write the counter {shared} on a {}", kind.name))
                    .remedy("merge the rules, or make them select different objects; otherwise a change to a source that both follow bumps twice");
                nodes.push(node);
            }
        }
    }
    nodes.extend(config.rules.iter().filter(|rule| !share_namespace(config, &[rule])).map(|rule| {
        let why = "its `namespaces` match none of those at the top, so it does nothing";
        Node::new(format!("rule {}", rule.name)).is(State::Warning).detail(why)
    }));
    nodes.extend(config.rules.iter().filter_map(check_window));
    nodes.push(check_open_files(config));
    nodes
}

/// Whether these rules all cover one of the config's namespaces, if that lists any.
fn share_namespace(config: &Config, rules: &[&Rule]) -> bool {
    config.namespaces.as_ref().is_none_or(|listed| listed.iter().any(|it| rules.iter().all(|rule| rule.covers(it))))
}

/// A window that parses can still mean something else than was intended, so this says when it opens.
fn check_window(rule: &Rule) -> Option<Node> {
    let windows = rule.windows.as_ref()?;
    let opening = windows.next_opening(Timestamp::now());
    let state = opening.map_or_else(|| "is open".into(), |time| format!("next opens at {time}"));
    Some(Node::new(format!("window in rule {}", rule.name)).is(State::Ok).detail(format!("`{windows}` {state}")))
}

/// Warns of the dependents that are held because their own window cannot be read.
async fn check_window_annotations(session: &Session) -> Node {
    let (node, view) = (Node::new("window annotations"), ClusterView::list(session, None, &Selector::default()).await);
    let held = view.dependents().filter(|it| it.status.dependent().hold == Some(Hold::UnreadableWindow));
    let names = abbreviate(held.map(|it| it.status.object_ref().label("")));
    match view.unlisted_dependents().first() {
        _ if !names.is_empty() => node
            .is(State::Warning)
            .detail(format!("these are held, as their bumper.dev/window cannot be read: {names}"))
            .remedy("`bumper explain` says what is wrong with each"),
        Some(why) => node.unknown(why),
        None => node.is(State::Ok),
    }
}

/// The limit that counts is the controller's, which this process cannot see. So a large need is only a warning.
fn check_open_files(config: &Config) -> Node {
    let watches = app::watch_count(config);
    let needed = open_files::needed(watches);
    let node =
        Node::new("open files").detail(format!("the controller needs {needed}, of which {watches} are for watches"));
    if needed <= open_files::COMMON_LIMIT {
        return node.is(State::Ok);
    }
    node.is(State::Warning).remedy(format!("where it runs, the hard limit (`ulimit -Hn`) must be at least {needed}"))
}

/// Checks that the cluster serves the config's kinds, that their schemas accept what the rules write, that the
/// ServiceAccount `account` has the rights that the config needs, and that the record's write restarts no pods.
pub async fn online(session: &Session, account: Option<String>) -> Vec<Node> {
    let mut nodes = Vec::new();
    for rule in &session.config.rules {
        for kind in &rule.kinds {
            let node = Node::new(format!("{} in rule {}", kind.name, rule.name));
            let remedy = "install its CRD, or correct the rule; the rule does nothing until then";
            nodes.push(match check_served(session, node, kind, remedy).await {
                Ok((node, served)) => check_writable(session, node, rule, &served).await,
                Err(failed) => failed,
            });
        }
    }
    nodes.extend(queries::run(session).await);
    let copies = &session.config.copies;
    let apis = OwnerKind::enabled(copies).map(|api| (api.kind(), INSTALL_CRD));
    for (kind, remedy) in apis.chain(copies.owners.iter().map(|kind| (kind.clone(), "install its CRD"))) {
        let found = check_served(session, Node::new(format!("{} in copies", kind.name)), &kind, remedy).await;
        nodes.push(match found {
            Ok((node, _)) => node.is(State::Ok),
            Err(failed) => failed,
        });
    }
    let rules = &session.config.rules;
    if rules.iter().any(|rule| rule.rollout.is_some()) {
        let found = check_served(session, Node::new("ConfigRollout"), &config_rollout::kind(), INSTALL_CRD).await;
        nodes.push(found.map_or_else(|failed| failed, |(node, _)| node.is(State::Ok)));
    }
    if session.config.csi {
        let remedy = "install the secrets-store CSI driver, or remove `csi: true`";
        let found = check_served(session, Node::new("secrets-store CSI"), &mount::kind(), remedy).await;
        nodes.push(found.map_or_else(|failed| failed, |(node, _)| node.is(State::Ok)));
    }
    if rules.iter().any(Rule::pins) {
        nodes.push(pin_policy::check(session).await);
    }
    if rules.iter().any(|rule| rule.rollout.is_some() || rule.windows.is_some()) {
        nodes.push(check_window_annotations(session).await);
    }
    nodes.push(rights::check(session, account).await);
    nodes.extend(admission::check(session).await);
    nodes
}

/// Checks that the kind is installed under the plural that the config expects. If not, the error is the finished
/// node.
async fn check_served(session: &Session, node: Node, kind: &Kind, remedy: &str) -> Result<(Node, ApiResource), Node> {
    match discovery::availability(&session.client, kind).await {
        Ok(Availability::Served(served)) if served.kind.plural == kind.plural => Ok((node, served)),
        Ok(Availability::Served(ApiResource { kind: real, .. })) => Err(node
            .is(State::Failed)
            .detail(format!("it is served as {}, but its RBAC would name {}", real.plural, kind.plural))
            .remedy(format!("add `plural: {}` to the kind", real.plural))),
        Ok(Availability::OtherVersions(versions)) => {
            Err(node.is(State::Failed).detail(versions.to_string()).remedy(OtherVersions::REMEDY))
        }
        Ok(Availability::NotInstalled) => {
            let node = node.is(State::Failed).detail(format!("it is not installed in {}", kind.api_version));
            let node = node.remedy(remedy);
            Err(if kind.group() == "bumper.dev" { node.fix(session.commands.install_crds()) } else { node })
        }
        Err(error) => Err(node.unknown(cannot(&format!("discover {}", kind.api_version), &error))),
    }
}

/// Checks that the API server would store the rule's counter and patch on this kind.
async fn check_writable(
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
    for counter in rule.counters() {
        merge(&mut patch, counter.patch("1".into()));
    }
    match schema.why_rejected(&patch) {
        None => node.is(State::Ok),
        Some(why) => node.is(State::Failed).detail(why).remedy("correct the rule's `counter` or `patch`, or the CRD"),
    }
}
