//! The copying loop. It shares nothing with bumping: a copy is just another source.
//!
//! ```text
//! custom resource ──► policy ──► plan ◄── shelves ◄── watches
//!                     (pure)    (pure) ──► runner ──► apply, status
//! ```
//!
//! Each custom resource has a [`reconciler`], on the leader only. A new leader starts from fresh
//! lists, so it never deletes on the strength of an older view than its predecessor's.

mod apply;
mod cluster;
pub mod engine;
mod kubeconfig;
pub mod model;
mod queue;
mod reconcile;
mod report;
mod watches;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, RwLock, RwLockReadGuard, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{cluster::Cluster, model::owner::OwnerKind, reconcile::Reconciler, report::MetricsByOwner};
use crate::{
    base::{
        digest::Digest,
        object::{Name, Object, Update},
        weak_map::WeakMap,
    },
    config::Copies,
    context::Context,
    k8s::{
        Query,
        watch::{Watch, WatchEvent},
    },
};

pub struct Copier {
    context: Context,
    config: Copies,
    local: Arc<Cluster>,
    /// By the digest of their kubeconfig.
    remotes: WeakMap<Digest, Cluster>,
    /// By uid.
    owners: Mutex<BTreeMap<Name, Owner>>,
    /// Signalled when an owner appears.
    wake: Notify,
    /// Every write holds this for reading, so that a shutdown can wait for them.
    writing: RwLock<()>,
    owner_metrics: MetricsByOwner,
}

/// A custom resource. Its worker ends when this is dropped.
struct Owner {
    owner_kind: OwnerKind,
    latest: watch::Sender<Object>,
    /// Whether the list under way has shown it.
    listed: bool,
}

impl Copier {
    /// Starts the watches of the custom resources at once. The future serves them until `stop`.
    pub fn start(context: Context, config: Copies, stop: CancellationToken) -> impl Future<Output = ()> {
        let local = Arc::new(Cluster::new(&context, None));
        let (remotes, owners, wake, writing, owner_metrics) = Default::default();
        let copier = Arc::new(Self { context, config, local, remotes, owners, wake, writing, owner_metrics });
        let (config, owner_metrics) = (copier.config.clone(), copier.owner_metrics.clone());
        copier.context.metrics.on_scrape(move |metrics| report::publish(metrics, &config, &owner_metrics.lock()));

        let watches = copier.watch_owners(false);
        async move {
            let mut reconcilers = JoinSet::new();
            if !watches.is_empty() {
                stop.run_until_cancelled(copier.supervise(watches, &mut reconcilers)).await;
            }
            let _idle = copier.writing.write().await;
            reconcilers.shutdown().await;
        }
    }

    /// `was_ready` is whether readiness need not wait for them again.
    fn watch_owners(self: &Arc<Self>, was_ready: bool) -> JoinSet<()> {
        let watch = |owner_kind: OwnerKind| {
            let (watch_health, sink) = (self.context.health.register(&owner_kind.kind().resource()), self.clone());
            let (watch_health, query) =
                (if was_ready { watch_health.optional() } else { watch_health }, Query::new(owner_kind.kind(), None));
            Watch::new(&self.context.client, query, watch_health, move |event| sink.receive(owner_kind, event)).run()
        };
        OwnerKind::enabled(&self.config).map(watch).collect()
    }

    fn receive(&self, owner_kind: OwnerKind, event: WatchEvent) {
        let WatchEvent::Update(update) = event else { return };
        let mut owners = self.owners.lock();
        match update {
            Update::Listing => {
                owners
                    .values_mut()
                    .filter(|owner| owner.owner_kind == owner_kind)
                    .for_each(|owner| owner.listed = false);
            }
            Update::Listed(object) | Update::Applied(object) => {
                let owner = owners.entry(object.uid().into()).or_insert_with(|| {
                    self.wake.notify_one();
                    Owner { owner_kind, latest: watch::Sender::default(), listed: true }
                });
                owner.listed = true;
                owner.latest.send_replace(object);
            }
            Update::Deleted(object) => _ = owners.remove(object.uid()),
            Update::Synced(_) => owners.retain(|_, owner| owner.owner_kind != owner_kind || owner.listed),
            Update::Failed => {}
        }
    }

    /// Keeps a worker running for each owner, for as long as this replica leads.
    async fn supervise(self: &Arc<Self>, mut watches: JoinSet<()>, reconcilers: &mut JoinSet<()>) {
        let mut leadership = self.context.leadership.clone();
        loop {
            if !leadership.is_held() {
                reconcilers.shutdown().await;
                leadership.held().await;
                // A standby's watch may have lagged, and an old spec would delete the new one's copies.
                watches.abort_all();
                watches = self.watch_owners(self.context.health.readiness().is_ok());
                self.owners.lock().clear();
            }
            for owner in self.owners.lock().values().filter(|owner| owner.latest.receiver_count() == 0) {
                let reconciler = Reconciler::new(self.clone(), owner.owner_kind, owner.latest.borrow().clone());
                reconcilers.spawn(reconciler.run(owner.latest.subscribe()));
            }
            while reconcilers.try_join_next().is_some() {}
            // A term can run out without a signal.
            _ = tokio::time::timeout(Duration::from_secs(1), self.wake.notified()).await;
        }
    }

    /// To be held during a write. `None` if this replica does not lead.
    async fn may_write(&self) -> Option<RwLockReadGuard<'_, ()>> {
        Some(self.writing.read().await).filter(|_| self.context.leadership.is_held())
    }
}
