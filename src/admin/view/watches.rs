//! Keeps a view filled, by watches. Each starts only once it is wanted.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use super::{
    ClusterView,
    coverage::Coverage,
    feed::{Cause, Feed, FeedState},
};
use crate::{
    admin::session::Session,
    base::{
        object::{Kind, Name},
        selector::Selector,
    },
    k8s::{
        ApiClient, Error, Query,
        health::Health,
        watch::{Watch, WatchEvent},
    },
    telemetry::metrics::Metrics,
};

pub struct WatchedView {
    client: ApiClient,
    view: Arc<Mutex<ClusterView>>,
    changed: Arc<Notify>,
    health: Health,
    watches: JoinSet<()>,
}

/// A query that a reader wanted, and that has no current answer.
pub struct Unready {
    pub query: Box<Query>,
    /// The error of its watch, or `None` if that has yet to list.
    pub failure: Option<String>,
}

impl WatchedView {
    /// Prepares to watch the dependents that match the selector and whose kind `includes` accepts, in these namespaces
    /// or with `None` in all. The error is a message for the user.
    pub async fn new(
        session: &Session,
        namespaces: Option<&BTreeSet<Name>>,
        selector: &Selector,
        includes: impl Fn(&Kind) -> bool,
    ) -> Result<Self, String> {
        let coverage = Coverage::read(session, namespaces.cloned().unwrap_or_default()).await;
        let mut view = ClusterView::narrowed(session, |config| {
            // Without this the index cannot excuse a change by its order, and so waits for the controller to record that.
            config.ordered_versions = false;
            if let Some(namespaces) = namespaces {
                let maybe_covered = namespaces.iter().filter(|namespace| coverage.covers(namespace) != Ok(false));
                (config.namespaces, config.namespace_selector) = (Some(maybe_covered.cloned().collect()), None);
            }
        });
        view.coverage = coverage;

        let is_cluster_wide = view.watch_plan.config.namespaces.is_none();
        let includes = |query: &Query| includes(&query.kind) && (is_cluster_wide || query.namespace.is_some());
        view.discover(&session.client, selector, includes).await;
        if let Some(why) = view.undiscovered.pop_first() {
            return Err(why);
        }
        if view.watch_plan.needs_key() {
            view.read_digest_key(session).await;
        }

        let metrics = Metrics::new().map_err(|error| error.to_string())?;
        Ok(Self {
            client: session.client.clone(),
            view: Arc::new(Mutex::new(view)),
            changed: Arc::default(),
            health: Health::new(metrics.watch_up.clone(), metrics.kind_missing.clone(), metrics.watch_errors.clone()),
            watches: JoinSet::new(),
        })
    }

    /// Shows the view to `reader`, and starts the watches that it turns out to need. Its result counts only if all of
    /// those are running.
    pub fn look<T>(&mut self, reader: impl FnOnce(&ClusterView) -> T) -> Result<T, Unready> {
        let shared = self.view.clone();
        let mut view = shared.lock();
        view.engine.run_index_timers(Instant::now());
        let result = reader(&view);
        let mut unready = Vec::new();
        for query in std::mem::take(view.wanted.get_mut()) {
            let feed = view.feeds.entry(query.clone()).or_insert_with(|| {
                self.start_watch(query.clone());
                Feed::default()
            });
            let failure = if let FeedState::Down(why) = &feed.state { Some(why.clone()) } else { None };
            unready.push(Unready { query: Box::new(query), failure });
        }
        unready.into_iter().max_by_key(|it| it.failure.is_some()).map_or(Ok(result), Err)
    }

    pub fn is_watching(&self) -> bool {
        !self.watches.is_empty()
    }

    /// Waits until a watch has had an event.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Ends the watches, so that each begins again with a list. What the user may not read is not asked for twice.
    pub async fn start_over(&mut self) {
        self.watches.shutdown().await;
        self.view.lock().feeds.retain(|_, feed| matches!(feed.state, FeedState::Unreadable(_)));
    }

    fn start_watch(&mut self, query: Query) {
        let (view, changed, own_query) = (self.view.clone(), self.changed.clone(), query.clone());
        let on_event = move |event| {
            view.lock().on_event(&own_query, event);
            changed.notify_one();
        };
        let watch = Watch::new(&self.client, query.clone(), self.health.register(&query.kind.resource()), on_event);
        let (view, changed) = (self.view.clone(), self.changed.clone());
        self.watches.spawn(async move {
            watch.run_until(Error::is_forbidden).await;
            // A right that is lost later leaves the feed down, because the index still holds its old objects.
            if let Some(feed) = view.lock().feeds.get_mut(&query).filter(|feed| !feed.has_listed) {
                feed.state = FeedState::Unreadable(Cause::Forbidden);
            }
            changed.notify_one();
        });
    }
}

impl ClusterView {
    fn on_event(&mut self, query: &Query, event: WatchEvent) {
        let Some(feed) = self.feeds.get_mut(query) else { return };
        match event {
            WatchEvent::Update(update) => self.update(query, &update),
            WatchEvent::Up => feed.state = FeedState::Current,
            WatchEvent::Down(why) => feed.state = FeedState::Down(why),
            WatchEvent::Discovered(_) => {}
        }
    }
}
