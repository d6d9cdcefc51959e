//! Runs each query of the rules' `checks` once, for `bumper check`.

use crate::{
    admin::{
        install::ConfigSource,
        session::Session,
        tree::{Node, State},
        view::ClusterView,
    },
    base::selector::Selector,
    rule::check::{Reading, Subject},
    telemetry::promql,
};

const IN_THE_POD: &str = "pass --config, or run `/bumper check --config /etc/bumper/config.yaml` in bumper's pod";

pub async fn run(session: &Session) -> Vec<Node> {
    let rules: Vec<_> = session.config.rules.iter().filter(|rule| !rule.checks().is_empty()).collect();
    let Some(prometheus) = session.config.prometheus.as_ref().filter(|_| !rules.is_empty()) else { return Vec::new() };
    if !matches!(session.config_source, ConfigSource::File(_)) {
        let why = "they are not run, as a config from the cluster could name any file and address";
        return vec![Node::new("checks").unknown(why).remedy(IN_THE_POD)];
    }
    let (view, mut nodes) = (ClusterView::list(session, None, &Selector::default()).await, Vec::new());
    for rule in rules {
        let of_rule = view.dependents().filter(|it| it.is_followed() && it.status.rule().name == rule.name);
        let sample = of_rule.min_by_key(|it| !it.status.dependent().goes_first).map(|it| it.status.object_ref());
        let (subject, about) = match sample {
            Some(it) => {
                (Subject::with_any_pod(&it.kind.name, &it.namespace, &it.name), format!("asked about {}", it.label("")))
            }
            None => (
                Subject::with_any_pod("Deployment", "default", "example"),
                "the rule has no dependent to ask about".into(),
            ),
        };
        for check in rule.checks() {
            let reading = check.read(promql::query(prometheus, &check.query_for(&subject), None).await);
            let node =
                Node::new(format!("check {} in rule {}", check.name, rule.name)).detail(reading.text()).detail(&about);
            nodes.push(match reading {
                Reading::InRange(_) => node.is(State::Ok),
                Reading::OutOfRange(_) => {
                    node.is(State::Warning).remedy("a dependent that fails before its bump proves nothing")
                }
                Reading::NoValue(_) => node
                    .is(State::Warning)
                    .remedy("no step passes without a value; if none means zero, add `or vector(0)`"),
                Reading::Error(_) => node.is(State::Failed),
            });
        }
    }
    nodes
}
