//! Makes the requests for one action of a plan.
//!
//! A copy is created with a POST. It is changed or deleted only with its uid and version as preconditions, so an object
//! that has taken its place in the meantime is never harmed. A copy that cannot be patched is deleted only once a dry
//! run has shown that its replacement would be accepted.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Copier,
    cluster::{Payload, SharedWatch},
    engine::{
        desired::{DesiredCopy, precondition, release_patch},
        plan::Action,
        takeover::{clear_former_marks, note_release},
    },
    model::cached::{CachedObject, NamespacedName, SOURCE_FINALIZER},
};
use crate::{
    base::object::{Name, Object, ObjectRef},
    k8s::{
        Error, Reply,
        limits::{Budget, Ticket},
    },
};

/// An action, together with everything that is needed to run it.
pub struct Task {
    pub action: Action,
    pub owner: ObjectRef,
    /// The watch that covers the object to be written.
    pub watch: Arc<SharedWatch>,
    /// For an [`Action::Put`], the watch that covers the source, and the source's data once it has been read.
    pub source: Option<(Arc<SharedWatch>, Arc<Payload>)>,
    /// How often this write has been made recently.
    pub attempts: usize,
    /// Cancelled when a later plan no longer has the action.
    pub withdrawn: CancellationToken,
    pub replacements: Arc<Replacements>,
}

/// What the tasks of one owner share, so that failing replacements cost it at most one copy.
#[derive(Default)]
pub struct Replacements {
    /// A task holds this from before it deletes a copy until it has tried to create it again.
    turn: tokio::sync::Mutex<()>,
    /// The copy that is [lost](super::engine::lost_copy), if any.
    pub lost: Mutex<Option<NamespacedName>>,
}

/// How a task ended, if it did not fail.
pub enum Outcome {
    /// The action was out of date, or this replica no longer leads.
    NotSent,
    /// The write was made, and did this to a copy.
    Sent(Option<Operation>),
}

/// What a write did to a copy. These are the values of the metric label `operation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Create,
    Update,
    /// An update that made an object a copy. The metric counts it as an update.
    TakeOver,
    Delete,
    Release,
}

impl Operation {
    pub const ALL: [Self; 4] = [Self::Create, Self::Update, Self::Delete, Self::Release];

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update | Self::TakeOver => "update",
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
    /// Runs the action. Each reply goes into the store at once, so that the next plan does not repeat the write.
    pub async fn run(&self, copier: &Copier, retries: Option<&Budget>) -> Result<Outcome, Error> {
        let Some(_admission) = self.withdrawn.run_until_cancelled(self.admission()).await else {
            return Ok(Outcome::NotSent);
        };
        // The source is read before a ticket or a permit is taken, so that a slow source holds up no other write.
        if self.read_source().await? == SourceCheck::Changed {
            return Ok(Outcome::NotSent);
        }
        if !self.action.is_replacement() {
            return self.send(copier, retries, self.write(copier)).await;
        }
        // The dry run comes before the turn, so that a namespace that hangs or refuses holds up no other.
        if matches!(self.send(copier, retries, self.try_replacement()).await?, Outcome::NotSent) {
            return Ok(Outcome::NotSent);
        }
        let Some(_turn) = self.withdrawn.run_until_cancelled(self.replacements.turn.lock()).await else {
            return Ok(Outcome::NotSent);
        };
        if self.replacements.lost.lock().as_ref().is_some_and(|lost| lost != self.action.id()) {
            return Ok(Outcome::NotSent);
        }
        self.send(copier, retries, self.write(copier)).await
    }

