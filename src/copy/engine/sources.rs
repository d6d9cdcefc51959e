//! Finds what is wrong with a policy's sources: one that is missing, may not be copied, or lacks a key.

use std::collections::{BTreeMap, BTreeSet};

use super::{observed::Observed, problem::Problem};
use crate::{
    base::object::{Name, SourceKind},
    copy::model::{
        cached::{CachedObject, NamespacedName},
        policy::{Namespaces, Policy},
        reasons,
        scope::{ALL, NamesAndPatterns},
        secret_type::missing_keys,
    },
};

/// A source or a namespace that an owner names, and that is not copied.
#[derive(Debug)]
pub struct SourceProblem {
    pub name: String,
    pub problem: Problem,
}

fn missing(name: impl ToString + Copy, message: impl Into<String>) -> SourceProblem {
    SourceProblem { name: name.to_string(), problem: Problem::new(reasons::SOURCE_MISSING, message) }
}

fn refused(name: impl ToString + Copy, message: impl Into<String>) -> SourceProblem {
    SourceProblem { name: name.to_string(), problem: Problem::new(reasons::SOURCE_REFUSED, message) }
}

/// Returns the problems of the sources that an owner names. `copied` has the names of those with a desired copy.
pub fn problems(policy: &Policy, observed: &Observed<'_>, copied: &BTreeSet<&Name>) -> Vec<SourceProblem> {
    if !observed.sources.is_current() {
        return Vec::new();
    }
    if policy.is_propagation() {
        return of_propagation(policy, observed).into_iter().collect();
    }
    let mut problems = of_names(policy, observed, copied);
    problems.extend(of_namespaces(policy, observed));
    problems
}

/// A tenant must learn nothing of a source that has not consented, so one that is missing, is not shared or may not be
/// copied all look the same. Only a SecretPropagation names its source.
fn of_propagation(policy: &Policy, observed: &Observed<'_>) -> Option<SourceProblem> {
    let id = NamespacedName::new(policy.from.namespaces.iter().next()?, policy.from.names.as_ref()?.first()?);
    let namespace = &policy.owner.namespace;
    if **namespace == *observed.controller_namespace {
        return Some(refused(namespace, "no Secret is copied into bumper's own namespace"));
    }
    if (&id.namespace, &id.name) == (namespace, &policy.owner.name) {
        return Some(refused(&id, "it would be copied onto itself"));
    }
    let why = format!("the Secret does not exist, or is not shared with {namespace}");
    let problem = SourceProblem { name: id.to_string(), problem: Problem::new(reasons::NOT_SHARED, why) };
    observed.selected_sources(policy).next().is_none().then_some(problem)
}

/// A name must be found in at least one of the namespaces of the sources.
fn of_names(policy: &Policy, observed: &Observed<'_>, copied: &BTreeSet<&Name>) -> Vec<SourceProblem> {
    let Some(names) = &policy.from.names else { return Vec::new() };
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for source in observed.possible_sources(policy).filter(|it| !it.deleting && names.contains(&it.id.name)) {
        found.entry(&source.id.name).or_default().push(source);
    }
    // A selector or a pattern may match no namespace, and an exclusion may leave none. That is no refusal.
    let has_destinations = |source: &CachedObject| match &policy.to.namespaces {
        Namespaces::Named(scope) => !scope.is_empty(),
        Namespaces::Same => !policy.to.excluded.covers(&source.id.namespace),
        Namespaces::Matched(_) | Namespaces::Selected(_) => false,
    };
    let namespaces: Vec<_> = policy.from.namespaces.iter().map(|namespace| &**namespace).collect();

    let mut problems = Vec::new();
    for name in names {
        let Some(sources) = found.get(name) else {
            problems.push(match namespaces[..] {
                [only] if only != ALL => {
                    missing(&NamespacedName::new(only, name), "the source does not exist, or is being deleted")
                }
                _ => missing(name, "no source of that name exists in from.namespaces"),
            });
            continue;
        };
        // Among all namespaces, anyone could create a namesake that may not be copied.
        if namespaces == [ALL] && copied.contains(name) {
            continue;
        }
        for source in sources.iter().filter(|source| policy.asks_for(source)) {
            let has_no_copy = has_destinations(source) && !copied.contains(name);
            let nowhere = "each destination is bumper's own namespace, or a place that this content came from";
            let why = policy.refusal(source, observed.controller_namespace).or(has_no_copy.then_some(nowhere));
            problems.extend(why.map(|why| refused(&source.id, why)));
        }
    }
    problems
}

