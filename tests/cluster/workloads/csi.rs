//! Rotations of secrets-store CSI volumes, under the real Deployment controller. The tests stand in for the driver, with
//! a look-alike of its CRD.

use std::sync::Once;

use crate::support::workload::*;
use crate::support::*;

const MOUNT: Kind = Kind {
    group: "secrets-store.csi.x-k8s.io",
    version: "v1",
    name: "SecretProviderClassPodStatus",
    plural: "secretproviderclasspodstatuses",
};

/// A namespace on a plane that has pods and the CRD.
fn namespace() -> Namespace {
    static CRD: Once = Once::new();
    CRD.call_once(|| install_crd(Plane::with_pods()));
    Plane::with_pods().namespace()
}

/// Like the driver's, the CRD has no status subresource.
fn install_crd(plane: &Plane) {
    let mut crd = MOUNT.crd();
    crd["spec"]["versions"][0]["subresources"] = json!({});
    plane.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    plane.wait_until_served(MOUNT);
}

fn start(ns: &Namespace) -> Bumper {
    let rule = json!({"kinds": [DEPLOYMENT.reference()], "annotations": ["bumper", "reloader"]});
    ns.bumper().preset("workloads").rule(rule).config(json!({"csi": true})).start()
}

/// A Deployment whose only source is a volume of the class `vault`.
fn with_volume(ns: &Namespace, name: &str, annotations: Value, replicas: usize) -> Object {
    let csi = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "vault"}});
    let pod = pod(json!({})).with(json!({"volumes": [{"name": "secrets", "csi": csi}]}));
    ns.create(manifest(DEPLOYMENT, name, annotations, pod).with(json!({"spec": {"replicas": replicas}})))
}

/// Waits until the Deployment runs only pods of its present template, and returns the status of each. A pod that has
/// none yet gets one, with the version that `version_of` gives for its name.
fn mount(workload: &Object, version_of: impl Fn(&str) -> String) -> Vec<Object> {
    let pods = wait_for("the rollout", || {
        let (object, pods) = (workload.get(), workload.pods());
        let counts = ["replicas", "updatedReplicas", "availableReplicas"].map(|count| &object["status"][count]);
        let is_observed = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        (is_observed && counts.iter().all(|count| **count == object["spec"]["replicas"] && **count == pods.len()))
            .then_some(pods)
    });
    let status_of = |pod: &str| {
        let status = Object { ns: workload.ns.clone(), kind: MOUNT, name: format!("{pod}-{}-vault", workload.ns.name) };
        if !status.exists() {
            let fields =
                json!({"podName": pod, "secretProviderClassName": "vault", "objects": objects(&version_of(pod))});
            let object = MOUNT.object(&status.name).with(json!({"status": fields}));
            workload.ns.plane.admin.post(&MOUNT.path(&workload.ns.name), &object);
        }
        status
    };
    pods.iter().map(|pod| status_of(&pod.name)).collect()
}

fn objects(version: &str) -> Value {
    json!([{"id": "password", "version": version}, {"id": "user", "version": "1"}])
}

fn rotate(status: &Object, version: &str) {
    status.patch(json!({"status": {"objects": objects(version)}}));
}

fn rotate_all(statuses: &[Object], version: &str) {
    for status in statuses {
        rotate(status, version);
    }
}

/// Writes the status again, with its objects in the other order.
fn reorder(status: &Object) {
    let reversed: Value = status.get()["status"]["objects"].as_array().unwrap().iter().rev().cloned().collect();
    status.patch(json!({"status": {"objects": reversed}}));
}

/// Waits until the record notes what this many pods have started with.
fn wait_until_noted(workload: &Object, pods: usize) {
    wait_until("the pods' contents to be noted", || {
        let record: Value = serde_json::from_str(&workload.wait_for_record()).unwrap();
        record["csi"]["classes"]["vault"]["pods"].as_object().is_some_and(|noted| noted.len() == pods)
    });
}

