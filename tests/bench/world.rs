//! A control plane that is filled with objects, and the steps of bumper's life on it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::bed::{APPS, Bed};
use crate::controller::{Controller, bumper_command};
use crate::fixtures::{Batch, DECOY, SHARED, configmap, fresh_value, mirror};
use crate::floor::{BUMPS, COPIES, MODELS};
use crate::observer::Observer;
use crate::support::{CONFIGMAP, MIRROR, MODEL, PROPAGATION, Signal, rule};
use crate::{Options, progress};

/// Longer than the pause between two Events while bumper is busy.
const STILL: Duration = Duration::from_millis(500);

/// Lists the copies of all Mirrors and propagations.
pub const EVERY_COPY: &str = "/api/v1/configmaps?labelSelector=bumper.dev/owner-uid";

pub struct World<'a> {
    pub options: &'a Options,
    pub bed: Bed,
    /// How many objects a change of the shared source reaches.
    pub targets: usize,
    /// The size of the sources' data.
    payload: usize,
    /// The shell command that runs bumper here.
    pub command: String,
    /// The most memory that any bumper has had here so far, in MiB.
    pub peak: f64,
}

impl<'a> World<'a> {
    /// Has the shared source and its decoy, and grants the rights that `config` needs.
    pub fn new(options: &'a Options, config: &Value, targets: usize) -> Self {
        let bed = Bed::start();
        bed.grant_for(&options.bumper, config);
        bed.create(&CONFIGMAP.path(APPS), [configmap(SHARED, 1000), configmap(DECOY, 1000)]);
        Self { options, bed, targets, payload: 0, command: bumper_command(&options.bumper, config), peak: 0.0 }
    }

    /// Each dependent refers to the shared source and to its share of the others. bumper has adopted them all.
    pub fn of_dependents(options: &'a Options, dependents: usize, sources: &[Batch]) -> Self {
        let count: usize = sources.iter().map(|batch| batch.count).sum();
        progress(format!("setting up {count} sources and {dependents} dependents"));
        let mut world = Self::new(options, &json!({"rules": [rule()]}), dependents);
        world.payload = sources.iter().map(|batch| batch.count * batch.bytes).sum();
        let bed = &world.bed;
        bed.plane.install(MODEL);
        bed.create(&CONFIGMAP.path(APPS), sources.iter().flat_map(|batch| batch.objects()));
        let dependent = |index| {
            let share = |batch: &Batch| {
                let batch = *batch;
                (index..batch.count).step_by(dependents).map(move |source| batch.name(source))
            };
            let names: Vec<_> = sources.iter().flat_map(share).chain([SHARED.to_owned()]).collect();
            MODEL.dependent(&format!("model-{index}"), &names.iter().map(String::as_str).collect::<Vec<_>>())
        };
        bed.create(&MODEL.path(APPS), (0..dependents).map(dependent));
        world.install(MODELS, "/metadata/annotations/seen.bumper.dev~1models");
        world
    }

    /// Has bumper's CRDs, and a config with these rules that also copies ConfigMaps.
    pub fn that_copies(options: &'a Options, rules: &Value, targets: usize) -> Self {
        let config = json!({"rules": rules, "copies": {"mirrors": ["ConfigMap"], "propagations": true}});
        let world = Self::new(options, &config, targets);
        world.bed.install_crds(&options.bumper, &[MIRROR, PROPAGATION]);
        world
    }

    /// A Mirror has copied the shared source to each namespace.
    pub fn of_copies(options: &'a Options, namespaces: usize) -> Self {
        progress(format!("setting up {namespaces} namespaces"));
        let mut world = Self::that_copies(options, &json!([]), namespaces);
        world.bed.create_teams(namespaces);
        let to_all_teams = json!({"namespaceSelector": {"matchLabels": {"copy": "yes"}}});
        world.bed.create(&MIRROR.path(""), [mirror(SHARED, &to_all_teams)]);
        world.install(COPIES.path, COPIES.pointer);
        world
    }

    /// Runs the first bumper, until it has written to every target.
    pub fn install(&mut self, path: &str, pointer: &'static str) {
        let observer = Observer::start(&self.bed, path, pointer);
        let (bumper, _) = self.start();
        if self.targets > 0 {
            observer.expect(self.targets, self.options.limit());
        }
        self.peak = bumper.stop();
    }

    /// Returns once bumper is idle, with the time that it took to be ready.
    pub fn start(&self) -> (Controller, Duration) {
        self.start_with(&self.command)
    }

    /// Like [`Self::start`], for a variation of the command.
    pub fn start_with(&self, command: &str) -> (Controller, Duration) {
        let bumper = Controller::spawn(&self.bed, command);
        let ready = bumper.wait_until_ready(self.options.limit());
        self.settle(&bumper);
        (bumper, ready)
    }

    pub fn settle(&self, bumper: &Controller) {
        assert!(self.bed.settle(bumper, STILL, self.options.limit()), "bumper does not come to rest");
    }

    /// Starts bumper on what an earlier one left, and counts its writes.
    pub fn restart(&self) -> (Controller, usize) {
        let before = self.bed.requests();
        let (bumper, _) = self.start();
        // A write that waited on a timer would escape the short window.
        self.bed.settle(&bumper, Duration::from_secs(3), self.options.limit());
        (bumper, (self.bed.requests() - before).writes)
    }

    /// Takes bumper through a change, a relist of everything, and another change.
    pub fn strain(&mut self, bumper: Controller) {
        self.change(&bumper);
        progress("  forcing a relist");
        // Frozen, it neither backs off during the outage nor lists before the first reading.
        bumper.process.signal(Signal::STOP);
        self.bed.restart_api_server();
        let before = self.bed.reading();
        bumper.process.signal(Signal::CONT);
        let deadline = std::time::Instant::now() + self.options.limit();
        loop {
            self.settle(&bumper);
            let now = self.bed.reading();
            let listed = |resource| now.listed_bytes(resource) - before.listed_bytes(resource);
            // No dependent is as small as 500 bytes, with its record.
            if listed("configmaps") >= self.payload && listed("models") >= self.targets * 500 {
                progress(format!("  it listed {:.1} MB", (listed("configmaps") + listed("models")) as f64 / 1e6));
                break;
            }
            assert!(std::time::Instant::now() < deadline, "bumper did not list everything again");
        }
        self.change(&bumper);
        self.peak = self.peak.max(bumper.stop());
    }

    fn change(&self, bumper: &Controller) {
        let observer = Observer::start(&self.bed, BUMPS.path, BUMPS.pointer);
        self.bed.edit(SHARED, &fresh_value());
        observer.expect(self.targets, self.options.limit());
        self.settle(bumper);
    }
}
