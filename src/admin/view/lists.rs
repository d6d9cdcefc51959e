//! Fills a view once, by lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use super::{
    ClusterView,
    assumed::Evidence,
    coverage::Coverage,
    feed::{Cause, FeedState},
    state::DependentState,
};
use crate::{
    admin::session::Session,
    base::{
        copy_link::{CopyLink, CopyNews},
        object::{Kind, Name, Object, SourceKind, Uid, Update},
        selector::Selector,
    },
    bump::{
        engine::freshness::SeenIn,
        model::{dependent::DependentKey, reference::Reference, watch_plan::WatchId},
    },
    k8s::{ApiClient, Error, Query, discovery, storage},
};

impl ClusterView {
    /// Reads the dependents that match the selector, in one namespace or with `None` in all, and all that their states
    /// depend on.
    pub async fn list(session: &Session, namespace: Option<&str>, selector: &Selector) -> Self {
        let mut view = Self::within(session, namespace);
        view.discover(&session.client, selector, |_| true).await;
        view.list_for(&session.client, |view| _ = view.read_dependents()).await;
        view.list_for_states(session, namespace).await;
        view
    }

    /// Like [`Self::list`], for dependents in one namespace that have been read already.
    pub async fn list_around(session: &Session, namespace: &str, dependents: &[(DependentKey, Object)]) -> Self {
        let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
        let mut view = Self::within(session, namespace);
        for (key, object) in dependents {
            if let Some(evidence) = &mut view.evidence {
                evidence.insert(object.uid().into(), Evidence::of(object));
            }
            let (seen_in, now) = (SeenIn::Reply(view.engine.begin_request()), Instant::now());
            view.engine.with_index(now, |index| index.update_dependent(key, object, seen_in, now));
        }
        view.list_for_states(session, namespace).await;
        view
    }

    /// Lists whatever `reader` asks for, until it asks for nothing new.
    pub async fn list_for(&mut self, client: &ApiClient, reader: impl Fn(&Self)) {
        loop {
            reader(self);
            let wanted = std::mem::take(self.wanted.get_mut());
            if wanted.is_empty() {
                return;
            }
            for query in wanted {
                self.update(&query, &Update::Listing);
                let listed = client.list(&query, |object| self.update(&query, &Update::Listed(object))).await;
                self.update(&query, &listed.as_ref().map_or(Update::Failed, |version| Update::Synced(*version)));
                if let Err(error) = listed {
                    let cause = if error.is_forbidden() { Cause::Forbidden } else { Cause::Failed(error) };
                    self.feeds.entry(query).or_default().state = FeedState::Unreadable(cause);
                }
            }
        }
    }

    /// Tells the engine which sources are copies, as the copier would.
    pub fn link_copies(&mut self, links: Vec<CopyLink>) {
        let (news, now) = (CopyNews::Links { owner: Uid::default(), links }, Instant::now());
        self.engine.with_index(now, |index| index.update_copies(news, now));
    }

    /// Says of each kind of dependent that could not be listed why that is.
    pub fn unlisted_dependents(&self) -> BTreeSet<String> {
        self.read_dependents().iter().map(ToString::to_string).chain(self.undiscovered.iter().cloned()).collect()
    }

    pub fn has_listed_dependents(&self) -> bool {
        self.queries.iter().any(|(watch, query)| matches!(watch, WatchId::Dependents(_)) && self.read(query).is_ok())
    }

    /// Every reason why it is unknown whether the config covers a namespace, and each list of sources that failed for
    /// another reason than a missing right, as the controller's may too.
    pub fn unknowns(&self) -> BTreeSet<String> {
        let is_listed =
            |(watch, query): &&(WatchId, Query)| matches!(watch, WatchId::Sources(_)) && self.feeds.contains_key(query);
        let unread = self.queries.iter().filter(is_listed).filter_map(|(_, query)| self.read(query).err());
        let broken = unread.filter(|unread| matches!(unread.cause, Cause::Failed(_)));
        broken.map(|unread| unread.to_string()).chain(self.coverage.unknowns()).collect()
    }

    /// Limiting the config to the namespace also limits the lists to it, so a tenant's permissions are enough. The
    /// dependents of a namespace that is not covered are read all the same, so that a command can say why they are left out.
    fn within(session: &Session, namespace: Option<&str>) -> Self {
        Self::narrowed(session, |config| {
            config.namespace_selector = None;
            if let Some(namespace) = namespace {
                config.exclude_namespaces.clear();
                config.namespaces = Some([namespace.into()].into());
            }
        })
    }

    async fn list_for_states(&mut self, session: &Session, namespace: Option<&str>) {
        if self.watch_plan.config.ordered_versions {
            self.probe_storage(&session.client).await;
        }
        let is_secret = |reference: &Reference| reference.kind == SourceKind::Secret && reference.watch.is_some();
        if self.index().statuses().any(|status| status.dependent().references.iter().any(is_secret)) {
            self.read_digest_key(session).await;
        }
        let namespaces = self.index().statuses().map(|status| status.key.namespace.clone());
        self.coverage = Coverage::read(session, namespaces.chain(namespace.map(Name::from)).collect()).await;
        self.list_for(&session.client, |view| view.all_dependents().for_each(|it| _ = DependentState::of(it))).await;
    }

    /// Finds out which kinds share a store, for each pair that a dependent and one of its references make. Like the
    /// controller, it takes them to be apart if it cannot tell.
    async fn probe_storage(&mut self, client: &ApiClient) {
        let mut pairs = BTreeMap::new();
        for status in self.engine.index().statuses() {
            for watch in status.dependent().references.iter().filter_map(|reference| reference.watch) {
                let sources = &self.watch_plan.sources[watch];
                let pair = (self.watch_plan.kind(status.key.target), sources.kind);
                pairs.entry(pair).or_insert_with(|| (status.key.namespace.clone(), sources.scope.clone()));
            }
        }
        for ((kind, source_kind), (namespace, source_scope)) in pairs {
            let is_shared = shares_store(client, kind, namespace, &Query::sources(source_kind, source_scope)).await;
            for (watch, _) in self.watch_plan.dependents.with_ids().filter(|(_, watch)| watch.kind == *kind) {
                let is_shared = is_shared == Ok(true);
                self.engine.with_index(Instant::now(), |index| index.set_shares_store(watch, source_kind, is_shared));
            }
        }
    }
}

async fn shares_store(client: &ApiClient, kind: &Kind, namespace: Name, sources: &Query) -> Result<bool, Error> {
    let Some(served) = discovery::find(client, &kind.api_version, &kind.name).await? else { return Ok(false) };
    storage::is_shared(client, &Query::new(served.kind, served.namespaced.then_some(namespace)), sources).await
}
