//! Reconciles one owner: it starts the watches, plans, queues the writes, reports, and waits for something to change.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tracing::Instrument;

use super::{
    Copier, WatchedOwner,
    engine::{
        cleanup,
        links::links,
        lost_copy,
        observed::Observed,
        plan::{CopyState, Plan, Problem, plan},
        quota::{MAX_COPIES, MAX_PROPAGATIONS, Quota},
        status::Summary,
    },
    listener::Wake,
    model::{
        crds::status::CleanupScope,
        owner::{FINALIZER, OwnerKind, Seniority},
        policy::{Phase, Policy},
    },
    queue::Queue,
    report::Reporter,
    watches::{Unavailable, Watches},
};
use crate::{
    base::object::{Name, Object, ObjectRef},
    copy::model::reasons,
    k8s::{Error, Reply},
};

/// How long writes may be in progress before the status says so. Work that ends sooner costs only one status write.
const STATUS_DELAY: Duration = Duration::from_secs(3);
/// How long to wait after a failure whose end no watch would report.
const RETRY_DELAY: Duration = Duration::from_secs(10);
/// While writes are under way, their results lead to a new plan only this often.
const BUSY_DELAY: Duration = Duration::from_millis(250);

/// The quota that the propagations of one namespace share.
pub type SharedQuota = Mutex<Quota<Arc<Wake>>>;

pub struct Reconciler {
    copier: Arc<Copier>,
    owner_kind: OwnerKind,
    /// The latest version of the owner that the watch or a reply has shown.
    owner: Object,
    /// The value of [`WatchedOwner::lists`] in the latest update.
    lists: u64,
    /// The value of [`WatchedOwner::is_orphaning`] in the latest update.
    is_orphaning: bool,
    seniority: Seniority,
    quota: Arc<SharedQuota>,
    wake: Arc<Wake>,
    watches: Watches,
    queue: Queue,
    reporter: Reporter,
    /// When the status began to be held back because of writes in progress.
    busy_since: Option<Instant>,
    /// When to reconcile again even if nothing has changed.
    requeue_at: Option<Instant>,
}

impl Reconciler {
    pub fn new(copier: Arc<Copier>, owner_kind: OwnerKind, watched: WatchedOwner) -> Self {
        let WatchedOwner { object: owner, lists, is_orphaning, .. } = watched;
        let owner_ref = ObjectRef::of(owner_kind.kind(), &owner);
        let queue = Queue::new(copier.clone(), owner_ref.clone(), lost_copy::stored(&owner));
        let reporter = Reporter::new(copier.clone(), owner_kind, owner_ref);
        let seniority = Seniority::of(&owner);
        let quota = copier.quotas.get(&seniority.namespace, SharedQuota::default);
        Self {
            seniority,
            quota,
            copier,
            owner_kind,
            owner,
            lists,
            is_orphaning,
            wake: Arc::default(),
            watches: Watches::default(),
            queue,
            reporter,
            busy_since: None,
            requeue_at: None,
        }
    }

    /// Reconciles the owner after every change, until the owner is gone.
    pub async fn run(mut self, mut updates: watch::Receiver<WatchedOwner>) {
        let owner = ObjectRef::of(self.owner_kind.kind(), &self.owner);
        let (mut stale, mut earliest) = (true, Instant::now());
        loop {
            if stale && Instant::now() >= earliest {
                self.requeue_at = None;
                let span = tracing::debug_span!("reconcile", %owner);
                let planning = self.reconcile().instrument(span).await.unwrap_or_else(|error| {
                    self.retry_later(&error);
                    Duration::ZERO
                });
                // Waiting nine times as long as the planning took keeps it to a tenth of the time, however many copies
                // there are.
                (stale, earliest) = (false, Instant::now() + planning * 9);
            }
            // An outdated spec would delete the copies that the present one asks for.
            let may_write = !updates.has_changed().unwrap_or(true) && !updates.borrow().is_watch_down;
            let room_at = if may_write { self.queue.start(&self.watches) } else { None };

            let requeue_at = if stale { Some(earliest) } else { self.requeue_at };
            tokio::select! {
                changed = updates.changed() => match changed {
                    Ok(()) => stale |= self.observe_update(&updates.borrow_and_update()),
                    Err(_) => return,
                },
                done = self.queue.finished() => {
                    self.reporter.record_write(done);
                    self.requeue_after_writes();
                }
                () = self.wake.observed.notified(), if !stale => self.requeue_after_writes(),
                () = self.wake.desired.notified(), if !stale => stale = true,
                () = sleep_until(requeue_at.unwrap_or(earliest)), if requeue_at.is_some() => stale = true,
                () = sleep_until(room_at.unwrap_or(earliest)), if room_at.is_some() => {}
            }
        }
    }

