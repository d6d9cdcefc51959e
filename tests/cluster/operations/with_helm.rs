//! The chart and the plain manifests. `make test-chart` finds Helm and runs these. This file holds what they share.

mod config;
mod crds;
mod installs;
mod pins;
mod pods;
mod rights;
mod values;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::support::{Plane, Process, Value, With, assert_mentions, command, json, scratch_dir, wait_until};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/chart");
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A private plane, with a kubeconfig for whoever installs.
struct Cluster {
    plane: Plane,
    kubeconfig: String,
}

impl Cluster {
    fn start() -> Self {
        Self::on(Plane::start())
    }

    fn on(plane: Plane) -> Self {
        let (home, named) = (plane.namespace().name, json!({"metadata": {"name": "installer"}}));
        let accounts = format!("/api/v1/namespaces/{home}/serviceaccounts");
        plane.admin.post(&accounts, &named);
        let binding = named.with(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": "installer"}],
        }));
        plane.admin.post(&format!("{RBAC}/clusterrolebindings"), &binding);
        let reply = plane.admin.post(&format!("{accounts}/installer/token"), &json!({"spec": {}}));
        let kubeconfig = file(&plane.kubeconfig(reply["status"]["token"].as_str().unwrap(), &home));
        let cluster = Self { plane, kubeconfig };
        wait_until("the installer's rights", || cluster.kubectl(&["get", "namespaces"]).is_ok());
        cluster
    }

    fn kubectl(&self, args: &[&str]) -> Result<String, String> {
        let kubectl = from_env("KUBEBUILDER_ASSETS").join("kubectl");
        output(Process::spawn(&kubectl, args, &[("KUBECONFIG", &self.kubeconfig)], &scratch_dir()))
    }

    /// Asks the API server about the install in `home`. `resource` is `group/plural`.
    fn allows(&self, home: &str, namespace: &str, verb: &str, resource: &str) -> bool {
        let (group, resource) = resource.split_once('/').unwrap();
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{home}:bumper"),
            "resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": resource},
        }});
        self.plane.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"]
            == true
    }
}

/// Each (namespace, group, resource, name, verb) of the roles among `objects`.
fn rights(objects: &[Value]) -> BTreeSet<[String; 5]> {
    let text = |value: &Value| value.as_str().unwrap_or("*").to_owned();
    let each = |list: &Value| list.as_array().map_or(vec!["*".into()], |list| list.iter().map(text).collect());
    let mut rights = BTreeSet::new();
    for role in objects.iter().filter(|object| object["kind"] == "Role" || object["kind"] == "ClusterRole") {
        let namespace = text(&role["metadata"]["namespace"]);
        for rule in role["rules"].as_array().unwrap() {
            for group in each(&rule["apiGroups"]) {
                for resource in each(&rule["resources"]) {
                    for name in each(&rule["resourceNames"]) {
                        let right = |verb| [namespace.clone(), group.clone(), resource.clone(), name.clone(), verb];
                        rights.extend(each(&rule["verbs"]).into_iter().map(right));
                    }
                }
            }
        }
    }
    rights
}

#[track_caller]
fn one<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "objects of kind {kind}");
    found[0]
}

fn render(namespace: &str, values: Value) -> Vec<Value> {
    serde_saphyr::from_str_multiple(&template(namespace, &values).unwrap()).unwrap()
}

fn template(namespace: &str, values: &Value) -> Result<String, String> {
    helm(&["template", "bumper", CHART, "--namespace", namespace, "--values", &file(values)], &[])
}

fn helm(args: &[&str], env: &[(&str, &str)]) -> Result<String, String> {
    output(Process::spawn(&from_env("HELM"), args, env, &scratch_dir()))
}

fn from_env(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set; run `make test-chart`"));
    Path::new(ROOT).join(path)
}

fn output(process: Process) -> Result<String, String> {
    if process.exit_code() == Some(0) { Ok(process.stdout()) } else { Err(process.stderr()) }
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The path of a new file that holds `value`.
fn file(value: &Value) -> String {
    let path = scratch_dir().join("file.json");
    std::fs::write(&path, value.to_string()).unwrap();
    path.to_str().unwrap().into()
}
