//! A namespace that belongs to one test.

use std::path::Path;

use hyper::Method;
use serde_json::{Value, json};

use super::plane::{binary, spawn_tuned};
use super::setup::Setup;
use super::{Filter, KD_CLUSTER, Kind, MODEL, Object, Plane, configmap, scratch_dir, unique};

#[derive(Clone)]
pub struct Namespace {
    pub plane: Plane,
    pub name: String,
}

impl Namespace {
    /// A new namespace on the shared plane.
    pub fn new() -> Self {
        Self::on(Plane::shared())
    }

    pub(super) fn on(plane: &Plane) -> Self {
        plane.namespace_named(&format!("test-{}", unique()))
    }

    /// Sets a label on the namespace itself, or removes it if `value` is null.
    pub fn label(&self, key: &str, value: impl Into<Value>) {
        let patch = json!({"metadata": {"labels": {key: value.into()}}});
        self.plane.admin.send(Method::PATCH, &format!("/api/v1/namespaces/{}", self.name), Some(&patch));
    }

    /// A handle on an object that may not exist.
    pub fn object(&self, kind: Kind, name: &str) -> Object {
        Object { ns: self.clone(), kind, name: name.to_owned() }
    }

    /// The names of all its objects of `kind`, sorted.
    pub fn names(&self, kind: Kind) -> Vec<String> {
        let list = self.plane.admin.get(&kind.path(&self.name));
        let items = list["items"].as_array().expect("a list").iter();
        items.map(|item| item["metadata"]["name"].as_str().expect("a name").to_owned()).collect()
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Object {
        let kind = Kind::of(&object);
        self.plane.admin.post(&kind.path(&self.name), &object);
        let name = object["metadata"]["name"].as_str().expect("a name").to_owned();
        Object { ns: self.clone(), kind, name }
    }

    pub fn configmap(&self, name: &str) -> Object {
        self.create(configmap(name))
    }

    pub fn model(&self, name: &str, sources: &[&str]) -> Object {
        self.create(MODEL.dependent(name, sources))
    }

    pub fn kd_cluster(&self, name: &str, sources: &[&str]) -> Object {
        self.create(KD_CLUSTER.dependent(name, sources))
    }

    /// Creates the objects of a file in `manifests/examples`: here, unless they name a namespace.
    #[track_caller]
    pub fn apply_example(&self, file: &str) {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("manifests/examples").join(file);
        let text = std::fs::read_to_string(file).expect("an example");
        for document in text.split("\n---\n") {
            let object: Value = serde_saphyr::from_str(document).expect("YAML");
            let path = Kind::of(&object).path(object["metadata"]["namespace"].as_str().unwrap_or(&self.name));
            self.plane.admin.post(&format!("{path}?fieldValidation=Strict"), &object);
        }
    }

    /// Runs kubectl in this namespace, as the administrator. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) {
        self.run(&binary("kubectl"), args);
    }

    /// Like [`Self::kubectl`], for any program that takes `--kubeconfig` and `--namespace`.
    #[track_caller]
    pub fn run(&self, program: &Path, args: &[&str]) {
        let kubeconfig = self.plane.admin_kubeconfig();
        let target = ["--kubeconfig", kubeconfig.to_str().expect("a UTF-8 path"), "--namespace", &self.name];
        let process = spawn_tuned(program, &[args, &target].concat(), &scratch_dir());
        assert_eq!(process.exit_code(), Some(0), "{args:?}: {}", process.stderr());
    }

    /// Selects bumper's requests to create an Event here.
    pub fn event_requests(&self) -> Filter {
        Filter::new("create", "events").named(&self.name, "")
    }

    /// A bumper that is confined to this namespace and has one rule, [`rule`](super::rule).
    pub fn bumper(&self) -> Setup {
        Setup::new(self)
    }
}
