//! The commands under a rule with `rollout`, and the ConfigRollout's CRD. The workloads' status is written by hand.

use super::wait::{healthy, stall};
use crate::support::*;

/// Three Deployments on the ConfigMap `app`, and a bumper that gives a change to one of them first.
fn world(plane: &Plane) -> (Object, [Object; 3], Bumper) {
    let ns = plane.namespace();
    let app = ns.configmap("app");
    let deployments = ["a", "b", "c"].map(|name| healthy(&ns, name, "app"));
    let rule = json!({"rollout": {"steps": [1, 2], "soak": "0s"}});
    let bumper = ns.bumper().preset("workloads").rule(rule).start();
    (app, deployments, bumper)
}

fn config_rollout(ns: &Namespace) -> Object {
    ns.object(CONFIG_ROLLOUT, &wait_for("a ConfigRollout", || ns.names(CONFIG_ROLLOUT).pop()))
}

/// Edits the source, and lets the first dependent fail with that.
fn halt(app: &Object, first: &Object) -> Object {
    let count = first.counter();
    app.edit();
    first.wait_for_counter(count + 1);
    stall(first);
    let rollout = config_rollout(&app.ns);
    rollout.wait_until("the halt", |it| it["status"]["phase"] == "Halted");
    rollout
}

#[test]
fn the_crd_stores_a_halt_as_it_was_sent_and_keeps_the_source_fixed() {
    let (app, [first, ..], bumper) = world(&copying::plane());
    let rollout = halt(&app, &first);

    let writes = bumper.proxy.requests(Filter::new("patch", "configrollouts"));
    assert!(writes.len() <= 3, "a status that comes back changed is written again: {:?}", outline(&writes));
    let status = &rollout.get()["status"];
    assert_eq!(status["failedDependents"], json!(["Deployment/a"]));
    assert_eq!(status["sourceVersion"], app.version());

    let path = format!("{}/{}", CONFIG_ROLLOUT.path(&app.ns.name), rollout.name);
    let reply = app.ns.plane.admin.try_send(hyper::Method::PATCH, &path, Some(&json!({"spec": {"rule": "other"}})));
    assert_mentions(&reply.unwrap_err(), &["rule and source cannot be changed"]);
}
