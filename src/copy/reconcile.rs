//! The life of one custom resource: link, plan, act, report, and wait for something to change.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

use super::{
    Copier,
    engine::{
        cleanup,
        plan::{CopyState, Problem, plan},
        status::Summary,
    },
    model::{
        crds::status::CleanupScope,
        owner::{FINALIZER, OwnerKind},
        policy::{Phase, Policy},
    },
    queue::Queue,
    report::Reporter,
    watches::{Unavailable, Watches},
};
use crate::{
    base::object::{Object, ObjectRef},
    k8s::{Error, Reply},
};

/// How long work may go on before the status says so. Shorter work costs one status write.
const STATUS_DELAY: Duration = Duration::from_secs(3);
/// The wait after something has failed that no watch will report as mended.
const RETRY_DELAY: Duration = Duration::from_secs(10);

pub struct Reconciler {
    copier: Arc<Copier>,
    owner_kind: OwnerKind,
    /// The latest that the watch or a reply has shown.
    owner: Object,
    wake: Arc<Notify>,
    watches: Watches,
    queue: Queue,
    reporter: Reporter,
    /// Since when the status has been held back.
    busy_since: Option<Instant>,
    /// When to look again although nothing has changed.
    requeue_at: Option<Instant>,
}

impl Reconciler {
    pub fn new(copier: Arc<Copier>, owner_kind: OwnerKind, owner: Object) -> Self {
        let queue = Queue::new(copier.clone(), owner.uid().into());
        let reporter = Reporter::new(copier.clone(), owner_kind, ObjectRef::of(owner_kind.kind(), &owner));
        Self {
            copier,
            owner_kind,
            owner,
            wake: Arc::default(),
            watches: Watches::default(),
            queue,
            reporter,
            busy_since: None,
            requeue_at: None,
        }
    }

    /// Runs until the custom resource is gone.
    pub async fn run(mut self, mut updates: watch::Receiver<Object>) {
        let (mut stale, mut earliest) = (true, Instant::now());
        loop {
            if stale && Instant::now() >= earliest {
                self.requeue_at = None;
                // Planning takes a tenth of the time at most, however many copies there are.
                let planning = self.reconcile().await.unwrap_or_else(|error| self.failed(&error));
                (stale, earliest) = (false, Instant::now() + planning * 9);
            }
            self.queue.start(&self.watches);

            let requeue_at = if stale { Some(earliest) } else { self.requeue_at };
            tokio::select! {
                changed = updates.changed() => match changed {
                    Ok(()) => self.observe_owner(updates.borrow_and_update().clone()),
                    Err(_) => return,
                },
                done = self.queue.finished() => self.reporter.record_write(done),
                () = self.wake.notified(), if !stale => {}
                () = sleep_until(requeue_at.unwrap_or(earliest)), if requeue_at.is_some() => {}
            }
            stale = true;
        }
    }

    fn observe_owner(&mut self, owner: Object) {
        if owner.version() < self.owner.version() || owner.uid() != self.owner.uid() {
            return;
        }
        if owner.0["metadata"]["generation"] != self.owner.0["metadata"]["generation"] {
            self.queue.forget();
            self.queue.schedule(Vec::new());
        }
        self.owner = owner;
    }

    fn failed(&mut self, error: &Error) -> Duration {
        // After a conflict or a deletion, the watch is about to bring news.
        if !error.is_conflict() && !error.is_not_found() {
            self.reporter.cannot_update(error);
        }
        self.requeue(Instant::now() + RETRY_DELAY);
        Duration::ZERO
    }

    fn requeue(&mut self, at: Instant) {
        self.requeue_at = Some(self.requeue_at.map_or(at, |requeue_at| requeue_at.min(at)));
    }

    /// Returns how long the planning took.
    async fn reconcile(&mut self) -> Result<Duration, Error> {
        let (copier, cleanup_scope) = (self.copier.clone(), CleanupScope::of(&self.owner));
        let watched = match self.policy() {
            // The garbage collector takes a propagation's copies.
            Ok(policy) if policy.phase == Phase::Terminating && (policy.is_propagation() || !self.has_finalizer()) => {
                self.queue.schedule(Vec::new());
                return Ok(Duration::ZERO);
            }
            Ok(policy) => self.watches.follow(&copier, &policy, &cleanup_scope, &self.wake).await.map(|()| policy),
            Err(problem) => Err(Unavailable::Failed(problem)),
        };
        let policy = match watched {
            Ok(policy) => policy,
            Err(unavailable) => {
                self.queue.schedule(Vec::new());
                self.requeue(Instant::now() + RETRY_DELAY);
                return self.report(None, Summary::default(), Some(unavailable)).await.map(|()| Duration::ZERO);
            }
        };

        let began = Instant::now();
        let (plan, cleanup) = self.watches.with_observed(&copier.context.namespace, |observed| {
            let plan = plan(&policy, observed);
            let cleanup = cleanup::assess(&policy, observed, &plan, &cleanup_scope);
            (plan, cleanup)
        });
        let (planning, unavailable) = (began.elapsed(), self.watches.unavailable(&policy));

        if copier.context.dry_run {
            self.reporter.log_planned_writes(&plan.actions);
            return self
                .report(Some(&policy), Summary { copies: plan.copies, problem: None }, unavailable)
                .await
                .map(|()| planning);
        }
        // What clean-up will depend on is stored before the first copy is written.
        if cleanup.finalizer && !self.has_finalizer() && policy.phase == Phase::Active {
            self.set_finalizer(true).await?;
        }
        // A write in flight may yet leave something where the plan saw nothing.
        let next =
            if self.queue.is_idle() { cleanup.cleanup_scope } else { cleanup.cleanup_scope.union(&cleanup_scope) };
        if next != cleanup_scope {
            self.patch_status(json!({"reach": next})).await?;
            self.wake.notify_one();
        }
        if let Some(due) = self.queue.schedule(plan.actions) {
            self.requeue(due);
        }
        if policy.phase == Phase::Terminating && !cleanup.finalizer && unavailable.is_none() && self.queue.is_idle() {
            self.set_finalizer(false).await?;
        } else {
            self.report(Some(&policy), Summary { copies: plan.copies, problem: None }, unavailable).await?;
        }
        Ok(planning)
    }

