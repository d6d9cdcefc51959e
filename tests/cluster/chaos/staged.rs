//! The users and the operator of the staged rule. They edit its sources, and report how each bump has fared.
//!
//! The first fleet is halted before the faults begin, and fixed after they end. The others get one change after another.

mod oracle;

use std::time::{Duration, Instant};

use fastrand::Rng;
use hyper::Method;

pub use self::oracle::Verdict;
use self::oracle::{BAD, Fleet, Progress, STEPS, judge};
use super::history::Cluster::Home;
use super::history::{Id, Version, revision};
use super::world::{World, content, source};
use crate::support::*;

/// The label of the Models that the staged rule follows, and the other rule does not.
pub const STAGED: &str = "example.com/staged";

const FLEETS: usize = 3;
/// Every second one follows the source's copy in another namespace.
const DEPENDENTS: usize = 8;
const PACE: Duration = Duration::from_millis(250);
/// A change that is complete or halted stays so for this long, in which no bump may come.
const REST: Duration = Duration::from_secs(1);

pub fn staged_rule() -> Value {
    let phase = |phase: &str| json!([{"path": "$.status.phase", "in": [phase]}]);
    rule().with(json!({
        "name": "staged",
        "selector": STAGED,
        "health": {"changed": "$.status.counter", "ready": phase("Healthy"), "failed": phase("Failed")},
        "rollout": {"steps": [STEPS[0], STEPS[1], "100%"], "soak": "200ms"},
    }))
}

pub struct Staged<'a> {
    world: &'a World,
    rng: Rng,
    groups: Vec<Group>,
    next_step: Instant,
    values: usize,
}

struct Group {
    fleet: Fleet,
    last_good_value: String,
    /// The revisions of the writes that were acknowledged, and that the observer has yet to see.
    unseen: Vec<u64>,
    at_rest_since: Option<Instant>,
}

impl<'a> Staged<'a> {
    /// Returns once the first fleet is halted.
    pub fn start(world: &'a World, rng: Rng) -> Self {
        let group = |n| {
            let fleet = create_fleet(world, &format!("staged{n}"));
            Group { fleet, last_good_value: "first".into(), unseen: Vec::new(), at_rest_since: None }
        };
        let mut staged =
            Self { world, rng, groups: (0..FLEETS).map(group).collect(), next_step: Instant::now(), values: 0 };
        staged.halt_first_fleet();
        staged
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(|group| group.fleet.source.group())
    }

    /// Answers the bumps, and gives each fleet that has rested its next change. Call it as often as you like.
    pub fn step(&mut self) {
        if Instant::now() < self.next_step {
            return;
        }
        for index in 1..FLEETS {
            let progress = self.operate(index);
            let since = &mut self.groups[index].at_rest_since;
            *since = (progress != Progress::Spreading).then(|| since.unwrap_or_else(Instant::now));
            if since.is_some_and(|since| since.elapsed() >= REST) {
                let value = match (progress, self.rng.usize(..4)) {
                    (Progress::Halted, 0 | 1) => self.groups[index].last_good_value.clone(),
                    (Progress::Complete, 0) => format!("{BAD} {}", self.value()),
                    _ => self.value(),
                };
                self.edit(index, value);
            }
        }
        self.next_step = Instant::now() + PACE;
    }

    /// Fixes what is halted, and goes on until every change is complete or the time is up.
    pub fn finish(&mut self, deadline: Instant) {
        let mut unfinished: Vec<_> = (0..FLEETS).collect();
        while !unfinished.is_empty() && Instant::now() < deadline {
            unfinished.retain(|&index| {
                let progress = self.operate(index);
                if progress == Progress::Halted {
                    let fix = self.value();
                    self.edit(index, fix);
                }
                progress != Progress::Complete
            });
            std::thread::sleep(PACE);
        }
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        self.groups.iter().map(|group| judge(&group.fleet, &self.history(&group.fleet))).collect()
    }

