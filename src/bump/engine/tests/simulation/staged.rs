//! Random histories of staged rollouts, with a leader and a standby that crash, lag and lose replies.
//!
//! The oracles see only the counters, the pods, the time and the ConfigRollouts' phases.

mod untidy;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;

use super::{
    node::{Bug, Node, Straggler},
    seeds,
};
use crate::{
    bump::{
        engine::{
            clock::WallClock,
            tests::{
                bed::{DEPENDENTS, ROLLOUTS, SOURCES, Server},
                deployments::{Deployments, rule},
            },
        },
        model::watch_plan::WatchPlan,
    },
    config::Config,
};

const APPS: [&str; 6] = ["u", "v", "w", "x", "y", "z"];
/// How many apps may have a change in each step, but for the last.
const STEPS: [usize; 2] = [1, 3];
const SOAK: Duration = Duration::from_secs(5);
/// Several times what a rollout needs to settle.
const PATIENCE: usize = 3000;

#[derive(Debug, PartialEq)]
enum Violation {
    /// More apps have the change than its step allows.
    TooMany,
    BumpedTwice,
    /// A pinned pod has a change, although its app has had neither a bump nor a release.
    BeforeItsTurn,
    MissingRevision,
    /// A pod has ended with other content than its sources hold.
    WrongContent(String),
    NotHalted,
    NotComplete,
    Restless,
}

struct World {
    rng: Rng,
    now: Instant,
    server: Server,
    deployments: Deployments,
    /// The first is the leader.
    nodes: [Node; 2],
    stragglers: Vec<Straggler>,
    /// The counters when the present change was made.
    counters: BTreeMap<String, u32>,
    /// The apps that have been bumped for the present change, and since when each has run with it.
    bumped: BTreeMap<String, Option<Instant>>,
    /// This is set if the cluster is untidy, which takes another oracle.
    untidy: Option<untidy::Oracle>,
}

impl World {
    fn new(seed: u64, bug: Option<Bug>) -> Self {
        Self::with_sources(seed, bug, false, |_| vec!["cm"])
    }

