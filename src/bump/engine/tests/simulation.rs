//! Random histories, played through the real index, `decide` and queue, and judged by an [`Oracle`].
//!
//! A history is a few rounds. In each, users and faults act while the replicas run in a random
//! order; then all is left to settle, and the oracle looks. The seed decides everything.

mod forger;
mod node;
mod oracle;
mod rollouts;
mod staged;
mod users;

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;

use self::{
    node::{Bug, Node, Straggler},
    oracle::{Oracle, Shown, Violation},
    users::{SOURCE_NAMES, Setting, Users},
};
use super::bed::{DEPENDENTS, SOURCES, Server};
use crate::bump::engine::clock::WallClock;

const ROUNDS: usize = 4;
const STEPS: Range<usize> = 5..90;
/// Several times what the busiest history needs to settle.
const PATIENCE: usize = 200;
/// The writes to other objects between a snapshot of etcd and its restore.
const LOST_WRITES: u64 = 1500;

struct World {
    rng: Rng,
    now: Instant,
    /// When the last round ended. It stands for the time that a new replica reads from the Lease.
    settled_at: Timestamp,
    server: Server,
    users: Users,
    nodes: Vec<Node>,
    /// Writes that nobody waits for any longer, and that can still land.
    stragglers: Vec<Straggler>,
    oracle: Oracle,
}

impl World {
    fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let setting = Setting::random(&mut rng);
        let watch_plan = setting.watch_plan(&mut rng);
        let (mut server, mut users, now) = (Server::default(), Users::new(setting), Instant::now());
        server.dependents_ahead = if setting.is_split { 1_000_000 } else { 0 };
        users.populate(&mut server, &mut rng);
        let wall_clock = WallClock::new(now, Timestamp::UNIX_EPOCH);
        let nodes =
            (0..rng.usize(1..=2)).map(|_| Node::start(watch_plan.clone(), bug, &server, wall_clock, now)).collect();
        Self {
            rng,
            now,
            settled_at: server.time(),
            server,
            users,
            nodes,
            stragglers: Vec::new(),
            oracle: Oracle::new(setting),
        }
    }

    fn play(&mut self) -> Result<(), Violation> {
        self.watch_over()?;
        for _ in 0..ROUNDS {
            self.round()?;
            if self.users.setting.changes_content {
                self.change_rule()?;
            }
        }
        if self.rng.u8(..4) == 0 {
            self.restore_etcd()?;
            self.round()?;
        }

        let writes = self.server.writes;
        self.nodes.iter_mut().for_each(|node| _ = node.crash(&self.server, self.settled_at, self.now));
        self.settle()?;
        if self.server.writes == writes { Ok(()) } else { Err(Violation::Restless) }
    }

    fn round(&mut self) -> Result<(), Violation> {
        // One watch may stall for the whole round, which makes a replica lag far behind.
        let stalled = (self.rng.usize(..3), self.rng.choice([SOURCES, DEPENDENTS]));
        for _ in 0..self.rng.usize(STEPS) {
            let (at, watch) = (self.rng.usize(..self.nodes.len()), self.rng.choice([SOURCES, DEPENDENTS]));
            let (node, server, rng, now) = (&mut self.nodes[at], &mut self.server, &mut self.rng, self.now);
            match (rng.u8(..100), watch) {
                (0..4, _) if self.users.setting.has_forger => forger::act(self.users.setting, server, rng),
                (0..14, _) => self.users.act(server, rng),
                (14..46, Some(watch)) if stalled != (at, Some(watch)) => _ = node.hear(watch, server, now),
                (46..86, _) => _ = node.work(server, rng, now),
                (86..89, _) => self.stragglers.extend(node.lose_reply(rng, now)),
                (89..91, Some(watch)) => node.relist(watch, server, now),
                (91, _) => self.stragglers.extend(node.crash(server, self.settled_at, now)),
                (92..94, _) => _ = self.stragglers.pop().map(|write| write.land(server)),
                (94.., _) => self.now += Duration::from_secs(rng.u64(1..4)),
                _ => {}
            }
            self.watch_over()?;
        }
        self.settle()?;
        self.settled_at = self.server.time();
        Ok(())
    }

    /// Restarts the replicas under another config. The bumps that are held must survive that, and it must cause none.
    fn change_rule(&mut self) -> Result<(), Violation> {
        let watch_plan = self.users.setting.watch_plan(&mut self.rng);
        for node in &mut self.nodes {
            node.watch_plan = watch_plan.clone();
            node.crash(&self.server, self.settled_at, self.now);
        }
        self.settle()
    }

    /// Plays a round that is then lost. The replicas remember it, but the server and the oracle do not.
    fn restore_etcd(&mut self) -> Result<(), Violation> {
        let (snapshot, oracle, settled_at) = (self.server.clone(), self.oracle.clone(), self.settled_at);
        self.server.version += LOST_WRITES;
        self.round()?;
        self.server.restore(snapshot);
        (self.oracle, self.settled_at) = (oracle, settled_at);
        self.nodes.iter_mut().for_each(|node| node.shown = Shown::default());

        // Before the replicas are back, the cluster may overtake the versions that they know, and users may act.
        let overtakes = self.rng.bool();
        self.server.version += if overtakes { 2 * LOST_WRITES } else { 0 };
        for _ in 0..self.rng.usize(..4) {
            if overtakes {
                // A write to a dependent would hide its restore, which is one of the limits.
                self.users.edit(self.rng.usize(..SOURCE_NAMES.len()), &mut self.server);
            } else {
                self.users.act(&mut self.server, &mut self.rng);
            }
            self.watch_over()?;
        }
        self.nodes.iter_mut().for_each(|node| node.reconnect(&self.server, self.now));
        Ok(())
    }

    /// Runs without users or faults until nothing is left to do, now or later.
    fn settle(&mut self) -> Result<(), Violation> {
        for _ in 0..PATIENCE {
            let mut busy = self.stragglers.pop().map(|write| write.land(&mut self.server)).is_some();
            for at in 0..self.nodes.len() {
                for watch in [SOURCES, DEPENDENTS] {
                    busy |= self.nodes[at].hear(watch, &self.server, self.now);
                }
                busy |= self.nodes[at].work(&mut self.server, &mut self.rng, self.now);
                self.watch_over()?;
            }
            if !busy {
                let Some(due) = self.nodes.iter().filter_map(Node::next_due).min() else { return self.oracle.rest() };
                self.now = due;
            }
        }
        Err(Violation::Restless)
    }

    fn watch_over(&mut self) -> Result<(), Violation> {
        self.oracle.follow(&self.server.history, &self.nodes.iter().map(|node| &node.shown).collect::<Vec<_>>())?;
        let mut reads = self.nodes.iter_mut().flat_map(|node| node.reads.drain(..));
        reads.try_for_each(|(app, source)| self.oracle.judge_read(&app, &source))
    }
}

