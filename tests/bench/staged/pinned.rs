//! Staged rollouts with pins, to Deployments of two pods.

use std::collections::BTreeSet;
use std::time::Instant;

use hyper::Method;
use serde_json::{Value, json};

use super::{count, good_edit, settle, wait_for_phase};
use crate::bed::APPS;
use crate::controller::Controller;
use crate::fixtures::{Batch, SHARED, fresh_value, mirror};
use crate::fleet::{self, BAD_VALUE, COUNTER, DEPLOYMENTS, PODS};
use crate::floor::COPIES;
use crate::observer::{Observer, metadata};
use crate::report::{Row, Target, Unit, grouped};
use crate::scenarios::against_floor;
use crate::support::kubelet::Kubelet;
use crate::support::pins::{PINS, REVISION};
use crate::support::{CONFIG_ROLLOUT, CONFIGMAP, DEPLOYMENT, MIRROR, REPLICA_SET, With, wait_until, workload};
use crate::world::World;
use crate::{Options, progress};

const PAIRS: usize = 5;

pub fn rule() -> Value {
    super::rule().with(json!({"rollout": {"pin": true}}))
}

pub fn one_source(options: &Options) -> Vec<Row> {
    let (mut world, _kubelet) = world_with_pins(options);
    world.targets = options.size(100);
    let apps: Vec<_> = (0..world.targets).map(|number| (APPS, format!("app-{number}"), SHARED.to_owned())).collect();
    create_pinned(&world, &apps, 2).stop();

    let (runs, outcome) = good_edit::pairs(&world, options.runs(PAIRS));
    let sum = |of: fn(&good_edit::Run) -> usize| runs.iter().map(of).sum::<usize>() as f64 / runs.len() as f64;
    let exactly_one = |name, value| Row::new(name, Unit::Count, Target::Exactly(1.0), value);
    let mut rows = vec![
        against_floor(format!("One good edit in steps to {} pinned Deployments", world.targets), &outcome, 1.1),
        exactly_one("Revisions for one edit", sum(|run| run.revisions)),
        exactly_one("Writes per pinned bump", sum(|run| run.bump_writes) / world.targets as f64),
    ];
    rows.extend(bad_edit(&world, &format!("to {} pinned Deployments", world.targets)));
    rows
}

/// A Mirror copies the source to many namespaces, each of which has one Deployment.
pub fn through_copies(options: &Options) -> Vec<Row> {
    let mut world = World::that_copies(options, &json!([rule()]), options.size(200));
    world.bed.plane.wait_until_served(CONFIG_ROLLOUT);
    world.bed.plane.install_pin_policy(&options.bumper);
    let _kubelet = Kubelet::start(&world.bed.plane);
    let teams = world.bed.create_teams(world.targets);
    world
        .bed
        .create(&MIRROR.path(""), [mirror(SHARED, &json!({"namespaceSelector": {"matchLabels": {"copy": "yes"}}}))]);
    world.install(COPIES.path, COPIES.pointer);
    let apps: Vec<_> = teams.iter().map(|team| (team.as_str(), "app".to_owned(), SHARED.to_owned())).collect();
    create_pinned(&world, &apps, 2).stop();
    bad_edit(&world, &format!("that is copied to {} namespaces", world.targets))
}

/// How many revisions remain of many edits.
pub fn revisions(options: &Options) -> Vec<Row> {
    let (world, _kubelet) = world_with_pins(options);
    let (bed, edits) = (&world.bed, options.size(1000));
    let bumper = create_pinned(&world, &[(APPS, "app".into(), SHARED.into())], 2);
    let bumps = Observer::start(bed, DEPLOYMENTS, COUNTER);
    for _ in 0..edits {
        bed.edit(SHARED, &fresh_value());
        bumps.expect(1, options.limit());
        wait_until("the rollout", || bed.list(DEPLOYMENTS).iter().all(fleet::has_finished));
    }
    wait_for_phase(&world, "Complete");
    // The sweeps after the last edit come 2, 6 and 14 s later at most.
    assert!(bed.settle(&bumper, super::STILL * 3, options.limit()), "bumper does not come to rest");
    let suffix = |pins: &Value| Some(pins.as_str()?.split_once('=')?.1.to_owned());
    let sets = bed.list(&REPLICA_SET.path(APPS));
    let named: BTreeSet<_> =
        sets.iter().filter_map(|set| suffix(&set["spec"]["template"]["metadata"]["annotations"][PINS])).collect();
    let kept = bed.list(&format!("{}?labelSelector={REVISION}", CONFIGMAP.path(APPS)));
    let kept: BTreeSet<_> =
        kept.iter().filter_map(|it| Some(it["metadata"]["labels"][REVISION].as_str()?.into())).collect();
    let unused = count(format!("Unused revisions after {} edits", grouped(edits)), 5, kept.difference(&named).count());
    let missing = count("Revisions that are named and missing", 0, named.difference(&kept).count());
    bumper.stop();
    vec![unused.detail(format!("{} are in use", named.len())), missing]
}

