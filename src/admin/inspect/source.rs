//! Explains what a change to a source would affect: its dependents, its copies, and the dependents of those copies.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    abbreviate, controller, copies,
    dependent::{uncovered, with_limit_of_hold},
    events::{self, Known},
    left_out,
    mute::muted,
    pause,
    reference::{secrets_off, unlabelled, with_followed_keys},
    steps,
};
use crate::{
    admin::{
        commands::Operand,
        session::Session,
        tree::{Node, State, cannot, withdraw_needless_advice},
        view::{
            ClusterView,
            assumed::MAY_HAVE_OPTED_OUT,
            dependent::DependentView,
            rollouts::marked_origin,
            state::{Delivery, DependentState},
        },
    },
    base::{
        copy_link::{CopyLink, MAX_COPY_DEPTH, SourceKey},
        names::clip,
        object::{Name, Object, ObjectRef, SourceKind, Strings, Uid, spell},
        selector::Selector,
    },
    bump::{
        engine::gate::Gate,
        model::{
            hold::Hold,
            near_miss::{self, NearMiss},
            problem::Problem,
            reference::Reference,
            source::{MuteAnnotations, Source},
            watch_plan::WatchPlan,
        },
    },
    config::Config,
    copy::model::{
        cached::{CachedObject, NamespacedName, OWNER_LABEL},
        owner::OwnerKind,
        policy::{Phase, Policy},
    },
    k8s::Query,
    revisions::model::Revision,
};

/// If the user may not list across the cluster, at most this many namespaces are read one by one.
const MAX_FALLBACK_NAMESPACES: usize = 20;

pub async fn explain(session: &Session, kind: SourceKind, object: &Object) -> Node {
    if let Some(revision) = Revision::read(object) {
        let what =
            format!("it is a revision of configmap/{}, which bumper deletes once no pin names it", revision.pin.source);
        return Node::new(ObjectRef::of(kind.kind(), object).to_string()).detail(what);
    }
    let mut impact = Impact::new(session, kind);
    let mut unreadable = impact.read_copies().await;
    if session.config.follows(kind) {
        unreadable.extend(impact.read_dependents(object).await);
        unreadable.extend(left_out::rules_without(&session.config, kind));
    } else {
        unreadable.push(secrets_off(Node::new("dependents")));
    }

    let mut root = impact.tree(object, 0);
    if let Some(mark) = CachedObject::new(object).mark {
        let (source, owner) = (&mark.provenance.source, mark.provenance.owner.to_lowercase());
        let source = spell(kind.name(), &source.namespace, &source.name, "");
        root = root.detail(clip(&format!("copied from {source} by {owner}"), 620));
    }
    if root.children.is_empty() && unreadable.is_empty() {
        root = root.detail("nothing refers to it");
    }
    let source = impact.key_of(object);
    let origin = marked_origin(kind, &CachedObject::new(object));
    if Source::new(object).is_paused {
        let remedy = pause::how_to_end_on_sources(session, [origin.as_ref().unwrap_or(&source)]).await;
        root = mark_held(root).is(State::Held).detail("bumper.dev/pause holds every bump that it would cause");
        root = remedy.into_iter().fold(root, Node::advise);
    }
    let problems = impact.near_misses(object);
    root = root.with(problems.iter().map(|it| Node::new(it.reason.name()).is(State::Warning).detail(&it.note)));
    let staged = impact.staged_rollouts(object, &affected(&root)).await;
    let has_rollout = staged.iter().any(|node| matches!(node.state, Some(State::Staged(_))));
    // During a halt, the Event gives the cause.
    let has_outcome = has_rollout && !staged.iter().any(|node| node.state.is_some_and(State::is_bad));
    let events =
        events::explain(session, object, &Known { problems, has_outcome, has_rollout, ..Known::default() }).await;
    let origins = copies::origin::explain(session, kind, object).await;
    let offer = (kind == SourceKind::Secret).then(|| copies::offer::explain(session, object)).flatten();
    root.with(origins).with(offer).with(staged).with(events).with(unreadable).with([controller::explain(session).await])
}

