//! The watches that a config needs. Rules that ask for the same objects share a watch.

use std::collections::BTreeMap;

use crate::{
    base::{
        object::{Kind, Name, SourceKind},
        selector::Selector,
    },
    config::Config,
    rule::{Content, Rule},
};

/// One rule applied to one of its kinds, by their positions in the config.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub rule: usize,
    pub kind: usize,
}

#[derive(Debug)]
pub struct SourceWatch {
    pub kind: SourceKind,
    pub selector: Selector,
    /// `None` is the whole cluster.
    pub scope: Option<Name>,
    /// The most that any of its rules counts as a change.
    pub content: Content,
}

#[derive(Debug)]
pub struct DependentWatch {
    pub kind: Kind,
    pub selector: Selector,
    pub scope: Option<Name>,
    pub targets: Vec<Target>,
}

#[derive(Debug)]
pub struct WatchPlan {
    pub config: Config,
    pub sources: Vec<SourceWatch>,
    pub dependents: Vec<DependentWatch>,
}

impl WatchPlan {
    pub fn new(config: Config) -> Self {
        Self { sources: source_watches(&config), dependents: dependent_watches(&config), config }
    }

    pub fn rule(&self, target: Target) -> &Rule {
        &self.config.rules[target.rule]
    }

    pub fn kind(&self, target: Target) -> &Kind {
        &self.rule(target).kinds[target.kind]
    }

    /// Whether any Secrets are watched, which takes the digest key.
    pub fn needs_key(&self) -> bool {
        self.sources.iter().any(|watch| watch.kind == SourceKind::Secret)
    }

    /// The position of the feed that carries these sources, if they are followed.
    pub fn source_watch(&self, kind: SourceKind, selector: &Selector, namespace: &str) -> Option<usize> {
        self.sources.iter().position(|watch| {
            watch.kind == kind
                && watch.scope.as_deref().is_none_or(|scope| scope == namespace)
                && watch.selector == *selector
        })
    }
}

fn source_watches(config: &Config) -> Vec<SourceWatch> {
    let mut wanted = BTreeMap::<_, BTreeMap<Option<Name>, Content>>::new();
    for rule in &config.rules {
        let listed = rule.sources.iter().map(|source| (source.kind, source.selector.clone(), source.namespace.clone()));
        let used = rule.workload.iter().flat_map(|_| SourceKind::ALL).map(|kind| (kind, Selector::default(), None));
        for (kind, selector, namespace) in listed.chain(used).filter(|(kind, ..)| config.follows(*kind)) {
            let scopes = wanted.entry((kind, selector)).or_default();
            for scope in namespace.map_or_else(|| config.scopes(), |namespace| vec![Some(namespace)]) {
                let content = scopes.entry(scope).or_default();
                *content = rule.content.max(*content);
            }
        }
    }
    let mut watches = Vec::new();
    for ((kind, selector), mut scopes) in wanted {
        if scopes.contains_key(&None) {
            scopes = [(None, scopes.into_values().max().unwrap_or_default())].into();
        }
        watches.extend(scopes.into_iter().map(|(scope, content)| SourceWatch {
            kind,
            selector: selector.clone(),
            scope,
            content,
        }));
    }
    watches
}

fn dependent_watches(config: &Config) -> Vec<DependentWatch> {
    let mut wanted = BTreeMap::<_, Vec<Target>>::new();
    for (rule_at, rule) in config.rules.iter().enumerate() {
        for (kind_at, kind) in rule.kinds.iter().enumerate() {
            for scope in config.scopes() {
                let target = Target { rule: rule_at, kind: kind_at };
                wanted.entry((kind.clone(), rule.selector.clone(), scope)).or_default().push(target);
            }
        }
    }
    wanted
        .into_iter()
        .map(|((kind, selector, scope), targets)| DependentWatch { kind, selector, scope, targets })
        .collect()
}
