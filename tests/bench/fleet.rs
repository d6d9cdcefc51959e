//! Deployments whose pods run: the real Deployment controller makes them, and the simulated kubelet starts them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::bed::Bed;
use crate::observer::metadata;
use crate::support::kubelet::Pod;

pub const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
pub const RECORD: &str = "/metadata/annotations/seen.bumper.dev~1workloads";
pub const COUNTER: &str = "/spec/template/metadata/annotations/bumper.dev~1counter";

/// A pod that starts with this value never becomes ready.
pub const BAD_VALUE: &str = "bad";

/// A list of all Deployments costs the API server too much to be made more often.
const POLL: Duration = Duration::from_millis(500);

/// Whether the Deployment's one pod has its present template and is available, with no old pod beside it.
pub fn has_finished(deployment: &Value) -> bool {
    let status = &deployment["status"];
    has_new_pod(deployment) && status["replicas"] == 1 && status["availableReplicas"] == 1
}

fn has_new_pod(deployment: &Value) -> bool {
    let status = &deployment["status"];
    status["observedGeneration"] == deployment["metadata"]["generation"] && status["updatedReplicas"] == 1
}

pub fn wait_until_finished(bed: &Bed, limit: Duration) {
    wait_for_all(bed, DEPLOYMENTS, has_finished, limit);
}

/// Waits for the pods that have been asked for. Then it counts the Deployments that have one with [`BAD_VALUE`].
pub fn count_harmed(bed: &Bed, limit: Duration) -> usize {
    wait_for_all(bed, DEPLOYMENTS, has_new_pod, limit);
    let pods = wait_for_all(bed, "/api/v1/pods", |pod| pod["status"]["phase"] == "Running", limit);
    let is_harmed = |pod: &&Value| Pod::new((*pod).clone()).value.contains(BAD_VALUE);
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
