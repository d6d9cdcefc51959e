//! Staged rollouts to Deployments whose pods run. This file has the bad edits, and `good_edit` the good ones.

mod good_edit;
pub mod pinned;
pub mod shared_sources;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::bed::APPS;
use crate::controller::{Controller, bumper_command, run_as_admin};
use crate::fixtures::{SHARED, mirror};
use crate::fleet::{self, BAD_VALUE, COUNTER, DEPLOYMENTS, RECORD};
use crate::floor::COPIES;
use crate::observer::Observer;
use crate::report::{Row, Target, Unit, grouped, time};
use crate::support::kubelet::Kubelet;
use crate::support::{CONFIG_ROLLOUT, CONFIGMAP, DEPLOYMENT, MIRROR, Signal, wait_until, workload};
use crate::world::World;
use crate::{Options, progress};

const CONFIG_ROLLOUTS: &str = "/apis/bumper.dev/v1alpha1/configrollouts";

/// It is short, as a long soak would hide any time that bumper loses.
const SOAK: Duration = Duration::from_secs(1);

/// A bumper that has done nothing for this long is not just soaking.
const STILL: Duration = Duration::from_secs(3);

/// A rule with the default steps.
pub fn rule() -> Value {
    json!({"preset": "workloads", "quiet": "0s", "rollout": {"soak": format!("{}s", SOAK.as_secs())}})
}

/// One control plane serves a tenth of the Deployments first, and then all of them.
pub fn one_source(options: &Options, add: &mut impl FnMut(Row)) {
    let mut world = World::new(options, &json!({"rules": [rule()]}), 0);
    world.bed.install_crds(&options.bumper, &[CONFIG_ROLLOUT]);
    let _kubelet = Kubelet::start(&world.bed.plane);
    let in_apps = |numbers: std::ops::Range<usize>| numbers.map(|number| (APPS, format!("app-{number}"))).collect();
    let few = options.size(50);

    add_deployments(&mut world, in_apps(0..few));
    let small = good_edit::bumper_alone(&world);
    add_deployments(&mut world, in_apps(few..few * 10));
    good_edit::race(&world, &small).into_iter().for_each(&mut *add);
    bad_edit(&world, add);
}

/// A Mirror copies the source to many namespaces, each of which has one Deployment.
pub fn through_copies(options: &Options) -> Vec<Row> {
    let namespaces = options.size(200);
    let mut world = World::that_copies(options, &json!([rule()]), namespaces);
    world.bed.plane.wait_until_served(CONFIG_ROLLOUT);
    let _kubelet = Kubelet::start(&world.bed.plane);
    let teams = world.bed.create_teams(namespaces);
    let to_all_teams = json!({"namespaceSelector": {"matchLabels": {"copy": "yes"}}});
    world.bed.create(&MIRROR.path(""), [mirror(SHARED, &to_all_teams)]);
    world.install(COPIES.path, COPIES.pointer);
    world.targets = 0;
    add_deployments(&mut world, teams.iter().map(|team| (team.as_str(), "app".to_owned())).collect());

    fleet::make_untidy(&world.bed, options.limit());
    let (bumper, _) = world.start();
    let copies = Observer::start(&world.bed, COPIES.path, COPIES.pointer);
    let time_to_halt = edit_until_halted(&world, &bumper);
    copies.expect(namespaces, options.limit());
    let name = format!("Apps harmed by one bad edit of a source that is copied to {namespaces} namespaces");
    vec![
        count(name, 1, fleet::count_harmed(&world.bed, BAD_VALUE, options.limit())).detail(time_to_halt),
        count("ConfigRollouts for that edit", 1, phases(&world).len()),
    ]
}

