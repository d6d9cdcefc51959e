//! A good edit goes through all steps, under bumper and under a bare client that makes the same steps and soaks.

use std::time::{Duration, Instant};

use super::{SOAK, count, wait_for_phase};
use crate::fixtures::{SHARED, fresh_value};
use crate::fleet::{self, COUNTER, DEPLOYMENTS};
use crate::floor::{Floor, WORKLOAD_BUMPS};
use crate::observer::Observer;
use crate::progress;
use crate::race::{Outcome, REST};
use crate::report::{Row, Target, Unit, grouped, median, time};
use crate::scenarios::{against_floor, tenfold};
use crate::world::World;

/// Each run replaces every pod, so there are few.
const PAIRS: usize = 5;

/// Three for each of the three steps, for its beginning and its counts, and one at the end.
const MAX_STATUS_WRITES: f64 = 10.0;

/// How often the floor looks whether its step has finished.
const POLL: Duration = Duration::from_millis(2);

/// One good edit under bumper.
pub struct Run {
    seconds: f64,
    /// How many Deployments had been bumped by the end of each step.
    steps: Vec<usize>,
    /// Its writes other than Events, revisions and those to the ConfigRollout.
    pub bump_writes: usize,
    pub revisions: usize,
    status_writes: usize,
    cpu_seconds: f64,
    peak: f64,
}

/// The clocks of both sides.
struct Watches {
    bumps: Observer,
    /// A Deployment counts here once it has finished its rollout with a new counter.
    finishes: Observer,
}

pub fn bumper_alone(world: &World<'_>) -> Vec<Run> {
    let watches = Watches::start(world);
    (0..PAIRS).map(|_| bumper(world, &watches)).collect()
}

pub fn pairs(world: &World<'_>, pairs: usize) -> (Vec<Run>, Outcome) {
    let watches = Watches::start(world);
    let (mut runs, mut outcome) = (Vec::new(), Outcome::default());
    for pair in 0..pairs {
        // The order alternates, as each run leaves more ReplicaSets behind.
        for is_bumper in [pair % 2 == 0, pair % 2 == 1] {
            if is_bumper {
                runs.push(bumper(world, &watches));
            } else {
                outcome.floor.push(floor(world, &watches));
            }
        }
    }
    outcome.bumper = runs.iter().map(|run| run.seconds).collect();
    (runs, outcome)
}

/// `small` has the runs with a tenth of the Deployments.
pub fn race(world: &World<'_>, small: &[Run]) -> Vec<Row> {
    let (runs, outcome) = pairs(world, PAIRS);
    let (steps, bumps) = (default_steps(world.targets), world.targets * PAIRS);
    let in_steps = runs.iter().filter(|run| run.steps == steps).count();
    let seen_steps: Vec<_> = runs.iter().map(|run| format!("{:?}", run.steps)).collect();
    let writes: usize = runs.iter().map(|run| run.bump_writes).sum();
    let status_writes = runs.iter().map(|run| run.status_writes).max().unwrap_or_default();
    let growth = |what, measure: fn(&Run) -> f64, show| {
        let of = |runs: &[Run]| median(&runs.iter().map(measure).collect::<Vec<_>>());
        tenfold(&format!("{what} of a staged edit"), of(small), of(&runs), show)
    };
    vec![
        against_floor(format!("One good edit in steps to {} Deployments", grouped(world.targets)), &outcome, 1.1),
        count(format!("Runs with the steps {steps:?}"), PAIRS, in_steps).detail(seen_steps.join(" and ")),
        Row::new("Writes per staged bump", Unit::Count, Target::Exactly(1.0), writes as f64 / bumps as f64)
            .detail(format!("{} for {} bumps", grouped(writes), grouped(bumps))),
        Row::new("Status writes for one edit", Unit::Count, Target::AtMost(MAX_STATUS_WRITES), status_writes as f64),
        growth("CPU", |run| run.cpu_seconds, time),
        growth("Peak memory", |run| run.peak, |peak| Unit::Mib.show(peak)),
        growth("Status writes", |run| run.status_writes as f64, |writes| writes.to_string()),
    ]
}

