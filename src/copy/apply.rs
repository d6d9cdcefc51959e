//! Makes the requests for one action of a plan.
//!
//! A copy is created with a POST. It is changed or deleted only with its uid and version as preconditions, so an object
//! that has taken its place in the meantime is never harmed.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Copier,
    cluster::{Payload, SharedWatch},
    engine::{
        desired::{DesiredCopy, precondition, release_patch},
        plan::Action,
    },
    model::cached::{CachedObject, SOURCE_FINALIZER},
};
use crate::{
    base::object::Name,
    k8s::{Error, Reply},
};

/// An action, together with everything that is needed to run it.
pub struct Task {
    pub action: Action,
    /// The uid of the owner.
    pub owner: Name,
    /// The watch that covers the object to be written.
    pub watch: Arc<SharedWatch>,
    /// For an [`Action::Put`], the watch that covers the source, and the source's data once it has been read.
    pub source: Option<(Arc<SharedWatch>, Arc<Payload>)>,
}

/// What a write did to a copy. These are the values of the metric label `operation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Release,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Release];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Release => "release",
        }
    }
}

/// How a source that has just been read compares with the one that the plan saw.
#[derive(PartialEq)]
enum SourceCheck {
    AsPlanned,
    Changed,
}

impl Task {
    /// Runs the action, and returns what it did to a copy, if anything. Each reply goes into the store at once, so that
    /// the next plan does not repeat the write.
    pub async fn run(&self, copier: &Copier) -> Result<Option<Operation>, Error> {
        // The source is read before a permit is taken, so that a slow source does not hold up other writes to the
        // destination.
        if self.read_source().await? == SourceCheck::Changed {
            return Ok(None);
        }
        let _permit = self.watch.cluster.permits.acquire(&self.action.id().namespace).await;
        let Some(_writing) = copier.may_write().await else { return Ok(None) };

        let done = match &self.action {
            Action::Put(desired, existing) => self.put(desired, existing.as_deref()).await,
            Action::Delete(copy) => self.delete(copy).await.map(|()| Some(Operation::Delete)),
            Action::Release(copy) => {
                self.patch(copy, &release_patch(copy, true)).await.map(|_| Some(Operation::Release))
            }
            Action::Detach(copy) => {
                self.patch(copy, &release_patch(copy, false)).await.map(|_| Some(Operation::Release))
            }
            Action::SetFinalizer(source, desired) => {
                let ours = format!("{SOURCE_FINALIZER}{}", self.owner);
                let others = source.finalizers.iter().filter(|finalizer| **finalizer != ours);
                let mut metadata = precondition(source);
                metadata["finalizers"] = others.chain(desired.then_some(&ours)).cloned().collect();
                self.patch(source, &json!({"metadata": metadata})).await.map(|_| None)
            }
        }?;
        if let Some(operation) = done {
            copier
                .context
                .metrics
                .copy_writes
                .with_label_values(&[&self.watch.query.kind.name, operation.name()])
                .inc();
        }
        Ok(done)
    }

    /// Reads the source's data, if the action needs it. A source that has changed since the plan may no longer consent
    /// to the copy, so the store is updated and the next plan decides again.
    async fn read_source(&self) -> Result<SourceCheck, Error> {
        let (Action::Put(desired, _), Some((watch, payload))) = (&self.action, &self.source) else {
            return Ok(SourceCheck::AsPlanned);
        };
        let planned = &desired.content.source;
        let read = || watch.cluster.client.get(&watch.query.kind, &planned.id.namespace, &planned.id.name);
        match payload.get_or_try_init(read).await {
            Ok(source) if source.resource_version() == &*planned.resource_version => return Ok(SourceCheck::AsPlanned),
            Ok(source) => _ = watch.store().write().put(CachedObject::new(source)),
            Err(error) if error.is_not_found() => {
                watch.store().write().remove_if(&planned.id, |cached| cached.uid == planned.uid);
            }
            Err(error) => return Err(error),
        }
        Ok(SourceCheck::Changed)
    }

    async fn put(&self, desired: &DesiredCopy, existing: Option<&CachedObject>) -> Result<Option<Operation>, Error> {
        let Some(source) = self.source.as_ref().and_then(|(_, payload)| payload.get()) else { return Ok(None) };
        let stored = match existing {
            Some(copy) if !desired.must_replace(copy) => self.patch(copy, &desired.body(source, existing)).await?,
            _ => {
                if let Some(copy) = existing {
                    self.delete(copy).await?;
                }
                let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
                let created = client.create(kind, &desired.id.namespace, &desired.body(source, None)).await?;
                Some(self.watch.store().write().put(CachedObject::new(&created)))
            }
        };
        match stored {
            Some(stored) if !desired.is_met_by(&stored) => {
                Err(Error::Unexpected("the copy was stored with changes; look for a mutating webhook".into()))
            }
            stored => Ok(stored.map(|_| if existing.is_some() { Operation::Update } else { Operation::Create })),
        }
    }

    /// Patches the object and returns its new state, or `None` if it no longer exists.
    async fn patch(&self, object: &CachedObject, patch: &Value) -> Result<Option<Arc<CachedObject>>, Error> {
        let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
        match client.patch(kind, &object.id.namespace, &object.id.name, patch, Reply::Whole).await {
            // Removing the last finalizer of a terminating object deletes it, although the reply still shows it.
            Ok(reply) if !reply.is_deleting() || patch["metadata"]["finalizers"] != json!([]) => {
                return Ok(Some(self.watch.store().write().put(CachedObject::new(&reply))));
            }
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.forget(object),
        }
        Ok(None)
    }

    async fn delete(&self, copy: &CachedObject) -> Result<(), Error> {
        let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
        match client.delete(kind, &copy.id.namespace, &copy.id.name, &copy.uid, &copy.resource_version).await {
            Ok(reply) if reply.is_deleting() => _ = self.watch.store().write().put(CachedObject::new(&reply)),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.forget(copy),
        }
        Ok(())
    }

    fn forget(&self, object: &CachedObject) {
        self.watch.store().write().remove_if(&object.id, |cached| cached.uid == object.uid);
    }
}
