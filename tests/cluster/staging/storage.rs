//! No staged bump is sent before its step is stored.

use super::{HELD, staged_rule, wait_for_rollout};
use crate::support::workload::*;
use crate::support::*;

#[test]
fn without_the_crd_the_bumps_are_held_until_it_is_installed() {
    let ns = Plane::start().namespace();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let bumper = ns.bumper().config(json!({"rules": [staged_rule()]})).start();
    web.wait_for_record();
    finish_rollout(&web);

    app.edit();
    let event = app.wait_for_event("RolloutNotStored");
    assert_eq!(event["type"], "Warning");
    assert_mentions(&event["note"].to_string(), &["CRD is not installed", "bumper crds"]);
    assert_eq!((bumper.metric(HELD), web.counter()), (1, 0));

    copying::install_crds(&ns.plane);
    web.wait_for_counter(1);
    finish_rollout(&web);
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 1}));
    assert_eq!(web.counter(), 1);
}
