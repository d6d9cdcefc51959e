//! The `workloads` preset: what a workload follows, and what a bump does to it.

use std::time::Duration;

use crate::support::workload::*;
use crate::support::*;

#[test]
fn a_workload_is_bumped_for_the_keys_that_its_pods_use_and_no_others() {
    let mut survey = Survey::new();
    for kind in WORKLOADS {
        survey.add_object(manifest(kind, "env", auto(), pod(env_keys())), USED_KEYS);
        survey.add_object(manifest(kind, "env-from", auto(), pod(env_from("app"))), ALL);
        survey.add_object(manifest(kind, "volume", auto(), volumes(json!({}), &[""])), ALL);
    }
    let beside = |field: &str, containers: Value| pod(json!({})).with(json!({field: containers}));
    let sidecar = container("sidecar", env_from("app")).with(json!({"restartPolicy": "Always"}));
    let two = |first, second| json!([container("main", first), container("second", second)]);
    for (name, pod, follows) in [
        ("items", volumes(items(), &[""]), USED_KEYS),
        ("sub-path", volumes(json!({}), &["value"]), USED_KEYS),
        ("two-sub-paths", volumes(json!({}), &["value", "other"]), ALL),
        ("sub-path-and-whole", volumes(json!({}), &["value", ""]), ALL),
        ("sub-path-of-an-item", volumes(items(), &["file"]), USED_KEYS),
        ("optional", volumes(json!({"optional": true}), &[""]), ALL),
        ("projected", projected(json!({})), ALL),
        ("projected-items", projected(items()), USED_KEYS),
        ("init", beside("initContainers", json!([container("init", env_keys())])), USED_KEYS),
        ("sidecar", beside("initContainers", json!([sidecar])), ALL),
        ("second-container", beside("containers", two(json!({}), env_keys())), USED_KEYS),
        ("key-and-whole", beside("containers", two(env_keys(), env_from("app"))), ALL),
        ("configmap-only", pod_using("app"), THE_CONFIGMAP),
        ("another-source", pod(env_from("elsewhere")), NOTHING),
    ] {
        survey.add(name, auto(), pod, follows);
    }

    survey.check(&setup(&survey.ns, &["bumper"]).start());
}

#[test]
fn annotations_opt_in_name_sources_and_leave_them_out() {
    let mut survey = Survey::new();
    let (idle, user) = (|| pod(json!({})), || pod(env_from("app")));
    let excluding = |list: &str| auto().with(json!({"bumper.dev/exclude": list}));
    survey.add("configmaps", json!({"bumper.dev/configmaps": "absent, app"}), idle(), THE_CONFIGMAP);
    survey.add("secrets", json!({"bumper.dev/secrets": "app"}), user(), THE_SECRET);
    let widened = auto().with(json!({"bumper.dev/configmaps": "app"}));
    survey.add("widened", widened, pod(env_keys()), [true, true, true, false]);
    survey.add("no-configmap", excluding("configmap/app"), user(), THE_SECRET);
    survey.add("no-secret", excluding("configmap/absent, secret/app"), user(), THE_CONFIGMAP);
    let strangers = [
        ("plain", json!({})),
        ("declined", json!({"bumper.dev/auto": "false"})),
        ("reloader", json!({"reloader.stakater.com/auto": "true"})),
        ("wave", json!({"wave.pusher.com/update-on-config-change": "true"})),
    ]
    .map(|(name, annotations)| survey.add(name, annotations, user(), NOTHING));

    survey.check(&survey.ns.bumper().preset("workloads").config(json!({"secrets": true})).start());

    for stranger in strangers {
        assert_eq!(stranger.record(), None, "the record of {}", stranger.name);
    }
}

