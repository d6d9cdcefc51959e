//! Outcomes under the real workload controllers, with simulated pods.

mod bad_changes;
mod causes;
mod cost;
mod custom_kinds;
mod good_changes;
mod missed_changes;
mod pods;
mod releases;
mod rollouts;
mod turns;
mod undoing;

use std::time::Duration;

use hyper::Method;
use k8s_openapi::jiff::Timestamp;

use crate::support::kubelet::Pod;
use crate::support::workload::*;
use crate::support::*;

/// The workload `web`, whose pods run with the ConfigMap `app`, and a bumper that has adopted it.
struct Scene {
    app: Object,
    web: Object,
    bumper: Bumper,
}

impl Scene {
    /// Merges `fields` into the workload, and `rule` into the `workloads` preset.
    fn new(kind: Kind, fields: Value, rule: Value) -> Self {
        let ns = Plane::with_pods().namespace();
        ns.configmap("app");
        Self::around(ns.create(manifest(kind, "web", auto(), pod_using("app")).with(fields)), rule)
    }

    fn deployment() -> Self {
        Self::new(DEPLOYMENT, json!({}), json!({}))
    }

    fn around(web: Object, rule: Value) -> Self {
        let wait_for_first_pods = || {
            let count = web.get()["spec"]["replicas"].as_u64().map_or(2, |count| count.try_into().unwrap());
            web.wait_for_pods(&vec!["first"; count]);
        };
        wait_for_first_pods();
        let bumper = web.ns.bumper().preset("workloads").rule(json!({"kinds": [web.kind.reference()]})).rule(rule);
        let bumper = bumper.start();
        web.wait_for_record();
        // The record raises a Deployment's generation, which its controller answers with a new status.
        wait_for_first_pods();
        Self { app: web.ns.object(CONFIGMAP, "app"), web, bumper }
    }
}

/// Restarts bumper, and does not wait for it to be idle, which it never is during an unfinished release.
fn restart(bumper: Bumper) -> Bumper {
    let bumper = bumper.stop().spawn();
    bumper.wait_until_ready();
    bumper
}

fn undo(web: &Object) {
    web.ns.kubectl(&["rollout", "undo", &format!("{}/{}", web.kind.plural, web.name)]);
}

fn scale(web: &Object, replicas: u32) {
    web.patch(json!({"spec": {"replicas": replicas}}));
}

fn replicas(count: u32) -> Value {
    json!({"spec": {"replicas": count}})
}

/// Deletes a pod, as a drain of its node does.
fn drain(web: &Object, pod: &Pod) {
    web.ns.plane.admin.send(Method::DELETE, &format!("/api/v1/namespaces/{}/pods/{}", web.ns.name, pod.name), None);
}

/// Waits until the clock is this many whole seconds further, as Kubernetes' timestamps tell nothing finer apart.
fn let_seconds_pass(seconds: i64) {
    let end = Timestamp::now().as_second() + seconds;
    wait_until("the clock", || Timestamp::now().as_second() >= end);
}

/// A window that is closed for the next hours.
fn closed_window() -> String {
    (Timestamp::now() + Duration::from_hours(12)).strftime("%H:00-%H:30 UTC").to_string()
}

/// The `failure` that `bumper status` gives the first dependent, once there is one.
#[track_caller]
fn failure(bumper: &Bumper) -> Value {
    let cli = bumper.cli();
    wait_for("a failure", || Some(cli.json("status")["items"][0]["failure"].take()).filter(Value::is_object))
}
