//! Simulated pods under the real Deployment, ReplicaSet, StatefulSet and DaemonSet controllers.
//!
//! ```ignore
//! let ns = Plane::with_pods().namespace();      // or Kubelet::start(&Plane::borrow())
//! let app = ns.configmap("app");
//! let web = deployment(&ns, "web", auto(), pod_using("app"));
//! web.wait_for_pods(&["first"]);                // one pod, which is ready and started with this value
//! app.set("crash");                             // a container that starts with this crashes
//! web.tell_pods("stop=1h");                     // the containers that run now will be slow to stop
//! ```
//!
//! A container obeys the words in its image and in the values that it reads. docs/internals/development.md lists them.

use std::path::PathBuf;
use std::sync::LazyLock;

use hyper::Method;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::nodes::{self, App, Behaviour, Content};
pub use super::nodes::{NODES, ORDER, READ, no_room_label};
use super::{MODEL, Object, Plane, RUNTIME, unique, wait_for, wait_until};

/// The controllers of kube-controller-manager that make pods.
pub const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,serviceaccount";

/// Every start of a container, on any plane. It outlives the pods.
static STARTS: Mutex<Vec<Start>> = Mutex::new(Vec::new());

struct Start {
    /// The plane's kubeconfig, the pod's namespace and its label `app`.
    workload: (PathBuf, String, String),
    pod: String,
    value: String,
}

/// Runs the pods of all namespaces of one plane, until it is dropped.
pub struct Kubelet {
    _task: AbortOnDropHandle<()>,
}

impl Kubelet {
    /// Also adds the [`NODES`], and runs the plane's kube-controller-manager with the controllers that make pods.
    pub fn start(plane: &Plane) -> Self {
        for name in NODES {
            plane.add_node(name);
        }
        plane.start_controller_manager(CONTROLLERS);
        let kubeconfig = plane.admin_kubeconfig();
        let app: App = Box::new(move |pod, image, content| {
            let name = pod.labels().get("app").cloned().unwrap_or_default();
            let workload = (kubeconfig.clone(), pod.namespace().unwrap_or_default(), name);
            let value = summary(content);
            let behaviour = Behaviour::HEALTHY.with_words(image).with_words(&value);
            STARTS.lock().push(Start { workload, pod: pod.name_any(), value });
            behaviour
        });
        Self { _task: AbortOnDropHandle::new(RUNTIME.spawn(nodes::run(plane.admin.client.clone(), app))) }
    }
}

impl Plane {
    /// A shared plane on which workloads get simulated pods. A test that uses it has `with_controllers` in its path.
    pub fn with_pods() -> &'static Self {
        static SHARED: LazyLock<(Plane, Kubelet)> = LazyLock::new(|| {
            let plane = Plane::start();
            plane.install(MODEL);
            let kubelet = Kubelet::start(&plane);
            (plane, kubelet)
        });
        &SHARED.0
    }

    /// Every pod that has ever started with this value, as its namespace, its label `app` and its name.
    pub fn pods_that_had(&self, value: &str) -> std::collections::BTreeSet<(String, String, String)> {
        let (starts, plane) = (STARTS.lock(), self.admin_kubeconfig());
        let found = starts.iter().filter(|it| it.workload.0 == plane && it.value.contains(value));
        found.map(|it| (it.workload.1.clone(), it.workload.2.clone(), it.pod.clone())).collect()
    }

    /// Every DaemonSet gets a pod on it, so a test that calls this needs a private plane.
    pub fn add_node(&self, name: &str) {
        RUNTIME.block_on(nodes::add_node(&self.admin.client, name)).expect("a new node");
    }
}

/// A pod at one moment.
#[derive(Debug)]
pub struct Pod {
    pub name: String,
    /// What its containers read at their last start, under names such as `configmap/app/value`.
    pub read: Content,
    /// The distinct values in `read`, in its order, separated by commas.
    pub value: String,
    pub ready: bool,
    pub terminating: bool,
    pub object: Value,
}

