//! Random histories of Deployments on an untidy cluster: pods crash and are drained, apps are scaled, paused and
//! released, and edits are held, reverted and undone.
//!
//! The oracle here knows what each pod has read, and holds bumper's outcomes against that.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    ROUNDS,
    node::{Bug, Node, Straggler},
    seeds,
    users::describe,
};
use crate::{
    base::object::{Object, Update},
    bump::{
        engine::{
            clock::WallClock,
            index::DependentStatus,
            tests::{
                bed::{DEPENDENTS, RECORD, SOURCES, Server},
                deployments::{Deployments, Pod, rule},
            },
        },
        model::{outcome::Outcome, watch_plan::WatchPlan},
    },
    config::Config,
};

const SOURCE_NAMES: [&str; 2] = ["a", "b"];
const APPS: [(&str, &[&str]); 2] = [("x", &["a"]), ("y", &["a", "b"])];
/// Several times what the busiest history needs to settle.
const PATIENCE: usize = 2000;

#[derive(Debug, PartialEq)]
enum Violation {
    /// It is said to be done, but a pod lacks the change, or none has been available with it.
    FalselyDone(String),
    /// It is said to have failed, but it runs with the change.
    FalselyFailed(String),
    /// A pod has other content than the sources, and nothing says so.
    Missed(String),
    /// The requests did not stop, or the pods are still being watched.
    Restless,
}

struct World {
    rng: Rng,
    now: Instant,
    server: Server,
    deployments: Deployments,
    node: Node,
    stragglers: Vec<Straggler>,
    /// Whether every content and image works, and the deadline is long. Nothing may ever fail then.
    is_benign: bool,
    /// What each source has held.
    past: [Vec<String>; 2],
    /// What bumper last said of each app, with the time and the count of the change that it was about.
    claims: BTreeMap<String, (Option<Outcome>, Option<Timestamp>, i64)>,
}

impl World {
    fn new(seed: u64, bug: Option<Bug>) -> Self {
        let (mut rng, now) = (Rng::with_seed(seed), Instant::now());
        let is_benign = rng.u8(..4) == 0;
        let deadline = if is_benign { "1h" } else { "20s" };
        let config = rule(&format!("quiet: {}s, health: {{deadline: {deadline}}}", rng.u8(..2) * 2));
        let watch_plan = Arc::new(WatchPlan::new(Config::parse(config.as_bytes()).unwrap()));
        let (mut server, mut deployments) = (Server::default(), Deployments::default());
        deployments.hides_pods = bug == Some(Bug::IgnoresPods);
        for source in SOURCE_NAMES {
            server.set(source, "first");
        }
        for (app, sources) in APPS {
            deployments.create(&mut server, app, sources);
        }
        let node = Node::start(watch_plan, bug, &server, WallClock::new(now, Timestamp::UNIX_EPOCH), now);
        let past = [(); 2].map(|()| vec!["first".into()]);
        Self { rng, now, server, deployments, node, stragglers: Vec::new(), is_benign, past, claims: BTreeMap::new() }
    }

    fn play(&mut self) -> Result<(), Violation> {
        self.settle()?;
        for _ in 0..ROUNDS {
            // "A change that is made and undone while no replica sees it is missed", so a round has reverts or faults.
            let has_faults = self.rng.bool();
            for _ in 0..self.rng.usize(5..120) {
                self.act(has_faults);
                self.watch_over()?;
            }
            for (app, _) in APPS {
                Deployments::set_spec(&mut self.server, app, &json!({"paused": null}));
                self.server.annotate(DEPENDENTS, app, "bumper.dev/pause", Value::Null);
            }
            self.settle()?;
            self.judge_at_rest()?;
        }
        Ok(())
    }

    fn act(&mut self, has_faults: bool) {
        let Self { rng, now, server, deployments, node, past, .. } = self;
        let (app, watch, at) = (APPS[rng.usize(..APPS.len())].0, [SOURCES, DEPENDENTS][rng.usize(..2)], rng.usize(..2));
        let word = if self.is_benign { "good" } else { ["good", "good", "good", "bad", "crash"][rng.usize(..5)] };
        let fresh = format!("{word}{}", server.version);
        match rng.u8(..120) {
            0..4 => {
                server.set(SOURCE_NAMES[at], &fresh);
                past[at].push(fresh);
            }
            4..8 if !has_faults && past[at].len() > 1 => {
                past[at].pop();
                server.set(SOURCE_NAMES[at], past[at].last().unwrap());
            }
            8..11 => Deployments::set_image(server, app, &fresh),
            11..14 => deployments.undo(server, app, rng.usize(1..=2)),
            14..17 => deployments.drain(server, app),
            17..20 => Deployments::set_spec(server, app, &json!({"replicas": rng.u8(..4)})),
            20 => Deployments::set_spec(server, app, &json!({"paused": rng.bool()})),
            21..23 => server.annotate(DEPENDENTS, app, "bumper.dev/pause", rng.bool().to_string()),
            23..50 => _ = deployments.step(server, app),
            50..75 => _ = node.hear(watch, server, *now),
            75..90 => _ = node.hear_of_pods(server, *now),
            90..110 => _ = node.work(server, rng, *now),
            110 => self.stragglers.extend(node.lose_reply(rng, *now)),
            // "While no replica runs, a `rollout undo` is followed by one bump." Its counter can repeat an earlier one.
            111 | 112 if !has_faults || has_rewound_record(server) => {}
            111 => node.relist(watch, server, *now),
            112 => self.stragglers.extend(node.crash(server, Timestamp::UNIX_EPOCH, *now)),
            113 => _ = self.stragglers.pop().map(|write| write.land(server)),
            114.. => {
                // "A pod whose start is reported more than 5 s after a revert is missed."
                while node.hear_of_pods(server, *now) {}
                *now += Duration::from_secs(rng.u64(1..4));
            }
            _ => {}
        }
    }

