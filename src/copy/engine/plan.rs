//! The plan: what is wanted, against what is there.
//!
//! Nothing is ever planned for an object that is not ours, nor removed on the word of a watch that is down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{
    desired::{DesiredContent, DesiredCopy},
    store::{Store, View},
};
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind},
    },
    copy::model::{
        cached::{CachedObject, MARK, NamespacedName, OWNER_LABEL},
        policy::{Namespaces, OwnerRef, Phase, Policy},
        scope::ALL,
    },
};

/// All that a plan depends on.
#[derive(Default)]
pub struct Observed<'a> {
    pub sources: View<'a>,
    pub copies: View<'a>,
    /// Of the destination. Empty where they need not, or may not, be read.
    pub namespaces: View<'a>,
    /// Of this cluster, for a Mirror.
    pub local_namespaces: View<'a>,
    /// The objects that [`OwnerRef::Found`] looks among.
    pub owner_objects: View<'a>,
    /// bumper's namespace.
    pub controller_namespace: &'a str,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub copies: Vec<CopyStatus>,
}

#[derive(Debug)]
pub enum Action {
    /// Create the copy, or change the one that is there.
    Put(DesiredCopy, Option<Arc<CachedObject>>),
    Delete(Arc<CachedObject>),
    /// Leave it there as an ordinary object.
    Release(Arc<CachedObject>),
    /// Take away its owner reference, as its tenant has asked.
    Detach(Arc<CachedObject>),
    /// Give a source our finalizer, or take it away.
    SetFinalizer(Arc<CachedObject>, bool),
}

