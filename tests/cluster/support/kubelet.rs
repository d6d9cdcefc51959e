//! Simulated pods under the real Deployment, ReplicaSet, StatefulSet and DaemonSet controllers.
//!
//! ```ignore
//! let ns = Plane::with_pods().namespace();      // or Kubelet::start(&Plane::start())
//! let app = ns.configmap("app");
//! let web = deployment(&ns, "web", auto(), pod_using("app"));
//! web.wait_for_pods(&["first"]);                // one pod, which is ready and started with this value
//! app.set("bad");                               // a pod that starts with this never becomes ready
//! web.set_pods_ready(false);                    // the pods that run crash
//! ```
//!
//! A pod starts at once. It reads its ConfigMaps as they are at that moment, and keeps their values in its status.
//! It becomes ready unless one of those values, or one of its images, contains `bad`. No pod is bound to a node, so
//! a deleted pod is gone at once. Each pod costs one read for each ConfigMap, and one write.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use futures::StreamExt;
use hyper::Method;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, PodSpec};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kube_runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Object, Plane, RUNTIME, With, wait_until};

/// A DaemonSet gets one pod for each of these.
const NODES: [&str; 2] = ["node-a", "node-b"];

/// How many pods start at the same time.
const CONCURRENCY: usize = 16;

/// Starts the pods of all namespaces of one plane, until it is dropped.
pub struct Kubelet {
    _task: AbortOnDropHandle<()>,
}

impl Kubelet {
    /// Also runs the plane's kube-controller-manager, with the controllers that make pods.
    pub fn start(plane: &Plane) -> Self {
        for name in NODES {
            plane.admin.post("/api/v1/nodes", &json!({"metadata": {"name": name}}));
            // Admission taints a new node as not ready.
            plane.admin.send(Method::PATCH, &format!("/api/v1/nodes/{name}"), Some(&json!({"spec": {"taints": null}})));
        }
        plane.start_controller_manager("deployment,replicaset,statefulset,daemonset,serviceaccount");
        Self { _task: AbortOnDropHandle::new(RUNTIME.spawn(start_pods(plane.admin.client.clone()))) }
    }
}

impl Plane {
    /// A shared plane on which workloads get simulated pods. A test that uses it has `with_controllers` in its path.
    pub fn with_pods() -> &'static Self {
        static SHARED: LazyLock<(Plane, Kubelet)> = LazyLock::new(|| {
            let plane = Plane::start();
            let kubelet = Kubelet::start(&plane);
            (plane, kubelet)
        });
        &SHARED.0
    }
}

/// A pod that has started.
#[derive(Debug)]
pub struct RunningPod {
    pub name: String,
    /// The values that it started with, separated by commas, in the order of the ConfigMaps' names and keys.
    pub value: String,
    pub ready: bool,
}

/// The pods of a workload, which are those with the label `app: NAME`.
impl Object {
    /// Those that have started, whether they are ready or not.
    pub fn pods(&self) -> Vec<RunningPod> {
        let query = format!("labelSelector=app%3D{}&fieldSelector=status.phase%3DRunning", self.name);
        let list = self.ns.plane.admin.get(&format!("/api/v1/namespaces/{}/pods?{query}", self.ns.name));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let running = |pod: &Value| RunningPod {
            name: text(&pod["metadata"]["name"]),
            value: text(&pod["status"]["message"]),
            ready: pod["status"]["conditions"][0]["status"] == "True",
        };
        list["items"].as_array().expect("a list").iter().map(running).collect()
    }

    /// The value that each ready pod started with, sorted.
    pub fn running_values(&self) -> Vec<String> {
        let mut values: Vec<_> = self.pods().into_iter().filter(|pod| pod.ready).map(|pod| pod.value).collect();
        values.sort();
        values
    }

