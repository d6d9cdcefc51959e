//! The bumping loop. This file starts the watches, and hands each job that is due to the writer.
//!
//! ```text
//! watches ──► index ──► decide ──► gate ──► queue ──► write ──► report
//!                       is a bump   may it
//!                       owed?       go now?
//! ```
//!
//! | To see | Read |
//! |---|---|
//! | The watch | [`Bumper::start`] below, and `k8s/watch.rs` |
//! | The three parts that hold all state | `bump/engine.rs` |
//! | The lookup from a source to its dependents | `bump/engine/lookup.rs` |
//! | Whether a bump is owed | `bump/engine/decide.rs` |
//! | Why a bump waits | `bump/engine/gate.rs` |
//! | Whether a change has worked | `bump/engine/verdict.rs` |
//! | Staged rollouts | `bump/engine/staging.rs` |
//! | Pins and rollback | `bump/engine/decide/by_pins.rs` |
//! | The increment | `bump/engine/patch.rs` |
//! | The retry | `bump/write.rs` |

mod checks;
mod config_rollouts;
pub mod digest_key;
pub mod engine;
mod errands;
mod limits;
mod list_order;
pub mod model;
pub mod pod_watches;
mod report;
mod verify;
mod write;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc::UnboundedReceiver},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{
    checks::QueryPermits,
    engine::{Engine, clock::WallClock, decide::LiveRead, index::Index},
    limits::Limits,
    list_order::ListOrder,
    model::{
        config_rollout, mount,
        watch_plan::{DependentWatch, Target, WatchId, WatchPlan},
    },
    pod_watches::PodWatches,
    report::Reporter,
};
use crate::{
    base::{
        copy_link::CopyNews,
        namespace_pattern::NamespacePattern,
        object::{Kind, Name},
        weak_map::WeakMap,
    },
    context::Context,
    k8s::{
        Query,
        watch::{Watch, WatchEvent},
    },
    revisions::Revisions,
};

pub struct Bumper {
    context: Context,
    watch_plan: Arc<WatchPlan>,
    engine: Arc<Mutex<Engine>>,
    /// Wakes the dispatcher whenever the engine may have new work.
    wake: Notify,
    /// Each kind as discovery reports it. The plural in the config may be only a guess.
    discovered_kinds: Mutex<BTreeMap<Target, Kind>>,
    limits: Limits,
    query_permits: QueryPermits,
    list_order: ListOrder,
    /// A lock for each live read that is under way, so that one read serves all the dependents that need it.
    live_reads: WeakMap<LiveRead, tokio::sync::Mutex<()>>,
    reporter: Reporter,
    revisions: Arc<Revisions>,
}

/// Returns the query of each watch in a watch plan.
pub fn queries(watch_plan: &WatchPlan) -> Vec<(WatchId, Query)> {
    let mut queries = Vec::new();
    if let Some(selector) = &watch_plan.config.namespace_selector {
        queries.push((WatchId::Namespaces, Query::namespaces().labelled(selector)));
    }
    for (position, watch) in watch_plan.dependents.with_ids() {
        let query = Query::new(watch.kind.clone(), watch.scope.clone()).labelled(&watch.selector);
        queries.push((WatchId::Dependents(position), query));
    }
    for (position, watch) in watch_plan.sources.with_ids() {
        let query = Query::sources(watch.kind, watch.scope.clone()).labelled(&watch.selector);
        queries.push((WatchId::Sources(position), query));
    }
    queries
}

/// Returns the query of each watch of ConfigRollouts.
pub fn config_rollout_queries(watch_plan: &WatchPlan) -> Vec<(WatchId, Query)> {
    let scopes = watch_plan.config_rollouts.with_ids();
    scopes
        .map(|(position, scope)| (WatchId::ConfigRollouts(position), Query::new(config_rollout::kind(), scope.clone())))
        .collect()
}

/// Returns the excluded namespaces that the API server can leave out of a watch, which are those given by name.
fn excluded_namespaces(watch_plan: &WatchPlan, watch: WatchId) -> Vec<String> {
    let names = watch_plan.config.exclude_namespaces.iter().filter_map(NamespacePattern::name);
    let is_ignored = |name: &&str| matches!(watch, WatchId::Dependents(_)) || watch_plan.ignores_sources_in(name);
    names.filter(is_ignored).map(String::from).collect()
}