/// `SEEDS=7..8` replays one history, and a wide range searches further.
fn seeds(usually: u64) -> Range<u64> {
    let Ok(range) = std::env::var("SEEDS") else { return 0..usually };
    let range = range.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.expect("SEEDS is a range like 0..50000")
}

#[test]
fn every_change_is_delivered_no_bump_lacks_one_and_the_writes_stop() {
    for seed in seeds(1000) {
        let mut world = World::new(seed, None);
        if let Err(violation) = world.play() {
            let events = world.server.history.iter().map(|(_, update)| users::describe(update));
            let (setting, nodes) = (world.users.setting, world.nodes.len());
            let history = events.collect::<Vec<_>>().join("\n");
            panic!("seed {seed}, {setting:?}, {nodes} replicas: {violation:?}, after\n{history}");
        }
    }
}

#[test]
fn it_catches_each_planted_bug() {
    let caught = |bug, expected: fn(&Violation) -> bool| {
        let found = (0..1000).any(|seed| World::new(seed, Some(bug)).play().is_err_and(|it| expected(&it)));
        assert!(found, "{bug:?} went unnoticed");
    };
    caught(Bug::NoPrecondition, |it| matches!(it, Violation::Needless { .. }));
    caught(Bug::StaleLiveRead, |it| matches!(it, Violation::Needless { .. }));
    caught(Bug::GivesUpOnConflict, |it| matches!(it, Violation::Missed { .. }));
    caught(Bug::ResumesWithoutListing, |it| matches!(it, Violation::Missed { .. }));
    caught(Bug::IgnoresRecordAtStart, |it| matches!(it, Violation::Missed { .. }));
    caught(Bug::ForgetsDowntime, |it| matches!(it, Violation::Missed { .. }));
    caught(Bug::AssumesOneStore, |it| matches!(it, Violation::Missed { .. }));
    caught(Bug::ResumesAfterRestore, |it| matches!(it, Violation::Missed { .. }));
    caught(Bug::IgnoresRecordAtStart, |it| matches!(it, Violation::Restless));
}
