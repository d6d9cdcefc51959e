//! Deploy tools and pins leave each other alone, and a release takes the newest content with it.

use super::*;

/// Applies the ConfigMap `app` and the workload `web`, in that order.
fn apply(ns: &Namespace, kind: Kind, flags: &[&str], value: &str, image: &str) {
    let source = configmap("app").with(json!({"data": {"value": value}}));
    let spec = pod(json!({"image": format!("example.com/{image}"), "envFrom": [{"configMapRef": {"name": "app"}}]}));
    let file = scratch_dir().join("list.json");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [source, manifest(kind, "web", auto(), spec)]});
    std::fs::write(&file, list.to_string()).unwrap();
    ns.kubectl(&[&["apply", "-f", file.to_str().unwrap()], flags].concat());
}

/// Waits until the workload keeps this many pod templates, its present one among them.
fn wait_for_templates(web: &Object, count: usize) {
    let keeper =
        if web.kind == DEPLOYMENT { REPLICA_SET } else { Kind { plural: "controllerrevisions", ..REPLICA_SET } };
    wait_until("the short-lived template to go", || {
        web.ns.names(keeper).iter().filter(|it| it.starts_with("web-")).count() == count
    });
}

fn deploys_again_and_undoes(kind: Kind, flags: &[&str]) {
    let ns = plane().namespace();
    // The ConfigMap is applied before the workload, and no bump must come between the two.
    let rule = pinned_rule(kind).with(json!({"quiet": "3s"}));
    let (bumper, web) = (ns.bumper().config(json!({"rules": [rule]})).start(), ns.object(kind, "web"));
    apply(&ns, kind, flags, "first", "one");
    wait_until_pinned(&web);
    wait_for_templates(&web, 1);

    let (template, starts) = (web.get()["spec"]["template"].take(), web.starts());
    apply(&ns, kind, flags, "first", "one");
    bumper.settle();
    assert_eq!((web.get()["spec"]["template"].take(), web.starts()), (template.clone(), starts));

    apply(&ns, kind, flags, "second", "two");
    web.wait_for_pin("app", "second");
    bumper.cli().run("wait").expect(0);
    assert_eq!(web.pods()[0].object["spec"]["containers"][0]["image"], "example.com/two");
    assert_eq!(web.running_values()[0], "second");
    wait_for_templates(&web, 2);

    ns.kubectl(&["rollout", "undo", &format!("{}/web", kind.plural)]);
    wait_until_pinned(&web);
    bumper.settle();
    assert_eq!((web.get()["spec"]["template"].take(), &*web.running_values()[0]), (template, "first"));
    assert_mentions(&bumper.cli().run("wait").expect(1).stderr, &["undone"]);
}

#[test]
fn client_side_apply_sees_no_drift_and_an_undo_brings_back_both_the_image_and_the_content() {
    deploys_again_and_undoes(DEPLOYMENT, &[]);
}

#[test]
fn so_does_forced_server_side_apply() {
    deploys_again_and_undoes(DEPLOYMENT, &["--server-side", "--force-conflicts"]);
}

#[test]
fn so_does_server_side_apply_of_a_daemon_set_without_force() {
    deploys_again_and_undoes(DAEMON_SET, &["--server-side"]);
}

#[test]
fn a_release_during_a_halt_keeps_its_pins() {
    let scene = Scene::new(2);
    scene.fail_and_roll_back();

    for web in &scene.webs {
        set_image(web, 2);
        web.wait_for_pod("have the new image", |pod| {
            pod.object["spec"]["containers"][0]["image"] == "example.com/app:2"
        });
        wait_until_pinned(web);
    }

    scene.bumper.settle();
    assert_eq!(pods_that_had("crash", &scene.webs), 1);
    wait_for_rollout(&scene.app, json!({"phase": "Halted"}));
}

#[test]
fn a_release_that_fails_with_the_newest_content_halts_that_and_is_not_rolled_back() {
    let Scene { app, webs, bumper } =
        Scene::of(DEPLOYMENT, 2, json!({}), json!({"rules": [pinned_rule(DEPLOYMENT).with(json!({"quiet": "1h"}))]}));

    app.set("crash");
    set_image(&webs[1], 2);

    wait_for_rollout(&app, json!({"phase": "Halted", "failedDependents": ["Deployment/web-1"], "rolledBack": 0}));
    bumper.settle();
    webs[1].wait_for_pin("app", "crash");
    webs[0].wait_for_pin("app", "first");
}

#[test]
fn a_fix_that_fails_too_is_not_rolled_back_to_the_release_that_had_failed() {
    let Scene { app, webs, bumper } =
        Scene::of(DEPLOYMENT, 1, json!({}), json!({"rules": [pinned_rule(DEPLOYMENT).with(json!({"quiet": "1h"}))]}));
    app.set("crash");
    set_image(&webs[0], 2);
    wait_for_rollout(&app, json!({"phase": "Halted", "failed": 1}));
    bumper.settle();
    drop(bumper);
    let bumper = app.ns.bumper().config(json!({"rules": [pinned_rule(DEPLOYMENT)]})).start();
    bumper.settle();

    app.set("crash again");

    wait_until("a pod with the fix", || pods_that_had("crash again", &webs) > 0);
    bumper.cli().run("wait configmap/app").expect(1);
    bumper.settle();
    wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 0}));
    webs[0].wait_for_pin("app", "crash again");
}

#[test]
fn a_release_gets_a_key_that_was_added_long_before_it_began_to_use_that() {
    let variable = |key: &str| json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": "app", "key": key}}});
    let using = |keys: &[&str]| json!({"template": {"spec": pod(json!({"env": keys.iter().copied().map(variable).collect::<Value>()}))}});
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 1, using(&["value"]), json!({}));
    let starts = webs[0].starts();
    app.set_key("added", "new");
    bumper.settle();
    assert_eq!(webs[0].starts(), starts);

    webs[0].patch(json!({"spec": using(&["value", "added"])}));

    webs[0].wait_for_pods(&["new,first"]);
}

#[test]
fn pins_that_a_replace_drops_during_a_halt_are_put_back() {
    let scene = Scene::new(2);
    scene.fail_and_roll_back();
    let (web, pods) = (&scene.webs[1], scene.pods());

    let path = format!("{}/{}", DEPLOYMENT.path(&web.ns.name), web.name);
    plane().admin.send(Method::PUT, &path, Some(&manifest(DEPLOYMENT, &web.name, auto(), pod_using("app"))));

    web.wait_for_pin("app", "first");
    wait_until_pinned(web);
    assert_eq!(scene.pods(), pods);
}
