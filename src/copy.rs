//! The controller that copies ConfigMaps and Secrets. It shares nothing with bumping, to which a copy is just another
//! source.
//!
//! An *owner* is a Mirror or a ConfigMapPropagation. Each owner has a [`Reconciler`], which repeats these steps:
//!
//! 1. [`model::owner`] reads the owner's spec as a policy, which says what to copy and where.
//! 2. [`watches`] starts the watches that the policy needs. Each one fills an [`engine::store::Store`].
//! 3. [`engine::plan`] compares the desired copies with the stores, and returns a list of actions.
//! 4. [`queue`] runs those actions with backoff, and [`apply`] makes the requests.
//! 5. [`engine::status`] and [`report`] give the result as a status, Events, log lines and metrics.
//!
//! Reconcilers run only on the leader. A new leader starts from fresh lists, so it never deletes a copy because of
//! a view that is older than its predecessor's.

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

/// The state that all reconcilers share.
pub struct Copier {
    context: Context,
    config: Copies,
    local: Arc<Cluster>,
    /// The other clusters that are in use, by the digest of their kubeconfig.
    remotes: WeakMap<Digest, Cluster>,
    /// Every owner that exists, by its uid.
    owners: Mutex<BTreeMap<Name, Owner>>,
    /// Wakes the supervisor when a new owner appears.
    wake: Notify,
    /// Every write holds this for reading, so that a shutdown can wait for them.
    writing: RwLock<()>,
    owner_metrics: MetricsByOwner,
}

/// A Mirror or a ConfigMapPropagation. Its reconciler ends when this is dropped.
struct Owner {
    kind: OwnerKind,
    latest: watch::Sender<Object>,
    /// Whether the list in progress has returned this owner. One that a finished list lacks has been deleted.
    listed: bool,
}

impl Copier {
    /// Starts watching the owners at once. The returned future reconciles them until `stop` is cancelled.
    pub fn start(context: Context, config: Copies, stop: CancellationToken) -> impl Future<Output = ()> {
        let local = Arc::new(Cluster::new(&context, None));
        let (remotes, owners, wake, writing, owner_metrics) = Default::default();
        let copier = Arc::new(Self { context, config, local, remotes, owners, wake, writing, owner_metrics });
        let (config, owner_metrics) = (copier.config.clone(), copier.owner_metrics.clone());
        copier
            .context
            .metrics
            .on_scrape_of(owner_metrics, move |metrics, owners| report::publish(metrics, &config, owners));

        let watches = copier.watch_owners(false);
        async move {
            let mut reconcilers = JoinSet::new();
            if !watches.is_empty() {
                stop.run_until_cancelled(copier.supervise(watches, &mut reconcilers)).await;
            }
            let _no_writes_in_flight = copier.writing.write().await;
            reconcilers.shutdown().await;
        }
    }

    /// Starts a watch for each enabled kind of owner. If the replica `was_ready`, it stays ready while they list.
    fn watch_owners(self: &Arc<Self>, was_ready: bool) -> JoinSet<()> {
        let watch = |owner_kind: OwnerKind| {
            let kind = owner_kind.kind();
            let watch_health = self.context.health.register(&kind.resource());
            let watch_health = if was_ready { watch_health.optional() } else { watch_health };
            let (query, sink) = (Query::new(kind, None), self.clone());
            Watch::new(&self.context.client, query, watch_health, move |event| sink.receive(owner_kind, event)).run()
        };
        OwnerKind::enabled(&self.config).map(watch).collect()
    }

    fn receive(&self, owner_kind: OwnerKind, event: WatchEvent) {
        let WatchEvent::Update(update) = event else { return };
        let mut owners = self.owners.lock();
        match update {
            Update::Listing => {
                owners.values_mut().filter(|owner| owner.kind == owner_kind).for_each(|owner| owner.listed = false);
            }
            Update::Listed(object) | Update::Applied(object) => {
                let owner = owners.entry(object.uid().into()).or_insert_with(|| {
                    self.wake.notify_one();
                    Owner { kind: owner_kind, latest: watch::Sender::default(), listed: true }
                });
                owner.listed = true;
                owner.latest.send_replace(object);
            }
            Update::Deleted(object) => _ = owners.remove(object.uid()),
            Update::Synced(_) => owners.retain(|_, owner| owner.kind != owner_kind || owner.listed),
            Update::Failed => {}
        }
    }

    /// Keeps a reconciler running for each owner, for as long as this replica leads.
    async fn supervise(self: &Arc<Self>, mut watches: JoinSet<()>, reconcilers: &mut JoinSet<()>) {
        let mut leadership = self.context.leadership.clone();
        loop {
            if !leadership.is_held() {
                reconcilers.shutdown().await;
                leadership.held().await;
                // A standby's watch may have lagged, and an old spec would delete the copies that the new spec asks
                // for. So the owners are listed again.
                watches.abort_all();
                watches = self.watch_owners(self.context.health.readiness().is_ok());
                self.owners.lock().clear();
            }
            for owner in self.owners.lock().values().filter(|owner| owner.latest.receiver_count() == 0) {
                let reconciler = Reconciler::new(self.clone(), owner.kind, owner.latest.borrow().clone());
                reconcilers.spawn(reconciler.run(owner.latest.subscribe()));
            }
            while reconcilers.try_join_next().is_some() {}
            // The Lease can expire without any signal, so leadership is checked every second.
            _ = tokio::time::timeout(Duration::from_secs(1), self.wake.notified()).await;
        }
    }

    /// Returns a guard to hold during a write, or `None` if this replica does not lead.
    async fn may_write(&self) -> Option<RwLockReadGuard<'_, ()>> {
        Some(self.writing.read().await).filter(|_| self.context.leadership.is_held())
    }
}
