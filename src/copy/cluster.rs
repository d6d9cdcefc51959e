//! A cluster that copies come from or go to, and the watches on it that all reconcilers share.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::{Mutex, RecursiveRwLock};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::{
    engine::{interest::Interest, store::Store},
    listener::{Listener, Listeners},
    model::cached::{CachedObject, NamespacedName},
};
use crate::{
    base::{
        object::{Object, Update, Version},
        weak_map::WeakMap,
    },
    context::Context,
    k8s::{
        ApiClient, Query,
        health::Health,
        limits::{Budget, WritePermits},
        watch::{Watch, WatchEvent},
    },
};

/// How many writes of one sort may fail in one namespace in 10 s, unless the concurrency is higher.
const FAILURES_PER_NAMESPACE: u16 = 20;
/// How long the data of a source that has just changed is kept, for the writes that are about to need it.
const PAYLOAD_LIFETIME: Duration = Duration::from_secs(1);

pub struct Cluster {
    pub client: ApiClient,
    /// Each cluster has its own permits, so that writes to a dead cluster do not delay those to another.
    pub permits: WritePermits,
    /// Bounds the creations that fail in each namespace, whichever owner makes them.
    pub failing_creations: Budget,
    /// The same for all other writes. They have their own budget, so that a full quota delays no update or deletion.
    pub failing_changes: Budget,
    /// Bounds the writes that one namespace's propagations have under way. Its tickets are never forfeited.
    pub propagating: Budget,
    is_remote: bool,
    controller_namespace: String,
    health: Health,
    watches: WeakMap<Query, SharedWatch>,
}

/// A running watch and its store. The watch stops when the last reconciler that uses it drops it.
pub struct SharedWatch {
    pub cluster: Arc<Cluster>,
    pub query: Query,
    contents: Arc<Contents>,
    _watch: AbortOnDropHandle<()>,
}

/// Keeps a watch running, and a listener registered with it.
pub struct Subscription {
    pub watch: Arc<SharedWatch>,
    id: u64,
}

/// A source with its data, which the store does not keep. It is read once for all the writes that need it, and dropped
/// after them.
pub type Payload = OnceCell<Object>;

/// The part of a [`SharedWatch`] that its task writes to.
#[derive(Default)]
struct Contents {
    store: RecursiveRwLock<Store>,
    listeners: Mutex<Listeners>,
    payloads: WeakMap<(NamespacedName, Version), Payload>,
    /// A task that holds the payload of the source that changed last.
    latest_payload: Mutex<Option<AbortOnDropHandle<()>>>,
    controller_namespace: String,
}

impl Cluster {
    pub fn new(context: &Context, remote: Option<ApiClient>) -> Self {
        // First attempts need a ticket too, so the namespaces must not compete for shared ones.
        let budget = || Budget::new(Semaphore::MAX_PERMITS, context.concurrency.max(FAILURES_PER_NAMESPACE).into());
        Self {
            failing_creations: budget(),
            failing_changes: budget(),
            propagating: budget(),
            controller_namespace: context.namespace.clone(),
            is_remote: remote.is_some(),
            client: remote.unwrap_or_else(|| context.client.clone()),
            permits: WritePermits::new(context.concurrency),
            health: context.health.clone(),
            watches: WeakMap::default(),
        }
    }

    /// Subscribes to the watch for a query, and starts it if none is running.
    pub fn subscribe(
        self: &Arc<Self>,
        query: &Query,
        listener: Listener,
        interests: BTreeSet<Interest>,
    ) -> Subscription {
        let (watch, id) = (self.watches.get(query, || self.start(query)), Listeners::next_id());
        watch.contents.listeners.lock().set(id, listener, interests);
        Subscription { watch, id }
    }

    fn start(self: &Arc<Self>, query: &Query) -> SharedWatch {
        let contents =
            Arc::new(Contents { controller_namespace: self.controller_namespace.clone(), ..Contents::default() });
        let resource = format!("{}{}", if self.is_remote { "remote:" } else { "" }, query.kind.resource());
        let (watch_health, sink) = (self.health.register(&resource).optional(), contents.clone());
        let watch = Watch::new(&self.client, query.clone(), watch_health, move |event| sink.receive(&event));
        let watch = AbortOnDropHandle::new(tokio::spawn(watch.run()));
        SharedWatch { cluster: self.clone(), query: query.clone(), contents, _watch: watch }
    }
}

impl SharedWatch {
    pub fn store(&self) -> &RecursiveRwLock<Store> {
        &self.contents.store
    }

    pub fn payload(&self, source: &CachedObject) -> Arc<Payload> {
        self.contents.payload(source)
    }

    /// Caches what a reply has shown, unless the watch has already delivered that version.
    pub fn put(&self, object: CachedObject) {
        self.contents.change(&object.id.clone(), |store| {
            if store.get(&object.id).is_none_or(|cached| cached.version() != object.version()) {
                store.put(object);
            }
        });
    }

    /// Removes an object that a reply has shown to be gone, unless another has taken its place.
    pub fn forget(&self, object: &CachedObject) {
        self.contents.change(&object.id, |store| store.remove_if(&object.id, |cached| cached.uid == object.uid));
    }
}

impl Subscription {
    pub fn set_interests(&self, interests: BTreeSet<Interest>) {
        self.watch.contents.listeners.lock().set_interests(self.id, interests);
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.watch.contents.listeners.lock().remove(self.id);
    }
}

impl Contents {
    fn payload(&self, source: &CachedObject) -> Arc<Payload> {
        self.payloads.get(&(source.id.clone(), source.version()), Payload::new)
    }

    /// Updates the store, and wakes the reconcilers that the change concerns. A change to the watch as a whole concerns
    /// all of them.
    fn receive(&self, event: &WatchEvent) {
        match event {
            WatchEvent::Discovered(_) => return,
            WatchEvent::Update(update @ (Update::Applied(object) | Update::Deleted(object))) => {
                let source = self.change(&NamespacedName::of(object), |store| store.update(update));
                if let Some(source) = source.filter(|source| source.version() == object.version()) {
                    self.keep_payload(&source, object);
                }
                return;
            }
            WatchEvent::Update(update) => {
                self.store.write().update(update);
                if !matches!(update, Update::Synced(_)) {
                    return;
                }
            }
            WatchEvent::Up => {
                if self.store.write().failure.take().is_none() {
                    return;
                }
            }
            WatchEvent::Down(cause) => self.store.write().failure = Some(cause.clone()),
        }
        self.listeners.lock().wake_all();
    }

    /// Changes one object in the store, and wakes the reconcilers that its old or its new state concerns. It returns the
    /// new state if some owner copies it.
    fn change(&self, id: &NamespacedName, change: impl FnOnce(&mut Store)) -> Option<Arc<CachedObject>> {
        let mut store = self.store.write();
        let old = store.get(id).cloned();
        change(&mut store);
        let new = store.get(id).cloned();
        if old == new {
            return None;
        }
        let listeners = self.listeners.lock();
        if let Some(old) = old {
            listeners.wake_for(&old, &self.controller_namespace);
        }
        new.filter(|new| listeners.wake_for(new, &self.controller_namespace) > 0)
    }

    /// Keeps the data that came with a watch event for a moment, which spares the writes a read.
    fn keep_payload(&self, source: &CachedObject, object: &Object) {
        let payload = self.payload(source);
        _ = payload.set(object.clone());
        let holder = tokio::spawn(async move {
            tokio::time::sleep(PAYLOAD_LIFETIME).await;
            drop(payload);
        });
        *self.latest_payload.lock() = Some(AbortOnDropHandle::new(holder));
    }
}
