//! Why a dependent was, or was not, bumped.

use k8s_openapi::jiff::Timestamp;

use super::{
    Session, abbreviate, age, controller,
    install::ConfigSource,
    reference,
    snapshot::Snapshot,
    tree::{Node, State},
};
use crate::{
    base::object::{Kind, Object, ObjectRef},
    bump::{
        engine::decide::Decision,
        model::{
            dependent::{Dependent, DependentKey, Hold, NotApplicable},
            watch_plan::Target,
            workload::OptIns,
        },
    },
    k8s::{Error, Query, discovery, events},
    rule::{Dialect, Names, Rule, Workload},
};

pub async fn explain(session: &Session, kind: &Kind, object: &Object) -> Result<Node, Error> {
    let root = Node::new(ObjectRef::of(kind.clone(), object).to_string());
    let views = views(session, kind, object).await?;
    if views.is_empty() {
        return Ok(root.with([no_matching_rule(session, kind)]));
    }

    let mut snapshot = Snapshot::new(session, Some(object.namespace()).filter(|namespace| !namespace.is_empty()));
    for (key, view) in &views {
        snapshot.add(key, view);
    }
    snapshot.read_sources().await;
    snapshot.read_coverage([object.namespace().into()].into()).await;

    let mut nodes = Vec::new();
    for (key, view) in &views {
        nodes.push(
            RuleView { snapshot: &snapshot, rule: snapshot.watch_plan.rule(key.target), key, kind, object: view }
                .explain()
                .await,
        );
    }
    if nodes.iter().any(|node| matches!(node.state, Some(State::Pending | State::NotAdopted))) {
        nodes.extend(last_failure(session, object).await);
    }
    Ok(root.with(nodes).with([controller::explain(session).await]))
}

/// The object as each of its rules sees it, which may be in another version of its API.
async fn views(session: &Session, kind: &Kind, object: &Object) -> Result<Vec<(DependentKey, Object)>, Error> {
    let mut views = Vec::new();
    for (rule_at, rule) in session.config.rules.iter().enumerate() {
        let Some(kind_at) = rule.kinds.iter().position(|it| it.is_same_as(kind)) else { continue };
        let (key, version) =
            (DependentKey::of(Target { rule: rule_at, kind: kind_at }, object), &rule.kinds[kind_at].api_version);
        if *version == kind.api_version {
            views.push((key, object.clone()));
        } else if let Some(served) = discovery::find(&session.client, version, &kind.name).await? {
            views.push((key, session.client.get(&served.kind, object.namespace(), object.name()).await?));
        }
    }
    Ok(views)
}

fn no_matching_rule(session: &Session, kind: &Kind) -> Node {
    let node = Node::new("rules");
    if matches!(session.config_source, ConfigSource::Hidden) {
        return node.unknown("you may not read the installed config").remedy("pass its text with --config");
    }
    let remedy = match (kind.group(), &*kind.name) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => "add `preset: workloads` to the config's rules".into(),
        _ => format!("add a rule with `kinds: [{{apiVersion: {}, kind: {}}}]`", kind.api_version, kind.name),
    };
    node.is(State::NotFollowed).detail(format!("no rule covers a served version of {}", kind.name)).remedy(remedy)
}

/// What the controller last said of a write that keeps failing. Events are a courtesy, here too.
async fn last_failure(session: &Session, object: &Object) -> Option<Node> {
    let namespace = if object.namespace().is_empty() { "default" } else { object.namespace() };
    let fields = format!("regarding.uid={},reason=BumpFailing", object.uid());
    let query = Query { fields, ..Query::new(events::kind(), Some(namespace.into())) };
    let events = session.client.collect(&query).await.ok()?;
    let timed =
        events.iter().filter_map(|it| Some((it.0["eventTime"].as_str()?.parse().ok()?, it.0["note"].as_str()?)));
    let (time, note) = timed.max()?;
    Some(Node::new("last failure").is(State::Warning).detail(format!("{} ago: {note}", age(time, Timestamp::now()))))
}

/// One rule applied to the dependent.
pub struct RuleView<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub rule: &'a Rule,
    pub key: &'a DependentKey,
    pub kind: &'a Kind,
    pub object: &'a Object,
}