    /// The failed dependent then recovers, so that nothing but the stored halt holds the others back.
    fn halt_first_fleet(&mut self) {
        self.edit(0, BAD.into());
        wait_until("a dependent to fail", || self.operate(0) == Progress::Halted);
        let (admin, fleet) = (&self.world.observer.witness(Home).admin, &self.groups[0].fleet);
        wait_until("the halt to be stored", || {
            admin.get(&CONFIG_ROLLOUT.path(&fleet.source.namespace))["items"][0]["status"]["phase"] == "Halted"
        });
        for failed in self.history(fleet).iter().filter(|version| version.status["phase"] == "Failed") {
            report(self.world, &failed.id, failed.counter, "Healthy");
        }
    }

    /// Reports on each bump that has no answer yet. Returns how far the fleet's latest change has come.
    fn operate(&mut self, index: usize) -> Progress {
        let history = self.history(&self.groups[index].fleet);
        let Group { fleet, unseen, .. } = &mut self.groups[index];
        let latest = |id: &Id| history.iter().rfind(|version| version.id == *id).expect("an object of the fleet");
        unseen.retain(|revision| !history.iter().rev().any(|it| it.id.cluster == Home && it.revision == *revision));
        if !unseen.is_empty() {
            return Progress::Spreading;
        }
        let phase = if oracle::is_bad(&latest(&fleet.source).data) { "Failed" } else { "Healthy" };
        for dependent in fleet.dependents.iter().map(latest).filter(|it| it.status["counter"] != it.counter) {
            unseen.push(report(self.world, &dependent.id, dependent.counter, phase));
        }
        judge(fleet, &history).progress
    }

    fn edit(&mut self, index: usize, value: String) {
        let Group { fleet: Fleet { source, .. }, last_good_value, unseen, at_rest_since } = &mut self.groups[index];
        let edited = self.world.send(source, &Method::PATCH, Some(&content(source, "value", &value)));
        unseen.push(revision(&edited));
        *at_rest_since = None;
        if !oracle::is_bad(&edited["data"]) {
            *last_good_value = value;
        }
    }

    fn value(&mut self) -> String {
        self.values += 1;
        self.values.to_string()
    }

    fn history(&self, fleet: &Fleet) -> Vec<Version> {
        self.world.observer.history(fleet.source.group())
    }
}

fn create_fleet(world: &World, name: &str) -> Fleet {
    let [origin, copy] = ["shared", "near"].map(|namespace| Id::new(Home, CONFIGMAP, namespace, name));
    world.send(&origin, &Method::POST, Some(&source(&origin, "first")));
    wait_until(&format!("the copy {copy}"), || world.observer.has_seen(&copy, |_| true));

    let dependent = |n: usize| Id::new(Home, MODEL, &[&origin, &copy][n % 2].namespace, &format!("{name}-{n}"));
    let dependents: Vec<_> = (0..DEPENDENTS).map(dependent).collect();
    for id in &dependents {
        // It gets its label last, so that the rule never sees it without a status.
        world.send(id, &Method::POST, Some(&MODEL.object(&id.name)));
        report(world, id, 0, "Healthy");
        let joining = json!({"metadata": {"labels": {STAGED: "yes"}}, "spec": {"configMaps": [name]}});
        world.send(id, &Method::PATCH, Some(&joining));
    }
    for id in &dependents {
        wait_until(&format!("{id} to be adopted"), || {
            world.send(id, &Method::GET, None)["metadata"]["annotations"]["seen.bumper.dev/staged"].is_string()
        });
    }
    Fleet { source: origin, dependents }
}

/// Writes how the bump to `counter` has fared, and returns the revision of that write.
fn report(world: &World, id: &Id, counter: i64, phase: &str) -> u64 {
    let status = Id { name: format!("{}/status", id.name), ..id.clone() };
    revision(&world.send(&status, &Method::PATCH, Some(&json!({"status": {"counter": counter, "phase": phase}}))))
}
