//! Deployments whose pods run: the real Deployment controller makes them, and the simulated kubelet starts them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use hyper::Method;
use serde_json::{Value, json};

use crate::bed::Bed;
use crate::observer::metadata;
use crate::support::kubelet::{ORDER, Pod};
use crate::support::{DEPLOYMENT, Kind, POD, wait_until};

pub const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
pub const PODS: &str = "/api/v1/pods";
pub const RECORD: &str = "/metadata/annotations/seen.bumper.dev~1workloads";
pub const COUNTER: &str = "/spec/template/metadata/annotations/bumper.dev~1counter";

/// A pod that starts with this value crashes, and is restarted after the same waits as a real one.
pub const BAD_VALUE: &str = "crash backoff=10s";

/// A list of all Deployments costs the API server too much to be made more often.
const POLL: Duration = Duration::from_millis(500);

/// Whether the Deployment's pods have its present template and are available, with no old pod beside them.
pub fn has_finished(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let counts = [&status["replicas"], &status["updatedReplicas"], &status["availableReplicas"]];
    has_new_pod(deployment) && counts == [&deployment["spec"]["replicas"]; 3]
}

fn has_new_pod(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && status["updatedReplicas"].as_u64() >= Some(1)
}

pub fn wait_until_finished(bed: &Bed, limit: Duration) {
    wait_for_all(bed, DEPLOYMENTS, has_finished, limit);
}

/// Gives a third of the Deployments a second pod that is never ready, and another third a release that never finishes.
pub fn make_untidy(bed: &Bed, limit: Duration) {
    let deployments = bed.list(DEPLOYMENTS);
    let path = |it: &Value| format!("{}/{}", DEPLOYMENT.path(&metadata(it, "namespace")), metadata(it, "name"));
    let patch = |(it, patch): (&Value, Value)| bed.admin.call(Method::PATCH, &path(it), Some(&patch));
    let scaled = deployments.iter().step_by(3).map(|it| (it, json!({"spec": {"replicas": 2}})));
    let released = deployments.iter().skip(1).step_by(3).map(|it| {
        let mut pod = it["spec"]["template"]["spec"].clone();
        pod["containers"][0]["image"] = "app:start=1h".into();
        // It must not go first, or the revert would never finish either.
        (it, json!({"metadata": {"annotations": {"bumper.dev/order": "1"}}, "spec": {"template": {"spec": pod}}}))
    });
    let untidy = scaled.clone().count() + released.clone().count();
    bed.admin.send_all(scaled.chain(released).map(patch));
    let count_pods = || wait_for_all(bed, PODS, |pod| pod["status"]["phase"] == "Running", limit).len();
    wait_until("the further pods", || count_pods() == deployments.len() + untidy);
    wait_for_all(bed, DEPLOYMENTS, has_new_pod, limit);

    let pods = bed.list(PODS);
    let pod_of = |it: &Value| {
        let pod = pods.iter().find(|pod| is_of(pod, it)).expect("a pod");
        format!("/api/v1/namespaces/{}/pods/{}", metadata(pod, "namespace"), metadata(pod, "name"))
    };
    let order = json!({"metadata": {"annotations": {ORDER: "bad"}}});
    bed.admin
        .send_all(deployments.iter().step_by(3).map(|it| bed.admin.call(Method::PATCH, &pod_of(it), Some(&order))));
    wait_for_all(bed, DEPLOYMENTS, |it| it["status"]["availableReplicas"] == 1, limit);
}

/// Deletes a pod of every fifth Deployment, and gives every tenth one more. Returns once the new pods have started.
pub fn drain_and_scale(bed: &Bed, limit: Duration) {
    let (deployments, pods) = (bed.list(DEPLOYMENTS), bed.list(PODS));
    let path = |kind: Kind, it: &Value| format!("{}/{}", kind.path(&metadata(it, "namespace")), metadata(it, "name"));
    let drained = deployments.iter().skip(1).step_by(5).filter_map(|it| pods.iter().find(|pod| is_of(pod, it)));
    // A rollout may have replaced the pod meanwhile.
    for pod in drained {
        _ = bed.plane.admin.try_send(Method::DELETE, &path(POD, pod), None);
    }
    bed.admin.send_all(deployments.iter().skip(2).step_by(10).map(|it| {
        let patch = json!({"spec": {"replicas": it["spec"]["replicas"].as_u64().map(|replicas| replicas + 1)}});
        bed.admin.call(Method::PATCH, &path(DEPLOYMENT, it), Some(&patch))
    }));
    let has_its_pods =
        |it: &Value| has_new_pod(it) && it["status"]["replicas"].as_u64() >= it["spec"]["replicas"].as_u64();
    wait_for_all(bed, DEPLOYMENTS, has_its_pods, limit);
    wait_for_all(bed, PODS, |pod| pod["status"]["phase"] == "Running", limit);
}

fn is_of(pod: &Value, deployment: &Value) -> bool {
    metadata(pod, "namespace") == metadata(deployment, "namespace")
        && pod["metadata"]["labels"]["app"] == deployment["metadata"]["name"]
}

/// Waits for the pods that have been asked for. Then it counts the Deployments that have one with this value.
pub fn count_harmed(bed: &Bed, value: &str, limit: Duration) -> usize {
    wait_for_all(bed, DEPLOYMENTS, has_new_pod, limit);
    let pods = wait_for_all(bed, PODS, |pod| pod["status"]["phase"] == "Running", limit);
    let is_harmed = |pod: &&Value| Pod::new((*pod).clone()).value.contains(value);
    let app = |pod: &Value| (metadata(pod, "namespace"), pod["metadata"]["labels"]["app"].to_string());
    pods.iter().filter(is_harmed).map(app).collect::<BTreeSet<_>>().len()
}

/// Returns the objects at `path` once the condition holds for each.
fn wait_for_all(bed: &Bed, path: &str, holds: fn(&Value) -> bool, limit: Duration) -> Vec<Value> {
    let deadline = Instant::now() + limit;
    loop {
        let objects = bed.list(path);
        let Some(laggard) = objects.iter().find(|object| !holds(object)) else { return objects };
        assert!(Instant::now() < deadline, "{} is stuck with {}", metadata(laggard, "name"), laggard["status"]);
        std::thread::sleep(POLL);
    }
}
