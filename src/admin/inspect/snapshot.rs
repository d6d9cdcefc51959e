//! The controller's index, filled once from lists.
//!
//! Dependents are read before their sources, so no view of a source is older than a record, and
//! `decide` is never in doubt.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use super::{
    Scene,
    tree::{State, cannot},
};
use crate::{
    base::object::{Kind, Name, Object, SourceKind, Update},
    bump,
    bump::{
        engine::{
            decide,
            decide::{Decision, Verdict},
            freshness::Origin,
            index::{Feed, Index},
        },
        model::{
            dependent::{Dependent, Key},
            reference::Reference,
            watch_plan::Layout,
        },
    },
    k8s::{Query, discovery},
};

pub struct Survey<'a> {
    pub scene: &'a Scene,
    pub layout: Arc<Layout>,
    pub index: Index,
    /// The kinds of dependents that could not be listed, and why.
    pub gaps: BTreeSet<String>,
    /// By feed: why its sources are unknown.
    unread: BTreeMap<usize, String>,
    /// Whether the config covers each namespace, or why that is unknown.
    coverage: BTreeMap<Name, Result<bool, String>>,
}

impl<'a> Survey<'a> {
    /// An empty survey of one namespace, or with `None` of all.
    pub fn new(scene: &'a Scene, namespace: Option<&str>) -> Self {
        // Narrowed as a config would be, it asks for no more than a tenant may read.
        let mut config = scene.config.clone();
        config.namespace_selector = None;
        config.namespaces = namespace.map(|namespace| [namespace.into()].into()).or(config.namespaces);
        let layout = Arc::new(Layout::new(config));
        let (gaps, unread, coverage) = Default::default();
        Self { scene, index: Index::new(layout.clone()), layout, gaps, unread, coverage }
    }

    /// Every dependent there, against its sources.
    pub async fn take(scene: &'a Scene, namespace: Option<&str>) -> Self {
        let mut survey = Self::new(scene, namespace);
        for (feed, query) in bump::queries(&survey.layout) {
            if let Feed::Dependents(_) = feed {
                survey.list_dependents(feed, query).await;
            }
        }
        survey.read_sources().await;
        survey.read_coverage(namespace.map(Name::from).into_iter().collect()).await;
        survey
    }

    async fn list_dependents(&mut self, feed: Feed, mut query: Query) {
        let listed = match discovery::find(&self.scene.cluster, &query.kind.api_version, &query.kind.name).await {
            Ok(Some(served)) => {
                (query.kind, query.namespace) = (served.kind, query.namespace.filter(|_| served.namespaced));
                self.list(feed, &query).await
            }
            Ok(None) => Ok(()),
            Err(error) => Err(cannot(&format!("discover {}", query.kind.api_version), &error)),
        };
        self.gaps.extend(listed.err());
    }

    async fn list(&mut self, feed: Feed, query: &Query) -> Result<(), String> {
        let mut update = |update| {
            self.index.update(feed, &update, Instant::now());
            self.index.take_notices();
        };
        update(Update::Listing);
        let listed = self.scene.cluster.list(query, |object| update(Update::Listed(object))).await;
        update(listed.as_ref().map_or(Update::Failed, |version| Update::Synced(*version)));
        listed.map(drop).map_err(|error| cannot(&format!("list {query}"), &error))
    }

    /// Adds one dependent. Call [`Self::read_sources`] after the last.
    pub fn add(&mut self, key: &Key, object: &Object) {
        let began = self.index.begin_read();
        self.index.observe(key, object, Origin::Read(began), Instant::now());
    }

    /// Lists only the feeds that some dependent refers to.
    pub async fn read_sources(&mut self) {
        let references = self.index.dependents().flat_map(|(_, dependent)| &dependent.references);
        let wanted: BTreeSet<_> = references.filter_map(|reference| reference.feed).collect();
        let of_secrets: Vec<_> =
            wanted.iter().copied().filter(|at| self.layout.sources[*at].kind == SourceKind::Secret).collect();
        for (feed, query) in bump::queries(&self.layout) {
            if let Feed::Sources(at) = feed
                && wanted.contains(&at)
                && let Err(why) = self.list(feed, &query).await
            {
                self.unread.insert(at, why);
            }
        }
        if !of_secrets.is_empty()
            && let Err(why) = self.read_key().await
        {
            for at in of_secrets {
                self.unread.entry(at).or_insert_with(|| why.clone());
            }
        }
        let namespaces = self.index.dependents().map(|(key, _)| key.namespace.clone()).collect();
        self.read_coverage(namespaces).await;
    }

