//! A dependent, reduced to what one rule needs to know of it.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::{
    annotation::flag,
    problem::{MAX_PROBLEMS, Problem},
    record::StoredRecord,
    reference::{MAX_SOURCES, NameMatch, Reference, UnboundReference},
    watch_plan::{Target, WatchPlan},
    workload::{OptIns, template::Revision},
};
use crate::{
    base::{
        duration,
        names::is_dns_subdomain,
        object::{Name, Object, Strings, Version},
    },
    rule::{Names, Rule, SourceRule, Workload},
};

/// A dependent under one rule.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DependentKey {
    pub target: Target,
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Debug)]
pub struct Dependent {
    pub uid: Name,
    /// Verbatim, as the precondition of a write.
    pub resource_version: Name,
    pub counter: i64,
    pub record: StoredRecord,
    /// Sorted by id.
    pub references: Vec<Reference>,
    pub template: Option<Revision>,
    /// Whether no controller has acted on it yet.
    pub unobserved: bool,
    pub hold: Option<Hold>,
    pub quiet: Duration,
    pub max_wait: Duration,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Paused,
    /// By its position in the rule's `holdWhile`.
    While(usize),
}

/// Why a rule does not apply to an object of its kind.
#[derive(Debug, PartialEq)]
pub enum NotApplicable {
    Deleting,
    Selector,
    /// By its position in the rule's `where`.
    Where(usize),
}

impl DependentKey {
    pub fn of(target: Target, object: &Object) -> Self {
        Self { target, namespace: object.namespace().into(), name: object.name().into() }
    }
}

impl Dependent {
    pub fn new(watch_plan: &WatchPlan, key: &DependentKey, object: &Object) -> Result<Self, NotApplicable> {
        let rule = watch_plan.rule(key.target);
        if object.is_deleting() {
            return Err(NotApplicable::Deleting);
        }
        // The watch applies the selector too, but a GET does not.
        if !rule.selector.matches(|key| object.labels().get(key)) {
            return Err(NotApplicable::Selector);
        }
        if let Some(unmet) = rule.conditions.iter().position(|condition| !condition.holds(&object.0)) {
            return Err(NotApplicable::Where(unmet));
        }

        let annotations = object.annotations();
        let mut dependent = Self {
            uid: object.uid().into(),
            resource_version: object.resource_version().into(),
            counter: counter(rule, object),
            record: StoredRecord::read(annotations.get(&rule.record_key), object.uid()),
            references: Vec::new(),
            template: None,
            unobserved: object.0["status"]["observedGeneration"].is_null(),
            hold: rule.hold_while.iter().position(|condition| condition.holds(&object.0)).map(Hold::While),
            quiet: rule.quiet,
            max_wait: rule.max_wait,
            problems: Vec::new(),
        };
        let mut unbound = Vec::new();
        for source in &rule.sources {
            dependent.read_listed(source, object, &mut unbound);
        }
        if let Some(workload) = &rule.workload {
            dependent.template = Revision::of(object, &workload.template, &rule.counter);
            dependent.read_workload(workload, object, watch_plan.config.secrets, &mut unbound);
        }
        if !unbound.is_empty() {
            dependent.read_controls(object.annotations());
        }
        dependent.resolve(watch_plan, key, unbound);
        if dependent.record == StoredRecord::Corrupt && !dependent.references.is_empty() {
            dependent.problems.push(Problem::invalid(format!("{} is corrupt, and is written anew", rule.record_key)));
        }
        dependent.problems.dedup();
        dependent.problems.truncate(MAX_PROBLEMS);
        Ok(dependent)
    }

    pub fn version(&self) -> Version {
        Version::parse(&self.resource_version)
    }

    /// Whether any of its references is watched.
    pub fn is_followed(&self) -> bool {
        self.references.iter().any(|reference| reference.watch.is_some())
    }

    /// Whether there is nothing to follow, remember or report, as for most objects of a kind.
    pub fn is_irrelevant(&self) -> bool {
        self.references.is_empty() && self.record == StoredRecord::Nothing && self.problems.is_empty()
    }

    fn read_listed(&mut self, source: &SourceRule, object: &Object, unbound: &mut Vec<UnboundReference>) {
        let mut reference = |name_match| {
            unbound.push(UnboundReference {
                selector: source.selector.clone(),
                namespace: source.namespace.clone(),
                ..UnboundReference::new(source.kind, name_match)
            });
        };
        match &source.names {
            Names::Fixed(name) => reference(NameMatch::Name(name.clone())),
            Names::All => reference(NameMatch::All),
            Names::At(path) => {
                let (mut names, mut odd) = (BTreeSet::new(), false);
                // A path that stops at the list means its elements.
                let found = path.select(&object.0);
                for value in found.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
                {
                    match value {
                        _ if names.len() > MAX_SOURCES => break,
                        Value::String(name) if is_dns_subdomain(name) => _ = names.insert(name.as_str()),
                        other => odd |= !other.is_null() && other != "",
                    }
                }
                for name in names {
                    reference(NameMatch::Name(name.into()));
                }
                if odd {
                    self.problems.push(Problem::invalid(format!(
                        "{path} holds something that is not the name of a {}, which is not followed",
                        source.kind.name()
                    )));
                }
            }
        }
    }

    fn read_workload(
        &mut self,
        workload: &Workload,
        object: &Object,
        secrets: bool,
        unbound: &mut Vec<UnboundReference>,
    ) {
        let mut opt_ins = OptIns::read(workload, object, secrets);
        if self.template.is_none() && (opt_ins.has_opted_in() || !unbound.is_empty()) {
            let note = format!("it is not followed, as it has no pod template at {}", workload.template);
            self.problems.push(Problem::invalid(note));
            unbound.clear();
            return;
        }
        unbound.extend(opt_ins.take_references(workload));
        self.problems.append(&mut opt_ins.problems);
        if let Some(period) = opt_ins.period {
            (self.quiet, self.max_wait) = (period, period);
        }
    }

    fn read_controls(&mut self, annotations: Strings<'_>) {
        if flag(annotations, "bumper.dev/pause", &mut self.problems) == Some(true) {
            self.hold = Some(Hold::Paused);
        }
        match annotations.get("bumper.dev/quiet").map(duration::parse) {
            Some(Ok(quiet)) => self.quiet = quiet,
            Some(Err(why)) => self.problems.push(Problem::invalid(format!("bumper.dev/quiet is ignored: {why}"))),
            None => {}
        }
    }

    fn resolve(&mut self, watch_plan: &WatchPlan, key: &DependentKey, unbound: Vec<UnboundReference>) {
        let content = watch_plan.rule(key.target).content;
        for reference in unbound {
            let namespace = reference.namespace.as_ref().unwrap_or(&key.namespace);
            if namespace.is_empty() {
                self.problems
                    .push(Problem::invalid("it has no namespace, so its rule must give each source a `namespace`"));
                continue;
            }
            let watch = watch_plan.source_watch(reference.kind, &reference.selector, namespace);
            self.references.push(reference.into_reference(content, &key.namespace, watch));
        }
        self.references.sort_by(|a, b| a.id.cmp(&b.id));
        self.references.dedup_by(|a, b| a.id == b.id);
        // One more than the limit is enough for `decide` to see that it is past it.
        self.references.truncate(MAX_SOURCES + 1);
        self.references.shrink_to_fit();
    }
}

/// Missing or not a number counts as 0.
pub fn counter(rule: &Rule, object: &Object) -> i64 {
    rule.counter.get(&object.0).as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}
