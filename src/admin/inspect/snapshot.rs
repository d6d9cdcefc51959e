//! A copy of the controller's index, filled once from lists instead of watches.
//!
//! Dependents are read before their sources. A source is therefore never older than the record that it is compared
//! with, and `decide` never has to ask for a fresh read.

mod config_rollouts;
mod records;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{Session, assumed::Evidence, recorded::Versions, rollouts::marked_origin, tree::cannot};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::DigestKey,
        object::{Kind, Name, Object, SourceKind, Uid, Update},
        selector::Selector,
        well_known::ORDER,
    },
    bump,
    bump::{
        engine::{Engine, freshness::SeenIn},
        model::{
            config_rollout::StoredRollout,
            dependent::{Dependent, DependentKey},
            outcome::Outcome,
            problem::Problem,
            record::RolloutId,
            reference::Reference,
            watch_plan::{SourceWatchId, WatchId, WatchPlan},
        },
    },
    copy::model::cached::{CachedObject, MARK},
    k8s::{
        Error, Query,
        discovery::{self, Availability, OtherVersions},
        storage,
    },
};

pub struct Snapshot<'a> {
    pub session: &'a Session,
    pub watch_plan: Arc<WatchPlan>,
    pub engine: Engine,
    /// Holds a message for each kind of dependent that could not be listed.
    pub unreadable: BTreeSet<String>,
    /// Whether any kind of dependent could be listed.
    pub has_listed: bool,
    /// Holds what each dependent shows of the real rules, by its uid. It is filled only under assumed rules.
    evidence: BTreeMap<Uid, Evidence>,
    versions: Versions,
    /// The Namespaces that were read to find out whether the config covers them.
    namespaces: Vec<Object>,
    /// For each source watch that could not be read, holds the reason.
    unreadable_sources: BTreeMap<SourceWatchId, String>,
    /// The lists of sources that failed for another reason than a missing right, as the controller's may too.
    broken_lists: BTreeSet<String>,
    /// For each namespace, holds whether the config covers it, or the reason why that is unknown.
    coverage: BTreeMap<Name, Result<bool, String>>,
    key: Option<DigestKey>,
    /// For each source that is marked as a copy, holds the origin that the mark names.
    pub origins: BTreeMap<SourceKey, SourceKey>,
    /// For each namespace that was read, or for `None` if all were, holds its ConfigRollouts by their ids.
    rollouts: BTreeMap<Option<Name>, Result<BTreeMap<RolloutId, StoredRollout>, Error>>,
}

impl<'a> Snapshot<'a> {
    /// Creates an empty snapshot of one namespace, or of all namespaces if `namespace` is `None`.
    pub fn new(session: &'a Session, namespace: Option<&str>) -> Self {
        // Limiting the config to the namespace also limits the lists to it, so a tenant's permissions are enough.
        let mut config = session.config.clone();
        config.namespace_selector = None;
        if namespace.is_some() {
            // Its dependents are read all the same, so that a command can say why they are left out.
            config.exclude_namespaces.clear();
        }
        config.namespaces = namespace.map(|namespace| [namespace.into()].into()).or(config.namespaces);
        let mut watch_plan = WatchPlan::new(config);
        if session.is_assumed() {
            // The real rule may have `rollout`, so an order must not be taken for a near miss.
            watch_plan.configured_keys.insert(ORDER.into());
        }
        let watch_plan = Arc::new(watch_plan);
        let (unreadable, unreadable_sources, coverage, key, origins, rollouts) = Default::default();
        Self {
            session,
            engine: Engine::new(watch_plan.clone(), bump::wall_clock()),
            watch_plan,
            unreadable,
            has_listed: false,
            evidence: BTreeMap::new(),
            versions: Versions::default(),
            namespaces: Vec::new(),
            unreadable_sources,
            broken_lists: BTreeSet::new(),
            coverage,
            key,
            origins,
            rollouts,
        }
    }

    /// Reads all dependents in the namespace, or in all namespaces, and the sources that they refer to.
    pub async fn take(session: &'a Session, namespace: Option<&str>) -> Self {
        Self::take_matching(session, namespace, &Selector::default()).await
    }

    /// Like [`Self::take`], but only for the dependents whose labels match.
    pub async fn take_matching(session: &'a Session, namespace: Option<&str>, selector: &Selector) -> Self {
        let mut snapshot = Self::new(session, namespace);
        for (watch, query) in bump::queries(&snapshot.watch_plan) {
            if let WatchId::Dependents(_) = watch {
                snapshot.list_dependents(watch, also_labelled(query, selector)).await;
            }
        }
        snapshot.read_sources().await;
        snapshot.read_coverage(namespace.map(Name::from).into_iter().collect()).await;
        snapshot
    }

