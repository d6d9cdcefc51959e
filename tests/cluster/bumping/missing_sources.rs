//! Sources that are created late, are deleted, or cannot be read.

use crate::support::*;

#[test]
fn the_arrival_of_a_source_is_a_change_and_one_read_confirms_it_for_all() {
    let ns = Namespace::new();
    let (web, api) = (ns.model("web", &["app"]), ns.model("api", &["app"]));
    let bumper = ns.bumper().start();
    bumper.expect_counters(&[(&web, 0), (&api, 0)]);
    assert!(bumper.metric("bumper_missing_sources") > 0);

    let app = ns.configmap("app");

    bumper.expect_counters(&[(&web, 1), (&api, 1)]);
    assert_eq!(outline(&bumper.proxy.requests(app.requests("*"))), ["list 200"]);
    bumper.wait_for_metric("bumper_missing_sources", 0);
}

#[test]
fn entering_the_selector_is_an_arrival_and_leaving_it_a_departure() {
    let ns = Namespace::new();
    let app = ns.create(configmap("app").with(json!({"metadata": {"labels": null}})));
    let spark = ns.kd_cluster("spark", &["app"]);
    let bumper = ns.bumper().preset("kubedirector").start();

    app.label(CM_TYPE, "test");
    bumper.expect_counters(&[(&spark, 1)]);

    app.label(CM_TYPE, Value::Null);
    app.edit();
    bumper.expect_counters(&[(&spark, 1)]);
}

#[test]
fn deleting_and_recreating_a_source_bumps_only_if_the_content_differs() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();

    app.delete();
    bumper.expect_counters(&[(&web, 0)]);
    ns.configmap("app");
    bumper.expect_counters(&[(&web, 0)]);

    app.delete();
    ns.create(configmap("app").with(json!({"data": {"value": "other"}})));
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn the_content_of_a_deleted_source_is_remembered_across_a_restart() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.delete();
    bumper.settle();
    let bumper = bumper.stop().start();

    ns.configmap("app");

    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn with_on_delete_bump_a_departure_is_a_change_and_so_is_the_return() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().rule(json!({"onDelete": "bump"})).start();

    app.delete();
    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(bumper.proxy.requests(app.requests("*")).len(), 0, "a deletion that was watched needs no read");

    ns.configmap("app");
    bumper.expect_counters(&[(&web, 2)]);
}

#[test]
fn a_deletion_while_bumper_was_down_is_confirmed_before_it_bumps() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().rule(json!({"onDelete": "bump"})).start().stop();
    app.delete();

    let bumper = setup.start();

    bumper.expect_counters(&[(&web, 1)]);
    let reads = bumper.proxy.requests(app.requests("*"));
    assert_eq!(outline(&reads), ["list 200"]);
    assert!(reads[0].at < bumper.proxy.requests(web.requests("patch"))[0].at);
}

#[test]
fn a_failed_confirmation_is_retried() {
    let ns = Namespace::new();
    let web = ns.model("web", &["app"]);
    let bumper = ns.bumper().start();
    bumper.proxy.inject(Filter::new("list", "configmaps"), 2, Fault::Status(500));

    ns.configmap("app");

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn sources_that_cannot_be_read_are_unknown_and_not_absent() {
    let ns = Namespace::new();
    ns.configmap("app");
    let known = ns.model("known", &["app"]);
    let setup = ns.bumper().rule(json!({"onDelete": "bump"})).start().stop();
    let new = ns.model("new", &["app"]);
    let lists = Filter::new("list", "configmaps");
    setup.proxy.inject(lists.clone(), ALWAYS, Fault::Status(403));

    let bumper = setup.spawn();
    bumper.proxy.wait_for_requests(Filter::new("watch", "models"), 1);
    bumper.proxy.wait_for_requests(lists, 3);
    assert_eq!(outline(&bumper.proxy.writes()), [""; 0]);

    bumper.proxy.heal();
    new.wait_for_record();
    bumper.expect_counters(&[(&known, 0), (&new, 0)]);
}
