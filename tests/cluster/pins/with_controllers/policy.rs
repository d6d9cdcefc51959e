//! The admission policy points a pod at revisions, and never denies one.

use super::*;

const SUFFIX: &str = "0123456789";

/// A pod that refers to a ConfigMap in every way, ten times in all, and to a Secret of the same name twice.
fn every_reference(name: &str) -> Value {
    let key = json!({"name": name, "key": "k", "optional": true});
    let container = |own: &str| {
        let env = json!([{"name": "A", "value": "1"}, {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}, {"name": "C", "valueFrom": {"configMapKeyRef": key}}]);
        container(
            own,
            json!({"env": env, "envFrom": [{"secretRef": {"name": "plain"}}, {"configMapRef": {"name": name}}]}),
        )
    };
    let projected = json!({"sources": [{"secret": {"name": name}}, {"configMap": {"name": name}}]});
    json!({
        "automountServiceAccountToken": false,
        "initContainers": [container("init"), container("sidecar").with(json!({"restartPolicy": "Always"}))],
        "containers": [container("one"), container("two")],
        "volumes": [
            {"name": "a", "emptyDir": {}},
            {"name": "b", "secret": {"secretName": name}},
            {"name": "c", "configMap": {"name": name}},
            {"name": "d", "projected": projected},
        ],
    })
}

fn count(spec: &Value, name: &str) -> usize {
    spec.to_string().matches(&format!("\"{name}\"")).count()
}

#[test]
fn every_kind_of_reference_to_a_configmap_is_pinned_and_none_to_a_secret() {
    let pins = format!(
        "configmap/app.v1={SUFFIX},secret/app.v1=aaaaaaaaaa,configmap/app.v1=bbbbbbbbbb,configmap/plain=cccccccccc"
    );
    let spec = plane().namespace_for_pods().admit_pod(&pins, every_reference("app.v1"));
    assert_eq!([&*format!("app.v1-{SUFFIX}"), "app.v1", "plain"].map(|name| count(&spec, name)), [10, 2, 4]);
}

#[test]
fn a_malformed_or_hostile_pin_changes_nothing_and_denies_no_pod() {
    let ns = plane().namespace_for_pods();
    let too_long = format!("configmap/app={SUFFIX},{}", "x".repeat(200_000));
    let many = "configmap/a=0123456789,".repeat(700);
    let mut pins = vec![
        "",
        ",",
        "=",
        "configmap/app",
        "configmap/app=",
        "configmap/=0123456789",
        "configmap/ap=0123456789",
        &too_long,
        &many,
    ];
    pins.extend([
        "configmap/app=012345678",
        "configmap/app=0123456789a",
        "configmap/app=ABCDEF0123",
        "configmap/app=../../x/yz",
    ]);
    pins.extend([
        "configmap/app=0123456789\n",
        " configmap/app=0123456789",
        "configmap/other/app=0123456789",
        "configmap/a.p=0123456789",
    ]);
    pins.extend([
        "configmap/app=0123456789=0123456789",
        "configmap/äpp=0123456789",
        "configmap/app=0123456789;/spec/x y",
    ]);
    for pins in pins {
        assert_eq!(count(&ns.admit_pod(pins, every_reference("app")), "app"), 12, "{pins:.60}");
    }

    let odd_volume = json!({"volumes": [{"name": "a", "configMap": {"name": "x;/spec/nowhere app"}}]});
    ns.admit_pod(&format!("configmap/app={SUFFIX}"), pod(json!({})).with(odd_volume));
}

#[test]
fn a_pod_with_hundreds_of_references_and_pins_is_within_the_policys_budget() {
    let variable = |n: usize| json!({"name": format!("V{n}"), "valueFrom": {"configMapKeyRef": {"name": format!("config-{}", n % 100), "key": "k"}}});
    let pins: Vec<_> = (0..100).map(|n| format!("configmap/config-{n}={SUFFIX}")).collect();
    let spec = plane()
        .namespace_for_pods()
        .admit_pod(&pins.join(","), pod(json!({"env": (0..500).map(variable).collect::<Value>()})));
    assert_eq!(spec.to_string().matches(SUFFIX).count(), 500);
}

#[test]
fn the_policy_and_bumper_agree_on_names_near_the_limit() {
    let Scene { app, bumper: _bumper, .. } = Scene::new(0);
    let names = [242, 243, 253].map(|length| {
        format!("{}.{}", "a".repeat(241), "b".repeat(12))[..length]
            .replace("a.", if length == 242 { "aa" } else { "a." })
    });
    let sources = names.each_ref().map(|name| json!({"configMapRef": {"name": app.ns.configmap(name).name}}));

    let web = deployment(&app.ns, "web", auto(), pod(json!({"envFrom": sources})));

    wait_until_pinned(&web);
    let (read, revisions) = (web.pods().remove(0).read, app.ns.revisions());
    assert_eq!(
        read.keys().filter(|key| revisions.iter().any(|it| **key == format!("configmap/{it}/value"))).count(),
        3
    );
}