/// Returns where the source and its direct and indirect copies are, and the reasons why some copies may be left out.
pub async fn places(session: &Session, kind: SourceKind, object: &Object) -> (BTreeSet<NamespacedName>, Vec<String>) {
    let mut impact = Impact::new(session, kind);
    let mut unknowns: Vec<_> = impact.read_copies().await.into_iter().filter_map(|node| node.detail).collect();
    let reached = impact.reach(object);
    let policies = reached.values().flat_map(|source| impact.policies_selecting(source, 0));
    let clusters = policies.filter_map(|policy| policy.to.cluster.as_ref());
    unknowns.extend(clusters.map(|cluster| format!("some are in the cluster {cluster}")));
    (reached.into_keys().collect(), unknowns)
}

/// Whether a rule lets dependents anywhere follow sources in one of these namespaces.
pub fn has_cross_namespace_references(config: &Config, kind: SourceKind, namespaces: &BTreeSet<Name>) -> bool {
    let sources = config.rules.iter().flat_map(|rule| &rule.sources).filter(|source| source.kind == kind);
    sources.filter_map(|source| source.namespace.as_ref()).any(|namespace| namespaces.contains(namespace))
}

/// Everything that was read to find out what a change to the source would affect.
struct Impact<'a> {
    session: &'a Session,
    kind: SourceKind,
    policies: Vec<Policy>,
    /// The objects that the policies are from.
    owners: BTreeMap<Uid, Object>,
    /// The metadata of the copies in this cluster, keyed by their owner's uid and their source.
    copies: BTreeMap<(Uid, NamespacedName), Vec<Object>>,
    /// Each view comes with its namespace, or with `None` if it covers the whole cluster.
    views: Vec<(Option<Name>, ClusterView)>,
}

impl<'a> Impact<'a> {
    fn new(session: &'a Session, kind: SourceKind) -> Self {
        Self {
            session,
            kind,
            policies: Vec::new(),
            owners: BTreeMap::new(),
            copies: BTreeMap::new(),
            views: Vec::new(),
        }
    }

    /// Reads the Mirrors and propagations, and the copies that they have made. Returns a node for each
    /// list that failed.
    async fn read_copies(&mut self) -> Vec<Node> {
        let Session { client, config, .. } = self.session;
        let mut unreadable = Vec::new();
        let enabled = |api: &OwnerKind| {
            api.propagates().map_or(config.copies.mirrors.contains(&self.kind), |kind| kind == self.kind)
        };
        for api in OwnerKind::enabled(&config.copies).filter(enabled) {
            let query = Query::new(api.kind(), None);
            match client.collect(&query).await {
                Ok(owners) => {
                    self.policies.extend(owners.iter().filter_map(|owner| api.policy(owner).ok()));
                    self.owners.extend(owners.into_iter().map(|owner| (owner.uid().into(), owner)));
                }
                Err(error) if error.code() == Some(404) => {}
                Err(error) => unreadable.push(Node::new("copies").unknown(cannot(&format!("list {query}"), &error))),
            }
        }
        self.policies.retain(|policy| policy.kind == self.kind && policy.from.cluster.is_none());
        if self.policies.is_empty() {
            return unreadable;
        }

        let query = Query::sources(self.kind, None).labelled(OWNER_LABEL).metadata();
        let listed = client.list(&query, |copy| {
            if let Some(mark) = CachedObject::new(&copy).mark {
                self.copies.entry((mark.provenance.uid, mark.provenance.source)).or_default().push(copy);
            }
        });
        if let Err(error) = listed.await {
            self.policies.clear();
            unreadable.push(Node::new("copies").unknown(cannot(&format!("list {query}"), &error)));
        }
        unreadable
    }

