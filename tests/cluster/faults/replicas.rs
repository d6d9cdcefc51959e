//! Of several replicas one leads, but no change is missed or repeated even if two do.

use std::time::Instant;

use crate::support::*;

const LEASES: Filter = Filter::new("*", "leases");

/// A ConfigMap, its dependent, a leader and a warm standby.
fn pair() -> (Object, Object, Bumper, Bumper) {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().flags(&["--leader-elect"]);
    let leader = setup.replica().start();
    let standby = setup.spawn();
    standby.wait_until_ready();
    standby.proxy.wait_for_requests(LEASES, 1);
    (app, web, leader, standby)
}

#[test]
fn a_standby_is_ready_sees_everything_and_writes_nothing() {
    let (app, web, leader, standby) = pair();
    app.edit();

    standby.wait_for_metric("bumper_source_changes_total", 1);
    leader.expect_counters(&[(&web, 1)]);
    standby.wait_for_metric("bumper_pending", 0);
    assert_eq!((leader.metric("bumper_leader"), standby.metric("bumper_leader")), (1, 0));
    assert_eq!(outline(&standby.proxy.writes()), [""; 0]);
}

#[test]
fn sigterm_releases_the_lease_and_a_change_during_the_handover_is_delivered_once() {
    let (app, web, leader, standby) = pair();
    standby.proxy.inject(LEASES, ALWAYS, Fault::Hang);
    leader.stop();
    let lease = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/bumper", app.ns.name);
    assert_eq!(app.ns.plane.admin.get(&lease)["spec"]["holderIdentity"], Value::Null);
    app.edit();
    standby.proxy.forget();
    standby.proxy.heal();

    standby.expect_counters(&[(&web, 1)]);
    assert_eq!(outline(&standby.proxy.requests(Filter::new("list", "*"))), [""; 0], "its index was not warm");
}

#[test]
fn after_sigkill_the_standby_waits_out_the_lease_and_delivers_once() {
    let (app, web, leader, standby) = pair();
    leader.kill();
    let killed = Instant::now();
    app.edit();

    web.wait_for_counter(1);
    assert!(killed.elapsed().as_secs() >= 10, "it took a Lease that was still valid");
    standby.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_until_it_can() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().flags(&["--leader-elect"]).start();
    bumper.proxy.inject(LEASES, ALWAYS, Fault::Status(500));
    bumper.wait_for_metric("bumper_leader", 0);
    bumper.proxy.forget();

    app.edit();
    bumper.wait_for_metric(r#"bumper_pending{state="waiting"}"#, 1);
    bumper.proxy.wait_for_requests(LEASES, 2);
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), [""; 0]);
    assert_eq!(bumper.http("/healthz").0, 200);

    bumper.proxy.heal();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_frozen_leader_that_thaws_repeats_nothing() {
    let (app, web, leader, standby) = pair();
    leader.process.signal(Signal::STOP);
    app.edit();
    web.wait_for_counter(1);
    app.edit();
    web.wait_for_counter(2);

    leader.process.signal(Signal::CONT);
    leader.wait_for_log("lost the lead");
    standby.expect_counters(&[(&web, 2)]);
}

#[test]
fn two_writers_give_one_bump_per_change() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let (one, two) = (ns.bumper().start(), ns.bumper().start());

    for count in 1..=10 {
        app.edit();
        web.wait_for_counter(count);
    }
    one.expect_counters(&[(&web, 10)]);
    two.expect_counters(&[(&web, 10)]);
}

#[test]
fn a_lagging_writer_reads_live_rather_than_bump_back_or_report_a_deletion() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let api = ns.model("api", &["late"]);
    let start = || ns.bumper().rule(json!({"onDelete": "bump"})).start();
    let (current, lagging) = (start(), start());
    lagging.proxy.hold_watches(CONFIGMAP);
    lagging.proxy.forget();

    app.edit();
    let late = ns.configmap("late");
    lagging.proxy.wait_for_requests(app.requests("list"), 1);
    lagging.proxy.wait_for_requests(late.requests("list"), 1);
    current.expect_counters(&[(&web, 1), (&api, 1)]);

    lagging.proxy.release_watches(CONFIGMAP);
    lagging.expect_counters(&[(&web, 1), (&api, 1)]);
    for dependent in [web, api] {
        assert_eq!(outline(&lagging.proxy.requests(dependent.requests("patch"))), [""; 0]);
    }
}

#[test]
fn a_standby_is_ready_without_the_digest_key_and_makes_it_when_it_leads() {
    let ns = Namespace::new();
    let old = ns.bumper().flags(&["--leader-elect"]).start();
    let secrets = json!({"sources": [{"kind": "Secret", "names": "$.spec.secrets[*]"}]});
    let new = ns.bumper().config(json!({"secrets": true})).rule(secrets).flags(&["--leader-elect"]).spawn();
    new.wait_until_ready();
    assert_eq!(outline(&new.proxy.writes()), [""; 0]);

    old.stop();
    let key = format!("/api/v1/namespaces/{}/secrets/bumper-digest-key", ns.name);
    wait_for("the digest key", || ns.plane.admin.try_get(&key));
}
