//! Explains why a dependent was or was not bumped.

use std::time::Instant;

use super::{
    abbreviate, bare_annotations, controller,
    events::{self, Known},
    failure, held,
    lag::{Lag, lags, undelivered},
    no_rule, reference, rollouts,
    rule_view::RuleView,
};
use crate::{
    admin::{
        session::Session,
        tree::{Node, State, withdraw_needless_advice},
        view::{
            ClusterView,
            assumed::MAY_HAVE_OPTED_OUT,
            coverage::Coverage,
            dependent::DependentView,
            rollouts::LastChange,
            state::{Delivery, DependentState},
        },
    },
    base::{
        object::{Kind, Object, ObjectRef},
        well_known,
    },
    bump::model::{
        config_rollout::Phase,
        dependent::{Dependent, DependentKey, NotApplicable},
        mount,
        outcome::Outcome,
        pattern::Patterns,
        watch_plan::Target,
        workload::OptIns,
    },
    k8s::{Error, discovery},
    rule::{Dialect, Names, Rule, Workload},
};

/// The subject of the node that says what is wrong with its pods.
pub const PODS: &str = "pods";
/// The subject of a node that tells of a copy which lacks a change.
pub const COPYING: &str = "copying";

pub async fn explain(session: &Session, kind: &Kind, object: &Object) -> Result<Node, Error> {
    let root = Node::new(ObjectRef::of(kind.clone(), object).to_string());
    let objects = read_for_each_rule(session, kind, object).await?;
    let mut view = ClusterView::list_around(session, object.namespace(), &objects).await;
    let stored = view.records_without_rule(object);
    if objects.is_empty() && stored.is_empty() {
        return Ok(root.with([no_rule::explain(session, kind, object)]));
    }
    let without_rule = |view: &ClusterView| -> Vec<_> {
        let records = stored.iter().filter_map(|(rule, stored)| Some((rule, stored.record()?)));
        records.map(|(rule, record)| no_rule::explain_record(view, object, rule, record)).collect()
    };
    view.list_for(&session.client, |view| _ = without_rule(view)).await;
    let read_the_rest = |it: DependentView<'_>| {
        let state = DependentState::of(it);
        _ = (state.checked_changes().count(), state.has_undone_frozen_change(), lags(it));
    };
    view.list_for(&session.client, |view| view.dependents().for_each(read_the_rest)).await;

    let (mut by_rule, mut known) = (Vec::new(), Known::default());
    for (key, object) in objects.iter().filter(|(key, _)| view.has_rule_for(key)) {
        if let Some(dependent) = view.dependent(key) {
            known.problems.extend(dependent.problems());
            known.has_outcome |= dependent.record().is_some();
            known.last_bump = known.last_bump.max(dependent.record().and_then(|it| Some(it.last.as_ref()?.at)));
        }
        let rule = view.watch_plan.rule(key.target);
        let node = RuleView { session, view: &view, rule, key, kind, object }.explain().await;
        by_rule.push((Reach::of(rule, object, &node), node));
    }
    let mut nodes = with_needed_advice(by_rule);
    nodes.extend(without_rule(&view));
    if nodes.is_empty() {
        nodes.push(no_rule::explain(session, kind, object));
    }
    known.awaits_write = nodes.iter().filter_map(|node| node.state).any(State::may_await_write);
    nodes.extend(events::explain(session, object, &known).await);
    Ok(root.with(nodes).with([controller::explain(session).await]))
}

/// How near a rule comes to following an object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    LeavesOut,
    Selects,
    Follows,
}

impl Reach {
    fn of(rule: &Rule, object: &Object, node: &Node) -> Self {
        match node.state {
            Some(State::NotFollowed) if rule.selects(object) => Self::Selects,
            Some(State::NotFollowed) => Self::LeavesOut,
            _ => Self::Follows,
        }
    }
}

/// An object needs only one rule, so only those that come nearest to following it keep their advice.
fn with_needed_advice(mut by_rule: Vec<(Reach, Node)>) -> Vec<Node> {
    let nearest = by_rule.iter().map(|(reach, _)| *reach).max();
    by_rule.iter_mut().filter(|(reach, _)| Some(*reach) < nearest).for_each(|(_, node)| node.withdraw_advice());
    withdraw_needless_advice(by_rule.iter_mut().flat_map(|(_, node)| &mut node.children));
    by_rule.into_iter().map(|(_, node)| node).collect()
}

