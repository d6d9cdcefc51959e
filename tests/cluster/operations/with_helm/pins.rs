//! The chart's policy for pins, and a pinned app that Helm deploys.

use super::*;
use crate::support::kubelet::Kubelet;
use crate::support::workload::{auto, manifest, pod};
use crate::support::{DEPLOYMENT, REPLICA_SET, configmap};

const PINNED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/chart/examples/pinned.yaml");

#[test]
#[ignore = "needs Helm: make test-chart"]
fn the_policy_is_that_of_bumper_policy_or_the_chart_refuses() {
    let values = json!({"config": {"rules": [{"preset": "workloads", "rollout": {"pin": true}}]}});
    let refusal = template("home", &values).unwrap_err();
    assert_mentions(&refusal, &["rollout.pin needs MutatingAdmissionPolicy", "pinPolicy.apiVersion"]);

    let version = "admissionregistration.k8s.io/v1";
    let objects = render("home", values.with(json!({"pinPolicy": {"apiVersion": version}})));
    let printed: Vec<Value> =
        serde_saphyr::from_str_multiple(&output(command(&["policy"], &[], &scratch_dir())).unwrap()).unwrap();
    let (policy, binding) = (one(&objects, "MutatingAdmissionPolicy"), one(&objects, "MutatingAdmissionPolicyBinding"));
    assert_eq!([&policy["apiVersion"], &policy["spec"]], [&printed[0]["apiVersion"], &printed[0]["spec"]]);
    assert_eq!(binding["spec"]["policyName"], policy["metadata"]["name"]);
}

#[test]
#[ignore = "needs Helm: make test-chart"]
fn an_upgrade_brings_an_image_with_its_config_an_undo_takes_both_back_and_pods_start_after_an_uninstall() {
    let cluster = Cluster::on(Plane::start_with_policies());
    let (_kubelet, ns) = (Kubelet::start(&cluster.plane), cluster.plane.namespace());
    let helm = |args: &[&str]| helm(args, &[("KUBECONFIG", &cluster.kubeconfig)]).unwrap();
    // The chart's own pods run no program here, so a bumper is started beside them.
    helm(&["install", "bumper", CHART, "-n", "home", "--create-namespace", "-f", PINNED]);
    cluster.plane.wait_for_pin_policy();
    let rule = json!({"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "rollout": {"pin": true}});
    let (bumper, web) = (ns.bumper().config(json!({"rules": [rule]})).start(), ns.object(DEPLOYMENT, "web"));
    let deploy = |value: &str, image: &str| {
        let (chart, container) =
            (scratch_dir(), json!({"image": image, "envFrom": [{"configMapRef": {"name": "app"}}]}));
        std::fs::create_dir(chart.join("templates")).unwrap();
        for (file, content) in [
            ("Chart.yaml", json!({"apiVersion": "v2", "name": "app", "version": "1.0.0"})),
            ("templates/config.yaml", configmap("app").with(json!({"data": {"value": value}}))),
            ("templates/web.yaml", manifest(DEPLOYMENT, "web", auto(), pod(container))),
        ] {
            std::fs::write(chart.join(file), content.to_string()).unwrap();
        }
        helm(&["upgrade", "--install", "app", chart.to_str().unwrap(), "-n", &ns.name]);
        web.wait_for_pin("app", value);
        bumper.cli().run("wait deploy/web").expect(0);
    };
    let wait_for_replica_sets = |count: usize| {
        wait_until("the short-lived ReplicaSet to go", || {
            ns.names(REPLICA_SET).iter().filter(|it| it.starts_with("web-")).count() == count
        });
    };
    let image = || web.pods()[0].object["spec"]["containers"][0]["image"].clone();

    deploy("first", "one");
    wait_for_replica_sets(1);
    let starts = web.starts();
    deploy("first", "one");
    assert_eq!(web.starts(), starts);

    deploy("second", "two");
    assert_eq!((web.running_values(), image()), (vec!["second".into()], json!("two")));
    wait_for_replica_sets(2);
    ns.kubectl(&["rollout", "undo", "deployment/web"]);
    web.wait_for_pods(&["first"]);
    assert_eq!(image(), "one");

    drop(bumper);
    helm(&["uninstall", "bumper", "-n", "home"]);
    wait_until("a new pod to read the source itself", || {
        ns.kubectl(&["delete", "pods", "-l", "app=web"]);
        web.wait_for_pod("be ready", |pod| pod.ready).value == "second"
    });
}
