//! The plan: what is wanted, against what is there.
//!
//! Nothing is ever planned for an object that is not ours, nor removed on the word of a watch that is down.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    desired::{Template, Wanted},
    store::{ALL, Shelf, View},
};
use crate::{
    base::{
        digest::Digest,
        object::{Name, SourceKind},
    },
    copy::model::{
        item::{Item, MARK, NamespacedName, OWNER_LABEL},
        policy::{Namespaces, OwnerRef, Phase, Policy},
    },
};

/// All that a plan depends on.
#[derive(Default)]
pub struct World<'a> {
    pub sources: View<'a>,
    pub copies: View<'a>,
    /// Of the destination. Empty where they need not, or may not, be read.
    pub namespaces: View<'a>,
    /// Of this cluster, for a Mirror.
    pub own_namespaces: View<'a>,
    /// The objects that [`OwnerRef::Found`] looks among.
    pub anchors: View<'a>,
    /// bumper's namespace.
    pub home: &'a str,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub entries: Vec<Entry>,
}

#[derive(Debug)]
pub enum Action {
    /// Create the copy, or change the one that is there.
    Put(Wanted, Option<Arc<Item>>),
    Delete(Arc<Item>),
    /// Leave it there as an ordinary object.
    Release(Arc<Item>),
    /// Take away its owner reference, as its tenant has asked.
    Detach(Arc<Item>),
    /// Give a source our finalizer, or take it away.
    Finalize(Arc<Item>, bool),
}

/// How one copy stands.
#[derive(Debug)]
pub struct Entry {
    pub place: NamespacedName,
    pub source: NamespacedName,
    /// `None` for a copy that is no longer wanted.
    pub source_version: Option<Box<str>>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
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

fn blocked(reason: &'static str, message: impl Into<String>) -> State {
    State::Blocked(Problem::new(reason, message))
}

pub fn plan(policy: &Policy, world: &World<'_>) -> Plan {
    let mut planner = Planner { policy, world, plan: Plan::default(), kept: BTreeSet::new(), copied: BTreeSet::new() };
    let decided = policy.phase == Phase::Ending || (world.namespaces.is_current() && world.own_namespaces.is_current());
    if decided {
        if policy.phase != Phase::Ending {
            planner.make_wanted();
        }
        planner.remove_unwanted();
        planner.free_sources();
    }
    let mut plan = planner.plan;
    if policy.phase == Phase::Suspended {
        let leaving: BTreeSet<_> =
            world.sources.waiting_for(&policy.owner.uid).filter(|it| it.deleting).map(|it| &it.place).collect();
        plan.actions.retain(|action| match action {
            Action::Delete(copy) | Action::Release(copy) => {
                copy.mark.as_ref().is_some_and(|it| leaving.contains(&it.origin.source))
            }
            Action::Finalize(source, false) => source.deleting,
            _ => false,
        });
    }
    plan
}

struct Planner<'a> {
    policy: &'a Policy,
    world: &'a World<'a>,
    plan: Plan,
    /// The places at which a copy is wanted.
    kept: BTreeSet<NamespacedName>,
    /// The sources that have, or may have, a wanted copy.
    copied: BTreeSet<NamespacedName>,
}