/// Returns the object once for each rule that covers its kind, in the API version that the rule names.
async fn read_for_each_rule(
    session: &Session,
    kind: &Kind,
    object: &Object,
) -> Result<Vec<(DependentKey, Object)>, Error> {
    let mut views = Vec::new();
    for (rule_index, rule) in session.config.rules.with_ids() {
        let Some(kind_index) = rule.kinds.iter().position(|rule_kind| rule_kind.is_same_as(kind)) else { continue };
        let key = DependentKey::of(Target { rule: rule_index, kind: kind_index }, object);
        let version = &rule.kinds[kind_index].api_version;
        if *version == kind.api_version {
            views.push((key, object.clone()));
        } else if let Some(served) = discovery::find(&session.client, version, &kind.name).await? {
            views.push((key, session.client.get(&served.kind, object.namespace(), object.name()).await?));
        }
    }
    Ok(views)
}

impl RuleView<'_> {
    async fn explain(&self) -> Node {
        let node = Node::new(format!("rule {}", self.rule.name));
        match self.view.coverage.covers(&self.key.namespace) {
            Ok(true) => {}
            Ok(false) => return uncovered(node, self.session, &self.view.coverage, &self.key.namespace),
            Err(why) => return node.unknown(why),
        }
        let node = node.is(State::NotFollowed);
        if let Err(reason) = Dependent::new(&self.view.watch_plan, self.key, self.object) {
            return self.explain_not_applicable(node, &reason);
        }
        let Some(dependent) = self.view.dependent(self.key) else { return self.explain_no_references(node) };
        let problems = dependent.problems().into_iter();
        let node = node.with(problems.map(|it| Node::new(it.reason.name()).is(State::Warning).detail(it.note)));

        let state = DependentState::of(dependent);
        match &state.delivery {
            Delivery::Skipped(problem) => node.detail(&problem.note),
            Delivery::NotFollowed if !dependent.is_certain() => node.detail("it has no record"),
            Delivery::NotFollowed if dependent.references().next().is_none() => self.explain_no_references(node),
            _ => {
                let node = self.progress(node.is(state.word()), &state).await;
                let node = node.with(reference::explain(self, &state).await).with(explain_classes(&state));
                node.with(self.rollout(&state))
                    .with(self.halts_by_check(&state))
                    .with(lagging_copies(dependent))
                    .with(self.outage(dependent))
                    .with(bare_annotations::explain(self.rule, self.object))
            }
        }
    }

    /// Names each change that it has halted by failing a check, which its outcome does not show.
    fn halts_by_check(&self, state: &DependentState<'_>) -> Vec<Node> {
        let name = format!("{}/{}", self.kind.name, self.key.name);
        let changes =
            state.checked_changes().filter(|it| it.halt.is_some() && it.source.namespace == self.key.namespace);
        let explain = |change: LastChange<'_>| {
            Node::new(format!("rollout of {}", rollouts::label(change.source, "")))
                .is(State::Staged(Phase::Halted))
                .detail(rollouts::progress(change.status))
                .remedy(rollouts::how_to_end_halt(
                    &self.session.commands,
                    change.source,
                    change.status,
                    &self.key.namespace,
                ))
        };
        changes.filter(|it| it.status.counts.failed_dependents.contains(&name)).map(explain).collect()
    }

    /// Says what is wrong with its pods, unless the outcome does.
    fn outage(&self, dependent: DependentView<'_>) -> Option<Node> {
        let outage = dependent.status.outage(Instant::now()).filter(|_| dependent.status.obstacle().is_none())?;
        let node = Node::new(PODS).is(State::Warning).detail(outage.cause.to_string());
        Some(node.advise(failure::remedy(&self.session.commands, dependent, &outage.cause)))
    }

    /// Gives the outcome of the last change, if it has one.
    fn rollout(&self, state: &DependentState<'_>) -> Option<Node> {
        let dependent = state.dependent;
        let (outcome, commands) = (dependent.outcome()?, &self.session.commands);
        let mut node = Node::new("rollout").is(State::Rollout(outcome));
        node.failure = dependent.status.failure().cloned().map(Box::new);
        if let Some(reason) = outcome.reason() {
            node = node.detail(reason);
        }
        if let Some(obstacle) = dependent.status.obstacle() {
            node = node.detail(obstacle.to_string()).advise(failure::remedy(commands, dependent, obstacle));
        } else if outcome == Outcome::Rolling {
            node = node.detail("its pods do not all run with the change yet");
        }
        if let Some((taken_back, later)) = dependent.bump_since_rollback() {
            node = node.detail(format!("that was bump {taken_back}, and bump {later} stands"));
        }
        if let Some(carried) = &dependent.status.record().carried {
            node = node.detail(format!("the change of {} came without a bump", abbreviate(&carried.by)));
        }
        if let Err(unread) = dependent.read_pods() {
            node = node.detail(format!("this goes by its status alone, as {unread}"));
        }
        Some(match outcome {
            Outcome::Undone(_) if state.has_undone_frozen_change() => node
                .remedy("its pins name the earlier content, and stay while the change is halted or paused; correct or revert the source"),
            Outcome::Undone(_) if state.undone().next().is_some() && undelivered(dependent).next().is_some() => {
                node.remedy("its pins name the earlier content, and stay until its copy has caught up")
            }
            Outcome::Undone(_) if dependent.status.dependent().pins().is_some() => node
                .remedy("its pins name the earlier content; revert the source too, or restart its pods to deliver the change")
                .fix(commands.edit("rollout restart", self.kind, self.object, &[])),
            Outcome::Undone(_) if self.kind.group() == "apps" => node
                .remedy("revert the source too, as any pod that starts reads it; or to deliver the change all the same, restart its pods")
                .fix(commands.edit("rollout restart", self.kind, self.object, &[])),
            Outcome::Undone(_) => node.remedy("to deliver the change all the same, restart its pods"),
            _ => node,
        })
    }

    /// Says why the rule does not apply to the object.
    fn explain_not_applicable(&self, node: Node, reason: &NotApplicable) -> Node {
        match reason {
            NotApplicable::Deleting => node.detail("it is being deleted"),
            NotApplicable::Namespace => node.detail(format!(
                "the rule's `namespaces` are {}",
                abbreviate(self.rule.namespaces.iter().flatten().map(ToString::to_string))
            )),
            NotApplicable::Selector => {
                let (selector, commands) = (&self.rule.selector, &self.session.commands);
                let node = node.detail(format!("its labels do not match the rule's selector `{selector}`"));
                match commands.label(self.kind, self.object, selector) {
                    Some(remedy) => node.advise(remedy),
                    None => node.remedy("no labels can match that selector, so correct it in the config"),
                }
            }
            NotApplicable::Where(at) => node.detail(format!("the rule's `where` needs {}", self.rule.conditions[*at])),
        }
    }

    /// Says why the object refers to no source, although the rule applies to it.
    fn explain_no_references(&self, node: Node) -> Node {
        let Some(workload) = &self.rule.workload else {
            let paths = self.rule.sources.iter().filter_map(|source| match &source.names {
                Names::At(path) if self.session.config.follows(source.kind) => Some(path.to_string()),
                _ => None,
            });
            let annotations = self.rule.choice.iter().flat_map(|_| [well_known::CONFIGMAPS, well_known::SECRETS]);
            let places = paths.chain(annotations.map(String::from));
            return node.detail(format!("it names no source at {}", abbreviate(places)));
        };
        let opted_in =
            |workload: &Workload| OptIns::read(workload, self.object, true, &mut Patterns::default()).has_opted_in();
        if opted_in(workload) {
            return node.detail("it has opted in, but it uses no source, or only excluded ones");
        }
        let with_only = |dialect| Workload { dialects: [dialect].into(), auto: false, ..workload.clone() };
        if let Some(dialect) = Dialect::ALL.into_iter().find(|dialect| opted_in(&with_only(*dialect))) {
            let name = dialect.name();
            return node
                .detail(format!("it has opted in with {name}'s annotations, which the rule does not honour"))
                .remedy(format!("add `{name}` to the rule's `annotations`"));
        }
        let node = node.detail(if workload.auto { "it has opted out" } else { "it has not opted in" });
        match workload.dialects.first() {
            Some(dialect) => {
                let commands = &self.session.commands;
                node.advise(commands.annotate(self.kind, self.object, dialect.opt_in(), Some("true")))
            }
            None => node,
        }
    }

    /// Adds the counter, the last bump, and whatever delays the next one.
    async fn progress(&self, mut node: Node, state: &DependentState<'_>) -> Node {
        let (dependent, is_certain) = (state.dependent.status.dependent(), state.dependent.is_certain());
        node = node.detail(no_rule::history(dependent.counter, state.dependent.record()));
        if state.dependent.may_have_opted_out() {
            node = node.detail(MAY_HAVE_OPTED_OUT);
        }
        match (held::reason(state, &self.session.commands), &state.delivery) {
            (_, Delivery::InRelease) => node.detail(
                "it waits for a release, whose new pod template carries the change but has yet to replace the old \
                 pods; it is bumped only if that release is undone",
            ),
            (Some(reason), _) => {
                let node = with_limit_of_hold(node.detail(reason), self.kind);
                held::remedy(self, state).await.into_iter().fold(node, Node::advise)
            }
            (_, Delivery::NotAdopted) if !is_certain => node.detail(
                "if it has no record within seconds, the controller is down, or its config does not cover this object",
            ),
            (_, Delivery::Pending) if !is_certain => {
                node.detail("the config says when it is due, and may hold it for a window or pace it")
            }
            (_, Delivery::NotAdopted) => node.detail(
                "a running controller adopts it within 2s, and bumps it only for a change that came while the \
                 controller was down or behind",
            ),
            (_, Delivery::Pending) => {
                let pace = Some(self.rule.per_minute).filter(|rate| *rate > 0);
                let pace = pace.map(|rate| format!(", at {rate} bumps a minute")).unwrap_or_default();
                node.detail(format!("due once its sources are quiet for {:?}{pace}", dependent.quiet))
            }
            _ => node,
        }
    }
}

