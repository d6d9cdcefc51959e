//! What it costs to judge many rollouts by their pods. No controller runs here, so a rollout never ends.

use std::time::{Duration, Instant};

use hyper::Method;
use serde_json::{Value, json};

use crate::bed::Bed;
use crate::controller::Controller;
use crate::fixtures::{SHARED, configmap, fresh_value};
use crate::fleet::{COUNTER, DEPLOYMENTS, RECORD};
use crate::observer::Observer;
use crate::report::{Row, Target, Unit, grouped, median, time};
use crate::support::{CONFIGMAP, DEPLOYMENT, With, workload};
use crate::world::World;
use crate::{Options, progress};

const NAMESPACES: usize = 10;
const REPLICAS: usize = 40;
/// One in ten Deployments uses this source, and all the others use [`SHARED`].
const RARE: &str = "rare";
/// A neighbour is edited only once, so the runs alone and under load each have this many.
const NEIGHBOURS: usize = 8;
const NEIGHBOUR_GAP: Duration = Duration::from_millis(500);

pub fn run(options: &Options) -> Vec<Row> {
    let per_namespace = options.size(50).max(2);
    let workloads = NAMESPACES * per_namespace;
    progress(format!("setting up {workloads} Deployments with {} pods", workloads * REPLICAS));
    let config = json!({"rules": [{"preset": "workloads", "quiet": "0s"}]});
    let mut world = World::new(options, &config, workloads + 2 * NEIGHBOURS);
    let namespaces = world.bed.create_teams(NAMESPACES + 2 * NEIGHBOURS);
    let (teams, neighbours) = namespaces.split_at(NAMESPACES);
    for team in teams {
        let sources = (0..per_namespace).map(|index| if index % 10 == 0 { RARE } else { SHARED });
        fill(&world.bed, team, &sources.collect::<Vec<_>>(), REPLICAS, &running());
    }
    for neighbour in neighbours {
        fill(&world.bed, neighbour, &[SHARED], 1, &crashing());
    }
    world.install(DEPLOYMENTS, RECORD);

    let idle = cost(&world, || {});
    let few = NAMESPACES * per_namespace.div_ceil(10);
    let small = cost(&world, || roll(&world, teams, RARE, few));
    let large = cost(&world, || roll(&world, teams, SHARED, workloads - few));

    let (bumper, _) = world.start();
    let alone = median(&verdict_times(&world, &neighbours[..NEIGHBOURS]));
    drop(bumper);
    // At its start, bumper lists the pods of every namespace in which something is rolling.
    let bumper = Controller::spawn(&world.bed, &world.command);
    bumper.wait_until_ready(options.limit());
    world.bed.admin.send_all(teams.iter().map(|team| world.bed.edit_call(team, SHARED, &fresh_value())));
    let slowest = verdict_times(&world, &neighbours[NEIGHBOURS..]).into_iter().fold(0.0, f64::max);

    let mib = |peak| Unit::Mib.show(peak);
    let memory = format!("Rise in memory, {workloads} workloads rolling among {} pods", grouped(workloads * REPLICAS));
    let requests = format!("Requests about pods with {workloads} workloads rolling, over {few}");
    let delay = "Delay of a verdict, while those pods are listed and their workloads bumped";
    vec![
        Row::new("Requests about pods while nothing rolls", Unit::Count, Target::Exactly(0.0), idle.requests as f64),
        Row::new(memory, Unit::Mib, Target::AtMost(16.0), large.peak - idle.peak).detail(format!(
            "from {} to {}",
            mib(idle.peak),
            mib(large.peak)
        )),
        Row::new(requests, Unit::Growth, Target::AtMost(1.0), large.requests as f64 / small.requests as f64)
            .detail(format!("from {} to {}", small.requests, large.requests)),
        Row::new(delay, Unit::Seconds, Target::AtMost(1.0), (slowest - alone).max(0.0)).detail(format!(
            "{} at worst in {NEIGHBOURS} edits, against {} alone",
            time(slowest),
            time(alone)
        )),
    ]
}

