//! A bump that fails is rolled back, and nothing else gets its change.

use super::*;
use crate::support::receiver::Receiver;

fn template(web: &Object) -> Value {
    web.get()["spec"]["template"].take()
}

#[test]
fn a_bad_edit_reaches_one_pod_whatever_else_happens_and_its_revert_restarts_nothing() {
    let chat = Receiver::start(&[]);
    let notify =
        json!({"notify": [{"urlFile": chat.url_file, "format": "cloudevents", "events": ["failed", "rolledBack"]}]});
    let scene = Scene::of(DEPLOYMENT, 4, json!({"replicas": 2}), notify);
    let Scene { app, webs, bumper } = &scene;
    let (serving, before) = (scene.pods()[..2].to_vec(), template(&webs[0]));

    app.set("crash");
    webs[0].wait_for_counter(1);
    drain(&webs[1]);
    webs[2].patch(json!({"spec": {"replicas": 3}}));
    webs[3].tell_pod(&webs[3].pods()[0], "crash");
    webs[3].wait_for_pod("restart", |pod| pod.container()["restartCount"] == 1);

    wait_for_rollout(app, json!({"phase": "Halted", "failedDependents": ["Deployment/web-0"], "rolledBack": 1}));
    webs.iter().for_each(wait_until_pinned);
    assert_eq!((template(&webs[0]), &scene.pods()[..2]), (before, &serving[..]));
    assert_eq!(pods_that_had("crash", webs), 1);
    assert_mentions(&webs[0].wait_for_event("RolledBack")["note"].to_string(), &["configmap/app", "exit code 3"]);
    let message = chat.wait_for_accepted(1)[0]["data"]["text"].to_string();
    assert_mentions(&message, &["key value changed by", "was rolled back in Deployment", "exit code 3"]);
    assert_eq!(bumper.metric("bumper_rollbacks_total"), 1);

    let cli = bumper.cli();
    let row = cli.json("status deploy/web-0")["items"][0].take();
    assert_eq!([&row["state"], &row["rollout"], &row["failure"]["reason"]], ["held", "rolled back", "Crashing"]);
    assert_mentions(&cli.run("wait deploy/web-0").expect(1).stderr, &["web-0: rolled back", "history --diff"]);
    assert_mentions(
        &cli.run("explain deploy/web-0").expect(0).stdout,
        &["this change was rolled back", "pinned to app-"],
    );

    let revision = webs[0].pods()[0].object["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].clone();
    assert_mentions(
        &cli.run(&format!("explain cm/{}", revision.as_str().unwrap())).stdout,
        &["a revision of configmap/app"],
    );

    let pods = scene.pods();
    app.set("first");
    wait_for_rollout(app, json!({"phase": "Complete"}));
    cli.run("wait configmap/app").expect(0);
    bumper.settle();
    assert_eq!(scene.pods(), pods);
    assert_eq!(chat.posts().len(), 1, "the message about the rollback stands for the one about the failure");
}

#[test]
fn pods_start_while_bumper_is_down_and_it_finishes_the_rollback_on_its_return() {
    let Scene { app, webs, bumper } = Scene::new(2);
    webs[0].annotate("bumper.dev/restarts", "3");
    app.set("crash");
    webs[0].wait_for_counter(1);
    let setup = bumper.kill();

    drain(&webs[1]);
    webs[0].wait_for_pod("keep crashing", |pod| pod.container()["restartCount"].as_u64() >= Some(3));
    let _bumper = setup.start();

    wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 1}));
    webs[0].wait_for_pods(&["first"]);
    assert_eq!(pods_that_had("crash", &webs), 1);
}

