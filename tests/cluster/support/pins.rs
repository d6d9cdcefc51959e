//! The admission policy for pins, and what pins leave on objects.

use std::path::Path;

use serde_json::{Value, json};

use super::{CONFIGMAP, Namespace, Object, POD, Plane, command_of, scratch_dir, wait_until, workload};

pub const PINS: &str = "bumper.dev/pins";
pub const REVISION: &str = "bumper.dev/revision";

impl Plane {
    /// Creates what `bumper policy --beta` prints, and waits until it applies.
    pub fn install_pin_policy(&self, bumper: &Path) {
        let printed = command_of(bumper, &["policy", "--beta", "-o", "json"], &[], &scratch_dir());
        assert_eq!(printed.exit_code(), Some(0), "{}", printed.stderr());
        let objects: Value = serde_json::from_str(&printed.stdout()).expect("JSON");
        for (object, plural) in objects["items"].as_array().expect("a list").iter().zip(["policies", "policybindings"])
        {
            let path = format!("/apis/admissionregistration.k8s.io/v1beta1/mutatingadmission{plural}");
            self.admin.post(&format!("{path}?fieldValidation=Strict"), object);
        }
        self.wait_for_pin_policy();
    }

    pub fn wait_for_pin_policy(&self) {
        let ns = self.namespace_for_pods();
        wait_until("the policy to apply", || {
            ns.admit_pod("configmap/app=0123456789", workload::pod_using("app")).to_string().contains("app-0123456789")
        });
    }

    /// A namespace in which pods can be created, whether or not a controller gives it a ServiceAccount.
    pub fn namespace_for_pods(&self) -> Namespace {
        let (ns, account) = (self.namespace(), json!({"metadata": {"name": "default"}}));
        let path = format!("/api/v1/namespaces/{}/serviceaccounts", ns.name);
        let created = self.admin.try_send(hyper::Method::POST, &path, Some(&account));
        assert!(created.is_ok_and(|it| it.is_object()) || self.admin.try_get(&format!("{path}/default")).is_some());
        ns
    }
}

impl Namespace {
    /// Returns the spec with which a pod with these pins would be created. It must not be denied.
    #[track_caller]
    pub fn admit_pod(&self, pins: &str, spec: Value) -> Value {
        let pod = json!({"metadata": {"name": "probe", "annotations": {PINS: pins}}, "spec": spec});
        self.plane.admin.post(&format!("{}?dryRun=All", POD.path(&self.name)), &pod)["spec"].take()
    }

    /// The names of its revisions, sorted.
    pub fn revisions(&self) -> Vec<String> {
        let list = self.plane.admin.get(&format!("{}?labelSelector={REVISION}", CONFIGMAP.path(&self.name)));
        let name = |item: &Value| item["metadata"]["name"].as_str().expect("a name").to_owned();
        list["items"].as_array().expect("a list").iter().map(name).collect()
    }
}

impl Object {
    /// The revision of a ConfigMap that this workload's pod template names.
    pub fn pinned_revision(&self, source: &str) -> Option<Object> {
        let pins = self.get()["spec"]["template"]["metadata"]["annotations"][PINS].take();
        let suffix = pins.as_str()?.split(',').find_map(|pin| pin.strip_prefix(&format!("configmap/{source}=")))?;
        Some(self.ns.object(CONFIGMAP, &format!("{source}-{suffix}")))
    }

    /// Waits until its pod template names a revision of the ConfigMap that holds this value.
    #[track_caller]
    pub fn wait_for_pin(&self, source: &str, value: &str) {
        wait_until(&format!("{} to be pinned to {value:?}", self.name), || {
            self.pinned_revision(source).and_then(|it| it.try_get()).is_some_and(|it| it["data"]["value"] == value)
        });
    }
}
