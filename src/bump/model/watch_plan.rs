//! The watches that a config needs. Rules that ask for the same objects share a watch.

use std::collections::{BTreeMap, BTreeSet};

use super::configured_keys::configured_keys;
use crate::{
    base::{
        copy_link::SourceKey,
        object::{Kind, Name, SourceKind, Update},
        selector::Selector,
        table::{Table, table_id},
    },
    config::Config,
    rule::{Content, Rule, RuleId, health::is_built_in},
};

/// One rule applied to one of its kinds. `kind` is a position in the rule's `kinds`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub rule: RuleId,
    pub kind: usize,
}

table_id! {
    /// Names one watch of ConfigMaps or Secrets.
    SourceWatchId
}

table_id! {
    /// Names one watch of dependents.
    DependentWatchId
}

table_id! {
    /// Names one watch of ConfigRollouts.
    RolloutWatchId
}

/// Names any watch of a watch plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchId {
    Sources(SourceWatchId),
    Dependents(DependentWatchId),
    Namespaces,
    ConfigRollouts(RolloutWatchId),
}

/// One watch of ConfigMaps or Secrets.
#[derive(Debug)]
pub struct SourceWatch {
    pub kind: SourceKind,
    pub selector: Selector,
    /// The namespace to watch. `None` means the whole cluster.
    pub scope: Option<Name>,
    /// What must be hashed. It is `All` if any rule that shares this watch has `content: all`.
    pub content: Content,
    /// Whether single keys must be told apart. That takes memory, so it is left out where no rule can use it.
    pub needs_keys: bool,
}

/// One watch of objects that may be dependents.
#[derive(Debug)]
pub struct DependentWatch {
    pub kind: Kind,
    pub selector: Selector,
    pub scope: Option<Name>,
    /// The rules that share this watch.
    pub targets: Vec<Target>,
}

#[derive(Debug)]
pub struct WatchPlan {
    pub config: Config,
    pub sources: Table<SourceWatchId, SourceWatch>,
    pub dependents: Table<DependentWatchId, DependentWatch>,
    /// The namespace of each watch of ConfigRollouts, or `None` for the whole cluster. Only `rollout` needs any.
    pub config_rollouts: Table<RolloutWatchId, Option<Name>>,
    /// Whether a rule has a custom kind with pods, which may have to be found by their labels.
    pub needs_pod_labels: bool,
    /// The labels and annotations to which the config gives a meaning. They are never near misses.
    pub configured_keys: BTreeSet<String>,
}

impl WatchPlan {
    pub fn new(config: Config) -> Self {
        let sources = source_watches(&config);
        let mut kinds_with_pods =
            config.rules.iter().filter(|rule| rule.workload.is_some()).flat_map(|rule| &rule.kinds);
        Self {
            needs_pod_labels: !kinds_with_pods.all(is_built_in),
            configured_keys: configured_keys(&config, sources.iter().map(|watch| &watch.selector)),
            sources,
            dependents: dependent_watches(&config),
            config_rollouts: config_rollout_scopes(&config).into_iter().collect(),
            config,
        }
    }

    pub fn rule(&self, target: Target) -> &Rule {
        &self.config.rules[target.rule]
    }

    /// This target, and those of the other rules for its kind.
    pub fn targets_of_same_kind(&self, target: Target) -> impl Iterator<Item = Target> {
        self.config.rules.with_ids().filter_map(move |(rule, it)| {
            let kind = it.kinds.iter().position(|kind| kind.is_same_as(self.kind(target)))?;
            Some(Target { rule, kind })
        })
    }

    /// Whether several rules cover this target's kind, and one of them has `rollout`.
    pub fn has_rivals(&self, target: Target) -> bool {
        let targets = || self.targets_of_same_kind(target);
        !self.config_rollouts.is_empty() && targets().count() > 1 && targets().any(|it| self.rule(it).rollout.is_some())
    }

    pub fn kind(&self, target: Target) -> &Kind {
        &self.rule(target).kinds[target.kind]
    }

    /// Whether any rule has a `podTemplate`.
    pub fn has_workloads(&self) -> bool {
        self.config.rules.iter().any(|rule| rule.workload.is_some())
    }

    /// The namespace of each watch of secrets-store CSI mounts, or `None` for the whole cluster.
    pub fn mount_scopes(&self) -> Vec<Option<Name>> {
        if self.config.csi && self.has_workloads() { self.config.scopes() } else { Vec::new() }
    }

    /// The kinds of the rules with `rollout.pin`.
    pub fn pinned_kinds(&self) -> BTreeSet<Kind> {
        self.config.rules.iter().filter(|rule| rule.pins()).flat_map(|rule| rule.kinds.iter().cloned()).collect()
    }

    /// Whether the digest key is needed, which it is if any Secrets are watched.
    pub fn needs_key(&self) -> bool {
        self.sources.iter().any(|watch| watch.kind == SourceKind::Secret)
    }

    /// Whether the sources and ConfigRollouts of this namespace are left alone. Those of an excluded namespace are,
    /// unless a rule names it as the place of its sources.
    pub fn ignores_sources_in(&self, namespace: &str) -> bool {
        let mut sources = self.config.rules.iter().flat_map(|rule| &rule.sources);
        self.config.exclusion_of(namespace).is_some() && !sources.any(|it| it.namespace.as_deref() == Some(namespace))
    }