#[test]
fn a_good_edit_costs_one_revision_and_one_write_for_each_bump() {
    let Scene { app, webs, bumper } = Scene::new(3);
    let (starts, versions) = (webs.iter().map(|web| web.starts().len()).collect::<Vec<_>>(), app.ns.revisions());

    app.set("second");
    let edited = app.version();

    wait_for_rollout(&app, json!({"phase": "Complete", "verified": 3}));
    for (web, before) in webs.iter().zip(starts) {
        web.wait_for_pods(&["second"]);
        assert_eq!((web.counter(), web.starts().len()), (1, before + 1));
        let patches = bumper.proxy.requests(web.requests("patch"));
        assert_eq!(
            patches
                .iter()
                .filter(|patch| patch.body.to_string().contains("template\":{"))
                .filter(|it| it.status == Some(200))
                .count(),
            1
        );
    }
    assert_eq!(bumper.proxy.requests(Filter::new("create", "configmaps")).len(), 1);
    assert_eq!((app.ns.revisions().len(), app.version()), (versions.len() + 1, edited));
}

#[test]
fn a_revert_that_comes_before_the_failure_restarts_no_healthy_pod() {
    let scene = Scene::new(2);
    let (pods, before) = (scene.pods(), template(&scene.webs[0]));
    scene.app.set("bad");
    scene.webs[0].wait_for_unready_pod();

    scene.app.set("first");

    scene.bumper.cli().run("wait configmap/app").expect(0);
    assert_eq!((scene.pods(), template(&scene.webs[0])), (pods, before));
    scene.app.set("second");
    wait_for_all_pods(&scene.webs, &["second"]);
}

#[test]
fn a_crash_during_the_soak_is_rolled_back_too() {
    let rule = pinned_rule(DEPLOYMENT).with(json!({"rollout": {"soak": "1h"}}));
    let Scene { app, webs, bumper: _bumper } = Scene::of(DEPLOYMENT, 2, json!({}), json!({"rules": [rule]}));

    app.set("crash=2s");

    wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 1}));
    webs[0].wait_for_pods(&["first"]);
    assert_eq!(pods_that_had("crash=2s", &webs), 1);
}

#[test]
fn a_stateful_set_loses_only_the_pod_that_has_failed() {
    let scene = Scene::of(STATEFUL_SET, 1, json!({"replicas": 2}), json!({}));
    let first = scene.webs[0].pods().remove(0).object["metadata"]["uid"].take();

    scene.fail_and_roll_back();

    assert_eq!(scene.webs[0].pods()[0].object["metadata"]["uid"], first);
    assert_eq!(scene.webs[0].running_values(), ["first"; 2]);
    assert_eq!(outline(&scene.bumper.proxy.requests(Filter::new("delete", "pods"))).len(), 1);
}

#[test]
fn a_daemon_set_is_rolled_back_without_any_deletion() {
    let scene = Scene::of(DAEMON_SET, 1, json!({}), json!({}));
    scene.fail_and_roll_back();
    assert_eq!(pods_that_had("crash", &scene.webs), 1);
}

#[test]
fn members_that_passed_keep_the_change_and_after_a_resume_the_one_that_failed_waits_for_the_next() {
    let Scene { app, webs, bumper } = Scene::new(3);
    webs[1].patch(json!({"metadata": {"annotations": {"bumper.dev/deadline": "2s"}}}));
    app.set("bad");
    webs[0].wait_for_unready_pod();
    webs[0].set_pods_ready(true);
    wait_for_rollout(&app, json!({"phase": "Halted", "failedDependents": ["Deployment/web-1"], "rolledBack": 1}));
    webs[0].wait_for_pods(&["bad"]);

    bumper.cli().run("resume configmap/app").expect(0);
    webs[2].wait_for_unready_pod();
    webs[2].set_pods_ready(true);
    wait_for_rollout(&app, json!({"phase": "Complete", "rolledBack": 1, "verified": 2}));
    webs[1].wait_for_pods(&["first"]);
    bumper.cli().run("wait configmap/app").expect(1);

    webs[1].annotate("bumper.dev/deadline", Value::Null);
    app.set("third");
    wait_for_all_pods(&webs, &["third"]);
}

