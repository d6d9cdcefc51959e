//! Scenarios in which the cost must grow only with the work. Most compare bumper's processor time at two sizes.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::bed::{APPS, Bed};
use crate::controller::{Controller, bumper_command};
use crate::fixtures::{Batch, DECOY, SHARED, configmap, fresh_value, mirror, original, propagations};
use crate::fleet::{COUNTER, DEPLOYMENTS, RECORD};
use crate::observer::Observer;
use crate::report::{Row, Target, Unit, grouped, median, time};
use crate::support::{CONFIG_ROLLOUT, CONFIGMAP, DEPLOYMENT, MIRROR, PROPAGATION, workload};
use crate::vitals::Vitals;
use crate::world::{EVERY_COPY, World};
use crate::{Options, progress};

/// The time between two edits of an unrelated ConfigMap, so that bumper meets each one alone.
const EDIT_GAP: Duration = Duration::from_millis(50);

/// Longer than bumper waits before it writes the status of a Mirror or propagation.
const STATUS_WINDOW: Duration = Duration::from_millis(3500);

/// The same Deployments follow few ConfigMaps and then ten times as many, and all of those are edited at once.
pub fn shared_sources(options: &Options) -> Vec<Row> {
    let few = Batch::small(options.size(40));
    let many = Batch::small(few.count * 10);
    let followers = |sources| followers_of(options, &json!({"preset": "workloads"}), options.size(100), sources);
    let small_cost = cost_of_burst(&followers(few), few);
    let world = followers(many);
    let large_cost = cost_of_burst(&world, many);

    // Probes and renewals take processor time too, so they get a burst of their own.
    let (leader, _) = world.start_with(&format!("{} --leader-elect", world.command));
    let observer = Observer::start(&world.bed, DEPLOYMENTS, COUNTER);
    let vitals = Vitals::during(&world.bed, &leader, || {
        burst(&world, many, &observer);
        // A bumper that is being probed never comes to rest, so this waits for the next renewal to be due.
        std::thread::sleep(Duration::from_secs(2));
    });

    let name =
        format!("CPU for {} Deployments that share {} ConfigMaps, over {}", world.targets, many.count, few.count);
    let seconds =
        |name, limit, value: Duration| Row::new(name, Unit::Seconds, Target::AtMost(limit), value.as_secs_f64());
    vec![
        growth(name, 12.0, small_cost, large_cost),
        seconds("Slowest answer of /healthz in that burst", 1.0, vitals.slowest_health),
        seconds("Slowest answer of /metrics in that burst", 1.0, vitals.slowest_metrics),
        seconds("Longest gap between Lease renewals in that burst", 3.0, vitals.longest_lease_gap),
    ]
}

/// A world of adopted Deployments, each of which uses all of `sources`.
pub fn followers_of<'a>(options: &'a Options, rule: &Value, deployments: usize, sources: Batch) -> World<'a> {
    progress(format!("setting up {deployments} Deployments that share {} ConfigMaps", sources.count));
    let mut world = World::new(options, &json!({"rules": [rule]}), deployments);
    world.bed.install_crds(&options.bumper, &[CONFIG_ROLLOUT]);
    world.bed.create(&CONFIGMAP.path(APPS), sources.objects());
    let uses: Value = (0..sources.count).map(|index| json!({"configMapRef": {"name": sources.name(index)}})).collect();
    let pod = workload::pod(json!({"envFrom": uses}));
    let deployment = |index| workload::manifest(DEPLOYMENT, &format!("app-{index}"), workload::auto(), pod.clone());
    world.bed.create(&DEPLOYMENT.path(APPS), (0..deployments).map(deployment));
    world.install(DEPLOYMENTS, RECORD);
    world
}

fn cost_of_burst(world: &World<'_>, sources: Batch) -> f64 {
    let (bumper, _) = world.start();
    let observer = Observer::start(&world.bed, DEPLOYMENTS, COUNTER);
    median_cost(world, &bumper, || {
        burst(world, sources, &observer);
        world.settle(&bumper);
        // A bumper that lags by more than `quiet` may bump again, which must not count for the next burst.
        observer.take_now();
    })
}

/// Edits every source, and waits until bumper has bumped every Deployment.
fn burst(world: &World<'_>, sources: Batch, observer: &Observer) {
    let World { bed, targets, options, .. } = world;
    bed.admin.send_all((0..sources.count).map(|index| bed.edit_call(APPS, &sources.name(index), &fresh_value())));
    assert_eq!(observer.take(*targets, options.limit()).objects(), *targets, "Deployments that were bumped");
}