fn bumper(world: &World<'_>, watches: &Watches) -> Run {
    let World { bed, targets, options, .. } = world;
    let (bumper, _) = world.start();
    let (before, cpu_before) = (bed.reading(), bumper.cpu_time());
    std::thread::sleep(REST);
    let start = Instant::now();
    bed.edit(SHARED, &fresh_value());
    let finishes = watches.finishes.take(*targets, options.limit());
    assert_eq!(finishes.objects(), *targets, "Deployments that finished their rollout");
    wait_for_phase(world, "Complete");
    world.settle(&bumper);
    let bumps = watches.bumps.take_now();
    assert_eq!((bumps.objects(), bumps.total()), (*targets, *targets), "Deployments that were bumped, and bumps");

    let after = bed.reading();
    let to_rollouts = |verb| after.served("configrollouts", verb) - before.served("configrollouts", verb);
    let revisions = after.served("configmaps", "POST") - before.served("configmaps", "POST");
    let run = Run {
        revisions,
        seconds: (finishes.last().expect("a Deployment") - start).as_secs_f64(),
        steps: steps_seen(&bumps.times, &finishes.times),
        bump_writes: (after.requests() - before.requests()).writes
            - revisions
            - to_rollouts("POST")
            - to_rollouts("PATCH"),
        status_writes: to_rollouts("PATCH"),
        cpu_seconds: bumper.cpu_time().checked_sub(cpu_before).expect("no busy thread to have ended").as_secs_f64(),
        peak: bumper.stop(),
    };
    progress(format!("  bumper: {} in the steps {:?}", time(run.seconds), run.steps));
    run
}

/// Returns the seconds from the edit until the last Deployment has finished.
fn floor(world: &World<'_>, watches: &Watches) -> f64 {
    let World { bed, targets, options, .. } = world;
    let floor = Floor::start(bed, &WORKLOAD_BUMPS);
    // The patches name each Deployment's version, so the last writes of the Deployment controller must be in.
    floor.client.pause(REST);
    let value = fresh_value();
    let mut patches = floor.prepare(&value).into_iter();
    floor.client.pause(REST);

    let start = Instant::now();
    bed.edit(WORKLOAD_BUMPS.source, &value);
    let (mut finished, mut last_finish) = (0, start);
    for step in default_steps(*targets) {
        if finished > 0 {
            floor.client.pause(SOAK.saturating_sub(last_finish.elapsed()));
        }
        floor.client.send_all(patches.by_ref().take(step - finished));
        while finished < step {
            assert!(start.elapsed() < options.limit(), "only {finished} of the floor's rollouts finished");
            // Its watches are read only while it pauses.
            floor.client.pause(POLL);
            let finishes = watches.finishes.take_now();
            finished += finishes.objects();
            last_finish = finishes.last().unwrap_or(last_finish);
        }
    }
    watches.bumps.expect(*targets, options.limit());
    let seconds = (last_finish - start).as_secs_f64();
    progress(format!("  floor: {}", time(seconds)));
    seconds
}

/// What `[1, 25%, 100%]` comes to.
fn default_steps(deployments: usize) -> Vec<usize> {
    let mut steps = vec![1, deployments.div_ceil(4), deployments];
    steps.dedup();
    steps
}

/// A step has ended where all bumps so far had finished well before the next one. The two watches can lag behind each
/// other, so half a soak is enough.
fn steps_seen(bumps: &[Instant], finishes: &[Instant]) -> Vec<usize> {
    let ends_step = |count: &usize| bumps.get(*count).is_none_or(|next| finishes[count - 1] + SOAK / 2 <= *next);
    (1..=bumps.len()).filter(ends_step).collect()
}

impl Watches {
    fn start(world: &World<'_>) -> Self {
        Self {
            bumps: Observer::start(&world.bed, DEPLOYMENTS, COUNTER),
            finishes: Observer::start_where(&world.bed, DEPLOYMENTS, COUNTER, fleet::has_finished),
        }
    }
}
