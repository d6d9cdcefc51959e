//! What becomes of a bump: its rollout finishes, fails, is undone or cannot be seen.

mod examples;
mod stale_status;
mod with_controllers;

use std::path::Path;

use hyper::Method;

use crate::support::*;

const OUTCOMES: [&str; 5] = ["rolling", "done", "failed", "undone", "unobserved"];

/// Waits until the gauge and `bumper status` both give this outcome, which is null for none. No other dependent of
/// this bumper may have one.
#[track_caller]
fn expect_outcome(bumper: &Bumper, dependent: &Object, outcome: impl Into<Value>) {
    let (outcome, cli) = (outcome.into(), bumper.cli());
    let is_counted =
        |name: &&str| bumper.metric(&format!(r#"bumper_rollouts{{outcome="{name}"}}"#)) == u64::from(outcome == **name);
    wait_until(&format!("the gauge to show only {outcome}"), || OUTCOMES.iter().all(is_counted));
    wait_until(&format!("status to show {outcome}"), || {
        let status: Value = serde_json::from_str(&cli.run("status -o json").stdout).expect("JSON");
        let item = status["items"].as_array().expect("items").iter().find(|item| item["name"] == dependent.name);
        item.expect("the dependent").get("rollout") == Some(&outcome)
    });
}

/// The note of a Warning on this object, once there is one.
#[track_caller]
fn warning(object: &Object, reason: &str) -> String {
    let event = object.wait_for_event(reason);
    assert_eq!(event["type"], "Warning");
    event["note"].as_str().expect("a note").to_owned()
}

/// Merges this into the status, as the object's controller would.
fn report(object: &Object, status: Value) {
    let path = format!("{}/{}/status", object.kind.path(&object.ns.name), object.name);
    object.ns.plane.admin.send(Method::PATCH, &path, Some(&json!({"status": status})));
}

/// A config in `manifests/examples`.
fn example(file: &str) -> Value {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/examples").join(file);
    serde_saphyr::from_str(&std::fs::read_to_string(file).expect("an example")).expect("YAML")
}
