//! Workloads that carry the annotations of Stakater Reloader or of Wave work unedited.

use std::time::{Duration, Instant};

use crate::support::workload::*;
use crate::support::*;

const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
const MATCH: &str = "reloader.stakater.com/match";
const RELOAD: &str = "configmap.reloader.stakater.com/reload";
const WAVE: &str = "wave.pusher.com/update-on-config-change";

#[test]
fn reloaders_annotations_follow_whole_objects() {
    let mut survey = Survey::new();
    survey.sources[0].annotate(MATCH, "true");
    survey.sources[1].annotate(MATCH, "True");
    for (index, yes) in ["1", "t", "T", "TRUE", "true", "True"].into_iter().enumerate() {
        survey.add(&format!("auto-{index}"), json!({AUTO: yes}), pod(env_keys()), ALL);
    }
    for (name, annotations, follows) in [
        ("yes", json!({AUTO: "yes"}), NOTHING),
        ("false", json!({AUTO: "false"}), NOTHING),
        ("false-but-named", json!({AUTO: "false", RELOAD: "app"}), THE_CONFIGMAP),
        ("configmaps", json!({"configmap.reloader.stakater.com/auto": "true"}), THE_CONFIGMAP),
        ("secrets", json!({"secret.reloader.stakater.com/auto": "true"}), THE_SECRET),
        ("search", json!({SEARCH: "true"}), THE_CONFIGMAP),
        ("inexact-search", json!({SEARCH: "True"}), NOTHING),
        (
            "no-configmap",
            json!({AUTO: "true", "configmaps.exclude.reloader.stakater.com/reload": "x, app"}),
            THE_SECRET,
        ),
        ("no-secret", json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "app"}), THE_CONFIGMAP),
        ("exclusions-are-plain", json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "a.*"}), ALL),
        ("not-honoured", auto(), NOTHING),
    ] {
        survey.add(name, annotations, pod(env_keys()), follows);
    }
    for (name, annotations, follows) in [
        ("name", json!({RELOAD: "absent , app "}), THE_CONFIGMAP),
        ("pattern", json!({RELOAD: "x.*, a[p]+"}), THE_CONFIGMAP),
        ("secret-pattern", json!({"secret.reloader.stakater.com/reload": "ap."}), THE_SECRET),
        ("part-of-the-name", json!({RELOAD: "ap, p+, a|x"}), NOTHING),
        ("excluded", json!({RELOAD: "a.*", "configmaps.exclude.reloader.stakater.com/reload": "app"}), NOTHING),
        ("search-unused", json!({SEARCH: "true"}), NOTHING),
    ] {
        survey.add(name, annotations, pod(json!({})), follows);
    }
    for (name, own, follows) in [
        ("template", json!({}), ALL),
        ("metadata-wins", json!({AUTO: "false"}), NOTHING),
        ("each-kind-falls-back", json!({RELOAD: "other"}), THE_SECRET),
    ] {
        let template = json!({"spec": {"template": {"metadata": {"annotations": {AUTO: "true"}}}}});
        survey.add_object(manifest(DEPLOYMENT, name, own, pod(env_keys())).with(template), follows);
    }

    survey.check(&setup(&survey.ns, &["reloader"]).start());
}

#[test]
fn a_source_that_reloader_is_told_to_ignore_never_bumps_even_if_named() {
    let mut survey = Survey::new();
    survey.sources[0].annotate("reloader.stakater.com/ignore", "true");
    survey.sources[1].annotate("reloader.stakater.com/ignore", "True");
    survey.add("auto", json!({AUTO: "true"}), pod(env_from("app")), THE_SECRET);
    survey.add("name", json!({RELOAD: "app"}), pod(json!({})), NOTHING);
    survey.add("pattern", json!({RELOAD: "a.*"}), pod(json!({})), NOTHING);

    survey.check(&setup(&survey.ns, &["reloader"]).start());
}

#[test]
fn a_pause_period_gives_one_bump_that_long_after_the_first_change() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let annotations = json!({AUTO: "true", "deployment.reloader.stakater.com/pause-period": "0m2.5s"});
    let [burst, busy] = [("burst", "app"), ("busy", "restless")]
        .map(|(name, source)| deployment(&ns, name, annotations.clone(), pod_using(source)));
    let restless = ns.configmap("restless");
    // Only the pause period can then end the wait.
    let bumper = setup(&ns, &["reloader"]).rule(json!({"maxWait": "1h"})).start();

    let start = Instant::now();
    app.edit();
    app.edit();
    wait_until("a bump while the edits go on", || {
        restless.edit();
        assert_eq!(busy.get()["spec"]["paused"], Value::Null);
        busy.counter() > 0
    });

    let waited = start.elapsed();
    assert!(waited >= Duration::from_millis(2_500), "it waited {waited:?}");
    bumper.expect_counters(&[(&burst, 1)]);
}

#[test]
fn waves_annotations_follow_what_wave_does() {
    let mut survey = Survey::new();
    let opted_in = || json!({WAVE: "true"});
    survey.add("env", opted_in(), pod(env_keys()), USED_KEYS);
    survey.add("env-from", opted_in(), pod(env_from("app")), ALL);
    survey.add("volume-items", opted_in(), volumes(items(), &[""]), ALL);
    survey.add("projected", opted_in(), projected(json!({})), ALL);
    survey.add("projected-items", opted_in(), projected(items()), USED_KEYS);
    survey.add("inexact", json!({WAVE: "True"}), pod(env_from("app")), NOTHING);
    let (configmaps, secrets) = ("wave.pusher.com/extra-configmaps", "wave.pusher.com/extra-secrets");
    let elsewhere = Namespace::new();
    elsewhere.configmap("app");
    for (name, annotations, follows) in [
        ("extra-configmaps", json!({WAVE: "true", configmaps: "absent,app"}), THE_CONFIGMAP),
        ("extra-secrets", json!({WAVE: "true", secrets: "app"}), THE_SECRET),
        ("own-namespace", json!({WAVE: "true", configmaps: format!("{}/app", survey.ns.name)}), THE_CONFIGMAP),
        ("other-namespace", json!({WAVE: "true", configmaps: format!("{}/app", elsewhere.name)}), NOTHING),
        ("extras-alone", json!({configmaps: "app", secrets: "app"}), NOTHING),
    ] {
        survey.add(name, annotations, pod(json!({})), follows);
    }

    survey.check(&setup(&survey.ns, &["wave"]).start());
}
