//! Choosing what to follow: `excludeNamespaces`, `sourceKinds`, `sourceSelector`, and annotations on any kind.

use super::late_sight::wait_for_the_servers_next_second;
use crate::support::cli::states;
use crate::support::workload::{auto, deployment, env_from, pod, pod_using, secret};
use crate::support::*;

/// Asserts that there are watches of this resource, and that each of them has this text in its query.
#[track_caller]
fn assert_watched_with(bumper: &Bumper, resource: &'static str, text: &str) {
    for request in bumper.proxy.wait_for_requests(Filter::new("watch", resource), 1) {
        assert_mentions(&request.query.replace("%21", "!"), &[text]);
    }
}

#[test]
fn excluded_namespaces_are_left_alone_without_a_right_on_namespaces() {
    let plane = Plane::borrow();
    plane.install(MODEL);
    let [home, named, matched, shared] = ["home", "named", "team-a-dev", "shared"].map(|it| plane.namespace_named(it));
    let pairs = [&home, &named, &matched].map(|ns| (ns.configmap("app"), ns.model("web", &["app"])));
    let [(_, served), (_, by_name), (_, by_pattern)] = &pairs;
    let defaults = shared.configmap("defaults");
    // The server refuses to select the objects of a cluster-scoped custom resource by their namespace.
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({"metadata": {"name": "gadgets.example.com"}, "spec": {
        "group": "example.com",
        "scope": "Cluster",
        "names": {"kind": "Gadget", "plural": "gadgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }});
    plane.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    let sources = json!([rule()["sources"][0], {"kind": "ConfigMap", "namespace": "shared", "name": "defaults"}]);
    let config = json!({"namespaces": null, "excludeNamespaces": ["named", "team-*-dev", "shared"]});
    let setup = home.bumper().config(config).rule(json!({"sources": sources}));
    let with_gadgets = setup.rule(json!({"kinds": [MODEL.reference(), GADGET.reference()]}));

    let bumper = with_gadgets.spawn();
    bumper.wait_for_metric(r#"bumper_watch_up{resource="gadgets.example.com"}"#, 1);
    let bumper = bumper.stop().rule(json!({"kinds": [MODEL.reference()]})).start();
    for (app, _) in &pairs {
        app.edit();
    }
    served.wait_for_counter(1);
    // A dependent that was created just before bumper's last write counts as created during the downtime.
    (0..5).for_each(|_| wait_for_the_servers_next_second(&home));
    defaults.edit();

    bumper.expect_counters(&[(served, 2), (by_name, 0), (by_pattern, 0)]);
    assert_eq!((by_name.record(), by_pattern.record()), (None, None));
    assert_watched_with(&bumper, "models", "metadata.namespace!=shared,metadata.namespace!=named");
    assert_watched_with(&bumper, "configmaps", "fieldSelector=metadata.namespace!=named");
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("*", "namespaces"))), [""; 0]);
    assert_eq!(outline(&bumper.proxy.requests(Filter::ANY.in_namespace(&matched.name))), [""; 0]);
    let cli = bumper.cli();
    assert_eq!(states(&cli.json("status -A")), ["web: up to date"]);
    for command in ["status", "explain model/web", "explain configmap/app", "wait"] {
        let output = cli.run(&format!("{command} -n team-a-dev")).both();
        assert_mentions(&output, &["`team-*-dev`", "`excludeNamespaces`"]);
    }

    let bumper = bumper.stop().config(json!({"excludeNamespaces": null})).start();
    by_pattern.wait_for_record();
    bumper.expect_counters(&[(served, 2), (by_name, 0), (by_pattern, 0)]);
}

#[test]
fn the_sources_of_workloads_are_narrowed_by_kind_and_label_and_the_narrowing_bumps_nothing() {
    let ns = Namespace::new();
    let (app, app_secret) = (ns.configmap("app"), ns.create(secret("app")));
    let plain = ns.create(configmap("plain").with(json!({"metadata": {"labels": null}})));
    let web = deployment(&ns, "web", auto(), pod(env_from("app")));
    let other = deployment(&ns, "other", auto(), pod_using("plain"));
    let asking = deployment(&ns, "asking", json!({"bumper.dev/secrets": "app"}), pod(json!({})));
    let expect = |bumper: &Bumper, [a, b]: [i64; 2]| bumper.expect_counters(&[(&web, a), (&other, b), (&asking, 0)]);
    let wide = workload::setup(&ns, &["bumper"])
        .rule(json!({"kinds": [DEPLOYMENT.reference()], "onDelete": "bump"}))
        .start()
        .stop();

    let narrow = wide.clone().rule(json!({"sourceKinds": ["ConfigMap"], "sourceSelector": CM_TYPE}));
    let bumper = narrow.start();
    assert_watched_with(&bumper, "configmaps", &format!("labelSelector={CM_TYPE}"));
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("*", "secrets"))), [""; 0]);
    assert_mentions(&asking.wait_for_event("InvalidAnnotation").to_string(), &["bumper.dev/secrets", "sourceKinds"]);
    assert_eq!((bumper.metric("bumper_not_followed"), bumper.metric("bumper_missing_sources")), (1, 0));
    let cli = bumper.cli();
    assert_eq!(states(&cli.json("status")), ["asking: not followed", "other: up to date", "web: up to date"]);
    for (command, why) in [
        ("explain deploy/web", "`sourceKinds` leaves Secrets out"),
        ("explain secret/app", "`sourceKinds` leaves Secrets out"),
        ("explain deploy/other", "`sourceSelector` leaves it out"),
        ("explain configmap/plain", "`sourceSelector` leaves it out"),
        ("wait configmap/plain", "`sourceSelector` leaves out"),
    ] {
        assert_mentions(&cli.run(command).expect(0).both(), &[why]);
    }
    assert!(!cli.run("rbac").expect(0).stdout.contains("secrets"));
    // With `secrets: true`, the sentinels of `expect` would wait for a bump from a Secret.
    let narrow = bumper.stop().config(json!({"secrets": false}));

    let bumper = wide.start();
    expect(&bumper, [0, 0]);
    bumper.stop();

    let bumper = narrow.start();
    let late = deployment(&ns, "late", auto(), pod_using("plain"));
    late.wait_for_record();
    app_secret.edit();
    plain.edit();
    expect(&bumper, [0, 0]);
    app.edit();
    // The pods of `late` did not wait for this source, although bumper sees it for the first time.
    plain.label(CM_TYPE, "test");
    late.wait_for_counter(1);
    expect(&bumper, [1, 1]);
}

#[test]
fn an_object_of_any_kind_names_its_sources_in_annotations() {
    let ns = Namespace::new();
    let (app, db) = (ns.configmap("app"), ns.create(secret("db")));
    let (web, silent) = (ns.model("web", &["listed"]), ns.model("silent", &[]));
    web.annotate("bumper.dev/configmaps", "app");
    web.annotate("bumper.dev/secrets", "db");
    let without = ns.bumper().config(json!({"secrets": true})).start().stop();

    let bumper = without.rule(json!({"annotations": ["bumper"]})).start();
    bumper.expect_counters(&[(&web, 0)]);
    app.edit();
    web.wait_for_counter(1);
    db.edit();
    bumper.expect_counters(&[(&web, 2), (&silent, 0)]);

    let cli = bumper.cli().rule(json!({"sources": null}));
    let bumper = bumper.stop().rule(json!({"sources": null})).spawn();
    bumper.wait_until_ready();
    app.edit();
    web.wait_for_counter(3);
    assert_eq!(states(&cli.json("status")), ["web: up to date"]);
    assert_mentions(&cli.run("explain model/silent").expect(0).stdout, &["names no source at bumper.dev/configmaps"]);
}
