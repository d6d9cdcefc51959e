//! Mirrors, ConfigMapPropagations, and a bumper that copies.
//!
//! Copying covers the whole cluster whatever `namespaces` says, so each of these tests has a private plane.
//!
//! ```ignore
//! let plane = copying::plane();                 // with bumper's CRDs
//! let (from, to) = (plane.namespace_named("platform"), plane.namespace_named("team-a"));
//! let source = from.configmap("app");
//! let bumper = copying::setup(&plane.namespace()).start();
//! let mirror = plane.mirror("app", copying::spec(CONFIGMAP, &from, &to));
//! mirror.wait_for_copies(1);
//! source.set("second");
//! to.object(CONFIGMAP, "app").wait_for_value("second");
//! bumper.settle_copies();                       // nothing more is to come
//! ```

use serde_json::{Value, json};

use super::setup::Setup;
use super::{
    Bumper, CONFIGMAP, Kind, MIRROR, Namespace, Object, PROPAGATION, Plane, Request, SECRET, With, command, configmap,
    scratch_dir, unique, wait_for, wait_until, workload,
};

/// The label by which a source consents (`original`), and which marks a propagation's copy (`copy`).
pub const CONSENT: &str = "bumper.dev/propagation";

/// The label that ties a copy to its Mirror or propagation.
pub const OWNER_UID: &str = "bumper.dev/owner-uid";

/// A private plane with bumper's CRDs.
pub fn plane() -> Plane {
    let plane = Plane::borrow_keeping(Some(MIRROR.group));
    install_crds(&plane);
    plane
}

/// Creates what `bumper crds` prints unless it is there, and waits until it is served.
pub fn install_crds(plane: &Plane) {
    let crds = command(&["crds", "-o", "json"], &[], &scratch_dir());
    assert_eq!(crds.exit_code(), Some(0), "{}", crds.stderr());
    let crds: Value = serde_json::from_str(&crds.stdout()).expect("JSON");
    for crd in crds["items"].as_array().expect("a list") {
        let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        if plane.admin.try_get(&format!("{path}/{}", crd["metadata"]["name"].as_str().expect("a name"))).is_none() {
            plane.admin.post(path, crd);
        }
    }
    for kind in [MIRROR, PROPAGATION, super::SECRET_PROPAGATION, super::CONFIG_ROLLOUT] {
        plane.wait_until_served(kind);
    }
}

/// A bumper that lives in `home`, copies all that it can, and bumps nothing.
pub fn setup(home: &Namespace) -> Setup {
    setup_with_rules(home, json!([]))
}

/// Like [`setup`], but it also bumps, in all namespaces.
pub fn setup_with_rules(home: &Namespace, rules: Value) -> Setup {
    let copies = json!({"propagations": true, "mirrors": ["ConfigMap", "Secret"]});
    home.bumper().config(json!({"namespaces": null, "rules": rules, "copies": copies}))
}

/// The spec of a Mirror that copies everything of `kind` in one namespace to another.
pub fn spec(kind: Kind, from: &Namespace, to: &Namespace) -> Value {
    json!({"kind": kind.name, "from": {"namespaces": [from.name]}, "to": {"namespaces": [to.name]}})
}

/// A ConfigMap that consents to propagation.
pub fn original(name: &str) -> Value {
    configmap(name).with(json!({"metadata": {"labels": {CONSENT: "original"}}}))
}

impl Plane {
    #[track_caller]
    pub fn mirror(&self, name: &str, spec: Value) -> Object {
        self.cluster_scope().create(MIRROR.object(name).with(json!({"spec": spec})))
    }

    /// Where the objects live that have no namespace.
    pub fn cluster_scope(&self) -> Namespace {
        Namespace { plane: self.clone(), name: String::new() }
    }
}

impl Namespace {
    #[track_caller]
    pub fn propagation(&self, name: &str, spec: Value) -> Object {
        self.create(PROPAGATION.object(name).with(json!({"spec": spec})))
    }
}

/// For a Mirror or a propagation.
impl Object {
    pub fn patch_spec(&self, spec: Value) {
        self.patch(json!({"spec": spec}));
    }

    /// Waits until the condition `Ready` has this reason, for the present spec. Returns the status.
    #[track_caller]
    pub fn wait_for_reason(&self, reason: &str) -> Value {
        let status = self.wait_for_status(reason, |status| ready(status)["reason"] == reason);
        assert_eq!(ready(&status)["status"], if reason == "Copied" { "True" } else { "False" }, "{status:#}");
        status
    }

    /// Waits until it is Ready with exactly this many copies. Returns the status.
    #[track_caller]
    pub fn wait_for_copies(&self, count: usize) -> Value {
        self.wait_for_status(&format!("Ready with {count} copies"), |status| {
            ready(status)["status"] == "True" && status["copies"] == count && status["ready"] == count
        })
    }

    /// Waits until the status is that of the present spec, and `holds`.
    #[track_caller]
    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = ShownOnFailure(Value::Null);
        wait_for(&format!("{} to be {what}", self.name), || {
            last.0 = self.get();
            let status = &last.0["status"];
            (status["observedGeneration"] == last.0["metadata"]["generation"] && holds(status)).then(|| status.clone())
        })
    }
}

struct ShownOnFailure(Value);

impl Drop for ShownOnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("its last status: {:#}", self.0["status"]);
        }
    }
}

/// The condition `Ready` of a status, or null.
pub fn ready(status: &Value) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == "Ready").cloned().unwrap_or_default()
}

impl Bumper {
    /// Returns once bumper has seen, and acted on, all that happened in its own cluster before this call.
    ///
    /// Like [`Self::settle`], it sends a sentinel through each watch: new namespaces, an owner, a source and a copy.
    #[track_caller]
    pub fn settle_copies(&self) {
        let (plane, copies) = (&self.setup.account.ns.plane, &self.setup.config["copies"]);
        let name = format!("sentinel-{}", unique());
        let [from, to] = ["from", "to"].map(|end| plane.namespace_named(&format!("{name}-{end}")));
        let mut trips = Vec::new();
        for source in [configmap(&name), workload::secret(&name)] {
            if copies["mirrors"].as_array().is_some_and(|kinds| kinds.contains(&source["kind"])) {
                let source = from.create(source);
                let spec = spec(source.kind, &from, &to).with(json!({"from": {"names": [name]}}));
                let mirror = plane.mirror(&format!("{name}-{}", source.kind.plural), spec);
                trips.push((mirror, to.object(source.kind, &name), source));
            }
        }
        if copies["propagations"] == true {
            let source = from.create(original("sentinel-original"));
            let propagation = to.propagation(&name, json!({"originalNamespace": from.name}));
            trips.push((propagation, to.object(CONFIGMAP, &format!("{name}-{}", source.name)), source));
        }
        for (owner, _, source) in &trips {
            owner.wait_for_copies(1);
            source.delete();
        }
        for (owner, copy, _) in &trips {
            copy.wait_until_gone();
            owner.delete();
        }
        for (owner, ..) in &trips {
            owner.wait_until_gone();
        }
        wait_until("bumper's requests to end", || self.proxy.is_idle());
    }

    /// The writes to ConfigMaps and Secrets, sorted, as in `patch team-a/app`.
    pub fn copy_writes(&self) -> Vec<String> {
        let is_copy = |write: &&Request| [CONFIGMAP.plural, SECRET.plural].contains(&write.resource.as_str());
        let line = |write: &Request| format!("{} {}/{}", write.verb, write.namespace, write.name);
        let mut lines: Vec<_> = self.proxy.writes().iter().filter(is_copy).map(line).collect();
        lines.sort();
        lines
    }
}
