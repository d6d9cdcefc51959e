//! A change that breaks its app does not pass, however it has reached the pods.

use super::{Scene, closed_window, failure, replicas, restart, scale};
use crate::outcomes::{expect_outcome, warning};
use crate::support::cli::{Account, Outcome};
use crate::support::workload::*;
use crate::support::*;

#[test]
fn a_crash_fails_at_its_second_restart_with_the_pod_and_its_exit_code() {
    let chat = receiver::Receiver::start(&[]);
    let Scene { app, web, bumper } = Scene::deployment();
    let bumper = bumper.stop().config(json!({"notify": [{"urlFile": chat.url_file, "format": "cloudevents"}]})).start();

    app.set("crash");

    let waited = bumper.cli().run("wait cm/app --timeout 40s").expect(1);
    let pod = web.wait_for_pod("restart twice", |pod| pod.container()["restartCount"].as_u64() >= Some(2));
    let cause = [&*pod.name, "has crashed", "exit code 3"];
    assert_mentions(&waited.stderr, &cause);
    assert_eq!(waited.both().matches("has crashed").count(), 1, "{waited:?}");
    let logs = format!("kubectl -n {} logs pod/{} -c main --previous", web.ns.name, pod.name);
    assert_mentions(&waited.stderr, &[&logs]);
    assert_mentions(&warning(&web, "RolloutFailed"), &cause);
    assert_mentions(&warning(&app, "RolloutFailed"), &cause);
    assert_mentions(&bumper.cli().run("explain deploy/web").stdout, &[&cause[..], &[&logs]].concat());
    let message = wait_for("the message", || {
        chat.posts().iter().map(receiver::Post::body).find(|body| body["type"] == "dev.bumper.failed")
    });
    assert_mentions(message["data"]["text"].as_str().unwrap(), &cause);
    assert_eq!(message["data"]["dependents"][0]["failure"]["exitCode"], 3);

    let bumper = restart(bumper);
    expect_outcome(&bumper, &web, "failed");
    let found = failure(&bumper);
    assert_eq!(
        [&found["reason"], &found["pod"], &found["exitCode"]],
        [&json!("Crashing"), &json!(pod.name), &json!(3)]
    );
    let result: Value = serde_json::from_str(&bumper.cli().run("wait -o json").expect(1).stdout).unwrap();
    assert_eq!([&result["result"], &result["items"][0]["failure"]["pod"]], ["failed", &*pod.name]);
}

#[test]
fn a_bad_config_that_comes_with_a_new_image_fails_without_a_bump() {
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, json!({}), json!({"quiet": "2s"}));

    app.set("crash");
    set_image(&web, 2);

    assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &["failed", "exit code 3"]);
    assert_mentions(&warning(&web, "RolloutFailed"), &["configmap/app", "exit code 3"]);
    assert_mentions(&warning(&app, "RolloutFailed"), &["deployment/web"]);
    expect_outcome(&restart(bumper), &web, "failed");
    assert_eq!((web.counter(), web.running_values()), (0, vec!["first".into()]));
}

#[test]
fn a_new_image_erases_no_outcome_until_it_runs() {
    let Scene { app, web, bumper } = Scene::deployment();
    app.set("crash");
    web.wait_for_counter(1);

    set_image(&web, 2);
    assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &["exit code 3"]);
    set_image(&web, 3);
    bumper.settle();
    expect_outcome(&bumper, &web, "failed");
}

#[test]
fn an_app_that_was_bumped_at_zero_replicas_fails_when_it_is_scaled_up() {
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, replicas(0), json!({}));
    app.set("crash");
    expect_outcome(&bumper, &web, "unobserved");
    let setup = bumper.stop();

    scale(&web, 1);

    web.wait_for_pod("crash", |pod| pod.container()["restartCount"] != 0);
    let bumper = setup.start();
    assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &["exit code 3"]);
    expect_outcome(&bumper, &web, "failed");
}

