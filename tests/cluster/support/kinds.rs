//! The kinds that tests use, with their CRDs and ordinary objects. Vary an object with [`With::with`].

use serde_json::{Value, json};

use super::With;

/// The label that the `kubedirector` preset selects. Every [`configmap`] has it.
pub const CM_TYPE: &str = "kubedirector.hpe.com/cmType";

pub const CONFIGMAP: Kind = Kind { group: "", version: "v1", name: "ConfigMap", plural: "configmaps" };

pub const SECRET: Kind = Kind { name: "Secret", plural: "secrets", ..CONFIGMAP };

pub const POD: Kind = Kind { name: "Pod", plural: "pods", ..CONFIGMAP };

pub const DEPLOYMENT: Kind = Kind { group: "apps", version: "v1", name: "Deployment", plural: "deployments" };

pub const REPLICA_SET: Kind = Kind { name: "ReplicaSet", plural: "replicasets", ..DEPLOYMENT };

pub const STATEFUL_SET: Kind = Kind { name: "StatefulSet", plural: "statefulsets", ..DEPLOYMENT };

pub const DAEMON_SET: Kind = Kind { name: "DaemonSet", plural: "daemonsets", ..DEPLOYMENT };

/// The kinds of the `workloads` preset.
pub const WORKLOADS: [Kind; 3] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET];

/// Any custom resource. It lists its sources in `spec.configMaps`, and keeps whatever else it is given.
pub const MODEL: Kind = Kind { group: "example.com", version: "v1", name: "Model", plural: "models" };

/// Like [`MODEL`], but its schema allows nothing beside `spec.configMaps`.
pub const GADGET: Kind = Kind { name: "Gadget", plural: "gadgets", ..MODEL };

/// A look-alike of KubeDirector's kind, with a schema that lets odd objects in.
pub const KD_CLUSTER: Kind = Kind {
    group: "kubedirector.hpe.com",
    version: "v1beta1",
    name: "KubeDirectorCluster",
    plural: "kubedirectorclusters",
};

/// The only kind here that has no namespace.
pub const MIRROR: Kind = Kind { group: "bumper.dev", version: "v1alpha1", name: "Mirror", plural: "mirrors" };

pub const PROPAGATION: Kind = Kind { name: "ConfigMapPropagation", plural: "configmappropagations", ..MIRROR };

pub const SECRET_PROPAGATION: Kind = Kind { name: "SecretPropagation", plural: "secretpropagations", ..MIRROR };

pub const CONFIG_ROLLOUT: Kind = Kind { name: "ConfigRollout", plural: "configrollouts", ..MIRROR };

/// A ConfigMap with one key, `value`.
pub fn configmap(name: &str) -> Value {
    CONFIGMAP.object(name).with(json!({"metadata": {"labels": {CM_TYPE: "test"}}, "data": {"value": "first"}}))
}

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub group: &'static str,
    pub version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

impl Kind {
    const ALL: [Self; 11] = [
        CONFIGMAP,
        SECRET,
        DEPLOYMENT,
        STATEFUL_SET,
        DAEMON_SET,
        MODEL,
        GADGET,
        KD_CLUSTER,
        MIRROR,
        PROPAGATION,
        SECRET_PROPAGATION,
    ];

    /// The kind of an object, or of an entry in a rule's `kinds`.
    pub fn of(object: &Value) -> Self {
        let known = Self::ALL.into_iter().find(|kind| object["kind"] == kind.name);
        known.expect("a kind that is listed in Kind::ALL")
    }

    /// The kinds that the rules of `config` follow, each once.
    pub(super) fn followed_by(config: &Value) -> Vec<Self> {
        let Some(rules) = config["rules"].as_array() else {
            return vec![KD_CLUSTER];
        };
        Self::ALL.into_iter().filter(|kind| rules.iter().any(|rule| kind.is_in(rule))).collect()
    }

    pub(super) fn is_in(self, rule: &Value) -> bool {
        match rule["kinds"].as_array() {
            Some(kinds) => kinds.iter().any(|entry| Self::of(entry) == self),
            None if rule["preset"] == "workloads" => WORKLOADS.contains(&self),
            None => self == KD_CLUSTER,
        }
    }

    /// As an entry of a rule's `kinds`.
    pub fn reference(self) -> Value {
        let api_version = format!("{}/{}", self.group, self.version);
        json!({"apiVersion": api_version.trim_start_matches('/'), "kind": self.name})
    }

    pub fn object(self, name: &str) -> Value {
        self.reference().with(json!({"metadata": {"name": name}}))
    }

    /// An object that refers to the named ConfigMaps. It is labelled `tier=serving`, for rules with a selector.
    pub fn dependent(self, name: &str, sources: &[&str]) -> Value {
        let spec = match self {
            KD_CLUSTER => json!({"connections": {"configmaps": sources}}),
            _ => json!({"configMaps": sources}),
        };
        self.object(name).with(json!({"metadata": {"labels": {"tier": "serving"}}, "spec": spec}))
    }

    /// The annotation that is bumped unless the rule names another.
    pub fn counter_key(self) -> &'static str {
        match self {
            KD_CLUSTER => "kubedirector.hpe.com/connUpdateCounter",
            _ => "bumper.dev/counter",
        }
    }

    pub(super) fn api_path(self) -> String {
        match self.group {
            "" => format!("/api/{}", self.version),
            group => format!("/apis/{group}/{}", self.version),
        }
    }

    pub fn path(self, namespace: &str) -> String {
        match self {
            MIRROR => format!("{}/{}", self.api_path(), self.plural),
            _ => format!("{}/namespaces/{namespace}/{}", self.api_path(), self.plural),
        }
    }

    pub fn crd(self) -> Value {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let spec = match self {
            GADGET => json!({
                "type": "object",
                "properties": {"configMaps": {"type": "array", "items": {"type": "string"}}},
            }),
            _ => anything.clone(),
        };
        json!({
            "metadata": {"name": format!("{}.{}", self.plural, self.group)},
            "spec": {
                "group": self.group,
                "scope": "Namespaced",
                "names": {"kind": self.name, "plural": self.plural},
                "versions": [{
                    "name": self.version,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": anything}}},
                }],
            },
        })
    }
}