    /// Reads the dependents in every namespace that the source or a copy of it is in. Returns a node for each list
    /// that failed.
    async fn read_dependents(&mut self, object: &Object) -> Vec<Node> {
        let namespaces: BTreeSet<_> = self.reach(object).into_keys().map(|place| place.namespace).collect();
        let has_cross_namespace_references =
            has_cross_namespace_references(&self.session.config, self.kind, &namespaces);

        let mut unreadable = BTreeSet::new();
        if has_cross_namespace_references || namespaces.len() > 1 {
            let view = ClusterView::list(self.session, None, &Selector::default()).await;
            let unlisted = view.unlisted_dependents();
            if unlisted.is_empty() {
                self.views.push((None, view));
                return Vec::new();
            }
            // The user may not list across the cluster. That matters only if the lists below cannot make up for it.
            if has_cross_namespace_references || namespaces.len() > MAX_FALLBACK_NAMESPACES {
                unreadable = unlisted;
            }
        }
        for namespace in namespaces.into_iter().take(MAX_FALLBACK_NAMESPACES) {
            let view = ClusterView::list(self.session, Some(&namespace), &Selector::default()).await;
            unreadable.extend(view.unlisted_dependents());
            self.views.push((Some(namespace), view));
        }
        unreadable.into_iter().map(|why| Node::new("other dependents").unknown(why)).collect()
    }

    /// Returns a node for each rule with `rollout` that has to do with the source.
    async fn staged_rollouts(&mut self, object: &Object, affected: &BTreeSet<String>) -> Vec<Node> {
        let (source, links, is_partial) = (self.key_of(object), self.links(object), self.views.len() > 1);
        let own = self.views.iter_mut().find(|(scope, _)| scope.as_ref().is_none_or(|it| *it == source.namespace));
        let Some((_, view)) = own else { return Vec::new() };
        let Session { client, config, commands, .. } = self.session;
        let explain = |view: &ClusterView| -> Vec<_> {
            config
                .rules
                .with_ids()
                .filter_map(|(id, _)| steps::explain(view, commands, id, &source, affected))
                .collect()
        };
        view.link_copies(links);
        view.list_for(client, |view| _ = explain(view)).await;
        let nodes = explain(view).into_iter();
        let caveat = "the steps leave out the dependents of its copies, as you may not list all namespaces";
        nodes.map(|node| if is_partial { node.detail(caveat) } else { node }).collect()
    }

    /// Returns what the copier would tell the bumping loop of the source's direct and indirect copies.
    fn links(&self, object: &Object) -> Vec<CopyLink> {
        let mut links = Vec::new();
        for origin in self.reach(object).into_values() {
            for policy in self.policies_selecting(origin, 0).filter(|policy| policy.phase != Phase::Suspended) {
                links.extend(self.copies_by(policy, origin).iter().map(|copy| CopyLink {
                    copy: self.key_of(copy),
                    origin: self.key_of(origin),
                    keys: policy.projection.keys.clone(),
                }));
            }
        }
        links
    }

    fn key_of(&self, source: &Object) -> SourceKey {
        SourceKey { kind: self.kind, namespace: source.namespace().into(), name: source.name().into() }
    }

    /// Returns the source, and all its direct and indirect copies.
    fn reach<'o>(&'o self, source: &'o Object) -> BTreeMap<NamespacedName, &'o Object> {
        let (mut reached, mut unvisited) = (BTreeMap::new(), vec![source]);
        while let Some(source) = unvisited.pop() {
            if reached.insert(NamespacedName::of(source), source).is_none() {
                for policy in self.policies_selecting(source, 0) {
                    let copies = self.copies_by(policy, source).iter();
                    unvisited.extend(copies.filter(|copy| !policy.is_detached(&CachedObject::new(copy))));
                }
            }
        }
        reached
    }

