//! Pins under the real workload controllers and the real admission policy, with simulated pods.

mod history;
mod outages;
mod policy;
mod releases;
mod revisions;
mod rollbacks;
mod switching;

use std::sync::LazyLock;

use hyper::Method;

use crate::staging::wait_for_rollout;
use crate::support::kubelet::Kubelet;
use crate::support::workload::*;
use crate::support::*;

/// The `workloads` preset with pins, and with the default steps: 1, 25% and all.
fn pinned_rule(kind: Kind) -> Value {
    json!({"preset": "workloads", "kinds": [kind.reference()], "quiet": "0s", "rollout": {"soak": "1s", "pin": true}})
}

/// The plane that these tests share.
pub fn plane() -> &'static Plane {
    static SHARED: LazyLock<(Plane, Kubelet)> = LazyLock::new(start_plane);
    &SHARED.0
}

fn start_plane() -> (Plane, Kubelet) {
    let plane = Plane::start_with_policies();
    copying::install_crds(&plane);
    plane.install_pin_policy(todays_binary());
    let kubelet = Kubelet::start(&plane);
    (plane, kubelet)
}

/// Workloads that are pinned to the ConfigMap `app`, and have come to rest. They rank in their order here.
struct Scene {
    app: Object,
    webs: Vec<Object>,
    bumper: Bumper,
}

impl Scene {
    fn new(count: usize) -> Self {
        Self::of(DEPLOYMENT, count, json!({}), json!({}))
    }

    /// `spec` is merged into that of each workload, and `config` into bumper's. The ConfigMap `other` exists too.
    fn of(kind: Kind, count: usize, spec: Value, config: Value) -> Self {
        Self::on(plane(), kind, count, spec, config)
    }

    fn on(plane: &Plane, kind: Kind, count: usize, spec: Value, config: Value) -> Self {
        let ns = plane.namespace();
        let (app, _) = (ns.configmap("app"), ns.configmap("other"));
        let bumper = ns.bumper().config(json!({"rules": [pinned_rule(kind)]})).config(config).start();
        let manifest = |n| manifest(kind, &format!("web-{n}"), auto(), pod_using("app")).with(json!({"spec": spec}));
        let webs: Vec<_> = (0..count).map(|n| ns.create(manifest(n))).collect();
        webs.iter().for_each(wait_until_pinned);
        bumper.proxy.forget();
        Self { app, webs, bumper }
    }

    /// Makes a bad edit, and waits until the first workload has been rolled back.
    #[track_caller]
    fn fail_and_roll_back(&self) {
        self.app.set("crash");
        wait_for_rollout(&self.app, json!({"phase": "Halted", "rolledBack": 1}));
        wait_until_pinned(&self.webs[0]);
    }

    /// The names of all pods.
    fn pods(&self) -> Vec<String> {
        self.webs.iter().flat_map(Object::pods).map(|pod| pod.name).collect()
    }
}

/// Waits until the workload has pins, and only ready pods that have the same.
#[track_caller]
fn wait_until_pinned(web: &Object) {
    web.wait_until("run with its pins", |object| {
        let (pins, pods) = (&object["spec"]["template"]["metadata"]["annotations"][pins::PINS], web.pods());
        let has_them = |pod: &kubelet::Pod| {
            pod.ready && !pod.terminating && pod.object["metadata"]["annotations"][pins::PINS] == *pins
        };
        let wanted = object["spec"]["replicas"].as_u64().unwrap_or(kubelet::NODES.len() as u64);
        let available = object["status"]["availableReplicas"].as_u64().or(object["status"]["numberAvailable"].as_u64());
        pins.is_string() && pods.iter().all(has_them) && pods.len() as u64 == wanted && available == Some(wanted)
    });
}

#[track_caller]
fn wait_for_all_pods(webs: &[Object], values: &[&str]) {
    for web in webs {
        web.wait_for_pods(values);
    }
}

/// How many pods of these workloads have ever started with this value.
fn pods_that_had(value: &str, webs: &[Object]) -> usize {
    let is_of_these = |(namespace, app, _): &&(String, String, String)| {
        webs.iter().any(|it| it.ns.name == *namespace && it.name == *app)
    };
    plane().pods_that_had(value).iter().filter(is_of_these).count()
}

/// Deletes a pod, and waits until its replacement is ready.
#[track_caller]
fn drain(web: &Object) {
    let name = web.wait_for_pod("be ready", |pod| pod.ready).name;
    web.ns.plane.admin.send(Method::DELETE, &format!("{}/{name}", POD.path(&web.ns.name)), None);
    wait_until("the pod to go", || web.pods().iter().all(|pod| pod.name != name));
    wait_until_pinned(web);
}

/// The spec of a workload whose pods use the ConfigMaps `app` and `other`.
fn using_both() -> Value {
    let sources = ["app", "other"].map(|name| json!({"configMapRef": {"name": name}}));
    json!({"template": {"spec": pod(json!({"envFrom": sources}))}})
}