/// A Deployment of one pod, and that pod's status, once bumper has noted that it has started with the version 1.
fn followed(ns: &Namespace, name: &str) -> (Object, Object) {
    let web = with_volume(ns, name, auto(), 1);
    let status = mount(&web, |_| "1".into()).remove(0);
    wait_until_noted(&web, 1);
    (web, status)
}

#[test]
fn one_rotation_gives_one_bump_however_many_pods_see_it_and_also_if_bumper_was_down() {
    let ns = namespace();
    let web = with_volume(&ns, "web", auto(), 3);
    let first = mount(&web, |_| "0".into());
    // These pods have been rotated before bumper is installed.
    rotate_all(&first, "1");
    let bumper = start(&ns);
    wait_until_noted(&web, 3);
    first.iter().for_each(reorder);
    bumper.expect_counters(&[(&web, 0)]);

    rotate(&first[2], "2");
    web.wait_for_counter(1);
    rotate_all(&first, "2");
    let second = mount(&web, |_| "2".into());
    bumper.cli().run("wait deploy/web").expect(0);
    assert_mentions(&web.wait_for_event("Bumped").to_string(), &["secretproviderclass/vault"]);
    let bumper = bumper.kill().start();
    bumper.expect_counters(&[(&web, 1)]);

    let stopped = bumper.kill();
    rotate_all(&second, "3");
    stopped.start().expect_counters(&[(&web, 2)]);
}