impl Bumper {
    /// Starts the watches at once. The future that it returns serves the queue until `stop`, and then waits for the
    /// writes in flight.
    pub fn start(
        context: Context,
        watch_plan: WatchPlan,
        copy_news: UnboundedReceiver<CopyNews>,
        revisions: Arc<Revisions>,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> {
        let watch_plan = Arc::new(watch_plan);
        let engine = Arc::new(Mutex::new(Engine::new(watch_plan.clone(), wall_clock())));
        let bumper = Arc::new(Self {
            reporter: Reporter::new(&context, &watch_plan, &engine),
            limits: Limits::new(&context, &watch_plan.config.rules),
            list_order: ListOrder::new(&watch_plan),
            query_permits: QueryPermits::default(),
            wake: Notify::new(),
            discovered_kinds: Mutex::default(),
            live_reads: WeakMap::default(),
            revisions,
            context,
            watch_plan,
            engine,
        });

        let health = bumper.context.health.clone();
        bumper.context.metrics.on_scrape(move |metrics| {
            metrics.unreachable_namespaces.set(health.count_unreachable().try_into().unwrap_or(i64::MAX));
        });

        let (mut tasks, started) = (JoinSet::new(), Timestamp::now());
        // A dry run creates no ConfigRollout, and follows its own steps instead of those of another bumper.
        let stored_rollouts =
            config_rollout_queries(&bumper.watch_plan).into_iter().filter(|_| !bumper.context.dry_run);
        for (watch, query) in queries(&bumper.watch_plan).into_iter().chain(stored_rollouts) {
            let watch_health =
                bumper.context.health.register(&query.kind.resource()).in_namespace(query.namespace.clone());
            let (receiver, namespace) = (bumper.clone(), query.namespace.clone());
            let on_event = move |event| receiver.on_watch_event(watch, namespace.as_deref(), &event);
            let mut watching = Watch::new(&bumper.context.client, query, watch_health, on_event)
                .excluding(excluded_namespaces(&bumper.watch_plan, watch));
            if let WatchId::Dependents(position) = watch {
                let bumper = bumper.clone();
                watching = watching.before_list(move || bumper.clone().wait_to_list(position));
            }
            let bumper = bumper.clone();
            tasks.spawn(async move {
                if let WatchId::Dependents(_) = watch {
                    bumper.learn_of_downtime(started).await;
                }
                watching.run().await;
            });
        }
        for scope in bumper.watch_plan.mount_scopes() {
            tasks.spawn(bumper.clone().watch_mounts(scope).run());
        }
        tasks.spawn(bumper.clone().probe_storage());
        tasks.spawn(bumper.clone().listen_to_copier(copy_news));
        tasks.spawn(bumper.clone().listen_to_notifier());
        tasks.spawn(bumper.clone().listen_to_revisions(bumper.revisions.deletions()));
        if bumper.watch_plan.needs_key() {
            let (watch_health, bumper) = (bumper.context.health.register("secrets"), bumper.clone());
            tasks.spawn(async move { bumper.load_key(&watch_health).await });
        }
        async move {
            stop.run_until_cancelled(bumper.dispatch(&mut tasks)).await;
            bumper.context.bump_permits.drain().await;
        }
    }

    fn watch_mounts(self: Arc<Self>, scope: Option<Name>) -> Watch {
        let (client, query) = (self.context.client.clone(), Query::new(mount::kind(), scope.clone()));
        let health = self.context.health.register(&query.kind.resource()).in_namespace(scope.clone());
        let scope = scope.unwrap_or_default();
        Watch::new(&client, query, health, move |event| {
            if let WatchEvent::Update(update) = event {
                self.update_index(|index, now| index.update_mounts(&scope, &update, now));
            }
        })
    }

    /// Tells the index since when dependents may have been created unseen. It must know that before it adopts any.
    async fn learn_of_downtime(&self, started: Timestamp) {
        let unwatched_since = self.context.leadership.clone().predecessor_worked_until().await;
        self.update_index(|index, _| index.set_unwatched(started, unwatched_since));
    }

    async fn listen_to_copier(self: Arc<Self>, mut copy_news: UnboundedReceiver<CopyNews>) {
        // Only staged rollouts and notifications need to know what is a copy.
        let is_needed = !self.watch_plan.config_rollouts.is_empty() || !self.watch_plan.config.notify.is_empty();
        while is_needed && let Some(news) = copy_news.recv().await {
            self.update_index(|index, now| index.update_copies(news, now));
        }
    }

    async fn listen_to_notifier(self: Arc<Self>) {
        let mut receipts = self.context.notifier.receipts();
        loop {
            // This task holds a sender, so the only error is that some receipts were lost.
            if let Ok(receipt) = receipts.recv().await {
                self.update_engine(|engine, _| engine.note_announced(receipt));
            }
        }
    }

    fn on_watch_event(&self, watch: WatchId, namespace: Option<&str>, event: &WatchEvent) {
        match (event, watch) {
            (WatchEvent::Update(update), _) => self.update_engine(|engine, now| engine.update(watch, update, now)),
            (WatchEvent::Discovered(kind), WatchId::Dependents(position)) => {
                let DependentWatch { targets, kind: configured, .. } = &self.watch_plan.dependents[position];
                self.list_order.on_discovery(configured, kind);
                self.discovered_kinds.lock().extend(targets.iter().map(|target| (*target, kind.clone())));
            }
            (WatchEvent::Up | WatchEvent::Down(_), WatchId::Dependents(position)) => {
                let is_unreachable = namespace.is_some_and(|namespace| self.context.health.lacks_right_in(namespace));
                let is_down = matches!(event, WatchEvent::Down(_));
                self.update_index(|index, now| index.set_watch_state(position, is_down, is_unreachable, now));
            }
            (WatchEvent::Discovered(_) | WatchEvent::Up | WatchEvent::Down(_), _) => {}
        }
        if let WatchId::Sources(position) = watch {
            self.list_order.on_source_event(position, event);
        }
    }

    fn update_index<T>(&self, change: impl FnOnce(&mut Index, Instant) -> T) -> T {
        self.update_engine(|engine, now| engine.with_index(now, |index| change(index, now)))
    }

    /// Changes the engine, reports what came of that, and wakes the dispatcher.
    fn update_engine<T>(&self, change: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        let mut engine = self.engine.lock();
        engine.set_wall_clock(wall_clock());
        let result = change(&mut engine, Instant::now());
        let notices = engine.take_notices();
        drop(engine);
        for notice in notices {
            self.reporter.notice(notice);
        }
        self.wake.notify_one();
        result
    }

    /// Gets a write permit for each turn that is due, and starts a job with it. Only the leader does so.
    async fn dispatch(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        let (mut waiting_turns, mut pod_watches) = (FuturesUnordered::new(), PodWatches::default());
        loop {
            if !self.context.leadership.is_held() {
                self.stand_by(&mut pod_watches).await;
            }
            pod_watches.serve(self);
            for request in self.engine.lock().take_rollout_requests() {
                tasks.spawn(self.clone().serve_rollout(request));
            }
            for request in self.engine.lock().take_check_requests() {
                tasks.spawn(self.clone().serve_checks(request));
            }
            let next_due = self.engine.lock().index().next_due();
            let next_timer = self.engine.lock().next_timer();
            tokio::select! {
                biased;
                Some((turn, permit)) = waiting_turns.next() => {
                    let job = self.engine.lock().claim(&turn, Instant::now());
                    if let Some((job, permit)) = job.zip(permit) {
                        tasks.spawn(self.clone().serve(job, permit));
                    }
                }
                () = until(next_timer) => self.update_engine(Engine::run_timers),
                () = until(next_due) => {
                    if let Some(turn) = self.engine.lock().next_turn(Instant::now()) {
                        waiting_turns.push(self.context.bump_permits.acquire(&turn.namespace).map(|permit| (turn, permit)));
                    }
                }
                () = self.wake.notified() => {}
            }
            while tasks.try_join_next().is_some() {}
        }
    }

    /// Waits for the Lease. Meanwhile this replica follows the outcomes as the leader does, so that it can take over.
    async fn stand_by(self: &Arc<Self>, pod_watches: &mut PodWatches) {
        let mut leadership = self.context.leadership.clone();
        self.engine.lock().stand_by();
        loop {
            pod_watches.serve(self);
            let next_timer = self.engine.lock().index().next_timer();
            tokio::select! {
                () = leadership.held() => return self.update_engine(Engine::take_over),
                () = until(next_timer) => self.update_engine(Engine::run_index_timers),
                () = self.wake.notified() => {}
            }
        }
    }
}

/// Reads both clocks for the engine, which reads none itself.
pub fn wall_clock() -> WallClock {
    WallClock::new(Instant::now(), Timestamp::now())
}

/// Waits until a time, or with `None` for ever.
async fn until(time: Option<Instant>) {
    match time {
        // A timer would round up to its next millisecond.
        Some(time) if time <= Instant::now() => {}
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}