    /// Returns the policies of the Mirrors and propagations that copy this source.
    fn policies_selecting(&self, source: &Object, depth: usize) -> impl Iterator<Item = &Policy> {
        let (item, controller_namespace) =
            (CachedObject::new(source), self.session.controller_namespace.as_deref().unwrap_or_default());
        self.policies.iter().filter(move |policy| {
            depth < MAX_COPY_DEPTH && policy.phase != Phase::Terminating && policy.selects(&item, controller_namespace)
        })
    }

    fn copies_by(&self, policy: &Policy, source: &Object) -> &[Object] {
        self.copies.get(&(policy.owner.uid.clone(), NamespacedName::of(source))).map_or(&[], Vec::as_slice)
    }

    fn tree(&self, source: &Object, depth: usize) -> Node {
        let copies = self.policies_selecting(source, depth).map(|policy| self.explain_copies(policy, source, depth));
        Node::new(ObjectRef::of(self.kind.kind(), source).to_string()).with(self.dependents(source)).with(copies)
    }

    /// Returns the node of one Mirror or propagation, with its copies of the source below it.
    fn explain_copies(&self, policy: &Policy, source: &Object, depth: usize) -> Node {
        let mut node = Node::new(policy.owner.to_string());
        if policy.phase == Phase::Suspended {
            node = node.is(State::Held).detail("it is suspended");
        }
        if let Some(keys) = &policy.projection.keys {
            node = node.detail(format!("copies only these keys: {}", abbreviate(keys)));
        }
        if let Some(cluster) = &policy.to.cluster {
            let copy = format!("{}/{}", self.kind.lowercase(), policy.to.naming.name(&NamespacedName::of(source)));
            return node.with([Node::new(format!("cluster {cluster}"))
                .unknown("its dependents are in that cluster")
                .remedy(format!("run `bumper explain {copy}` with that cluster's --context"))]);
        }
        let copies = self.copies_by(policy, source);
        if copies.is_empty() {
            let ObjectRef { kind, namespace, name, .. } = &policy.owner;
            let command = self.session.commands.bumper("explain", Operand { kind, namespace, name });
            return node.detail("it has made no copy").remedy(format!("if it should have, `{command}` says why"));
        }
        node.with(copies.iter().map(|copy| {
            if policy.is_detached(&CachedObject::new(copy)) {
                Node::new(ObjectRef::of(self.kind.kind(), copy).to_string())
                    .is(State::NotFollowed)
                    .detail("it is detached")
            } else if policy.phase == Phase::Suspended {
                mark_held(self.tree(copy, depth + 1))
            } else {
                let problems =
                    self.owners.get(&policy.owner.uid).map(|it| copies::problems_of(it, &NamespacedName::of(copy)));
                self.tree(copy, depth + 1).with(problems.into_iter().flatten())
            }
        }))
    }

    /// Returns the near misses on the source, except those that concern none of the dependents that it has.
    fn near_misses(&self, source: &Object) -> Vec<Problem> {
        let dependents = self.referrers(source);
        let matters = |miss: &NearMiss| {
            dependents.is_empty() || dependents.iter().any(|it| miss.concerns(&it.status.dependent().annotations))
        };
        let found = near_miss::on_source(&WatchPlan::new(self.session.config.clone()), self.kind, source);
        found.into_iter().filter(matters).map(|miss| miss.problem).collect()
    }

    fn dependents(&self, source: &Object) -> Vec<Node> {
        let explain = |dependent| self.dependent(dependent, source);
        let mut nodes: Vec<_> = self.referrers(source).into_iter().filter_map(explain).collect();
        withdraw_needless_advice(&mut nodes);
        nodes
    }

