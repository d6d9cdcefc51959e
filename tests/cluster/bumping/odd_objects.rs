//! One malformed object does not affect any other.

use crate::support::*;

const RECORD: &str = "seen.bumper.dev/kubedirector";

#[test]
fn connections_of_any_shape_harm_no_other_cluster() {
    let ns = Namespace::new();
    let (app, healthy) = (ns.configmap("app"), ns.kd_cluster("healthy", &["app"]));
    let create_odd = |prefix: &str| {
        let shapes = [
            json!(null),
            json!("app"),
            json!([1, 2]),
            json!({"configmaps": null}),
            json!({"configmaps": 7}),
            json!({"configmaps": [null, 7, true, {"name": "app"}, ["app"]]}),
            json!({"configmaps": ["", "../app", "a b\n", "x".repeat(1000)]}),
        ];
        for (n, connections) in shapes.into_iter().enumerate() {
            // This is assigned directly, because a merge would drop the nulls.
            let mut cluster = KD_CLUSTER.dependent(&format!("{prefix}-{n}"), &[]);
            cluster["spec"]["connections"] = connections;
            ns.create(cluster);
        }
    };
    create_odd("listed");
    let bumper = ns.bumper().preset("kubedirector").start();
    create_odd("watched");
    let mixed = KD_CLUSTER.dependent("mixed", &[]).with(json!({"spec": {"connections": {"configmaps": [7, "app"]}}}));
    let mixed = ns.create(mixed);
    mixed.wait_for_record();

    app.edit();

    bumper.expect_counters(&[(&healthy, 1), (&mixed, 1)]);
    assert_eq!(bumper.metric("bumper_watch_errors_total"), 0);
}

#[test]
fn a_corrupt_record_is_adopted_again() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let mut bumper = ns.bumper().preset("kubedirector").start();

    for junk in ["", "not json", "[]", r#"{"v":1"#, r#"{"v":"one"}"#] {
        let setup = bumper.stop();
        spark.annotate(RECORD, junk);
        bumper = setup.start();
        bumper.expect_counters(&[(&spark, 0)]);
        assert_mentions(&spark.record().unwrap(), &[r#""v":1,"#]);
    }

    app.edit();
    bumper.expect_counters(&[(&spark, 1)]);
}

#[test]
fn a_record_of_a_newer_version_is_left_alone_and_reported() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let (future, healthy) = (ns.kd_cluster("future", &["app"]), ns.kd_cluster("healthy", &["app"]));
    future.annotate(RECORD, r#"{"v":2,"shape":["unknown"]}"#);
    let version = future.version();
    let bumper = ns.bumper().preset("kubedirector").start();

    app.edit();

    bumper.expect_counters(&[(&healthy, 1)]);
    assert_eq!(future.version(), version);
    assert_mentions(&bumper.wait_for_log(&format!("{}/future", ns.name)).to_string(), &["newer"]);
}

#[test]
fn a_dependent_with_too_many_sources_gets_a_warning_that_names_the_limit() {
    let ns = Namespace::new();
    let (app, healthy) = (ns.configmap("app"), ns.model("healthy", &["app"]));
    let names: Vec<_> = (0..501).map(|n| format!("c{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let (greedy, at_the_limit) = (ns.model("greedy", &names), ns.model("at-the-limit", &names[..500]));
    let bumper = ns.bumper().start();

    app.edit();
    ns.configmap("c0");

    bumper.expect_counters(&[(&healthy, 1), (&at_the_limit, 1)]);
    let warning = greedy.wait_for_event("LimitExceeded");
    assert_eq!(warning["type"], "Warning");
    assert_mentions(&warning["note"].to_string(), &["500"]);
}
