//! A private control plane, with one ServiceAccount for whatever is measured on it.

use std::path::Path;
use std::time::{Duration, Instant};

use hyper::Method;
use serde_json::{Value, json};

use crate::client::{Call, Client};
use crate::controller::{Controller, output};
use crate::meter::{FLOW_SCHEMAS, Reading, Requests, flow_schemas};
use crate::support::{CONFIGMAP, Kind, Plane, wait_until};

/// The namespace and name of the controller's ServiceAccount.
pub const HOME: &str = "controller";
pub const ACCOUNT: &str = "controller";

/// Where the sources and dependents are.
pub const APPS: &str = "apps";

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A scrape costs the API server tens of milliseconds, so none is made while a clock runs.
const POLL: Duration = Duration::from_millis(500);

pub struct Bed {
    /// Sets up, edits and scrapes.
    pub admin: Client,
    /// The kubeconfigs of the administrator, and of the controller and the floor.
    pub as_admin: Value,
    pub as_controller: Value,
    pub plane: Plane,
}

impl Bed {
    pub fn start() -> Self {
        let plane = Plane::start_with_policies();
        plane.namespace_named(HOME);
        plane.namespace_named(APPS);
        // The plane keeps its administrator's token to itself, but its kubeconfig is beside the certificate.
        let certificate = plane.kubeconfig("", HOME)["clusters"][0]["cluster"]["certificate-authority"].clone();
        let file = Path::new(certificate.as_str().expect("a path")).with_file_name("admin.kubeconfig");
        let as_admin: Value = serde_json::from_slice(&std::fs::read(file).expect("a kubeconfig")).expect("JSON");

        let accounts = format!("/api/v1/namespaces/{HOME}/serviceaccounts");
        plane.admin.post(&accounts, &json!({"metadata": {"name": ACCOUNT}}));
        let day = json!({"spec": {"expirationSeconds": 86_400}});
        let reply = plane.admin.post(&format!("{accounts}/{ACCOUNT}/token"), &day);
        let as_controller = plane.kubeconfig(reply["status"]["token"].as_str().expect("a token"), HOME);
        for schema in flow_schemas() {
            plane.admin.post(FLOW_SCHEMAS, &schema);
        }
        let bed = Self { admin: Client::new(&as_admin), as_admin, as_controller, plane };
        bed.wait_for_meter();
        bed
    }

    /// The schemas take effect in the order of their creation, and that of reads is the last.
    fn wait_for_meter(&self) {
        let controller = Client::new(&self.as_controller);
        wait_until("the controller's requests to be counted", || {
            controller.text("/version");
            self.requests().reads > 0
        });
    }

    /// Grants exactly what `bumper rbac` prints for `config`.
    pub fn grant_for(&self, bumper: &Path, config: &Value) {
        let args = ["rbac", "-o", "json", "--controller-namespace", HOME, "--service-account", ACCOUNT];
        for object in output(bumper, &args, Some(config))["items"].as_array().expect("a list") {
            let namespace = object["metadata"]["namespace"].as_str();
            let scope = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
            let kind = object["kind"].as_str().expect("a kind").to_lowercase();
            self.plane.admin.post(&format!("{RBAC}/{scope}{kind}s"), object);
        }
        let last_listed = config["namespaces"].as_array().and_then(|listed| listed.last()?.as_str());
        self.wait_for_rights(last_listed);
    }

    /// For a controller whose needs are unknown. Unlike `system:masters`, this is exempt from nothing.
    pub fn grant_everything(&self) {
        let binding = json!({
            "metadata": {"name": ACCOUNT},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": HOME}],
        });
        self.plane.admin.post(&format!("{RBAC}/clusterrolebindings"), &binding);
        self.wait_for_rights(None);
    }

    /// Waits until the account may list ConfigMaps in `namespace`, or else in all.
    fn wait_for_rights(&self, namespace: Option<&str>) {
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{HOME}:{ACCOUNT}"),
            "resourceAttributes": {"namespace": namespace, "resource": "configmaps", "verb": "list"},
        }});
        wait_until("the rights to apply", || {
            let reply = self.plane.admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review);
            reply["status"]["allowed"] == true
        });
    }

    /// Installs all that `bumper crds` prints, and waits for these kinds.
    pub fn install_crds(&self, bumper: &Path, kinds: &[Kind]) {
        let crds = output(bumper, &["crds", "-o", "json"], None)["items"].as_array().cloned();
        self.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crds.expect("a list"));
        for kind in kinds {
            self.plane.wait_until_served(*kind);
        }
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.admin.get(path)["items"].take()).expect("a list")
    }

    pub fn create(&self, path: &str, objects: impl IntoIterator<Item = Value>) {
        self.admin.send_all(objects.into_iter().map(|object| self.admin.call(Method::POST, path, Some(&object))));
    }

    /// Creates namespaces with the label `copy=yes`, and returns their names.
    pub fn create_teams(&self, count: usize) -> Vec<String> {
        let names: Vec<_> = (0..count).map(|index| format!("team-{index}")).collect();
        let namespace = |name| json!({"metadata": {"name": name, "labels": {"copy": "yes"}}});
        self.create("/api/v1/namespaces", names.iter().map(namespace));
        names
    }

    /// Sets the key `value` of a ConfigMap in [`APPS`].
    pub fn edit(&self, source: &str, value: &str) {
        self.admin.send_all([self.edit_call(APPS, source, value)]);
    }

    /// The request that sets the key `value` of a ConfigMap.
    pub fn edit_call(&self, namespace: &str, source: &str, value: &str) -> Call {
        let path = format!("{}/{source}", CONFIGMAP.path(namespace));
        self.admin.call(Method::PATCH, &path, Some(&json!({"data": {"value": value}})))
    }

    pub fn reading(&self) -> Reading {
        Reading(self.admin.text("/metrics"))
    }

    pub fn requests(&self) -> Requests {
        self.reading().requests()
    }

    /// Waits until the controller has sent nothing, not even an Event, and hardly computed, for `window`.
    /// False if it is still at work after `limit`.
    pub fn settle(&self, controller: &Controller, window: Duration, limit: Duration) -> bool {
        let start = Instant::now();
        let (mut since, mut work, mut cpu) = (start, self.requests().work(), controller.cpu_ticks());
        while start.elapsed() < limit {
            std::thread::sleep(POLL);
            let (reading, ticks) = (self.reading(), controller.cpu_ticks());
            if reading.requests().work() != work || reading.in_flight() > 0 || ticks > cpu + 2 {
                since = Instant::now();
            } else if since.elapsed() >= window {
                return true;
            }
            (work, cpu) = (reading.requests().work(), ticks);
        }
        false
    }

    /// Expires every watch: a new API server has no history from before its start.
    pub fn restart_api_server(&mut self) {
        // A watch that is at the very latest version could resume, so this moves the cluster past them all.
        self.plane.namespace();
        self.plane.stop_api_server();
        self.plane.start_api_server();
        self.admin = Client::new(&self.as_admin);
        self.wait_for_meter();
    }
}