#[test]
fn a_stateful_sets_pod_that_crashes_within_min_ready_seconds_fails() {
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, json!({"spec": {"minReadySeconds": 3}}), json!({}));

    app.set("crash=1s");

    assert_mentions(&bumper.cli().run("wait --timeout 40s").expect(1).stderr, &["web-0", "exit code 3"]);
    web.wait_for_event("RolloutFailed");
}

#[test]
fn a_removed_key_fails_at_once_whether_a_variable_or_a_volume_needs_it() {
    let by_variable = pod(json!({"env": [env_keys()["env"][0]]}));
    let mut by_volume = volumes(items(), &[""]);
    by_volume["volumes"][2] = json!({"name": "secret", "emptyDir": {}});
    for pod in [by_variable, by_volume] {
        let ns = Plane::with_pods().namespace();
        ns.configmap("app");
        let Scene { app, bumper, .. } = Scene::around(deployment(&ns, "web", auto(), pod), json!({}));

        app.patch(json!({"data": {"value": null, "other": "a"}}));

        let found = failure(&bumper);
        assert_eq!(found["reason"], "MissingConfig");
        assert_mentions(found["message"].as_str().unwrap(), &["key value", "app"]);
    }
}

#[test]
fn a_wait_names_a_required_source_that_is_missing_and_passes_once_the_pods_run_with_it() {
    let ns = Plane::with_pods().namespace();
    let bumper = ns.bumper().preset("workloads").start();
    let web = deployment(&ns, "web", auto(), pod_using("app"));
    web.wait_for_record();
    assert_mentions(&bumper.cli().run("wait --timeout 2s").expect(1).stderr, &["configmap/app", "does not exist"]);

    ns.create(configmap("app").with(json!({"data": {"value": "start=1s"}})));

    bumper.cli().run("wait").expect(0);
    assert_eq!((web.running_values(), web.counter()), (vec!["start=1s".into()], 0));
}

#[test]
fn a_wait_does_not_end_while_an_old_pod_terminates() {
    let grace = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 3600}}}});
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, grace, json!({"health": {"deadline": "3s"}}));
    web.tell_pods("stop=1h");
    app.set("second");
    let old = web.wait_for_pod("terminate", |pod| pod.terminating);

    let cli = bumper.cli();
    assert_mentions(&cli.run("wait --timeout 4s").expect(1).stderr, &["timed out", &old.name, "terminating"]);
    expect_outcome(&bumper, &web, "rolling");

    let waiter = cli.spawn("wait");
    web.tell_pods("stop=0s");
    Outcome::of(&waiter).expect(0);
    // A kubelet reports that the containers have exited, and only then removes the pod.
    assert_eq!(web.pods().iter().filter(|pod| pod.object["status"]["phase"] == "Running").count(), 1);
}

#[test]
fn a_team_that_cannot_compare_a_secret_is_not_told_that_a_held_rotation_has_arrived() {
    let ns = Plane::with_pods().namespace();
    let (_app, password) = (ns.configmap("app"), ns.create(secret("app")));
    let web = deployment(&ns, "web", auto().with(json!({"bumper.dev/quiet": "0s"})), pod(env_from("app")));
    web.wait_for_pods(&["first"]);
    let _bumper = setup(&ns, &["bumper"]).rule(json!({"window": closed_window()})).start();
    let cli = ns.cli().without_config().as_user(&Account::with_role(&ns, "edit"));

    password.touch();
    let passed = cli.run("wait").expect(0);
    assert!(!passed.both().to_lowercase().contains("you may not"), "{passed:?}");

    password.edit();
    let result: Value = serde_json::from_str(&cli.run("wait --timeout 7s -o json").expect(1).stdout).unwrap();
    assert_eq!(result["result"], "unknown");
    assert_mentions(&result["items"][0].to_string(), &["secret/app"]);
    assert_eq!(web.running_values(), ["first"]);
}