#[test]
fn other_changes_go_out_while_one_source_is_halted_or_paused() {
    let scene = Scene::of(DEPLOYMENT, 2, using_both(), json!({}));
    let (Scene { app, webs, .. }, other) = (&scene, scene.app.ns.object(CONFIGMAP, "other"));
    scene.fail_and_roll_back();

    other.set("second");
    wait_for_rollout(&other, json!({"phase": "Complete", "verified": 2}));
    wait_for_all_pods(webs, &["first,second"]);
    wait_for_rollout(app, json!({"phase": "Halted", "rolledBack": 1, "waiting": 1}));
    assert_mentions(
        &scene.bumper.cli().run("wait configmap/other").expect(1).stderr,
        &["/app (rule workloads): halted"],
    );

    other.annotate("bumper.dev/pause", "true");
    other.set("paused");
    app.set("mended");
    wait_for_all_pods(webs, &["mended,second"]);
    other.annotate("bumper.dev/pause", Value::Null);
    wait_for_all_pods(webs, &["mended,paused"]);
    assert_eq!(pods_that_had("crash", webs), 1);
}

#[test]
fn a_good_change_that_was_rolled_back_with_a_bad_one_goes_on_once_that_is_reverted() {
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 2, using_both(), json!({}));
    let (other, setup) = (app.ns.object(CONFIGMAP, "other"), bumper.stop());
    other.set("second");
    app.set("crash");
    let _bumper = setup.start();
    wait_for_rollout(&other, json!({"phase": "Halted", "rolledBack": 1}));

    app.set("first");

    wait_for_rollout(&other, json!({"phase": "Complete", "verified": 2}));
    wait_for_all_pods(&webs, &["first,second"]);
}

#[test]
fn a_source_that_is_copied_to_several_namespaces_harms_one_pod_in_all() {
    let [origin, a, b] = [(); 3].map(|()| plane().namespace());
    let app = origin.configmap("app");
    let everything = copying::spec(CONFIGMAP, &origin, &a).with(json!({"to": {"namespaces": [a.name, b.name]}}));
    let mirror = plane().mirror(&origin.name, everything);
    let config = json!({"namespaces": [origin.name, a.name, b.name], "copies": {"mirrors": ["ConfigMap"]}});
    let bumper = origin.bumper().config(config).config(json!({"rules": [pinned_rule(DEPLOYMENT)]})).start();
    for ns in [&a, &b] {
        ns.object(CONFIGMAP, "app").wait_for_value("first");
    }
    let webs = [&a, &b, &origin].map(|ns| deployment(ns, "web", auto(), pod_using("app")));
    webs.iter().for_each(wait_until_pinned);
    webs[2].annotate("bumper.dev/order", "1");

    app.set("crash");
    wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 1}));
    webs.iter().for_each(drain);

    assert_eq!(pods_that_had("crash", &webs), 1);
    assert_eq!(b.names(CONFIGMAP).iter().filter(|name| name.starts_with("app-")).count(), 1, "no revision is copied");
    let history = bumper.cli().run(&format!("history configmap/app --diff -n {}", b.name)).expect(0).stdout;
    assert_mentions(&history, &["It failed in another namespace, a pod has crashed, with exit code 3.", "+crash"]);
    mirror.delete();
    mirror.wait_until_gone();
}

#[test]
fn a_secret_that_changes_before_the_failure_does_not_cancel_the_rollback() {
    let sources = json!([{"configMapRef": {"name": "app"}}, {"secretRef": {"name": "db", "optional": true}}]);
    let spec = json!({"template": {"spec": pod(json!({"envFrom": sources}))}});
    let scene = Scene::of(DEPLOYMENT, 2, spec, json!({"secrets": true}));
    let Scene { app, webs, .. } = &scene;
    let pods = scene.pods();
    app.set("crash backoff=3s");
    webs[0].wait_for_counter(1);

    app.ns.create(secret("db"));

    webs[0].wait_for_event("RolledBack");
    wait_until_pinned(&webs[0]);
    assert_eq!(scene.pods(), pods);
    app.set("first");
    scene.bumper.cli().run("wait").expect(0);
    assert!(webs.iter().flat_map(Object::pods).all(|pod| pod.read.contains_key("secret/db/value")));
}

