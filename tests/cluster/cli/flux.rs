//! On an object that Flux applies, a command that bumper prints must outlast Flux's next apply.

use super::explain::{expect, find};
use super::fixes::paste_fix;
use super::wait::finish;
use crate::support::cli::Cli;
use crate::support::workload::{auto, manifest, pod_using};
use crate::support::*;

const FLUX: &str = "kustomize-controller";

/// Does what Flux's kustomize-controller does. It takes over the fields that kubectl has written, and then applies
/// the manifest, which removes those of them that the manifest lacks.
fn reconcile(ns: &Namespace, manifest: &Value) -> Object {
    let object = ns.object(Kind::of(manifest), manifest["metadata"]["name"].as_str().unwrap());
    if let Some(live) = object.try_get() {
        let mut entries = live["metadata"]["managedFields"].as_array().unwrap().clone();
        let is_kubectl = |entry: &mut Value| entry["manager"].as_str().unwrap().starts_with("kubectl");
        for taken in entries.extract_if(.., is_kubectl).collect::<Vec<_>>() {
            let own = entries.iter_mut().find(|entry| entry["manager"] == FLUX).unwrap();
            own["fieldsV1"] = own["fieldsV1"].take().with(taken["fieldsV1"].clone());
        }
        object.patch(json!({"metadata": {"managedFields": entries}}));
    }
    let file = scratch_dir().join("manifest.json");
    std::fs::write(&file, manifest.to_string()).unwrap();
    ns.kubectl(&["apply", "--server-side", "--force-conflicts", "--field-manager", FLUX, "-f", file.to_str().unwrap()]);
    object
}

fn annotated(manifest: &Value, key: &str, value: &str) -> Value {
    manifest.clone().with(json!({"metadata": {"annotations": {key: value}}}))
}

/// Asserts that the command offers no `fix:`, and sends the user to the manifest for this key.
#[track_caller]
fn expect_manifest_hint(cli: &Cli, args: &str, key: &str) {
    let text = cli.run(args).expect(0).stdout;
    let is_hint = |line: &str| ["hint: ", "Flux", "manifest", key].iter().all(|part| line.contains(part));
    assert!(text.lines().any(is_hint) && !text.contains("fix: "), "{text}");
}

#[test]
fn a_pasted_fix_outlasts_the_next_apply() {
    let ns = Namespace::new();
    let (source, workload) = (configmap("app"), manifest(DEPLOYMENT, "web", json!({}), pod_using("app")));
    let (_, web) = (reconcile(&ns, &source), reconcile(&ns, &workload));
    let with_rule = |fields: Value| ns.cli().config(json!({"rules": [json!({"preset": "workloads"}).with(fields)]}));
    let cli = with_rule(json!({"selector": "team", "sourceSelector": "shared"}));

    paste_fix(&with_rule(json!({})), "explain deploy/web");
    paste_fix(&with_rule(json!({"selector": "team"})), "explain deploy/web");
    paste_fix(&cli, "explain deploy/web");
    reconcile(&ns, &source);
    reconcile(&ns, &workload);
    expect(&cli.json("explain deploy/web"), &["rule workloads", "configmap/app"], "not adopted", &[]);

    web.annotate("bumper.dev/window", "at night");
    let tree = cli.json("explain deploy/web");
    let example = find(&tree, "rule workloads").unwrap()["remedy"].as_str().unwrap().split('`').nth(1).unwrap();
    cli.without_config().shell(example).expect(0);
    reconcile(&ns, &workload);
    assert_eq!(web.annotation("bumper.dev/window").unwrap(), "Mon-Fri 22:00-04:00 UTC");
}

#[test]
fn a_restart_that_is_advised_after_an_undo_outlasts_the_next_apply() {
    let ns = Namespace::new();
    let (app, workload) = (ns.configmap("app"), manifest(DEPLOYMENT, "web", auto(), pod_using("app")));
    let web = reconcile(&ns, &workload);
    finish(&web);
    let bumper = ns.bumper().preset("workloads").start();
    app.edit();
    web.wait_for_counter(1);
    web.patch(json!({"spec": {"template": {"metadata": {"annotations": null}}}}));

    let note = web.wait_for_event("BumpUndone")["note"].to_string();
    assert_mentions(&note, &["`kubectl rollout restart --field-manager=flux-client-side-apply`"]);
    paste_fix(&bumper.cli(), "explain deploy/web");
    let restarted = web.get()["spec"]["template"].take();
    assert_eq!(reconcile(&ns, &workload).get()["spec"]["template"], restarted);
}

#[test]
fn what_the_manifest_sets_is_mended_in_the_manifest() {
    let ns = Namespace::new();
    let (source, workload) = (configmap("app"), manifest(DEPLOYMENT, "web", auto(), pod_using("app")));
    let (app, _) = (reconcile(&ns, &source), reconcile(&ns, &workload));
    let bumper = ns.bumper().preset("workloads").start();
    let cli = bumper.cli();

    for (key, value) in [("bumper.dev/pause", "true"), ("bumper.dev/window", "at night"), ("bumper.dev/auto", "false")]
    {
        reconcile(&ns, &annotated(&workload, key, value));
        app.edit();
        expect_manifest_hint(&cli, "explain deploy/web", key);
    }
    reconcile(&ns, &workload.clone().with(json!({"metadata": {"labels": {"tier": "batch"}}})));
    expect_manifest_hint(&cli.rule(json!({"selector": "tier=serving"})), "explain deploy/web", "tier");

    let other = reconcile(&ns, &annotated(&configmap("other"), "bumper.dev/pause", "true"));
    reconcile(&ns, &manifest(DEPLOYMENT, "api", auto(), pod_using("other"))).wait_for_record();
    other.edit();
    for args in ["explain deploy/api", "explain cm/other"] {
        expect_manifest_hint(&cli, args, "bumper.dev/pause");
    }
}

#[test]
fn an_opt_in_that_flux_removes_with_a_change_still_owed_gets_a_warning() {
    let ns = Namespace::new();
    let (app, workload) = (ns.configmap("app"), manifest(DEPLOYMENT, "web", json!({}), pod_using("app")));
    let web = reconcile(&ns, &workload);
    ns.kubectl(&["annotate", "deployment/web", "bumper.dev/auto=true", "bumper.dev/pause=true"]);
    let bumper = ns.bumper().preset("workloads").start();
    app.edit();
    bumper.expect_counters(&[(&web, 0)]);

    reconcile(&ns, &workload);

    assert_mentions(&web.wait_for_event("OptInLost")["note"].to_string(), &["configmap/app", "Flux", "manifest"]);
    expect(&bumper.cli().json("explain deploy/web"), &["OptInLost"], "warning", &["configmap/app"]);
}
