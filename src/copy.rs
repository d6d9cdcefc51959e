//! The controller that copies ConfigMaps and Secrets. To bumping, a copy is just another source, except that
//! [`news`] tells it which sources share a staged rollout.
//!
//! An *owner* is a Mirror or a ConfigMapPropagation. Each owner has a [`Reconciler`], which repeats these steps:
//!
//! 1. [`model::owner`] reads the owner's spec as a policy, which says what to copy and where.
//! 2. [`watches`] starts the watches that the policy needs. Each one fills an [`engine::store::Store`], and
//!    [`listener`] wakes the owners that a change concerns.
//! 3. [`engine::plan`] compares the desired copies with the stores, and returns a list of actions. A propagation must
//!    first fit into its namespace's [`engine::quota`].
//! 4. [`queue`] runs those actions with backoff, and [`apply`] makes the requests.
//! 5. [`engine::status`] and [`report`] give the result as a status, Events, log lines and metrics.
//!
//! Reconcilers run only on the leader. A new leader starts from fresh lists, so it never deletes a copy because of
//! a view that is older than its predecessor's.

mod apply;
mod cluster;
pub mod engine;
mod kubeconfig;
mod listener;
pub mod model;
mod news;
mod queue;
mod reconcile;
mod report;
mod watches;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, RwLock, RwLockReadGuard, mpsc::UnboundedSender, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{
    cluster::Cluster,
    engine::quota::within_limit,
    model::owner::{OwnerKind, Seniority, is_orphaning},
    news::News,
    reconcile::{Reconciler, SharedQuota},
    report::MetricsByOwner,
};
use crate::{
    base::{
        copy_link::CopyNews,
        digest::Digest,
        object::{Name, Object, Uid, Update},
        weak_map::WeakMap,
    },
    config::Copies,
    context::Context,
    k8s::{
        Query,
        watch::{Watch, WatchEvent},
    },
};

/// How many of the propagations that are past the limit of their namespace are told so at a time.
const REFUSALS_AT_ONCE: usize = 16;

/// The state that all reconcilers share.
pub struct Copier {
    context: Context,
    config: Copies,
    local: Arc<Cluster>,
    /// The other clusters that are in use, by the digest of their kubeconfig.
    remotes: WeakMap<Digest, Cluster>,
    /// Every owner that exists.
    owners: Mutex<BTreeMap<Seniority, Owner>>,
    /// The uids of the Mirrors that were seen being deleted with `--cascade=orphan`. It outlasts a change of leader.
    orphaning: Mutex<BTreeSet<Uid>>,
    /// The quota of each namespace that has a propagation.
    quotas: WeakMap<Name, SharedQuota>,
    news: Mutex<News>,
    /// Wakes the supervisor when a new owner appears, or the news may have become complete.
    wake: Notify,
    /// Every write holds this for reading, so that a shutdown can wait for them.
    writing: RwLock<()>,
    owner_metrics: MetricsByOwner,
}

/// A Mirror or a ConfigMapPropagation. Its reconciler ends when this is dropped.
struct Owner {
    kind: OwnerKind,
    latest: watch::Sender<WatchedOwner>,
    /// Whether the list in progress has returned this owner. One that a finished list lacks has been deleted.
    listed: bool,
    /// The generation that was last refused because the namespace has too many propagations.
    refused: Option<i64>,
}

/// An owner as the watch last showed it.
#[derive(Clone, Default)]
struct WatchedOwner {
    object: Object,
    /// How many lists have returned it. Versions from before and after a list cannot be compared, because etcd may have
    /// been restored in between.
    lists: u64,
    /// Whether this version or an earlier one asked that the copies be orphaned. A reconciler can miss versions.
    is_orphaning: bool,
    /// Whether the watch has failed since. The spec may then be out of date, or have been lost in a restore of etcd.
    is_watch_down: bool,
}

/// Drops the metadata of an owner that bumper never reads, and that its author can make large.
fn trimmed(mut owner: Object) -> Object {
    if let Some(metadata) = owner.0.get_mut("metadata").and_then(|metadata| metadata.as_object_mut()) {
        for field in ["annotations", "labels", "managedFields", "ownerReferences"] {
            metadata.remove(field);
        }
    }
    owner
}