#[test]
fn a_stateful_set_gets_a_fix_that_comes_before_the_failure() {
    let Scene { app, webs, bumper: _bumper } = Scene::of(STATEFUL_SET, 1, json!({"replicas": 2}), json!({}));
    app.set("bad");
    webs[0].wait_for_unready_pod();

    app.set("mended");

    webs[0].wait_for_pods(&["mended"; 2]);
}

#[test]
fn the_creation_of_an_optional_source_reaches_one_pod_too() {
    let sources = json!([{"configMapRef": {"name": "app"}}, {"configMapRef": {"name": "extra", "optional": true}}]);
    let Scene { app, webs, bumper: _bumper } =
        Scene::of(DEPLOYMENT, 2, json!({"template": {"spec": pod(json!({"envFrom": sources}))}}), json!({}));

    let extra = app.ns.create(configmap("extra").with(json!({"data": {"value": "crash"}})));

    wait_for_rollout(&extra, json!({"phase": "Halted", "rolledBack": 1}));
    webs.iter().for_each(drain);
    assert_eq!(pods_that_had("crash", &webs), 1);
}

#[test]
fn an_undo_after_a_rollback_does_not_land_on_what_has_failed() {
    let scene = Scene::new(1);
    scene.app.set("second");
    wait_for_rollout(&scene.app, json!({"phase": "Complete"}));
    scene.fail_and_roll_back();
    wait_until("the ReplicaSet that has failed to go", || {
        scene.app.ns.names(REPLICA_SET).iter().filter(|it| it.starts_with("web-")).count() == 2
    });

    scene.app.ns.kubectl(&["rollout", "undo", "deployment/web-0"]);

    scene.webs[0].wait_for_pods(&["first"]);
}

#[test]
fn neither_a_restart_nor_another_bump_passes_an_undone_change_off_as_delivered() {
    let scene = Scene::of(DEPLOYMENT, 2, using_both(), json!({}));
    let (Scene { app, webs, bumper }, other) = (&scene, scene.app.ns.object(CONFIGMAP, "other"));
    let rollout = |verb| app.ns.kubectl(&["rollout", verb, "deployment/web-0"]);
    app.set("crash backoff=600s");
    wait_until("bumper to see the crash", || bumper.cli().run("explain deploy/web-0").stdout.contains("exit code 3"));
    bumper.settle();
    rollout("undo");
    wait_for_rollout(app, json!({"phase": "Halted", "failed": 1}));

    // An undo takes the record back too, until bumper has restored it.
    let explained = wait_for("the undo to show", || {
        Some(bumper.cli().run("explain deploy/web-0").stdout).filter(|it| it.contains("this change was undone"))
    });
    assert!(!explained.contains("fix: kubectl"), "{explained}");
    rollout("restart");
    wait_until_pinned(&webs[0]);
    other.set("second");
    wait_for_rollout(&other, json!({"phase": "Complete"}));

    wait_for_rollout(app, json!({"phase": "Halted", "waiting": 2}));
    assert_mentions(&bumper.cli().run("history configmap/app").stdout, &["exit code 3"]);
    app.set("first");
    bumper.cli().run("wait").expect(0);
    wait_for_all_pods(webs, &["first,second"]);
    assert_eq!((pods_that_had("crash backoff=600s", webs), webs[0].counter()), (1, 2));
}