/// Creates a Deployment for each namespace and name. Returns once their pods run and bumper has adopted them.
fn add_deployments(world: &mut World<'_>, names: Vec<(&str, String)>) {
    let (bed, added, limit) = (&world.bed, names.len(), world.options.limit());
    progress(format!("setting up {added} Deployments with pods"));
    bed.admin.send_all(names.into_iter().map(|(namespace, name)| {
        let deployment = workload::manifest(DEPLOYMENT, &name, workload::auto(), workload::pod_using(SHARED));
        bed.admin.call(hyper::Method::POST, &DEPLOYMENT.path(namespace), Some(&deployment))
    }));
    fleet::wait_until_finished(bed, limit);
    let adoptions = Observer::start(bed, DEPLOYMENTS, RECORD);
    let (bumper, _) = world.start();
    adoptions.expect(added, limit);
    bumper.stop();
    // A record raises the generation, which the Deployment controller has yet to observe.
    fleet::wait_until_finished(bed, limit);
    world.targets += added;
}

/// Makes a bad edit, kills bumper during the halt, and reverts the edit under the next bumper.
fn bad_edit(world: &World<'_>, add: &mut impl FnMut(Row)) {
    let World { bed, options, targets, .. } = world;
    let config = json!({"rules": [rule()]});
    let command = bumper_command(&options.bumper, &config);
    let source = format!("configmap/{SHARED}");
    let wait = || run_as_admin(bed, &options.bumper, &["wait", "-n", APPS, &source], &config);
    let good_value = bed.admin.get(&format!("{}/{SHARED}", CONFIGMAP.path(APPS)))["data"]["value"].take();
    fleet::make_untidy(bed, options.limit());
    let bumps = Observer::start(bed, DEPLOYMENTS, COUNTER);

    let (bumper, _) = world.start_with(&command);
    let time_to_halt = edit_until_halted(world, &bumper);
    let name = format!("Apps harmed by one bad edit, of {}", grouped(*targets));
    add(count(name, 1, fleet::count_harmed(bed, BAD_VALUE, options.limit())).detail(time_to_halt));
    let code_in_halt = wait();

    bumper.process.signal(Signal::KILL);
    drop(bumper);
    let (bumper, _) = world.start_with(&command);
    settle(world, &bumper);
    let row =
        count("The same, after a SIGKILL during the halt", 1, fleet::count_harmed(bed, BAD_VALUE, options.limit()));
    add(row.detail(format!("the ConfigRollout is {}", phases(world).join(", "))));

    bed.edit(SHARED, good_value.as_str().expect("a value"));
    wait_for_phase(world, "Complete");
    settle(world, &bumper);
    let changes = bumps.take_now();
    let row = count("Deployments bumped by that edit and its revert", 1, changes.objects());
    add(row.detail(format!("{} bumps", changes.total())));
    assert_eq!(fleet::count_harmed(bed, BAD_VALUE, options.limit()), 0, "apps that are still harmed after the revert");
    let row =
        Row::new("Exit code of `bumper wait` in the halt", Unit::Count, Target::Exactly(1.0), code_in_halt.into());
    add(row.detail(format!("{} after the revert", wait())));
}

/// Makes a bad edit, and waits for the halt and for bumper to rest. Returns how long the halt took, in words.
fn edit_until_halted(world: &World<'_>, bumper: &Controller) -> String {
    let start = Instant::now();
    world.bed.edit(SHARED, BAD_VALUE);
    wait_for_phase(world, "Halted");
    let seconds = start.elapsed().as_secs_f64();
    settle(world, bumper);
    format!("Halted after {}", time(seconds))
}

fn settle(world: &World<'_>, bumper: &Controller) {
    assert!(world.bed.settle(bumper, STILL, world.options.limit()), "bumper does not come to rest");
}

fn wait_for_phase(world: &World<'_>, phase: &str) {
    wait_until(&format!("a ConfigRollout to be {phase}"), || phases(world).iter().any(|found| found == phase));
}

/// The phase of each ConfigRollout in the cluster.
fn phases(world: &World<'_>) -> Vec<String> {
    let phase = |rollout: &Value| rollout["status"]["phase"].as_str().unwrap_or_default().to_owned();
    world.bed.list(CONFIG_ROLLOUTS).iter().map(phase).collect()
}

fn count(name: impl Into<String>, target: usize, found: usize) -> Row {
    Row::new(name, Unit::Count, Target::Exactly(target as f64), found as f64)
}
