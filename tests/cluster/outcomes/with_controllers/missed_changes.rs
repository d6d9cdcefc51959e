//! A workload has a change when all of its pods have it, and a revert is a change for a pod that started meanwhile.

use super::{Scene, closed_window, drain, let_seconds_pass, replicas, restart, scale, undo};
use crate::outcomes::expect_outcome;
use crate::support::workload::*;
use crate::support::*;

#[test]
fn a_revert_bumps_only_the_apps_with_a_pod_that_started_while_the_edit_was_held() {
    for restarts in [false, true] {
        let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, replicas(2), json!({}));
        let [grown, shrunk, bystander] =
            ["grown", "shrunk", "bystander"].map(|name| deployment(&web.ns, name, auto(), pod_using("app")));
        for other in [&grown, &shrunk, &bystander] {
            other.wait_for_pods(&["first"]);
            other.wait_for_record();
        }
        app.annotate("bumper.dev/pause", "true");
        app.set("bad");
        drain(&web, &web.pods()[0]);
        for other in [&grown, &shrunk] {
            scale(other, 2);
            other.wait_for_unready_pod();
        }
        scale(&shrunk, 1);
        shrunk.wait_for_pods(&["first"]);
        web.wait_for_unready_pod();
        let revert = || app.patch(json!({"metadata": {"annotations": null}, "data": {"value": "first"}}));

        let bumper = if restarts {
            wait_until("the pods to be noted", || {
                [&web, &grown].iter().all(|it| it.record().unwrap().contains("left"))
            });
            let setup = bumper.stop();
            revert();
            assert_eq!(
                web.ns.cli().config(json!({"rules": [{"preset": "workloads"}]})).json("status deploy/web")["items"][0]
                    ["state"],
                "pending"
            );
            setup.start()
        } else {
            revert();
            bumper
        };

        web.wait_for_pods(&["first"; 2]);
        grown.wait_for_pods(&["first"; 2]);
        bumper.expect_counters(&[(&web, 1), (&grown, 1), (&shrunk, 0), (&bystander, 0)]);
    }
}

#[test]
fn a_revert_halfway_through_a_release_reaches_the_pods_that_it_has_replaced() {
    let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 3, "maxUnavailable": 0}}}});
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, replicas(6).with(strategy), json!({"quiet": "2s"}));
    app.set("start=1h");
    set_image(&web, 2);
    wait_until("three new pods", || web.pods().iter().filter(|pod| pod.value == "start=1h").count() == 3);

    app.set("first");
    web.set_pods_ready(true);

    web.wait_for_pods(&["first"; 6]);
    expect_outcome(&bumper, &web, "done");
    assert_eq!(web.counter(), 1);
}

#[test]
fn an_image_that_is_set_and_set_back_during_a_pause_carries_nothing() {
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, json!({}), json!({"quiet": "2s"}));
    web.patch(json!({"spec": {"paused": true}}));
    let adopted = web.record();

    app.set("second");
    set_image(&web, 2);
    wait_until("the record to be written", || web.record() != adopted);
    set_image(&web, 1);
    web.patch(json!({"spec": {"paused": false}}));

    web.wait_for_pods(&["second"]);
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn the_undo_of_a_release_that_read_a_further_key_is_followed_by_one_bump() {
    let using = |image: &str, keys: &[&str]| {
        let variable = |key: &&str| json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": "app", "key": key}}});
        pod(json!({"image": image, "env": keys.iter().map(variable).collect::<Value>()}))
    };
    let ns = Plane::with_pods().namespace();
    ns.configmap("app").set_key("j", "other");
    let web = deployment(&ns, "web", auto(), using("example.com/app:1", &["value"]));
    let Scene { app, web, bumper } = Scene::around(web, json!({"quiet": "2s"}));

    app.set("second");
    web.patch(json!({"spec": {"template": {"spec": using("example.com/app:bad", &["value", "j"])}}}));
    web.wait_for_unready_pod();
    expect_outcome(&bumper, &web, "rolling");
    let bumper = restart(bumper);
    undo(&web);

    web.wait_for_pods(&["second"]);
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn an_app_that_a_change_broke_gets_the_next_one_outside_its_window_but_not_during_a_pause() {
    let Scene { app, web, bumper } = Scene::deployment();
    app.set("bad");
    web.wait_for_unready_pod();
    web.annotate("bumper.dev/window", closed_window());
    web.annotate("bumper.dev/pause", "true");
    bumper.settle();

    app.set("first");
    bumper.expect_counters(&[(&web, 1)]);
    web.annotate("bumper.dev/pause", Value::Null);

    web.wait_for_counter(2);
    expect_outcome(&bumper, &web, "done");
    app.set("second");
    bumper.expect_counters(&[(&web, 2)]);
}

#[test]
fn an_app_whose_pods_were_all_replaced_while_the_change_was_held_is_not_bumped() {
    let Scene { app, web, bumper } = Scene::deployment();
    web.annotate("bumper.dev/pause", "true");
    app.set("second");
    let_seconds_pass(2);

    drain(&web, &web.pods()[0]);

    web.wait_for_pods(&["second"]);
    expect_outcome(&bumper, &web, "done");
    web.annotate("bumper.dev/pause", Value::Null);
    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn a_revert_after_an_undo_restarts_nothing() {
    let Scene { app, web, bumper } = Scene::deployment();
    app.set("bad");
    web.wait_for_unready_pod();
    undo(&web);
    web.wait_for_pods(&["first"]);
    expect_outcome(&bumper, &web, "undone");

    app.set("first");

    expect_outcome(&bumper, &web, "done");
    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn a_pod_that_started_while_an_optional_source_was_gone_gets_it_when_it_comes_back() {
    let ns = Plane::with_pods().namespace();
    ns.configmap("app");
    let optional = pod(json!({"envFrom": [{"configMapRef": {"name": "app", "optional": true}}]}));
    let Scene { app, web, bumper } = Scene::around(deployment(&ns, "web", auto(), optional), json!({}));
    app.delete();
    let_seconds_pass(1);
    scale(&web, 2);
    web.wait_for_pods(&["", "first"]);

    ns.configmap("app");

    web.wait_for_pods(&["first"; 2]);
    bumper.expect_counters(&[(&web, 1)]);
}
