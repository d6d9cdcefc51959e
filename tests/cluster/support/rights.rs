//! bumper's identity and rights. It never runs as an administrator, so each test also proves that these suffice.

use serde_json::{Value, json};

use super::{Kind, Namespace, With, unique, wait_until};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A ServiceAccount, at first without any right.
#[derive(Clone)]
pub struct Account {
    pub ns: Namespace,
    pub token: String,
    name: String,
}

impl Account {
    pub fn create(ns: &Namespace) -> Self {
        let name = format!("bumper-{}", unique());
        let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", ns.name);
        ns.plane.admin.post(&accounts, &json!({"metadata": {"name": name}}));
        let reply = ns.plane.admin.post(&format!("{accounts}/{name}/token"), &json!({"spec": {}}));
        let token = reply["status"]["token"].as_str().expect("a token").to_owned();
        Self { ns: ns.clone(), token, name }
    }

    /// Grants what `config` needs, apart from the verb `withheld`. This is the only place that grants anything.
    pub fn grant(&self, config: &Value, withheld: Option<&str>) {
        let allow = |group: &str, resource: &str, verbs: &[&str]| {
            let verbs: Vec<_> = verbs.iter().filter(|verb| Some(**verb) != withheld).collect();
            json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
        };
        let mut rules =
            vec![allow("", "configmaps", &["list", "watch"]), allow("events.k8s.io", "events", &["create"])];
        for kind in Kind::followed_by(config) {
            rules.push(allow(kind.group, kind.plural, &["get", "list", "watch", "patch"]));
        }
        rules.retain(|rule| rule["verbs"] != json!([]));
        match config["namespaces"].as_array() {
            Some(namespaces) => namespaces.iter().for_each(|namespace| self.bind(namespace.as_str(), &rules)),
            None => self.bind(None, &rules),
        }
    }

    /// Binds `rules` in one namespace, or in all.
    fn bind(&self, namespace: Option<&str>, rules: &[Value]) {
        let admin = &self.ns.plane.admin;
        let (kind, role_path, binding_path) = match namespace {
            Some(ns) => {
                ("Role", format!("{RBAC}/namespaces/{ns}/roles"), format!("{RBAC}/namespaces/{ns}/rolebindings"))
            }
            None => ("ClusterRole", format!("{RBAC}/clusterroles"), format!("{RBAC}/clusterrolebindings")),
        };
        let name = format!("{}-{}", self.name, unique());
        let named = json!({"metadata": {"name": name}});
        admin.post(&role_path, &named.clone().with(json!({"rules": rules})));
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": self.ns.name, "name": self.name}],
        });
        admin.post(&binding_path, &named.with(binding));

        // The authorizer learns of roles through a watch, so they apply a moment after they are written.
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{}", self.ns.name, self.name),
            "resourceAttributes": {
                "namespace": namespace,
                "group": rules[0]["apiGroups"][0],
                "resource": rules[0]["resources"][0],
                "verb": rules[0]["verbs"][0],
            },
        }});
        wait_until("the rights to apply", || {
            admin.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)["status"]["allowed"] == true
        });
    }
}
