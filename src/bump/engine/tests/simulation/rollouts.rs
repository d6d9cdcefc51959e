//! Random histories of Deployments whose rollouts finish, stall and are undone.
//!
//! The oracle here looks only at the pods and at what bumper reports: every change must end up running, or be reported.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{
    PATIENCE, ROUNDS,
    node::{Node, Straggler},
    seeds,
    users::describe,
};
use crate::{
    base::object::{Object, Update},
    bump::{
        engine::{
            clock::WallClock,
            tests::{
                bed::{DEPENDENTS, RECORD, SOURCES, Server},
                deployments::{Deployments, rule},
            },
        },
        model::{outcome::Outcome, watch_plan::WatchPlan},
    },
    config::Config,
};

const SOURCE_NAMES: [&str; 2] = ["a", "b"];
const APPS: [(&str, &[&str]); 2] = [("x", &["a"]), ("y", &["a", "b"])];

struct World {
    rng: Rng,
    now: Instant,
    server: Server,
    deployments: Deployments,
    node: Node,
    stragglers: Vec<Straggler>,
    /// The last value or image given out.
    fresh: u32,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
        let config = rule(&format!("quiet: {}s, health: {{deadline: 20s}}", rng.u8(..2) * 2));
        let watch_plan = Arc::new(WatchPlan::new(Config::parse(config.as_bytes()).unwrap()));
        let (mut server, mut deployments) = (Server::default(), Deployments::default());
        for source in SOURCE_NAMES {
            server.set(source, "first");
        }
        for (app, sources) in APPS {
            deployments.create(&mut server, app, sources);
        }
        let node = Node::start(watch_plan, None, &server, WallClock::new(now, Timestamp::UNIX_EPOCH), now);
        Self { rng, now, server, deployments, node, stragglers: Vec::new(), fresh: 0 }
    }

    fn play(&mut self) -> Result<(), String> {
        self.settle()?;
        for _ in 0..ROUNDS {
            for _ in 0..self.rng.usize(5..70) {
                self.act();
            }
            self.settle()?;
            self.judge()?;
        }
        Ok(())
    }

    fn act(&mut self) {
        let Self { rng, now, server, deployments, node, .. } = self;
        let (app, watch) = (APPS[rng.usize(..APPS.len())].0, [SOURCES, DEPENDENTS][rng.usize(..2)]);
        self.fresh += 1;
        let fresh = format!("{}{}", if rng.u8(..3) == 0 { "bad" } else { "good" }, self.fresh);
        match rng.u8(..100) {
            0..6 => server.set(SOURCE_NAMES[rng.usize(..SOURCE_NAMES.len())], &fresh),
            6..10 => Deployments::set_image(server, app, &fresh),
            10..14 => deployments.undo(server, app, rng.usize(1..=2)),
            14..34 => _ = deployments.step(server, app),
            34..64 => _ = node.hear(watch, server, *now),
            64..90 => _ = node.work(server, rng, *now),
            90 => self.stragglers.extend(node.lose_reply(rng, *now)),
            // "While no replica runs, a `rollout undo` is followed by one bump." Its counter can repeat an earlier one.
            91 | 92 if has_rewound_record(server) => {}
            91 => node.relist(watch, server, *now),
            92 => self.stragglers.extend(node.crash(server, Timestamp::UNIX_EPOCH, *now)),
            93 => _ = self.stragglers.pop().map(|write| write.land(server)),
            _ => *now += Duration::from_secs(rng.u64(1..4)),
        }
    }

    /// Runs without users or faults until nothing is left to do, now or later.
    fn settle(&mut self) -> Result<(), String> {
        for _ in 0..PATIENCE {
            let mut busy = self.stragglers.pop().map(|write| write.land(&mut self.server)).is_some();
            busy |= self.deployments.step_all(&mut self.server);
            for watch in [SOURCES, DEPENDENTS] {
                busy |= self.node.hear(watch, &self.server, self.now);
            }
            busy |= self.node.work(&mut self.server, &mut self.rng, self.now);
            if !busy {
                let Some(due) = self.node.next_due() else { return Ok(()) };
                self.now = self.now.max(due);
            }
        }
        Err("the requests did not stop".into())
    }

    fn judge(&self) -> Result<(), String> {
        for status in self.node.engine.index().statuses() {
            let (name, outcome) = (&*status.key.name, status.outcome(self.now));
            let app = &self.deployments.apps[name];
            let present = |source: &String| self.server.get(SOURCES, source).map(|it| &it.0["data"]["k"]);
            let runs_change =
                app.running.content.iter().all(|(source, value)| present(source) == Some(&value.as_str().into()));
            // The stall of someone else's release is theirs to see. When it ends, the app is judged like any other.
            let is_in_stalled_release = app.starting.is_some() && (outcome.is_none() || status.awaits_release());
            let is_reported = matches!(outcome, Some(Outcome::Failed(_) | Outcome::Undone(_)));
            if !(runs_change || is_reported || is_in_stalled_release) {
                return Err(format!("{name} runs with {:?}, and its outcome is {outcome:?}", app.running.content));
            }
            if matches!(outcome, Some(Outcome::Failed(_))) && app.starting.is_none() {
                return Err(format!("{name} is said to have failed, but its rollout has finished"));
            }
        }
        Ok(())
    }
}

/// Whether an undo has brought back a record that bumper has yet to replace with the latest.
fn has_rewound_record(server: &Server) -> bool {
    let basis = |object: &Object| {
        let record: Value = serde_json::from_str(object.annotations().get(RECORD)?).ok()?;
        record["basis"].as_u64()
    };
    let mut past = server.history.iter().filter_map(|(watch, update)| match update {
        Update::Applied(object) if *watch == DEPENDENTS => Some(object),
        _ => None,
    });
    past.any(|earlier| basis(earlier) > server.get(DEPENDENTS, earlier.name()).and_then(basis))
}

#[test]
fn every_change_ends_up_running_or_is_reported_as_failed_or_undone() {
    for seed in seeds(500) {
        let mut world = World::new(seed);
        if let Err(violation) = world.play() {
            let history: Vec<_> = world.server.history.iter().map(|(_, update)| describe(update)).collect();
            panic!("seed {seed}: {violation}, after\n{}", history.join("\n"));
        }
    }
}
