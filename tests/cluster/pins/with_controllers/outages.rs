//! An outage says nothing about a change, so it rolls nothing back.

use std::time::Duration;

use super::*;

fn with_deadline(deadline: &str) -> Value {
    json!({"rules": [pinned_rule(DEPLOYMENT).with(json!({"health": {"deadline": deadline}}))]})
}

#[test]
fn a_good_bump_that_no_controller_acts_on_stays_and_goes_on_by_itself() {
    let (plane, _kubelet) = start_plane();
    let Scene { app, webs, bumper } = Scene::on(&plane, DEPLOYMENT, 2, json!({}), with_deadline("5s"));
    plane.stop_controller_manager();

    app.set("second");
    wait_for_rollout(&app, json!({"phase": "Halted", "failedDependents": ["Deployment/web-0"]}));
    plane.start_controller_manager(kubelet::CONTROLLERS);

    wait_for_rollout(&app, json!({"phase": "Complete", "verified": 2}));
    wait_for_all_pods(&webs, &["second"]);
    assert_eq!(bumper.metric("bumper_rollbacks_total"), 0);
}

#[test]
fn a_deadline_does_not_run_while_bumper_cannot_see_the_workload() {
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 1, json!({}), with_deadline("8s"));
    app.set("start=1h");
    webs[0].wait_for_unready_pod();

    bumper.during_outage(Duration::from_secs(8), || webs[0].set_pods_ready(true));

    wait_for_rollout(&app, json!({"phase": "Complete", "verified": 1}));
    assert_eq!((webs[0].events("RolloutFailed").len(), bumper.metric("bumper_rollbacks_total")), (0, 0));
}

#[test]
fn a_bad_bump_whose_pod_starts_only_after_the_deadline_is_rolled_back_then() {
    let sources = json!([{"configMapRef": {"name": "app"}}]);
    let volumes = json!([{"name": "gate", "secret": {"secretName": "gate", "optional": true}}]);
    let pod = pod(json!({"envFrom": sources, "volumeMounts": [{"name": "gate", "mountPath": "/gate"}]}));
    let spec = json!({"template": {"spec": pod.with(json!({"volumes": volumes}))}});
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 1, spec, with_deadline("5s"));
    // A Secret that bumper does not follow keeps the pod from starting, as a node that is down would.
    let gate = app.ns.create(secret("gate"));
    let required = json!([{"name": "gate", "secret": {"secretName": "gate"}}]);
    webs[0].patch(json!({"spec": {"template": {"spec": {"volumes": required}}}}));
    webs[0].wait_for_pod("have the Secret", |pod| pod.read.contains_key("secret/gate/value"));
    wait_until_pinned(&webs[0]);
    gate.delete();

    app.set("crash");
    assert_mentions(&webs[0].wait_for_event("RolloutFailed")["note"].to_string(), &["has not started"]);
    wait_for_rollout(&app, json!({"phase": "Halted"}));
    assert_eq!(bumper.metric("bumper_rollbacks_total"), 0);
    app.ns.create(secret("gate"));

    assert_mentions(&webs[0].wait_for_event("RolledBack")["note"].to_string(), &["exit code 3"]);
    wait_until("the history to give that cause", || bumper.cli().run("history cm/app").stdout.contains("exit code 3"));
}

fn hide_pods(bumper: &Bumper) {
    for verb in ["list", "watch"] {
        bumper.proxy.inject(Filter::new(verb, "pods"), ALWAYS, Fault::Status(503));
    }
    bumper.proxy.cut_watches(POD);
}

#[test]
fn a_good_bump_whose_pods_cannot_be_read_or_scheduled_stays() {
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 1, json!({}), with_deadline("5s"));
    hide_pods(&bumper);
    webs[0].set_room(false);
    app.set("second");
    wait_for_rollout(&app, json!({"phase": "Halted"}));
    webs[0].set_room(true);

    wait_for_rollout(&app, json!({"phase": "Complete", "verified": 1}));
    assert_eq!(bumper.metric("bumper_rollbacks_total"), 0);
}

#[test]
fn a_bad_bump_is_rolled_back_once_its_pods_can_be_read_also_if_the_status_hides_the_bad_one() {
    let surge = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let rule = pinned_rule(DAEMON_SET).with(json!({"health": {"deadline": "5s"}}));
    let Scene { app, webs, bumper } = Scene::of(DAEMON_SET, 1, surge, json!({"rules": [rule]}));
    hide_pods(&bumper);
    app.set("bad");
    wait_for_rollout(&app, json!({"phase": "Halted"}));

    bumper.proxy.heal();

    assert_mentions(&webs[0].wait_for_event("RolledBack")["note"].to_string(), &["is not ready"]);
}

#[test]
fn a_member_whose_pods_cannot_be_read_does_not_pass_between_two_crashes() {
    let rule = pinned_rule(DEPLOYMENT).with(json!({"health": {"deadline": "20s"}, "rollout": {"soak": "6s"}}));
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 2, json!({}), json!({"rules": [rule]}));
    hide_pods(&bumper);

    app.set("crash=2s");

    wait_for_rollout(&app, json!({"phase": "Halted"}));
    assert_eq!(webs[1].counter(), 0);
}
