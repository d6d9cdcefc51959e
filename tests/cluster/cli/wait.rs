//! `bumper wait` with the config at hand, and what `status`, `explain` and `check` say of rollouts.

use crate::support::cli::Outcome;
use crate::support::workload::{auto, deployment, manifest, pod_using, set_image};
use crate::support::*;

/// A Deployment that follows the ConfigMap `source`, and whose pods are all available.
pub fn healthy(ns: &Namespace, name: &str, source: &str) -> Object {
    let object = deployment(ns, name, auto(), pod_using(source));
    finish(&object);
    object
}

/// Writes the status that the Deployment controller gives a finished rollout.
pub fn finish(deployment: &Object) {
    report(deployment, 1, "True", "NewReplicaSetAvailable");
}

pub fn stall(deployment: &Object) {
    report(deployment, 2, "False", "ProgressDeadlineExceeded");
}

fn report(deployment: &Object, replicas: u32, status: &str, reason: &str) {
    let status = json!({"status": {
        "observedGeneration": deployment.get()["metadata"]["generation"],
        "replicas": replicas, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        "conditions": [{"type": "Progressing", "status": status, "reason": reason}],
    }});
    let path = format!("{}/{}/status", DEPLOYMENT.path(&deployment.ns.name), deployment.name);
    deployment.ns.plane.admin.send(hyper::Method::PATCH, &path, Some(&status));
}

/// Waits until a running `bumper wait` has printed `text`.
#[track_caller]
pub fn expect_step(waiter: &Process, text: &str) {
    wait_until(&format!("the step {text:?}"), || {
        let is_printed = (waiter.stdout() + &waiter.stderr()).contains(text);
        if !is_printed {
            waiter.assert_running();
        }
        is_printed
    });
}

#[test]
fn it_follows_a_change_through_its_hold_and_its_rollout_without_polling() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), healthy(&ns, "web", "app"));
    let bumper = ns.bumper().preset("workloads").start();
    let cli = bumper.cli();
    assert_eq!(cli.json("status")["items"][0].get("rollout"), Some(&Value::Null));
    assert_eq!(cli.run("wait").expect(0).stdout, "deployment/web: up to date\n1 dependent is up to date.\n");

    web.annotate("bumper.dev/pause", "true");
    app.edit();
    let timeout = [
        "timed out",
        "deployment/web: held",
        "Cannot tell whether a controller is running",
        "Next: run `bumper explain",
    ];
    assert_mentions(&cli.run("wait --timeout 2s").expect(1).stderr, &timeout);
    cli.proxy.forget();
    let waiter = cli.spawn("wait cm/app");
    expect_step(&waiter, "deployment/web: held");
    web.annotate("bumper.dev/pause", Value::Null);
    expect_step(&waiter, "deployment/web: rolling");
    assert_eq!(bumper.cli().json("status")["items"][0]["rollout"], "rolling");
    finish(&web);

    assert_mentions(&Outcome::of(&waiter).expect(0).stdout, &["deployment/web: done"]);
    assert_eq!(cli.proxy.requests(Filter::new("list", "deployments")).len(), 2, "one to begin, and one to confirm");
    assert_eq!(outline(&cli.proxy.writes()), [""; 0]);
}

#[test]
fn a_failure_counts_at_once_but_not_after_a_fix_and_only_for_those_who_are_meant() {
    let ns = Namespace::new();
    let (app, web, _other) = (ns.configmap("app"), healthy(&ns, "web", "app"), ns.configmap("other"));
    healthy(&ns, "bystander", "other").label("team", "b");
    let bumper = ns.bumper().preset("workloads").start();
    let cli = bumper.cli();
    app.edit();
    web.wait_for_counter(1);
    stall(&web);

    assert_mentions(&cli.run("wait").expect(1).stderr, &["deployment/web: failed (its status reports"]);
    assert_mentions(&cli.run("explain deploy/web").expect(0).stdout, &["rollout: failed (its status reports"]);
    for others in ["deploy/bystander", "cm/other", "-l team=b"] {
        assert_mentions(&cli.run(&format!("wait {others}")).expect(0).stdout, &["bystander", "1 dependent"]);
    }

    let setup = bumper.stop();
    app.edit();
    let waiter = cli.spawn("wait deploy/web");
    expect_step(&waiter, "deployment/web: pending");
    let _bumper = setup.start();
    expect_step(&waiter, "deployment/web: rolling");
    finish(&web);
    Outcome::of(&waiter).expect(0);
}