impl Pod {
    pub fn new(object: Value) -> Self {
        let metadata = &object["metadata"];
        let read = metadata["annotations"][READ].as_str().unwrap_or("{}");
        let read = serde_json::from_str(read).expect("JSON");
        Self {
            name: metadata["name"].as_str().expect("a name").to_owned(),
            value: summary(&read),
            read,
            ready: condition(&object, "Ready")["status"] == "True",
            terminating: metadata["deletionTimestamp"].is_string(),
            object,
        }
    }

    /// Whether its containers have started, and it has not been deleted.
    pub fn is_running(&self) -> bool {
        self.object["status"]["phase"] == "Running" && !self.terminating
    }

    /// The status of its first container.
    pub fn container(&self) -> &Value {
        &self.object["status"]["containerStatuses"][0]
    }

    pub fn condition(&self, name: &str) -> &Value {
        condition(&self.object, name)
    }
}

fn condition<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn summary(content: &Content) -> String {
    let mut seen = std::collections::BTreeSet::new();
    content.values().map(String::as_str).filter(|value| seen.insert(*value)).collect::<Vec<_>>().join(",")
}

/// The pods of a workload, which are those with the label `app: NAME`.
impl Object {
    /// All of them, also those that are pending or terminating.
    pub fn pods(&self) -> Vec<Pod> {
        let path = format!("/api/v1/namespaces/{}/pods?labelSelector=app%3D{}", self.ns.name, self.name);
        self.ns.plane.admin.get(&path)["items"].as_array().expect("a list").iter().cloned().map(Pod::new).collect()
    }

    /// The value of each pod that runs and is ready, sorted.
    pub fn running_values(&self) -> Vec<String> {
        let pods = self.pods().into_iter().filter(|pod| pod.is_running() && pod.ready);
        let mut values: Vec<_> = pods.map(|pod| pod.value).collect();
        values.sort();
        values
    }

    /// The pod and the value of every start of a container so far, in order, also of pods that are gone.
    pub fn starts(&self) -> Vec<(String, String)> {
        let workload = (self.ns.plane.admin_kubeconfig(), self.ns.name.clone(), self.name.clone());
        let starts = STARTS.lock();
        starts.iter().filter(|it| it.workload == workload).map(|it| (it.pod.clone(), it.value.clone())).collect()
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

    #[track_caller]
    pub fn wait_for_pod(&self, what: &str, holds: impl Fn(&Pod) -> bool) -> Pod {
        wait_for(&format!("a pod of {} to {what}", self.name), || self.pods().into_iter().find(&holds))
    }

    /// Waits until a pod has started and is not ready, which is where a bad rollout stalls.
    #[track_caller]
    pub fn wait_for_unready_pod(&self) {
        self.wait_for_pod("run and be unready", |pod| pod.is_running() && !pod.ready);
    }

    /// Makes the containers that run now obey these words. One that starts later is not affected.
    pub fn tell_pods(&self, words: &str) {
        self.pods().iter().for_each(|pod| self.tell_pod(pod, words));
    }

    pub fn tell_pod(&self, pod: &Pod, words: &str) {
        let path = format!("/api/v1/namespaces/{}/pods/{}", self.ns.name, pod.name);
        let patch = json!({"metadata": {"annotations": {ORDER: format!("{words} #{}", unique())}}});
        match self.ns.plane.admin.try_send(Method::PATCH, &path, Some(&patch)) {
            // One pod's recovery can make the controller delete another.
            Err(error) if error.contains("404 Not Found") => {}
            reply => drop(reply.expect("the request to succeed")),
        }
    }

    /// Makes the readiness probe of the pods that run fail, or pass.
    pub fn set_pods_ready(&self, ready: bool) {
        for pod in self.pods().iter().filter(|pod| pod.is_running() && pod.ready != ready) {
            self.tell_pod(pod, if ready { "start=0s" } else { "bad" });
        }
    }

    /// While the [`NODES`] have no room for this workload, its new pods stay pending.
    pub fn set_room(&self, has_room: bool) {
        let label = no_room_label(&self.ns.name, &self.name);
        let patch = json!({"metadata": {"labels": {label: (!has_room).then_some("true")}}});
        for node in NODES {
            self.ns.plane.admin.send(Method::PATCH, &format!("/api/v1/nodes/{node}"), Some(&patch));
        }
    }
}
