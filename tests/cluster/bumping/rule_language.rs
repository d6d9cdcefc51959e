//! The ways in which a rule picks its dependents and its sources, and what it adds to a bump.

use hyper::Method;
use k8s_openapi::jiff::Timestamp;

use crate::support::*;

/// The usual sources, which `settle` relies on, and one more.
fn also(source: Value) -> Value {
    json!({"sources": [rule()["sources"][0], source]})
}

#[test]
fn where_admits_only_dependents_that_meet_every_condition_and_is_followed_live() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let [web, retired, manual] = ["web", "retired", "manual"].map(|name| ns.model(name, &["app"]));
    let batch = ns.model("batch", &["app"]);
    batch.label("tier", "batch");
    retired.patch(json!({"spec": {"replicas": 0}}));
    manual.patch(json!({"spec": {"manual": true}}));
    let conditions = json!([
        {"path": "$.metadata.labels.tier", "in": ["serving"]},
        {"path": ".spec.replicas", "notIn": ["0"]},
        {"path": "{.spec.manual}", "exists": false},
    ]);
    let bumper = ns.bumper().rule(json!({"where": conditions})).start();

    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!([&batch, &retired, &manual].map(Object::record), [None, None, None]);

    web.patch(json!({"spec": {"replicas": 0}}));
    retired.patch(json!({"spec": {"replicas": 2}}));
    bumper.expect_counters(&[(&retired, 0)]);
    app.edit();
    bumper.expect_counters(&[(&web, 1), (&retired, 1), (&batch, 0), (&manual, 0)]);
}

#[test]
fn a_patch_goes_with_the_bump_in_one_write_and_not_with_the_adoption() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let patch = json!({"metadata": {"annotations": {"example.com/do": "reload"}}, "spec": {"restartAt": "$now"}});
    let bumper = ns.bumper().rule(json!({"patch": patch})).start();
    assert_eq!((web.annotation("example.com/do"), web.get()["spec"].take()), (None, json!({"configMaps": ["app"]})));
    bumper.proxy.forget();

    let before = Timestamp::now().as_second();
    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), ["patch 200"]);
    assert_eq!(web.annotation("example.com/do").unwrap(), "reload");
    let spec = &web.get()["spec"];
    let at: Timestamp = spec["restartAt"].as_str().unwrap().parse().unwrap();
    assert!((before..=Timestamp::now().as_second()).contains(&at.as_second()), "{at}");
    assert_eq!(spec["configMaps"], json!(["app"]));
}

#[test]
fn only_a_rule_can_name_a_source_in_another_namespace() {
    let (ns, platform) = (Namespace::new(), Namespace::new());
    let (local, namesake) = (ns.configmap("local"), ns.configmap("defaults"));
    let (defaults, private) = (platform.configmap("defaults"), platform.configmap("private"));
    let web = ns.model("web", &[]);
    let curious = ns.model("curious", &["private", &format!("{}/private", platform.name)]);
    let sources = json!([
        rule()["sources"][0],
        {"kind": "ConfigMap", "name": "local"},
        {"kind": "ConfigMap", "name": "defaults", "namespace": platform.name},
    ]);
    let watched = json!({"namespaces": [ns.name, platform.name]});
    let witness = platform.model("witness", &["private"]);
    let bumper = ns.bumper().config(watched).rule(json!({"sources": sources})).start();
    witness.wait_for_record();

    namesake.edit();
    private.edit();
    bumper.expect_counters(&[(&witness, 1), (&web, 0), (&curious, 0)]);
    defaults.edit();
    bumper.expect_counters(&[(&witness, 2), (&web, 1), (&curious, 1)]);
    local.edit();
    bumper.expect_counters(&[(&witness, 2), (&web, 2), (&curious, 2)]);
}

