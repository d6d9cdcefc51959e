//! What delays a bump without losing it: `holdWhile`, `perMinute`, and the annotations `pause` and `quiet`.

use std::time::Duration;

use crate::support::*;

const HELD: &str = r#"bumper_pending{state="held"}"#;

#[test]
fn a_held_or_paused_bump_survives_a_crash_and_comes_once() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let [free, upgrading, locked, paused] = ["free", "upgrading", "locked", "paused"].map(|it| ns.model(it, &["app"]));
    upgrading.patch(json!({"spec": {"phase": "Upgrading"}}));
    locked.patch(json!({"spec": {"lock": "backup"}}));
    paused.annotate("bumper.dev/pause", "true");
    let holds = json!([{"path": "$.spec.phase", "in": ["Upgrading"]}, {"path": "$.spec.lock", "exists": true}]);
    let bumper = ns.bumper().rule(json!({"holdWhile": holds})).start();

    app.edit();
    free.wait_for_counter(1);
    app.edit();
    bumper.expect_counters(&[(&free, 2), (&upgrading, 0), (&locked, 0), (&paused, 0)]);
    assert_eq!(bumper.metric(HELD), 3);

    let setup = bumper.kill();
    locked.patch(json!({"spec": {"lock": null}}));
    let bumper = setup.start();
    bumper.expect_counters(&[(&free, 2), (&upgrading, 0), (&locked, 1), (&paused, 0)]);

    upgrading.patch(json!({"spec": {"phase": "Running"}}));
    paused.annotate("bumper.dev/pause", Value::Null);
    bumper.expect_counters(&[(&free, 2), (&upgrading, 1), (&locked, 1), (&paused, 1)]);
    assert_eq!(bumper.metric(HELD), 0);
}

#[test]
fn a_hold_that_begins_just_before_the_write_is_honoured() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    let rival = web.clone();
    bumper.proxy.inject(web.requests("patch"), 1, Fault::rival(move || rival.annotate("bumper.dev/pause", "true")));

    app.edit();
    bumper.wait_for_metric(HELD, 1);
    bumper.expect_counters(&[(&web, 0)]);

    web.annotate("bumper.dev/pause", "false");
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn paced_bumps_survive_a_crash_and_keep_their_distance() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let models = ["a", "b", "c", "d"].map(|name| ns.model(name, &["app"]));
    let total = || models.iter().map(Object::counter).sum::<i64>();
    let bumper = ns.bumper().rule(json!({"perMinute": 1})).start();

    app.edit();
    wait_until("the first bump", || total() > 0);
    // `perMinute` does not apply to an adoption, which is written after every bump that is due.
    ns.model("late", &["other"]).wait_for_record();
    bumper.wait_for_metric("bumper_pending", 3);
    assert_eq!(total(), 1);

    let bumper = bumper.kill().rule(json!({"perMinute": 60})).start();
    wait_until("the other bumps", || total() >= 4);
    assert_eq!(models.each_ref().map(Object::counter), [1; 4]);
    let patches = bumper.proxy.requests(Filter::new("patch", "models"));
    assert_eq!(outline(&patches), ["patch 200"; 3]);
    // Three bumps are two seconds apart in all, less any delay that the first request met on its way.
    assert!(patches[2].at - patches[0].at > Duration::from_secs(1), "the bumps came in a burst");
}

#[test]
fn the_quiet_annotation_overrides_the_rule_and_a_bad_one_is_reported() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let [plain, patient, typo] = ["plain", "patient", "typo"].map(|name| ns.model(name, &["app"]));
    patient.annotate("bumper.dev/quiet", "1h");
    typo.annotate("bumper.dev/quiet", "soon");
    let bumper = ns.bumper().start();
    let warning = typo.wait_for_event("InvalidAnnotation");
    assert_eq!(warning["type"], "Warning");
    assert_mentions(warning["note"].as_str().unwrap(), &["bumper.dev/quiet"]);

    app.edit();
    plain.wait_for_counter(1);
    ns.model("late", &["other"]).wait_for_record();
    assert_eq!(patient.counter(), 0);
    assert_eq!(typo.events("InvalidAnnotation").len(), 1);

    patient.annotate("bumper.dev/quiet", "0s");
    typo.annotate("bumper.dev/quiet", Value::Null);
    bumper.expect_counters(&[(&plain, 1), (&patient, 1), (&typo, 1)]);
}

#[test]
fn bumps_that_piled_up_behind_a_failure_keep_to_the_pace() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let models = ["a", "b", "c", "d"].map(|name| ns.model(name, &["app"]));
    let bumper = ns.bumper().rule(json!({"perMinute": 60})).flags(&["--retry-max", "100ms"]).start();
    bumper.proxy.inject(Filter::new("patch", "models"), ALWAYS, Fault::Status(500));
    app.edit();
    bumper.wait_for_metric(r#"bumper_pending{state="retrying"}"#, 4);
    bumper.proxy.heal();

    bumper.expect_counters(&models.each_ref().map(|model| (model, 1)));
    let mut landed = bumper.proxy.requests(Filter::new("patch", "models"));
    landed.retain(|patch| patch.status == Some(200));
    assert!(
        landed[landed.len() - 1].at - landed[landed.len() - 4].at >= Duration::from_secs(3),
        "they came in a burst"
    );
}