    fn policy(&self) -> Result<Policy, Problem> {
        let policy = self.owner_kind.policy(&self.owner).map_err(|why| Problem::new("InvalidSpec", why))?;
        if self.owner_kind == OwnerKind::Mirror && !self.copier.config.mirrors.contains(&policy.kind) {
            return Err(Problem::new(
                "KindDisabled",
                format!("bumper's config does not list {} in copies.mirrors", policy.kind.name()),
            ));
        }
        Ok(policy)
    }

    async fn report(
        &mut self,
        policy: Option<&Policy>,
        mut summary: Summary,
        unavailable: Option<Unavailable>,
    ) -> Result<(), Error> {
        let loading = matches!(unavailable, Some(Unavailable::Loading));
        let suspended = policy.is_some_and(|policy| policy.phase == Phase::Suspended);
        self.add_failures(&mut summary);
        summary.problem = match unavailable {
            _ if suspended => Some(Problem::new("Suspended", "spec.suspend is set")),
            Some(Unavailable::Failed(problem)) => Some(problem),
            Some(Unavailable::Loading) => Some(Problem::new("Syncing", "waiting for a list")),
            None => summary.problem,
        };
        self.reporter.count(policy.map(|policy| policy.kind), &summary);

        // A restart or a relist says nothing new, and must not write.
        if loading && self.owner.0["status"]["observedGeneration"] == self.owner.0["metadata"]["generation"] {
            return Ok(());
        }
        let pending = !suspended && summary.copies.iter().any(|entry| entry.state == CopyState::Pending);
        if loading || pending || !self.queue.is_idle() {
            let deadline = *self.busy_since.get_or_insert_with(Instant::now) + STATUS_DELAY;
            if Instant::now() < deadline {
                self.requeue(deadline);
                return Ok(());
            }
        }
        self.busy_since = None;

        self.reporter.announce(&self.owner, &summary);
        let status = summary.status(self.owner_kind, &self.owner, Timestamp::now());
        let stored = &self.owner.0["status"];
        if status.as_object().into_iter().flatten().any(|(field, value)| stored[field] != *value) {
            self.patch_status(status).await?;
        }
        Ok(())
    }

    fn add_failures(&self, summary: &mut Summary) {
        let mut of_copies = BTreeMap::new();
        for ((is_source, id), error) in self.queue.failures() {
            if *is_source {
                summary.problem =
                    Some(Problem::new("WriteFailed", format!("cannot change the finalizers of {id}: {error}")));
            } else {
                of_copies.insert(id, error);
            }
        }
        for entry in summary.copies.iter_mut().filter(|entry| entry.state == CopyState::Pending) {
            if let Some(error) = of_copies.get(&entry.id) {
                entry.state = CopyState::Blocked(Problem::new("WriteFailed", error.to_string()));
            }
        }
    }

    fn has_finalizer(&self) -> bool {
        self.owner.finalizers().any(|finalizer| finalizer == FINALIZER)
    }

    async fn set_finalizer(&mut self, wanted: bool) -> Result<(), Error> {
        let others = self.owner.finalizers().filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Value = others.chain(wanted.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": self.owner.resource_version(), "finalizers": finalizers}});
        let copier = self.copier.clone();
        let _writing = copier.may_write().await.ok_or_else(not_leader)?;
        let reply =
            copier.context.client.patch(&self.owner_kind.kind(), "", self.owner.name(), &patch, Reply::Whole).await?;
        self.observe_owner(reply);
        Ok(())
    }

    async fn patch_status(&mut self, status: Value) -> Result<(), Error> {
        if self.copier.context.dry_run {
            self.reporter.log_planned_status(&status);
            self.owner.0["status"] = status;
            return Ok(());
        }
        let (copier, patch) = (self.copier.clone(), json!({"metadata": {"uid": self.owner.uid()}, "status": status}));
        let _writing = copier.may_write().await.ok_or_else(not_leader)?;
        let reply = copier
            .context
            .client
            .patch_status(&self.owner_kind.kind(), self.owner.namespace(), self.owner.name(), &patch)
            .await?;
        self.observe_owner(reply);
        Ok(())
    }
}

fn not_leader() -> Error {
    Error::Unexpected("this replica no longer leads".into())
}
