//! The roles that the chart derives from the config.

use super::*;
use crate::support::DEPLOYMENT;

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_rights_equal_those_of_bumper_rbac() {
    let model = json!({
        "name": "models",
        "kinds": [{"apiVersion": "example.com/v1", "kind": "Model"}],
        "sources": [{"kind": "ConfigMap", "names": "$.spec.maps[*]"}],
    });
    let from = |sources: Value| model.clone().with(json!({"sources": sources}));
    let shared = from(json!([{"kind": "ConfigMap", "namespace": "platform", "name": "defaults"}]));
    let kinds = json!([
        {"apiVersion": "v1", "kind": "Service"},
        {"apiVersion": "example.com/v1", "kind": "Policy", "plural": "policies"},
    ]);
    let workloads = json!({"preset": "workloads"});
    let rollouts = json!({
        "name": "rollouts",
        "kinds": [{"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}],
        "podTemplate": "$.spec.template",
    });
    let vault = json!({"sources": [{"kind": "Secret", "namespace": "vault", "name": "ca"}]});
    let configs = [
        json!({}),
        json!({"rules": []}),
        json!({"secrets": true}),
        json!({"namespaces": []}),
        json!({"namespaces": ["a", "b", "a"]}),
        json!({"namespaces": ["home", "123", "no"], "secrets": true}),
        json!({"namespaceSelector": "env=prod"}),
        json!({"namespaceSelector": " "}),
        json!({"rules": [model]}),
        json!({"rules": [shared]}),
        json!({"rules": [shared, {"preset": "kubedirector"}]}),
        json!({"rules": [shared], "namespaces": ["a"]}),
        json!({"rules": [from(json!([{"kind": "Secret", "namespace": "vault"}]))], "secrets": true}),
        json!({"rules": [{"preset": "kubedirector", "kinds": kinds}]}),
        json!({"rules": [{"preset": "kubedirector", "sources": [{"kind": "ConfigMap"}]}], "secrets": true}),
        json!({"rules": [{"preset": "kubedirector", "kinds": [{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}]}]}),
        json!({"rules": [model], "secrets": true}),
        json!({"rules": [workloads]}),
        json!({"csi": true, "copies": {"secretPropagations": true}}),
        json!({"rules": [workloads], "csi": true, "namespaces": ["a"]}),
        json!({"rules": [workloads], "secrets": true}),
        json!({"rules": [workloads], "secrets": true, "namespaces": ["a", "home"]}),
        json!({"rules": [workloads, {"preset": "kubedirector"}], "namespaceSelector": "env=prod"}),
        json!({"rules": [{"preset": "workloads", "annotations": ["bumper", "reloader", "wave"], "auto": true}]}),
        json!({"rules": [{"preset": "workloads", "kinds": [{"apiVersion": "apps/v1", "kind": "Deployment"}]}]}),
        json!({"rules": [workloads.clone().with(vault)], "secrets": true, "namespaces": ["a"]}),
        json!({"rules": [{"preset": "kubedirector", "podTemplate": "$.spec.template", "sources": []}]}),
        json!({"rules": [workloads.clone().with(json!({"rollout": {}, "window": "Sat,Sun 9:00-17:00 UTC"}))]}),
        json!({"namespaces": ["a"], "rules": [{"preset": "kubedirector"}, {
            "preset": "workloads",
            "sources": [{"kind": "ConfigMap", "namespace": "b", "name": "shared"}],
            "health": {"deadline": "5m"},
            "rollout": {"steps": [1, "25%"], "soak": "1m", "maxFailures": 1},
            "window": ["22:00-04:00 UTC"],
        }]}),
        json!({"rules": [workloads.clone().with(json!({"rollout": {"pin": true}}))]}),
        json!({"namespaces": ["a"], "rules": [{"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "rollout": {"pin": true}}]}),
        json!({"rules": [workloads], "excludeNamespaces": ["kube-system", "*-dev"]}),
        json!({"rules": [{"preset": "workloads", "sourceKinds": ["ConfigMap"]}], "secrets": true}),
        json!({"rules": [{"preset": "workloads", "sourceKinds": ["Secret"], "sourceSelector": "a"}], "secrets": true}),
        json!({"rules": [model.clone().with(json!({"sources": null, "annotations": ["bumper"]}))], "secrets": true}),
        json!({"rules": [rollouts], "clusterName": "prod-eu", "notify": [
            {"urlFile": "/own/url", "format": "slack", "events": ["halted", "recovered"]},
        ]}),
        json!({"rules": [rollouts], "secrets": true, "namespaces": ["a"]}),
        json!({"orderedVersions": false, "rules": [model.clone().with(json!({
            "selector": "tier=serving",
            "where": [{"path": "$.spec.type", "in": ["gpu", "yes", 1, true]}],
            "holdWhile": [{"path": "$.status.phase", "notIn": ["Ready"]}, {"path": "$.status.lock", "exists": true}],
            "counter": {"key": "example.com/counter", "in": "$.spec.podMetadata.annotations"},
            "patch": {"spec": {"restartAt": "$now"}},
            "content": "all", "onDelete": "bump", "quiet": "0s", "maxWait": "1m", "perMinute": 1_000_000,
        }))]}),
    ];
    for config in configs.into_iter().chain(copying_configs()) {
        // The aggregated roles are for users, not for bumper.
        let objects =
            render("home", json!({"config": config, "rbac": {"aggregate": false}, "pinPolicy": {"install": false}}));
        // This is the file that the pods would read, so the test also proves that bumper accepts it.
        let text = one(&objects, "ConfigMap")["data"]["config.yaml"].as_str().unwrap();
        assert_eq!(yaml(text), config);
        let dir = scratch_dir();
        std::fs::write(dir.join("config.yaml"), text).unwrap();
        let args = ["rbac", "--config=config.yaml", "--controller-namespace=home", "--output=json"];
        let printed: Value = serde_json::from_str(&output(command(&args, &[], &dir)).unwrap()).unwrap();
        assert_eq!(rights(&objects), rights(printed["items"].as_array().unwrap()), "for {config}");
    }
}

fn copying_configs() -> Vec<Value> {
    let owners = json!([
        {"apiVersion": "k3k.io/v1beta1", "kind": "Cluster"},
        {"apiVersion": "example.com/v1", "kind": "Policy", "plural": "policies"},
        {"apiVersion": "v1", "kind": "Service"},
    ]);
    let copies = [
        json!({}),
        json!({"propagations": false, "mirrors": []}),
        json!({"propagations": true}),
        json!({"mirrors": ["ConfigMap"]}),
        json!({"mirrors": ["Secret"]}),
        json!({"propagations": true, "mirrors": ["ConfigMap", "Secret"], "owners": owners}),
    ];
    let bumping = [json!({"rules": []}), json!({"namespaces": ["a", "home"], "secrets": true})];
    copies.iter().flat_map(|copies| bumping.clone().map(|config| config.with(json!({"copies": copies})))).collect()
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_built_in_roles_gain_propagations_and_config_rollouts_but_neither_their_status_nor_mirrors() {
    let gained = |values: &Value, role: &str| {
        let label = format!("rbac.authorization.k8s.io/aggregate-to-{role}");
        let mut objects = render("home", values.clone());
        objects.retain(|object| object["metadata"]["labels"][&label] == "true");
        rights(&objects)
    };
    let may = |resource: &str, verbs: &str| -> BTreeSet<_> {
        verbs.split(' ').map(|verb| ["*", "bumper.dev", resource, "*", verb].map(String::from)).collect()
    };
    let on = json!({"config": {"copies": {"propagations": true, "mirrors": ["ConfigMap"]}}});
    let staged = json!({"config": {"rules": [{"preset": "workloads", "rollout": {}}]}});

    assert_eq!(gained(&on, "view"), may("configmappropagations", "get list watch"));
    assert_eq!(gained(&staged, "view"), may("configrollouts", "get list watch"));
    for role in ["edit", "admin"] {
        assert_eq!(
            gained(&on, role),
            may("configmappropagations", "get list watch create update patch delete deletecollection")
        );
        assert_eq!(gained(&staged, role), may("configrollouts", "get list watch patch"));
    }
    for off in [
        json!({"config": {"copies": {"propagations": false}}}),
        json!({"rbac": {"aggregate": false}}),
        json!({"rbac": {"create": false}}),
    ] {
        assert!(gained(&on.clone().with(off), "edit").is_empty());
    }
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn reader_groups_may_get_only_the_config_and_the_lease_whatever_the_release_is_called() {
    for name in ["bumper", "other"] {
        let config = json!({"secrets": true});
        let values = json!({"fullnameOverride": name, "config": config, "rbac": {"readerGroups": ["a", "no"]}});
        let objects = render("home", values);
        let named =
            |name: &str| -> Vec<_> { objects.iter().filter(|it| it["metadata"]["name"] == name).cloned().collect() };

        let readers = named(&format!("{name}:readers"));
        let may_get = |(group, resource)| ["home", group, resource, "bumper", "get"].map(String::from);
        assert_eq!(rights(&readers), [("", "configmaps"), ("coordination.k8s.io", "leases")].map(may_get).into());
        let group = |name| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": name});
        assert_eq!(one(&readers, "RoleBinding")["subjects"], json!([group("a"), group("no")]));
        let readable = one(&named("bumper"), "ConfigMap").clone();
        assert_eq!(readable["metadata"]["labels"]["app.kubernetes.io/name"], "bumper");
        assert_eq!(yaml(readable["data"]["config.yaml"].as_str().unwrap()), config);
    }
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn a_list_of_namespaces_gives_roles_only() {
    let objects = render("home", json!({"config": {"namespaces": ["a"]}}));
    assert!(objects.iter().all(|object| object["metadata"]["namespace"].is_string()));
}
