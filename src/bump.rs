//! The bumping loop.
//!
//! ```text
//! watches ──► index ──► decide ──► queue ──► write ──► Events, metrics
//! (here)      (pure)    (pure)     (pure)    (I/O)
//! ```
//!
//! The lookup is in [`index`], the decision in [`decide`], the increment in [`patch`], and the
//! retry in [`write`], which is also the only module that changes a dependent.

pub mod digest_key;
pub mod engine;
pub mod model;
mod report;
mod verify;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};
use tokio_util::sync::CancellationToken;

use self::{
    engine::{
        decide::LiveRead,
        index::{Index, WatchId},
    },
    model::watch_plan::{Target, WatchPlan},
    report::Reporter,
};
use crate::{
    base::{object::Kind, weak_map::WeakMap},
    context::{Context, WritePermits},
    k8s::{
        Query,
        backoff::Budget,
        watch::{Watch, WatchEvent},
    },
};

pub struct Bumper {
    context: Context,
    watch_plan: Arc<WatchPlan>,
    index: Arc<Mutex<Index>>,
    /// Signalled whenever the index may have new work.
    wake: Notify,
    /// Each kind as discovery reports it. The config's plural is only a guess, for RBAC.
    served: Mutex<BTreeMap<Target, Kind>>,
    permits: WritePermits,
    /// By rule.
    budgets: Vec<Budget>,
    /// By rule: the one turn of the retries that `perMinute` paces.
    turns: Vec<Budget>,
    /// A turn for each doubt, so that one read serves all the dependents that share it.
    reads: WeakMap<LiveRead, tokio::sync::Mutex<()>>,
    reporter: Reporter,
}

/// Every watch of a layout.
pub fn queries(watch_plan: &WatchPlan) -> Vec<(WatchId, Query)> {
    let namespaces =
        watch_plan.config.namespace_selector.iter().map(|it| (WatchId::Namespaces, Query::namespaces().labelled(it)));
    let dependents = watch_plan.dependents.iter().enumerate().map(|(at, watch)| {
        (WatchId::Dependents(at), Query::new(watch.kind.clone(), watch.scope.clone()).labelled(&watch.selector))
    });
    let sources = watch_plan.sources.iter().enumerate().map(|(at, watch)| {
        (WatchId::Sources(at), Query::sources(watch.kind, watch.scope.clone()).labelled(&watch.selector))
    });
    namespaces.chain(dependents).chain(sources).collect()
}

impl Bumper {
    /// Starts the watches at once. The future serves the queue until `stop`, then waits for the
    /// writes in flight.
    pub fn start(context: Context, watch_plan: WatchPlan, stop: CancellationToken) -> impl Future<Output = ()> {
        let watch_plan = Arc::new(watch_plan);
        let index = Arc::new(Mutex::new(Index::new(watch_plan.clone())));
        let bumper = Arc::new(Self {
            reporter: Reporter::new(&context, &watch_plan, &index),
            permits: WritePermits::new(context.concurrency),
            budgets: watch_plan.config.rules.iter().map(|_| Budget::default()).collect(),
            turns: watch_plan.config.rules.iter().map(|_| Budget::new(1)).collect(),
            wake: Notify::new(),
            served: Mutex::default(),
            reads: WeakMap::default(),
            context,
            watch_plan,
            index,
        });

        let mut tasks = JoinSet::new();
        for (watch, query) in queries(&bumper.watch_plan) {
            let (watch_health, sink) = (bumper.context.health.register(&query.kind.resource()), bumper.clone());
            tasks.spawn(
                Watch::new(&bumper.context.client, query, watch_health, move |event| sink.receive(watch, event)).run(),
            );
        }
        if bumper.watch_plan.needs_key() {
            let (watch_health, bumper) = (bumper.context.health.register("secrets"), bumper.clone());
            tasks.spawn(async move { bumper.load_key(&watch_health).await });
        }
        async move {
            stop.run_until_cancelled(bumper.dispatch(&mut tasks)).await;
            bumper.permits.drain().await;
        }
    }

    fn receive(&self, watch: WatchId, event: WatchEvent) {
        match (event, watch) {
            (WatchEvent::Update(update), _) => self.change(|index, now| index.update(watch, &update, now)),
            (WatchEvent::Discovered(kind), WatchId::Dependents(at)) => {
                self.served
                    .lock()
                    .extend(self.watch_plan.dependents[at].targets.iter().map(|target| (*target, kind.clone())));
            }
            (WatchEvent::Discovered(_) | WatchEvent::Up | WatchEvent::Down(_), _) => {}
        }
    }

    /// Changes the index, and passes on what comes of it.
    fn change<T>(&self, change: impl FnOnce(&mut Index, Instant) -> T) -> T {
        let mut index = self.index.lock();
        let result = change(&mut index, Instant::now());
        let notices = index.take_notices();
        drop(index);
        for notice in notices {
            self.reporter.notice(notice);
        }
        self.wake.notify_one();
        result
    }

    /// Starts a task for each job that is due, as write slots come free.
    async fn dispatch(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        let mut leadership = self.context.leadership.clone();
        loop {
            if !leadership.is_held() {
                leadership.held().await;
                self.change(Index::repeat_problems);
            }
            let now = Instant::now();
            let due = self.index.lock().next_due();
            let busy = due.is_some_and(|due| due <= now);
            self.context.events.give_way(busy);
            if busy {
                let Some(permit) = self.permits.take().await else { return };
                if let Some(job) = self.index.lock().claim(Instant::now()) {
                    tasks.spawn(self.clone().serve(job, permit));
                }
            } else if let Some(due) = due {
                _ = tokio::time::timeout_at(due.into(), self.wake.notified()).await;
            } else {
                self.wake.notified().await;
            }
            while tasks.try_join_next().is_some() {}
        }
    }
}