#[test]
fn with_auto_in_the_rule_every_workload_is_in_unless_it_opts_out() {
    let mut survey = Survey::new();
    for (name, annotations, follows) in [
        ("plain", json!({}), USED_KEYS),
        ("out", json!({"bumper.dev/auto": "false"}), NOTHING),
        ("partly-out", json!({"bumper.dev/exclude": "secret/app"}), [true, false, false, false]),
        ("out-but-named", json!({"bumper.dev/auto": "false", "bumper.dev/secrets": "app"}), THE_SECRET),
        ("reloader-out", json!({"reloader.stakater.com/auto": "false"}), NOTHING),
    ] {
        survey.add(name, annotations, pod(env_keys()), follows);
    }

    survey.check(&setup(&survey.ns, &["bumper", "reloader"]).rule(json!({"auto": true})).start());
}

#[test]
fn a_custom_kind_is_bumped_in_its_pod_template_and_never_given_one() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let model = |name, annotations: Value, spec: Value| {
        ns.create(MODEL.dependent(name, &[]).with(json!({"metadata": {"annotations": annotations}, "spec": spec})))
    };
    let web = model("web", auto(), json!({"worker": {"spec": pod_using("app"), "unknown": [1, 2]}}));
    let bare = model("bare", json!({"bumper.dev/configmaps": "app"}), json!({}));
    let (before, untouched) = (web.get()["spec"].take(), bare.version());
    let rule = json!({"kinds": [MODEL.reference()], "podTemplate": "$.spec.worker"});
    let bumper = setup(&ns, &["bumper"]).rule(rule).start();

    app.edit();

    bumper.settle();
    let counter = json!({"worker": {"metadata": {"annotations": {"bumper.dev/counter": "1"}}}});
    assert_eq!(web.get()["spec"], before.with(counter));
    assert_mentions(&bare.wait_for_event("InvalidAnnotation")["note"].to_string(), &["pod template", "spec.worker"]);
    assert_eq!(bare.version(), untouched);
}

#[test]
fn edits_of_a_configmap_and_a_secret_close_together_add_one_annotation_to_the_template() {
    let Survey { ns, sources: [configmap, secret], .. } = Survey::new();
    let workloads = WORKLOADS.map(|kind| ns.create(manifest(kind, "web", auto(), pod(env_from("app")))));
    let specs = workloads.each_ref().map(|workload| workload.get()["spec"].take());
    let bumper = setup(&ns, &["bumper"]).rule(json!({"quiet": "2s"})).start();

    configmap.edit();
    std::thread::sleep(Duration::from_millis(200));
    secret.edit();

    bumper.expect_counters(&workloads.each_ref().map(|workload| (workload, 1)));
    for (workload, spec) in workloads.iter().zip(specs) {
        let counter = json!({"template": {"metadata": {"annotations": {"bumper.dev/counter": "1"}}}});
        assert_eq!(workload.get()["spec"], spec.with(counter));
    }
}

#[test]
fn a_used_key_is_followed_into_binary_data_and_out_of_existence() {
    let ns = Namespace::new();
    let app = ns.create(configmap("app").with(json!({"data": null, "binaryData": {"value": "AAE="}})));
    let web = deployment(&ns, "web", auto(), volumes(items(), &[""]));
    let bumper = ns.bumper().preset("workloads").start();

    for (data, count) in [(json!({"other": "AAE="}), 0), (json!({"value": "AAI="}), 1), (json!({"value": null}), 2)] {
        app.patch(json!({"binaryData": data}));
        bumper.expect_counters(&[(&web, count)]);
    }
}

#[test]
fn an_operator_that_overwrites_its_deployment_gets_a_warning_and_no_further_rollout() {
    let ns = Namespace::new();
    let (app, desired) = (ns.configmap("app"), manifest(DEPLOYMENT, "web", auto(), pod_using("app")));
    let web = ns.create(desired.clone());
    let bumper = ns.bumper().preset("workloads").start();
    app.edit();
    web.wait_for_counter(1);

    let warning = wait_for("the Warning", || {
        web.replace(&desired);
        web.events("RecordContested").pop()
    });

    assert_eq!(warning["type"], "Warning");
    assert_eq!(web.counter(), 0);
    let patches = bumper.proxy.requests(web.requests("patch"));
    let writes = patches.iter().filter(|patch| patch.status == Some(200)).count();
    assert!(writes <= 12, "it fought for {writes} rounds");
    assert_eq!(web.events("Bumped").len(), 1);
}
