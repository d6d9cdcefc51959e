//! There is no way round the steps, whatever else goes on in the cluster.

use std::time::Duration;

use hyper::Method;

use super::{Scene, expect_counters, namespace, wait_until_adopted};
use crate::staging::{HELD, rollout_of, staged_rule, wait_for_rollout};
use crate::support::receiver::Receiver;
use crate::support::workload::*;
use crate::support::*;

fn drain(web: &Object) {
    let path = format!("/api/v1/namespaces/{}/pods/{}", web.ns.name, web.pods()[0].name);
    web.ns.plane.admin.send(Method::DELETE, &path, None);
}

/// Replaces the scene's bumper by one whose rule also has these fields.
fn with_rule(scene: Scene, fields: Value) -> Scene {
    let bumper = scene.bumper.stop().config(json!({"rules": [staged_rule().with(fields)]})).start();
    Scene { bumper, ..scene }
}

#[test]
fn a_bad_shared_source_harms_one_app_although_each_also_gets_a_harmless_edit_of_its_own() {
    let ns = namespace();
    let (shared, own) = (ns.configmap("shared"), ["a", "b", "c", "d"].map(|name| ns.configmap(name)));
    let follows_own = |it: &Object| auto().with(json!({"bumper.dev/configmaps": it.name}));
    let webs: Vec<_> = own.iter().map(|it| deployment(&ns, &it.name, follows_own(it), pod_using("shared"))).collect();
    let bumper = ns.bumper().config(json!({"rules": [staged_rule()]})).start();
    wait_until_adopted(&bumper, &webs);

    shared.set("crash");
    for source in &own {
        source.set("second");
    }

    wait_for_rollout(
        &shared,
        json!({"phase": "Halted", "failedDependents": ["Deployment/a"], "bumped": 1, "waiting": 3}),
    );
    assert_mentions(&shared.wait_for_event("Halted")["note"].to_string(), &["exit code 3"]);
    expect_counters(&bumper, &webs[1..], &[0, 0, 0]);
}

#[test]
fn apps_that_each_lack_a_ready_pod_still_go_one_at_a_time_and_halt() {
    let Scene { app, webs, bumper } = Scene::new(3);
    for web in &webs {
        web.patch(json!({"spec": {"replicas": 2}}));
        web.wait_for_pods(&["first"; 2]);
        web.tell_pod(&web.pods()[0], "bad");
        web.wait_until("lack a pod", |it| it["status"]["availableReplicas"] == 1);
    }

    app.set("crash");

    wait_for_rollout(&app, json!({"phase": "Halted", "failedDependents": ["Deployment/web-0"]}));
    expect_counters(&bumper, &webs, &[1, 0, 0]);
}

#[test]
fn apps_that_are_drained_during_the_soak_and_break_halt_the_change() {
    let Scene { app, webs, bumper } = with_rule(Scene::new(4), json!({"rollout": {"soak": "1h"}}));
    app.set("bad");
    webs[0].wait_for_unready_pod();
    webs[0].set_pods_ready(true);
    webs[0].wait_for_pods(&["bad"]);
    let second = k8s_openapi::jiff::Timestamp::now().as_second();
    wait_until("the next second", || k8s_openapi::jiff::Timestamp::now().as_second() > second);

    for web in &webs[1..] {
        drain(web);
        web.tell_pod(&web.wait_for_pod("start", |pod| pod.value == "bad"), "crash");
        web.annotate("bumper.dev/restarts", "1");
    }

    let named = ["Deployment/web-1", "Deployment/web-2", "Deployment/web-3"];
    rollout_of(&app).wait_until("name the three", |it| {
        let mut names: Vec<String> =
            serde_json::from_value(it["status"]["failedDependents"].clone()).unwrap_or_default();
        names.sort();
        it["status"]["phase"] == "Halted" && names == named
    });
    expect_counters(&bumper, &webs, &[1, 0, 0, 0]);
}

#[test]
fn pausing_the_failing_app_halts() {
    let Scene { app, webs, bumper } = Scene::new(2);
    app.set("bad");
    webs[0].wait_for_unready_pod();

    webs[0].ns.kubectl(&["rollout", "pause", "deployment/web-0"]);

    wait_for_rollout(&app, json!({"phase": "Halted", "failedDependents": ["Deployment/web-0"]}));
    expect_counters(&bumper, &webs, &[1, 0]);
}

#[test]
fn the_only_app_soaks_and_a_crash_after_it_was_ready_halts() {
    let Scene { app, bumper: _bumper, .. } = with_rule(Scene::new(1), json!({"rollout": {"soak": "1h"}}));

    app.set("crash=2s");

    wait_for_rollout(&app, json!({"phase": "Halted", "failed": 1, "observedGeneration": 1}));
    app.ns.kubectl(&["wait", "--for=condition=Stalled", "configrollout", &rollout_of(&app).name]);
}

