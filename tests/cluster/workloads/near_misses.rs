//! What is almost right is honoured, or else reported in a Warning, in `status` and in `explain`.

use crate::support::cli::Account;
use crate::support::workload::*;
use crate::support::*;

const AUTO: &str = "reloader.stakater.com/auto";
const RELOAD_SECRETS: &str = "secret.reloader.stakater.com/reload";

#[test]
fn a_near_miss_is_honoured_or_reported() {
    let ns = Namespace::new();
    let (app, _key) = (ns.configmap("app"), ns.create(secret("key")));
    let (misspelt, held) = (ns.configmap("misspelt"), ns.configmap("held"));
    misspelt.annotate("bumper.dev/ignored", "true");
    misspelt.annotate("reloader.stakater.com/ignore", "true");
    held.annotate("bumper.dev/pause", "yes");

    let own = |annotations| json!({"metadata": {"annotations": annotations}});
    let template = |annotations| json!({"spec": {"template": own(annotations)}});
    let opted_in = |key: &str, value: &str| own(auto().with(json!({key: value})));
    let attributes = json!({"secretProviderClass": "vault"});
    let volume =
        json!({"name": "vault", "csi": {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": attributes}});
    let csi = own(json!({AUTO: "true"})).with(json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}));
    let by_kind =
        own(json!({RELOAD_SECRETS: "key"})).with(template(json!({"configmap.reloader.stakater.com/reload": "app"})));
    let exclusion = template(json!({AUTO: "true", "configmaps.exclude.reloader.stakater.com/reload": "app"}));
    // Each case has its name, its source, its fields, its bumps, and a part of its Warning.
    let cases = [
        ("template", &app, template(auto()), 1, ""),
        ("by-kind", &app, by_kind, 1, ""),
        ("capital", &app, opted_in("bumper.dev/pause", "True"), 0, ""),
        ("unreadable", &app, opted_in("bumper.dev/pause", "yes"), 0, "holds bumps until it is mended"),
        ("unknown", &app, opted_in("bumper.dev/paused", "true"), 1, "did you mean bumper.dev/pause?"),
        ("label", &app, json!({"metadata": {"labels": auto()}}), 0, "make it an annotation"),
        ("wrong-object", &app, opted_in("bumper.dev/ignore", "true"), 1, "belongs on a ConfigMap or Secret"),
        ("exclusion", &app, opted_in("bumper.dev/exclude", "configmap/ap"), 1, "matches no source"),
        ("order", &app, opted_in("bumper.dev/order", "1"), 1, "has `rollout`"),
        ("no-name", &app, own(json!({RELOAD_SECRETS: "db_main"})), 0, "can match no name"),
        ("template-exclusion", &app, exclusion, 1, "it is on the pod template"),
        ("csi", &app, csi, 1, "is not followed without `csi: true`"),
        ("on-misspelt", &misspelt, own(auto()), 1, "did you mean bumper.dev/ignore?"),
        ("on-held", &held, own(auto()), 0, "holds bumps until it is mended"),
        ("typo", &app, own(json!({"bumper.dev/configmaps": "ap"})), 0, "`ap` matches no ConfigMap"),
    ]
    .map(|(name, source, fields, bumps, warning)| {
        let workload = ns.create(manifest(DEPLOYMENT, name, json!({}), pod_using(&source.name)).with(fields));
        (workload, source, bumps, warning)
    });
    let bumper = setup(&ns, &["bumper", "reloader"]).start();

    bumper.expect_counters(&cases.iter().map(|(workload, ..)| (workload, 0)).collect::<Vec<_>>());
    [&app, &misspelt, &held].into_iter().for_each(Object::edit);
    bumper.expect_counters(&cases.iter().map(|(workload, _, bumps, _)| (workload, *bumps)).collect::<Vec<_>>());

    let cli = bumper.cli();
    let (status, table) = (cli.json("status"), cli.run("status").expect(0).both());
    assert_mentions(&cli.run("explain cm/misspelt").expect(0).stdout, &["did you mean bumper.dev/ignore?"]);
    for (workload, source, _, warning) in &cases {
        let item = status["items"].as_array().unwrap().iter().find(|item| item["name"] == *workload.name).unwrap();
        if warning.is_empty() {
            assert_eq!((&item["warnings"], workload.events("InvalidAnnotation")), (&Value::Null, vec![]));
            continue;
        }
        let explained = cli.json(&format!("explain deploy/{}", workload.name));
        let event = if source.name == app.name { workload } else { source }.wait_for_event("InvalidAnnotation");
        for text in [item["warnings"].to_string(), table.clone(), explained.to_string(), event["note"].to_string()] {
            assert_mentions(&text, &[warning]);
        }
    }
}

#[test]
fn kustomizes_common_annotations_are_no_near_miss() {
    let ns = Namespace::new();
    let dir = scratch_dir();
    let common = auto().with(json!({"bumper.dev/quiet": "0s"}));
    for (file, content) in [
        ("kustomization.yaml", json!({"resources": ["app.yaml", "web.yaml"], "commonAnnotations": common})),
        ("app.yaml", configmap("app")),
        ("web.yaml", manifest(DEPLOYMENT, "web", json!({}), pod_using("app"))),
    ] {
        std::fs::write(dir.join(file), content.to_string()).unwrap();
    }
    ns.kubectl(&["apply", "-k", dir.to_str().unwrap()]);
    let admin = ns.bumper().preset("workloads").start().cli();

    for cli in [&admin, &admin.without_config().as_user(&Account::with_role(&ns, "edit"))] {
        for args in ["status", "explain deploy/web", "explain cm/app"] {
            let text = cli.run(args).expect(0).both();
            assert!(text.contains("web") && !text.contains("is ignored"), "{text}");
        }
    }
    ns.object(DEPLOYMENT, "web").delete();
    assert_mentions(&admin.run("explain cm/app").expect(0).stdout, &["belongs on the workload"]);
}

#[test]
fn a_team_that_cannot_see_the_rule_is_not_told_that_its_order_is_ignored() {
    let ns = Namespace::new();
    ns.configmap("app");
    deployment(&ns, "web", auto().with(json!({"bumper.dev/order": "1"})), pod_using("app"));
    let team = ns.cli().without_config().as_user(&Account::with_role(&ns, "edit"));
    let status = team.json("status");
    assert_eq!((&status["items"][0]["name"], status["items"][0].get("warnings")), (&json!("web"), None));
}