fn of_namespaces(policy: &Policy, observed: &Observed<'_>) -> Vec<SourceProblem> {
    let mut problems = Vec::new();
    // The namespaces of another cluster are not read for its sources.
    if let Some(store) = observed.local_namespaces.store(ALL).filter(|_| policy.from.cluster.is_none()) {
        let named = policy.from.namespaces.iter().filter(|namespace| ***namespace != *ALL);
        let absent = named.filter(|namespace| store.get(&NamespacedName::new("", namespace)).is_none());
        problems.extend(absent.map(|namespace| missing(namespace, "this namespace of the sources does not exist")));
    }
    let home = observed.controller_namespace;
    if policy.kind == SourceKind::Secret {
        if policy.from.names.is_none() && policy.from.namespaces.iter().any(|namespace| **namespace == *home) {
            problems.push(refused(home, "no Secret is copied out of bumper's own namespace"));
        }
        if let Namespaces::Named(names) | Namespaces::Matched(NamesAndPatterns { names, .. }) = &policy.to.namespaces
            && names.covers(home)
        {
            problems.push(refused(home, "no Secret is copied into bumper's own namespace"));
        }
    }
    problems
}

/// Says which key the source lacks, if that should keep the `existing` copy as it is.
///
/// A user can narrow `keys`, but to take a key from a copy while the list names one that the source lacks is a typo.
pub fn missing_key(policy: &Policy, source: &CachedObject, existing: Option<&CachedObject>) -> Option<Problem> {
    let is_listed = |key: &str| policy.projection.keys.as_ref().is_none_or(|keys| keys.contains(key));
    let problem = |what: String| Some(Problem::new(reasons::KEY_MISSING, format!("the source {} {what}", source.id)));
    let has = |key: &str| source.data.iter().any(|entry| *entry.key == *key && is_listed(key));
    if let Some(r#type) = &policy.projection.r#type
        && let Some(required) = missing_keys(r#type, has)
    {
        return problem(format!("lacks {required}, which the type {type} requires"));
    }
    let keys = policy.projection.keys.as_ref()?;
    let listed = source.data.iter().map(|entry| &*entry.key).filter(|key| keys.contains(*key));
    let present: BTreeSet<_> = listed.collect();
    if present.is_empty() {
        return problem("has none of the keys in spec.keys".into());
    }
    let absent = keys.iter().find(|key| !present.contains(key.as_str()))?;
    let copy = existing?;
    let in_copy = || copy.data.iter().map(|entry| &*entry.key);
    let was_copied = copy.mark.is_some() || copy.release.is_some();
    if let Some(lost) = in_copy().find(|key| was_copied && keys.contains(*key) && !present.contains(key)) {
        return problem(format!("lacks the key {lost}, which the copy has; restore it, or take it out of spec.keys"));
    }
    // Someone else has added a key that the source lacks, unless the source has lost it, which has been reported.
    let is_from_source = |key: &str| policy.reports_missing_key || source.data.iter().any(|entry| *entry.key == *key);
    let taken = in_copy().find(|key| !keys.contains(*key) && is_from_source(key))?;
    problem(format!(
        "lacks the key {absent}, and the copy would lose {taken}; correct {absent} in spec.keys, or take it out"
    ))
}