/// How one copy stands.
#[derive(Debug)]
pub struct CopyStatus {
    pub id: NamespacedName,
    pub source: NamespacedName,
    /// `None` for a copy that is no longer wanted.
    pub source_version: Option<Box<str>>,
    pub state: CopyState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CopyState {
    Ready,
    Detached,
    Pending,
    Blocked(Problem),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl Problem {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

fn blocked(reason: &'static str, message: impl Into<String>) -> CopyState {
    CopyState::Blocked(Problem::new(reason, message))
}

pub fn plan(policy: &Policy, observed: &Observed<'_>) -> Plan {
    let mut planner =
        Planner { policy, observed, plan: Plan::default(), kept: BTreeSet::new(), copied: BTreeSet::new() };
    let decided = policy.phase == Phase::Terminating
        || (observed.namespaces.is_current() && observed.local_namespaces.is_current());
    if decided {
        if policy.phase != Phase::Terminating {
            planner.plan_desired_copies();
        }
        planner.plan_removals();
        planner.plan_finalizer_removals();
    }
    let mut plan = planner.plan;
    if policy.phase == Phase::Suspended {
        let leaving: BTreeSet<_> = observed
            .sources
            .sources_finalized_by(&policy.owner.uid)
            .filter(|it| it.deleting)
            .map(|it| &it.id)
            .collect();
        plan.actions.retain(|action| match action {
            Action::Delete(copy) | Action::Release(copy) => {
                copy.mark.as_ref().is_some_and(|it| leaving.contains(&it.provenance.source))
            }
            Action::SetFinalizer(source, false) => source.deleting,
            _ => false,
        });
    }
    plan
}

struct Planner<'a> {
    policy: &'a Policy,
    observed: &'a Observed<'a>,
    plan: Plan,
    /// The places at which a copy is wanted.
    kept: BTreeSet<NamespacedName>,
    /// The sources that have, or may have, a wanted copy.
    copied: BTreeSet<NamespacedName>,
}

impl Planner<'_> {
    fn plan_desired_copies(&mut self) {
        let Self { policy, observed, .. } = *self;
        let mut claims = BTreeMap::<NamespacedName, Vec<Arc<DesiredContent>>>::new();
        let readable = policy
            .from
            .namespaces
            .iter()
            .filter_map(|namespace| Some(observed.sources.store(namespace)?.within(namespace)));
        let (fixed, owner) = (self.destinations(), fingerprint(&[&policy.owner.uid]));
        for source in readable.flatten().filter(|source| policy.selects(source, observed.controller_namespace)) {
            let mut visited = source.mark.as_ref().map(|mark| mark.provenance.visited.clone()).unwrap_or_default();
            if visited.contains(&owner) {
                continue;
            }
            visited.extend([
                owner.clone(),
                self.location_fingerprint(policy.from.cluster.as_ref(), &source.id),
                fingerprint(&[&source.uid]),
            ]);
            let name = Name::from(policy.to.naming.name(&source.id));
            let content = Arc::new(DesiredContent::new(policy, source, visited));
            for namespace in fixed.as_deref().unwrap_or(std::slice::from_ref(&source.id.namespace)) {
                let id = NamespacedName { namespace: namespace.clone(), name: name.clone() };
                let into_controller_namespace =
                    policy.kind == SourceKind::Secret && **namespace == *observed.controller_namespace;
                if !into_controller_namespace && !self.would_loop(&id, &content.provenance.visited) {
                    claims.entry(id).or_default().push(content.clone());
                }
            }
        }

        for (id, mut candidates) in claims {
            // The source that has the name keeps it, also while it cannot be read.
            let holder =
                self.existing(&id).and_then(|copy| copy.mark_of(&policy.owner.uid)).map(|mark| &mark.provenance.source);
            candidates.sort_by_key(|content| Some(&content.source.id) != holder);
            let mut holder = holder.filter(|source| self.is_unreadable(source)).cloned();
            for content in candidates {
                let (source, source_version) =
                    (content.source.id.clone(), Some(content.source.resource_version.clone()));
                let state = match &holder {
                    Some(holder) => blocked("Collision", format!("{source} and {holder} would have the same copy")),
                    None => self.plan_copy(id.clone(), content),
                };
                holder.get_or_insert_with(|| source.clone());
                self.plan.copies.push(CopyStatus { id: id.clone(), source, source_version, state });
            }
        }
    }

    /// `None` is the namespace of each source.
    fn destinations(&self) -> Option<Vec<Name>> {
        match &self.policy.to.namespaces {
            Namespaces::Same => None,
            Namespaces::Named(scope) => Some(scope.iter().cloned().collect()),
            Namespaces::Selected(selector) => {
                let namespaces = self.observed.namespaces.store(ALL).into_iter().flat_map(|store| store.within(ALL));
                let selected = namespaces.filter(|it| !it.deleting && selector.matches(|key| it.label(key)));
                Some(selected.map(|it| it.id.name.clone()).collect())
            }
        }
    }

    /// Whether the content has been at this place, or in the object that is there.
    fn would_loop(&self, id: &NamespacedName, visited: &[String]) -> bool {
        visited.contains(&self.location_fingerprint(self.policy.to.cluster.as_ref(), id))
            || self.existing(id).is_some_and(|it| {
                it.mark_of(&self.policy.owner.uid).is_none() && visited.contains(&fingerprint(&[&it.uid]))
            })
    }

    /// A place's fingerprint. Only the bumper that made it can make it again, as another has
    /// other names for the clusters.
    fn location_fingerprint(&self, cluster: Option<&Name>, id: &NamespacedName) -> String {
        let system = self
            .observed
            .local_namespaces
            .store(ALL)
            .and_then(|store| store.get(&NamespacedName::new("", "kube-system")));
        let viewer = system.map_or(&self.policy.owner.uid, |system| &system.uid);
        fingerprint(&[viewer, cluster.map_or("", |name| name), &id.namespace, &id.name])
    }

    fn plan_copy(&mut self, id: NamespacedName, content: Arc<DesiredContent>) -> CopyState {
        let (policy, source) = (self.policy, content.source.clone());
        let owner_ref = match self.owner_reference(&id.namespace) {
            Ok(owner_ref) => owner_ref,
            Err(state) => return state,
        };
        self.kept.insert(id.clone());
        let is_first_copy = self.copied.insert(source.id.clone());
        // The finalizer comes first, so that no copy can outlive its source.
        let unguarded = policy.source_finalizer && !source.finalizing_mirrors().any(|uid| *uid == *policy.owner.uid);
        if unguarded && is_first_copy {
            self.plan.actions.push(Action::SetFinalizer(source, true));
        }

        let existing = self.existing(&id).cloned();
        let desired = DesiredCopy { content, id, owner_ref };
        match &existing {
            Some(copy) if !self.owns(copy) => {
                return blocked("Collision", "an object of that name exists, and is not this one's copy");
            }
            Some(copy) if policy.is_detached(copy) => return self.detach(copy),
            Some(copy) if copy.deleting => {
                return blocked("Terminating", "the copy is being deleted, and waits for a finalizer");
            }
            Some(copy) if desired.is_met_by(copy) => return CopyState::Ready,
            _ if unguarded => {}
            _ => self.plan.actions.push(Action::Put(desired, existing)),
        }
        CopyState::Pending
    }

    /// The owner reference for copies in a namespace, or why there can be none.
    fn owner_reference(&self, namespace: &str) -> Result<Option<OwnerReference>, CopyState> {
        let unreadable = || blocked("Unreadable", format!("the namespace {namespace} cannot be read"));
        let present = |store: &Store, namespace, name| {
            store.get(&NamespacedName::new(namespace, name)).filter(|it| !it.deleting).cloned()
        };
        self.observed.copies.store(namespace).ok_or_else(unreadable)?;
        if self.observed.namespaces.store(ALL).is_some_and(|store| present(store, "", namespace).is_none()) {
            return Err(blocked(
                "NamespaceMissing",
                format!("the namespace {namespace} does not exist, or is being deleted"),
            ));
        }
        match &self.policy.to.owner_ref {
            OwnerRef::None => Ok(None),
            OwnerRef::Fixed(reference) => Ok(Some(reference.clone())),
            OwnerRef::Found { kind, name } => {
                let store = self.observed.owner_objects.store(namespace).ok_or_else(unreadable)?;
                let found = present(store, namespace, name).or_else(|| present(store, "", name));
                let found =
                    found.ok_or_else(|| blocked("OwnerMissing", format!("the {} {name} does not exist", kind.name)))?;
                Ok(Some(OwnerReference {
                    api_version: kind.api_version.clone(),
                    kind: kind.name.clone(),
                    name: name.to_string(),
                    uid: found.uid.to_string(),
                    ..OwnerReference::default()
                }))
            }
        }
    }

    fn plan_removals(&mut self) {
        let Self { policy, observed, .. } = *self;
        for copy in observed.copies.copies_of(&policy.owner.uid) {
            let Some(mark) = copy.mark.as_ref().filter(|_| !self.kept.contains(&copy.id)) else { continue };
            let source = mark.provenance.source.clone();
            let owner_object_unknown = matches!(policy.to.owner_ref, OwnerRef::Found { .. })
                && policy.destinations().covers(&copy.id.namespace)
                && observed.owner_objects.store(&copy.id.namespace).is_none();
            if policy.phase != Phase::Terminating && (self.is_unreadable(&source) || owner_object_unknown) {
                continue;
            }
            let state = if policy.is_detached(copy) {
                self.detach(copy);
                continue;
            } else if copy.deleting {
                blocked("Terminating", "the copy is being deleted, and waits for a finalizer")
            } else {
                self.plan.actions.push(if policy.retain {
                    Action::Release(copy.clone())
                } else {
                    Action::Delete(copy.clone())
                });
                CopyState::Pending
            };
            self.plan.copies.push(CopyStatus { id: copy.id.clone(), source, source_version: None, state });
        }
    }

    /// Takes our finalizer from each source whose copies are provably gone.
    fn plan_finalizer_removals(&mut self) {
        let Self { policy, observed, .. } = *self;
        let marks = observed.copies.copies_of(&policy.owner.uid).filter_map(|copy| copy.mark.as_ref());
        let with_copies: BTreeSet<_> = marks.map(|mark| &mark.provenance.source).collect();
        for source in observed.sources.sources_finalized_by(&policy.owner.uid) {
            let needed = self.copied.contains(&source.id)
                || with_copies.contains(&source.id)
                || !(observed.copies.is_current() && observed.owner_objects.is_current());
            if !policy.source_finalizer || !needed {
                self.plan.actions.push(Action::SetFinalizer(source.clone(), false));
            }
        }
    }

    fn existing(&self, id: &NamespacedName) -> Option<&Arc<CachedObject>> {
        self.observed.copies.store(&id.namespace)?.get(id)
    }

    fn is_unreadable(&self, source: &NamespacedName) -> bool {
        self.policy.from.namespaces.covers(&source.namespace)
            && self.observed.sources.store(&source.namespace).is_none()
    }

    /// Where a copy is wanted, our label is enough to repair one that has lost its mark.
    fn owns(&self, copy: &CachedObject) -> bool {
        let uid = &*self.policy.owner.uid;
        copy.mark_of(uid).is_some() || (copy.annotation(MARK).is_none() && copy.label(OWNER_LABEL) == Some(uid))
    }

    fn detach(&mut self, copy: &Arc<CachedObject>) -> CopyState {
        if copy.mark.is_some() && copy.has_owner_reference(&self.policy.owner.uid) {
            self.plan.actions.push(Action::Detach(copy.clone()));
        }
        CopyState::Detached
    }
}

fn fingerprint(parts: &[&str]) -> String {
    Digest::of(parts).short()
}

#[cfg(test)]
mod tests;
