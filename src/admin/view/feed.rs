//! What one list or watch has shown, or why it has shown nothing.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::{
    admin::tree::cannot,
    base::object::{Kind, Name, Object, SourceKind, Update},
    bump::model::{
        config_rollout::{self, StoredRollout},
        source::Source,
    },
    copy::model::{
        cached::{CachedObject, NamespacedName},
        owner::OwnerKind,
        policy::Policy,
    },
    k8s::{Error, Query},
};

/// Only the map for the query's kind is filled. Dependents are kept by the engine alone.
#[derive(Default)]
pub struct Feed {
    pub(super) state: FeedState,
    /// Whether it has ever had a whole list.
    pub(super) has_listed: bool,
    pub sources: BTreeMap<NamespacedName, SeenSource>,
    pub rollouts: BTreeMap<NamespacedName, StoredRollout>,
    pub owners: BTreeMap<NamespacedName, Policy>,
}

#[derive(Default)]
pub(super) enum FeedState {
    #[default]
    Listing,
    Current,
    /// Its watch has failed for this reason, and is being retried.
    Down(String),
    Unreadable(Cause),
}

/// A source in the forms in which the two loops compare it. Neither holds its content.
pub struct SeenSource {
    pub object: Arc<CachedObject>,
    pub content: Source,
}

/// A query that has no answer.
pub struct Unread {
    pub query: Box<Query>,
    pub cause: Cause,
}

#[derive(Clone)]
pub enum Cause {
    NotYet,
    TooManyQueries,
    Forbidden,
    Failed(Error),
}

impl Feed {
    pub(super) fn is_current(&self) -> bool {
        matches!(self.state, FeedState::Current)
    }

    /// The sources in one namespace.
    pub fn sources_in<'a>(&'a self, namespace: &Name) -> impl Iterator<Item = (&'a Name, &'a SeenSource)> {
        let from_first = self.sources.range(NamespacedName::new(namespace, "")..);
        from_first.take_while(move |(id, _)| id.namespace == *namespace).map(|(id, source)| (&id.name, source))
    }

    pub(super) fn update(&mut self, kind: &Kind, update: &Update) {
        match update {
            Update::Listing => *self = Self { has_listed: self.has_listed, ..Self::default() },
            Update::Synced(_) => (self.state, self.has_listed) = (FeedState::Current, true),
            Update::Listed(object) | Update::Applied(object) => self.put(kind, object),
            Update::Deleted(object) => self.remove(&NamespacedName::of(object)),
            Update::Failed => {}
        }
    }

    fn put(&mut self, kind: &Kind, object: &Object) {
        let id = NamespacedName::of(object);
        self.remove(&id);
        if SourceKind::ALL.iter().any(|source| source.kind() == *kind) {
            let seen = SeenSource { object: Arc::new(CachedObject::new(object)), content: Source::new(object) };
            self.sources.insert(id, seen);
        } else if *kind == config_rollout::kind() {
            self.rollouts.extend(StoredRollout::read(object).map(|rollout| (id, rollout)));
        } else if let Some(owner_kind) = OwnerKind::ALL.into_iter().find(|owner| owner.kind() == *kind) {
            self.owners.extend(owner_kind.policy(object).ok().map(|policy| (id, policy)));
        }
    }

    fn remove(&mut self, id: &NamespacedName) {
        self.sources.remove(id);
        self.rollouts.remove(id);
        self.owners.remove(id);
    }
}

impl Unread {
    pub fn is_not_installed(&self) -> bool {
        matches!(&self.cause, Cause::Failed(error) if error.code() == Some(404))
    }

    /// Words the failure for the user. `objects` is a phrase such as "the ConfigRollouts in shop".
    pub fn cannot_list(&self, objects: &str) -> String {
        match &self.cause {
            Cause::NotYet => format!("{objects} have yet to be listed"),
            Cause::TooManyQueries => format!("there are too many other lists to also list {objects}"),
            Cause::Forbidden => format!("you may not list {objects}"),
            Cause::Failed(error) => cannot(&format!("list {objects}"), error),
        }
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cannot_list(&self.query.to_string()))
    }
}
