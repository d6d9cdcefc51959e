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
        plan::{Problem, State, plan},
        status::{Reach, Summary},
    },
    model::{
        api::{Api, FINALIZER},
        policy::{Phase, Policy},
    },
    queue::Runner,
    report::Reporter,
    watches::{Links, Unlinked},
};
use crate::{
    base::object::{Object, ObjectRef},
    k8s::{Error, Reply},
};

/// How long work may go on before the status says so. Shorter work costs one status write.
const PATIENCE: Duration = Duration::from_secs(3);
/// The wait after something has failed that no watch will report as mended.
const RETRY: Duration = Duration::from_secs(10);

pub struct Worker {
    copier: Arc<Copier>,
    api: Api,
    /// The latest that the watch or a reply has shown.
    owner: Object,
    wake: Arc<Notify>,
    links: Links,
    runner: Runner,
    reporter: Reporter,
    /// Since when the status has been held back.
    busy_since: Option<Instant>,
    /// When to look again although nothing has changed.
    alarm: Option<Instant>,
}

impl Worker {
    pub fn new(copier: Arc<Copier>, api: Api, owner: Object) -> Self {
        let runner = Runner::new(copier.clone(), owner.uid().into());
        let reporter = Reporter::new(copier.clone(), api, ObjectRef::of(api.kind(), &owner));
        Self {
            copier,
            api,
            owner,
            wake: Arc::default(),
            links: Links::default(),
            runner,
            reporter,
            busy_since: None,
            alarm: None,
        }
    }

    /// Runs until the custom resource is gone.
    pub async fn run(mut self, mut updates: watch::Receiver<Object>) {
        let (mut stale, mut earliest) = (true, Instant::now());
        loop {
            if stale && Instant::now() >= earliest {
                self.alarm = None;
                // Planning takes a tenth of the time at most, however many copies there are.
                let planning = self.pass().await.unwrap_or_else(|error| self.failed(&error));
                (stale, earliest) = (false, Instant::now() + planning * 9);
            }
            self.runner.start(&self.links);

            let alarm = if stale { Some(earliest) } else { self.alarm };
            tokio::select! {
                changed = updates.changed() => match changed {
                    Ok(()) => self.see(updates.borrow_and_update().clone()),
                    Err(_) => return,
                },
                done = self.runner.finished() => self.reporter.did(done),
                () = self.wake.notified(), if !stale => {}
                () = sleep_until(alarm.unwrap_or(earliest)), if alarm.is_some() => {}
            }
            stale = true;
        }
    }

    fn see(&mut self, owner: Object) {
        if owner.version() < self.owner.version() || owner.uid() != self.owner.uid() {
            return;
        }
        if owner.0["metadata"]["generation"] != self.owner.0["metadata"]["generation"] {
            self.runner.forget();
            self.runner.schedule(Vec::new());
        }
        self.owner = owner;
    }

    fn failed(&mut self, error: &Error) -> Duration {
        // After a conflict or a deletion, the watch is about to bring news.
        if !error.is_conflict() && !error.is_not_found() {
            self.reporter.cannot_update(error);
        }
        self.remind(Instant::now() + RETRY);
        Duration::ZERO
    }

    fn remind(&mut self, at: Instant) {
        self.alarm = Some(self.alarm.map_or(at, |alarm| alarm.min(at)));
    }

    /// Returns how long the planning took.
    async fn pass(&mut self) -> Result<Duration, Error> {
        let (copier, reach) = (self.copier.clone(), Reach::of(&self.owner));
        let linked = match self.policy() {
            // The garbage collector takes a propagation's copies.
            Ok(policy) if policy.phase == Phase::Ending && (policy.is_pull() || !self.has_finalizer()) => {
                self.runner.schedule(Vec::new());
                return Ok(Duration::ZERO);
            }
            Ok(policy) => self.links.follow(&copier, &policy, &reach, &self.wake).await.map(|()| policy),
            Err(problem) => Err(Unlinked::Failed(problem)),
        };
        let policy = match linked {
            Ok(policy) => policy,
            Err(gap) => {
                self.runner.schedule(Vec::new());
                self.remind(Instant::now() + RETRY);
                return self.report(None, Summary::default(), Some(gap)).await.map(|()| Duration::ZERO);
            }
        };

        let began = Instant::now();
        let (plan, needs) = self.links.with_world(&copier.context.namespace, |world| {
            let plan = plan(&policy, world);
            let needs = cleanup::needs(&policy, world, &plan, &reach);
            (plan, needs)
        });
        let (planning, gap) = (began.elapsed(), self.links.gap(&policy));

        if copier.context.dry_run {
            self.reporter.would_do(&plan.actions);
            return self
                .report(Some(&policy), Summary { entries: plan.entries, problem: None }, gap)
                .await
                .map(|()| planning);
        }
        // What clean-up will depend on is stored before the first copy is written.
        if needs.finalizer && !self.has_finalizer() && policy.phase == Phase::Active {
            self.set_finalizer(true).await?;
        }
        // A write in flight may yet leave something where the plan saw nothing.
        let next = if self.runner.is_idle() { needs.reach } else { needs.reach.union(&reach) };
        if next != reach {
            self.patch_status(json!({"reach": next})).await?;
            self.wake.notify_one();
        }
        if let Some(due) = self.runner.schedule(plan.actions) {
            self.remind(due);
        }
        if policy.phase == Phase::Ending && !needs.finalizer && gap.is_none() && self.runner.is_idle() {
            self.set_finalizer(false).await?;
        } else {
            self.report(Some(&policy), Summary { entries: plan.entries, problem: None }, gap).await?;
        }
        Ok(planning)
    }

