//! Compares the copies that a policy asks for with those that exist, and returns the writes that would close the
//! difference.
//!
//! No write is planned for an object that is not ours, unless [`takeover`] allows it. Nothing is removed while the watch
//! that would justify it is down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

pub use super::problem::Problem;
use super::{
    desired::{DesiredContent, DesiredCopy},
    observed::Observed,
    sources::{self, SourceProblem},
    store::{ALLOWANCE, Store},
    takeover,
};
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind},
    },
    copy::model::{
        cached::{CachedObject, MARK, NamespacedName, OWNER_LABEL},
        policy::{Namespaces, OwnerRef, Phase, Policy},
        reasons,
        scope::ALL,
    },
};

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub copies: Vec<CopyStatus>,
    pub source_problems: Vec<SourceProblem>,
    /// The foreign objects that have the name of a copy. The plan may change when one of them does.
    pub obstacles: Vec<NamespacedName>,
    /// Advice for the status of an owner that is Ready.
    pub hint: Option<String>,
}

#[derive(Debug)]
pub enum Action {
    /// Creates the copy, or changes the existing object, which need not be ours yet.
    Put(DesiredCopy, Option<Arc<CachedObject>>),
    Delete(Arc<CachedObject>),
    /// Leaves the copy in place as an ordinary object.
    Release(Arc<CachedObject>),
    /// Removes the copy's owner reference, because its tenant has detached it.
    Detach(Arc<CachedObject>),
    /// Removes these annotations from a copy that otherwise stays as it is.
    Redact(Arc<CachedObject>, Vec<String>),
    /// Adds our finalizer to a source if `true`, and removes it if `false`.
    SetFinalizer(Arc<CachedObject>, bool),
}

/// The state of one copy, for the owner's status.
#[derive(Debug)]
pub struct CopyStatus {
    pub id: NamespacedName,
    pub source: NamespacedName,
    /// The version of the source, or `None` if the copy is no longer desired.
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

impl Action {
    /// Returns the object that the action writes to.
    pub fn id(&self) -> &NamespacedName {
        match self {
            Self::Put(desired, _) => &desired.id,
            Self::Delete(object)
            | Self::Release(object)
            | Self::Detach(object)
            | Self::Redact(object, _)
            | Self::SetFinalizer(object, _) => &object.id,
        }
    }

    /// Returns the source whose data the action writes, if any.
    pub fn source(&self) -> Option<&CachedObject> {
        match self {
            Self::Put(desired, _) => Some(&desired.content.source),
            _ => None,
        }
    }

    pub fn is_creation(&self) -> bool {
        matches!(self, Self::Put(_, None))
    }

    /// Whether the action deletes a copy in order to create it again.
    pub fn is_replacement(&self) -> bool {
        matches!(self, Self::Put(desired, Some(copy)) if desired.must_replace(copy))
    }

    pub fn writes_source(&self) -> bool {
        matches!(self, Self::SetFinalizer(..))
    }
}

fn blocked(reason: &'static str, message: impl Into<String>) -> CopyState {
    CopyState::Blocked(Problem::new(reason, message))
}

fn too_large(object: &NamespacedName) -> CopyState {
    let message = format!(
        "the keys and metadata of the large objects in {} exceed {} MiB; remove some, and then edit {object}",
        object.namespace,
        ALLOWANCE >> 20
    );
    blocked(reasons::LIMIT_EXCEEDED, message)
}

pub fn plan<'a>(policy: &'a Policy, observed: &'a Observed<'a>) -> Plan {
    let copies =
        policy.projection.keys.iter().flat_map(|_| observed.copies_to_await(policy)).filter(|copy| !copy.deleting);
    let by_source =
        copies.filter_map(|copy| Some(((&copy.id.namespace, &copy.mark.as_ref()?.provenance.source), copy))).collect();
    let mut planner =
        Planner { policy, observed, by_source, plan: Plan::default(), kept: BTreeSet::new(), copied: BTreeSet::new() };
    let is_terminating = policy.phase == Phase::Terminating;
    // Until the namespaces have been listed, every copy would look as if it were no longer desired.
    let knows_namespaces = observed.namespaces.is_current() && observed.local_namespaces.is_current();
    if !is_terminating && !knows_namespaces {
        return Plan::default();
    }
    if !is_terminating {
        planner.plan_desired_copies();
        let copied = planner.plan.copies.iter().map(|copy| &copy.source.name).collect();
        planner.plan.source_problems = sources::problems(policy, observed, &copied);
    }
    planner.plan_removals();
    planner.plan_finalizer_removals();

    let mut plan = planner.plan;
    if policy.phase == Phase::Suspended {
        keep_only_source_deletions(&mut plan.actions, policy, observed);
    }
    plan
}