struct Cost {
    /// The requests about pods.
    requests: usize,
    peak: f64,
}

/// Measures the whole life of one bumper, during which `work` is done.
fn cost(world: &World<'_>, work: impl FnOnce()) -> Cost {
    let before = world.bed.requests();
    let (bumper, _) = world.start();
    work();
    world.settle(&bumper);
    Cost { requests: (world.bed.requests() - before).about_pods, peak: bumper.stop() }
}

fn roll(world: &World<'_>, teams: &[String], source: &str, dependents: usize) {
    let observer = Observer::start(&world.bed, DEPLOYMENTS, COUNTER);
    world.bed.admin.send_all(teams.iter().map(|team| world.bed.edit_call(team, source, &fresh_value())));
    observer.expect(dependents, world.options.limit());
}

/// Edits the source in each namespace in turn, and returns the seconds until the record there says `failed`.
fn verdict_times(world: &World<'_>, neighbours: &[String]) -> Vec<f64> {
    let has_failed = |object: &Value| object.pointer(RECORD).is_some_and(|it| it.to_string().contains("failed"));
    let time_of = |neighbour: &String| {
        let observer = Observer::start_where(&world.bed, &DEPLOYMENT.path(neighbour), RECORD, has_failed);
        let start = Instant::now();
        world.bed.admin.send_all([world.bed.edit_call(neighbour, SHARED, &fresh_value())]);
        let seconds = (observer.expect(1, world.options.limit()) - start).as_secs_f64();
        std::thread::sleep(NEIGHBOUR_GAP);
        seconds
    };
    neighbours.iter().map(time_of).collect()
}

/// Creates a Deployment for each of `sources`, and its pods, which are patched with `state`.
fn fill(bed: &Bed, namespace: &str, sources: &[&str], replicas: usize, state: &Value) {
    bed.create(&CONFIGMAP.path(namespace), [configmap(SHARED, 200), configmap(RARE, 200)]);
    bed.create(&format!("/api/v1/namespaces/{namespace}/serviceaccounts"), [json!({"metadata": {"name": "default"}})]);
    let deployment = |(index, source): (usize, &&str)| {
        workload::manifest(DEPLOYMENT, &format!("app-{index}"), workload::auto(), workload::pod_using(source))
            .with(json!({"spec": {"replicas": replicas}}))
    };
    bed.create(&DEPLOYMENT.path(namespace), sources.iter().enumerate().map(deployment));

    let path = format!("/api/v1/namespaces/{namespace}/pods");
    let pods = || (0..sources.len()).flat_map(|app| (0..replicas).map(move |replica| pod(app, replica)));
    bed.create(&path, pods());
    bed.admin.send_all(pods().map(|pod| {
        let name = pod["metadata"]["name"].as_str().expect("a name");
        bed.admin.call(Method::PATCH, &format!("{path}/{name}/status"), Some(state))
    }));
}

fn pod(app: usize, replica: usize) -> Value {
    let replica_set = format!("app-{app}-6d4f9c7b85");
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": replica_set, "uid": "1", "controller": true});
    json!({
        "metadata": {
            "name": format!("{replica_set}-{replica:05}"),
            "labels": {"app": format!("app-{app}"), "pod-template-hash": "6d4f9c7b85"},
            "ownerReferences": [owner],
        },
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

fn running() -> Value {
    status(
        "True",
        json!({"ready": true, "restartCount": 0, "state": {"running": {"startedAt": "2020-01-01T00:00:00Z"}}}),
    )
}

/// Its counter shows that it was made after the bump, so the verdict can follow as soon as bumper has read it.
fn crashing() -> Value {
    let container = json!({
        "ready": false,
        "restartCount": 2,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 3}},
    });
    status("False", container).with(json!({"metadata": {"annotations": {"bumper.dev/counter": "1"}}}))
}

fn status(ready: &str, container: Value) -> Value {
    let container = container.with(json!({"name": "app", "image": "app:1", "imageID": ""}));
    let conditions = json!([{"type": "Ready", "status": ready}]);
    json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": [container]}})
}
