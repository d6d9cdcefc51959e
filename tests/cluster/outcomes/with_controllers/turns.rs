//! The verdict and its cause stay true when things take another turn.

use super::{Scene, drain, failure, let_seconds_pass};
use crate::outcomes::warning;
use crate::support::workload::*;
use crate::support::*;

fn with_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": pod_using("app").with(json!({"containers": [
        pod_using("app")["containers"][0].clone().with(json!({"image": image})),
    ]}))}}})
}

#[test]
fn a_change_fails_if_pods_crash_with_it_although_the_rollout_cannot_proceed() {
    let on_delete = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    for (kind, fields) in [(STATEFUL_SET, on_delete), (DEPLOYMENT, json!({}))] {
        let Scene { app, web, bumper } = Scene::new(kind, fields, json!({}));
        if kind.plural == "deployments" {
            web.patch(json!({"spec": {"paused": true}}));
        }
        app.set("crash");
        web.wait_for_counter(1);
        let_seconds_pass(1);

        drain(&web, &web.pods()[0]);

        web.wait_for_pod("crash", |pod| pod.value == "crash" && pod.container()["restartCount"] != 0);
        assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &["has failed", "exit code 3"]);
        assert_mentions(&warning(&web, "RolloutFailed"), &["exit code 3"]);
    }
}

#[test]
fn a_pod_that_has_found_room_and_crashes_is_the_new_cause() {
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, json!({}), json!({"health": {"deadline": "2s"}}));
    web.set_room(false);
    app.set("crash");
    web.wait_for_counter(1);
    wait_until("a failure for want of room", || failure(&bumper)["reason"] == "Unschedulable");

    web.set_room(true);

    wait_until("the crash to be the cause", || failure(&bumper)["reason"] == "Crashing");
    web.wait_until("have that on record", |it| it["metadata"]["annotations"].to_string().contains("Crashing"));
}

#[test]
fn a_wait_holds_on_while_a_new_pod_template_mends_a_failure() {
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, json!({}), json!({"quiet": "2s"}));
    app.set("second");
    web.patch(with_image("app:crash"));
    assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &["exit code 3", "or the pod template"]);
    web.wait_for_event("RolloutFailed");
    web.wait_until("have that on record", |it| it["metadata"]["annotations"].to_string().contains("Crashing"));

    web.patch(with_image("app:start=3s"));

    bumper.cli().run("wait --timeout 60s").expect(0);
    assert_eq!(web.running_values(), ["second"]);
}

#[test]
fn a_config_map_that_arrives_with_its_reference_is_judged() {
    let Scene { web, bumper, .. } = Scene::deployment();
    let_seconds_pass(1);
    web.ns.configmap("app-2").set("crash");

    web.patch(json!({"spec": {"template": {"spec": pod_using("app-2")}}}));

    assert_mentions(&bumper.cli().run("wait cm/app-2 --timeout 40s").expect(1).stderr, &["exit code 3"]);
    assert_mentions(&warning(&web, "RolloutFailed"), &["configmap/app-2"]);
    assert_eq!(web.counter(), 0);
}

#[test]
fn the_deadline_runs_as_soon_as_the_old_pod_has_gone() {
    let grace = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 3600}}}});
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, grace, json!({"health": {"deadline": "2s"}}));
    web.tell_pods("stop=1s");

    app.set("bad");

    assert_eq!(failure(&bumper)["reason"], "NotReady");
    assert_mentions(&warning(&web, "RolloutFailed"), &["is not ready"]);
}

#[test]
fn the_advice_still_names_the_source_that_broke_the_app_after_an_edit_of_another() {
    let ns = Plane::with_pods().namespace();
    let (_, other) = (ns.configmap("app"), ns.configmap("other"));
    let annotations = auto().with(json!({"bumper.dev/configmaps": "other"}));
    let Scene { app, web, bumper } = Scene::around(deployment(&ns, "web", annotations, pod_using("app")), json!({}));
    app.set("crash");
    web.wait_until("fail", |it| it["metadata"]["annotations"].to_string().contains("Crashing"));

    other.set("second");

    web.wait_for_counter(2);
    let advice = "correct or revert configmap/other, configmap/app";
    assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &[advice]);
}
