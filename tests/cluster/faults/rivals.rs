//! Other writers that rewind or remove the record.

use crate::support::*;

const RECORD: &str = "seen.bumper.dev/models";

#[test]
fn a_removed_record_is_restored_without_a_bump() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.edit();
    bumper.expect_counters(&[(&web, 1)]);

    // `kubectl replace` does the same with a manifest that has neither annotation.
    web.patch(json!({"metadata": {"annotations": null}}));

    web.wait_for_record();
    bumper.expect_counters(&[(&web, 0)]);
    app.edit();
    bumper.expect_counters(&[(&web, 2)]);
}

#[test]
fn a_rollback_stays_rolled_back() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.edit();
    web.wait_for_counter(1);
    let earlier = web.get()["metadata"]["annotations"].take();
    app.edit();
    bumper.expect_counters(&[(&web, 2)]);

    web.patch(json!({"metadata": {"annotations": earlier}}));

    bumper.expect_counters(&[(&web, 1)]);
    assert_ne!(web.record().unwrap(), earlier[RECORD]);
    // The record is restored, so a restarted bumper, which remembers nothing, comes to the same result.
    let bumper = bumper.stop().start();
    bumper.expect_counters(&[(&web, 1)]);
    app.edit();
    bumper.expect_counters(&[(&web, 3)]);
}

#[test]
fn removing_the_record_does_not_lose_a_change_that_is_due() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    let target = web.clone();
    bumper.proxy.inject(web.requests("patch"), 1, Fault::rival(move || target.annotate(RECORD, Value::Null)));

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn an_owner_that_keeps_removing_the_record_gets_a_warning_and_no_fight() {
    let ns = Namespace::new();
    ns.configmap("app");
    let web = ns.model("web", &["app"]);
    let bumper = ns.bumper().start();

    let warning = wait_for("the Warning", || {
        web.annotate(RECORD, Value::Null);
        web.events("RecordContested").pop()
    });

    assert_eq!(warning["type"], "Warning");
    assert_eq!(web.counter(), 0);
    let patches = bumper.proxy.requests(web.requests("patch"));
    let restores = patches.iter().filter(|patch| patch.status == Some(200)).count();
    assert!(restores <= 10, "it fought for {restores} rounds");
}

#[test]
fn two_bumpers_at_once_give_one_bump_for_each_change() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let (first, second) = (ns.bumper().start(), ns.bumper().start());

    for count in 1..=5 {
        app.edit();
        web.wait_for_counter(count);
    }

    first.expect_counters(&[(&web, 5)]);
    first.stop();
    second.expect_counters(&[(&web, 5)]);
}