/// What it costs to pin many large sources at once, in several namespaces, and to restart among their revisions.
pub fn memory(options: &Options) -> Vec<Row> {
    let count = options.size(100);
    let few = options.size(20);
    let [small, fewer, large] = [(count, 200), (few, 900_000), (count, 900_000)].map(|(count, bytes)| {
        let (world, _kubelet) = world_with_pins(options);
        let (batch, teams) = (Batch { count, bytes }, world.bed.create_teams(options.size(20)));
        let team_of = |index: usize| teams[index % teams.len()].as_str();
        for (index, source) in batch.objects().enumerate() {
            world.bed.create(&CONFIGMAP.path(team_of(index)), [source]);
        }
        let apps: Vec<_> = (0..count).map(|index| (team_of(index), batch.name(index), batch.name(index))).collect();
        create_pinned(&world, &apps, 0).stop().max(world.start().0.stop())
    });
    let row = Row::new(
        format!("Peak memory while {count} sources of 900 kB are pinned"),
        Unit::Mib,
        Target::Under(48.0),
        large,
    );
    let [small, fewer] = [small, fewer].map(|peak| Unit::Mib.show(peak));
    vec![row.detail(format!("{fewer} with {few} of them; {small} with sources of 200 bytes"))]
}

fn world_with_pins(options: &Options) -> (World<'_>, Kubelet) {
    let world = World::new(options, &json!({"rules": [rule()]}), 0);
    world.bed.install_crds(&options.bumper, &[CONFIG_ROLLOUT]);
    world.bed.plane.install_pin_policy(&options.bumper);
    let kubelet = Kubelet::start(&world.bed.plane);
    (world, kubelet)
}

/// Creates a Deployment for each namespace, name and source. Returns the bumper that has pinned them, once they run.
fn create_pinned(world: &World<'_>, apps: &[(&str, String, String)], replicas: usize) -> Controller {
    progress(format!("setting up {} pinned Deployments", apps.len()));
    let (bed, (bumper, _)) = (&world.bed, world.start());
    bed.admin.send_all(apps.iter().map(|(namespace, name, source)| {
        let deployment = workload::manifest(DEPLOYMENT, name, workload::auto(), workload::pod_using(source));
        let deployment = deployment.with(json!({"spec": {"replicas": replicas}}));
        bed.admin.call(Method::POST, &DEPLOYMENT.path(namespace), Some(&deployment))
    }));
    settle(world, &bumper);
    let is_pinned = |it: &Value| it["spec"]["template"]["metadata"]["annotations"][PINS].is_string();
    assert!(bed.list(DEPLOYMENTS).iter().all(is_pinned), "a Deployment has no pins");
    if replicas > 0 {
        fleet::wait_until_finished(bed, world.options.limit());
    }
    bumper
}

/// Makes a bad edit while the cluster drains and scales, and then reverts it.
fn bad_edit(world: &World<'_>, what: &str) -> Vec<Row> {
    let (bed, limit, (bumper, _)) = (&world.bed, world.options.limit(), world.start());
    let good_value = bed.admin.get(&format!("{}/{SHARED}", CONFIGMAP.path(APPS)))["data"]["value"].take();
    bed.edit(SHARED, BAD_VALUE);
    wait_until("the first pod with the bad value", || !bed.plane.pods_that_had(BAD_VALUE).is_empty());
    let started = Instant::now();
    fleet::drain_and_scale(bed, limit);
    let exists = |(namespace, _, pod): &(String, String, String)| {
        bed.plane.admin.try_get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).is_some()
    };
    wait_until("the bad pod to go", || !bed.plane.pods_that_had(BAD_VALUE).iter().any(exists));
    let lasted = started.elapsed().as_secs_f64();
    fleet::wait_until_finished(bed, limit);
    settle(world, &bumper);

    let uids = || bed.list(PODS).iter().map(|pod| metadata(pod, "uid")).collect::<BTreeSet<_>>();
    let before = uids();
    bed.edit(SHARED, good_value.as_str().expect("a value"));
    wait_for_phase(world, "Complete");
    settle(world, &bumper);
    vec![
        count(format!("Pods harmed by one bad edit {what}"), 1, bed.plane.pods_that_had(BAD_VALUE).len()),
        Row::new("Time from that pod's start until it is gone", Unit::Seconds, Target::AtMost(30.0), lasted),
        count("Pods that the revert restarts", 0, uids().difference(&before).count()),
    ]
}
