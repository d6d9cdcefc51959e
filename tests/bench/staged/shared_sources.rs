//! Many staged rollouts at once, which all concern the same Deployments.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{CONFIG_ROLLOUTS, STILL, rule};
use crate::Options;
use crate::bed::APPS;
use crate::costs::{followers_of, growth};
use crate::fixtures::{Batch, SHARED, configmap, fresh_value};
use crate::fleet::{self, COUNTER, RECORD};
use crate::observer::Observer;
use crate::report::{Row, Target, Unit, time};
use crate::support::kubelet::Kubelet;
use crate::support::{CONFIGMAP, DEPLOYMENT, With, workload};
use crate::world::World;

/// The time between two edits in the neighbour's namespace.
const NEIGHBOUR_GAP: Duration = Duration::from_secs(1);

/// The same Deployments use few ConfigMaps and then ten times as many, and all of those are edited at once.
pub fn run(options: &Options) -> Vec<Row> {
    let (few, apps) = (Batch::small(options.size(40)), options.size(50));
    let many = Batch::small(few.count * 10);
    let [(small, _), (large, slowest)] = [few, many].map(|sources| measure(options, apps, sources));
    let name = format!("CPU for {apps} staged Deployments that share {} ConfigMaps, over {}", many.count, few.count);
    let neighbour =
        Row::new("Slowest bump in another namespace meanwhile", Unit::Seconds, Target::AtMost(1.0), slowest);
    vec![growth(name, 12.0, small, large), neighbour]
}

/// Returns bumper's processor time until every rollout is complete, and the neighbour's longest wait, both in seconds.
fn measure(options: &Options, apps: usize, sources: Batch) -> (f64, f64) {
    let world = followers_of(options, &rule().with(json!({"quiet": "2s"})), apps, sources);
    let (bed, limit) = (&world.bed, options.limit());
    let _kubelet = Kubelet::start(&bed.plane);
    fleet::wait_until_finished(bed, limit);
    let (bumper, _) = world.start();
    let neighbour = add_neighbour(&world);
    world.settle(&bumper);

    let bumps = Observer::start(bed, &DEPLOYMENT.path(APPS), COUNTER);
    let neighbours_bumps = Observer::start(bed, &DEPLOYMENT.path(&neighbour), COUNTER);
    let (began, before, mut slowest) = (Instant::now(), bumper.cpu_time(), Duration::ZERO);
    bed.admin.send_all((0..sources.count).map(|index| bed.edit_call(APPS, &sources.name(index), &fresh_value())));
    loop {
        let edited_at = Instant::now();
        bed.admin.send_all([bed.edit_call(&neighbour, SHARED, &fresh_value())]);
        let wait = neighbours_bumps.expect(1, limit) - edited_at;
        if wait > NEIGHBOUR_GAP {
            crate::progress(format!("  the neighbour has waited {}", time(wait.as_secs_f64())));
        }
        slowest = slowest.max(wait);
        std::thread::sleep(NEIGHBOUR_GAP);
        let rollouts = bed.list(CONFIG_ROLLOUTS);
        let complete =
            rollouts.iter().filter(|it| it["metadata"]["namespace"] == APPS && it["status"]["phase"] == "Complete");
        if complete.count() == sources.count {
            break;
        }
        assert!(began.elapsed() < limit, "the rollouts do not complete");
    }
    assert!(bed.settle(&bumper, STILL, limit), "bumper does not come to rest");
    let cpu = bumper.cpu_time().checked_sub(before).expect("no busy thread to have ended");
    assert_eq!(bumps.take_now().objects(), apps, "Deployments that were bumped");
    crate::progress(format!("  the rollouts took {}", time(began.elapsed().as_secs_f64())));
    (cpu.as_secs_f64(), slowest.as_secs_f64())
}

/// Creates a Deployment in another namespace that waits for no quiet, and returns that namespace.
fn add_neighbour(world: &World<'_>) -> String {
    let (bed, namespace) = (&world.bed, world.bed.create_teams(1).remove(0));
    let adoption = Observer::start(bed, &DEPLOYMENT.path(&namespace), RECORD);
    let annotations = workload::auto().with(json!({"bumper.dev/quiet": "0s"}));
    bed.create(&CONFIGMAP.path(&namespace), [configmap(SHARED, 200)]);
    bed.create(
        &DEPLOYMENT.path(&namespace),
        [workload::manifest(DEPLOYMENT, "app", annotations, workload::pod_using(SHARED))],
    );
    adoption.expect(1, world.options.limit());
    fleet::wait_until_finished(bed, world.options.limit());
    namespace
}
