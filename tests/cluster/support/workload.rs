//! Objects with a pod template, and the ways in which a pod uses a source.

use hyper::Method;
use serde_json::{Value, json};

use super::setup::Setup;
use super::{Bumper, DAEMON_SET, DEPLOYMENT, Kind, Namespace, Object, SECRET, With, wait_for};

/// A Secret with one key, `value`.
pub fn secret(name: &str) -> Value {
    SECRET.object(name).with(json!({"stringData": {"value": "first"}}))
}

/// A bumper with the `workloads` preset, which follows Secrets and honours these annotations.
pub fn setup(ns: &Namespace, annotations: &[&str]) -> Setup {
    ns.bumper().preset("workloads").config(json!({"secrets": true})).rule(json!({"annotations": annotations}))
}

/// The annotation by which a workload follows what it uses.
pub fn auto() -> Value {
    json!({"bumper.dev/auto": "true"})
}

/// A workload of `kind`, whose pods have the spec `pod`.
pub fn manifest(kind: Kind, name: &str, annotations: Value, pod: Value) -> Value {
    let labels = json!({"app": name});
    kind.object(name).with(json!({
        "metadata": {"labels": {"tier": "serving"}, "annotations": annotations},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }))
}

pub fn deployment(ns: &Namespace, name: &str, annotations: Value, pod: Value) -> Object {
    ns.create(manifest(DEPLOYMENT, name, annotations, pod))
}

pub fn container(name: &str, fields: Value) -> Value {
    json!({"name": name, "image": "example.com/app:1"}).with(fields)
}

/// The spec of a pod with one container, `main`, which has these fields.
pub fn pod(fields: Value) -> Value {
    json!({"containers": [container("main", fields)]})
}

/// A pod that takes its environment from the whole of one ConfigMap.
pub fn pod_using(configmap: &str) -> Value {
    pod(json!({"envFrom": [{"configMapRef": {"name": configmap}}]}))
}

