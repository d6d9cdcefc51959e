//! A change spreads in steps and within windows, and halts at the first dependent that it breaks.

mod storage;
mod with_controllers;

pub use self::with_controllers::namespace as namespace_with_pods;
use crate::support::*;

const HELD: &str = r#"bumper_pending{state="held"}"#;

/// The `workloads` preset for Deployments, with the default steps: 1, 25% and all.
fn staged_rule() -> Value {
    json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s", "rollout": {"soak": "1s"}})
}

/// The names of the ConfigRollouts of a source, which are in its namespace.
fn rollouts_of(source: &Object) -> Vec<String> {
    let prefix = format!("{}-{}-", source.kind.name.to_lowercase(), source.name);
    source.ns.names(CONFIG_ROLLOUT).into_iter().filter(|name| name.starts_with(&prefix)).collect()
}

#[track_caller]
pub fn rollout_of(source: &Object) -> Object {
    source.ns.object(CONFIG_ROLLOUT, &wait_for("a ConfigRollout", || rollouts_of(source).pop()))
}

/// Waits until the status of the source's ConfigRollout has these fields, and returns all of it.
#[track_caller]
pub fn wait_for_rollout(source: &Object, fields: Value) -> Value {
    let has_fields = |rollout: &Value| rollout["status"].clone().with(fields.clone()) == rollout["status"];
    rollout_of(source).wait_until(&format!("have {fields}"), has_fields)["status"].take()
}