impl RuleView<'_> {
    async fn explain(&self) -> Node {
        let node = Node::new(format!("rule {}", self.rule.name));
        match self.snapshot.covers(&self.key.namespace) {
            Ok(true) => {}
            Ok(false) => return uncovered(node, self.snapshot.session, &self.key.namespace),
            Err(why) => return node.unknown(why),
        }
        let dependent = match Dependent::new(&self.snapshot.watch_plan, self.key, self.object) {
            Ok(dependent) => dependent,
            Err(outside) => return self.outside(node.is(State::NotFollowed), &outside),
        };
        let problems =
            dependent.problems.iter().map(|it| Node::new(it.reason.name()).is(State::Warning).detail(&it.note));
        let node = node.with(problems);
        let Some(assessment) = self.snapshot.assessment(self.key).filter(|_| !dependent.references.is_empty()) else {
            return self.unreferenced(node.is(State::NotFollowed));
        };

        let node = node.is(self.snapshot.state(self.key, &dependent));
        if let Decision::Skip(problem) = &assessment.decision {
            return node.detail(&problem.note);
        }
        let node = self.progress(node, &dependent);
        node.with(reference::explain(self, &dependent, &assessment).await)
    }

    fn outside(&self, node: Node, outside: &NotApplicable) -> Node {
        match outside {
            NotApplicable::Deleting => node.detail("it is being deleted"),
            NotApplicable::Selector => node
                .detail(format!("its labels do not match the rule's selector `{}`", self.rule.selector))
                .remedy(self.kubectl(&format!("label {}", self.name()), &self.rule.selector.example())),
            NotApplicable::Where(at) => node.detail(format!("the rule's `where` needs {}", self.rule.conditions[*at])),
        }
    }

    fn unreferenced(&self, node: Node) -> Node {
        let Some(workload) = &self.rule.workload else {
            let paths = self.rule.sources.iter().filter_map(|source| match &source.names {
                Names::At(path) if self.snapshot.session.config.follows(source.kind) => Some(path.to_string()),
                _ => None,
            });
            return node.detail(format!("it names no source at {}", abbreviate(paths)));
        };
        let opted_in = |workload: &Workload| OptIns::read(workload, self.object, true).has_opted_in();
        if opted_in(workload) {
            return node.detail("it has opted in, but uses no source that is not excluded");
        }
        let only = |dialect| Workload { dialects: [dialect].into(), auto: false, ..workload.clone() };
        if let Some(dialect) = Dialect::ALL.into_iter().find(|dialect| opted_in(&only(*dialect))) {
            let name = dialect.name();
            return node
                .detail(format!("it has opted in with {name}'s annotations, which the rule does not honour"))
                .remedy(format!("add `{name}` to the rule's `annotations`"));
        }
        let node = node.detail(if workload.auto { "it has opted out" } else { "it has not opted in" });
        match workload.dialects.first() {
            Some(dialect) => node.remedy(self.annotate(&format!("{}=true --overwrite", dialect.opt_in()))),
            None => node,
        }
    }

    /// The counter, the last bump, and what stands before the next.
    fn progress(&self, mut node: Node, dependent: &Dependent) -> Node {
        let last = dependent.record.record().and_then(|record| record.last.as_ref());
        let history = last.map_or_else(
            || "no bump on record".into(),
            |last| format!("last bumped {} ago for {}", age(last.at, Timestamp::now()), last.by.join(", ")),
        );
        node = node.detail(format!("counter {}, {history}", dependent.counter));
        match (dependent.hold, node.state) {
            (Some(Hold::Paused), _) => node.detail("it is paused").remedy(self.annotate("bumper.dev/pause-")),
            (Some(Hold::While(at)), _) => {
                node.detail(format!("`holdWhile` defers bumps while {}", self.rule.hold_while[at]))
            }
            (None, Some(State::NotAdopted)) => node.detail("a running controller adopts it at once, without a bump"),
            (None, Some(State::Pending)) => {
                let pace = Some(self.rule.per_minute).filter(|rate| *rate > 0);
                let pace = pace.map(|rate| format!(", at {rate} bumps a minute")).unwrap_or_default();
                node.detail(format!("due once its sources are quiet for {:?}{pace}", dependent.quiet))
            }
            (None, _) => node,
        }
    }

    fn name(&self) -> String {
        format!("{}/{}", self.kind.name.to_lowercase(), self.key.name)
    }

    fn annotate(&self, annotation: &str) -> String {
        self.kubectl(&format!("annotate {}", self.name()), annotation)
    }

    fn kubectl(&self, verb: &str, rest: &str) -> String {
        match &*self.key.namespace {
            "" => format!("kubectl {verb} {rest}"),
            namespace => format!("kubectl -n {namespace} {verb} {rest}"),
        }
    }
}

pub fn uncovered(node: Node, session: &Session, namespace: &str) -> Node {
    let node = node.is(State::NotFollowed);
    match &session.config.namespace_selector {
        Some(selector) => node
            .detail(format!("the namespace {namespace} does not match the namespaceSelector `{selector}`"))
            .remedy(format!("kubectl label namespace {namespace} {}", selector.example())),
        None => node
            .detail(format!("the namespace {namespace} is not among the config's `namespaces`"))
            .remedy("add it there"),
    }
}