#[test]
fn a_deadline_ends_the_wait_without_any_event_and_so_does_an_undo() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), healthy(&ns, "web", "app"));
    let bumper = ns.bumper().preset("workloads").rule(json!({"health": {"deadline": "2s"}})).start();
    app.edit();
    assert_mentions(&bumper.cli().run("wait").expect(1).stderr, &["deployment/web: failed", "no progress"]);

    web.patch(json!({"spec": {"template": {"metadata": {"annotations": null}}}}));
    assert_mentions(&bumper.cli().run("wait").expect(1).stderr, &["deployment/web: undone", "taken back"]);
}

#[test]
fn a_watch_that_lags_does_not_let_it_pass() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), healthy(&ns, "web", "app"));
    let bumper = ns.bumper().preset("workloads").start();
    let cli = bumper.cli();
    app.edit();
    let waiter = cli.spawn("wait");
    expect_step(&waiter, "deployment/web: rolling");

    // The waiter sees the rollout finish, but not the edit that came before that.
    cli.proxy.hold_watches(CONFIGMAP);
    web.annotate("bumper.dev/pause", "true");
    bumper.settle();
    app.edit();
    finish(&web);
    expect_step(&waiter, "deployment/web: held");

    // It sees a record that is newer than its view of the source.
    app.edit();
    web.annotate("bumper.dev/pause", Value::Null);
    web.wait_for_counter(2);
    finish(&web);
    expect_step(&waiter, "deployment/web: pending");
    cli.proxy.release_watches(CONFIGMAP);
    Outcome::of(&waiter).expect(0);
}

#[test]
fn a_release_that_carries_the_change_is_waited_for() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), healthy(&ns, "web", "app"));
    web.annotate("bumper.dev/quiet", "1h");
    // An annotation raises a Deployment's generation.
    finish(&web);
    let bumper = ns.bumper().preset("workloads").start();
    let cli = bumper.cli();
    app.edit();
    bumper.wait_for_metric("bumper_pending", 1);
    set_image(&web, 2);
    web.annotate("bumper.dev/quiet", Value::Null);
    wait_until("the release to be on record", || web.wait_for_record().contains("release"));

    assert_eq!(cli.json("status")["items"][0]["state"], "pending");
    assert_mentions(&cli.run("explain deploy/web").expect(0).stdout, &["pending", "waits for a release"]);
    let waiter = cli.spawn("wait");
    expect_step(&waiter, "a release carries the change");
    finish(&web);
    Outcome::of(&waiter).expect(0);
    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn a_name_or_a_selector_that_stands_for_nothing_is_an_error() {
    let ns = Namespace::new();
    ns.configmap("unused");
    deployment(&ns, "plain", json!({}), pod_using("unused"));
    let cli = ns.cli().config(json!({"rules": [{"preset": "workloads"}]}));
    for (args, code, message) in [
        ("deploy/absent", 1, "the Deployment absent was not found"),
        ("deploy/plain", 1, "deployment/plain: not followed (no rule follows it"),
        ("cm/unused", 1, "configmap/unused: not followed (no dependent follows it"),
        ("-l app=typo", 1, "no dependent matches the selector"),
        ("web", 2, "expected KIND/NAME"),
        ("deploy/plain -A", 2, "cannot be used with"),
    ] {
        assert_mentions(&cli.run(&format!("wait {args}")).expect(code).stderr, &[message]);
    }
    assert_mentions(&cli.run("wait").expect(0).stdout, &["No dependents found"]);
}