#[test]
fn a_copy_that_still_holds_what_has_failed_gives_it_to_no_release_and_the_commands_say_what_it_waits_for() {
    let [origin, team] = [(); 2].map(|()| plane().namespace());
    let app = origin.configmap("app");
    let mirror = plane().mirror(&origin.name, copying::spec(CONFIGMAP, &origin, &team));
    let config = json!({"namespaces": [origin.name, team.name], "copies": {"mirrors": ["ConfigMap"]}});
    let bumper = origin.bumper().config(config).config(json!({"rules": [pinned_rule(DEPLOYMENT)]})).start();
    let run = |command: &str| bumper.cli().run(&format!("{command} -n {}", team.name)).both();
    team.object(CONFIGMAP, "app").wait_for_value("first");
    let webs = ["web-0", "web-1"].map(|name| deployment(&team, name, auto(), pod_using("app")));
    webs.iter().for_each(wait_until_pinned);
    let suspend = |is_suspended: bool| {
        mirror.patch(json!({"spec": {"suspend": is_suspended}}));
        mirror.wait_until("be seen", |it| it["status"]["observedGeneration"] == it["metadata"]["generation"]);
    };

    suspend(true);
    app.set("crash");
    assert_mentions(&run("explain deploy/web-0"), &["but a copy that it uses is behind", "its Mirror is suspended"]);
    assert_mentions(&run("status"), &["its Mirror is suspended"]);
    suspend(false);
    wait_for_rollout(&app, json!({"phase": "Halted", "rolledBack": 1}));

    suspend(true);
    app.set("first");
    wait_for_rollout(&app, json!({"phase": "Progressing"}));
    set_image(&webs[1], 2);
    bumper.settle();
    wait_until_pinned(&webs[1]);
    let explained = run("explain deploy/web-1");
    assert!(explained.contains("its Mirror is suspended") && !explained.contains("resume --all"), "{explained}");

    suspend(false);
    wait_for_rollout(&app, json!({"phase": "Complete"}));
    assert_eq!(pods_that_had("crash", &webs), 1);
    mirror.delete();
    mirror.wait_until_gone();
}

#[test]
fn a_change_that_skips_the_steps_is_complete_only_with_its_last_rollback() {
    let scene = Scene::new(2);
    scene.fail_and_roll_back();

    scene.bumper.cli().run("resume --all configmap/app").expect(0);

    wait_for_rollout(&scene.app, json!({"phase": "Complete", "failed": 2, "rolledBack": 2}));
}

#[test]
fn an_undo_of_two_bumps_shows_both_changes_as_undone() {
    let scene = Scene::of(DEPLOYMENT, 1, using_both(), json!({}));
    let (Scene { app, webs, bumper }, other) = (&scene, scene.app.ns.object(CONFIGMAP, "other"));
    let revision = webs[0].get()["metadata"]["annotations"]["deployment.kubernetes.io/revision"].take();
    for source in [app, &other] {
        source.set("second");
        wait_for_rollout(source, json!({"phase": "Complete"}));
    }

    app.ns.kubectl(&["rollout", "undo", "deployment/web-0", "--to-revision", revision.as_str().unwrap()]);

    let explained = wait_for("the undo to show", || {
        Some(bumper.cli().run("explain deploy/web-0").stdout).filter(|it| it.contains("this change was undone"))
    });
    assert_eq!(explained.matches("this change was undone").count(), 2, "{explained}");
}

#[test]
fn a_bump_during_a_later_halt_does_not_pass_an_undone_change_off_as_delivered() {
    let scene = Scene::of(DEPLOYMENT, 2, using_both(), json!({}));
    let (Scene { app, webs, .. }, other) = (&scene, scene.app.ns.object(CONFIGMAP, "other"));
    app.set("second");
    wait_for_rollout(app, json!({"phase": "Complete"}));
    webs[1].annotate("bumper.dev/order", "1");
    scene.fail_and_roll_back();
    app.ns.kubectl(&["rollout", "undo", "deployment/web-1"]);
    webs[1].wait_for_event("BumpUndone");
    other.set("third");
    webs[1].wait_for_pods(&["first,third"]);

    app.set("second");

    webs[1].wait_for_pods(&["second,third"]);
}