    async fn read_key(&mut self) -> Result<(), String> {
        let began = self.index.begin_read();
        let key = match &self.scene.home {
            None => Err("the digest key is in the controller's namespace, which is not known".into()),
            Some(home) => match bump::digest_key::read(&self.scene.cluster, home).await {
                Ok(key) => key.ok_or_else(|| format!("there is no digest key in the namespace {home}")),
                Err(error) => Err(cannot("read the digest key", &error)),
            },
        };
        self.index.keyed(key.clone().ok(), began, Instant::now());
        key.map(drop)
    }

    pub async fn read_coverage(&mut self, mut namespaces: BTreeSet<Name>) {
        let Scene { cluster, config, .. } = self.scene;
        namespaces.retain(|name| !name.is_empty() && !self.coverage.contains_key(name));
        let Some(selector) = &config.namespace_selector else {
            let covers = |name: &Name| config.namespaces.as_ref().is_none_or(|listed| listed.contains(name));
            return self.coverage.extend(namespaces.into_iter().map(|name| (name.clone(), Ok(covers(&name)))));
        };
        // A tenant may get their own namespace, but not list it.
        let found = match (namespaces.first(), namespaces.len()) {
            (None, _) => return,
            (Some(only), 1) => cluster.get(&Kind::namespace(), "", only).await.map(|it| vec![it]),
            _ => cluster.collect(&Query::namespaces().labelled(selector)).await,
        };
        let selected = found.map_err(|error| cannot("read the labels of namespaces", &error)).map(|found| {
            let matching = found.iter().filter(|it| selector.matches(|key| it.labels().get(key)));
            matching.map(|it| Name::from(it.name())).collect::<BTreeSet<_>>()
        });
        for name in namespaces {
            let covered = selected.as_ref().map(|selected| selected.contains(&name)).map_err(Clone::clone);
            self.coverage.insert(name, covered);
        }
    }

    /// Whether the controller serves a namespace, or why that is unknown.
    pub fn covers(&self, namespace: &str) -> Result<bool, String> {
        self.coverage.get(namespace).cloned().unwrap_or(Ok(true))
    }

    /// Why a reference's sources are unknown.
    pub fn why_unread(&self, reference: &Reference) -> Option<&str> {
        self.unread.get(&reference.feed?).map(String::as_str)
    }

    /// Every reason for which a state is unknown.
    pub fn unknowns(&self) -> BTreeSet<&str> {
        let namespaces = self.coverage.values().filter_map(|covered| covered.as_ref().err());
        self.unread.values().chain(namespaces).map(String::as_str).collect()
    }

    /// Each dependent that the controller follows or complains of.
    pub fn dependents(&self) -> impl Iterator<Item = (&Key, &Dependent)> {
        self.index.dependents().filter(|(key, dependent)| {
            (dependent.is_followed() || !dependent.problems.is_empty()) && self.covers(&key.namespace) != Ok(false)
        })
    }

    pub fn verdict(&self, key: &Key) -> Option<Verdict<'_>> {
        self.index.verdict(key, Instant::now())
    }

    pub fn state(&self, key: &Key, dependent: &Dependent) -> State {
        match self.verdict(key) {
            Some(verdict) if self.covers(&key.namespace).is_ok() => state(dependent, &verdict),
            _ => State::Unknown,
        }
    }
}

fn state(dependent: &Dependent, verdict: &Verdict<'_>) -> State {
    let unknown =
        verdict.findings.iter().any(|it| matches!(it.state, decide::State::Unknown | decide::State::Doubtful));
    let Some(record) = dependent.record.record() else {
        let is_served = dependent.is_followed() && !matches!(verdict.decision, Decision::Skip(_));
        return if is_served { State::NotAdopted } else { State::NotFollowed };
    };
    match verdict.decision {
        Decision::Skip(_) => State::NotFollowed,
        _ if !dependent.is_followed() => State::NotFollowed,
        _ if verdict.changes().next().is_some() => dependent.hold.map_or(State::Pending, |_| State::Held),
        _ if unknown => State::Unknown,
        _ if verdict.rekeyed || verdict.known.refs.keys().any(|id| !record.refs.contains_key(id)) => State::NotAdopted,
        _ if verdict.missing().next().is_some() => State::MissingSource,
        _ => State::UpToDate,
    }
}
