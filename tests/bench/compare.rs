//! The same annotated Deployments under any controller, each on a control plane of its own.
//!
//! Nothing here knows a controller's ways. A rollout is a change of the pod template, and a controller is done when it
//! has been still for a while.

mod harm;
mod results;

use std::str::FromStr;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::bed::{APPS, Bed};
use crate::chart::Panel;
use crate::controller::{Controller, bumper_command};
use crate::fixtures::{Batch, SHARED, configmap, deployment, fresh_value};
use crate::observer::Observer;
use crate::support::{CONFIGMAP, DEPLOYMENT, With, wait_until};
use crate::{Options, progress, staged};

use results::{Results, Roll};

/// Longer than any controller's usual wait before it acts.
const STILL: Duration = Duration::from_secs(5);

/// A roll is repeated only while the rolls so far took less than this, in seconds.
const REPEAT_WITHIN: f64 = 60.0;

#[derive(Clone)]
pub struct Peer {
    name: String,
    command: String,
}

impl FromStr for Peer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').filter(|(name, command)| !name.is_empty() && !command.trim().is_empty());
        let (name, command) = parts.ok_or("expected NAME=COMMAND")?;
        Ok(Self { name: name.to_owned(), command: command.to_owned() })
    }
}

/// Returns the results as Markdown, and as the panels of a chart.
pub fn run(options: &Options) -> (String, Vec<Panel>) {
    let bumper = |name: &str, settings: Value| {
        let rule = settings.with(json!({"preset": "workloads", "annotations": ["bumper", "reloader", "wave"]}));
        // The peers follow Secrets by default.
        let command = bumper_command(&options.bumper, &json!({"secrets": true, "rules": [rule]}));
        Peer { name: name.to_owned(), command }
    };
    let defaults = bumper("bumper, defaults", json!({}));
    let (mut tables, mut panels) = (Vec::new(), Vec::new());
    if !options.harm_only {
        let measure = |peer: &Peer| {
            progress(&peer.name);
            let results = Trial::new(options, peer).run();
            // At once, so that a failure later on does not lose it.
            progress(results.line(None));
            results
        };
        // bumper at its best comes first, as the others are given as multiples of it.
        let ours = [bumper("bumper, quiet: 0s", json!({"quiet": "0s"})), defaults.clone()];
        let all: Vec<_> = ours.iter().chain(&options.peers).map(measure).collect();
        tables.push(results::table(&all));
        panels.extend(results::panels(&all));
    }

    let ours =
        [bumper("bumper, with pins", staged::pinned::rule()), bumper("bumper, with rollout", staged::rule()), defaults];
    let all: Vec<_> = ours.iter().chain(&options.peers).map(|peer| harm::measure(options, peer)).collect();
    tables.push(harm::table(&all));
    panels.push(harm::panel(&all));
    (tables.join("\n"), panels)
}

/// Starts a controller. Also returns whether it came to rest in time.
fn start(bed: &Bed, peer: &Peer, limit: Duration) -> (Controller, bool) {
    let before = bed.requests().watches;
    let controller = Controller::spawn(bed, &peer.command);
    wait_until("the controller to watch", || {
        controller.process.assert_running();
        bed.requests().watches > before
    });
    let rested = bed.settle(&controller, STILL, limit);
    (controller, rested)
}

struct Trial<'a> {
    options: &'a Options,
    peer: &'a Peer,
    deployments: usize,
    /// The first few Deployments each mount one of these too.
    own: Batch,
    observer: Observer,
    bed: Bed,
}

impl<'a> Trial<'a> {
    fn new(options: &'a Options, peer: &'a Peer) -> Self {
        let (bed, deployments, own) = (Bed::start(), options.size(500), Batch::small(options.size(20)));
        bed.grant_everything();
        bed.create(&CONFIGMAP.path(APPS), own.objects().chain([configmap(SHARED, 1000)]));
        let app = |index| {
            let sources = [SHARED, &own.name(index)];
            deployment(&format!("app-{index}"), if index < own.count { &sources } else { &sources[..1] })
        };
        bed.create(&DEPLOYMENT.path(APPS), (0..deployments).map(app));
        let observer = Observer::start(&bed, &DEPLOYMENT.path(APPS), "/spec/template");
        Self { options, peer, deployments, own, observer, bed }
    }

    fn run(&self) -> Results {
        let mut results = Results::new(&self.peer.name, self.deployments, self.own.count);
        if self.steps(&mut results).is_none() {
            results.cut_off = Some(self.options.limit);
        }
        results
    }

    /// `None` once a step runs out of time, as its leftover work would be counted in the next.
    fn steps(&self, results: &mut Results) -> Option<()> {
        progress("  install");
        let (peak, rested) = self.start_and_stop();
        (results.peak, results.on_install) = (peak, Some(self.observer.take_now().total()));
        rested.then_some(())?;

        progress("  restart");
        let (peak, rested) = self.start_and_stop();
        (results.peak, results.on_restart) = (results.peak.max(peak), Some(self.observer.take_now().total()));
        rested.then_some(())?;

        progress("  changes while it is down");
        for index in 0..self.own.count {
            self.bed.edit(&self.own.name(index), &fresh_value());
        }
        let (peak, rested) = self.start_and_stop();
        let changes = self.observer.take_now();
        let missed = (0..self.own.count).filter(|index| !changes.includes(APPS, &format!("app-{index}"))).count();
        (results.peak, results.missed) = (results.peak.max(peak), Some(missed));
        rested.then_some(())?;

        while results.rolls.len() < self.options.runs(5)
            && results.rolls.iter().map(|roll| roll.seconds).sum::<f64>() < REPEAT_WITHIN
        {
            self.roll(results)?;
        }
        results.crowded_peak = Some(self.crowded()?);
        Some(())
    }

    fn start(&self) -> (Controller, bool) {
        start(&self.bed, self.peer, self.options.limit())
    }

    fn start_and_stop(&self) -> (f64, bool) {
        let (controller, rested) = self.start();
        (controller.stop(), rested)
    }

    /// A new process each time, so that a rate limiter has its whole burst.
    fn roll(&self, results: &mut Results) -> Option<()> {
        let (controller, rested) = self.start();
        rested.then_some(())?;
        self.observer.take_now();
        let (before, value) = (self.bed.requests(), fresh_value());
        let start = Instant::now();
        self.bed.edit(SHARED, &value);
        let changes = self.observer.take(self.deployments, self.options.limit());
        let (rolled, is_whole) = (changes.objects(), changes.objects() == self.deployments);
        let seconds = (changes.last().filter(|_| is_whole).unwrap_or_else(Instant::now) - start).as_secs_f64();
        progress(format!("  rolled {rolled} of {} in {seconds:.2} s", self.deployments));

        let rested = is_whole && self.bed.settle(&controller, STILL, self.options.limit());
        results.rolls.push(Roll { rolled, seconds, requests: self.bed.requests() - before });
        results.peak = results.peak.max(controller.stop());
        rested.then_some(())
    }

    /// Peak memory where another namespace holds large ConfigMaps that no Deployment uses.
    fn crowded(&self) -> Option<f64> {
        progress("  among large ConfigMaps");
        let others = self.bed.plane.namespace_named("others");
        self.bed.create(&CONFIGMAP.path(&others.name), Batch::heavy(self.options).into_iter().flat_map(Batch::objects));
        let (controller, rested) = self.start();
        rested.then_some(())?;
        // A delivery proves that it has read them all.
        self.observer.take_now();
        self.bed.edit(&self.own.name(0), &fresh_value());
        (self.observer.take(1, self.options.limit()).objects() > 0).then(|| controller.stop())
    }
}
