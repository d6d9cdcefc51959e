//! `quiet` and `maxWait` delay a bump. The tests assert only minimum times, so a slow machine cannot break them.

use std::time::{Duration, Instant};

use crate::support::*;

const WAITING: &str = r#"bumper_pending{state="waiting"}"#;

#[test]
fn changes_within_the_quiet_period_share_one_bump_that_comes_after_it() {
    let ns = Namespace::new();
    let (app, db) = (ns.configmap("app"), ns.configmap("db"));
    let web = ns.model("web", &["app", "db"]);
    let bumper = ns.bumper().rule(json!({"quiet": "2s"})).start();

    app.edit();
    bumper.wait_for_metric(WAITING, 1);
    app.edit();
    let last_change = Instant::now();
    db.edit();

    web.wait_for_counter(1);
    assert!(last_change.elapsed() >= Duration::from_secs(2));
    bumper.wait_until_idle();
    assert_eq!(web.counter(), 1);
    assert_mentions(&bumper.wait_for_log(r#""bumped""#)["sources"].to_string(), &["configmap/app", "configmap/db"]);
}

#[test]
fn a_source_that_is_edited_without_pause_still_bumps_every_max_wait() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let _bumper = ns.bumper().rule(json!({"quiet": "1s", "maxWait": "1500ms"})).start();
    let start = Instant::now();

    wait_until("two bumps", || {
        app.edit();
        web.counter() >= 2
    });

    assert!(start.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_change_that_is_undone_before_its_bump_causes_none() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().rule(json!({"quiet": "2s"})).start();

    app.set("passing");
    bumper.wait_for_metric(WAITING, 1);
    app.set("first");

    bumper.wait_until_idle();
    assert_eq!(web.counter(), 0);
}

#[test]
fn adoption_does_not_wait_and_a_restart_during_the_wait_loses_nothing() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().rule(json!({"quiet": "1h"})).start();
    web.wait_for_record();
    app.edit();
    bumper.wait_for_metric(WAITING, 1);

    let setup = bumper.stop();
    assert_eq!(web.counter(), 0);
    let bumper = setup.rule(json!({"quiet": "0s"})).start();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn edits_of_an_ignored_source_are_recorded_in_one_write_once_it_is_quiet() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    app.annotate("bumper.dev/ignore", "true");
    web.annotate("bumper.dev/quiet", "1h");
    let bumper = ns.bumper().start();
    let adopted = web.wait_for_record();
    bumper.proxy.forget();

    for _ in 0..20 {
        app.edit();
    }
    bumper.settle();
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), [""; 0]);

    web.annotate("bumper.dev/quiet", "0s");
    wait_until("the record to be refreshed", || web.record().is_some_and(|record| record != adopted));
    bumper.expect_counters(&[(&web, 0)]);
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), ["patch 200"]);
}
