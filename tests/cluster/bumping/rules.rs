//! Which dependents a rule applies to, and how several rules work side by side.

use crate::support::*;

#[test]
fn a_selector_narrows_the_dependents_and_is_followed_live() {
    let ns = Namespace::new();
    let (app, web, batch) = (ns.configmap("app"), ns.model("web", &["app"]), ns.model("batch", &["app"]));
    batch.label("tier", "batch");
    let bumper = ns.bumper().rule(json!({"selector": "tier=serving"})).start();

    app.edit();
    bumper.expect_counters(&[(&web, 1), (&batch, 0)]);
    assert_eq!(batch.record(), None);

    web.label("tier", "batch");
    batch.label("tier", "serving");
    bumper.settle();
    app.edit();
    bumper.expect_counters(&[(&web, 1), (&batch, 1)]);
}

#[test]
fn a_rule_may_have_several_kinds_and_several_paths() {
    let ns = Namespace::new();
    let (app, db) = (ns.configmap("app"), ns.configmap("db"));
    let model = ns.create(MODEL.dependent("web", &["app"]).with(json!({"spec": {"database": {"config": "db"}}})));
    let gadget = ns.create(GADGET.dependent("web", &["app"]));
    let wide = json!({
        "kinds": [MODEL.reference(), GADGET.reference()],
        "sources": [
            {"kind": "ConfigMap", "names": ".spec.configMaps[*]"},
            {"kind": "ConfigMap", "names": "{.spec.database.config}"},
        ],
    });
    let bumper = ns.bumper().rule(wide).start();

    app.edit();
    bumper.expect_counters(&[(&model, 1), (&gadget, 1)]);
    db.edit();
    bumper.expect_counters(&[(&model, 2), (&gadget, 1)]);
}

#[test]
fn a_field_replaces_that_of_the_preset() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let bumper = ns.bumper().preset("kubedirector").rule(json!({"content": "data"})).start();

    app.label("team", "a");
    bumper.expect_counters(&[(&spark, 0)]);
    app.edit();
    bumper.expect_counters(&[(&spark, 1)]);
    assert!(spark.annotation("seen.bumper.dev/kubedirector").is_some());
}

#[test]
fn two_rules_on_one_kind_keep_their_own_counts_and_share_their_watches() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let second = rule().with(json!({"name": "all", "content": "all", "counter": {"key": "example.com/all"}}));
    let bumper = ns.bumper().config(json!({"rules": [rule(), second]})).start();

    app.edit();
    bumper.settle();
    app.label("team", "a");

    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(web.annotation("example.com/all").unwrap(), "2");
    for resource in ["configmaps", "models"] {
        assert_eq!(bumper.proxy.requests(Filter::new("watch", resource)).len(), 1, "watches of {resource}");
    }
}

#[test]
fn with_a_list_of_namespaces_bumper_asks_for_nothing_outside_them() {
    let namespaces = [Namespace::new(), Namespace::new(), Namespace::new()];
    let apps = namespaces.each_ref().map(|ns| ns.configmap("app"));
    let [first, second, outsider] = namespaces.each_ref().map(|ns| ns.model("web", &["app"]));
    let listed = [&first.ns.name, &second.ns.name];
    let bumper = first.ns.bumper().config(json!({"namespaces": listed})).start();

    apps.iter().for_each(Object::edit);

    bumper.expect_counters(&[(&first, 1), (&second, 1), (&outsider, 0)]);
    for request in bumper.proxy.requests(Filter::ANY) {
        assert!(request.resource.is_empty() || listed.contains(&&request.namespace), "{request:?}");
        assert_ne!(request.status, Some(403), "{request:?}");
    }
}