    /// Only reports that the propagation is one too many for its namespace.
    pub async fn refuse(mut self, updates: watch::Receiver<WatchedOwner>) {
        let message = format!("this namespace has more than {MAX_PROPAGATIONS} propagations; delete some");
        while updates.has_changed().is_ok() {
            let Err(error) = self.report_limit(message.clone()).await else { return };
            self.retry_later(&error);
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    async fn report_limit(&mut self, message: String) -> Result<(), Error> {
        self.queue.schedule(Vec::new());
        self.report(None, Summary::default(), Some(Unavailable::Failed(Problem::new(reasons::LIMIT_EXCEEDED, message))))
            .await
    }

    fn requeue_after_writes(&mut self) {
        self.requeue(Instant::now() + if self.queue.is_idle() { Duration::ZERO } else { BUSY_DELAY });
    }

    /// Takes in a version from the watch, and returns whether it is news, as opposed to the echo of our own write.
    fn observe_update(&mut self, watched: &WatchedOwner) -> bool {
        let owner = &watched.object;
        self.is_orphaning = watched.is_orphaning;
        if std::mem::replace(&mut self.lists, watched.lists) != watched.lists {
            self.replace_owner(owner.clone());
            return true;
        }
        let is_news = owner.version() != self.owner.version();
        if is_news {
            self.observe_owner(owner.clone());
        }
        is_news
    }

    /// Asks the namespace's quota for a propagation's copies. Counting them is much cheaper than planning them.
    fn exceeds_quota(&self, policy: &Policy) -> bool {
        let copies = self.watches.with_observed(&self.copier.context.namespace, |observed| {
            observed.sources.is_current().then(|| observed.selected_sources(policy).take(MAX_COPIES + 1).count())
        });
        let mut quota = self.quota.lock();
        if let Some(copies) = copies {
            wake_all(&quota.ask(&self.seniority, copies, &self.wake));
        }
        quota.refuses(&self.seniority)
    }

    fn leave_quota(&self) {
        wake_all(&self.quota.lock().withdraw(&self.seniority));
    }

    fn observe_owner(&mut self, owner: Object) {
        if owner.version() >= self.owner.version() && owner.uid() == self.owner.uid() {
            self.replace_owner(owner);
        }
    }

    /// Takes in the reply to a write. A deletion is learnt only from the watch, which shows every version: by the time of
    /// a reply, the garbage collector may have removed the finalizer that asks to orphan the copies.
    fn observe_reply(&mut self, mut reply: Object) {
        if reply.is_deleting() && !self.owner.is_deleting() {
            self.owner.0["status"] = reply.0["status"].take();
        } else {
            self.observe_owner(reply);
        }
    }

    fn replace_owner(&mut self, owner: Object) {
        if owner.0["metadata"]["generation"] != self.owner.0["metadata"]["generation"] {
            self.queue.forget();
            self.queue.schedule(Vec::new());
        }
        // A reply can bring such a change too, and the watch's echo of that reply starts no plan.
        let has_changed = |field: &str| owner.0["metadata"][field] != self.owner.0["metadata"][field];
        if has_changed("generation") || has_changed("finalizers") {
            self.wake.desired.notify_one();
        }
        self.owner = super::trimmed(owner);
    }

    fn retry_later(&mut self, error: &Error) {
        // A conflict or a deletion is not worth a warning, because the watch is about to deliver the change.
        if !error.is_conflict() && !error.is_not_found() {
            self.reporter.cannot_update(error);
        }
        self.requeue(Instant::now() + RETRY_DELAY);
    }

    fn requeue(&mut self, at: Instant) {
        self.requeue_at = Some(self.requeue_at.map_or(at, |requeue_at| requeue_at.min(at)));
    }

    /// Plans once, queues the writes and updates the status. It returns how long the planning took.
    async fn reconcile(&mut self) -> Result<Duration, Error> {
        if let Err(error) = self.store_orphaning().await {
            self.retry_later(&error);
        }
        let (copier, stored_scope) = (self.copier.clone(), CleanupScope::of(&self.owner));
        let policy = self.policy().map(Arc::new);
        match &policy {
            Ok(policy) if policy.is_local() => {}
            Ok(_) => self.retract_links(),
            Err(_) => self.keep_links(),
        }
        let watched = match policy {
            // There is nothing to clean up. The garbage collector deletes a propagation's copies, and a Mirror without
            // our finalizer has none.
            Ok(policy) if policy.phase == Phase::Terminating && (policy.is_propagation() || !self.has_finalizer()) => {
                self.queue.schedule(Vec::new());
                self.leave_quota();
                self.retract_links();
                return Ok(Duration::ZERO);
            }
            Ok(policy) => self.watches.follow(&copier, &policy, &stored_scope, &self.wake).await.map(|()| policy),
            Err(problem) => Err(Unavailable::Failed(problem)),
        };
        let policy = match watched {
            Ok(policy) => policy,
            Err(unavailable) => {
                self.queue.schedule(Vec::new());
                self.leave_quota();
                self.requeue(Instant::now() + RETRY_DELAY);
                self.report(None, Summary::default(), Some(unavailable)).await?;
                return Ok(Duration::ZERO);
            }
        };

        let began = Instant::now();
        if policy.is_propagation() && self.exceeds_quota(&policy) {
            let counting = began.elapsed();
            self.keep_links();
            let message = format!(
                "the propagations in this namespace ask for more than {MAX_COPIES} copies; delete or narrow some"
            );
            self.report_limit(message).await?;
            return Ok(counting);
        }
        let (plan, cleanup) = self.watches.with_observed(&copier.context.namespace, |observed| {
            let mut plan = plan(&policy, observed);
            self.watches.follow_obstacles(&policy, &plan.obstacles);
            self.tell_links(&policy, observed, &plan);
            let cleanup = cleanup::assess(&policy, observed, &plan, &stored_scope);
            self.queue.hold_back_replacements(&mut plan, observed);
            (plan, cleanup)
        });
        let (planning, unavailable) = (began.elapsed(), self.watches.unavailable(&policy));
        let summary =
            Summary { copies: plan.copies, source_problems: plan.source_problems, problem: None, hint: plan.hint };

        if copier.context.dry_run {
            self.reporter.log_planned_writes(&plan.actions);
            self.report(Some(&policy), summary, unavailable).await?;
            return Ok(planning);
        }
        // The finalizer and the cleanup scope are stored before the first copy is written, so that a crash cannot
        // orphan a copy.
        if cleanup.needs_finalizer && !self.has_finalizer() && policy.phase == Phase::Active {
            self.set_finalizer(true).await?;
        }
        // A write in flight may still create something where the plan saw nothing, so the scope shrinks only while the
        // queue is idle.
        let next_scope = if self.queue.is_idle() { cleanup.scope } else { cleanup.scope.union(&stored_scope) };
        if next_scope != stored_scope {
            self.patch_status(json!({"reach": next_scope})).await?;
            self.wake.desired.notify_one();
        }
        if let Some(due) = self.queue.schedule(plan.actions) {
            self.requeue(due);
        }
        let is_cleaned_up = !cleanup.needs_finalizer && unavailable.is_none() && self.queue.is_idle();
        if policy.phase == Phase::Terminating && is_cleaned_up {
            self.set_finalizer(false).await?;
        } else {
            self.report(Some(&policy), summary, unavailable).await?;
        }
        Ok(planning)
    }

    /// Tells the bumping loop what the copies are. That must come before they are written.
    fn tell_links(&self, policy: &Policy, observed: &Observed<'_>, plan: &Plan) {
        let news = &self.copier.news;
        if !policy.is_local() || !news.lock().is_wanted() {
            return;
        }
        let earlier = news.lock().links_of(self.owner.uid());
        let Some(links) = links(policy, observed, &plan.copies, &earlier) else { return };
        news.lock().tell(policy, links);
        if policy.is_propagation() {
            news.lock().note_propagation_planned();
        }
        self.keep_links();
    }

    fn retract_links(&self) {
        self.copier.news.lock().retract(self.owner.uid());
        self.keep_links();
    }

    /// Says that the links that were last told are all that this owner has to tell.
    fn keep_links(&self) {
        let mut news = self.copier.news.lock();
        if news.is_wanted() && !news.is_complete() {
            news.stop_awaiting(self.owner.uid());
            self.copier.wake.notify_one();
        }
    }

    fn policy(&self) -> Result<Policy, Problem> {
        let mut policy = self.owner_kind.policy(&self.owner).map_err(|why| Problem::new(reasons::INVALID_SPEC, why))?;
        policy.retain |= self.is_orphaning;
        if self.owner_kind == OwnerKind::Mirror && !self.copier.config.mirrors.contains(&policy.kind) {
            return Err(Problem::new(
                reasons::KIND_DISABLED,
                format!("bumper's config does not list {} in copies.mirrors", policy.kind.name()),
            ));
        }
        Ok(policy)
    }

    /// Updates the metrics, and writes the Events and the status unless they are being held back.
    async fn report(
        &mut self,
        policy: Option<&Policy>,
        mut summary: Summary,
        unavailable: Option<Unavailable>,
    ) -> Result<(), Error> {
        let loading = matches!(unavailable, Some(Unavailable::Loading));
        let suspended = policy.is_some_and(|policy| policy.phase == Phase::Suspended);
        if let Some(error) = self.queue.add_failures(policy, &mut summary) {
            self.reporter.cannot_update(&error);
        }
        summary.problem = match unavailable {
            _ if suspended => Some(Problem::new(reasons::SUSPENDED, "spec.suspend is set")),
            Some(Unavailable::Failed(problem)) => Some(problem),
            Some(Unavailable::Loading) => {
                Some(Problem::new(reasons::SYNCING, "waiting for the API server to list the objects"))
            }
            None => summary.problem,
        };
        self.reporter.count(policy.map(|policy| policy.kind), &summary);

        // Waiting for a list after a restart or a relist says nothing new about this generation, so the status is left
        // as it is.
        if loading && self.owner.0["status"]["observedGeneration"] == self.owner.0["metadata"]["generation"] {
            return Ok(());
        }
        let pending = !suspended && summary.copies.iter().any(|copy| copy.state == CopyState::Pending);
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
        let has_changed = status.as_object().into_iter().flatten().any(|(field, value)| stored[field] != *value);
        if has_changed {
            self.patch_status(status).await?;
        }
        Ok(())
    }

    fn has_finalizer(&self) -> bool {
        self.owner.finalizers().any(|finalizer| finalizer == FINALIZER)
    }

    async fn set_finalizer(&mut self, wanted: bool) -> Result<(), Error> {
        let others = self.owner.finalizers().filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Value = others.chain(wanted.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": self.owner.resource_version(), "finalizers": finalizers}});
        self.patch_mirror(&patch).await
    }

    /// Stores a request to orphan the copies as the Mirror's deletion policy, so that the next leader knows of it too.
    async fn store_orphaning(&mut self) -> Result<(), Error> {
        let is_stored = self.owner.0["spec"]["deletionPolicy"] == "Retain";
        if !self.is_orphaning || is_stored || !self.has_finalizer() || self.copier.context.dry_run {
            return Ok(());
        }
        self.patch_mirror(&json!({"metadata": {"uid": self.owner.uid()}, "spec": {"deletionPolicy": "Retain"}})).await
    }

    async fn patch_mirror(&mut self, patch: &Value) -> Result<(), Error> {
        let (client, kind) = (&self.copier.context.client, self.owner_kind.kind());
        let reply = self.write_owner(client.patch(&kind, "", self.owner.name(), patch, Reply::Whole)).await?;
        self.observe_reply(reply);
        Ok(())
    }

    async fn patch_status(&mut self, status: Value) -> Result<(), Error> {
        if self.copier.context.dry_run {
            self.reporter.log_planned_status(&status);
            self.owner.0["status"] = status;
            return Ok(());
        }
        let patch = json!({"metadata": {"uid": self.owner.uid()}, "status": status});
        let (client, kind) = (&self.copier.context.client, self.owner_kind.kind());
        let reply =
            self.write_owner(client.patch_status(&kind, self.owner.namespace(), self.owner.name(), &patch)).await?;
        self.observe_reply(reply);
        Ok(())
    }

    /// Sends a write to the owner itself, within the same limits as the writes to copies.
    async fn write_owner(&self, request: impl Future<Output = Result<Object, Error>>) -> Result<Object, Error> {
        // Each Mirror, and the propagations of each namespace, take a turn of their own. So a status can still say that
        // the copies in its namespace hang.
        let turn = Name::from(match self.owner.namespace() {
            "" => format!("mirror/{}", self.owner.name()),
            namespace => format!("propagations/{namespace}"),
        });
        let ticket = self.copier.local.failing_changes.ticket(&turn).await;
        let _permit = self.copier.local.permits.acquire(&turn).await.ok_or_else(not_leader)?;
        let _writing = self.copier.may_write().await.ok_or_else(not_leader)?;
        let reply = request.await;
        if reply.as_ref().is_err_and(|error| !error.is_conflict() && !error.is_not_found()) {
            ticket.forfeit();
        }
        reply
    }
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        self.leave_quota();
    }
}

fn wake_all(reconcilers: &[Arc<Wake>]) {
    for wake in reconcilers {
        wake.desired.notify_one();
    }
}

fn not_leader() -> Error {
    Error::Unexpected("this replica no longer leads".into())
}