    /// Waits until every pod is ready, they have exactly these sorted values, and the workload's status counts them.
    #[track_caller]
    pub fn wait_for_pods(&self, values: &[&str]) {
        wait_until(&format!("the pods of {} to run with {values:?}", self.name), || {
            if self.running_values() != values || self.pods().len() != values.len() {
                return false;
            }
            let object = self.get();
            let status = &object["status"];
            let count = |fields: [&str; 2]| fields.iter().find_map(|field| status[field].as_u64()).unwrap_or_default();
            let counts =
                [count(["replicas", "currentNumberScheduled"]), count(["availableReplicas", "numberAvailable"])];
            status["observedGeneration"] == object["metadata"]["generation"] && counts == [values.len() as u64; 2]
        });
    }

    /// Waits until a pod has started and is not ready, which is where a bad rollout stalls.
    #[track_caller]
    pub fn wait_for_unready_pod(&self) {
        wait_until(&format!("an unready pod of {}", self.name), || self.pods().iter().any(|pod| !pod.ready));
    }

    /// Makes the pods that have started crash, or recover. Later pods are not affected.
    pub fn set_pods_ready(&self, ready: bool) {
        for pod in self.pods().iter().filter(|pod| pod.ready != ready) {
            let path = format!("/api/v1/namespaces/{}/pods/{}/status", self.ns.name, pod.name);
            match self.ns.plane.admin.try_send(Method::PATCH, &path, Some(&readiness(ready))) {
                // One pod's recovery can make the controller delete another.
                Err(error) if error.contains("404 Not Found") => {}
                reply => drop(reply.expect("the request to succeed")),
            }
        }
    }
}

async fn start_pods(client: Client) {
    let pending = watcher::Config::default().fields("status.phase=Pending");
    let pods = watcher(Api::<Pod>::all(client.clone()), pending).default_backoff().applied_objects();
    pods.for_each_concurrent(CONCURRENCY, async |pod| {
        let Ok(pod) = pod else { return };
        match start_pod(&client, &pod).await {
            // The pod has been deleted or changed meanwhile. The watch brings a changed one again.
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
            Err(error) => eprintln!("the simulated kubelet could not start {}: {error}", pod.name_any()),
            Ok(()) => {}
        }
    })
    .await;
}

async fn start_pod(client: &Client, pod: &Pod) -> kube::Result<()> {
    let namespace = pod.namespace().unwrap_or_default();
    let spec = pod.spec.clone().unwrap_or_default();
    let configmaps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    let mut values = Vec::new();
    for (name, keys) in keys_in_use(&spec) {
        let data = configmaps.get_opt(name).await?.and_then(|configmap| configmap.data).unwrap_or_default();
        let is_used = |key: &str| keys.contains(&None) || keys.contains(&Some(key));
        values.extend(data.into_iter().filter(|(key, _)| is_used(key)).map(|(_, value)| value));
    }
    let value = values.join(",");
    let images = spec.containers.iter().filter_map(|container| container.image.as_ref());
    let is_bad = images.chain([&value]).any(|text| text.contains("bad"));
    let patch = readiness(!is_bad).with(json!({
        "metadata": {"resourceVersion": pod.resource_version()},
        "status": {"phase": "Running", "message": value},
    }));
    let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
    pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}

/// The keys that a pod uses of each ConfigMap, where `None` stands for all of them. A volume counts as all.
fn keys_in_use(spec: &PodSpec) -> BTreeMap<&str, Vec<Option<&str>>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for container in &spec.containers {
        for source in container.env_from.iter().flatten().filter_map(|entry| entry.config_map_ref.as_ref()) {
            keys.entry(source.name.as_str()).or_default().push(None);
        }
        let variables = container.env.iter().flatten();
        for source in variables.filter_map(|variable| variable.value_from.as_ref()?.config_map_key_ref.as_ref()) {
            keys.entry(source.name.as_str()).or_default().push(Some(source.key.as_str()));
        }
    }
    for source in spec.volumes.iter().flatten().filter_map(|volume| volume.config_map.as_ref()) {
        keys.entry(source.name.as_str()).or_default().push(None);
    }
    keys
}

/// A patch of a pod's status. The controllers count `minReadySeconds` from its time.
fn readiness(ready: bool) -> Value {
    let status = if ready { "True" } else { "False" };
    let now = Timestamp::now().to_string();
    json!({"status": {"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": now}]}})
}
