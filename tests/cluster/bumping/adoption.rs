//! When bumper first sees a dependent, or its rule changes, it writes the record and leaves the counter alone.

use crate::support::*;

#[test]
fn a_dependent_is_adopted_with_one_write_that_leaves_the_counter_alone() {
    let ns = Namespace::new();
    ns.configmap("app");
    let early = ns.model("early", &["app"]);
    let bumper = ns.bumper().start();
    let late = ns.model("late", &["app"]);

    bumper.settle();

    for dependent in [early, late] {
        let record: Value = serde_json::from_str(&dependent.annotation("seen.bumper.dev/models").unwrap()).unwrap();
        assert_eq!(record["v"], 1);
        assert_eq!(dependent.annotation("bumper.dev/counter"), None);
        assert_eq!(outline(&bumper.proxy.requests(dependent.requests("*"))), ["patch 200"]);
    }
}

#[test]
fn a_dependent_without_references_is_not_written_to() {
    let ns = Namespace::new();
    ns.model("empty", &[]);
    ns.create(MODEL.dependent("bare", &[]).with(json!({"spec": null})));

    let bumper = ns.bumper().start();

    bumper.settle();
    assert_eq!(outline(&bumper.proxy.writes()), [""; 0]);
}

#[test]
fn a_change_between_first_sight_and_the_write_is_delivered() {
    for obstacle in [Fault::Hang, Fault::Status(500)] {
        let ns = Namespace::new();
        let (app, witness) = (ns.configmap("app"), ns.model("witness", &["app"]));
        let web = ns.model("web", &["app"]);
        let setup = ns.bumper().flags(&["--retry-max", "100ms"]);
        setup.proxy.inject(web.requests("patch"), ALWAYS, obstacle);
        let bumper = setup.spawn();
        bumper.proxy.wait_for_requests(web.requests("patch"), 1);
        witness.wait_for_record();

        app.edit();
        witness.wait_for_counter(1);
        bumper.proxy.heal();

        bumper.expect_counters(&[(&web, 1)]);
    }
}

#[test]
fn a_new_reference_is_adopted_and_a_dropped_one_is_forgotten() {
    let ns = Namespace::new();
    let (app, db) = (ns.configmap("app"), ns.configmap("db"));
    let web = ns.model("web", &["app"]);
    let bumper = ns.bumper().start();

    web.patch(json!({"spec": {"configMaps": ["db"]}}));
    bumper.expect_counters(&[(&web, 0)]);
    app.edit();
    bumper.expect_counters(&[(&web, 0)]);
    db.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn adopting_a_reference_does_not_swallow_the_change_of_another() {
    let ns = Namespace::new();
    let (app, _db) = (ns.configmap("app"), ns.configmap("db"));
    let web = ns.model("web", &["app"]);
    let setup = ns.bumper().start().stop();
    app.edit();
    web.patch(json!({"spec": {"configMaps": ["app", "db"]}}));

    let bumper = setup.start();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn reconfiguring_a_rule_bumps_nothing_and_later_changes_still_arrive() {
    let source = |selector| json!({"kind": "ConfigMap", "selector": selector, "names": "$.spec.configMaps[*]"});
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let mut bumper = ns.bumper().start();

    for change in [
        json!({"content": "all"}),
        json!({"sources": [source(CM_TYPE)]}),
        json!({"content": "data", "onDelete": "bump"}),
        json!({"name": "renamed"}),
    ] {
        bumper = bumper.stop().rule(change).start();
        bumper.expect_counters(&[(&web, 0)]);
    }

    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn widening_a_selector_is_not_the_arrival_of_a_source() {
    let ns = Namespace::new();
    let plain = ns.create(configmap("plain").with(json!({"metadata": {"labels": null}})));
    let web = ns.model("web", &["plain"]);
    let narrow = json!({"sources": [{"kind": "ConfigMap", "selector": CM_TYPE, "names": "$.spec.configMaps[*]"}]});
    let setup = ns.bumper().rule(narrow).start().stop();

    let bumper = setup.rule(rule()).start();

    bumper.expect_counters(&[(&web, 0)]);
    plain.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_clone_or_a_restored_backup_with_an_old_record_is_not_bumped() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().start().stop();
    let backup = web.get().with(json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}));
    web.delete();
    app.edit();
    let restored = ns.create(backup.clone());

    let bumper = setup.start();
    let clone = ns.create(backup.with(json!({"metadata": {"name": "clone"}})));

    bumper.expect_counters(&[(&restored, 0), (&clone, 0)]);
    app.edit();
    bumper.expect_counters(&[(&restored, 1), (&clone, 1)]);
}
