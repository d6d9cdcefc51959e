//! The commands for a team that has only the built-in role `view` or `edit`, in its own namespace.

use super::explain::{expect, find};
use super::wait::{finish, healthy, stall};
use crate::support::cli::{Account, states};
use crate::support::workload::{auto, deployment, env_from, pod, pod_using, secret};
use crate::support::*;

/// Creates a Pod of the Deployment, and the ReplicaSet between the two.
fn create_pod_of(deployment: &Object, name: &str) {
    let (ns, mut owner) = (&deployment.ns, deployment.get());
    let spec = json!({"selector": owner["spec"]["selector"], "template": owner["spec"]["template"]});
    for (api, plural, spec) in [("apis/apps/v1", "replicasets", spec), ("api/v1", "pods", pod_using("app"))] {
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
            "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
        });
        if plural == "pods" {
            // No controller makes the ServiceAccount that admission asks a Pod for.
            let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", ns.name);
            ns.plane.admin.post(&accounts, &json!({"metadata": {"name": "default"}}));
        }
        let object = json!({"metadata": {"name": name, "ownerReferences": [reference]}, "spec": spec});
        owner = ns.plane.admin.post(&format!("/{api}/namespaces/{}/{plural}", ns.name), &object);
    }
}

#[test]
fn without_the_config_each_command_answers_from_the_records_or_names_the_missing_right() {
    let ns = Namespace::new();
    let (app, password) = (ns.configmap("app"), ns.create(secret("app")));
    let (web, worker) = (deployment(&ns, "web", auto(), pod(env_from("app"))), healthy(&ns, "worker", "app"));
    deployment(&ns, "plain", json!({}), pod_using("app"));
    let model = ns.model("model", &["app"]);
    worker.label("role", "batch");
    create_pod_of(&web, "web-1");
    let rules = json!([{"preset": "workloads", "name": "apps", "quiet": "0s"}, rule()]);
    let bumper = ns.bumper().config(json!({"secrets": true, "rules": rules})).start();
    app.edit();
    bumper.expect_counters(&[(&web, 1), (&worker, 1), (&model, 1)]);
    finish(&web);
    stall(&worker);
    web.wait_for_event("Bumped");
    worker.wait_for_event("RolloutFailed");
    bumper.stop();
    let users = ["view", "edit"].map(|role| Account::with_role(&ns, role));
    let [viewer, editor] = users.each_ref().map(|user| ns.cli().without_config().as_user(user));

    let status = editor.json("status");
    assert_eq!(states(&status), ["web: up to date", "worker: up to date"]);
    let [first, second] = [&status["items"][0], &status["items"][1]];
    assert_eq!([&first["rule"], &first["rollout"], &second["rollout"]], ["apps", "done", "failed"]);
    assert_eq!(first["lastBump"]["by"], json!(["configmap/app"]));
    assert!(second["failure"].is_object() && second["warnings"].is_null(), "{second}");
    for (args, name) in [("web", "web"), ("pod/web-1", "web"), ("secret/app", "web"), ("-l role=batch", "worker")] {
        assert_eq!(states(&editor.json(&format!("status {args}"))), [format!("{name}: up to date")], "{args}");
    }
    assert_mentions(&editor.run("status plain").expect(1).stderr, &["no dependent was found for plain"]);

    assert_eq!(states(&viewer.json("status")), ["web: unknown", "worker: up to date"]);
    let notes = ["Unknown for deployment/web: secret/app: you may not list secrets", "Failed in deployment/worker"];
    assert_mentions(&viewer.run("status").expect(0).stderr, &notes);
    let tree = viewer.json("explain pod/web-1");
    assert_eq!(tree["subject"], format!("Deployment/{}/web", ns.name));
    assert_eq!(viewer.json("explain rs/web-1")["subject"], tree["subject"]);
    expect(&tree, &["rule apps", "configmap/app"], "up to date", &[]);
    expect(&tree, &["rule apps", "secret/app"], "unknown", &["you may not list secrets"]);
    expect(&tree, &["rule apps", "rollout"], "done", &[]);
    let bumped = &web.wait_for_event("Bumped");
    let note = bumped["note"].as_str().or(bumped["message"].as_str()).unwrap();
    assert_mentions(find(&tree, "last bump").unwrap()["detail"].as_str().unwrap(), &[note]);
    expect(&viewer.json("explain deploy/worker"), &["rule apps", "rollout"], "failed", &[]);
    expect(&viewer.json("explain deploy/plain"), &["rules"], "not followed", &["has not opted in"]);
    let impact = viewer.json("explain cm/app");
    expect(&impact, &["/worker"], "would bump", &["rule apps"]);
    assert_eq!(find(&impact, "/plain"), None);

    for cli in [&viewer, &editor] {
        for command in ["check", "forget --yes"] {
            assert_mentions(&cli.run(command).expect(1).stderr, &["`get` on the ConfigMap", "rbac.readerGroups"]);
        }
        assert_mentions(&cli.run("resume cm/app").expect(1).stderr, &["you may not list the ConfigRollouts"]);
        assert_mentions(&cli.run("status -A").expect(1).stderr, &["you may not list deployments.apps in all"]);
        assert_mentions(&cli.run("explain model/model").expect(1).stderr, &["you may not get the Model"]);
    }
    users[0].allow(&["models"], &["get"]);
    expect(&viewer.json("explain model/model"), &["rule models", "configmap/app"], "up to date", &["version"]);

    password.edit();
    expect(&editor.json("explain deploy/web"), &["secret/app"], "unknown", &["has been written to"]);
    assert_eq!(states(&editor.json("status web")), ["web: unknown"]);
    app.edit();
    assert_eq!(states(&viewer.json("status")), ["web: pending", "worker: pending"]);
    assert_eq!(outline(&[viewer.proxy.writes(), editor.proxy.writes()].concat()), [""; 0]);
}

