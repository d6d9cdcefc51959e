//! What a command knows of the cluster, and the state of each dependent that follows from it.
//!
//! A [`ClusterView`] holds the controller's own [`Engine`], and beside it a [`Feed`] for each query, which keeps the
//! little that the engine does not. Reading a query that has no answer yet marks it as *wanted*. Either [`lists`] or
//! [`watches`] then fetch what is wanted, and the reader tries again. So both serve the same readers, and nothing is
//! requested that no answer depends on.
//!
//! [`state::DependentState::of`] is the one place that says whether a dependent is up to date.

pub mod assumed;
pub mod coverage;
pub mod dependent;
pub mod feed;
pub mod lists;
pub mod rollouts;
pub mod state;
pub mod versions;
pub mod watches;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use self::{
    assumed::Evidence,
    coverage::Coverage,
    feed::{Cause, Feed, FeedState, SeenSource, Unread},
};
use super::{session::Session, tree::cannot};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::DigestKey,
        object::{Name, SourceKind, Uid, Update},
        selector::Selector,
        well_known::{ORDER, SOAK, STEPS},
    },
    bump::{
        self,
        engine::{Engine, index::Index},
        model::{
            mount, pod,
            reference::Reference,
            watch_plan::{WatchId, WatchPlan},
        },
    },
    config::Config,
    copy::model::cached::NamespacedName,
    k8s::{
        ApiClient, Query,
        discovery::{self, Availability, OtherVersions},
    },
};

/// Beside those of the watch plan, a view has at most this many queries. Each watch takes a connection, and a tenant
/// can name any number of origins and namespaces.
const MAX_FURTHER_QUERIES: usize = 200;

pub struct ClusterView {
    pub watch_plan: Arc<WatchPlan>,
    pub coverage: Coverage,
    engine: Engine,
    /// The queries of the watch plan, which feed the engine.
    queries: Vec<(WatchId, Query)>,
    feeds: BTreeMap<Query, Feed>,
    wanted: Mutex<BTreeSet<Query>>,
    /// Says of each kind of dependent that could not be discovered why that is.
    undiscovered: BTreeSet<String>,
    /// The error says why the key is not known.
    digest_key: Result<DigestKey, String>,
    /// What each dependent shows of the real rules, by its uid. It is `None` if those are known.
    evidence: Option<BTreeMap<Uid, Evidence>>,
}

impl ClusterView {
    /// Creates an empty view. `is_guess` says whether the config only stands in for the controller's.
    fn new(config: Config, is_guess: bool) -> Self {
        let mut watch_plan = WatchPlan::new(config);
        if is_guess {
            // The real rule may have `rollout`, so its annotations must not be taken for near misses.
            watch_plan.configured_keys.extend([ORDER, STEPS, SOAK].map(Into::into));
        }
        let watch_plan = Arc::new(watch_plan);
        let mut engine = Engine::new(watch_plan.clone(), bump::wall_clock());
        engine.with_index(Instant::now(), Index::serve_command);
        Self {
            engine,
            queries: bump::queries(&watch_plan),
            watch_plan,
            coverage: Coverage::default(),
            feeds: BTreeMap::new(),
            wanted: Mutex::default(),
            undiscovered: BTreeSet::new(),
            digest_key: Err("the digest key was not read".into()),
            evidence: is_guess.then(BTreeMap::new),
        }
    }

    /// Creates an empty view under the session's config, as `narrow` leaves that.
    fn narrowed(session: &Session, narrow: impl FnOnce(&mut Config)) -> Self {
        let mut config = session.config.clone();
        narrow(&mut config);
        Self::new(config, session.is_assumed())
    }

    pub fn index(&self) -> &Index {
        self.engine.index()
    }

    /// Returns the answer to a query. If there is none yet, the query becomes wanted.
    pub fn read(&self, query: &Query) -> Result<&Feed, Unread> {
        let feed = self.feeds.get(query);
        let unread = |cause| Err(Unread { query: Box::new(query.clone()), cause });
        match feed.map(|feed| (feed, &feed.state)) {
            Some((feed, FeedState::Current)) => return Ok(feed),
            Some((_, FeedState::Unreadable(cause))) => return unread(cause.clone()),
            Some((_, FeedState::Listing | FeedState::Down(_))) | None => {}
        }
        let mut wanted = self.wanted.lock();
        let planned =
            self.queries.len() + self.watch_plan.config_rollouts.len() + self.watch_plan.config.scopes().len();
        let is_full = self.feeds.len() + wanted.len() >= planned + MAX_FURTHER_QUERIES;
        if is_full && feed.is_none() && self.queries.iter().all(|(_, planned)| planned != query) {
            return unread(Cause::TooManyQueries);
        }
        wanted.insert(query.clone());
        unread(Cause::NotYet)
    }

    /// Whether all that has been asked for has had its answer.
    pub fn is_complete(&self) -> bool {
        self.wanted.lock().is_empty()
    }

    /// Reads the dependents and the Namespaces, and returns the lists that are missing.
    ///
    /// Have these before reading any source. A source is then never older than the record that it is compared with.
    pub fn read_dependents(&self) -> Vec<Unread> {
        let lists = self.queries.iter().filter(|(watch, _)| !matches!(watch, WatchId::Sources(_)));
        lists.filter_map(|(_, query)| self.read(query).err()).collect()
    }

    /// Reads the watch that carries a reference's sources. Returns `None` if the config does not follow them.
    pub fn read_sources(&self, reference: &Reference) -> Option<Result<&Feed, Unread>> {
        let watch = WatchId::Sources(reference.watch?);
        self.queries.iter().find(|(own, _)| *own == watch).map(|(_, query)| self.read(query))
    }

