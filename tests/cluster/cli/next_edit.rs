//! What `explain` says of the next edit under a rule with `rollout` is what the controller then does.

use super::explain::find;
use super::wait::{finish, healthy, stall};
use crate::support::*;

/// Deployments on the ConfigMap `app`, and a bumper that gives a change to one, to three, and then to all.
fn world<const N: usize>(plane: &Plane, names: [&str; N]) -> (Object, [Object; N], Bumper) {
    let ns = plane.namespace();
    let app = ns.configmap("app");
    let deployments = names.map(|name| healthy(&ns, name, "app"));
    let rule = json!({"rollout": {"steps": [1, 3, "100%"], "soak": "0s"}});
    (app, deployments, ns.bumper().preset("workloads").rule(rule).start())
}

#[track_caller]
fn expect_to_go_first(bumper: &Bumper, first: &Object) {
    let tree = bumper.cli().json("explain cm/app");
    let step = find(&tree, "step 1").expect("a first step");
    assert_eq!(step["detail"], format!("deployment/{}", first.name), "{tree:#}");
}

#[test]
fn one_that_still_rolls_with_the_previous_change_goes_first_and_alone() {
    let plane = copying::plane();
    let (app, [a, b, c, d], bumper) = world(&plane, ["a", "b", "c", "d"]);
    app.edit();
    a.wait_for_counter(1);
    finish(&a);
    b.wait_for_counter(1);
    c.wait_for_counter(1);

    expect_to_go_first(&bumper, &b);
    app.edit();
    b.wait_for_counter(2);
    bumper.expect_counters(&[(&a, 1), (&b, 2), (&c, 1), (&d, 0)]);
}

#[test]
fn after_a_halt_the_broken_app_goes_first_even_outside_its_window() {
    let plane = copying::plane();
    let (app, [a, b], bumper) = world(&plane, ["a", "b"]);
    app.edit();
    a.wait_for_counter(1);
    stall(&a);
    let rollout = app.ns.object(CONFIG_ROLLOUT, &wait_for("a ConfigRollout", || app.ns.names(CONFIG_ROLLOUT).pop()));
    rollout.wait_until("the halt", |it| it["status"]["phase"] == "Halted");
    let opens = k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_hours(3);
    let bumper = bumper.stop().rule(json!({"window": opens.strftime("%H:00-%H:30 UTC").to_string()})).start();

    expect_to_go_first(&bumper, &a);
    app.edit();
    a.wait_for_counter(2);
    rollout.wait_until("the next change", |it| it["status"]["sourceVersion"] == app.version());
    assert_eq!([a.counter(), b.counter()], [2, 0]);
}

#[test]
fn an_app_that_the_halt_of_another_source_holds_does_not_go_first() {
    let plane = copying::plane();
    let (app, [b, c], bumper) = world(&plane, ["b", "c"]);
    let (other, a) = (app.ns.configmap("other"), healthy(&app.ns, "a", "other"));
    b.annotate("bumper.dev/configmaps", "other");
    finish(&b);
    a.wait_for_record();
    bumper.settle();
    other.edit();
    a.wait_for_counter(1);
    stall(&a);
    let rollout = app.ns.object(
        CONFIG_ROLLOUT,
        &wait_for("a ConfigRollout", || app.ns.names(CONFIG_ROLLOUT).into_iter().find(|name| name.contains("other"))),
    );
    rollout.wait_until("the halt", |it| it["status"]["phase"] == "Halted");

    expect_to_go_first(&bumper, &c);
    app.edit();
    c.wait_for_counter(1);
    bumper.expect_counters(&[(&a, 1), (&b, 0), (&c, 1)]);
}

#[test]
fn nobody_goes_first_while_the_source_is_paused() {
    let plane = copying::plane();
    let (app, [a, b], bumper) = world(&plane, ["a", "b"]);
    app.annotate("bumper.dev/pause", "true");

    assert_mentions(&bumper.cli().run("explain cm/app").expect(0).stdout, &["step 1: it waits"]);
    app.edit();
    bumper.expect_counters(&[(&a, 0), (&b, 0)]);
}
