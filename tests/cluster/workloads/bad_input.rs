//! A bad annotation gets one Warning on its workload, and harms nothing else.

use crate::support::workload::*;
use crate::support::*;

const RELOAD: &str = "configmap.reloader.stakater.com/reload";

#[test]
fn each_bad_annotation_gets_one_warning_and_the_rest_still_counts() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let oversized = "a?".repeat(5_000);
    let cases = [
        ("auto", "bumper.dev/auto", "maybe"),
        ("name", "bumper.dev/configmaps", "Not A Name"),
        ("exclude", "bumper.dev/exclude", "app"),
        ("quiet", "bumper.dev/quiet", "soon"),
        ("secrets-off", "bumper.dev/secrets", "app"),
        ("reloader-secrets-off", "secret.reloader.stakater.com/reload", "app"),
        ("pattern", RELOAD, "app-("),
        ("unanchored-pattern", RELOAD, "a)|(b"),
        ("long-pattern", RELOAD, &oversized),
        ("explosive-pattern", RELOAD, "((a{100}){100}){100}"),
        ("period", "deployment.reloader.stakater.com/pause-period", "5 parsecs"),
        ("strategy", "reloader.stakater.com/rollout-strategy", "restart"),
        ("provider-class", "secretproviderclass.reloader.stakater.com/reload", "vault"),
        ("other-namespace", "wave.pusher.com/extra-configmaps", "elsewhere/app"),
    ]
    .map(|(name, key, value)| {
        let annotations = json!({"wave.pusher.com/update-on-config-change": "true", key: value});
        (deployment(&ns, name, annotations, pod_using("app")), key)
    });
    // Merely using a Secret is not asking to follow it.
    let healthy = deployment(&ns, "healthy", auto(), pod(env_from("app")));
    let bumper = setup(&ns, &["bumper", "reloader", "wave"]).config(json!({"secrets": false})).start();

    let workloads = || cases.iter().map(|(workload, _)| workload).chain([&healthy]);
    for count in 1..=2 {
        workloads().for_each(Object::touch);
        app.edit();
        bumper.expect_counters(&workloads().map(|workload| (workload, count)).collect::<Vec<_>>());
    }

    for (workload, key) in &cases {
        let warning = workload.wait_for_event("InvalidAnnotation");
        assert_eq!(warning["type"], "Warning");
        assert_mentions(&warning["note"].to_string(), &[key]);
        assert_eq!(warning["series"], Value::Null, "the Warning on {} was repeated", workload.name);
        assert_eq!(workload.events("InvalidAnnotation").len(), 1, "the Warnings on {}", workload.name);
    }
    assert!(healthy.events("InvalidAnnotation").is_empty());
    assert!(bumper.proxy.requests(Filter::new("*", "secrets")).is_empty());
}