/// A container's fields that use all of the ConfigMap and the Secret called `name`.
pub fn env_from(name: &str) -> Value {
    json!({"envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]})
}

/// A container's fields that use the key `value` of the ConfigMap and the Secret `app`.
pub fn env_keys() -> Value {
    let key = json!({"name": "app", "key": "value"});
    json!({"env": [
        {"name": "A", "valueFrom": {"configMapKeyRef": key}},
        {"name": "B", "valueFrom": {"secretKeyRef": key}},
    ]})
}

/// A pod with the ConfigMap and the Secret `app` as volumes. `source` is merged into both, and each is mounted once
/// for each of `sub_paths`, where an empty one is the whole volume.
pub fn volumes(source: Value, sub_paths: &[&str]) -> Value {
    let mount = |name, path| json!({"name": name, "mountPath": format!("/{name}-{path}"), "subPath": path});
    let mounts: Vec<_> = sub_paths.iter().flat_map(|path| [mount("config", path), mount("secret", path)]).collect();
    pod(json!({"volumeMounts": mounts})).with(json!({"volumes": [
        {"name": "scratch", "emptyDir": {}},
        {"name": "config", "configMap": json!({"name": "app"}).with(source.clone())},
        {"name": "secret", "secret": json!({"secretName": "app"}).with(source)},
    ]}))
}

/// Like [`volumes`], but with both in one projected volume.
pub fn projected(source: Value) -> Value {
    let config = json!({"name": "app"}).with(source);
    let mut secret = config.clone();
    // The files of one volume must differ in their paths.
    if let Some(path) = secret.pointer_mut("/items/0/path") {
        *path = json!("secret-file");
    }
    let volume = json!({"name": "all", "projected": {"sources": [{"configMap": config}, {"secret": secret}]}});
    pod(json!({"volumeMounts": [{"name": "all", "mountPath": "/all"}]})).with(json!({"volumes": [volume]}))
}

/// Like [`projected`], but mounted only through this `subPath`.
pub fn projected_through(source: Value, sub_path: &str) -> Value {
    let mount = json!({"name": "all", "mountPath": "/file", "subPath": sub_path});
    projected(source).with(pod(json!({"volumeMounts": [mount]})))
}

/// Narrows a volume to the key `value`.
pub fn items() -> Value {
    json!({"items": [{"key": "value", "path": "file"}]})
}

/// Changes the image of the first container, and nothing else.
pub fn set_image(workload: &Object, tag: u32) {
    let mut containers = workload.get()["spec"]["template"]["spec"]["containers"].take();
    containers[0]["image"] = json!(format!("example.com/app:{tag}"));
    workload.patch(json!({"spec": {"template": {"spec": {"containers": containers}}}}));
}

/// Reports that one pod of the present template runs, and no other, on a plane that has no controller to do so.
pub fn finish_rollout(workload: &Object) {
    let path = format!("{}/{}/status", workload.kind.path(&workload.ns.name), workload.name);
    let counts = match workload.kind {
        DAEMON_SET => ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
        _ => ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"],
    };
    // A write of the record raises a Deployment's generation, so the patch is tried again if one comes between.
    wait_for("the status to be written", || {
        let metadata = workload.get()["metadata"].take();
        let mut status = json!({"observedGeneration": metadata["generation"]});
        for count in counts {
            status[count] = json!(1);
        }
        let patch = json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
        workload.ns.plane.admin.try_send(Method::PATCH, &path, Some(&patch)).ok()
    });
}

/// How many ReplicaSets a Deployment has, once bumper and the Deployment controller have caught up.
#[track_caller]
pub fn replica_sets(bumper: &Bumper, deployment: &Object) -> usize {
    bumper.settle();
    wait_for("the Deployment controller", || {
        let object = deployment.get();
        (object["status"]["observedGeneration"] == object["metadata"]["generation"]).then_some(())
    });
    let Object { ns, name, .. } = deployment;
    let path = format!("/apis/apps/v1/namespaces/{}/replicasets?labelSelector=app%3D{name}", ns.name);
    ns.plane.admin.get(&path)["items"].as_array().expect("a list").len()
}

/// Which of the edits of [`Survey::check`] bump a workload: the keys `value` and `other` of the ConfigMap `app`,
/// then those of the Secret `app`.
pub type Follows = [bool; 4];
pub const ALL: Follows = [true; 4];
pub const NOTHING: Follows = [false; 4];
pub const USED_KEYS: Follows = [true, false, true, false];
pub const THE_CONFIGMAP: Follows = [true, true, false, false];
pub const THE_SECRET: Follows = [false, false, true, true];

/// Many workloads around one ConfigMap and one Secret, each with what it should follow.
pub struct Survey {
    pub ns: Namespace,
    pub sources: [Object; 2],
    cases: Vec<(Object, Follows)>,
}

impl Survey {
    pub fn new() -> Self {
        let ns = Namespace::new();
        Self { sources: [ns.configmap("app"), ns.create(secret("app"))], ns, cases: Vec::new() }
    }

    pub fn add(&mut self, name: &str, annotations: Value, pod: Value, follows: Follows) -> Object {
        self.add_object(manifest(DEPLOYMENT, name, annotations, pod), follows)
    }

    pub fn add_object(&mut self, object: Value, follows: Follows) -> Object {
        let object = self.ns.create(object);
        self.cases.push((object.clone(), follows));
        object
    }

    /// Makes the four edits, and checks every counter before the first and after each.
    #[track_caller]
    pub fn check(&self, bumper: &Bumper) {
        let expect = |edits: usize| {
            let count = |follows: &Follows| follows[..edits].iter().copied().map(i64::from).sum();
            let counters: Vec<_> = self.cases.iter().map(|(object, follows)| (object, count(follows))).collect();
            bumper.expect_counters(&counters);
        };
        expect(0);
        for (done, (source, key)) in self.sources.iter().flat_map(|it| [(it, "value"), (it, "other")]).enumerate() {
            source.set_key(key, "second");
            expect(done + 1);
        }
    }
}

/// A workload that `rule` follows whichever annotations it honours, and bumps without a wait.
pub(super) fn sentinel(kind: Kind, name: &str, rule: &Value) -> Value {
    let annotations = auto().with(json!({
        "bumper.dev/quiet": "0s",
        "reloader.stakater.com/auto": "true",
        "wave.pusher.com/update-on-config-change": "true",
    }));
    let object = manifest(kind, name, annotations, pod(env_from(name)));
    let path = rule["podTemplate"].as_str().unwrap_or("$.spec.template").trim_start_matches(['$', '.']);
    let moved = path.rsplit('.').fold(object["spec"]["template"].clone(), |inner, field| json!({field: inner}));
    object.with(moved)
}
