//! A source changes after its dependent was created, but before bumper has seen that dependent.

use hyper::Method;

use crate::support::workload::{auto, deployment, manifest, pod, pod_using};
use crate::support::*;

/// Timestamps have whole seconds. After this, a write has a later one than every write before.
pub(super) fn wait_for_the_servers_next_second(ns: &Namespace) {
    let path = format!("{}?dryRun=All", CONFIGMAP.path(&ns.name));
    let now =
        || ns.plane.admin.send(Method::POST, &path, Some(&configmap("clock")))["metadata"]["creationTimestamp"].take();
    let start = now();
    wait_until("the server's clock to move", || now() != start);
}

fn pod_using_key(key: &str) -> Value {
    pod(json!({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "app", "key": key}}}]}))
}

#[test]
fn a_lagging_watch_loses_no_change_that_a_later_edit_has_followed() {
    let (ns, [_, stateful_set, _]) = (Namespace::new(), WORKLOADS);
    let app = ns.create(configmap("app").with(json!({"data": {"steady": "first"}})));
    let witness = ns.create(manifest(stateful_set, "witness", auto(), pod_using("app")));
    let bumper = ns.bumper().preset("workloads").start();

    bumper.proxy.hold_watches(DEPLOYMENT);
    let [edited, steady] = ["value", "steady"].map(|key| deployment(&ns, key, auto(), pod_using_key(key)));
    for (count, key) in [(1, "value"), (2, "other")] {
        app.set_key(key, "second");
        witness.wait_for_counter(count);
    }
    bumper.proxy.release_watches(DEPLOYMENT);

    bumper.expect_counters(&[(&edited, 1), (&steady, 0)]);
}

/// Creates a Deployment whose ConfigMap is edited afterwards, and one whose ConfigMap is edited beforehand.
fn stale_and_fresh(ns: &Namespace) -> [Object; 2] {
    let app = ns.configmap("app");
    let stale = deployment(ns, "stale", auto(), pod_using("app"));
    wait_for_the_servers_next_second(ns);
    app.edit();
    let fresh = deployment(ns, "fresh", auto(), pod_using("app"));
    // A rollout writes the status, after which the versions no longer show the order.
    stale.touch();
    [stale, fresh]
}

#[test]
fn a_dependent_that_was_created_during_downtime_gets_the_edits_that_came_after_it() {
    let ns = Namespace::new();
    let setup = ns.bumper().preset("workloads").flags(&["--leader-elect"]).start().stop();
    let [stale, fresh] = stale_and_fresh(&ns);

    let bumper = setup.start();

    bumper.expect_counters(&[(&stale, 1), (&fresh, 0)]);
    bumper.stop().start().expect_counters(&[(&stale, 1), (&fresh, 0)]);
}

#[test]
fn without_a_lease_a_record_on_any_other_dependent_shows_the_downtime() {
    let (ns, elsewhere, [_, stateful_set, _]) = (Namespace::new(), Namespace::new(), WORKLOADS);
    let witness = elsewhere.create(manifest(stateful_set, "witness", auto(), pod_using("app")));
    let bumper = ns.bumper().preset("workloads").config(json!({"namespaces": [ns.name, elsewhere.name]})).start();
    witness.wait_for_record();
    let setup = bumper.stop();
    let [stale, fresh] = stale_and_fresh(&ns);

    // The only record arrives in the last list.
    setup.proxy.inject(Filter::new("*", stateful_set.plural), ALWAYS, Fault::Hang);
    let bumper = setup.spawn();
    bumper.proxy.wait_for_requests(Filter::new("watch", DEPLOYMENT.plural), 2);
    bumper.proxy.heal();

    stale.wait_for_counter(1);
    bumper.expect_counters(&[(&stale, 1), (&fresh, 0), (&witness, 0)]);
    bumper.stop().start().expect_counters(&[(&stale, 1), (&fresh, 0), (&witness, 0)]);
}

#[test]
fn a_first_install_bumps_nothing() {
    for flags in [&["--leader-elect"][..], &[]] {
        let ns = Namespace::new();
        let [stale, fresh] = stale_and_fresh(&ns);

        let bumper = ns.bumper().preset("workloads").flags(flags).start();

        bumper.expect_counters(&[(&stale, 0), (&fresh, 0)]);
    }
}

#[test]
fn the_records_of_another_rule_do_not_make_a_new_rule_bump() {
    let ns = Namespace::new();
    let model = ns.model("model", &["other"]);
    let setup = ns.bumper().start().stop();
    model.wait_for_record();
    let [stale, fresh] = stale_and_fresh(&ns);

    let bumper = setup.config(json!({"rules": [rule(), {"preset": "workloads", "quiet": "0s"}]})).start();

    bumper.expect_counters(&[(&stale, 0), (&fresh, 0)]);
}

#[test]
fn a_dependent_of_a_kind_that_bumper_has_yet_to_notice_gets_the_edits_that_came_after_it() {
    let ns = Plane::borrow().namespace();
    let app = ns.configmap("app");
    let bumper = ns.bumper().start();

    bumper.proxy.inject(Filter::new("*", MODEL.plural), ALWAYS, Fault::Hang);
    ns.plane.install(MODEL);
    let stale = ns.model("stale", &["app"]);
    app.edit();
    let fresh = ns.model("fresh", &["app"]);
    bumper.proxy.heal();

    bumper.expect_counters(&[(&stale, 1), (&fresh, 0)]);
}