    fn policy(&self) -> Result<Policy, Problem> {
        let policy = self.api.policy(&self.owner).map_err(|why| Problem::new("InvalidSpec", why))?;
        if self.api == Api::Mirror && !self.copier.config.mirrors.contains(&policy.kind) {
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
        gap: Option<Unlinked>,
    ) -> Result<(), Error> {
        let loading = matches!(gap, Some(Unlinked::Loading));
        let suspended = policy.is_some_and(|policy| policy.phase == Phase::Suspended);
        self.add_failures(&mut summary);
        summary.problem = match gap {
            _ if suspended => Some(Problem::new("Suspended", "spec.suspend is set")),
            Some(Unlinked::Failed(problem)) => Some(problem),
            Some(Unlinked::Loading) => Some(Problem::new("Syncing", "waiting for a list")),
            None => summary.problem,
        };
        self.reporter.count(policy.map(|policy| policy.kind), &summary);

        // A restart or a relist says nothing new, and must not write.
        if loading && self.owner.0["status"]["observedGeneration"] == self.owner.0["metadata"]["generation"] {
            return Ok(());
        }
        let pending = !suspended && summary.entries.iter().any(|entry| entry.state == State::Pending);
        if loading || pending || !self.runner.is_idle() {
            let deadline = *self.busy_since.get_or_insert_with(Instant::now) + PATIENCE;
            if Instant::now() < deadline {
                self.remind(deadline);
                return Ok(());
            }
        }
        self.busy_since = None;

        self.reporter.announce(&self.owner, &summary);
        let status = summary.status(self.api, &self.owner, Timestamp::now());
        let stored = &self.owner.0["status"];
        if status.as_object().into_iter().flatten().any(|(field, value)| stored[field] != *value) {
            self.patch_status(status).await?;
        }
        Ok(())
    }

    fn add_failures(&self, summary: &mut Summary) {
        let mut of_copies = BTreeMap::new();
        for ((is_source, place), error) in self.runner.failures() {
            if *is_source {
                summary.problem =
                    Some(Problem::new("WriteFailed", format!("cannot change the finalizers of {place}: {error}")));
            } else {
                of_copies.insert(place, error);
            }
        }
        for entry in summary.entries.iter_mut().filter(|entry| entry.state == State::Pending) {
            if let Some(error) = of_copies.get(&entry.place) {
                entry.state = State::Blocked(Problem::new("WriteFailed", error.to_string()));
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
        let _writing = copier.may_write().await.ok_or_else(stood_down)?;
        let reply = copier.context.client.patch(&self.api.kind(), "", self.owner.name(), &patch, Reply::Whole).await?;
        self.see(reply);
        Ok(())
    }

    async fn patch_status(&mut self, status: Value) -> Result<(), Error> {
        if self.copier.context.dry_run {
            self.reporter.would_report(&status);
            self.owner.0["status"] = status;
            return Ok(());
        }
        let (copier, patch) = (self.copier.clone(), json!({"metadata": {"uid": self.owner.uid()}, "status": status}));
        let _writing = copier.may_write().await.ok_or_else(stood_down)?;
        let reply = copier
            .context
            .client
            .patch_status(&self.api.kind(), self.owner.namespace(), self.owner.name(), &patch)
            .await?;
        self.see(reply);
        Ok(())
    }
}

fn stood_down() -> Error {
    Error::Unexpected("this replica no longer leads".into())
}