    /// Makes the requests within the budget of the action's namespace, and of `retries` if it is given.
    async fn send(
        &self,
        copier: &Copier,
        retries: Option<&Budget>,
        requests: impl Future<Output = Result<Option<Operation>, Error>>,
    ) -> Result<Outcome, Error> {
        let (cluster, namespace) = (&self.watch.cluster, &self.action.id().namespace);
        let budget = if self.action.is_creation() { &cluster.failing_creations } else { &cluster.failing_changes };
        let turn = async {
            let mut tickets = vec![budget.ticket(namespace).await];
            if let Some(retries) = retries {
                tickets.push(retries.ticket(namespace).await);
            }
            Some((tickets, cluster.permits.acquire(namespace).await?))
        };
        let Some(Some((tickets, _permit))) = self.withdrawn.run_until_cancelled(turn).await else {
            return Ok(Outcome::NotSent);
        };
        let Some(_writing) = copier.may_write().await else { return Ok(Outcome::NotSent) };

        let result = requests.await;
        // An occasional conflict only means that the store was behind.
        if result.as_ref().is_err_and(|error| !error.is_conflict() || retries.is_some()) {
            for ticket in tickets {
                ticket.forfeit();
            }
        }
        result.map(Outcome::Sent)
    }

    /// Lets only a few of the writes that one namespace's propagations ask for proceed at a time. That bounds the data
    /// that they have read, and the line that a Mirror's write to the same namespace has to join.
    async fn admission(&self) -> Option<Ticket> {
        if self.owner.namespace.is_empty() {
            return None;
        }
        let sort = if self.action.is_creation() { "creations" } else { "changes" };
        Some(self.watch.cluster.propagating.ticket(&Name::from(format!("{sort}/{}", self.owner.namespace))).await)
    }

