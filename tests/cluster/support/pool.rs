//! Control planes that tests borrow in turn, because emptying one costs far less than starting one.

use std::collections::VecDeque;

use hyper::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::api::Api;
use super::{Plane, wait_for, wait_until};

const NAMESPACES: &str = "/api/v1/namespaces";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// The planes that no test has at present, still as their last test left them.
static IDLE: Mutex<VecDeque<Plane>> = Mutex::new(VecDeque::new());

/// Gives a plane back when it is dropped.
pub(super) struct Loan(pub Plane);

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.stop_controller_manager();
        if !std::thread::panicking() {
            IDLE.lock().push_back(self.0.clone());
        }
    }
}

/// An idle plane that has been emptied, or else a new one. Of the CRDs, those of `kept_group` may still be there.
pub(super) fn take(kept_group: Option<&str>) -> Plane {
    loop {
        let Some(plane) = IDLE.lock().pop_front() else {
            return Plane::start();
        };
        match empty(&plane.admin, kept_group) {
            Ok(()) => return plane,
            Err(reason) => eprintln!("a control plane cannot be used again: {reason}"),
        }
    }
}

/// Deletes everything that the API server did not make itself.
fn empty(api: &Api, kept_group: Option<&str>) -> Result<(), String> {
    let mut collections = collections(api)?;
    // An object can only lose its finalizers while its CRD and its namespace exist.
    collections.sort_by_key(|collection| [CRDS, NAMESPACES].iter().position(|last| *last == collection.path()));
    let is_kept = |object: &Value| {
        kept_group.is_some_and(|group| object["spec"]["group"] == group) && object["metadata"]["generation"] == 1
    };
    for collection in &collections {
        let leftovers = || {
            let mut objects = collection.list(api)?;
            objects.retain(|object| !(is_built_in(object) || collection.path() == CRDS && is_kept(object)));
            Ok::<_, String>(objects)
        };
        let objects = leftovers()?;
        if objects.is_empty() {
            continue;
        }
        if collection.api.contains("admissionregistration") {
            return Err("nothing tells when a deleted webhook or policy has ceased to apply".to_owned());
        }
        for object in &objects {
            collection.delete(api, object)?;
        }
        wait_for(&format!("{} to be empty", collection.path()), || match leftovers() {
            Ok(objects) => objects.is_empty().then_some(Ok(())),
            Err(error) => Some(Err(error)),
        })?;
        if collection.path() == CRDS {
            for crd in &objects {
                wait_until_not_served(api, &crd["spec"]);
            }
        }
    }
    Ok(())
}

fn is_built_in(object: &Value) -> bool {
    let is_api_server = |entry: &Value| {
        let manager = text(&entry["manager"]);
        manager == "kube-apiserver" || manager.starts_with("api-priority-and-fairness")
    };
    object["metadata"]["managedFields"].as_array().is_some_and(|entries| entries.iter().all(is_api_server))
}

fn wait_until_not_served(api: &Api, crd: &Value) {
    for version in items(&crd["versions"]) {
        let path = format!("/apis/{}/{}", text(&crd["group"]), text(&version["name"]));
        wait_until("the deleted CRD to leave discovery", || {
            let served = api.try_get(&path).unwrap_or_default();
            items(&served["resources"]).iter().all(|resource| resource["name"] != crd["names"]["plural"])
        });
    }
}

/// All the objects of one kind.
struct Collection {
    /// As in `/apis/apps/v1`.
    api: String,
    plural: String,
}

/// Those whose objects can be listed and deleted.
fn collections(api: &Api) -> Result<Vec<Collection>, String> {
    let groups = api.try_send(Method::GET, "/apis", None)?;
    let path_of = |group: &Value| format!("/apis/{}", text(&group["preferredVersion"]["groupVersion"]));
    let mut collections = Vec::new();
    for path in items(&groups["groups"]).iter().map(path_of).chain(["/api/v1".to_owned()]) {
        // The group of a CRD that was just deleted can still be listed.
        for resource in items(&api.try_get(&path).unwrap_or_default()["resources"]) {
            if ["list", "delete"].iter().all(|verb| items(&resource["verbs"]).contains(&json!(verb))) {
                collections.push(Collection { api: path.clone(), plural: text(&resource["name"]).to_owned() });
            }
        }
    }
    Ok(collections)
}

impl Collection {
    fn path(&self) -> String {
        format!("{}/{}", self.api, self.plural)
    }

    fn list(&self, api: &Api) -> Result<Vec<Value>, String> {
        Ok(items(&api.try_send(Method::GET, &self.path(), None)?["items"]).to_vec())
    }

    /// Does without the controllers that a deletion would wait for.
    fn delete(&self, api: &Api, object: &Value) -> Result<(), String> {
        let metadata = &object["metadata"];
        let scope = metadata["namespace"].as_str().map(|name| format!("namespaces/{name}/")).unwrap_or_default();
        let path = format!("{}/{scope}{}/{}", self.api, self.plural, text(&metadata["name"]));
        let send = |method, path: &str, body: Value| match api.try_send(method, path, Some(&body)) {
            Err(error) if !error.contains("404 Not Found") => Err(error),
            _ => Ok(()),
        };
        if !metadata["finalizers"].is_null() {
            send(Method::PATCH, &path, json!({"metadata": {"finalizers": null}}))?;
        }
        send(Method::DELETE, &path, json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"}))?;
        if self.path() == NAMESPACES {
            send(Method::PUT, &format!("{path}/finalize"), json!({"metadata": {"name": metadata["name"]}}))?;
        }
        Ok(())
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