    /// Whether `excludeNamespaces` leaves this update out. The API server can apply its names, but not its patterns.
    pub fn excludes(&self, watch: WatchId, update: &Update) -> bool {
        let (Update::Listed(object) | Update::Applied(object) | Update::Deleted(object)) = update else { return false };
        match watch {
            WatchId::Dependents(_) => self.config.exclusion_of(object.namespace()).is_some(),
            WatchId::Sources(_) | WatchId::ConfigRollouts(_) => self.ignores_sources_in(object.namespace()),
            WatchId::Namespaces => false,
        }
    }

    /// The watches that carry sources of this kind.
    pub fn watches_of(&self, kind: SourceKind) -> impl Iterator<Item = SourceWatchId> {
        self.sources.ids_where(move |watch| watch.kind == kind)
    }

    /// The watches that may carry this source.
    pub fn watches_for(&self, source: &SourceKey) -> impl Iterator<Item = SourceWatchId> {
        let is_ignored = self.ignores_sources_in(&source.namespace);
        let covers =
            |watch: &SourceWatchId| self.sources[*watch].scope.as_ref().is_none_or(|it| *it == source.namespace);
        self.watches_of(source.kind).filter(move |_| !is_ignored).filter(covers)
    }

    /// Returns the watch that delivers these sources, or `None` if they are not followed.
    pub fn source_watch(&self, kind: SourceKind, selector: &Selector, namespace: &str) -> Option<SourceWatchId> {
        let delivers = |watch: &SourceWatch| {
            watch.kind == kind
                && watch.scope.as_deref().is_none_or(|scope| scope == namespace)
                && watch.selector == *selector
        };
        self.sources.ids_where(delivers).next()
    }

    /// Returns the watch that delivers the dependents of one rule and kind in a namespace.
    pub fn dependent_watch(&self, target: Target, namespace: &str) -> Option<DependentWatchId> {
        let delivers = |watch: &DependentWatch| {
            watch.targets.contains(&target) && watch.scope.as_deref().is_none_or(|scope| scope == namespace)
        };
        self.dependents.ids_where(delivers).next()
    }
}

fn source_watches(config: &Config) -> Table<SourceWatchId, SourceWatch> {
    let mut wanted = BTreeMap::<_, BTreeMap<Option<Name>, Content>>::new();
    for rule in &config.rules {
        let listed = rule.sources.iter().map(|source| (source.kind, source.selector.clone(), source.namespace.clone()));
        let used = rule
            .choice
            .iter()
            .flat_map(|choice| choice.kinds.iter().map(|kind| (*kind, choice.selector.clone(), None)));
        for (kind, selector, namespace) in listed.chain(used).filter(|(kind, ..)| config.follows(*kind)) {
            let scopes = wanted.entry((kind, selector)).or_default();
            for scope in namespace.map_or_else(|| config.scopes(), |namespace| vec![Some(namespace)]) {
                let content = scopes.entry(scope).or_default();
                *content = rule.content.max(*content);
            }
        }
    }
    // A notification counts the dependents whose copy is behind, and a copy may have only some of its origin's keys.
    let compares_copies = !config.notify.is_empty() && config.copies.kinds().next().is_some();
    let can_name_keys = |rule: &Rule| rule.choice.is_some() || rule.sources.iter().any(|it| it.keys.is_some());
    let needs_keys = compares_copies || config.rules.iter().any(|rule| can_name_keys(rule) || rule.rollout.is_some());
    let mut watches = Vec::new();
    for ((kind, selector), mut scopes) in wanted {
        // A watch of the whole cluster makes the watches of single namespaces unnecessary.
        if scopes.contains_key(&None) {
            scopes = [(None, scopes.into_values().max().unwrap_or_default())].into();
        }
        watches.extend(scopes.into_iter().map(|(scope, content)| SourceWatch {
            kind,
            selector: selector.clone(),
            scope,
            content,
            needs_keys,
        }));
    }
    watches.into_iter().collect()
}

fn dependent_watches(config: &Config) -> Table<DependentWatchId, DependentWatch> {
    let mut wanted = BTreeMap::<_, Vec<Target>>::new();
    for (id, rule) in config.rules.with_ids() {
        for (kind_at, kind) in rule.kinds.iter().enumerate() {
            for scope in config.scopes() {
                let target = Target { rule: id, kind: kind_at };
                wanted.entry((kind.clone(), rule.selector.clone(), scope)).or_default().push(target);
            }
        }
    }
    wanted
        .into_iter()
        .map(|((kind, selector, scope), targets)| DependentWatch { kind, selector, scope, targets })
        .collect()
}

/// A ConfigRollout is in the namespace of its source.
fn config_rollout_scopes(config: &Config) -> Vec<Option<Name>> {
    let mut scopes = BTreeSet::new();
    for rule in config.rules.iter().filter(|rule| rule.rollout.is_some()) {
        scopes.extend(config.scopes());
        scopes.extend(rule.sources.iter().filter_map(|source| source.namespace.clone()).map(Some));
    }
    if scopes.contains(&None) { vec![None] } else { scopes.into_iter().collect() }
}