#[test]
fn a_member_of_a_selector_bumps_when_it_arrives_or_returns_changed_but_not_when_it_leaves() {
    let ns = Namespace::new();
    let member = |name| configmap(name).with(json!({"metadata": {"labels": {"role": "plugin"}}}));
    let (first, stranger, web) = (ns.create(member("first")), ns.configmap("stranger"), ns.model("web", &[]));
    let lenient = rule().with(also(json!({"kind": "ConfigMap", "selector": "role=plugin"})));
    // This rule bumps at every step, which shows that bumper has seen it.
    let strict = lenient.clone().with(json!({"name": "strict", "onDelete": "bump", "counter": {"key": "strict"}}));
    let bumper = ns.bumper().config(json!({"rules": [lenient, strict]})).start();
    let expect = |lenient, strict: i64| {
        wait_until("the strict rule's bump", || web.annotation("strict") == Some(strict.to_string()));
        bumper.expect_counters(&[(&web, lenient)]);
    };

    stranger.edit();
    first.edit();
    expect(1, 1);
    let second = ns.create(member("second"));
    expect(2, 2);
    second.delete();
    expect(2, 3);
    ns.create(member("second"));
    expect(2, 4);
    first.label("role", Value::Null);
    expect(2, 5);
    first.edit();
    first.label("role", "plugin");
    expect(3, 6);
}

#[test]
fn an_ignored_source_bumps_nothing_and_neither_does_the_end_of_that() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().rule(json!({"content": "all"})).start();

    app.annotate("bumper.dev/ignore", "true");
    app.edit();
    bumper.expect_counters(&[(&web, 0)]);
    let bumper = bumper.stop().start();
    app.annotate("bumper.dev/ignore", Value::Null);
    bumper.expect_counters(&[(&web, 0)]);

    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_namespace_selector_is_followed_live() {
    let namespaces = [Namespace::new(), Namespace::new(), Namespace::new()];
    let [home, leaving, joining] = &namespaces;
    let select = |ns: &Namespace, value: Value| {
        let patch = json!({"metadata": {"labels": {"bumped-by": value}}});
        ns.plane.admin.send(Method::PATCH, &format!("/api/v1/namespaces/{}", ns.name), Some(&patch));
    };
    let apps = namespaces.each_ref().map(|ns| ns.configmap("app"));
    let [stays, leaves, joins] = namespaces.each_ref().map(|ns| ns.model("web", &["app"]));
    select(home, json!(home.name));
    select(leaving, json!(home.name));
    let selector = json!({"namespaces": null, "namespaceSelector": format!("bumped-by={}", home.name)});
    let bumper = home.bumper().config(selector).start();

    apps.iter().for_each(Object::edit);
    bumper.expect_counters(&[(&stays, 1), (&leaves, 1)]);
    assert_eq!(joins.record(), None);

    select(leaving, Value::Null);
    select(joining, json!(home.name));
    joins.wait_for_record();
    bumper.expect_counters(&[(&joins, 0)]);
    apps.iter().for_each(Object::edit);
    bumper.expect_counters(&[(&stays, 2), (&leaves, 1), (&joins, 1)]);
}

#[test]
fn a_cluster_scoped_dependent_follows_sources_in_the_namespace_that_the_rule_names() {
    const FLEETS: &str = "/apis/example.com/v1/fleets";
    let plane = Plane::borrow();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({
        "metadata": {"name": "fleets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"kind": "Fleet", "plural": "fleets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    plane.admin.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    let ns = plane.namespace();
    let app = ns.configmap("app");
    let kind = json!({"apiVersion": "example.com/v1", "kind": "Fleet"});
    let fleet = kind.clone().with(json!({"metadata": {"name": "all"}, "spec": {"configMaps": ["app"]}}));
    wait_until("the CRD to be served", || plane.admin.try_send(Method::POST, FLEETS, Some(&fleet)).is_ok());
    let source = rule()["sources"][0].take().with(json!({"namespace": ns.name}));
    let setup = ns.bumper().config(json!({"namespaces": null})).rule(json!({"kinds": [kind], "sources": [source]}));
    let bumper = setup.spawn();
    let annotation = |key: &str| plane.admin.get(&format!("{FLEETS}/all"))["metadata"]["annotations"][key].take();
    wait_until("the adoption", || annotation("seen.bumper.dev/models").is_string());
    assert_eq!(annotation("bumper.dev/counter"), Value::Null);

    app.edit();

    wait_until("the bump", || annotation("bumper.dev/counter") == "1");
    wait_until("the Event", || {
        let events = plane.admin.get("/apis/events.k8s.io/v1/events?fieldSelector=reason=Bumped,regarding.kind=Fleet");
        events["items"][0]["regarding"]["name"] == "all"
    });
    assert_eq!(bumper.complaints(), [Value::Null; 0]);
}
