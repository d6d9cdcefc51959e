//! A bump is one write, and costs nothing else.

use crate::support::*;

#[test]
fn a_bump_is_one_conditional_merge_patch_and_no_read() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.forget();
    let version = web.version();

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    let mut requests = bumper.proxy.requests(Filter::ANY);
    requests.retain(|request| request.resource != "events");
    assert_eq!(outline(&requests), ["patch 200"]);
    let patch = &requests[0];
    assert_eq!(patch.content_type, "application/merge-patch+json");
    assert_mentions(&patch.query, &["fieldManager=bumper", "fieldValidation=Strict"]);
    let annotations = json!({"bumper.dev/counter": "1", "seen.bumper.dev/models": web.record()});
    assert_eq!(patch.body, json!({"metadata": {"resourceVersion": version, "annotations": annotations}}));
}

#[test]
fn nothing_else_on_the_dependent_changes() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let web = ns.create(MODEL.dependent("web", &["app"]).with(json!({
        "metadata": {"annotations": {"example.com/note": "kept"}},
        "spec": {"unknown": [{"deep": 1.5}, null], "large": i64::MAX},
    })));
    let before = web.get();
    let bumper = ns.bumper().start();

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    let without_ours = json!({"metadata": {
        "resourceVersion": null,
        "managedFields": null,
        "annotations": {"bumper.dev/counter": null, "seen.bumper.dev/models": null},
    }});
    assert_eq!(web.get().with(without_ours.clone()), before.with(without_ours));
}

#[test]
fn a_change_costs_one_request_for_each_of_its_dependents_and_none_for_the_rest() {
    let ns = Namespace::new();
    let (app, _db) = (ns.configmap("app"), ns.configmap("db"));
    // There are more dependents than fit in one page of a list, and more than can be written at once.
    let dependents: Vec<_> = (0..40).map(|n| ns.model(&format!("web-{n}"), &["app"])).collect();
    for n in 0..80 {
        ns.model(&format!("bystander-{n}"), &["db"]);
    }
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.forget();

    app.edit();

    bumper.expect_counters(&dependents.iter().map(|web| (web, 1)).collect::<Vec<_>>());
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("*", "models"))), ["patch 200"; 40]);
    assert_eq!(bumper.proxy.requests(Filter::new("*", "configmaps")).len(), 0);
}

#[test]
fn each_bump_logs_one_line_that_names_its_cause() {
    let ns = Namespace::new();
    let (app, _db) = (ns.configmap("app"), ns.configmap("db"));
    let web = ns.model("web", &["app", "db"]);
    let bumper = ns.bumper().start();

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    let mut lines = bumper.logs(&format!("Model/{}/web", ns.name));
    lines.retain(|line| line["message"] == "bumped");
    assert_eq!(lines.len(), 1);
    assert_eq!(lines[0]["rule"], "models");
    assert_eq!(lines[0]["counter"].to_string().trim_matches('"'), "1");
    assert_eq!(lines[0]["sources"], "configmap/app");
    assert_eq!(bumper.complaints(), [] as [Value; 0]);
}

#[test]
fn the_text_log_names_the_same_and_has_no_colour_in_a_file() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().env("BUMPER_LOG_FORMAT", "text").spawn();
    web.wait_for_record();

    app.edit();

    let line = wait_for("the bump's line", || {
        bumper.process.stderr().lines().find(|line| line.contains("bumped")).map(str::to_owned)
    });
    assert_mentions(&line, &["models", &format!("Model/{}/web", ns.name), "configmap/app"]);
    assert!(!line.contains('\x1b'), "{line:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn payloads_are_not_kept_in_memory() {
    const MIB: u64 = 1 << 20;
    let ns = Namespace::new();
    let names: Vec<_> = (0..128).map(|n| format!("large-{n}")).collect();
    ns.model("web", &names.iter().map(String::as_str).collect::<Vec<_>>());
    let bumper = ns.bumper().start();
    bumper.settle();
    let before = bumper.metric("process_resident_memory_bytes");

    // Together these hold 32 MiB.
    for name in &names {
        ns.create(configmap(name).with(json!({"data": {"value": "x".repeat(256 << 10)}})));
    }

    bumper.settle();
    let growth = bumper.metric("process_resident_memory_bytes").saturating_sub(before);
    assert!(growth < 16 * MIB, "memory grew by {} MiB", growth / MIB);
}
