//! A namespace that belongs to one test.

use std::path::Path;

use serde_json::{Value, json};

use super::plane::binary;
use super::setup::Setup;
use super::{KD_CLUSTER, Kind, MODEL, Object, Plane, Process, configmap, scratch_dir, unique};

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
        let name = format!("test-{}", unique());
        plane.admin.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        Self { plane: plane.clone(), name }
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
        let process = Process::spawn(program, &[args, &target].concat(), &[], &scratch_dir());
        assert_eq!(process.exit_code(), Some(0), "{args:?}: {}", process.stderr());
    }

    /// A bumper that is confined to this namespace and has one rule, [`rule`](super::rule).
    pub fn bumper(&self) -> Setup {
        Setup::new(self)
    }
}
