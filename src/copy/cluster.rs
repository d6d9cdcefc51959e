//! A cluster that copies come from or go to, and the watches on it that all reconcilers share.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::{Mutex, RecursiveRwLock};
use tokio::sync::{Notify, OnceCell};
use tokio_util::task::AbortOnDropHandle;

use super::{
    engine::store::Store,
    model::{
        cached::{CachedObject, NamespacedName},
        scope::{ALL, Scope},
    },
};
use crate::{
    base::{
        object::{Name, Object, Update, Version},
        weak_map::WeakMap,
    },
    context::Context,
    k8s::{
        ApiClient, Query,
        health::Health,
        limits::WritePermits,
        watch::{Watch, WatchEvent},
    },
};

pub struct Cluster {
    pub client: ApiClient,
    /// Each cluster has its own permits, so that writes to a dead cluster do not delay those to another.
    pub permits: WritePermits,
    is_remote: bool,
    health: Health,
    watches: WeakMap<Query, SharedWatch>,
}

/// A running watch and its store. The watch stops when the last reconciler that uses it drops it.
pub struct SharedWatch {
    pub cluster: Arc<Cluster>,
    pub query: Query,
    contents: Arc<Contents>,
    payloads: WeakMap<(NamespacedName, Version), Payload>,
    _watch: AbortOnDropHandle<()>,
}

/// A source with its data, which the store does not keep. It is read once for all the writes that need it, and dropped
/// after them.
pub type Payload = OnceCell<Object>;

/// The part of a [`SharedWatch`] that its task writes to.
#[derive(Default)]
struct Contents {
    store: RecursiveRwLock<Store>,
    /// The reconcilers to wake, by the namespace whose changes concern them.
    listeners: Mutex<BTreeMap<Name, Vec<Weak<Notify>>>>,
}

impl Cluster {
    pub fn new(context: &Context, remote: Option<ApiClient>) -> Self {
        Self {
            is_remote: remote.is_some(),
            client: remote.unwrap_or_else(|| context.client.clone()),
            permits: WritePermits::new(context.concurrency),
            health: context.health.clone(),
            watches: WeakMap::default(),
        }
    }

    /// Returns the watch for a query, and starts it if none is running. A change in a namespace of `interest` will
    /// notify `wake`.
    pub fn watch(self: &Arc<Self>, query: &Query, interest: &Scope, wake: &Arc<Notify>) -> Arc<SharedWatch> {
        let watch = self.watches.get(query, || self.start(query));
        let (mut listeners, wake) = (watch.contents.listeners.lock(), Arc::downgrade(wake));
        for namespace in interest.iter() {
            let known = listeners.entry(namespace.clone()).or_default();
            if !known.iter().any(|other| other.ptr_eq(&wake)) {
                known.push(wake.clone());
                listeners.retain(|_, known| {
                    known.retain(|listener| listener.strong_count() > 0);
                    !known.is_empty()
                });
            }
        }
        drop(listeners);
        watch
    }

    fn start(self: &Arc<Self>, query: &Query) -> SharedWatch {
        let contents = Arc::<Contents>::default();
        let resource = format!("{}{}", if self.is_remote { "remote:" } else { "" }, query.kind.resource());
        let (watch_health, sink) = (self.health.register(&resource).optional(), contents.clone());
        let watch = Watch::new(&self.client, query.clone(), watch_health, move |event| sink.receive(&event));
        let watch = AbortOnDropHandle::new(tokio::spawn(watch.run()));
        SharedWatch {
            cluster: self.clone(),
            query: query.clone(),
            contents,
            payloads: WeakMap::default(),
            _watch: watch,
        }
    }
}

impl SharedWatch {
    pub fn store(&self) -> &RecursiveRwLock<Store> {
        &self.contents.store
    }

    pub fn payload(&self, source: &CachedObject) -> Arc<Payload> {
        self.payloads.get(&(source.id.clone(), source.version()), Payload::new)
    }
}

impl Contents {
    /// Updates the store, and wakes the reconcilers that the change concerns. A change to the watch as a whole concerns
    /// all of them.
    fn receive(&self, event: &WatchEvent) {
        let mut store = self.store.write();
        let namespace = match event {
            WatchEvent::Discovered(_) => return,
            WatchEvent::Update(update) => {
                store.update(update);
                match update {
                    Update::Listing | Update::Listed(_) | Update::Failed => return,
                    Update::Applied(object) | Update::Deleted(object) => Some(object.namespace()),
                    Update::Synced(_) => None,
                }
            }
            WatchEvent::Up if store.failure.take().is_none() => return,
            WatchEvent::Up => None,
            WatchEvent::Down(cause) => {
                store.failure = Some(cause.clone());
                None
            }
        };
        let listeners = self.listeners.lock();
        let concerned: Vec<_> = match namespace {
            Some(namespace) => [namespace, ALL].into_iter().filter_map(|scope| listeners.get(scope)).collect(),
            None => listeners.values().collect(),
        };
        concerned.into_iter().flatten().filter_map(Weak::upgrade).for_each(|wake| wake.notify_one());
    }
}
