//! Turning `pin` on and off restarts nothing, and leaves every pod able to start.

use super::*;
use crate::support::pins::PINS;

fn pins_of(web: &Object) -> Value {
    web.get()["spec"]["template"]["metadata"]["annotations"][PINS].take()
}

#[test]
fn turning_it_on_restarts_nothing_and_the_next_bump_or_release_pins_what_is_followed() {
    let ns = plane().namespace();
    let (app, live, _) = (ns.configmap("app"), ns.configmap("live"), ns.configmap("excluded"));
    live.annotate("bumper.dev/ignore", "true");
    ns.create(secret("app"));
    let mut sources = ["app", "live", "excluded"].map(|name| json!({"configMapRef": {"name": name}})).to_vec();
    sources.push(json!({"secretRef": {"name": "app"}}));
    let annotations = auto().with(json!({"bumper.dev/exclude": "configmap/excluded"}));
    let webs = ["bumped", "restarted", "out"]
        .map(|name| deployment(&ns, name, annotations.clone(), pod(json!({"envFrom": sources}))));
    webs[2].annotate("bumper.dev/pin", "false");
    wait_for_all_pods(&webs, &["first"]);

    let bumper = ns.bumper().config(json!({"secrets": true, "rules": [pinned_rule(DEPLOYMENT)]})).start();
    bumper.wait_for_metric("bumper_unpinned", 2);
    assert_mentions(
        &bumper.cli().run("status").expect(0).stderr,
        &["Not pinned yet: deployment/bumped, deployment/restarted."],
    );
    assert_eq!(webs.each_ref().map(|web| web.starts().len()), [1; 3]);

    ns.kubectl(&["rollout", "restart", "deployment/restarted", "deployment/out"]);
    wait_until_pinned(&webs[1]);
    assert_eq!((webs[1].counter(), pins_of(&webs[0])), (0, Value::Null));
    app.set("second");
    wait_for_rollout(&app, json!({"phase": "Complete"}));

    let pin = format!("configmap/{}", webs[0].pinned_revision("app").unwrap().name.replace('-', "="));
    assert_eq!(webs.each_ref().map(pins_of), [json!(pin), json!(pin), Value::Null]);
    bumper.wait_for_metric("bumper_unpinned", 0);
}

#[test]
fn the_first_bump_of_a_workload_without_pins_is_rolled_back_too() {
    let ns = plane().namespace();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    web.wait_for_pods(&["first"]);
    let (bumper, pod) =
        (ns.bumper().config(json!({"rules": [pinned_rule(DEPLOYMENT)]})).start(), web.pods().remove(0).name);

    app.set("crash");
    wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 1}));
    app.set("first");

    bumper.cli().run("wait").expect(0);
    web.wait_for_pods(&["first"]);
    assert_eq!((web.pods().remove(0).name, web.counter(), pins_of(&web)), (pod, 0, Value::Null));
}

#[test]
fn once_it_is_off_the_next_bump_removes_the_pins_without_any_right_on_revisions() {
    let Scene { app, webs, bumper } = Scene::new(1);
    drop(bumper);
    let unpinned = pinned_rule(DEPLOYMENT).with(json!({"rollout": null}));
    let bumper = app.ns.bumper().config(json!({"rules": [unpinned]})).start();
    drain(&webs[0]);

    app.set("second");

    webs[0].wait_for_pods(&["second"]);
    assert_eq!(
        (pins_of(&webs[0]), app.ns.revisions().iter().filter(|it| it.starts_with("app-")).count()),
        (Value::Null, 1)
    );
    assert_eq!(bumper.complaints(), [] as [Value; 0]);
}

#[test]
fn forget_leaves_pins_and_revisions() {
    let Scene { webs, bumper, .. } = Scene::new(1);
    let (cli, pins) = (bumper.cli(), pins_of(&webs[0]));
    assert_mentions(&cli.run("check").both(), &["admission policy for pins: ok"]);
    bumper.stop();

    assert_mentions(&cli.run("forget --yes").expect(0).stderr, &["Pins and revisions stay", "admission policy"]);

    assert_eq!((webs[0].record(), pins_of(&webs[0])), (None, pins));
    drain(&webs[0]);
}

#[test]
fn without_the_policy_pods_read_their_sources_and_both_check_and_a_warning_say_so() {
    let ns = crate::staging::namespace_with_pods();
    let (app, bumper) = (ns.configmap("app"), ns.bumper().config(json!({"rules": [pinned_rule(DEPLOYMENT)]})).start());
    let web = deployment(&ns, "web", auto(), pod_using("app"));
    wait_until_pinned(&web);

    app.set("second");

    web.wait_for_pods(&["second"]);
    assert_mentions(&web.wait_for_event("PodNotPinned")["note"].to_string(), &["bumper policy"]);
    assert_mentions(
        &bumper.cli().run("check").expect(1).stdout,
        &["serves no MutatingAdmissionPolicy", "--feature-gates"],
    );
}