impl Planner<'_> {
    fn make_wanted(&mut self) {
        let Self { policy, world, .. } = *self;
        let mut claims = BTreeMap::<NamespacedName, Vec<Arc<Template>>>::new();
        let readable = policy
            .from
            .namespaces
            .iter()
            .filter_map(|namespace| Some(world.sources.shelf(namespace)?.within(namespace)));
        let (fixed, owner) = (self.destinations(), fingerprint(&[&policy.owner.uid]));
        for source in readable.flatten().filter(|source| policy.selects(source, world.home)) {
            let mut trail = source.mark.as_ref().map(|mark| mark.origin.trail.clone()).unwrap_or_default();
            if trail.contains(&owner) {
                continue;
            }
            trail.extend([
                owner.clone(),
                self.locate(policy.from.cluster.as_ref(), &source.place),
                fingerprint(&[&source.uid]),
            ]);
            let name = Name::from(policy.to.naming.name(&source.place));
            let template = Arc::new(Template::new(policy, source, trail));
            for namespace in fixed.as_deref().unwrap_or(std::slice::from_ref(&source.place.namespace)) {
                let place = NamespacedName { namespace: namespace.clone(), name: name.clone() };
                let into_home = policy.kind == SourceKind::Secret && **namespace == *world.home;
                if !into_home && !self.closes_circle(&place, &template.origin.trail) {
                    claims.entry(place).or_default().push(template.clone());
                }
            }
        }

        for (place, mut rivals) in claims {
            // The source that has the name keeps it, also while it cannot be read.
            let holder =
                self.existing(&place).and_then(|copy| copy.mark_of(&policy.owner.uid)).map(|mark| &mark.origin.source);
            rivals.sort_by_key(|template| Some(&template.source.place) != holder);
            let mut holder = holder.filter(|source| self.is_unreadable(source)).cloned();
            for template in rivals {
                let (source, source_version) =
                    (template.source.place.clone(), Some(template.source.resource_version.clone()));
                let state = match &holder {
                    Some(holder) => blocked("Collision", format!("{source} and {holder} would have the same copy")),
                    None => self.make(place.clone(), template),
                };
                holder.get_or_insert_with(|| source.clone());
                self.plan.entries.push(Entry { place: place.clone(), source, source_version, state });
            }
        }
    }

    /// `None` is the namespace of each source.
    fn destinations(&self) -> Option<Vec<Name>> {
        match &self.policy.to.namespaces {
            Namespaces::Same => None,
            Namespaces::Named(scope) => Some(scope.iter().cloned().collect()),
            Namespaces::Selected(selector) => {
                let namespaces = self.world.namespaces.shelf(ALL).into_iter().flat_map(|shelf| shelf.within(ALL));
                let selected = namespaces.filter(|it| !it.deleting && selector.matches(|key| it.label(key)));
                Some(selected.map(|it| it.place.name.clone()).collect())
            }
        }
    }

    /// Whether the content has been at this place, or in the object that is there.
    fn closes_circle(&self, place: &NamespacedName, trail: &[String]) -> bool {
        trail.contains(&self.locate(self.policy.to.cluster.as_ref(), place))
            || self.existing(place).is_some_and(|it| {
                it.mark_of(&self.policy.owner.uid).is_none() && trail.contains(&fingerprint(&[&it.uid]))
            })
    }

    /// A place's fingerprint. Only the bumper that made it can make it again, as another has
    /// other names for the clusters.
    fn locate(&self, cluster: Option<&Name>, place: &NamespacedName) -> String {
        let system =
            self.world.own_namespaces.shelf(ALL).and_then(|shelf| shelf.get(&NamespacedName::new("", "kube-system")));
        let viewer = system.map_or(&self.policy.owner.uid, |system| &system.uid);
        fingerprint(&[viewer, cluster.map_or("", |name| name), &place.namespace, &place.name])
    }

    fn make(&mut self, place: NamespacedName, template: Arc<Template>) -> State {
        let (policy, source) = (self.policy, template.source.clone());
        let anchor = match self.prepare(&place.namespace) {
            Ok(anchor) => anchor,
            Err(state) => return state,
        };
        self.kept.insert(place.clone());
        let is_first_copy = self.copied.insert(source.place.clone());
        // The finalizer comes first, so that no copy can outlive its source.
        let unguarded = policy.source_finalizer && !source.awaits().any(|uid| *uid == *policy.owner.uid);
        if unguarded && is_first_copy {
            self.plan.actions.push(Action::Finalize(source, true));
        }

        let existing = self.existing(&place).cloned();
        let wanted = Wanted { template, place, anchor };
        match &existing {
            Some(copy) if !self.owns(copy) => {
                return blocked("Collision", "an object of that name exists, and is not this one's copy");
            }
            Some(copy) if policy.is_detached(copy) => return self.detach(copy),
            Some(copy) if copy.deleting => {
                return blocked("Terminating", "the copy is being deleted, and waits for a finalizer");
            }
            Some(copy) if wanted.is_met_by(copy) => return State::Ready,
            _ if unguarded => {}
            _ => self.plan.actions.push(Action::Put(wanted, existing)),
        }
        State::Pending
    }

    /// The owner reference for copies in a namespace, or why there can be none.
    fn prepare(&self, namespace: &str) -> Result<Option<Value>, State> {
        let unreadable = || blocked("Unreadable", format!("the namespace {namespace} cannot be read"));
        let present = |shelf: &Shelf, namespace, name| {
            shelf.get(&NamespacedName::new(namespace, name)).filter(|it| !it.deleting).cloned()
        };
        self.world.copies.shelf(namespace).ok_or_else(unreadable)?;
        if self.world.namespaces.shelf(ALL).is_some_and(|shelf| present(shelf, "", namespace).is_none()) {
            return Err(blocked(
                "NamespaceMissing",
                format!("the namespace {namespace} does not exist, or is being deleted"),
            ));
        }
        match &self.policy.to.anchor {
            OwnerRef::None => Ok(None),
            OwnerRef::Fixed(reference) => Ok(Some(reference.clone())),
            OwnerRef::Found { kind, name } => {
                let shelf = self.world.anchors.shelf(namespace).ok_or_else(unreadable)?;
                let found = present(shelf, namespace, name).or_else(|| present(shelf, "", name));
                let found =
                    found.ok_or_else(|| blocked("OwnerMissing", format!("the {} {name} does not exist", kind.name)))?;
                Ok(Some(json!({"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": found.uid})))
            }
        }
    }

    fn remove_unwanted(&mut self) {
        let Self { policy, world, .. } = *self;
        for copy in world.copies.copies_of(&policy.owner.uid) {
            let Some(mark) = copy.mark.as_ref().filter(|_| !self.kept.contains(&copy.place)) else { continue };
            let source = mark.origin.source.clone();
            let anchor_unknown = matches!(policy.to.anchor, OwnerRef::Found { .. })
                && policy.destinations().covers(&copy.place.namespace)
                && world.anchors.shelf(&copy.place.namespace).is_none();
            if policy.phase != Phase::Ending && (self.is_unreadable(&source) || anchor_unknown) {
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
                State::Pending
            };
            self.plan.entries.push(Entry { place: copy.place.clone(), source, source_version: None, state });
        }
    }

    /// Takes our finalizer from each source whose copies are provably gone.
    fn free_sources(&mut self) {
        let Self { policy, world, .. } = *self;
        let marks = world.copies.copies_of(&policy.owner.uid).filter_map(|copy| copy.mark.as_ref());
        let with_copies: BTreeSet<_> = marks.map(|mark| &mark.origin.source).collect();
        for source in world.sources.waiting_for(&policy.owner.uid) {
            let needed = self.copied.contains(&source.place)
                || with_copies.contains(&source.place)
                || !(world.copies.is_current() && world.anchors.is_current());
            if !policy.source_finalizer || !needed {
                self.plan.actions.push(Action::Finalize(source.clone(), false));
            }
        }
    }

    fn existing(&self, place: &NamespacedName) -> Option<&Arc<Item>> {
        self.world.copies.shelf(&place.namespace)?.get(place)
    }

    fn is_unreadable(&self, source: &NamespacedName) -> bool {
        self.policy.from.namespaces.covers(&source.namespace) && self.world.sources.shelf(&source.namespace).is_none()
    }

    /// Where a copy is wanted, our label is enough to repair one that has lost its mark.
    fn owns(&self, copy: &Item) -> bool {
        let uid = &*self.policy.owner.uid;
        copy.mark_of(uid).is_some() || (copy.annotation(MARK).is_none() && copy.label(OWNER_LABEL) == Some(uid))
    }

    fn detach(&mut self, copy: &Arc<Item>) -> State {
        if copy.mark.is_some() && copy.has_owner_reference(&self.policy.owner.uid) {
            self.plan.actions.push(Action::Detach(copy.clone()));
        }
        State::Detached
    }
}

fn fingerprint(parts: &[&str]) -> String {
    Digest::of(parts).short()
}

#[cfg(test)]
mod tests;
