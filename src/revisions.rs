//! The revisions loop. It makes the revisions that pins name, and deletes those that nothing names any longer.
//!
//! It is the only part of pinning that reads a source's content, and keeps none of that. It never writes to a source.
//! Without a rule that has `rollout.pin`, it watches nothing and needs no right.
//!
//! | To see | Read |
//! |---|---|
//! | What a revision is, and which ones exist | `revisions/model.rs` |
//! | How one is made | [`Revisions::provide`] below |
//! | When one is deleted | `revisions/collect.rs` |
//! | What is cleared away after a release or a rollback | `revisions/leftovers.rs` |
//! | How a pod comes to read one | `revisions/policy.yaml` |

mod collect;
mod leftovers;
pub mod model;
pub mod policy;

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub use self::leftovers::template_keeper;
use self::model::{Catalog, Revision};
use crate::{
    base::{
        object::{Kind, Name, Object, SourceKind, Update},
        pins::{Pin, Suffix},
        weak_map::WeakMap,
        well_known::REVISION,
    },
    config::Config,
    context::Context,
    k8s::{
        Error, Query,
        limits::WritePermits,
        watch::{Watch, WatchEvent},
    },
};

/// How many revisions are made at once. Each holds its source's content meanwhile, about twice over. One that hangs,
/// as behind a webhook, soon ceases to count, and so holds up no other namespace.
const MADE_AT_ONCE: u16 = 2;

pub struct Revisions {
    context: Context,
    /// The kinds whose pod templates can have pins.
    kinds: BTreeSet<Kind>,
    catalog: Mutex<Catalog>,
    /// A lock for each revision that is being made or deleted, so that many workloads cost one request.
    locks: WeakMap<(Name, Suffix), tokio::sync::Mutex<()>>,
    permits: WritePermits,
    /// Wakes the collector.
    wake: Notify,
    /// Who is told of each revision that has been deleted.
    listener: Mutex<Option<mpsc::UnboundedSender<(Name, Suffix)>>>,
    removals: Mutex<JoinSet<()>>,
}

/// Why a revision neither exists nor can be made.
#[derive(Clone, Copy)]
pub enum Unavailable {
    ContentGone,
    NameTaken,
}

impl Revisions {
    /// Starts the watches at once. The future that it returns deletes unused revisions until `stop`.
    pub fn start(
        context: Context,
        config: &Config,
        kinds: BTreeSet<Kind>,
        stop: CancellationToken,
    ) -> (Arc<Self>, impl Future<Output = ()> + use<>) {
        let (catalog, locks, wake, listener, removals) = Default::default();
        let permits = WritePermits::new(MADE_AT_ONCE);
        let revisions = Arc::new(Self { context, kinds, catalog, locks, permits, wake, listener, removals });
        let (mut watches, shared) = (JoinSet::new(), Arc::new(config.clone()));
        for scope in config.scopes().into_iter().filter(|_| !revisions.kinds.is_empty()) {
            let query = Query::sources(SourceKind::ConfigMap, scope.clone()).labelled(REVISION);
            let health = revisions.context.health.register(&query.kind.resource()).in_namespace(scope.clone());
            let (receiver, config) = (revisions.clone(), shared.clone());
            let on_event = move |event| {
                if let WatchEvent::Update(update) = event {
                    receiver.on_update(&config, scope.as_ref(), &update);
                }
            };
            watches.spawn(Watch::new(&revisions.context.client, query, health, on_event).run());
        }
        let collector = revisions.clone();
        (revisions, async move {
            stop.run_until_cancelled(collector.collect()).await;
            watches.abort_all();
            collector.removals.lock().abort_all();
        })
    }

    /// Returns the channel on which the namespace and the suffix of each deleted revision arrive.
    pub fn deletions(&self) -> mpsc::UnboundedReceiver<(Name, Suffix)> {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.listener.lock() = Some(sender);
        receiver
    }

    /// Makes sure that a revision exists. That takes no request if it is known, and otherwise reads its source.
    pub async fn provide(&self, namespace: &Name, pin: &Pin) -> Result<Result<(), Unavailable>, Error> {
        let _lock = self.lock(namespace, pin.suffix).await;
        if self.catalog.lock().ask_for(namespace, pin) {
            return Ok(Ok(()));
        }
        let _permit = self.permits.acquire(namespace).await;
        let is_empty = *pin == Pin::empty(&pin.source);
        let source =
            if is_empty { Some(Object(serde_json::Value::Null)) } else { self.get(namespace, &pin.source).await? };
        let manifest = source.and_then(|source| Revision::manifest(pin, source));
        let created = match manifest {
            Some(manifest) => self.create(namespace, pin, manifest).await?,
            None => None,
        };
        let found = if created.is_some() { created } else { self.get(namespace, &pin.revision_name()).await? };
        let Some(found) = found else { return Ok(Err(Unavailable::ContentGone)) };
        let Some(revision) = Revision::read(&found).filter(|revision| revision.pin == *pin) else {
            return Ok(Err(Unavailable::NameTaken));
        };
        let mut catalog = self.catalog.lock();
        catalog.put(namespace, revision);
        catalog.ask_for(namespace, pin);
        Ok(Ok(()))
    }

    /// Returns `None` if the name is taken.
    async fn create(&self, namespace: &str, pin: &Pin, manifest: Object) -> Result<Option<Object>, Error> {
        match self.context.client.create(&SourceKind::ConfigMap.kind(), namespace, manifest.0).await {
            Ok(created) => {
                tracing::debug!(namespace, revision = created.name(), "created");
                Ok(Some(created))
            }
            Err(error) if error.is_already_exists() => Ok(None),
            Err(Error::Refused { code, message, named, retry_after }) => {
                let message = format!("the revision {} cannot be created: {message}", pin.revision_name());
                Err(Error::Refused { code, message, named, retry_after })
            }
            Err(error) => Err(error),
        }
    }

    async fn get(&self, namespace: &str, name: &str) -> Result<Option<Object>, Error> {
        match self.context.client.get(&SourceKind::ConfigMap.kind(), namespace, name).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    async fn lock(&self, namespace: &Name, suffix: Suffix) -> tokio::sync::OwnedMutexGuard<()> {
        self.locks.get(&(namespace.clone(), suffix), tokio::sync::Mutex::default).lock_owned().await
    }

    fn on_update(&self, config: &Config, scope: Option<&Name>, update: &Update) {
        if let Update::Listed(object) | Update::Applied(object) = update
            && config.exclusion_of(object.namespace()).is_some()
        {
            return;
        }
        let mut catalog = self.catalog.lock();
        for gone in catalog.update(scope, update) {
            _ = self.listener.lock().as_ref().map(|listener| listener.send(gone));
        }
        self.context.metrics.revisions.set(catalog.len().try_into().unwrap_or(i64::MAX));
        self.wake.notify_one();
    }
}

impl Unavailable {
    /// A source that has changed again is a conflict like any other, after which the bump is decided afresh.
    pub fn into_error(self, pin: &Pin) -> Error {
        let name = pin.revision_name();
        match self {
            Self::ContentGone => {
                let message = format!("the revision {name} does not exist, and its source no longer has that content");
                Error::Refused { code: 409, message, named: false, retry_after: None }
            }
            Self::NameTaken => Error::Unexpected(format!(
                "the ConfigMap {name} is not the revision that its name says, and is in its way; delete that ConfigMap"
            )),
        }
    }
}