    async fn list_dependents(&mut self, watch: WatchId, mut query: Query) {
        let listed = match discovery::availability(&self.session.client, &query.kind).await {
            Ok(Availability::Served(served)) => {
                (query.kind, query.namespace) = (served.kind, query.namespace.filter(|_| served.namespaced));
                self.list(watch, &query).await.inspect(|()| self.has_listed = true)
            }
            Ok(Availability::OtherVersions(versions)) => Err(format!("{versions}; {}", OtherVersions::REMEDY)),
            Ok(Availability::NotInstalled) => Ok(()),
            Err(error) => Err(cannot(&format!("discover {}", query.kind.api_version), &error)),
        };
        self.unreadable.extend(listed.err());
    }

    async fn list(&mut self, watch: WatchId, query: &Query) -> Result<(), String> {
        let source_kind = SourceKind::ALL.into_iter().find(|kind| kind.kind() == query.kind);
        let mut update = |update| {
            if let (Update::Listed(object), Some(kind)) = (&update, source_kind)
                && object.annotations().get(MARK).is_some()
                && let Some(origin) = marked_origin(kind, &CachedObject::new(object))
            {
                self.origins.insert(
                    SourceKey { kind, namespace: object.namespace().into(), name: object.name().into() },
                    origin,
                );
            }
            if let (Update::Listed(object), WatchId::Dependents(_), true) = (&update, watch, self.session.is_assumed())
            {
                self.evidence.insert(object.uid().into(), Evidence::of(object));
            }
            self.engine.update(watch, &update, Instant::now());
            self.engine.take_notices();
        };
        update(Update::Listing);
        let listed = self.session.client.list(query, |object| update(Update::Listed(object))).await;
        update(listed.as_ref().map_or(Update::Failed, |version| Update::Synced(*version)));
        let Err(error) = listed else { return Ok(()) };
        let why = cannot(&format!("list {query}"), &error);
        if source_kind.is_some() && !error.is_forbidden() {
            self.broken_lists.insert(why.clone());
        }
        Err(why)
    }

    /// Adds one dependent. Call [`Self::read_sources`] after the last.
    pub fn add(&mut self, key: &DependentKey, object: &Object) {
        if self.session.is_assumed() {
            self.evidence.insert(object.uid().into(), Evidence::of(object));
        }
        let sent_tick = self.engine.begin_request();
        self.engine.with_index(Instant::now(), |index| {
            index.update_dependent(key, object, SeenIn::Reply(sent_tick), Instant::now());
        });
    }

    /// Lists the sources, skipping each watch of the plan that no dependent needs.
    pub async fn read_sources(&mut self) {
        if self.watch_plan.config.ordered_versions {
            self.probe_storage().await;
        }
        let references = self.engine.index().statuses().flat_map(|status| &status.dependent().references);
        let wanted: BTreeSet<_> = references.filter_map(|reference| reference.watch).collect();
        let secret_watches: Vec<_> = wanted
            .iter()
            .copied()
            .filter(|watch_index| self.watch_plan.sources[*watch_index].kind == SourceKind::Secret)
            .collect();
        for (watch, query) in bump::queries(&self.watch_plan) {
            if let WatchId::Sources(watch_index) = watch
                && wanted.contains(&watch_index)
                && let Err(why) = self.list(watch, &query).await
            {
                self.unreadable_sources.insert(watch_index, why);
            }
        }
        if !secret_watches.is_empty()
            && let Err(why) = self.read_key().await
        {
            for watch_index in secret_watches {
                self.unreadable_sources.entry(watch_index).or_insert_with(|| why.clone());
            }
        }
        self.read_versions().await;
        let namespaces = self.engine.index().statuses().map(|status| status.key.namespace.clone()).collect();
        self.read_coverage(namespaces).await;
    }

    /// Finds out which kinds share a store, for each pair that a dependent and one of its references make. Like the
    /// controller, it takes them to be apart if it cannot tell.
    async fn probe_storage(&mut self) {
        let mut pairs = BTreeMap::new();
        for status in self.engine.index().statuses() {
            for watch in status.dependent().references.iter().filter_map(|reference| reference.watch) {
                let sources = &self.watch_plan.sources[watch];
                let pair = (self.watch_plan.kind(status.key.target), sources.kind);
                pairs.entry(pair).or_insert_with(|| (status.key.namespace.clone(), sources.scope.clone()));
            }
        }
        for ((kind, source_kind), (namespace, source_scope)) in pairs {
            let is_shared = self.shares_store(kind, namespace, &Query::sources(source_kind, source_scope)).await;
            for (position, _) in self.watch_plan.dependents.with_ids().filter(|(_, watch)| watch.kind == *kind) {
                self.engine.with_index(Instant::now(), |index| {
                    index.set_shares_store(position, source_kind, is_shared == Ok(true));
                });
            }
        }
    }