/// Says which change has not reached the copies that it follows.
fn lagging_copies(dependent: DependentView<'_>) -> impl Iterator<Item = Node> {
    lags(dependent).into_iter().filter_map(|lag| match lag {
        Lag::Stuck(why) => Some(Node::new(COPYING).is(State::Failed).detail(why)),
        Lag::Behind(why) => Some(Node::new(COPYING).is(State::Pending).detail(why)),
        Lag::Unknown(_) => None,
    })
}

fn explain_classes(state: &DependentState<'_>) -> Vec<Node> {
    let explain = |class| {
        let node = Node::new(mount::label(class));
        match (
            state.dependent.read_mounts(),
            state.rotations.labels().any(|label| label == node.subject),
            state.rotations.stopped.iter().any(|it| **it == *class),
        ) {
            (Err(unread), ..) => node.unknown(unread.to_string()),
            (_, false, _) => match state.rotations.why_unknown(class) {
                Some(why) => node.unknown(why).remedy("if the driver does not write it again, delete that pod"),
                None => node.is(State::UpToDate),
            },
            (_, true, false) => node.is(State::Changed).detail("it has been rotated since the pods started"),
            (_, true, true) => node.is(State::Changed).remedy(format!(
                "have the provider report stable versions, or list {} in bumper.dev/exclude",
                mount::label(class)
            )),
        }
    };
    state.dependent.classes().map(|class| explain(&**class)).collect()
}

