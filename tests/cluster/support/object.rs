//! A handle on one object in the cluster. It caches nothing: each call asks the API server, as the administrator.

use hyper::Method;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::{Filter, Kind, Namespace, SECRET, WORKLOADS, unique, wait_for, wait_until};

#[derive(Clone)]
pub struct Object {
    pub ns: Namespace,
    pub kind: Kind,
    pub name: String,
}

impl Object {
    fn path(&self) -> String {
        format!("{}/{}", self.kind.path(&self.ns.name), self.name)
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.ns.plane.admin.get(&self.path())
    }

    /// Nothing if it is absent. Any other failure panics.
    #[track_caller]
    pub fn try_get(&self) -> Option<Value> {
        match self.ns.plane.admin.try_send(Method::GET, &self.path(), None) {
            Err(error) if error.contains("404 Not Found") => None,
            reply => Some(reply.expect("the request to succeed")),
        }
    }

    pub fn exists(&self) -> bool {
        self.try_get().is_some()
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        wait_until(&format!("{}/{} to go", self.ns.name, self.name), || !self.exists());
    }

    /// Waits until it exists and `holds`, and returns it.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{}/{} to {what}", self.ns.name, self.name), || self.try_get().filter(&holds))
    }

    /// Waits until a ConfigMap or Secret exists with this text under the key `value`, and returns it.
    #[track_caller]
    pub fn wait_for_value(&self, value: &str) -> Value {
        let stored = if self.kind == SECRET { json!(ByteString(value.into())) } else { json!(value) };
        self.wait_until(&format!("hold {value:?}"), |object| object["data"]["value"] == stored)
    }

    /// Its resourceVersion, which shows whether anyone has written to it.
    pub fn version(&self) -> Value {
        self.get()["metadata"]["resourceVersion"].take()
    }

    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.ns.plane.admin.send(Method::PATCH, &self.path(), Some(&patch));
    }

    /// Overwrites the whole object, as `kubectl replace` does.
    #[track_caller]
    pub fn replace(&self, object: &Value) {
        self.ns.plane.admin.send(Method::PUT, &self.path(), Some(object));
    }

    #[track_caller]
    pub fn delete(&self) {
        self.ns.plane.admin.send(Method::DELETE, &self.path(), None);
    }

    /// Sets the key `value` of a ConfigMap or Secret, which starts as `first`.
    pub fn set(&self, value: &str) {
        self.set_key("value", value);
    }

    pub fn set_key(&self, key: &str, value: &str) {
        let field = if self.kind == SECRET { "stringData" } else { "data" };
        self.patch(json!({field: {key: value}}));
    }

    /// Gives a source content that it never had.
    pub fn edit(&self) {
        self.set(&format!("edit {}", unique()));
    }

    /// A write that changes nothing of interest but the resourceVersion.
    pub fn touch(&self) {
        self.annotate("example.com/touched", unique().to_string());
    }

    /// Sets an annotation, or removes it if `value` is null.
    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Sets a label, or removes it if `value` is null.
    pub fn label(&self, key: &str, value: impl Into<Value>) {
        self.patch(json!({"metadata": {"labels": {key: value.into()}}}));
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        self.get()["metadata"]["annotations"][key].as_str().map(str::to_owned)
    }

    /// The counter in its default place; 0 if there is none.
    #[track_caller]
    pub fn counter(&self) -> i64 {
        let object = self.get();
        let holder = if WORKLOADS.contains(&self.kind) { &object["spec"]["template"] } else { &object };
        let text = holder["metadata"]["annotations"][self.kind.counter_key()].as_str();
        text.map_or(0, |text| text.parse().expect("a decimal counter"))
    }

    /// The record of the first rule that has one.
    pub fn record(&self) -> Option<String> {
        let object = self.get();
        let annotations = object["metadata"]["annotations"].as_object()?;
        let (_, record) = annotations.iter().find(|(key, _)| key.starts_with("seen.bumper.dev/"))?;
        record.as_str().map(str::to_owned)
    }

    #[track_caller]
    pub fn wait_for_record(&self) -> String {
        wait_for(&format!("a record on {}", self.name), || self.record())
    }

    /// Waits until the counter is at least `count`. To rule out more, use `Bumper::expect_counters`.
    #[track_caller]
    pub fn wait_for_counter(&self, count: i64) {
        wait_until(&format!("the counter of {} to reach {count}", self.name), || self.counter() >= count);
    }

    /// The Events with `reason` that are about this object.
    pub fn events(&self, reason: &str) -> Vec<Value> {
        let path = format!(
            "/apis/events.k8s.io/v1/events?fieldSelector=reason={reason},regarding.namespace={},regarding.kind={},regarding.name={}",
            self.ns.name, self.kind.name, self.name
        );
        self.ns.plane.admin.get(&path)["items"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_event(&self, reason: &str) -> Value {
        wait_for(&format!("the Event {reason} on {}", self.name), || self.events(reason).pop())
    }

    /// Selects bumper's requests for this object with `verb`, or with any if that is `*`.
    pub fn requests(&self, verb: &'static str) -> Filter {
        Filter::new(verb, self.kind.plural).named(&self.ns.name, &self.name)
    }
}
