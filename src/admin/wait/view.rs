//! What the watches have shown. They fill the controller's own index, and beside it a *feed* for each watch, which keeps
//! the little that the index does not.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use crate::{
    admin::inspect::assumed::Evidence,
    base::{
        digest::DigestKey,
        object::{Object, SourceKind, Update, Version},
    },
    bump::{
        self,
        engine::Engine,
        model::{
            config_rollout::{self, StoredRollout},
            source::Source,
            watch_plan::{WatchId, WatchPlan},
        },
    },
    copy::model::{
        cached::{CachedObject, NamespacedName},
        owner::OwnerKind,
        policy::Policy,
    },
    k8s::{Query, watch::WatchEvent},
};

/// Each origin in another namespace takes a watch, and each watch a connection.
pub const MAX_WATCHES: usize = 200;

pub struct View {
    pub watch_plan: Arc<WatchPlan>,
    pub engine: Engine,
    /// The queries that feed the index.
    pub queries: Vec<(WatchId, Query)>,
    /// Whether the rules are a guess, as the user may not read the config.
    pub is_assumed: bool,
    pub key: Option<DigestKey>,
    feeds: BTreeMap<Query, Feed>,
}

#[derive(Default)]
pub struct Feed {
    state: FeedState,
    /// Whether the index has had a whole list from this watch.
    has_listed: bool,
    pub sources: BTreeMap<NamespacedName, Arc<CachedObject>>,
    /// The same sources, in the form that can be compared with a ConfigRollout.
    pub contents: BTreeMap<NamespacedName, (Source, Version)>,
    pub rollouts: BTreeMap<NamespacedName, StoredRollout>,
    pub owners: BTreeMap<NamespacedName, Policy>,
    /// This is filled only under assumed rules.
    pub workloads: BTreeMap<NamespacedName, Evidence>,
}

#[derive(Default)]
enum FeedState {
    #[default]
    Listing,
    Current,
    Down(String),
    Forbidden,
}

impl View {
    pub fn new(watch_plan: Arc<WatchPlan>, queries: Vec<(WatchId, Query)>, is_assumed: bool) -> Self {
        let engine = Engine::new(watch_plan.clone(), bump::wall_clock());
        Self { watch_plan, engine, queries, is_assumed, key: None, feeds: BTreeMap::new() }
    }

    /// Returns whether the feed is new, so that its watch must be started.
    pub fn add_feed(&mut self, query: &Query) -> bool {
        let is_new = !self.feeds.contains_key(query);
        self.feeds.entry(query.clone()).or_default();
        is_new
    }

    /// Drops the feeds, so that each is listed again. What the user may not read is not asked for twice.
    pub fn start_over(&mut self) {
        self.feeds.retain(|_, feed| matches!(feed.state, FeedState::Forbidden));
    }

    pub fn on_event(&mut self, query: &Query, event: WatchEvent) {
        let Some(feed) = self.feeds.get_mut(query) else { return };
        let update = match event {
            WatchEvent::Update(update) => update,
            WatchEvent::Up => return feed.state = FeedState::Current,
            WatchEvent::Down(why) => return feed.state = FeedState::Down(why),
            WatchEvent::Discovered(_) => return,
        };
        match &update {
            Update::Listing => *feed = Feed { has_listed: feed.has_listed, ..Feed::default() },
            Update::Synced(_) => (feed.state, feed.has_listed) = (FeedState::Current, true),
            Update::Listed(object) | Update::Applied(object) => feed.put(query, object, self.is_assumed),
            Update::Deleted(object) => feed.remove(&NamespacedName::of(object)),
            Update::Failed => {}
        }
        for (watch, _) in self.queries.iter().filter(|(_, own)| own == query) {
            self.engine.update(*watch, &update, Instant::now());
        }
        self.engine.take_notices();
    }

    /// A right that is lost during the wait leaves the feed down, because the index still holds its old objects.
    pub fn on_forbidden(&mut self, query: &Query) {
        if let Some(feed) = self.feeds.get_mut(query).filter(|feed| !feed.has_listed) {
            feed.state = FeedState::Forbidden;
        }
    }

    pub fn query(&self, watch: WatchId) -> Option<&Query> {
        self.queries.iter().find(|(own, _)| *own == watch).map(|(_, query)| query)
    }

    /// Returns a query that shows this source whatever its labels. One of the index's is preferred, to save a watch.
    pub fn query_for(&self, kind: SourceKind, id: &NamespacedName) -> Query {
        let shows_it = |query: &&Query| {
            let covers_namespace = query.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace);
            query.kind == kind.kind() && query.labels.is_empty() && covers_namespace
        };
        let planned = self.queries.iter().map(|(_, query)| query).find(shows_it);
        planned.cloned().unwrap_or_else(|| Query::new(kind.kind(), Some(id.namespace.clone())).named(&id.name))
    }
}

impl Feed {
    fn put(&mut self, query: &Query, object: &Object, is_assumed: bool) {
        let id = NamespacedName::of(object);
        self.remove(&id);
        if SourceKind::ALL.iter().any(|kind| kind.kind() == query.kind) {
            self.contents.insert(id.clone(), (Source::new(object), object.version()));
            self.sources.insert(id, Arc::new(CachedObject::new(object)));
        } else if query.kind == config_rollout::kind() {
            self.rollouts.extend(StoredRollout::read(object).map(|rollout| (id, rollout)));
        } else if let Some(owner_kind) = OwnerKind::ALL.into_iter().find(|owner| owner.kind() == query.kind) {
            self.owners.extend(owner_kind.policy(object).ok().map(|policy| (id, policy)));
        } else if is_assumed {
            self.workloads.insert(id, Evidence::of(object));
        }
    }

    fn remove(&mut self, id: &NamespacedName) {
        self.sources.remove(id);
        self.contents.remove(id);
        self.rollouts.remove(id);
        self.owners.remove(id);
        self.workloads.remove(id);
    }
}

/// Reads feeds, and notes each one that was asked for but is not ready. So a watch starts only once it is needed, and
/// no verdict rests on one that is not running.
pub struct Reader<'a> {
    pub view: &'a View,
    /// Holds the error of each watch that is failing, and `None` for one that has yet to list.
    pub unready: BTreeMap<Query, Option<String>>,
}

impl<'a> Reader<'a> {
    pub fn new(view: &'a View) -> Self {
        Self { view, unready: BTreeMap::new() }
    }

    /// Returns `None` if the user may not list it, or if it is not ready.
    pub fn read(&mut self, query: &Query) -> Option<&'a Feed> {
        let feed = self.view.feeds.get(query);
        let failure = match feed.map(|feed| &feed.state) {
            Some(FeedState::Current) => return feed,
            Some(FeedState::Forbidden) => return None,
            Some(FeedState::Down(why)) => Some(why.clone()),
            Some(FeedState::Listing) | None => None,
        };
        self.unready.insert(query.clone(), failure);
        None
    }

    /// Whether reading this would add a watch to more than `limit` others.
    pub fn would_exceed(&self, query: &Query, limit: usize) -> bool {
        let feeds = &self.view.feeds;
        let is_known = feeds.contains_key(query) || self.unready.contains_key(query);
        !is_known && feeds.len() + self.unready.keys().filter(|it| !feeds.contains_key(it)).count() >= limit
    }
}
