//! The commands under a rule with `rollout`, and the ConfigRollout's CRD. The workloads' status is written by hand.

use super::fixes::paste_fix;
use super::wait::{expect_step, finish, healthy, stall};
use crate::support::cli::{Account, Outcome};
use crate::support::*;

/// Three Deployments on the ConfigMap `app`, and a bumper that gives a change to one of them first.
fn world(plane: &Plane) -> (Object, [Object; 3], Bumper) {
    let ns = plane.namespace();
    let app = ns.configmap("app");
    let deployments = ["a", "b", "c"].map(|name| healthy(&ns, name, "app"));
    let rule = json!({"rollout": {"steps": [1, 2], "soak": "0s"}});
    let bumper = ns.bumper().preset("workloads").rule(rule).start();
    (app, deployments, bumper)
}

fn config_rollout(ns: &Namespace) -> Object {
    ns.object(CONFIG_ROLLOUT, &wait_for("a ConfigRollout", || ns.names(CONFIG_ROLLOUT).pop()))
}

/// Edits the source, and lets the first dependent fail with that.
fn halt(app: &Object, first: &Object) -> Object {
    let count = first.counter();
    app.edit();
    first.wait_for_counter(count + 1);
    stall(first);
    let rollout = config_rollout(&app.ns);
    rollout.wait_until("the halt", |it| it["status"]["phase"] == "Halted");
    rollout
}

#[test]
fn the_crd_stores_a_halt_as_it_was_sent_and_keeps_the_source_fixed() {
    let (app, [first, ..], bumper) = world(&copying::plane());
    let rollout = halt(&app, &first);

    let writes = bumper.proxy.requests(Filter::new("patch", "configrollouts"));
    assert!(writes.len() <= 3, "a status that comes back changed is written again: {:?}", outline(&writes));
    let status = &rollout.get()["status"];
    assert_eq!(status["failedDependents"], json!(["Deployment/a"]));
    assert_eq!(status["sourceVersion"], app.version());

    let path = format!("{}/{}", CONFIG_ROLLOUT.path(&app.ns.name), rollout.name);
    let reply = app.ns.plane.admin.try_send(hyper::Method::PATCH, &path, Some(&json!({"spec": {"rule": "other"}})));
    assert_mentions(&reply.unwrap_err(), &["rule and source cannot be changed"]);
}

#[test]
fn a_halt_is_shown_and_fails_the_wait_until_a_team_resumes_it() {
    let (app, [first, second, third], bumper) = world(&copying::plane());
    let (cli, ns) = (bumper.cli(), &app.ns);
    let step_1 = |name: &str| format!("step 1: deployment/{name}\n");
    assert_mentions(&cli.run("explain cm/app").expect(0).stdout, &[&step_1("a"), "step 2: 2 of 3", "step 3: 3 of 3"]);
    assert_mentions(&cli.run("resume cm/app").expect(1).stderr, &["nothing to resume", "has no ConfigRollout"]);
    let rollout = halt(&app, &first);

    let held = &cli.json("status")["items"][1]["held"];
    assert_mentions(held.as_str().unwrap(), &["is halted", "1 failed: deployment/a"]);
    assert_mentions(
        &cli.run("status").expect(0).both(),
        &["ROLLOUT\n", "Held for deployment/b, deployment/c: ", "is halted"],
    );
    assert_mentions(&cli.run("explain deploy/b").expect(0).stdout, &["is halted", "hint: correct or revert"]);
    assert_mentions(&cli.run("explain cm/app").expect(0).stdout, &[": halted (", &step_1("a")]);
    assert_mentions(&cli.run("wait deploy/b").expect(1).stderr, &["halted (", "deployment/a"]);
    let command = format!("bumper resume configmap/app -n {}", ns.name);
    assert_mentions(&rollout.get()["status"]["conditions"].to_string(), &[&command]);
    app.wait_for_event("Halted");

    // The chart adds ConfigRollouts to the built-in roles.
    let user = Account::with_role(ns, "view");
    user.allow(&["configrollouts"], &["get", "list", "watch"]);
    let team = ns.cli().without_config().as_user(&user);
    assert_mentions(&team.run("wait deploy/b").expect(1).stderr, &["halted (", "deployment/a"]);
    assert_mentions(&team.run("explain deploy/b").expect(0).stdout, &[": held (", "is halted", "bumper resume"]);
    assert_mentions(&team.run("explain cm/app").expect(0).stdout, &[": halted ("]);
    assert_mentions(&team.run("resume cm/app").expect(1).stderr, &["you may not patch the ConfigRollout"]);
    user.allow(&["configrollouts"], &["patch"]);
    assert_mentions(&team.run("resume cm/app --rule other").expect(1).stderr, &["under the rule other"]);
    assert_mentions(&team.run(&format!("resume configrollout/{}", rollout.name)).expect(0).stdout, &["Resumed"]);

    bumper.expect_counters(&[(&second, 1), (&third, 0)]);
    assert_mentions(&team.run("resume cm/app").expect(1).stderr, &["is not halted"]);
    assert_mentions(&cli.run("explain deploy/c").expect(0).stdout, &["waits for its step", "step 2 of 3"]);
    assert_mentions(&cli.run("wait cm/app").expect(1).stderr, &["deployment/a: failed"]);
    let explained = cli.run("explain cm/app").expect(0).stdout;
    assert!(!explained.contains("has halted"), "the Warning about a halt that has ended is still shown: {explained}");
}