    /// Reads the pods of a namespace into the engine.
    pub fn read_pods(&self, namespace: &str) -> Result<(), Unread> {
        self.read(&bump::pod_watches::query(self.scope_of(namespace))).map(drop)
    }

    /// Reads the secrets-store CSI mounts of a namespace into the engine.
    pub fn read_mounts(&self, namespace: &str) -> Result<(), Unread> {
        self.read(&Query::new(mount::kind(), self.scope_of(namespace))).map(drop)
    }

    /// Reads one source, whatever its labels. It is `None` if it does not exist.
    pub fn read_source(&self, source: &SourceKey) -> Result<Option<&SeenSource>, Unread> {
        let (kind, id) = (source.kind.kind(), NamespacedName::new(&source.namespace, &source.name));
        let planned = self.queries.iter().filter(|(_, query)| query.kind == kind);
        let mut current = planned.filter_map(|(_, query)| self.feeds.get(query)).filter(|feed| feed.is_current());
        if let Some(seen) = current.find_map(|feed| feed.sources.get(&id)) {
            return Ok(Some(seen));
        }
        let alone = || Query::new(kind.clone(), Some(id.namespace.clone())).named(&id.name);
        Ok(self.read(&self.planned_query(source.kind, &id.namespace).unwrap_or_else(alone))?.sources.get(&id))
    }

    /// Says why the engine cannot compare a reference's sources, if it cannot.
    pub fn why_unreadable(&self, reference: &Reference) -> Option<String> {
        let lacks_key = self.digest_key.as_ref().err().filter(|_| reference.kind == SourceKind::Secret);
        self.read_sources(reference)?.err().map(|unread| unread.to_string()).or_else(|| lacks_key.cloned())
    }

    /// The scope of a query that covers this namespace. A view of the whole cluster needs only one for all.
    pub fn scope_of(&self, namespace: &str) -> Option<Name> {
        self.watch_plan.config.namespaces.is_some().then(|| namespace.into())
    }

    /// Returns a query of the watch plan that shows all sources of a kind in a namespace, if there is one.
    fn planned_query(&self, kind: SourceKind, namespace: &str) -> Option<Query> {
        let shows_all = |query: &&Query| {
            let covers_namespace = query.namespace.as_deref().is_none_or(|own| own == namespace);
            query.kind == kind.kind() && query.labels.is_empty() && covers_namespace
        };
        self.queries.iter().map(|(_, query)| query).find(shows_all).cloned()
    }

    /// Takes in one update from a list or a watch.
    fn update(&mut self, query: &Query, update: &Update) {
        self.feeds.entry(query.clone()).or_default().update(&query.kind, update);
        for &(watch, _) in self.queries.iter().filter(|(_, planned)| planned == query) {
            self.engine.update(watch, update, Instant::now());
            if let (Some(evidence), WatchId::Dependents(_)) = (&mut self.evidence, watch) {
                match update {
                    Update::Listed(it) | Update::Applied(it) => _ = evidence.insert(it.uid().into(), Evidence::of(it)),
                    Update::Deleted(it) => _ = evidence.remove(it.uid()),
                    Update::Listing | Update::Synced(_) | Update::Failed => {}
                }
            }
        }
        let (scope, now) = (query.namespace.clone().unwrap_or_default(), Instant::now());
        if query.kind == pod::kind() {
            self.engine.with_index(now, |index| index.update_pods(&scope, update, now));
        } else if query.kind == mount::kind() {
            self.engine.with_index(now, |index| index.update_mounts(&scope, update, now));
        }
        self.engine.take_notices();
    }

    /// Narrows the queries for dependents to those that are served and that `includes` accepts, and to the selector.
    async fn discover(&mut self, client: &ApiClient, selector: &Selector, includes: impl Fn(&Query) -> bool) {
        for (watch, mut query) in std::mem::take(&mut self.queries) {
            if let WatchId::Dependents(_) = watch {
                let served = if includes(&query) { served(client, query).await } else { Ok(None) };
                let served = served.map_err(|why| self.undiscovered.insert(why));
                let Some(served) = served.ok().flatten().filter(&includes) else { continue };
                let terms = [served.labels.clone(), selector.to_string()];
                query = served.labelled(&terms.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(","));
            }
            self.queries.push((watch, query));
        }
    }

    async fn read_digest_key(&mut self, session: &Session) {
        let sent_tick = self.engine.begin_request();
        self.digest_key = match &session.controller_namespace {
            None => Err("the digest key is in the controller's namespace, which is not known".into()),
            Some(namespace) => match bump::digest_key::read(&session.client, namespace).await {
                Ok(key) => key.ok_or_else(|| format!("there is no digest key in the namespace {namespace}")),
                Err(error) => Err(cannot("read the digest key", &error)),
            },
        };
        let (key, now) = (self.digest_key.clone().ok(), Instant::now());
        self.engine.with_index(now, |index| index.update_digest_key(key, sent_tick, now));
    }
}

/// Returns the query as the cluster serves its kind, or `None` if that is not installed.
async fn served(client: &ApiClient, query: Query) -> Result<Option<Query>, String> {
    match discovery::availability(client, &query.kind).await {
        Ok(Availability::Served(served)) => {
            Ok(Some(Query { kind: served.kind, namespace: query.namespace.filter(|_| served.namespaced), ..query }))
        }
        Ok(Availability::NotInstalled) => Ok(None),
        Ok(Availability::OtherVersions(versions)) => Err(format!("{versions}; {}", OtherVersions::REMEDY)),
        Err(error) => Err(cannot(&format!("discover {}", query.kind.api_version), &error)),
    }
}
