//! `bumper check --migration`. The comparison has unit tests, so this covers what needs a cluster.

use crate::support::cli::Account;
use crate::support::workload::*;
use crate::support::*;

const CRON_JOB: Kind = Kind { group: "batch", version: "v1", name: "CronJob", plural: "cronjobs" };

/// Each difference of a report, as in `web: SecretsOff secret/app`.
fn differences(report: &Value) -> Vec<String> {
    let each = |list: &Value| list.as_array().unwrap().clone();
    let mut lines = Vec::new();
    for workload in each(&report["workloads"]) {
        for difference in each(&workload["differences"]) {
            let words = [difference["reason"].clone()].into_iter().chain(each(&difference["sources"]));
            let words: Vec<_> = words.map(|word| word.as_str().unwrap().to_owned()).collect();
            lines.push(format!("{}: {}", workload["name"].as_str().unwrap(), words.join(" ")));
        }
    }
    lines
}

#[test]
fn the_report_covers_the_cluster_its_fixes_work_and_it_says_what_it_could_not_list() {
    // The report reads every namespace, so it needs a control plane of its own.
    let plane = Plane::borrow();
    let (ns, elsewhere) = (plane.namespace_named("a-shop"), plane.namespace_named("b-elsewhere"));
    let reloader = || json!({"reloader.stakater.com/auto": "true"});
    let sources = [ns.configmap("app"), ns.create(secret("app"))];
    ns.configmap("app-config");
    deployment(&ns, "same", reloader(), pod(env_from("app")));
    deployment(&elsewhere, "outside", reloader(), pod_using("app"));
    deployment(&ns, "pattern", json!({"configmap.reloader.stakater.com/reload": "app|db"}), pod(json!({})));
    let job = json!({"spec": {"template": {"spec": pod_using("app").with(json!({"restartPolicy": "Never"}))}}});
    let nightly =
        json!({"metadata": {"annotations": reloader()}, "spec": {"schedule": "0 0 * * *", "jobTemplate": job}});
    plane.admin.post(&CRON_JOB.path(&ns.name), &CRON_JOB.object("nightly").with(nightly));

    let marks = json!({
        "deployment.reloader.stakater.com/paused-at": "2026-01-01T00:00:00Z",
        "wave.pusher.com/scheduling-disabled": "custom",
    });
    let left = deployment(&ns, "left", marks, pod(json!({})).with(json!({"schedulerName": "wave.pusher.com/invalid"})));
    left.patch(json!({"metadata": {"finalizers": ["wave.pusher.com/finalizer", "example.com/keep"]}, "spec": {"paused": true}}));
    let owner = DEPLOYMENT.reference().with(json!({"name": "left", "uid": left.get()["metadata"]["uid"]}));
    for source in &sources {
        source.patch(json!({"metadata": {"ownerReferences": [owner]}}));
    }
    let options = json!({"reloaderOptions": json!({"reloadOnCreate": true}).to_string()});
    elsewhere.create(CONFIGMAP.object("reloader-meta-info").with(json!({"data": options})));
    let rule = json!({"preset": "workloads", "annotations": ["reloader", "wave"]});
    let cli = ns.cli().config(json!({"secrets": true, "rules": [rule]}));

    assert_eq!(cli.json("check").get("migration"), None);
    let report = cli.json("check --migration")["migration"].take();
    let expected = [
        "nightly: StartsJobs configmap/app",
        "left: LeftPaused",
        "left: LeftFinalizer configmap/app secret/app",
        "left: LeftUnschedulable",
        "pattern: Pattern configmap/app-config",
        "outside: NamespaceNotCovered configmap/app",
    ];
    assert_eq!(differences(&report), expected);
    assert_eq!((&report["compared"], &report["unknown"]), (&json!(5), &json!([])));
    let text = cli.run("check --migration").expect(0).stdout;
    assert_mentions(&text, &["4 of 5 workloads", "b-elsewhere/reloader-meta-info", "cronjob/a-shop/nightly"]);

    let commands = text.lines().filter_map(|line| line.split_once("fix: ")).map(|(_, fix)| fix);
    for command in commands {
        cli.without_config().shell(command).expect(0);
    }
    let mended = left.get();
    assert_eq!(mended["metadata"]["finalizers"], json!(["example.com/keep"]));
    assert_eq!(mended["spec"]["template"]["spec"]["schedulerName"], "custom");
    assert_ne!(mended["spec"]["paused"], true);
    for source in &sources {
        assert_eq!(source.get()["metadata"]["ownerReferences"], Value::Null);
    }

    // bumper's own rights pass the other checks, but reach neither CronJobs nor other namespaces.
    let account = Account::create(&ns);
    cli.grant(&account, None);
    let limited = cli.as_user(&account);
    wait_until("the rights to apply", || limited.run("check").code == Some(0));
    let outcome = limited.run("check --migration").expect(1);
    assert_mentions(&outcome.both(), &["migration: unknown", "you may not list cronjobs.batch", "incomplete"]);
}
