//! The `kubedirector` preset works, and bumper has none of the faults of KubeDirector's own controller.

use crate::support::*;

const HASH_CHANGES: &str = "kubedirector.hpe.com/hashChangeCounter";

#[test]
fn without_a_config_a_change_bumps_the_clusters_of_its_namespace_that_list_it() {
    let plane = Plane::borrow();
    plane.install(KD_CLUSTER);
    let (ns, other) = (plane.namespace(), plane.namespace());
    let (app, other_app) = (ns.configmap("app"), other.configmap("app"));
    let (spark, kafka) = (ns.kd_cluster("spark", &["app"]), ns.kd_cluster("kafka", &["db", "app"]));
    let bystander = ns.kd_cluster("bystander", &["db"]);
    let namesake = other.kd_cluster("spark", &["app"]);
    let bumper = ns.bumper().without_config().direct().start();

    app.edit();
    bumper.expect_counters(&[(&spark, 1), (&kafka, 1), (&bystander, 0), (&namesake, 0)]);

    // An empty config file means the same as having none.
    let bumper = bumper.stop().spelled("").start();
    other_app.edit();
    namesake.wait_for_counter(1);

    let _bumper = bumper.stop().spelled("---\n# Nothing yet.\n").start();
    other_app.edit();
    namesake.wait_for_counter(2);
    assert_eq!(spark.counter(), 1);
}

#[test]
fn only_labelled_configmaps_are_followed_whatever_the_value() {
    let ns = Namespace::new();
    let blank = ns.create(configmap("blank").with(json!({"metadata": {"labels": {CM_TYPE: ""}}})));
    let plain = ns.create(configmap("plain").with(json!({"metadata": {"labels": null}})));
    let (spark, kafka) = (ns.kd_cluster("spark", &["blank"]), ns.kd_cluster("kafka", &["plain"]));
    let bumper = ns.bumper().preset("kubedirector").start();

    blank.edit();
    plain.edit();

    bumper.expect_counters(&[(&spark, 1), (&kafka, 0)]);
    for request in bumper.proxy.requests(Filter::new("*", "configmaps")).iter().filter(|it| !it.is_version_probe()) {
        assert_mentions(&request.query, &[&format!("labelSelector={CM_TYPE}")]);
    }
}

#[test]
fn labels_and_annotations_count_as_content() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let bumper = ns.bumper().preset("kubedirector").start();

    app.label(CM_TYPE, "model");
    spark.wait_for_counter(1);
    app.annotate("example.com/owner", "data");

    bumper.expect_counters(&[(&spark, 2)]);
}

#[test]
fn one_patch_raises_both_of_the_operators_counters_from_where_it_left_them() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let bumper = ns.bumper().preset("kubedirector").start();
    assert_eq!(spark.annotation(HASH_CHANGES), None, "adoption raises no counter");
    spark.annotate(HASH_CHANGES, "8");
    spark.annotate(KD_CLUSTER.counter_key(), "3");
    bumper.settle();
    bumper.proxy.forget();

    app.edit();

    bumper.expect_counters(&[(&spark, 4)]);
    assert_eq!(spark.annotation(HASH_CHANGES).unwrap(), "9");
    assert_eq!(outline(&bumper.proxy.requests(spark.requests("*"))), ["patch 200"]);
}

#[test]
fn a_counter_of_the_users_own_replaces_both_of_the_presets() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let counter = json!({"counter": {"key": KD_CLUSTER.counter_key()}});
    let bumper = ns.bumper().preset("kubedirector").rule(counter).start();

    app.edit();

    bumper.expect_counters(&[(&spark, 1)]);
    assert_eq!(spark.annotation(HASH_CHANGES), None);
}

#[test]
fn a_name_does_not_match_across_namespaces() {
    let (ns, other) = (Namespace::new(), Namespace::new());
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    other.configmap("app");
    let namesake = other.kd_cluster("spark", &["app"]);
    let reaching = other.kd_cluster("reaching", &[&format!("{}/app", ns.name)]);
    let bumper = ns.bumper().preset("kubedirector").config(json!({"namespaces": [ns.name, other.name]})).start();

    app.edit();

    bumper.expect_counters(&[(&spark, 1), (&namesake, 0), (&reaching, 0)]);
}

#[test]
fn a_conflict_is_resolved_from_the_fresh_copy() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let bumper = ns.bumper().preset("kubedirector").start();
    bumper.settle();
    // With the watch silent, only the GET can tell bumper of the new version and counter.
    bumper.proxy.hold_watches(KD_CLUSTER);
    bumper.proxy.forget();
    spark.annotate(KD_CLUSTER.counter_key(), "7");
    spark.annotate(HASH_CHANGES, "2");

    app.edit();

    spark.wait_for_counter(8);
    bumper.proxy.release_watches(KD_CLUSTER);
    bumper.expect_counters(&[(&spark, 8)]);
    assert_eq!(outline(&bumper.proxy.requests(spark.requests("*"))), ["patch 409", "get 200", "patch 200"]);
    assert_eq!(spark.annotation(HASH_CHANGES).unwrap(), "3");
}

#[test]
fn retries_do_not_increment_again() {
    let ns = Namespace::new();
    let (app, spark) = (ns.configmap("app"), ns.kd_cluster("spark", &["app"]));
    let bumper = ns.bumper().preset("kubedirector").start();
    bumper.proxy.inject(spark.requests("patch"), 3, Fault::Status(500));

    app.edit();

    bumper.expect_counters(&[(&spark, 1)]);
}

#[test]
fn starting_bumps_nothing() {
    let ns = Namespace::new();
    ns.configmap("app");
    let spark = ns.kd_cluster("spark", &["app"]);

    let bumper = ns.bumper().preset("kubedirector").start();
    bumper.expect_counters(&[(&spark, 0)]);

    let bumper = bumper.stop().start();
    bumper.expect_counters(&[(&spark, 0)]);
}

#[test]
fn a_cluster_that_is_backing_off_keeps_no_other_waiting() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let (broken, spark) = (ns.kd_cluster("broken", &["app"]), ns.kd_cluster("spark", &["app"]));
    // Only one write may run at a time, and the backoff is longer than any test would wait.
    let flags = ["--concurrency", "1", "--retry-initial", "10m", "--retry-max", "10m"];
    let bumper = ns.bumper().preset("kubedirector").flags(&flags).start();
    bumper.proxy.inject(broken.requests("patch"), ALWAYS, Fault::Status(500));

    app.edit();
    spark.wait_for_counter(1);
    bumper.wait_for_metric(r#"bumper_pending{state="retrying"}"#, 1);
    app.edit();

    spark.wait_for_counter(2);
    assert_eq!(broken.counter(), 0);
}