impl Copier {
    /// Starts watching the owners at once. The returned future reconciles them until `stop` is cancelled.
    pub fn start(
        context: Context,
        config: Copies,
        news: UnboundedSender<CopyNews>,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> {
        let local = Arc::new(Cluster::new(&context, None));
        let (remotes, owners, orphaning, quotas, wake, writing, owner_metrics) = Default::default();
        let news = Mutex::new(News::new(news));
        let copier = Arc::new(Self {
            context,
            config,
            local,
            remotes,
            owners,
            orphaning,
            quotas,
            news,
            wake,
            writing,
            owner_metrics,
        });
        let (config, owner_metrics) = (copier.config.clone(), copier.owner_metrics.clone());
        copier
            .context
            .metrics
            .on_scrape_of(owner_metrics, move |metrics, owners| report::publish(metrics, &config, owners));

        let watches = copier.watch_owners(false);
        async move {
            let mut reconcilers = JoinSet::new();
            if watches.is_empty() {
                copier.review_news();
            } else {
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
        let update = match event {
            WatchEvent::Update(update) => update,
            WatchEvent::Up => return self.set_watch_down(owner_kind, false),
            WatchEvent::Down(_) => return self.set_watch_down(owner_kind, true),
            WatchEvent::Discovered(_) => return,
        };
        let is_from_list = matches!(update, Update::Listed(_));
        let mut owners = self.owners.lock();
        match update {
            Update::Listing => {
                owners.values_mut().filter(|owner| owner.kind == owner_kind).for_each(|owner| owner.listed = false);
            }
            Update::Listed(object) | Update::Applied(object) => {
                let owner = owners.entry(Seniority::of(&object)).or_insert_with(|| {
                    self.wake.notify_one();
                    Owner { kind: owner_kind, latest: watch::Sender::default(), listed: true, refused: None }
                });
                owner.listed = true;
                let mut orphaning = self.orphaning.lock();
                if owner_kind == OwnerKind::Mirror && is_orphaning(&object) {
                    orphaning.insert(object.uid().into());
                }
                owner.latest.send_modify(|latest| {
                    latest.is_orphaning = orphaning.contains(object.uid());
                    latest.object = trimmed(object);
                    latest.lists += u64::from(is_from_list);
                });
            }
            Update::Deleted(object) => {
                owners.remove(&Seniority::of(&object));
                self.orphaning.lock().remove(object.uid());
            }
            Update::Synced(_) => {
                owners.retain(|_, owner| owner.kind != owner_kind || owner.listed);
                self.news.lock().note_listed(owner_kind);
                self.wake.notify_one();
            }
            Update::Failed => {}
        }
    }

    fn set_watch_down(&self, owner_kind: OwnerKind, is_watch_down: bool) {
        for owner in self.owners.lock().values().filter(|owner| owner.kind == owner_kind) {
            owner.latest.send_if_modified(|latest| {
                std::mem::replace(&mut latest.is_watch_down, is_watch_down) != is_watch_down
            });
        }
    }

    /// Keeps a reconciler running for each owner, for as long as this replica leads.
    async fn supervise(self: &Arc<Self>, mut watches: JoinSet<()>, reconcilers: &mut JoinSet<()>) {
        let mut leadership = self.context.leadership.clone();
        loop {
            if !leadership.is_held() {
                reconcilers.shutdown().await;
                self.news.lock().start_over();
                leadership.held().await;
                // A standby's watch may have lagged, and an old spec would delete the copies that the new spec asks
                // for. So the owners are listed again.
                watches.abort_all();
                watches = self.watch_owners(self.context.health.readiness().is_ok());
                self.owners.lock().clear();
                self.news.lock().start_over();
            }
            self.start_reconcilers(reconcilers);
            self.review_news();
            while reconcilers.try_join_next().is_some() {}
            // The Lease can expire without any signal, so leadership is checked every second.
            _ = tokio::time::timeout(Duration::from_secs(1), self.wake.notified()).await;
        }
    }

    /// Starts a reconciler for each owner that lacks one, oldest first. A propagation that is past the limit of its
    /// namespace has one only until its status says so.
    fn start_reconcilers(self: &Arc<Self>, reconcilers: &mut JoinSet<()>) {
        let reconciler = |owner: &Owner| Reconciler::new(self.clone(), owner.kind, owner.latest.borrow().clone());
        let mut refusing = 0;
        for (owner, is_within_limit) in within_limit(&mut self.owners.lock()) {
            let is_running = owner.latest.receiver_count() > 0;
            if owner.kind == OwnerKind::Mirror || is_within_limit {
                // Each namespace begins with owners that are within the limit, so this counts its refusals alone.
                refusing = 0;
                if !is_running {
                    owner.refused = None;
                    reconcilers.spawn(reconciler(owner).run(owner.latest.subscribe()));
                }
                continue;
            }
            let generation = owner.latest.borrow().object.0["metadata"]["generation"].as_i64();
            if owner.refused != generation && refusing < REFUSALS_AT_ONCE {
                // A new channel ends the reconciler that the owner may have got before a list showed its elders.
                let latest = owner.latest.borrow().clone();
                (owner.latest, owner.refused) = (watch::Sender::new(latest), generation);
                reconcilers.spawn(reconciler(owner).refuse(owner.latest.subscribe()));
            }
            refusing += owner.latest.receiver_count();
        }
    }

    /// Tells the bumping loop to forget the copies of owners that are gone.
    ///
    /// A propagation that is past the limit of its namespace keeps no copies.
    fn review_news(&self) {
        let (mut owners, mut news) = (self.owners.lock(), self.news.lock());
        if news.is_wanted() {
            let reconciled = within_limit(&mut owners).filter(|(owner, fits)| *fits || owner.kind == OwnerKind::Mirror);
            let kinds = reconciled.map(|(owner, _)| (owner.latest.borrow().object.uid().into(), owner.kind));
            news.review(OwnerKind::enabled(&self.config), &kinds.collect());
        }
    }

    /// Returns a guard to hold during a write, or `None` if this replica does not lead.
    async fn may_write(&self) -> Option<RwLockReadGuard<'_, ()>> {
        Some(self.writing.read().await).filter(|_| self.context.leadership.is_held())
    }
}