/// A suspended Mirror writes only what a terminating source waits for: the removal of its copies and of our finalizer.
fn keep_only_source_deletions(actions: &mut Vec<Action>, policy: &Policy, observed: &Observed<'_>) {
    let finalized = observed.sources.sources_finalized_by(&policy.owner.uid);
    let terminating: BTreeSet<_> = finalized.filter(|source| source.deleting).map(|source| &source.id).collect();
    actions.retain(|action| match action {
        Action::Delete(copy) | Action::Release(copy) => {
            copy.mark.as_ref().is_some_and(|mark| terminating.contains(&mark.provenance.source))
        }
        Action::SetFinalizer(source, false) => source.deleting,
        _ => false,
    });
}

struct Planner<'a> {
    policy: &'a Policy,
    observed: &'a Observed<'a>,
    /// Our copies, by their namespace and their source. Only a policy with `keys` needs them.
    by_source: BTreeMap<(&'a Name, &'a NamespacedName), &'a Arc<CachedObject>>,
    plan: Plan,
    /// The copies that are desired, and so must not be removed.
    kept: BTreeSet<NamespacedName>,
    /// The sources that have a desired copy, and so keep our finalizer.
    copied: BTreeSet<NamespacedName>,
}

impl Planner<'_> {
    /// Returns each copy that the policy asks for, with the content of every source that would be copied to that name.
    fn candidates(&mut self) -> BTreeMap<NamespacedName, Vec<Arc<DesiredContent>>> {
        let Self { policy, observed, .. } = *self;
        let mut by_copy = BTreeMap::<NamespacedName, Vec<Arc<DesiredContent>>>::new();
        let (destinations, owner) = (self.destinations(), fingerprint(&[&policy.owner.uid]));
        for source in observed.selected_sources(policy) {
            let mut visited = source.mark.as_ref().map(|mark| mark.provenance.visited.clone()).unwrap_or_default();
            // An owner never copies content that it has already copied once.
            if visited.contains(&owner) || takeover::is_former_copy(policy, observed, source) {
                continue;
            }
            visited.extend([
                owner.clone(),
                self.location_fingerprint(policy.from.cluster.as_ref(), &source.id),
                fingerprint(&[&source.uid]),
            ]);
            let name = Name::from(policy.to.naming.name(&source.id));
            let content = Arc::new(DesiredContent::new(policy, source, visited));
            self.plan.hint = self.plan.hint.take().or_else(|| content.type_hint(policy));
            let namespaces = destinations.as_deref().unwrap_or(std::slice::from_ref(&source.id.namespace));
            for namespace in namespaces.iter().filter(|namespace| !policy.to.excluded.covers(namespace)) {
                let id = NamespacedName { namespace: namespace.clone(), name: name.clone() };
                let into_controller_namespace =
                    policy.kind == SourceKind::Secret && **namespace == *observed.controller_namespace;
                if self.existing(&id).is_some_and(|object| !self.owns(object)) {
                    self.plan.obstacles.push(id.clone());
                }
                if into_controller_namespace {
                    continue;
                }
                if self.would_loop(&id, &content.provenance.visited) {
                    self.keep_if_in_cycle(id, &source.id);
                } else {
                    by_copy.entry(id).or_default().push(content.clone());
                }
            }
        }
        by_copy
    }

    /// Two Mirrors can take over each other's source at the same moment. Each object is then a copy of the other, and
    /// to remove such copies would leave no original.
    fn keep_if_in_cycle(&mut self, id: NamespacedName, source: &NamespacedName) {
        let mark = self.existing(&id).and_then(|copy| copy.mark_of(&self.policy.owner.uid));
        if mark.is_some_and(|mark| mark.provenance.source == *source) {
            let state =
                blocked(reasons::COLLISION, format!("{source} is itself a copy of this copy, so neither is changed"));
            self.kept.insert(id.clone());
            self.plan.copies.push(CopyStatus { id, source: source.clone(), source_version: None, state });
        }
    }

    fn plan_desired_copies(&mut self) {
        let policy = self.policy;
        for (id, mut candidates) in self.candidates() {
            // When several sources would have the same copy, the one that has it now keeps it, even while that source
            // cannot be read.
            let existing = self.existing(&id);
            let mark =
                existing.and_then(|it| it.mark_of(&policy.owner.uid).or(takeover::predecessors_mark(policy, it)));
            let holder = mark.map(|mark| &mark.provenance.source);
            candidates.sort_by_key(|content| Some(&content.source.id) != holder);
            let mut holder = holder.filter(|source| self.is_unreadable(source)).cloned();
            for content in candidates {
                let (source, source_version) =
                    (content.source.id.clone(), Some(content.source.resource_version.clone()));
                let state = match &holder {
                    Some(holder) => {
                        blocked(reasons::COLLISION, format!("{source} and {holder} would have the same copy"))
                    }
                    None => self.plan_copy(id.clone(), content),
                };
                holder.get_or_insert_with(|| source.clone());
                self.plan.copies.push(CopyStatus { id: id.clone(), source, source_version, state });
            }
        }
    }

    /// Returns the namespaces to copy to, or `None` if each copy goes to the namespace of its source.
    fn destinations(&self) -> Option<Vec<Name>> {
        let namespaces = self.observed.namespaces.store(ALL).into_iter().flat_map(|store| store.within(ALL));
        let existing = namespaces.filter(|object| !object.deleting);
        match &self.policy.to.namespaces {
            Namespaces::Same => None,
            Namespaces::Named(scope) => Some(scope.iter().cloned().collect()),
            Namespaces::Selected(selector) => {
                let selected = existing.filter(|object| selector.matches(|key| object.label(key)));
                Some(selected.map(|object| object.id.name.clone()).collect())
            }
            Namespaces::Matched(list) => {
                let matched = existing.map(|object| &object.id.name).filter(|name| list.covers(name));
                Some(matched.chain(list.names.iter()).cloned().collect::<BTreeSet<_>>().into_iter().collect())
            }
        }
    }

    /// Whether the content has already passed through this location, or through the object that is there now.
    fn would_loop(&self, id: &NamespacedName, visited: &[String]) -> bool {
        let location = self.location_fingerprint(self.policy.to.cluster.as_ref(), id);
        let foreign = self.existing(id).filter(|object| object.mark_of(&self.policy.owner.uid).is_none());
        visited.contains(&location) || foreign.is_some_and(|object| visited.contains(&fingerprint(&[&object.uid])))
    }

    /// Identifies a namespace and name in a cluster. Another installation of bumper has other names for the clusters,
    /// so the fingerprint includes the uid of the local `kube-system` namespace.
    fn location_fingerprint(&self, cluster: Option<&Name>, id: &NamespacedName) -> String {
        let namespaces = self.observed.local_namespaces.store(ALL);
        let kube_system = namespaces.and_then(|store| store.get(&NamespacedName::new("", "kube-system")));
        let installation = kube_system.map_or(&self.policy.owner.uid, |namespace| &namespace.uid);
        fingerprint(&[installation, cluster.map_or("", |name| name), &id.namespace, &id.name])
    }

    /// Plans the write that one desired copy needs, if any, and returns the state of the copy.
    fn plan_copy(&mut self, id: NamespacedName, content: Arc<DesiredContent>) -> CopyState {
        let (policy, source) = (self.policy, content.source.clone());
        let owner_ref = match self.owner_reference(&id.namespace) {
            Ok(owner_ref) => owner_ref,
            Err(state) => return state,
        };
        self.kept.insert(id.clone());
        let is_first_copy = self.copied.insert(source.id.clone());
        if source.is_abridged {
            return too_large(&source.id);
        }
        // The copy is written only once the source has our finalizer, so that no copy can outlive its source.
        let lacks_finalizer =
            policy.source_finalizer && !source.finalizing_mirrors().any(|uid| *uid == *policy.owner.uid);
        if lacks_finalizer && is_first_copy {
            self.plan.actions.push(Action::SetFinalizer(source.clone(), true));
        }

        let existing = self.existing(&id).cloned();
        let desired = DesiredCopy { content, id, owner_ref };
        let foreign = existing.as_ref().filter(|object| !self.owns(object));
        if let Some(why) = foreign.and_then(|object| takeover::objection(policy, self.observed, &desired, object)) {
            return blocked(reasons::COLLISION, why);
        }
        match &existing {
            Some(copy) if foreign.is_none() && policy.is_detached(copy) => return self.detach(copy),
            Some(copy) if copy.deleting => {
                return blocked(reasons::TERMINATING, "the copy is being deleted, and waits for a finalizer");
            }
            Some(copy) if copy.is_abridged => return too_large(&copy.id),
            _ => {}
        }
        let present = existing.clone().or_else(|| self.under_earlier_name(&desired.id.namespace, &source.id));
        if let Some(problem) = sources::missing_key(policy, &source, present.as_deref()) {
            if let Some(copy) = present.as_ref().filter(|copy| self.owns(copy)) {
                self.kept.insert(copy.id.clone());
                let unwanted = desired.unwanted_annotations(copy);
                self.plan.actions.extend((!unwanted.is_empty()).then(|| Action::Redact(copy.clone(), unwanted)));
            }
            return CopyState::Blocked(problem);
        }
        if existing.as_ref().is_some_and(|copy| desired.is_met_by(copy)) {
            return CopyState::Ready;
        }
        if !lacks_finalizer {
            self.plan.actions.push(Action::Put(desired, existing));
        }
        CopyState::Pending
    }

    /// Returns the owner reference for the copies in a namespace, or why no copy can be made there.
    fn owner_reference(&self, namespace: &str) -> Result<Option<OwnerReference>, CopyState> {
        let unreadable = || blocked(reasons::UNREADABLE, format!("the namespace {namespace} cannot be read"));
        let present = |store: &Store, namespace, name| {
            store.get(&NamespacedName::new(namespace, name)).filter(|object| !object.deleting).cloned()
        };
        self.observed.copies.store(namespace).ok_or_else(unreadable)?;
        if self.observed.namespaces.store(ALL).is_some_and(|store| present(store, "", namespace).is_none()) {
            return Err(blocked(
                reasons::NAMESPACE_MISSING,
                format!("the namespace {namespace} does not exist, or is being deleted"),
            ));
        }
        match &self.policy.to.owner_ref {
            OwnerRef::None => Ok(None),
            OwnerRef::Fixed(reference) => Ok(Some(reference.clone())),
            OwnerRef::Found { kind, name } => {
                let store = self.observed.owner_objects.store(namespace).ok_or_else(unreadable)?;
                let found = present(store, namespace, name).or_else(|| present(store, "", name));
                let found = found.ok_or_else(|| {
                    blocked(reasons::OWNER_MISSING, format!("the {} {name} does not exist", kind.name))
                })?;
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

    /// Deletes or releases each of our copies that is known to be no longer desired.
    fn plan_removals(&mut self) {
        let Self { policy, observed, .. } = *self;
        for copy in observed.copies_to_await(policy) {
            let Some(mark) = copy.mark.as_ref().filter(|_| !self.kept.contains(&copy.id)) else { continue };
            let source = mark.provenance.source.clone();
            let owner_object_unknown = matches!(policy.to.owner_ref, OwnerRef::Found { .. })
                && policy.destinations().covers(&copy.id.namespace)
                && observed.owner_objects.store(&copy.id.namespace).is_none();
            if policy.phase != Phase::Terminating && (self.is_unreadable(&source) || owner_object_unknown) {
                continue;
            }
            if policy.is_detached(copy) {
                self.detach(copy);
                continue;
            }
            let state = if policy.phase != Phase::Terminating && self.may_be_selected(&source) {
                too_large(&source)
            } else if copy.deleting {
                blocked(reasons::TERMINATING, "the copy is being deleted, and waits for a finalizer")
            } else {
                self.plan.actions.push(if policy.retain {
                    Action::Release(copy.clone())
                } else {
                    Action::Delete(copy.clone())
                });
                CopyState::Pending
            };
            if !observed.is_stray(policy, copy) {
                self.plan.copies.push(CopyStatus { id: copy.id.clone(), source, source_version: None, state });
            }
        }
    }

    /// Removes our finalizer from each source whose copies are known to be gone.
    fn plan_finalizer_removals(&mut self) {
        let Self { policy, observed, .. } = *self;
        let marks = observed.copies_to_await(policy).filter_map(|copy| copy.mark.as_ref());
        let with_copies: BTreeSet<_> = marks.map(|mark| &mark.provenance.source).collect();
        for source in observed.sources.sources_finalized_by(&policy.owner.uid) {
            let copies_unknown = !(observed.copies.is_current() && observed.owner_objects.is_current());
            let needed = self.copied.contains(&source.id) || with_copies.contains(&source.id) || copies_unknown;
            if !policy.source_finalizer || !needed {
                self.plan.actions.push(Action::SetFinalizer(source.clone(), false));
            }
        }
    }

    fn existing(&self, id: &NamespacedName) -> Option<&Arc<CachedObject>> {
        self.observed.copies.store(&id.namespace)?.get(id)
    }

    /// Our copy of a source in a namespace where the desired one does not exist, as after a change of `to.name`.
    fn under_earlier_name(&self, namespace: &Name, source: &NamespacedName) -> Option<Arc<CachedObject>> {
        self.by_source.get(&(namespace, source)).copied().cloned()
    }

    fn is_unreadable(&self, source: &NamespacedName) -> bool {
        self.policy.from.namespaces.covers(&source.namespace)
            && self.observed.sources.store(&source.namespace).is_none()
    }

    /// Whether the source is not selected only for want of what its abridged form leaves out.
    fn may_be_selected(&self, source: &NamespacedName) -> bool {
        let Self { policy, observed, .. } = *self;
        let store =
            observed.sources.store(&source.namespace).filter(|_| policy.from.namespaces.covers(&source.namespace));
        store.and_then(|store| store.get(source)).is_some_and(|source| {
            // A tenant can forge a mark that names any Secret, and must not learn from the answer that it exists.
            let may_consent =
                !policy.is_propagation() || (policy.kind == SourceKind::ConfigMap && source.is_original());
            source.is_abridged
                && may_consent
                && !source.deleting
                && !policy.selects(source, observed.controller_namespace)
        })
    }

    /// Whether an object with the name of a desired copy is ours. Our label is enough, so that a copy that has lost its
    /// mark is repaired.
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

pub fn fingerprint(parts: &[&str]) -> String {
    Digest::of(parts).short()
}

#[cfg(test)]
mod tests;
