//! Watches that break, expire or lag.

use crate::support::*;

#[test]
fn a_change_that_a_broken_watch_swallowed_is_delivered() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(CONFIGMAP);
    app.edit();

    bumper.proxy.cut_watches(CONFIGMAP);

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_relist_finds_the_changes_and_deletions_of_the_gap_and_nothing_else() {
    let ns = Namespace::new();
    let [edited, deleted, _] = ["edited", "deleted", "same"].map(|name| ns.configmap(name));
    let [first, second, third] = ["edited", "deleted", "same"].map(|name| ns.model(name, &[name]));
    let bumper = ns.bumper().rule(json!({"onDelete": "bump"})).start();
    bumper.settle();
    bumper.proxy.hold_watches(CONFIGMAP);
    edited.edit();
    deleted.delete();

    bumper.proxy.expire_watches(CONFIGMAP);

    bumper.expect_counters(&[(&first, 1), (&second, 1), (&third, 0)]);
}

#[test]
fn a_relist_finds_the_dependents_that_came_and_went() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let (stayed, went) = (ns.model("stayed", &["app"]), ns.model("went", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(MODEL);
    bumper.proxy.forget();
    went.delete();
    let came = ns.model("came", &["app"]);

    bumper.proxy.expire_watches(MODEL);
    bumper.settle();
    app.edit();

    bumper.expect_counters(&[(&stayed, 1), (&came, 1)]);
    assert_eq!(outline(&bumper.proxy.requests(went.requests("*"))), [""; 0]);
    bumper.wait_for_metric("bumper_dependents", 2);
}

#[test]
fn late_echoes_of_its_own_writes_do_not_make_bumper_write_again() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(MODEL);
    bumper.proxy.forget();
    for count in 1..=3 {
        app.edit();
        web.wait_for_counter(count);
    }

    bumper.proxy.release_watches(MODEL);

    bumper.expect_counters(&[(&web, 3)]);
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), ["patch 200"; 3]);
}

#[test]
fn a_failing_watch_shows_in_the_metrics_until_it_heals() {
    const UP: &str = r#"bumper_watch_up{resource="configmaps"}"#;
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();

    bumper.proxy.inject(Filter::new("*", "configmaps"), ALWAYS, Fault::Status(500));
    bumper.proxy.cut_watches(CONFIGMAP);
    bumper.wait_for_metric(UP, 0);
    assert_eq!(bumper.metric(r#"bumper_watch_up{resource="models.example.com"}"#), 1);
    app.edit();

    bumper.proxy.heal();
    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(bumper.metric(UP), 1);
    assert!(bumper.metric(r#"bumper_watch_errors_total{resource="configmaps"}"#) > 0);
}

#[test]
fn a_list_that_hangs_is_given_up_and_retried() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().flags(&["--request-timeout", "1s"]);
    setup.proxy.inject(Filter::new("list", "configmaps"), 1, Fault::Hang);

    let bumper = setup.start();

    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_silent_watch_is_replaced_and_counted() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.proxy.hold_watches(CONFIGMAP);
    bumper.proxy.forget();
    app.edit();

    bumper.proxy.wait_for_requests(Filter::new("watch", "configmaps"), 1);
    // Meanwhile the other watch has timed out in the ordinary way, after which it needs no list.
    bumper.proxy.wait_for_requests(Filter::new("watch", "models"), 1);
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("list", "models"))), [""; 0]);
    assert_eq!(bumper.metric(r#"bumper_watch_errors_total{resource="configmaps"}"#), 1);
    assert_mentions(&bumper.process.stderr(), &["went silent"]);
    bumper.proxy.release_watches(CONFIGMAP);
    bumper.expect_counters(&[(&web, 1)]);
}