#[test]
fn a_second_rule_without_rollout_waits_for_the_steps_too() {
    let Scene { app, webs, bumper } = Scene::new(3);
    let plain = staged_rule().with(json!({"name": "plain", "rollout": null, "counter": {"key": "example.com/plain"}}));
    let bumper = bumper.stop().config(json!({"rules": [staged_rule(), plain]})).start();
    for web in &webs {
        web.wait_until("be adopted twice", |it| it["metadata"]["annotations"]["seen.bumper.dev/plain"].is_string());
    }

    app.set("crash");

    wait_for_rollout(&app, json!({"phase": "Halted", "failed": 1}));
    bumper.wait_for_metric(HELD, 4);
    assert_eq!(webs[1..].iter().map(|web| web.starts().len()).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_deployment_goes_before_a_stateful_set() {
    let ns = namespace();
    let app = ns.configmap("app");
    let webs = [(STATEFUL_SET, "a"), (DEPLOYMENT, "b")]
        .map(|(kind, name)| ns.create(manifest(kind, name, auto(), pod_using("app"))));
    let rule = staged_rule().with(json!({"kinds": [STATEFUL_SET.reference(), DEPLOYMENT.reference()]}));
    let bumper = ns.bumper().config(json!({"rules": [rule]})).start();
    wait_until_adopted(&bumper, &webs);

    app.set("crash");

    wait_for_rollout(&app, json!({"phase": "Halted", "failedDependents": ["Deployment/b"]}));
    expect_counters(&bumper, &webs, &[0, 1]);
}

#[test]
fn a_halt_that_has_reached_the_chat_is_not_announced_again_and_its_end_still_is() {
    let (Scene { app, bumper, .. }, chat) = (Scene::new(2), Receiver::start(&[]));
    let destination = json!({"urlFile": chat.url_file, "format": "cloudevents", "events": ["halted", "recovered"]});
    let bumper = bumper.stop().config(json!({"notify": [destination]})).start();
    app.set("crash");
    chat.wait_for_accepted(1);
    rollout_of(&app).wait_until("note the message", |it| it["status"]["announced"][0].is_string());

    let bumper = bumper.stop().start();
    bumper.wait_for_metric("bumper_halted", 1);
    app.set("first");

    let types: Vec<_> = chat.wait_for_accepted(2).iter().map(|it| it["type"].clone()).collect();
    assert_eq!(types, ["dev.bumper.halted", "dev.bumper.recovered"]);
}

#[test]
fn a_right_that_is_missing_in_one_namespace_stops_no_staged_change_in_another() {
    let (Scene { app, webs, bumper }, other) = (Scene::new(1), namespace());
    let setup = bumper.stop().config(json!({"namespaces": [app.ns.name, other.name]})).start().stop();
    let (admin, roles) =
        (&other.plane.admin, format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}/roles", other.name));
    let mut role = admin.get(&roles)["items"][0].take();
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["deployments"]));
    admin.send(Method::PUT, &format!("{roles}/{}", role["metadata"]["name"].as_str().unwrap()), Some(&role));
    let bumper = setup.spawn_as_granted();
    assert_eq!(bumper.wait_for_log("cannot watch")["resource"], "deployments.apps");

    app.set("second");

    webs[0].wait_for_pods(&["second"]);
}

#[test]
fn a_soak_does_not_pass_while_bumper_cannot_see_its_member() {
    let Scene { app, webs, bumper } = with_rule(Scene::new(2), json!({"rollout": {"soak": "6s"}}));
    app.set("second");
    webs[0].wait_for_pods(&["second"]);
    bumper.wait_for_metric(r#"bumper_rollouts{outcome="done"}"#, 1);

    bumper.during_outage(Duration::from_secs(6), || webs[0].tell_pods("bad"));

    bumper.wait_for_metric(r#"bumper_watch_up{resource="deployments.apps"}"#, 1);
    assert_eq!(rollout_of(&app).get()["status"]["step"], 1);
    webs[0].set_pods_ready(true);
    wait_for_rollout(&app, json!({"phase": "Complete", "verified": 2}));
}

#[test]
fn a_config_rollout_that_someone_keeps_writing_to_holds_no_change_for_ever() {
    let Scene { app, webs, bumper } = Scene::new(1);
    app.set("second");
    wait_for_rollout(&app, json!({"phase": "Complete"}));
    bumper.proxy.inject(Filter::new("patch", CONFIG_ROLLOUT.plural), 3, Fault::Status(409));

    app.set("third");

    let (rollout, mut writes) = (rollout_of(&app), 0);
    wait_until("the bump", || {
        writes += 1;
        rollout.annotate("example.com/writes", writes.to_string());
        webs[0].counter() == 2
    });
}