    /// Runs without users or faults until nothing is left to do, now or later.
    fn settle(&mut self) -> Result<(), Violation> {
        for _ in 0..PATIENCE {
            let mut busy = self.stragglers.pop().map(|write| write.land(&mut self.server)).is_some();
            busy |= self.deployments.step_all(&mut self.server);
            for watch in [SOURCES, DEPENDENTS] {
                busy |= self.node.hear(watch, &self.server, self.now);
            }
            busy |= self.node.work(&mut self.server, &mut self.rng, self.now);
            busy |= self.node.hear_of_pods(&self.server, self.now);
            if !busy {
                let Some(due) = self.node.next_due() else { return Ok(()) };
                self.now = self.now.max(due);
            }
            self.watch_over()?;
        }
        Err(Violation::Restless)
    }

    /// What is checked here holds however far bumper lags, as a change that has arrived cannot leave again.
    fn watch_over(&mut self) -> Result<(), Violation> {
        self.server.set_time(self.node.time_at(self.now));
        for status in self.node.engine.index().statuses() {
            let name = status.key.name.to_string();
            let claim = (status.outcome(), status.record().delivery().map(|change| change.at), status.record().count);
            let is_news = self.claims.insert(name.clone(), claim) != Some(claim);
            match status.outcome() {
                Some(Outcome::Done) if is_news && !self.has_arrived(status) => {
                    return Err(Violation::FalselyDone(name));
                }
                Some(Outcome::Failed(_)) if self.is_benign => return Err(Violation::FalselyFailed(name)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether every pod has started since the dependent's last change or has its content anyway, and one has been ready.
    fn has_arrived(&self, status: DependentStatus<'_>) -> bool {
        let (app, change) = (&self.deployments.apps[&*status.key.name], status.record().delivery().unwrap());
        let since = change.rollout.as_ref().unwrap().since.unwrap().version.0;
        let value_then = |source: &str| {
            let mut history = self.server.history.iter().rev();
            history.find_map(|(watch, update)| match update {
                Update::Applied(it) if *watch == SOURCES && it.name() == source && it.version().0 <= since => {
                    it.0["data"]["k"].as_str()
                }
                _ => None,
            })
        };
        let has_its_content = |pod: &Pod| {
            let mut sources = change.by.iter().filter_map(|label| label.strip_prefix("configmap/"));
            sources.all(|source| pod.content.get(source).map(String::as_str) == value_then(source))
        };
        let has_change = |pod: &Pod| pod.started.is_none_or(|(_, version)| version >= since) || has_its_content(pod);
        app.live().all(has_change) && app.proven.iter().any(has_change)
    }

    fn judge_at_rest(&self) -> Result<(), Violation> {
        let mut is_open = false;
        for status in self.node.engine.index().statuses() {
            let (name, outcome) = (status.key.name.to_string(), status.outcome());
            let app = &self.deployments.apps[&name];
            let present = |source: &String| self.server.get(SOURCES, source).and_then(|it| it.0["data"]["k"].as_str());
            let is_current = |pod: &Pod| pod.content.iter().all(|(source, value)| present(source) == Some(value));
            let (has_content, is_ready) = (app.live().all(is_current), app.live().all(|pod| pod.is_ready));
            let has_failed = matches!(outcome, Some(Outcome::Failed(_)));
            if !(has_content || has_failed || matches!(outcome, Some(Outcome::Undone(_))) || status.awaits_release()) {
                return Err(Violation::Missed(name));
            }
            if has_failed && has_content && is_ready && app.serving().is_some() {
                return Err(Violation::FalselyFailed(name));
            }
            is_open |= status.awaits_release() || has_failed;
        }
        if self.node.pods.is_running() && !is_open { Err(Violation::Restless) } else { Ok(()) }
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
fn every_outcome_is_true_and_no_pod_is_left_with_other_content_unless_an_outcome_says_so() {
    for seed in seeds(200) {
        let mut world = World::new(seed, None);
        if let Err(violation) = world.play() {
            let history: Vec<_> = world.server.history.iter().map(|(_, update)| describe(update)).collect();
            let pods = world.deployments.apps.values().flat_map(|app| &app.pods);
            let pods: Vec<_> = pods.map(|pod| (&pod.name, &pod.content, pod.started, pod.is_ready)).collect();
            let views = world.node.engine.index().statuses().map(|it| {
                format!(
                    "{} {} is {:?}, with {}",
                    it.dependent().version().0,
                    it.key.name,
                    it.outcome(),
                    it.record().encode()
                )
            });
            let (history, views) = (history.join("\n"), views.collect::<Vec<_>>().join("\n"));
            panic!("seed {seed}: {violation:?}, with {pods:?}, after\n{history}\nbumper's view:\n{views}");
        }
    }
}

#[test]
fn it_catches_a_bumper_that_reads_no_pods() {
    let play = |seed| World::new(seed, Some(Bug::IgnoresPods)).play();
    assert!((0..200).any(|seed| matches!(play(seed), Err(Violation::Missed(_)))));
}
