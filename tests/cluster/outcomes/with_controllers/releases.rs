//! Someone else's release carries a change only once it has replaced the old pods.

use super::{Scene, restart, undo};
use crate::outcomes::expect_outcome;
use crate::support::workload::*;
use crate::support::*;

/// Edits the config, and then sets an image whose pod does not become ready. Returns once bumper has noted that.
fn stalled_release(annotations: Value) -> Scene {
    let scene = Scene::new(DEPLOYMENT, json!({"metadata": {"annotations": annotations}}), json!({"quiet": "3s"}));
    let Scene { app, web, bumper } = &scene;
    let bad_pod = pod(json!({"image": "example.com/app:bad", "envFrom": [{"configMapRef": {"name": "app"}}]}));
    let adopted = web.record();

    app.set("second");
    web.patch(json!({"spec": {"template": {"spec": bad_pod}}}));

    web.wait_for_unready_pod();
    wait_until("the release to be noted", || web.record() != adopted);
    bumper.wait_for_metric("bumper_pending", 1);
    assert_eq!((web.counter(), web.running_values()), (0, vec!["first".into()]));
    scene
}

#[track_caller]
fn expect_one_bump(bumper: &Bumper, web: &Object) {
    web.wait_for_pods(&["second"]);
    bumper.expect_counters(&[(web, 1)]);
    expect_outcome(bumper, web, "done");
}

#[test]
fn a_change_in_a_release_that_is_undone_is_bumped_once() {
    let Scene { web, bumper, .. } = stalled_release(json!({}));

    undo(&web);

    expect_one_bump(&bumper, &web);
}

#[test]
fn it_is_held_and_not_lost_if_the_workload_is_paused_meanwhile() {
    let Scene { web, bumper, .. } = stalled_release(json!({"bumper.dev/pause": "true"}));

    undo(&web);
    web.wait_for_pods(&["first"]);
    bumper.wait_for_metric(r#"bumper_pending{state="held"}"#, 1);
    web.annotate("bumper.dev/pause", Value::Null);

    expect_one_bump(&bumper, &web);
}

#[test]
fn it_is_bumped_once_if_bumper_restarts_before_the_undo() {
    let Scene { web, bumper, .. } = stalled_release(json!({}));
    let bumper = restart(bumper);
    bumper.wait_for_metric("bumper_pending", 1);

    undo(&web);

    expect_one_bump(&bumper, &web);
}

#[test]
fn a_release_that_succeeds_needs_no_bump_and_one_write_also_after_a_restart() {
    let Scene { web, bumper, .. } = stalled_release(json!({}));
    let noted = web.record();
    let bumper = restart(bumper);

    web.set_pods_ready(true);

    web.wait_for_pods(&["second"]);
    wait_until("the change to be recorded", || web.record() != noted);
    bumper.expect_counters(&[(&web, 0)]);
    expect_outcome(&bumper, &web, "done");
    assert_eq!(outline(&bumper.proxy.requests(web.requests("patch"))), ["patch 200"]);
}