    async fn write(&self, copier: &Copier) -> Result<Option<Operation>, Error> {
        let done = match &self.action {
            Action::Put(desired, existing) => self.put(desired, existing.as_deref()).await,
            Action::Delete(copy) => self.delete(copy).await.map(|()| Some(Operation::Delete)),
            Action::Release(copy) => {
                let whole = self.unabridged(copy).await?;
                let mut patch = release_patch(&whole, true);
                note_release(&mut patch, &whole);
                self.patch(copy, &patch).await.map(|()| Some(Operation::Release))
            }
            Action::Detach(copy) => {
                let patch = release_patch(&*self.unabridged(copy).await?, false);
                self.patch(copy, &patch).await.map(|()| Some(Operation::Release))
            }
            Action::Redact(copy, annotations) => {
                let mut metadata = precondition(copy);
                metadata["annotations"] = annotations.iter().map(|key| (key, Value::Null)).collect();
                self.patch(copy, &json!({"metadata": metadata})).await.map(|()| Some(Operation::Update))
            }
            Action::SetFinalizer(source, desired) => {
                let ours = format!("{SOURCE_FINALIZER}{}", self.owner.uid);
                let whole = self.unabridged(source).await?;
                let others = whole.finalizers.iter().filter(|finalizer| **finalizer != ours);
                let mut metadata = precondition(source);
                metadata["finalizers"] = others.chain(desired.then_some(&ours)).cloned().collect();
                self.patch(source, &json!({"metadata": metadata})).await.map(|()| None)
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
            Ok(source) => watch.put(CachedObject::new(source)),
            Err(error) if error.is_not_found() => watch.forget(planned),
            Err(error) => return Err(error),
        }
        Ok(SourceCheck::Changed)
    }

    /// Returns the object with all its finalizers and owner references, which a patch of those lists must preserve.
    async fn unabridged(&self, object: &Arc<CachedObject>) -> Result<Arc<CachedObject>, Error> {
        if !object.is_abridged {
            return Ok(object.clone());
        }
        let read = self.watch.cluster.client.get(&self.watch.query.kind, &object.id.namespace, &object.id.name).await?;
        // The preconditions stay those of the plan.
        let (uid, resource_version) = (object.uid.clone(), object.resource_version.clone());
        Ok(Arc::new(CachedObject { uid, resource_version, ..CachedObject::new(&read) }))
    }

    fn source_data(&self) -> Option<&Object> {
        self.source.as_ref().and_then(|(_, payload)| payload.get())
    }

    async fn put(&self, desired: &DesiredCopy, existing: Option<&CachedObject>) -> Result<Option<Operation>, Error> {
        let Some(source) = self.source_data() else { return Ok(None) };
        let taken = existing.filter(|object| object.mark_of(&self.owner.uid).is_none());
        let patch = || {
            let mut patch = desired.body(source, existing);
            if let Some(object) = taken {
                clear_former_marks(&mut patch, &self.owner.uid, object);
            }
            patch
        };
        let stored = match existing {
            // The watch will show what was stored, so the data is read back only if an earlier write did not stick.
            Some(copy) if !desired.must_replace(copy) && self.attempts == 0 => {
                let reply = self.send_patch(copy, &patch(), Reply::Metadata).await?;
                reply.map(|metadata| desired.as_written(metadata, copy))
            }
            Some(copy) if !desired.must_replace(copy) => self.send_patch(copy, &patch(), Reply::Whole).await?,
            Some(copy) => Some(self.replace(copy, &desired.replacement(source, copy)).await?),
            None => Some(self.create(&desired.body(source, None)).await?),
        };
        let Some(stored) = stored else { return Ok(None) };
        let is_as_sent = desired.is_met_by(&stored);
        self.watch.put(stored);
        if !is_as_sent {
            return Err(Error::Unexpected("the copy was stored with changes; look for a mutating webhook".into()));
        }
        Ok(Some(match existing {
            Some(_) if taken.is_some() => Operation::TakeOver,
            Some(_) => Operation::Update,
            None => Operation::Create,
        }))
    }

    async fn create(&self, body: &Value) -> Result<CachedObject, Error> {
        let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
        Ok(CachedObject::new(&client.create(kind, &self.action.id().namespace, body).await?))
    }

    /// Creates the new copy as a dry run. A refusal does not count if the old copy is its only cause.
    async fn try_replacement(&self) -> Result<Option<Operation>, Error> {
        let (Action::Put(desired, Some(copy)), Some(source)) = (&self.action, self.source_data()) else {
            return Ok(None);
        };
        let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
        match client.create_dry_run(kind, &desired.id.namespace, &desired.replacement(source, copy)).await {
            Err(mut error) if !error.is_already_exists() && !error.is_quota_just_full() => {
                if let Error::Refused { message, .. } = &mut error {
                    message.push_str("; the copy is kept, as this was a dry run of its replacement");
                }
                Err(error)
            }
            _ => Ok(None),
        }
    }

    async fn replace(&self, copy: &CachedObject, body: &Value) -> Result<CachedObject, Error> {
        let deleted = self.delete(copy).await;
        // After a timeout or an error of the server, the copy may be gone all the same.
        if let Err(refusal @ Error::Refused { code: ..500, .. }) = deleted {
            return Err(refusal);
        }
        let created = self.create(body).await;
        let is_lost = created.as_ref().is_err_and(|error| !error.is_already_exists());
        *self.replacements.lost.lock() = is_lost.then(|| copy.id.clone());
        created.map_err(|error| deleted.err().unwrap_or(error))
    }

    /// Patches the object and caches its new state.
    async fn patch(&self, object: &CachedObject, patch: &Value) -> Result<(), Error> {
        if let Some(stored) = self.send_patch(object, patch, Reply::Whole).await? {
            self.watch.put(stored);
        }
        Ok(())
    }

    /// Patches the object and returns its new state, or `None` if it no longer exists.
    async fn send_patch(
        &self,
        object: &CachedObject,
        patch: &Value,
        reply: Reply,
    ) -> Result<Option<CachedObject>, Error> {
        let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
        match client.patch(kind, &object.id.namespace, &object.id.name, patch, reply).await {
            // Removing the last finalizer of a terminating object deletes it, although the reply still shows it.
            Ok(reply) if !reply.is_deleting() || patch["metadata"]["finalizers"] != json!([]) => {
                return Ok(Some(CachedObject::new(&reply)));
            }
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.watch.forget(object),
        }
        Ok(None)
    }

    async fn delete(&self, copy: &CachedObject) -> Result<(), Error> {
        let (client, kind) = (&self.watch.cluster.client, &self.watch.query.kind);
        match client.delete(kind, &copy.id.namespace, &copy.id.name, &copy.uid, &copy.resource_version).await {
            Ok(reply) if reply.is_deleting() => self.watch.put(CachedObject::new(&reply)),
            Err(error) if !error.is_not_found() => return Err(error),
            _ => self.watch.forget(copy),
        }
        Ok(())
    }
}
