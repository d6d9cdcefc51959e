//! What a list of dependents waits for: the knowledge of which versions can be compared, and sources that are current.
//!
//! Both waits are bounded, so a kind of source that cannot be read never keeps the dependents from being served.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::{
    sync::{SetOnce, watch},
    time::{sleep, timeout},
};

use super::{Bumper, model::watch_plan::WatchPlan};
use crate::{
    base::object::{Kind, SourceKind, Update},
    bump::model::watch_plan::{DependentWatchId, SourceWatchId},
    k8s::{
        Error, Query,
        backoff::{Backoff, fit},
        storage,
        watch::WatchEvent,
    },
};

/// A list waits this long for the first probes of its kind's store.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);
/// If a namespace refuses the first probe, as a deleted one does, up to this many are tried before the lists go ahead.
const MAX_PROBES_AT_ONCE: usize = 10;
/// A list waits this long for the sources, which is time enough for each of their watches to try again.
const SOURCES_PATIENCE: Duration = Backoff::WATCH.max.saturating_add(Duration::from_secs(2));

pub struct ListOrder {
    /// The probe of each kind of dependent, as the config names it. `orderedVersions: false` needs none.
    probes: BTreeMap<Kind, Probe>,
    /// For each source watch that has been listed, whether it has failed since and has yet to recover.
    is_stale: watch::Sender<BTreeMap<SourceWatchId, bool>>,
    /// The watches of dependents that have begun their first list.
    begun: Mutex<BTreeSet<DependentWatchId>>,
}

#[derive(Default)]
struct Probe {
    /// The kind as discovery reports it.
    discovered: SetOnce<Kind>,
    /// How many kinds of source have yet to be tried for the first time.
    untried: watch::Sender<usize>,
}

impl ListOrder {
    pub fn new(watch_plan: &WatchPlan) -> Self {
        let probe = || Probe { untried: watch::Sender::new(source_kinds(watch_plan).len()), ..Probe::default() };
        let probed = watch_plan.dependents.iter().filter(|_| watch_plan.config.ordered_versions);
        Self {
            probes: probed.map(|watch| (watch.kind.clone(), probe())).collect(),
            is_stale: watch::Sender::default(),
            begun: Mutex::default(),
        }
    }

    /// Lets the probes of a kind begin.
    pub fn on_discovery(&self, kind: &Kind, discovered: &Kind) {
        if let Some(probe) = self.probes.get(kind) {
            _ = probe.discovered.set(discovered.clone());
        }
    }

    /// Notes whether a source watch is current. Call it after the index has taken in the event.
    pub fn on_source_event(&self, watch: SourceWatchId, event: &WatchEvent) {
        match event {
            WatchEvent::Update(Update::Synced(_)) | WatchEvent::Up => {
                self.is_stale.send_if_modified(|watches| watches.insert(watch, false) == Some(true));
            }
            WatchEvent::Down(_) => {
                self.is_stale.send_modify(|watches| _ = watches.entry(watch).and_modify(|is_stale| *is_stale = true));
            }
            WatchEvent::Update(_) | WatchEvent::Discovered(_) => {}
        }
    }
}

fn source_kinds(watch_plan: &WatchPlan) -> BTreeSet<SourceKind> {
    watch_plan.sources.iter().map(|watch| watch.kind).collect()
}

impl Bumper {
    /// Waits until the dependents of this watch may be listed.
    ///
    /// After an outage, the sources go first. If etcd was restored meanwhile, a restored record would otherwise be
    /// compared with cached content that no longer exists, and that would look like a change.
    pub(super) async fn wait_to_list(self: Arc<Self>, watch: DependentWatchId) {
        let ListOrder { probes, is_stale, begun } = &self.list_order;
        if let Some(probe) = probes.get(&self.watch_plan.dependents[watch].kind) {
            _ = timeout(PROBE_PATIENCE, probe.untried.subscribe().wait_for(|untried| *untried == 0)).await;
        }
        let is_first_list = begun.lock().insert(watch);
        if is_first_list {
            return;
        }
        let are_current = |watches: &BTreeMap<SourceWatchId, bool>| !watches.values().any(|is_stale| *is_stale);
        _ = timeout(SOURCES_PATIENCE, is_stale.subscribe().wait_for(are_current)).await;
    }

    /// Tells the index, for each kind of dependent and each kind of source, whether they share a store.
    pub(super) async fn probe_storage(self: Arc<Self>) {
        let mut pairs = Vec::new();
        for (kind, probe) in &self.list_order.probes {
            for source_kind in source_kinds(&self.watch_plan) {
                pairs.push(self.probe_pair(kind, probe, source_kind));
            }
        }
        join_all(pairs).await;
    }

    /// Probes until there is an answer. Until then the two kinds count as apart, so bumper is unsure and bumps.
    async fn probe_pair(&self, kind: &Kind, probe: &Probe, source_kind: SourceKind) {
        let WatchPlan { dependents, sources, .. } = &*self.watch_plan;
        let dependents: Vec<_> = dependents.with_ids().filter(|(_, watch)| watch.kind == *kind).collect();
        let sources: Vec<_> = sources.iter().filter(|watch| watch.kind == source_kind).collect();
        let set_shared = |is_shared| {
            for (position, _) in &dependents {
                self.update_index(|index, _| index.set_shares_store(*position, source_kind, is_shared));
            }
        };
        set_shared(false);

        let discovered = probe.discovered.wait().await;
        let (resource, source_resource) = (discovered.resource(), source_kind.kind().resource());
        let (tried_at_once, mut is_untried) = (dependents.len().max(sources.len()).min(MAX_PROBES_AT_ONCE), true);
        for (attempt, delay) in Backoff::WATCH.delays().enumerate() {
            // Each attempt takes the next namespace, as the rights may be missing in some.
            let of_dependents = Query::new(discovered.clone(), dependents[attempt % dependents.len()].1.scope.clone());
            let of_sources = Query::sources(source_kind, sources[attempt % sources.len()].scope.clone());
            let answer = storage::is_shared(&self.context.client, &of_dependents, &of_sources).await;
            if answer.as_ref().is_err_and(Error::is_missing_right) && attempt + 1 < tried_at_once {
                continue;
            }
            set_shared(answer == Ok(true));
            if std::mem::take(&mut is_untried) {
                probe.untried.send_modify(|untried| *untried -= 1);
            }
            match answer {
                Ok(true) => return,
                Ok(false) => {
                    let sources = source_resource;
                    return tracing::info!(resource, sources, "stored apart, so their versions are not compared");
                }
                Err(error) => {
                    tracing::debug!(resource, sources = source_resource, cause = %error, "cannot probe the stores");
                    sleep(fit(delay, &error)).await;
                }
            }
        }
    }
}