/// `namespaces` lists so many that their watches need more sockets than the soft limit of open files allows.
pub fn many_namespaces(options: &Options) -> Row {
    let (count, open_files) = (options.size(300), options.size(1024));
    progress(format!("setting up {count} listed namespaces"));
    let bed = Bed::start();
    let namespaces = bed.create_teams(count);
    for namespace in &namespaces {
        let deployment = workload::manifest(DEPLOYMENT, "app", workload::auto(), workload::pod_using(SHARED));
        bed.create(&CONFIGMAP.path(namespace), [configmap(SHARED, 200)]);
        bed.create(&DEPLOYMENT.path(namespace), [deployment]);
    }
    let config = json!({"namespaces": namespaces, "secrets": true, "rules": [{"preset": "workloads", "quiet": "0s"}]});
    bed.grant_for(&options.bumper, &config);

    let adoptions = Observer::start(&bed, DEPLOYMENTS, RECORD);
    let bumper = Controller::spawn(&bed, &with_soft_limit(open_files, &options.bumper, &config));
    let ready = bumper.wait_until_ready(options.limit());
    adoptions.expect(count, options.limit());
    let bumps = Observer::start(&bed, DEPLOYMENTS, COUNTER);
    bed.admin.send_all(namespaces.iter().map(|namespace| bed.edit_call(namespace, SHARED, &fresh_value())));
    let bumped = bumps.take(count, options.limit());
    assert_eq!(bumped.total(), bumped.objects(), "bumps, and Deployments that were bumped");

    let name = format!("Namespaces bumped, of {count} listed under a soft limit of {} open files", grouped(open_files));
    let (sockets, ready) = (grouped(bumper.sockets()), time(ready.as_secs_f64()));
    Row::new(name, Unit::Count, Target::Exactly(count as f64), bumped.objects() as f64)
        .detail(format!("{sockets} sockets; ready in {ready}"))
}

fn with_soft_limit(open_files: usize, bumper: &Path, config: &Value) -> String {
    format!(r#"/bin/sh -c 'ulimit -Sn {open_files} && exec "$@"' sh {}"#, bumper_command(bumper, config))
}

/// A ConfigMap that no Mirror selects is edited beside one Mirror with one copy, and then beside many large ones.
pub fn many_mirrors(options: &Options) -> Row {
    let (sources, namespaces) = (Batch::small(options.size(20).max(2)), options.size(500));
    progress(format!("setting up {} Mirrors with {namespaces} copies each", sources.count));
    let world = World::that_copies(options, &json!([]), 0);
    let bed = &world.bed;
    let teams = bed.create_teams(namespaces);
    bed.create(&CONFIGMAP.path(APPS), sources.objects());
    let (bumper, _) = world.start();

    let cost_after_adding = |mirrors: Vec<Value>, copies: usize| {
        let observer = Observer::start(bed, EVERY_COPY, "/data/value");
        bed.create(&MIRROR.path(""), mirrors);
        observer.expect(copies, options.limit());
        settle_with_status(&world, &bumper);
        let edits = options.size(40).max(5);
        let cost = median_cost(&world, &bumper, || {
            for _ in 0..edits {
                bed.edit(DECOY, &fresh_value());
                std::thread::sleep(EDIT_GAP);
            }
            world.settle(&bumper);
        });
        cost / edits as f64
    };
    let small_cost = cost_after_adding(vec![mirror(SHARED, &json!({"namespaces": [teams[0]]}))], 1);
    let to_all_teams = json!({"namespaceSelector": {"matchLabels": {"copy": "yes"}}});
    let large = (0..sources.count).map(|index| mirror(&sources.name(index), &to_all_teams));
    let large_cost = cost_after_adding(large.collect(), sources.count * namespaces);

    let name =
        format!("CPU for an unrelated edit beside {} Mirrors of {namespaces} copies, over one of 1", sources.count);
    growth(name, 2.0, small_cost, large_cost)
}

/// One source is edited under few propagations in one namespace, and then under ten times as many.
pub fn many_propagations(options: &Options) -> Row {
    let few = options.size(50);
    let many = few * 10;
    progress(format!("setting up {few} and then {many} propagations"));
    let world = World::that_copies(options, &json!([]), 0);
    let bed = &world.bed;
    let team = bed.create_teams(1).remove(0);
    bed.create(&CONFIGMAP.path(APPS), [original("original")]);
    let (bumper, _) = world.start();
    let observer = Observer::start(bed, EVERY_COPY, "/data/value");

    let [small_cost, large_cost] = [0..few, few..many].map(|added| {
        bed.create(&PROPAGATION.path(&team), propagations(added.clone()));
        observer.expect(added.len(), options.limit());
        settle_with_status(&world, &bumper);
        median_cost(&world, &bumper, || {
            bed.edit("original", &fresh_value());
            observer.expect(added.end, options.limit());
            settle_with_status(&world, &bumper);
        })
    });
    growth(format!("CPU for one edit under {many} propagations, over {few}"), 12.0, small_cost, large_cost)
}

fn settle_with_status(world: &World<'_>, bumper: &Controller) {
    assert!(world.bed.settle(bumper, STATUS_WINDOW, world.options.limit()), "bumper does not come to rest");
}

/// bumper's processor time for `work` in seconds, as the median of a few runs.
fn median_cost(world: &World<'_>, bumper: &Controller, work: impl Fn()) -> f64 {
    let cost = |_| {
        let before = bumper.cpu_time();
        work();
        bumper.cpu_time().checked_sub(before).expect("no busy thread to have ended").as_secs_f64()
    };
    median(&(0..world.options.runs(3)).map(cost).collect::<Vec<_>>())
}

pub fn growth(name: String, limit: f64, from: f64, to: f64) -> Row {
    Row::new(name, Unit::Growth, Target::AtMost(limit), to / from).detail(format!(
        "from {} to {}",
        time(from),
        time(to)
    ))
}
