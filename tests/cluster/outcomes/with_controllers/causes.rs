//! Each failure says what is wrong and what to do about it.

use hyper::Method;

use super::{Scene, failure};
use crate::outcomes::{expect_outcome, warning};
use crate::support::workload::*;
use crate::support::*;

/// Sets the namespace's quota and how many pods it counts, as no controller does that here.
fn set_quota(ns: &Namespace, spec: &Value, used_pods: &str) {
    let (admin, path) = (&ns.plane.admin, format!("/api/v1/namespaces/{}/resourcequotas", ns.name));
    if admin.get(&path)["items"] == json!([]) {
        admin.post(&path, &json!({"metadata": {"name": "quota"}, "spec": spec}));
    }
    let status = spec.clone().with(json!({"used": {"pods": used_pods}}));
    admin.send(Method::PATCH, &format!("{path}/quota/status"), Some(&json!({"status": status})));
}

#[test]
fn a_failing_probe_a_full_quota_and_a_full_node_each_have_their_own_cause() {
    let ns = Plane::with_pods().namespace();
    let sources = ["probe", "node", "quota"].map(|name| ns.configmap(name));
    let [probe, node, quota] = sources.each_ref().map(|it| deployment(&ns, &it.name, auto(), pod_using(&it.name)));
    for web in [&probe, &node, &quota] {
        web.wait_for_pods(&["first"]);
    }
    let bumper = ns.bumper().preset("workloads").start();
    let expect = |web: &Object, reason: &str, parts: &[&str]| {
        web.annotate("bumper.dev/deadline", "1s");
        assert_mentions(&warning(web, "RolloutFailed"), parts);
        let failure = || bumper.cli().json(&format!("status deploy/{}", web.name))["items"][0]["failure"].take();
        wait_until(reason, || failure()["reason"] == reason);
    };

    node.set_room(false);
    sources[0].set("bad");
    sources[1].set("second");
    probe.wait_for_unready_pod();
    node.wait_for_pod("be refused", |pod| pod.condition("PodScheduled")["status"] == "False");
    set_quota(&ns, &json!({"hard": {"pods": "1"}}), "1");
    expect(&probe, "NotReady", &["pod probe-", "is not ready"]);
    expect(&node, "Unschedulable", &["pod node-", "Insufficient cpu"]);
    sources[2].set("second");
    quota.wait_until("fail to make a pod", |it| it["status"]["conditions"].to_string().contains("ReplicaFailure"));
    expect(&quota, "Quota", &["exceeded quota"]);

    node.annotate("bumper.dev/deadline", Value::Null);
    node.set_room(true);
    node.wait_for_pods(&["second"]);
    wait_until("a recovery", || bumper.cli().json("status deploy/node")["items"][0]["rollout"] == "done");
}

#[test]
fn after_the_revert_of_a_stateful_sets_bad_change_the_advice_deletes_the_stuck_pod() {
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, json!({}), json!({}));
    app.set("bad");
    web.wait_for_unready_pod();
    app.set("first");
    web.wait_for_counter(2);

    let (cli, command) = (bumper.cli(), format!("kubectl -n {} delete pod/web-0", web.ns.name));
    assert_mentions(&cli.run("wait --timeout 2s").expect(1).stderr, &[&command]);
    web.annotate("bumper.dev/deadline", "1s");
    assert_eq!(failure(&bumper)["reason"], "StuckPod");
    let explanation = cli.run("explain sts/web").stdout;
    assert_mentions(&explanation, &[&format!("fix: {command}")]);
    assert!(!explanation.contains("revert"), "{explanation}");

    web.ns.kubectl(&["delete", "pod/web-0"]);
    expect_outcome(&bumper, &web, "done");
}

#[test]
fn status_counts_the_ready_pods_names_a_crash_and_fits_120_columns() {
    let ns = Plane::with_pods().namespace();
    let source = ns.configmap("the-settings-of-the-storefront-in-production");
    let [crashing, held] = ["the-storefront-that-crashes", "the-storefront-that-is-held"]
        .map(|name| deployment(&ns, name, auto(), pod_using(&source.name)));
    let bumper = ns.bumper().preset("workloads").start();
    held.annotate("bumper.dev/window", super::closed_window());
    held.wait_for_pods(&["first"]);
    bumper.settle();
    source.set("second");
    crashing.wait_for_pods(&["second"]);
    bumper.cli().run(&format!("wait deploy/{}", crashing.name)).expect(0);

    crashing.tell_pods("bad");
    held.annotate("bumper.dev/quiet", "1h");
    crashing.annotate("bumper.dev/exclude", format!("configmap/{}", source.name));
    crashing.annotate("bumper.dev/configmaps", &*ns.configmap("other").name);
    bumper.settle();
    source.set("crash");
    crashing.tell_pods("crash");
    crashing.wait_for_pod("restart twice", |pod| pod.container()["restartCount"].as_u64() >= Some(2));

    let status = bumper.cli().run("status -A").expect(0);
    let row = |web: &Object| status.stdout.lines().find(|line| line.contains(&web.name)).unwrap();
    assert_mentions(row(&crashing), &["0/1", "crashing"]);
    assert_mentions(row(&held), &["1/1", "held"]);
    assert_mentions(&status.stderr, &["exit code 3", "window"]);
    assert!(status.stdout.lines().all(|line| line.len() <= 120), "{}", status.stdout);
    assert_mentions(&bumper.cli().run("status -o wide").stdout, &["RULE", "CAUSE", &source.name]);
    assert_mentions(&bumper.cli().run(&format!("wait deploy/{}", crashing.name)).expect(1).stderr, &["exit code 3"]);
}