/// A hold keeps back only bumper's own write. This says so where the kind's operator finds the change by itself.
pub fn with_limit_of_hold(node: Node, kind: &Kind) -> Node {
    match (kind.group(), &*kind.name) {
        ("kubedirector.hpe.com", "KubeDirectorCluster") => {
            node.detail("KubeDirector polls its sources every 30s, so a change reaches the app by then all the same")
        }
        _ => node,
    }
}

/// Says that the config does not cover the namespace, and how to change that.
pub fn uncovered(node: Node, session: &Session, coverage: &Coverage, namespace: &str) -> Node {
    let node = node.is(State::NotFollowed);
    if let Some(pattern) = session.config.exclusion_of(namespace) {
        return node
            .detail(format!("the namespace {namespace} matches `{pattern}` in the config's `excludeNamespaces`"))
            .remedy("remove that item from the list, or narrow it");
    }
    match &session.config.namespace_selector {
        Some(selector) => {
            let node =
                node.detail(format!("the namespace {namespace} does not match the namespaceSelector `{selector}`"));
            let label = |found| session.commands.label(&Kind::namespace(), found, selector);
            match coverage.namespace(namespace).and_then(label) {
                Some(remedy) => node.advise(remedy),
                None => node.remedy("change the namespaceSelector in the config, so that it selects this namespace"),
            }
        }
        None => node
            .detail(format!("the namespace {namespace} is not among the config's `namespaces`"))
            .remedy("add the namespace to that list"),
    }
}
