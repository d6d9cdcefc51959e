//! The simulated pods themselves, on which the other tests rely.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::scale;
use crate::support::kubelet::{NODES, Pod};
use crate::support::workload::*;
use crate::support::*;

/// Waits until a pod's first container waits for this reason, and with a message that has this text.
#[track_caller]
fn wait_for_waiting(web: &Object, reason: &str, message: &str) -> Pod {
    web.wait_for_pod(&format!("wait with {reason}: {message}"), |pod| {
        let waiting = &pod.container()["state"]["waiting"];
        waiting["reason"] == reason && waiting["message"].as_str().unwrap_or_default().contains(message)
    })
}

#[test]
fn each_kind_has_pods_on_both_nodes_that_keep_their_value_and_a_bad_one_stalls_the_rollout() {
    for kind in WORKLOADS {
        let ns = Plane::with_pods().namespace();
        let app = ns.configmap("app");
        let replicas = if kind == DAEMON_SET { json!({}) } else { json!({"spec": {"replicas": 2}}) };
        let web = ns.create(manifest(kind, "web", json!({}), pod_using("app")).with(replicas));
        web.wait_for_pods(&["first", "first"]);
        let nodes: BTreeSet<_> = web.pods().iter().map(|pod| pod.object["spec"]["nodeName"].to_string()).collect();
        assert_eq!(nodes, NODES.map(|node| json!(node).to_string()).into());

        app.set("bad");
        set_image(&web, 2);
        web.wait_for_unready_pod();
        assert!(web.running_values().iter().all(|value| value == "first"));

        app.set("second");
        web.set_pods_ready(true);
        web.wait_for_pods(&["bad", "second"]);
        let values: Vec<_> = web.starts().into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["first", "first", "bad", "second"]);
    }
}