    /// Returns each dependent that refers to the source, once for each of its rules.
    fn referrers(&self, source: &Object) -> Vec<DependentView<'_>> {
        let mut referrers = Vec::new();
        for (scope, view) in &self.views {
            let watches = view.watch_plan.watches_of(self.kind);
            let dependent_keys: BTreeSet<_> = watches
                .flat_map(|watch| view.index().dependents_of(watch, source.namespace(), source.name()))
                .collect();
            for key in dependent_keys.iter().filter(|key| scope.as_ref().is_none_or(|scope| key.namespace == *scope)) {
                referrers.extend(view.dependent(key));
            }
        }
        referrers
    }

    /// Says what a change to the source would do to one dependent. Returns `None` if the dependent does not refer to the
    /// source.
    fn dependent(&self, dependent: DependentView<'_>, source: &Object) -> Option<Node> {
        let (view, key, rule) = (dependent.view, dependent.status.key, dependent.status.rule());
        let node = Node::new(dependent.status.object_ref().to_string()).detail(format!("rule {}", rule.name));
        let selector = |reference: &Reference| reference.watch.map(|watch| &view.watch_plan.sources[watch].selector);
        let sees = |reference: &Reference| {
            selector(reference).is_some_and(|selector| selector.matches(|key| source.labels().get(key)))
        };
        let mute_annotations = MuteAnnotations::of(source);
        // If several references name this source, the one that is most likely to cause a bump is explained.
        let reference = dependent
            .references()
            .filter(|reference| {
                reference.kind == self.kind
                    && *reference.namespace == *source.namespace()
                    && reference.covers(source.name())
            })
            .filter(|reference| reference.name().is_some() || sees(reference))
            .max_by_key(|reference| (sees(reference), !reference.mutes(mute_annotations), reference.keys.is_none()))?;

        let state = DependentState::of(dependent);
        Some(match (view.coverage.covers(&key.namespace), state.delivery) {
            (Err(why), _) => node.unknown(why),
            (Ok(false), _) => uncovered(node, self.session, &view.coverage, &key.namespace),
            (_, Delivery::Skipped(problem)) => node.is(State::NotFollowed).detail(problem.note),
            _ if !sees(reference) => {
                unlabelled(node.is(State::NotFollowed), self.session, reference, source, selector(reference)?)
            }
            _ if reference.mutes(mute_annotations) => muted(node, reference, mute_annotations),
            _ => {
                let held = |node: Node| with_limit_of_hold(node.is(State::Held), dependent.kind());
                let node = match state.gate {
                    Gate::Held(Hold::Paused) => held(node.detail("it is paused")),
                    Gate::Held(Hold::While(at)) => held(node.detail(format!("while {}", rule.hold_while[at]))),
                    // The node of the rollout tells of the steps.
                    Gate::Held(Hold::Staged(_)) => node.is(State::WouldBump).detail("it is owed a bump already"),
                    Gate::Held(hold) => node.is(State::Held).detail(hold.reason(rule)),
                    Gate::Open | Gate::Delayed { .. } => node.is(State::WouldBump),
                };
                let node = with_followed_keys(node, reference, key_names(source));
                if dependent.may_have_opted_out() { node.detail(MAY_HAVE_OPTED_OUT) } else { node }
            }
        })
    }
}

/// Turns every "would bump" in the tree into "held". A suspended Mirror and a paused source pass no change on.
fn mark_held(node: Node) -> Node {
    let state = node.state.map(|state| if state == State::WouldBump { State::Held } else { state });
    Node { state, children: node.children.into_iter().map(mark_held).collect(), ..node }
}

/// Returns the subjects of the nodes that a change would bump, at once or after a hold.
fn affected(node: &Node) -> BTreeSet<String> {
    let own = matches!(node.state, Some(State::WouldBump | State::Held)).then(|| node.subject.clone());
    node.children.iter().flat_map(affected).chain(own).collect()
}

fn key_names(source: &Object) -> impl Iterator<Item = &str> {
    ["data", "binaryData"].into_iter().flat_map(|field| Strings(&source.0[field]).iter()).map(|(key, _)| key)
}