#[test]
fn right_after_a_fix_the_halt_does_not_count_and_all_applies_to_the_fix() {
    let (app, deployments, bumper) = world(&copying::plane());
    let rollout = halt(&app, &deployments[0]);
    let (cli, setup) = (bumper.cli(), bumper.stop());
    app.edit();

    let waiter = cli.spawn("wait cm/app");
    expect_step(&waiter, "deployment/b: held");
    assert_mentions(&cli.run("explain deploy/b").expect(0).stdout, &["has yet to begin"]);
    let team = app.ns.cli().without_config();
    assert_mentions(&team.run("resume cm/app --all --timeout 1s").expect(1).stderr, &["the latest edit"]);
    assert_eq!(rollout.get()["spec"].get("resume"), None);

    let resumer = team.spawn("resume cm/app --all --timeout 1m");
    let _bumper = setup.start();
    assert_mentions(&Outcome::of(&resumer).expect(0).stdout, &["skips the steps"]);
    for (deployment, count) in deployments.iter().zip([2, 1, 1]) {
        deployment.wait_for_counter(count);
    }
    deployments.iter().for_each(finish);
    Outcome::of(&waiter).expect(0);
}

#[test]
fn a_missing_crd_fails_the_check_and_forget_deletes_the_config_rollouts() {
    let plane = Plane::borrow();
    let (app, [first, ..], bumper) = world(&plane);
    let cli = bumper.cli();
    app.edit();
    assert_mentions(&cli.run("check").expect(1).stdout, &["ConfigRollout: failed", "bumper crds"]);
    assert_mentions(&cli.run("explain deploy/a").expect(0).stdout, &["CRD is not installed", "fix: bumper crds"]);
    assert_mentions(&cli.run("wait --timeout 2s").expect(1).stderr, &["timed out", "deployment/a: held"]);

    paste_fix(&cli, "check");
    first.wait_for_counter(1);
    assert_mentions(&cli.run("check").expect(0).stdout, &["ConfigRollout: ok"]);
    bumper.stop();
    assert_mentions(&cli.run("forget --yes").expect(0).stdout, &["configrollout/configmap-app-"]);
    assert_eq!(app.ns.names(CONFIG_ROLLOUT), [""; 0]);
}

#[test]
fn a_window_and_a_paused_source_are_explained() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), healthy(&ns, "web", "app"));
    let opens = k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_hours(3);
    let window = opens.strftime("%H:00-%H:30 UTC").to_string();
    let bumper = ns.bumper().preset("workloads").rule(json!({"window": window})).start();
    let (cli, opening) = (bumper.cli(), opens.strftime("next opens at %FT%H:00:00Z").to_string());
    app.edit();
    for command in ["status", "explain deploy/web", "check"] {
        assert_mentions(&cli.run(command).expect(0).both(), &[&opening]);
    }

    app.annotate("bumper.dev/pause", "true");
    let fix = format!("fix: kubectl -n {} annotate configmap/app bumper.dev/pause-", ns.name);
    for command in ["explain deploy/web", "explain cm/app"] {
        assert_mentions(&cli.run(command).expect(0).stdout, &[": held", &fix]);
    }

    web.annotate("bumper.dev/window", "at night");
    assert_mentions(&cli.run("explain deploy/web").expect(0).stdout, &["cannot be read", "--overwrite"]);
    assert_mentions(&cli.run("check").expect(0).stdout, &["window annotations: warning", "/web"]);
}

#[test]
fn a_copy_is_counted_in_its_origins_steps_and_points_to_the_origin() {
    let plane = copying::plane();
    let [from, to] = ["platform", "team"].map(|name| plane.namespace_named(name));
    from.configmap("app");
    let bumper = copying::setup_with_rules(&plane.namespace(), json!([{"preset": "workloads", "rollout": {}}])).start();
    plane.mirror("app", copying::spec(CONFIGMAP, &from, &to)).wait_for_copies(1);
    for deployment in [healthy(&to, "a", "app"), healthy(&from, "b", "app")] {
        deployment.wait_for_record();
    }

    let cli = bumper.cli();
    assert_mentions(
        &cli.run("explain cm/app -n platform").expect(0).stdout,
        &["step 1: deployment/team/a\n", "2 of 2"],
    );
    assert_mentions(
        &cli.run("explain cm/app -n team").expect(0).stdout,
        &["`bumper explain -n platform configmap/app`"],
    );
    assert_mentions(&cli.run("resume cm/app -n team").expect(1).stderr, &["`bumper resume -n platform configmap/app`"]);
}
