//! An app that Helm manages, with rollouts counted in ReplicaSets. `make test-chart` finds Helm and runs this.

use std::path::Path;

use crate::support::workload::*;
use crate::support::*;

#[test]
#[ignore = "needs Helm: make test-chart"]
fn with_controllers_each_upgrade_rolls_once_if_it_changes_config_or_image_and_otherwise_not() {
    let helm = std::env::var_os("HELM").expect("HELM is not set; run `make test-chart`");
    let helm = Path::new(env!("CARGO_MANIFEST_DIR")).join(helm);
    let chart = scratch_dir();
    std::fs::create_dir(chart.join("templates")).unwrap();
    let fields = json!({"image": "example.com/app:{{ .Values.tag }}", "envFrom": [{"configMapRef": {"name": "app"}}]});
    for (file, content) in [
        ("Chart.yaml", json!({"apiVersion": "v2", "name": "app", "version": "1.0.0"})),
        ("templates/config.yaml", configmap("app").with(json!({"data": {"value": "{{ .Values.value }}"}}))),
        ("templates/web.yaml", manifest(DEPLOYMENT, "web", auto(), pod(fields))),
    ] {
        std::fs::write(chart.join(file), content.to_string()).unwrap();
    }
    let ns = Plane::with_pods().namespace();
    let web = Object { ns: ns.clone(), kind: DEPLOYMENT, name: "web".into() };
    let bumper = setup(&ns, &["bumper"]).rule(json!({"kinds": [DEPLOYMENT.reference()], "quiet": "2s"})).start();

    for (step, values, sets, counter) in [
        ("the install", "value=first,tag=1", 1, 0),
        ("a new config", "value=second,tag=1", 2, 1),
        ("no change", "value=second,tag=1", 2, 1),
        ("a new config and image", "value=third,tag=2", 3, 1),
        ("a new image", "value=third,tag=3", 4, 1),
    ] {
        ns.run(&helm, &["upgrade", "--install", "app", chart.to_str().unwrap(), "--set", values]);
        assert_eq!((replica_sets(&bumper, &web), web.counter()), (sets, counter), "after {step}");
    }
}
