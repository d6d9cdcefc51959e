//! When the cluster is unreachable or set up wrongly, bumper says what to do, and recovers once it can.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use crate::support::*;

const FAILURES: &str = r#"bumper_watch_errors_total{resource="configmaps"}"#;

/// Waits for four failures, which backoff must spread over 250 + 500 + 1,000 ms, less at most half for jitter.
fn assert_backs_off(bumper: &Bumper, since: Instant) {
    wait_until("four failures", || bumper.metric(FAILURES) >= 4);
    assert!(since.elapsed() >= Duration::from_millis(875), "four failures in {:?}", since.elapsed());
}

/// Returns the complaints logged so far, and asserts that none is a repeat.
fn distinct_complaints(bumper: &Bumper) -> String {
    let lines: Vec<_> = bumper.complaints().into_iter().map(|line| line.with(json!({"timestamp": null}))).collect();
    for (n, line) in lines.iter().enumerate() {
        assert!(!lines[..n].contains(line), "logged twice: {line}");
    }
    assert!(lines.len() <= 4, "{lines:#?}");
    json!(lines).to_string()
}

#[test]
fn without_a_kubeconfig_it_exits_1_and_says_how_to_give_one() {
    let process = command(&["run"], &[], &scratch_dir());

    assert_eq!(process.exit_code(), Some(1));
    assert_mentions(&process.stderr(), &["--kubeconfig", "KUBECONFIG"]);
}

#[test]
fn a_kubeconfig_or_context_that_does_not_exist_is_named() {
    let process = command(&["run", "--kubeconfig", "absent.yaml"], &[], &scratch_dir());
    assert_eq!(process.exit_code(), Some(1));
    assert_mentions(&process.stderr(), &["absent.yaml"]);

    let bumper = Namespace::new().bumper().flags(&["--context", "staging"]).spawn();
    assert_eq!(bumper.process.exit_code(), Some(1));
    assert_mentions(&bumper.process.stderr(), &["staging"]);
}

#[test]
fn with_its_port_in_use_it_exits_1_and_names_the_flag() {
    let squatter = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = squatter.local_addr().unwrap().to_string();

    let bumper = Namespace::new().bumper().flags(&["--listen", &address]).spawn();

    assert_eq!(bumper.process.exit_code(), Some(1));
    assert_mentions(&bumper.process.stderr(), &[&address, "--listen"]);
}

#[test]
fn an_unreachable_server_is_waited_for_at_the_start_and_later() {
    let plane = Plane::borrow();
    plane.install(MODEL);
    let ns = plane.namespace();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().direct();
    setup.grant_rights();
    plane.stop_api_server();

    let start = Instant::now();
    let bumper = setup.spawn_as_granted();
    assert_backs_off(&bumper, start);
    assert_mentions(&distinct_complaints(&bumper), &["API server"]);
    assert_eq!((bumper.http("/healthz").0, bumper.http("/readyz").0), (200, 503));
    plane.start_api_server();
    web.wait_for_record();

    plane.stop_api_server();
    bumper.wait_for_metric("bumper_watch_up", 0);
    assert_eq!(bumper.http("/healthz").0, 200);
    plane.start_api_server();
    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    bumper.wait_for_metric("bumper_watch_up", 2);
}

#[test]
fn a_rule_waits_for_its_crd_while_the_others_work() {
    const MISSING: &str = r#"bumper_kind_missing{resource="kubedirectorclusters.kubedirector.hpe.com"}"#;
    let plane = Plane::borrow();
    plane.install(MODEL);
    let ns = plane.namespace();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let rules = json!({"rules": [rule(), {"preset": "kubedirector", "quiet": "0s"}]});

    let bumper = ns.bumper().config(rules).start();
    assert_eq!(bumper.metric(MISSING), 1);
    app.edit();
    web.wait_for_counter(1);
    let probes = wait_for("four looks for the kind", || {
        let mut probes = bumper.proxy.requests(Filter::ANY);
        probes.retain(|request| request.path.ends_with(KD_CLUSTER.version));
        (probes.len() >= 4).then_some(probes)
    });
    assert!(probes[3].at - probes[0].at >= Duration::from_millis(875), "{probes:#?}");
    let mut said = bumper.logs("CRD");
    assert_eq!(said.len(), 1, "{said:#?}");
    assert_mentions(&said.remove(0).to_string(), &[KD_CLUSTER.plural, "install"]);

    plane.install(KD_CLUSTER);
    let spark = ns.kd_cluster("spark", &["app"]);
    spark.wait_for_record();
    app.edit();

    bumper.expect_counters(&[(&web, 2), (&spark, 1)]);
    assert_eq!(bumper.metric(MISSING), 0);
}

#[test]
fn a_missing_right_to_read_is_named_and_heals() {
    for verb in ["list", "watch"] {
        let ns = Namespace::new();
        let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));

        let start = Instant::now();
        let bumper = ns.bumper().withholding(verb).spawn();
        assert_backs_off(&bumper, start);
        assert_mentions(&distinct_complaints(&bumper), &[verb, "configmaps", "models", "grant"]);
        assert_eq!(bumper.metric("bumper_watch_up"), 0);

        bumper.grant_all_rights();
        bumper.wait_until_ready();
        web.wait_for_record();
        app.edit();
        bumper.expect_counters(&[(&web, 1)]);
    }
}

#[test]
fn a_missing_right_to_write_is_named_and_heals_without_losing_a_change() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let (web, api) = (ns.model("web", &["app"]), ns.model("api", &["app"]));
    let bumper = ns.bumper().withholding("patch").spawn();

    bumper.proxy.wait_for_requests(web.requests("patch"), 7);
    assert_mentions(&distinct_complaints(&bumper), &["patch", "models", "grant"]);
    assert!(bumper.metric(r#"bumper_errors_total{reason="forbidden"}"#) > 0);
    app.edit();
    bumper.wait_for_metric("bumper_source_changes_total", 1);

    bumper.grant_all_rights();
    bumper.expect_counters(&[(&web, 1), (&api, 1)]);
}