#[test]
fn a_container_reads_the_keys_that_it_refers_to_and_waits_for_those_that_it_requires() {
    let ns = Plane::with_pods().namespace();
    let create = |name, pod| deployment(&ns, name, json!({}), pod);
    let optional = create("optional", volumes(json!({"optional": true}), &[""]));
    let whole = [create("env-from", pod(env_from("app"))), create("volumes", volumes(json!({}), &[""]))];
    let narrow = [
        create("env", pod(env_keys())),
        create("items", projected(items())),
        create("sub-path", volumes(json!({}), &["value"])),
        create("init", pod(json!({})).with(json!({"initContainers": [container("init", env_keys())]}))),
    ];
    let [env, items, sub_path, init] = &narrow;
    let wait_for_failed_mount = |web: &Object, message: &str| {
        let pod = wait_for_waiting(web, "ContainerCreating", "");
        let query = format!("fieldSelector=reason=FailedMount,involvedObject.name={}", pod.name);
        let path = format!("/api/v1/namespaces/{}/events?{query}", ns.name);
        wait_until(message, || ns.plane.admin.get(&path).to_string().contains(message));
    };

    optional.wait_for_pods(&[""]);
    let waiting = wait_for_waiting(env, "CreateContainerConfigError", r#"configmap "app" not found"#);
    assert_eq!(waiting.object["status"]["phase"], "Pending");
    wait_for_failed_mount(items, "not found");
    assert_eq!(wait_for_waiting(init, "PodInitializing", "").condition("Initialized")["status"], "False");

    let app = ns.create(CONFIGMAP.object("app").with(json!({"data": {"other": "a"}})));
    wait_for_waiting(env, "CreateContainerConfigError", "couldn't find key value in ConfigMap");
    wait_for_failed_mount(items, "non-existent config key: value");
    wait_for_waiting(&whole[0], "CreateContainerConfigError", r#"secret "app" not found"#);
    assert_eq!(sub_path.starts(), []);

    app.set("b");
    wait_for_waiting(env, "CreateContainerConfigError", r#"secret "app" not found"#);
    ns.create(SECRET.object("app").with(json!({"stringData": {"other": "c", "value": "d"}})));
    for web in &narrow {
        let pod = web.wait_for_pod("be ready", |pod| pod.ready);
        assert_eq!(json!(pod.read), json!({"configmap/app/value": "b", "secret/app/value": "d"}), "{}", web.name);
    }
    for web in &whole {
        web.wait_for_pods(&["a,b,c,d"]);
    }

    // A volume outlives its source, and an environment does not.
    app.delete();
    for web in &whole {
        web.tell_pods("crash");
    }
    wait_for_waiting(&whole[0], "CreateContainerConfigError", r#"configmap "app" not found"#);
    let restarted = whole[1].wait_for_pod("restart", |pod| pod.container()["restartCount"] == 1 && pod.ready);
    assert_eq!(restarted.value, "a,b,c,d");
}

#[test]
fn a_container_that_crashes_backs_off_and_reads_its_sources_again() {
    let ns = Plane::with_pods().namespace();
    let app = ns.configmap("app");
    let web = deployment(&ns, "web", json!({}), pod_using("app"));
    web.wait_for_pods(&["first"]);

    // The first restart comes at once, whatever the backoff.
    app.set("crash backoff=1m");
    let stuck = deployment(&ns, "stuck", json!({}), pod_using("app"));
    let pod = wait_for_waiting(&stuck, "CrashLoopBackOff", "back-off 60s restarting failed container=main");
    let container = pod.container();
    assert_eq!([&container["restartCount"], &container["lastState"]["terminated"]["exitCode"]], [1, 3]);
    assert!(pod.is_running() && !pod.ready, "{pod:?}");

    app.set("crash");
    let began = Instant::now();
    web.tell_pods("crash");
    web.wait_for_pod("restart three times", |pod| pod.container()["restartCount"].as_u64() >= Some(3));
    assert!(began.elapsed() >= Duration::from_secs(1 + 2), "the backoff did not double");

    app.set("second");
    web.wait_for_pods(&["second"]);
    let (pods, mut values): (BTreeSet<_>, Vec<_>) = web.starts().into_iter().unzip();
    values.dedup();
    assert_eq!((pods.len(), values.join(" ")), (1, "first crash second".to_owned()));

    app.set("crash=1s backoff=1m");
    let late = deployment(&ns, "late", json!({}), pod_using("app"));
    let began = Instant::now();
    wait_for_waiting(&late, "CrashLoopBackOff", "");
    assert!(began.elapsed() >= Duration::from_secs(1), "it crashed too soon");
}

#[test]
fn a_pod_can_start_slowly_stay_pending_and_terminate_slowly() {
    let ns = Plane::with_pods().namespace();
    ns.configmap("app").set("start=1s stop=1h");
    let create = |name, pod| deployment(&ns, name, json!({}), pod);
    let with_grace = |seconds: u32| pod_using("app").with(json!({"terminationGracePeriodSeconds": seconds}));
    let began = Instant::now();
    let (web, killed) = (create("web", with_grace(3600)), create("killed", with_grace(1)));
    let unpullable = create("unpullable", pod(json!({"image": "example.com/app:unpullable"})));
    let choosy = create("choosy", pod(json!({})).with(json!({"nodeSelector": {"disk": "ssd"}})));
    let wait_for_unschedulable = |web: &Object, message: &str| {
        let pod = web.wait_for_pod("be refused", |pod| pod.condition("PodScheduled")["reason"] == "Unschedulable");
        assert_mentions(&pod.condition("PodScheduled")["message"].to_string(), &["0/2 nodes", message]);
    };

    web.wait_for_pod("be ready", |pod| pod.ready);
    assert!(began.elapsed() >= Duration::from_secs(1), "it was ready too soon");
    wait_for_waiting(&unpullable, "ImagePullBackOff", "example.com/app:unpullable");
    wait_for_unschedulable(&choosy, "selector");

    web.set_room(false);
    scale(&web, 2);
    wait_for_unschedulable(&web, "2 Insufficient cpu");
    assert_eq!(web.starts().len(), 1);
    web.set_room(true);
    web.wait_for_pods(&["start=1s stop=1h"; 2]);

    killed.wait_for_pod("be ready", |pod| pod.ready);
    scale(&web, 0);
    wait_until("both pods to be deleted", || web.pods().iter().all(|pod| pod.terminating));
    scale(&killed, 0);
    killed.wait_for_pods(&[]);
    assert_eq!(web.pods().iter().filter(|pod| pod.container()["state"]["running"].is_object()).count(), 2);
    web.tell_pods("stop=0s");
    web.wait_for_pods(&[]);
}
