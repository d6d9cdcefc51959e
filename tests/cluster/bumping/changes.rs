//! Which edits of a source count as a change.

use crate::support::*;

#[test]
fn each_change_of_data_bumps_once() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    let changes = [
        json!({"data": {"value": "second"}}),
        json!({"data": {"value": "first"}}),
        json!({"data": {"empty": ""}}),
        json!({"binaryData": {"blob": "AAE="}}),
        json!({"binaryData": {"blob": "AAI="}}),
        json!({"data": {"empty": null}}),
        json!({"data": null, "binaryData": null}),
    ];

    for (change, count) in changes.into_iter().zip(1..) {
        app.patch(change);
        bumper.expect_counters(&[(&web, count)]);
    }
}

#[test]
fn moving_text_between_a_value_and_a_key_is_a_change() {
    let ns = Namespace::new();
    let app = ns.create(configmap("app").with(json!({"data": {"value": null, "a": "1;b=2"}})));
    let web = ns.model("web", &["app"]);
    let bumper = ns.bumper().start();

    app.patch(json!({"data": {"a": "1", "b": "2"}}));

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn metadata_is_no_change_by_default() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    let version = web.version();

    app.label("team", "a");
    app.annotate("example.com/note", "new");
    app.patch(json!({"immutable": true}));

    bumper.settle();
    assert_eq!(web.version(), version);
}

#[test]
fn with_content_all_metadata_is_a_change_but_bookkeeping_is_not() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().rule(json!({"content": "all"})).start();

    app.annotate("kubectl.kubernetes.io/last-applied-configuration", "{}");
    app.annotate("bumper.dev/note", "ours");
    app.label("bumper.dev/mark", "ours");
    app.patch(json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    bumper.expect_counters(&[(&web, 0)]);

    app.label("team", "a");
    bumper.expect_counters(&[(&web, 1)]);
    app.annotate("example.com/note", "new");
    bumper.expect_counters(&[(&web, 2)]);
}

#[test]
fn a_source_that_is_listed_twice_bumps_once() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app", "app"]));
    let bumper = ns.bumper().start();

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_change_from_before_the_dependents_creation_does_not_bump_it() {
    assert_eq!(bumps_for_a_late_change_from_before_creation(json!({})), 0);
}

#[test]
fn without_ordered_versions_that_is_unknown_and_so_it_bumps() {
    assert_eq!(bumps_for_a_late_change_from_before_creation(json!({"orderedVersions": false})), 1);
}

/// The source changes, then a dependent is created, but bumper hears of the two in the other order.
fn bumps_for_a_late_change_from_before_creation(config: Value) -> i64 {
    let ns = Namespace::new();
    let (app, old) = (ns.configmap("app"), ns.model("old", &["app"]));
    let bumper = ns.bumper().config(config).start();
    bumper.settle();
    bumper.proxy.hold_watches(CONFIGMAP);
    app.edit();
    let new = ns.model("new", &["app"]);
    new.wait_for_record();

    bumper.proxy.release_watches(CONFIGMAP);

    bumper.expect_counters(&[(&old, 1)]);
    new.counter()
}

#[test]
fn a_change_after_the_dependents_creation_bumps_it_even_if_bumper_hears_of_the_change_first() {
    let ns = Namespace::new();
    let (app, old) = (ns.configmap("app"), ns.model("old", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(MODEL);
    let new = ns.model("new", &["app"]);
    app.edit();
    old.wait_for_counter(1);

    bumper.proxy.release_watches(MODEL);

    new.wait_for_record();
    bumper.settle();
    assert_eq!(new.counter(), 1, "it started with the old content");
}