    async fn shares_store(&self, kind: &Kind, namespace: Name, sources: &Query) -> Result<bool, Error> {
        let client = &self.session.client;
        let Some(served) = discovery::find(client, &kind.api_version, &kind.name).await? else { return Ok(false) };
        storage::is_shared(client, &Query::new(served.kind, served.namespaced.then_some(namespace)), sources).await
    }

    async fn read_key(&mut self) -> Result<(), String> {
        let sent_tick = self.engine.begin_request();
        let key = match &self.session.controller_namespace {
            None => Err("the digest key is in the controller's namespace, which is not known".into()),
            Some(controller_namespace) => {
                match bump::digest_key::read(&self.session.client, controller_namespace).await {
                    Ok(key) => {
                        key.ok_or_else(|| format!("there is no digest key in the namespace {controller_namespace}"))
                    }
                    Err(error) => Err(cannot("read the digest key", &error)),
                }
            }
        };
        self.key = key.clone().ok();
        self.engine
            .with_index(Instant::now(), |index| index.update_digest_key(self.key.clone(), sent_tick, Instant::now()));
        key.map(drop)
    }

    /// Finds out which of these namespaces the config covers.
    pub async fn read_coverage(&mut self, mut namespaces: BTreeSet<Name>) {
        let Session { client, config, .. } = self.session;
        namespaces.retain(|name| !name.is_empty() && !self.coverage.contains_key(name));
        let excluded = namespaces.extract_if(.., |name| config.exclusion_of(name).is_some());
        self.coverage.extend(excluded.map(|name| (name, Ok(false))));
        let Some(selector) = &config.namespace_selector else {
            let covers = |name: &Name| config.namespaces.as_ref().is_none_or(|listed| listed.contains(name));
            return self.coverage.extend(namespaces.into_iter().map(|name| (name.clone(), Ok(covers(&name)))));
        };
        // A tenant may often get their own namespace but not list namespaces, so a single one is read with a GET.
        let found = match (namespaces.first(), namespaces.len()) {
            (None, _) => return,
            (Some(only), 1) => client.get(&Kind::namespace(), "", only).await.map(|namespace| vec![namespace]),
            _ => client.collect(&Query::namespaces()).await,
        };
        self.namespaces.extend(found.iter().flatten().cloned());
        let selected = found.map_err(|error| cannot("read the labels of namespaces", &error)).map(|found| {
            let matching = found.iter().filter(|namespace| selector.matches(|key| namespace.labels().get(key)));
            matching.map(|namespace| Name::from(namespace.name())).collect::<BTreeSet<_>>()
        });
        for name in namespaces {
            let covered = selected.as_ref().map(|selected| selected.contains(&name)).map_err(Clone::clone);
            self.coverage.insert(name, covered);
        }
    }

    /// Returns whether the config covers the namespace. The error says why that is unknown.
    pub fn covers(&self, namespace: &str) -> Result<bool, String> {
        self.coverage.get(namespace).cloned().unwrap_or(Ok(true))
    }

    /// Returns a Namespace, if it was read.
    pub fn namespace(&self, name: &str) -> Option<&Object> {
        self.namespaces.iter().find(|namespace| namespace.name() == name)
    }

    /// Returns the reason why the reference's sources could not be read, if they could not.
    pub fn why_unreadable(&self, reference: &Reference) -> Option<&str> {
        self.unreadable_sources.get(&reference.watch?).map(String::as_str)
    }

    /// Returns every reason why it is unknown whether the config covers a namespace, and each list of sources that broke.
    pub fn unknowns(&self) -> BTreeSet<&str> {
        let of_coverage = self.coverage.values().filter_map(|covered| covered.as_ref().err());
        of_coverage.chain(&self.broken_lists).map(String::as_str).collect()
    }

    /// Returns each dependent that the controller follows or reports a problem with.
    pub fn dependents(&self) -> impl Iterator<Item = (&DependentKey, &Dependent)> {
        self.engine
            .index()
            .statuses()
            .map(|status| (status.key, status.dependent()))
            .filter(|(key, dependent)| self.is_reported(key, dependent) && self.covers(&key.namespace) != Ok(false))
    }

    /// What the dependent's owner should fix, on the dependent itself and on its sources.
    pub fn problems(&self, key: &DependentKey) -> Vec<Problem> {
        self.engine.problems(key)
    }

    pub fn outcome(&self, key: &DependentKey) -> Option<Outcome> {
        self.engine.index().status(key)?.outcome(Instant::now())
    }
}

/// Narrows a query to the objects that also match the selector.
pub fn also_labelled(query: Query, selector: &Selector) -> Query {
    let terms = [query.labels.clone(), selector.to_string()];
    query.labelled(&terms.into_iter().filter(|terms| !terms.is_empty()).collect::<Vec<_>>().join(","))
}
