//! `bumper history` says what changed, when, by which tool, and what came of it.

use super::*;
use crate::support::cli::Account;

#[test]
fn it_tells_of_an_incident_without_events_or_a_controller_and_reads_with_the_users_rights() {
    let scene = Scene::new(2);
    let ns = &scene.app.ns;
    ns.kubectl(&["patch", "configmap/app", "--field-manager=helm", "-p", r#"{"data":{"value":"crash\u001b[2J"}}"#]);
    wait_for_rollout(&scene.app, json!({"phase": "Halted", "rolledBack": 1}));
    scene.app.set("first");
    wait_for_rollout(&scene.app, json!({"phase": "Complete"}));
    let cli = scene.bumper.cli();
    scene.bumper.stop();
    ns.kubectl(&["delete", "events", "--all"]);

    let text = cli.run("history cm/app --diff").expect(0).stdout;
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with("    ") || line.contains("It failed")).collect();
    assert_mentions(lines[0], &["Z  complete revert:", "key value changed by"]);
    assert_mentions(lines[1], &["Z  halted, 1 bumped, 1 waiting, 1 failed, 1 rolled back: key value changed by helm"]);
    assert_mentions(lines[2], &["It failed in deployment/web-0, pod web-0-", "exit code 3"]);
    assert_mentions(&text, &["    -first\n    +crash [2J\n"]);

    let reader = Account::create(ns);
    assert_mentions(
        &cli.as_user(&reader).run("history cm/app").expect(1).stderr,
        &["you may not list the ConfigRollouts"],
    );
    reader.allow(&["configrollouts"], &["list"]);
    let change = cli.as_user(&reader).json("history cm/app --diff")["items"][1].take();
    assert_eq!(
        [&change["result"], &change["managers"], &change["diff"]],
        [&json!("halted"), &json!(["helm"]), &Value::Null]
    );
    assert_mentions(&cli.run("history cm/other").expect(1).stderr, &["has no history"]);
}

#[test]
fn it_keeps_ten_changes_and_shows_neither_the_values_nor_the_key_names_of_a_secret() {
    let ns = plane().namespace();
    let source = ns.create(SECRET.object("db").with(json!({"stringData": {"hushkey": "hunter2"}})));
    let variable = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "hushkey"}}});
    let web = deployment(&ns, "web", auto(), pod(json!({"env": [variable]})));
    web.wait_for_pods(&["hunter2"]);
    let rule = pinned_rule(DEPLOYMENT).with(json!({"rollout": {"soak": "0s"}}));
    let bumper = ns.bumper().config(json!({"secrets": true, "rules": [rule]})).start();
    for value in (0..10).map(|number| format!("hunter2-{number}")) {
        source.set_key("hushkey", &value);
        web.wait_for_pods(&[&value]);
    }

    source.patch(json!({"data": {"hushkey": null}}));
    let status = wait_for_rollout(&source, json!({"phase": "Halted"}));

    let text = bumper.cli().run("history secret/db --diff").expect(0).stdout;
    assert_eq!(status["history"].as_array().unwrap().len(), 10);
    assert_mentions(&text, &["1 key changed", "lacks its config", "the content of a Secret is never kept"]);
    assert!([text, status.to_string()].iter().all(|it| !it.contains("hushkey") && !it.contains("hunter2")));
    assert!(ns.revisions().iter().all(|name| name.starts_with("sentinel-")));
}