    fn with_sources(seed: u64, bug: Option<Bug>, pin: bool, sources_of: fn(&str) -> Vec<&str>) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
        let config =
            rule(&format!("quiet: {}s, rollout: {{steps: {STEPS:?}, soak: {SOAK:?}, pin: {pin}}}", rng.u8(..2) * 2));
        let watch_plan = Arc::new(WatchPlan::new(Config::parse(config.as_bytes()).unwrap()));
        let (mut server, mut deployments) = (Server::default(), Deployments::default());
        for source in APPS.into_iter().flat_map(sources_of).collect::<BTreeSet<_>>() {
            server.set(source, "first");
        }
        for app in APPS {
            deployments.create(&mut server, app, &sources_of(app));
        }
        let wall_clock = WallClock::new(now, Timestamp::UNIX_EPOCH);
        let mut nodes = [(); 2].map(|()| Node::start(watch_plan.clone(), bug, &server, wall_clock, now));
        nodes[1].engine.stand_by();
        let (stragglers, counters, bumped) = Default::default();
        Self { rng, now, server, deployments, nodes, stragglers, counters, bumped, untidy: None }
    }

    fn play(&mut self) -> Result<(), Violation> {
        self.settle()?;
        for round in 0..3 {
            let is_bad = self.rng.bool();
            self.counters = self.deployments.apps.keys().map(|app| (app.clone(), self.server.counter(app))).collect();
            self.bumped.clear();
            self.server.set("cm", &format!("{} {round}", if is_bad { "bad" } else { "good" }));
            self.run_with_faults()?;
            if !is_bad {
                let is_everywhere =
                    self.deployments.apps.keys().all(|app| self.bumped.get(app).is_some_and(Option::is_some));
                (is_everywhere && self.phase() == "Complete").then_some(()).ok_or(Violation::NotComplete)?;
                continue;
            }

            // Without the app that has failed, nothing but the ConfigRollout remembers the halt.
            if let Some(failed) = self.bumped.keys().next().filter(|_| self.rng.bool()) {
                self.server.delete(DEPENDENTS, failed);
                self.deployments.apps.remove(failed);
            }
            self.run_with_faults()?;
            (self.bumped.len() == 1 && self.phase() == "Halted").then_some(()).ok_or(Violation::NotHalted)?;
        }
        Ok(())
    }

    fn expect(mut self, seed: u64, play: fn(&mut Self) -> Result<(), Violation>) {
        if let Err(violation) = play(&mut self) {
            let history: Vec<_> =
                self.server.history.iter().map(|(_, update)| super::users::describe(update)).collect();
            panic!("seed {seed}: {violation:?}, after\n{}", history.join("\n"));
        }
    }

    fn phase(&self) -> &str {
        self.server.rollout("cm").and_then(|rollout| rollout.0["status"]["phase"].as_str()).unwrap_or_default()
    }

    fn run_with_faults(&mut self) -> Result<(), Violation> {
        // One watch of one replica stalls meanwhile.
        let watches = [SOURCES, DEPENDENTS, ROLLOUTS];
        let stalled = (self.rng.usize(..4), watches[self.rng.usize(..3)]);
        for _ in 0..self.rng.usize(20..300) {
            let Self { rng, now, server, deployments, nodes, stragglers, .. } = self;
            let (at, watch) = (rng.usize(..2), watches[rng.usize(..3)]);
            match rng.u8(..100) {
                0..10 => _ = deployments.step(server, APPS[rng.usize(..APPS.len())]),
                10..20 => _ = nodes[at].hear_of_pods(server, *now),
                20..50 if stalled != (at, watch) => _ = nodes[at].hear(watch, server, *now),
                50..72 => _ = nodes[0].work(server, rng, *now),
                72..86 => _ = nodes[0].store_rollout(rng.u8(..6) == 0, server, *now),
                86 => stragglers.extend(nodes[0].lose_reply(rng, *now)),
                87 => nodes[at].relist(watch, server, *now),
                88 => {
                    stragglers.extend(nodes[0].crash(server, Timestamp::UNIX_EPOCH, *now));
                    nodes.swap(0, at);
                    nodes[0].engine.take_over(*now);
                    nodes[1].engine.stand_by();
                }
                89 => _ = stragglers.pop().map(|write| write.land(server)),
                90.. => *now += Duration::from_secs(rng.u64(1..4)),
                _ => {}
            }
            if self.untidy.is_some() && self.rng.u8(..25) == 0 {
                self.disturb();
            }
            self.watch_over()?;
        }
        self.settle()
    }

    /// Runs without faults until nothing is left to do, now or later.
    fn settle(&mut self) -> Result<(), Violation> {
        for _ in 0..PATIENCE {
            let Self { rng, now, server, deployments, nodes, stragglers, .. } = self;
            let mut busy = stragglers.pop().map(|write| write.land(server)).is_some();
            busy |= deployments.step_all(server);
            for node in &mut *nodes {
                busy |= node.hear_of_pods(server, *now);
                for watch in [SOURCES, DEPENDENTS, ROLLOUTS] {
                    busy |= node.hear(watch, server, *now);
                }
            }
            busy |= nodes[0].work(server, rng, *now);
            busy |= nodes[0].store_rollout(false, server, *now);
            self.watch_over()?;
            if !busy {
                let Some(due) = self.nodes[0].next_due() else { return Ok(()) };
                self.now = self.now.max(due);
                self.watch_over()?;
            }
        }
        Err(Violation::Restless)
    }

    fn watch_over(&mut self) -> Result<(), Violation> {
        self.server.set_time(self.nodes[0].time_at(self.now));
        if let Some(oracle) = &mut self.untidy {
            return oracle.watch_over(&self.server, &self.deployments);
        }
        for (name, app) in &self.deployments.apps {
            match self.counters.get(name).map_or(0, |before| self.server.counter(name) - before) {
                0 => continue,
                1 => {}
                _ => return Err(Violation::BumpedTwice),
            }
            let present = self.server.get(SOURCES, "cm").map(|source| &source.0["data"]["k"]);
            let running_since = self.bumped.entry(name.clone()).or_default();
            if present.is_some_and(|value| app.serving().is_some_and(|pod| *value == *pod.content["cm"])) {
                running_since.get_or_insert(self.now);
            }
        }
        let soaked = self.bumped.values().flatten().filter(|since| **since + SOAK <= self.now).count();
        let allowed = STEPS.into_iter().find(|places| soaked < *places).unwrap_or(APPS.len());
        if self.bumped.len() > allowed { Err(Violation::TooMany) } else { Ok(()) }
    }
}

#[test]
fn no_step_is_exceeded_every_halt_survives_and_every_good_change_completes() {
    for seed in seeds(60) {
        World::new(seed, None).expect(seed, World::play);
    }
}

#[test]
fn it_catches_a_halt_that_is_not_stored() {
    let play = |seed| World::new(seed, Some(Bug::DoesNotStoreRollouts)).play();
    assert!((0..200).any(|seed| play(seed) == Err(Violation::TooMany)));
}
