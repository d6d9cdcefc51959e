//! Paired runs of bumper and the floor, on the same objects. Only one of the two is connected at a time.

use std::time::{Duration, Instant};

use crate::fixtures::{SHARED, fresh_value};
use crate::floor::{Floor, Work};
use crate::meter::Requests;
use crate::observer::Observer;
use crate::progress;
use crate::report::{median, time};
use crate::world::World;

/// Before each edit. It lets the two Events of a single bump pass.
const GAP: Duration = Duration::from_millis(40);

/// Before a run, for the API server to finish with the lists that led up to it.
pub const REST: Duration = Duration::from_millis(500);

pub struct Race<'a> {
    pub world: &'a World<'a>,
    pub work: &'static Work,
    /// Edits in a run that are not timed, and those whose median is the run's time.
    pub warm_up: usize,
    pub edits: usize,
}

/// Times are in seconds, one for each pair.
#[derive(Default)]
pub struct Outcome {
    pub bumper: Vec<f64>,
    pub floor: Vec<f64>,
    pub start_up: Vec<f64>,
    /// The floor of `start_up`, where that is measured.
    pub lists: Vec<f64>,
    /// bumper's, from each run's first edit until its Events had drained.
    pub requests: Requests,
    pub deliveries: usize,
    pub cpu_ticks: u64,
    pub peak: f64,
}

impl Outcome {
    pub fn ratios(&self) -> Vec<f64> {
        self.bumper.iter().zip(&self.floor).map(|(bumper, floor)| bumper / floor).collect()
    }
}

impl Race<'_> {
    pub fn run(&self, pairs: usize) -> Outcome {
        let observer = Observer::start(&self.world.bed, self.work.path, self.work.pointer);
        let mut outcome = Outcome::default();
        for pair in 0..pairs {
            // The order alternates, so that neither side always meets the older server.
            for is_bumper in [pair % 2 == 0, pair % 2 == 1] {
                if is_bumper {
                    self.bumper(&observer, &mut outcome);
                } else {
                    outcome.floor.push(self.floor(&observer));
                }
                assert_eq!(observer.take_now().total(), 0, "changes after the run");
            }
            let (bumper, floor) = (time(outcome.bumper[pair]), time(outcome.floor[pair]));
            progress(format!("  pair {} of {pairs}: bumper {bumper}, floor {floor}", pair + 1));
        }
        let cpu = outcome.cpu_ticks as f64 / 100.0 / outcome.deliveries as f64;
        progress(format!("  bumper's processor time for each object, with its Event: {}", time(cpu)));
        outcome
    }

    fn bumper(&self, observer: &Observer, outcome: &mut Outcome) {
        let World { bed, targets, .. } = self.world;
        let (bumper, start_up) = self.world.start();
        assert_eq!(observer.take_now().total(), 0, "changes at bumper's start");
        let (before, cpu) = (bed.requests(), bumper.cpu_ticks());
        std::thread::sleep(REST);
        outcome.bumper.push(self.median_of_edits(observer, || {
            let value = fresh_value();
            std::thread::sleep(GAP);
            let start = Instant::now();
            bed.edit(SHARED, &value);
            start
        }));
        self.world.settle(&bumper);
        outcome.start_up.push(start_up.as_secs_f64());
        outcome.requests = outcome.requests + (bed.requests() - before);
        outcome.deliveries += targets * (self.warm_up + self.edits);
        outcome.cpu_ticks += bumper.cpu_ticks() - cpu;
        outcome.peak = outcome.peak.max(bumper.stop());
    }

    fn floor(&self, observer: &Observer) -> f64 {
        let floor = Floor::start(&self.world.bed, self.work);
        let mut rest = REST;
        self.median_of_edits(observer, || {
            let value = fresh_value();
            let patches = floor.prepare(&value);
            floor.client.pause(std::mem::take(&mut rest) + GAP);
            let start = Instant::now();
            self.world.bed.edit(self.work.source, &value);
            floor.client.send_all(patches);
            start
        })
    }

    /// `edit` returns the moment before it sent the edit.
    fn median_of_edits(&self, observer: &Observer, mut edit: impl FnMut() -> Instant) -> f64 {
        let once = |_| {
            let start = edit();
            (observer.expect(self.world.targets, self.world.options.limit()) - start).as_secs_f64()
        };
        let times: Vec<_> = (0..self.warm_up + self.edits).map(once).collect();
        median(&times[self.warm_up..])
    }
}
