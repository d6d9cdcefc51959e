//! Staged rollouts and windows, played through the real index against a model of the Deployment controller.

mod announcements;
mod copies;
mod interruptions;
mod untidy;
mod users;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, ROLLOUTS, Replica, SOURCES, Server, counter_of},
    deployments::{Deployments, rule},
};
use crate::bump::{
    engine::gate::Gate,
    model::{dependent::DependentKey, hold::Hold},
};

/// The soak is 10 s, and the deadline 60 s.
const RULE: &str = "quiet: 0s, health: {deadline: 60s}, rollout: {soak: 10s";
/// This is long enough for a member to fail, and for all steps to pass.
const LONG: u64 = 100;
const NOBODY: &str = "";

/// Deployments with names of one letter, and the ConfigMaps `cm` and `other`, which have the keys `k` and `j`.
struct Fleet {
    config: String,
    server: Server,
    deployments: Deployments,
    replica: Replica,
    /// The counters when [`Self::run`] last returned.
    counters: BTreeMap<String, u32>,
}

impl Fleet {
    /// The Deployments `a` to `h` all use the whole of `cm`.
    fn new() -> Self {
        Self::of("}", &[("abcdefgh", &["cm"])])
    }

    /// `rest` continues [`RULE`], and must close its `rollout`.
    fn of(rest: &str, groups: &[(&str, &[&str])]) -> Self {
        let (config, mut server, mut deployments) =
            (rule(&format!("{RULE}{rest}")), Server::default(), Deployments::default());
        for source in groups.iter().flat_map(|(_, sources)| *sources).chain(&["cm"]) {
            let (name, key) = source.split_once('.').unwrap_or((source, "k"));
            server.apply(SOURCES, name, json!({"data": {"k": "first", "j": "first", key: "first"}}));
        }
        for (names, sources) in groups {
            names.chars().for_each(|name| deployments.create(&mut server, &name.to_string(), sources));
        }
        // The model's clock goes by writes, so it must be ahead of every creation.
        let mut replica = Replica::start(&config, &server);
        replica.run(&mut server, 1000);
        let mut fleet = Self { config, server, deployments, replica, counters: BTreeMap::new() };
        assert_eq!(fleet.run(2), NOBODY);
        fleet
    }

    /// Lets time pass. Returns the names of the Deployments that were bumped meanwhile, once for each bump.
    fn run(&mut self, seconds: u64) -> String {
        for _ in 0..seconds {
            self.replica.run(&mut self.server, 1);
            while self.deployments.step_all(&mut self.server) {}
        }
        let apps = self.server.objects.iter().filter(|((of, _), _)| *of == DEPENDENTS);
        let bumps = apps.map(|((_, name), object)| {
            let seen = self.counters.entry(name.clone()).or_default();
            let earlier = std::mem::replace(seen, counter_of(object).max(*seen));
            name.repeat((*seen - earlier) as usize)
        });
        bumps.collect()
    }

    /// Runs until nothing more happens. Returns the bumps, with a space between those that came at different times.
    fn waves(&mut self) -> String {
        let waves: Vec<_> = (0..LONG).map(|_| self.run(1)).filter(|wave| !wave.is_empty()).collect();
        waves.join(" ")
    }

    fn edit(&mut self, value: &str) {
        self.server.set("cm", value);
    }

    fn edit_key(&mut self, key: &str, value: &str) {
        self.server.apply(SOURCES, "cm", json!({"data": {key: value}}));
    }

    fn annotate(&mut self, names: &str, key: &str, value: &str) {
        for name in names.chars() {
            self.server.annotate(DEPENDENTS, &name.to_string(), &format!("bumper.dev/{key}"), value);
        }
    }

    fn set_crashing(&mut self, names: &str, is_crashing: bool) {
        for name in names.chars() {
            self.deployments.app(&name.to_string()).is_down = is_crashing;
        }
        self.deployments.step_all(&mut self.server);
    }

    fn scale_to_zero(&mut self, names: &str) {
        for name in names.chars() {
            self.server.apply(DEPENDENTS, &name.to_string(), json!({"spec": {"replicas": 0}}));
        }
    }

    /// An unfinished rollout waits a day for its source to come back.
    fn delete_source_for_good(&mut self) {
        self.server.delete(SOURCES, "cm");
        self.replica.run(&mut self.server, 25 * 3600);
    }

    fn restart(&mut self) {
        self.replica = self.replica.restarted(&self.config, &self.server);
    }

    fn status(&self, source: &str) -> &Value {
        self.server.rollout(source).map_or(&Value::Null, |rollout| &rollout.0["status"])
    }

    fn phase(&self) -> &str {
        self.status("cm")["phase"].as_str().unwrap_or("none")
    }

    fn hold(&self, name: &str) -> Option<Hold> {
        let key = DependentKey { namespace: "ns".into(), name: name.into(), ..DependentKey::default() };
        match self.replica.engine.index().status(&key)?.gate(self.replica.now) {
            Gate::Held(hold) => Some(hold),
            _ => None,
        }
    }

    /// Makes a bad edit, which halts at the first Deployment.
    fn halted(mut self) -> Self {
        self.edit("bad");
        assert_eq!((&*self.waves(), self.phase()), ("a", "Halted"));
        self
    }
}