#[test]
fn explain_and_check_tell_what_keeps_a_bump_from_working() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let mut bare = manifest(DEPLOYMENT, "bare", auto(), pod_using("app"));
    bare["spec"]["template"]["metadata"]["annotations"] = Value::Null;
    let file = scratch_dir().join("bare.json");
    std::fs::write(&file, bare.to_string()).unwrap();
    ns.kubectl(&["apply", "-f", file.to_str().unwrap()]);
    let stateful_set = WORKLOADS.into_iter().find(|kind| kind.name == "StatefulSet").unwrap();
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let db = ns.create(manifest(stateful_set, "db", auto(), pod_using("app")).with(on_delete));
    let bumper = ns.bumper().preset("workloads").start();
    let cli = bumper.cli();

    let warning = ["bare `annotations:`", "delete that line", "server-side apply", "$.spec.template.metadata.labels"];
    assert_mentions(&cli.run("explain deploy/bare").expect(0).stdout, &warning);
    let checks = cli.json("check")["checks"].take();
    let check = checks.as_array().unwrap().iter().find(|it| it["subject"] == "last applied configuration").unwrap();
    assert_mentions(&check.to_string(), &warning);
    assert_eq!(check["children"], json!([{"subject": format!("Deployment/{}/bare", ns.name), "state": "warning"}]));

    app.edit();
    db.wait_for_counter(1);
    let explanation = cli.run("explain sts/db").expect(0).stdout;
    assert_mentions(&explanation, &["rollout: unobserved", "OnDelete", "delete the pods"]);
    assert!(!explanation.contains("last applied"), "{explanation}");
    assert_mentions(&cli.run("wait sts/db").expect(0).stdout, &["statefulset/db: unobserved", "OnDelete"]);
}

#[test]
fn with_controllers_a_value_that_stops_the_app_fails_the_wait_and_its_fix_passes() {
    let ns = Plane::with_pods().namespace();
    let app = ns.configmap("app");
    let web = deployment(&ns, "web", auto(), pod_using("app"));
    web.wait_for_pods(&["first"]);
    web.patch(json!({"spec": {"progressDeadlineSeconds": 3}}));
    let bumper = ns.bumper().preset("workloads").rule(json!({"quiet": "1s"})).start();
    let cli = bumper.cli();

    app.set("bad");
    let failed = cli.run("wait cm/app").expect(1);
    assert_mentions(&failed.stdout, &["deployment/web: rolling"]);
    assert_mentions(&failed.stderr, &["deployment/web: failed (pod web-", "is not ready"]);
    assert_eq!(web.running_values(), ["first"]);

    web.patch(json!({"spec": {"progressDeadlineSeconds": 600}}));
    app.set("fixed");
    assert_mentions(&cli.run("wait cm/app").expect(0).stdout, &["deployment/web: done"]);
    assert_eq!(web.running_values(), ["fixed"]);
}

#[test]
fn a_mirror_that_lacks_a_key_fails_the_wait_at_once() {
    let plane = copying::plane();
    let [home, platform, team] = ["home", "platform", "team"].map(|name| plane.namespace_named(name));
    let origin = platform.configmap("app");
    origin.set_key("other", "a");
    let keys = json!({"keys": ["value", "other"]});
    let mirror = plane.mirror("app", copying::spec(CONFIGMAP, &platform, &team).with(keys));
    let bumper = copying::setup_with_rules(&home, json!([{"preset": "workloads", "quiet": "0s"}])).start();
    team.object(CONFIGMAP, "app").wait_for_value("first");
    healthy(&team, "web", "app").wait_for_record();

    origin.patch(json!({"data": {"value": "second", "other": null}}));
    mirror.wait_for_reason("KeyMissing");

    let failed = bumper.cli().run("wait cm/app -n platform --timeout 20s").expect(1);
    assert_mentions(&failed.stderr, &["KeyMissing", "mirror/app", "lacks the key other"]);
    for object in ["cm/app -n platform", "deploy/web -n team"] {
        let explained = bumper.cli().run(&format!("explain {object}")).stdout;
        assert!(
            explained.lines().next().unwrap().ends_with(": failed") && explained.contains("KeyMissing"),
            "{explained}"
        );
    }
}
