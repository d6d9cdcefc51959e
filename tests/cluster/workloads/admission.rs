//! A mutating policy that is newer than a workload changes its template on any write, also on that of the record.

use crate::support::cli::{Account, Cli};
use crate::support::workload::{auto, deployment, manifest, pod_using};
use crate::support::*;

fn cli(ns: &Namespace) -> Cli {
    ns.cli().config(json!({"rules": [{"preset": "workloads"}]}))
}

/// What `bumper check` says of the pod templates. The command must succeed.
#[track_caller]
fn check(cli: &Cli) -> Value {
    let checks = cli.json("check")["checks"].take();
    checks.as_array().unwrap().iter().find(|check| check["subject"] == "pod templates").unwrap().clone()
}

fn listed(check: &Value) -> Vec<&str> {
    check["children"].as_array().into_iter().flatten().map(|child| child["subject"].as_str().unwrap()).collect()
}

#[test]
fn check_lists_the_workloads_that_a_newer_policy_would_change_and_stores_nothing() {
    let (ns, [_, stateful_set, _]) = (Namespace::new(), WORKLOADS);
    let old = deployment(&ns, "old", auto(), pod_using("app"));
    let db = ns.create(manifest(stateful_set, "db", auto(), pod_using("app")));
    let outsider = deployment(&ns, "outsider", json!({}), pod_using("app"));
    let cli = cli(&ns);
    assert_eq!(check(&cli)["state"], "ok");

    let _webhook = ns.mutating_webhook();
    let new = deployment(&ns, "new", auto(), pod_using("app"));
    let workloads = [&old, &db, &outsider, &new];
    let before = workloads.map(Object::get);
    let result = check(&cli);

    assert_eq!(result["state"], "warning", "{result:#}");
    assert_eq!(listed(&result), [format!("Deployment/{}/old", ns.name), format!("StatefulSet/{}/db", ns.name)]);
    assert_eq!(workloads.map(Object::get), before);
    assert_eq!(outline(&cli.proxy.requests(outsider.requests("*"))), [""; 0]);

    let elsewhere = cli.config(json!({"namespaces": null, "namespaceSelector": "example.com/absent"}));
    assert_eq!(check(&elsewhere)["state"], "ok");
}

#[test]
fn check_takes_another_writers_change_for_no_mutation() {
    let ns = Namespace::new();
    let (web, cli) = (deployment(&ns, "web", auto(), pod_using("app")), cli(&ns));
    let rival = web.clone();
    cli.proxy.inject(web.requests("patch"), 1, Fault::rival(move || workload::set_image(&rival, 2)));

    assert_eq!(check(&cli)["state"], "ok");
    assert_eq!(outline(&cli.proxy.requests(web.requests("*"))), ["patch 409", "get 200", "patch 200"]);
}

#[test]
fn check_says_unknown_where_the_user_may_not_list_or_patch() {
    let ns = Namespace::new();
    for number in 0..20 {
        deployment(&ns, &format!("web-{number}"), auto(), pod_using("app"));
    }
    let user = Account::create(&ns);
    let cli = cli(&ns).as_user(&user);
    // With an account to ask about, the user's own rights are not judged.
    let check = || cli.run("check --service-account bumper").expect(0).stdout;

    assert_mentions(&check(), &["pod templates: unknown", "you may not list deployments"]);
    user.allow(&["deployments", "statefulsets", "daemonsets"], &["list"]);
    assert_mentions(&check(), &["pod templates: unknown", "you may not patch deployments"]);
    let refusals = cli.proxy.requests(Filter::new("patch", "deployments")).len();
    assert!(refusals <= 8, "{refusals} requests were refused");
}

#[test]
fn check_keeps_to_eight_dry_runs_at_a_time_and_gives_up_on_those_that_hang() {
    let ns = Namespace::new();
    for number in 0..10 {
        deployment(&ns, &format!("web-{number}"), auto(), pod_using("app"));
    }
    let (cli, dry_runs) = (cli(&ns), Filter::new("patch", "deployments"));
    cli.proxy.inject(dry_runs.clone(), ALWAYS, Fault::Hang);

    let result = check(&cli);

    assert_eq!(result["state"], "unknown");
    assert_mentions(result["detail"].as_str().unwrap(), &["10 did not finish"]);
    assert_eq!(cli.proxy.requests(dry_runs).len(), 8);
}

#[test]
fn the_controller_warns_when_its_record_changes_the_template() {
    let ns = Namespace::new();
    let (app, old) = (ns.configmap("app"), deployment(&ns, "old", auto(), pod_using("app")));
    let _webhook = ns.mutating_webhook();
    let new = deployment(&ns, "new", auto(), pod_using("app"));

    let bumper = ns.bumper().preset("workloads").start();

    let event = old.wait_for_event("TemplateMutated");
    assert_eq!(event["type"], "Warning");
    assert_mentions(event["note"].as_str().unwrap(), &["bumper check"]);
    bumper.expect_counters(&[(&old, 0), (&new, 0)]);
    app.edit();
    bumper.expect_counters(&[(&old, 1), (&new, 1)]);
    assert_eq!([&old, &new].map(|it| it.events("TemplateMutated").len()), [1, 0]);
}