#[test]
fn new_pods_with_versions_of_their_own_are_no_rotation_and_hide_none() {
    let ns = namespace();
    let bumper = start(&ns);
    let (web, first) = followed(&ns, "web");
    web.patch(json!({"spec": {"replicas": 3}}));
    let all = mount(&web, str::to_owned);
    wait_until_noted(&web, 3);

    let stopped = bumper.kill();
    all.iter().for_each(reorder);
    let bumper = stopped.start();
    bumper.expect_counters(&[(&web, 0)]);

    // The first pod gets what a younger one has started with.
    let younger = all.iter().find(|status| status.name != first.name).unwrap();
    first.patch(json!({"status": {"objects": younger.get()["status"]["objects"]}}));
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn versions_that_change_at_every_poll_cause_no_loop_also_across_a_restart() {
    let ns = namespace();
    let mut bumper = start(&ns);
    let web = with_volume(&ns, "web", auto(), 1);
    for count in 1..=2 {
        let status = mount(&web, |_| count.to_string()).remove(0);
        wait_until_noted(&web, 1);
        rotate(&status, &format!("poll-{count}"));
        web.wait_for_counter(count);
    }
    let status = mount(&web, |_| "3".into()).remove(0);

    for poll in ["a", "b"] {
        rotate(&status, poll);
        assert_eq!(web.wait_for_event("RotationLoop")["type"], "Warning");
        bumper = bumper.kill().start();
        bumper.expect_counters(&[(&web, 2)]);
    }
    assert_mentions(
        &bumper.cli().run("explain deploy/web").stdout,
        &["held", "seems to get new versions at every poll"],
    );
}

#[test]
fn a_bump_for_an_edit_does_not_begin_a_loop_again() {
    let ns = namespace();
    let (bumper, app) = (start(&ns), ns.configmap("app"));
    let web = with_volume(&ns, "web", auto().with(json!({"bumper.dev/configmaps": "app"})), 1);
    let poll = |then: &dyn Fn()| {
        let status = mount(&web, str::to_owned).remove(0);
        bumper.settle();
        rotate(&status, &format!("after-{}", status.name));
        then();
    };
    poll(&|| web.wait_for_counter(1));
    poll(&|| web.wait_for_counter(2));
    poll(&|| _ = web.wait_for_event("RotationLoop"));

    app.edit();
    web.wait_for_counter(3);

    poll(&|| wait_until("the loop to be stopped", || bumper.cli().run("status").stderr.contains("at every poll")));
    assert_eq!(web.counter(), 3);
}

#[test]
fn a_pause_holds_a_rotation_and_the_commands_say_so() {
    let ns = namespace();
    let bumper = start(&ns);
    let (web, status) = followed(&ns, "web");
    web.annotate("bumper.dev/pause", "true");
    let cli = bumper.cli();
    assert_mentions(&cli.run("explain deploy/web").stdout, &["secretproviderclass/vault: up to date"]);

    rotate(&status, "2");

    assert_mentions(
        &cli.run("wait deploy/web --timeout 2s").expect(1).both(),
        &["paused", "secretproviderclass/vault"],
    );
    let viewer = ns.cli().without_config().as_user(&cli::Account::with_role(&ns, "view"));
    assert_mentions(&viewer.run("explain deploy/web").stdout, &["unknown", "you may not list"]);
    let bumper = bumper.kill().start();
    bumper.expect_counters(&[(&web, 0)]);
    web.annotate("bumper.dev/pause", Value::Null);
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_held_rotation_outlasts_the_status_that_showed_it() {
    let ns = namespace();
    let bumper = start(&ns);
    let webs = ["deleted", "made-again"].map(|name| {
        let (web, status) = followed(&ns, name);
        web.annotate("bumper.dev/pause", "true");
        rotate(&status, "2");
        web
    });
    bumper.wait_for_metric(r#"bumper_pending{state="held"}"#, 2);
    bumper.settle();

    let stopped = bumper.kill();
    webs.iter().flat_map(|web| mount(web, |_| "2".into())).for_each(|status| status.delete());
    mount(&webs[1], |_| "2".into());
    for web in &webs {
        web.annotate("bumper.dev/pause", Value::Null);
    }

    stopped.start().expect_counters(&[(&webs[0], 1), (&webs[1], 1)]);
}

#[test]
fn a_status_that_has_gone_while_bumper_was_down_is_unknown_until_the_driver_writes_it_again() {
    let ns = namespace();
    let bumper = start(&ns);
    let (web, status) = followed(&ns, "web");
    let stopped = bumper.kill();
    rotate(&status, "2");
    status.delete();
    let bumper = stopped.start();

    let gone = "has no SecretProviderClassPodStatus";
    assert_mentions(&bumper.cli().run("explain deploy/web").stdout, &["secretproviderclass/vault: unknown", gone]);
    assert_mentions(&bumper.cli().run("status web").stdout, &["unknown"]);
    assert_mentions(&bumper.cli().run("wait deploy/web --timeout 5s").expect(1).stderr, &[gone]);

    mount(&web, |_| "2".into());
    bumper.expect_counters(&[(&web, 1)]);
}

/// Timestamps have whole seconds.
fn wait_for_next_second() {
    let second = || k8s_openapi::jiff::Timestamp::now().as_second();
    let present = second();
    wait_until("the next second", || second() > present);
}

#[test]
fn a_workload_that_was_created_and_rotated_while_bumper_was_down_is_bumped() {
    let ns = namespace();
    let bumper = start(&ns);
    let (older, _) = followed(&ns, "older");
    let stopped = bumper.kill();
    (0..2).for_each(|_| wait_for_next_second());
    let [rotated, unchanged] = ["rotated", "unchanged"].map(|name| with_volume(&ns, name, auto(), 1));
    mount(&unchanged, |_| "1".into());
    rotate_all(&mount(&rotated, |_| "1".into()), "2");

    stopped.start().expect_counters(&[(&rotated, 1), (&unchanged, 0), (&older, 0)]);
}

#[test]
fn among_more_pods_than_the_record_notes_the_first_sight_is_no_change_and_any_pod_shows_a_rotation() {
    let ns = namespace();
    let web = with_volume(&ns, "web", auto(), 70);
    let statuses = mount(&web, |_| "0".into());
    for status in &statuses {
        rotate(status, &status.name);
    }
    let bumper = start(&ns);
    wait_until_noted(&web, 16);
    let bumper = bumper.kill().start();
    bumper.expect_counters(&[(&web, 0)]);

    wait_for_next_second();
    rotate(&statuses[69], "2");
    web.wait_for_counter(1);
}

/// Scales up to two pods, and returns the status of the new one, which has started with this version.
fn add_pod(web: &Object, version: &str) -> Object {
    let first = web.pods().remove(0);
    web.patch(json!({"spec": {"replicas": 2}}));
    mount(web, |_| version.into()).into_iter().find(|status| !status.name.starts_with(&first.name)).unwrap()
}

#[test]
fn a_pod_that_has_both_started_and_been_rotated_while_bumper_was_down_gives_a_bump() {
    let ns = namespace();
    let bumper = start(&ns);
    let (web, _) = followed(&ns, "web");

    let stopped = bumper.kill();
    rotate(&add_pod(&web, "1"), "2");

    stopped.start().expect_counters(&[(&web, 1)]);
}

#[test]
fn a_release_that_is_under_way_carries_a_rotation_also_across_a_restart() {
    let ns = namespace();
    let bumper = start(&ns);
    let (web, status) = followed(&ns, "web");
    web.set_room(false);
    set_image(&web, 2);
    web.wait_for_pod("be pending", |pod| !pod.ready);
    rotate(&status, "2");
    wait_until("the release to be noted", || web.wait_for_record().contains("release"));

    let bumper = bumper.kill().spawn();
    bumper.wait_until_ready();

    assert_mentions(&bumper.cli().run("wait deploy/web --timeout 5s").expect(1).stderr, &["a release carries"]);
    web.set_room(true);
    mount(&web, |_| "2".into());
    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn a_pod_that_started_with_other_versions_while_bumper_was_down_is_no_rotation() {
    let ns = namespace();
    let bumper = start(&ns);
    let (web, first) = followed(&ns, "web");

    let stopped = bumper.kill();
    add_pod(&web, "its own");
    reorder(&first);
    let bumper = stopped.start();
    bumper.expect_counters(&[(&web, 0)]);

    rotate(&first, "2");
    bumper.expect_counters(&[(&web, 1)]);
}

/// The ConfigMap `app`, on the plane that has the admission policy.
fn app_for_pins() -> Object {
    static CRD: Once = Once::new();
    let plane = crate::pins::with_controllers::plane();
    CRD.call_once(|| install_crd(plane));
    plane.namespace().configmap("app")
}

fn start_pinning(ns: &Namespace) -> Bumper {
    let rule =
        json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s", "rollout": {"pin": true}});
    ns.bumper().config(json!({"csi": true, "rules": [rule]})).start()
}

/// The ConfigMap `app`, and two Deployments that are pinned to it and have a volume.
fn pinned() -> (Object, [Object; 2], Bumper) {
    let app = app_for_pins();
    let bumper = start_pinning(&app.ns);
    let webs = ["web-0", "web-1"].map(|name| with_volume(&app.ns, name, auto(), 1));
    for web in &webs {
        web.patch(json!({"spec": {"template": {"spec": pod_using("app")}}}));
        web.wait_until("be pinned", |it| it["spec"]["template"]["metadata"]["annotations"][pins::PINS].is_string());
        web.wait_for_pods(&["first"]);
    }
    (app, webs, bumper)
}

#[test]
fn a_rotation_that_was_rolled_back_with_a_bad_edit_goes_out_alone() {
    let (app, [web, other], bumper) = pinned();
    other.delete();
    let status = mount(&web, |_| "1".into()).remove(0);
    wait_until_noted(&web, 1);
    let (stopped, pod) = (bumper.stop(), web.pods().remove(0).name);
    rotate(&status, "2");
    app.set("crash");

    let bumper = stopped.start();

    web.wait_for_event("RolledBack");
    web.wait_for_pod("replace the first", |it| it.ready && it.name != pod);
    web.wait_for_pods(&["first"]);
    wait_until("status to tell the two apart", || bumper.cli().run("status").stdout.contains("done, after a rollback"));
    assert_mentions(&bumper.cli().run("explain deploy/web-0").stdout, &["that was bump 1, and bump 2 stands"]);
}

#[test]
fn a_rotation_waits_with_a_change_that_was_rolled_back_to_no_pin() {
    let app = app_for_pins();
    let web = with_volume(&app.ns, "web", auto(), 1);
    web.patch(json!({"spec": {"template": {"spec": pod_using("app")}}}));
    let status = mount(&web, |_| "1".into()).remove(0);
    let bumper = start_pinning(&app.ns);
    wait_until_noted(&web, 1);
    app.set("crash");
    web.wait_for_event("RolledBack");

    rotate(&status, "2");
    web.wait_until("note the rotation", |it| it["metadata"]["annotations"].to_string().contains("rotated"));
    assert_eq!((web.counter(), bumper.metric("bumper_rollbacks_total")), (0, 1));
    assert_mentions(&bumper.cli().run("explain deploy/web").stdout, &["secretproviderclass/vault: changed"]);

    app.set("first");
    web.wait_for_counter(2);
}

#[test]
fn a_rotation_needs_no_step_and_leaves_a_halted_change_pinned() {
    let (app, webs, bumper) = pinned();
    let status = mount(&webs[1], |_| "1".into()).remove(0);
    wait_until_noted(&webs[1], 1);
    app.set("crash");
    crate::staging::wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 1}));

    rotate(&status, "2");

    webs[1].wait_for_counter(1);
    mount(&webs[1], |_| "2".into());
    webs[1].wait_for_pods(&["first"]);
    assert_mentions(&bumper.cli().run("status web-1").stdout, &["held"]);
}

#[test]
fn reloaders_annotations_choose_the_classes() {
    const AUTO: &str = "reloader.stakater.com/auto";
    let ns = namespace();
    let cases = [
        (json!({AUTO: "true"}), 1),
        (json!({"secretproviderclass.reloader.stakater.com/auto": "true"}), 1),
        (json!({"secretproviderclass.reloader.stakater.com/reload": "other, va.*"}), 1),
        (json!({AUTO: "true", "secretproviderclasses.exclude.reloader.stakater.com/reload": "vault"}), 0),
        (json!({"secret.reloader.stakater.com/auto": "true"}), 0),
        (auto().with(json!({"bumper.dev/exclude": "secretproviderclass/vault"})), 0),
    ];
    let create = |(n, (annotations, bumps))| (with_volume(&ns, &format!("web-{n}"), annotations, 1), bumps);
    let webs: Vec<_> = cases.into_iter().enumerate().map(create).collect();
    let statuses: Vec<_> = webs.iter().flat_map(|(web, _)| mount(web, |_| "1".into())).collect();
    let bumper = start(&ns);
    webs.iter().filter(|(_, bumps)| *bumps > 0).for_each(|(web, _)| wait_until_noted(web, 1));

    rotate_all(&statuses, "2");

    bumper.expect_counters(&webs.iter().map(|(web, bumps)| (web, *bumps)).collect::<Vec<_>>());
}

#[test]
fn without_the_crd_bumper_is_ready_and_follows_the_other_sources() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let web = with_volume(&ns, "web", auto().with(json!({"bumper.dev/configmaps": "app"})), 1);
    let bumper = start(&ns);
    web.wait_for_record();

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(bumper.http("/readyz").0, 200);
    assert_mentions(&bumper.cli().run("check").both(), &["install the secrets-store CSI driver"]);

    // This is how the record is left if the driver is removed.
    let (cli, _stopped, digest) = (bumper.cli(), bumper.stop(), "A".repeat(16));
    let mut record: Value = serde_json::from_str(&web.wait_for_record()).unwrap();
    record["csi"] = json!({"classes": {"vault": {"pods": {&digest: digest}}}});
    web.annotate("seen.bumper.dev/workloads", record.to_string());
    assert_mentions(&cli.run("explain deploy/web").stdout, &["secretproviderclass/vault: unknown"]);
}

#[test]
fn the_commands_say_that_a_class_is_followed_through_its_workloads() {
    const CLASS: Kind = Kind { name: "SecretProviderClass", plural: "secretproviderclasses", ..MOUNT };
    let ns = namespace();
    ns.plane.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &CLASS.crd());
    ns.plane.wait_until_served(CLASS);
    for command in ["explain", "wait"] {
        let output = ns.cli().without_config().run(&format!("{command} secretproviderclass/vault"));
        assert_mentions(&output.expect(2).stderr, &["name a workload that mounts it"]);
    }
}
