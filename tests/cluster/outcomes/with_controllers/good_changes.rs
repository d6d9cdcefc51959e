//! A change that its app runs with does not fail, however slow the rollout is and whatever happens later.

use super::{Scene, let_seconds_pass, replicas, restart, scale};
use crate::outcomes::expect_outcome;
use crate::support::workload::*;
use crate::support::*;

#[track_caller]
fn expect_no_failure(web: &Object) {
    assert_eq!(web.events("RolloutFailed"), [Value::Null; 0]);
}

#[test]
fn a_rollout_that_makes_progress_may_take_longer_than_the_deadline() {
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, replicas(7), json!({"health": {"deadline": "6s"}}));

    app.set("start=1s");

    assert_mentions(&bumper.cli().run("wait").expect(0).stdout, &["statefulset/web: done"]);
    expect_no_failure(&web);
}

#[test]
fn the_deadline_does_not_run_without_replicas_or_during_a_pause() {
    let ns = Plane::with_pods().namespace();
    let app = ns.configmap("app");
    let create = |name, fields| ns.create(manifest(DEPLOYMENT, name, auto(), pod_using("app")).with(fields));
    let (empty, paused) = (create("empty", replicas(0)), create("paused", json!({})));
    paused.wait_for_pods(&["first"]);
    paused.patch(json!({"spec": {"paused": true}}));
    let bumper = ns.bumper().preset("workloads").rule(json!({"health": {"deadline": "6s"}})).start();
    app.set("start=1s");
    bumper.wait_for_metric(r#"bumper_rollouts{outcome="unobserved"}"#, 2);
    let waited = bumper.cli().run("wait").expect(0).stdout;
    assert!(waited.lines().last().unwrap().contains("unobserved") && !waited.contains("up to date"), "{waited}");
    let_seconds_pass(8);

    scale(&empty, 1);
    paused.patch(json!({"spec": {"paused": false}}));

    assert_mentions(&bumper.cli().run("wait").expect(0).stdout, &["empty: done", "paused: done"]);
    for web in [&empty, &paused] {
        assert_eq!(web.running_values(), ["start=1s"]);
        expect_no_failure(web);
    }
}

#[test]
fn a_stateful_set_that_was_done_stays_done_when_it_gets_a_replica_that_has_no_room() {
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, json!({}), json!({}));
    app.set("second");
    web.wait_for_pods(&["second"]);
    expect_outcome(&bumper, &web, "done");
    bumper.settle();
    let setup = bumper.stop();

    web.annotate("bumper.dev/deadline", "1ms");
    web.set_room(false);
    scale(&web, 2);
    web.wait_for_pod("be pending", |pod| pod.condition("PodScheduled")["status"] == "False");

    let bumper = setup.rule(json!({"health": {"deadline": "1ms"}})).start();
    expect_outcome(&bumper, &web, "done");
    expect_no_failure(&web);
}

#[test]
fn an_app_that_was_short_of_a_pod_need_only_be_no_shorter() {
    let strategy = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, replicas(2).with(strategy), json!({}));
    web.tell_pod(&web.pods()[0], "bad");
    web.wait_until("lose a pod", |it| it["status"]["availableReplicas"] == 1);
    bumper.settle();

    app.set("start=1h");
    web.tell_pod(&web.wait_for_pod("start", |pod| pod.value == "start=1h" && pod.is_running()), "start=0s");

    expect_outcome(&bumper, &web, "done");
    expect_outcome(&restart(bumper), &web, "done");
}

#[test]
fn an_annotation_allows_more_restarts_and_the_pods_of_others_do_not_count() {
    let fields = json!({"metadata": {"annotations": {"bumper.dev/restarts": "30"}}});
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, fields, json!({}));
    let stray = json!({"metadata": {"name": "debug", "labels": {"app": "web"}}, "spec": pod(json!({}))});
    web.ns.plane.admin.post(&format!("/api/v1/namespaces/{}/pods", web.ns.name), &stray);
    web.wait_for_pod("run", |pod| pod.name == "debug" && pod.ready);

    app.set("crash");
    web.wait_for_pod("restart three times", |pod| pod.container()["restartCount"].as_u64() >= Some(3));
    expect_outcome(&bumper, &web, "rolling");

    app.set("second");
    expect_outcome(&bumper, &web, "done");
    expect_no_failure(&web);
}