#[test]
fn without_the_config_reloaders_annotations_and_an_opt_out_are_not_taken_for_auto() {
    let ns = Namespace::new();
    let (_app, password) = (ns.configmap("app"), ns.create(secret("app")));
    password.annotate("bumper.dev/ignore", "true");
    deployment(&ns, "searching", json!({"reloader.stakater.com/search": "true"}), pod_using("app"));
    deployment(&ns, "matching", json!({"configmap.reloader.stakater.com/reload": "ap.*"}), pod_using("app"));
    let web = deployment(&ns, "web", auto(), pod(env_from("app")));
    workload::setup(&ns, &["bumper", "reloader"]).start().stop();
    let editor = ns.cli().without_config().as_user(&Account::with_role(&ns, "edit"));

    let impact = editor.json("explain cm/app");
    expect(&impact, &["/searching"], "ignored", &["reloader.stakater.com/match"]);
    expect(&impact, &["/matching"], "would bump", &[]);
    let explained = editor.run("explain deploy/matching").expect(0).stdout;
    assert_eq!(explained.matches("configmap/app").count(), 1, "{explained}");
    expect(&editor.json("explain deploy/web"), &["secret/app"], "ignored", &["bumper.dev/ignore"]);
    assert!(!editor.run("status").expect(0).stderr.contains("left over"));

    web.annotate("bumper.dev/auto", Value::Null);
    assert_mentions(&editor.run("status").expect(0).stderr, &["On web, no annotation opts in"]);
    for command in ["explain deploy/web", "explain cm/app"] {
        assert_mentions(&editor.run(command).expect(0).stdout, &["left over from an earlier opt-in"]);
    }
}

#[test]
fn without_the_config_a_rule_with_auto_is_learned_and_a_deleted_secret_is_not_up_to_date() {
    let ns = Namespace::new();
    let (_app, password) = (ns.configmap("app"), ns.create(secret("db-1")));
    deployment(&ns, "plain", json!({}), pod_using("app"));
    deployment(&ns, "matching", json!({"secret.reloader.stakater.com/reload": "db-.*"}), pod(json!({})));
    let bumper = workload::setup(&ns, &["reloader"]).rule(json!({"auto": true, "onDelete": "bump"})).start();
    let user = Account::with_role(&ns, "edit");
    let (with_config, without_config) = (bumper.cli().as_user(&user), ns.cli().without_config().as_user(&user));
    bumper.stop();
    // The team could read the digest key here, as the controller lives in its namespace.
    ns.object(SECRET, "bumper-digest-key").delete();

    expect(&without_config.json("explain cm/app"), &["/plain"], "would bump", &[]);
    assert_eq!(states(&with_config.json("status matching")), ["matching: up to date"]);
    password.delete();
    expect(&with_config.json("explain deploy/matching"), &["secret/db-1"], "unknown", &["no longer exists"]);
}

#[test]
fn get_on_the_config_and_the_lease_is_enough_for_each_command() {
    let plane = Plane::borrow();
    let [home, team] = ["bumper", "team"].map(|name| plane.namespace_named(name));
    let (_app, _password) = (team.configmap("app"), team.create(secret("app")));
    finish(&deployment(&team, "web", auto(), pod(env_from("app"))));
    let setup = workload::setup(&home, &["bumper"]).config(json!({"namespaces": ["bumper", "team"]}));
    let bumper = setup.flags(&["--leader-elect"]).start();
    home.install_config(&bumper.cli().text_of_config());
    home.kubectl(&["create", "role", "read", "--verb=get", "--resource=configmaps,leases", "--resource-name=bumper"]);
    home.kubectl(&["create", "rolebinding", "read", "--role=read", "--group=system:serviceaccounts:team"]);
    let [viewer, editor] =
        ["view", "edit"].map(|role| team.cli().without_config().as_user(&Account::with_role(&team, role)));

    editor.run("wait").expect(0);
    assert_mentions(&editor.json("status")["config"].to_string(), &["the ConfigMap bumper/bumper"]);
    assert_eq!(states(&editor.json("status")), ["web: up to date"]);
    assert_eq!(states(&viewer.json("status")), ["web: unknown"]);
    expect(&viewer.json("explain deploy/web"), &["controller"], "running", &[]);
    assert_mentions(&editor.run("check").expect(0).stdout, &["Deployment in rule workloads: ok", "rights: unknown"]);
    assert_mentions(&editor.run("forget --yes").expect(1).stderr, &["a controller is running"]);

    bumper.stop();
    assert_mentions(&viewer.run("forget --yes").expect(1).stderr, &["you may not patch it"]);
    assert_mentions(&editor.run("forget --yes").expect(0).stderr, &["Forgot 1 of 1"]);
}
