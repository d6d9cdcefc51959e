//! Watches that break, expire, lag or fall silent.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn a_change_that_a_broken_watch_swallowed_is_delivered() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(CONFIGMAP);
    app.edit();

    bumper.proxy.cut_watches(CONFIGMAP);

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_relist_finds_the_changes_and_deletions_of_the_gap_and_nothing_else() {
    let ns = Namespace::new();
    let [edited, deleted, _] = ["edited", "deleted", "same"].map(|name| ns.configmap(name));
    let [first, second, third] = ["edited", "deleted", "same"].map(|name| ns.model(name, &[name]));
    let bumper = ns.bumper().rule(json!({"onDelete": "bump"})).start();
    bumper.settle();
    bumper.proxy.hold_watches(CONFIGMAP);
    edited.edit();
    deleted.delete();

    bumper.proxy.expire_watches(CONFIGMAP);

    bumper.expect_counters(&[(&first, 1), (&second, 1), (&third, 0)]);
}

#[test]
fn a_relist_finds_the_dependents_that_came_and_went() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let (stayed, went) = (ns.model("stayed", &["app"]), ns.model("went", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(MODEL);
    bumper.proxy.forget();
    went.delete();
    let came = ns.model("came", &["app"]);

    bumper.proxy.expire_watches(MODEL);
    bumper.settle();
    app.edit();

    bumper.expect_counters(&[(&stayed, 1), (&came, 1)]);
    assert_eq!(outline(&bumper.proxy.requests(went.requests("*"))), [""; 0]);
    bumper.wait_for_metric("bumper_dependents", 2);
}

#[test]
fn late_echoes_of_its_own_writes_do_not_make_bumper_write_again() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();
    bumper.proxy.hold_watches(MODEL);
    bumper.proxy.forget();
    for count in 1..=3 {
        app.edit();
        web.wait_for_counter(count);
    }

    bumper.proxy.release_watches(MODEL);

    bumper.expect_counters(&[(&web, 3)]);
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), ["patch 200"; 3]);
}

#[test]
fn a_failing_watch_shows_in_the_metrics_until_it_heals() {
    const UP: &str = r#"bumper_watch_up{resource="configmaps"}"#;
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    bumper.settle();

    bumper.proxy.inject(Filter::new("*", "configmaps"), ALWAYS, Fault::Status(500));
    bumper.proxy.cut_watches(CONFIGMAP);
    bumper.wait_for_metric(UP, 0);
    assert_eq!(bumper.metric(r#"bumper_watch_up{resource="models.example.com"}"#), 1);
    app.edit();

    bumper.proxy.heal();
    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(bumper.metric(UP), 1);
    assert!(bumper.metric(r#"bumper_watch_errors_total{resource="configmaps"}"#) > 0);
}

#[test]
fn a_list_that_hangs_is_given_up_and_retried() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let setup = ns.bumper().flags(&["--request-timeout", "1s"]);
    setup.proxy.inject(Filter::new("list", "configmaps"), 1, Fault::Hang);

    let bumper = setup.start();

    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn each_watch_asks_for_a_timeout_of_its_own_of_8_to_10_minutes() {
    let bumper = Namespace::new().bumper().start();
    let watches = Filter::new("watch", "configmaps");
    for count in 1..=4 {
        bumper.proxy.wait_for_requests(watches.clone(), count);
        bumper.proxy.end_watches(CONFIGMAP);
    }

    let timeout =
        |watch: &Request| watch.query.split('&').find_map(|it| it.strip_prefix("timeoutSeconds=")?.parse().ok());
    let timeouts: BTreeSet<u32> = bumper.proxy.wait_for_requests(watches, 5).iter().filter_map(timeout).collect();
    assert!(timeouts.len() > 1 && timeouts.iter().all(|seconds| (480..=600).contains(seconds)), "{timeouts:?}");
}

/// The cases share a test, so that they wait at the same time. Each must be noticed long before a watch times out.
#[cfg(target_os = "linux")]
#[test]
fn a_dead_connection_and_a_remote_that_hangs_are_noticed_and_a_proxys_timeout_costs_no_list() {
    const REMOTE_UP: &str = r#"bumper_watch_up{resource="remote:configmaps"}"#;
    let hub = copying::plane();
    let (home, from, to) = (hub.namespace(), Namespace::new(), hub.namespace());
    let (source, remote) = (from.configmap("app"), Remote::source(&home, &[&from]));
    let (app, web) = (from.configmap("other"), from.model("web", &["other"]));
    let copier = copying::setup(&home).flags(&["--request-timeout", "5s"]).start();
    let mirror = hub.mirror("edge", remote.pull(&from, &to));
    let bumper = from.bumper().start();
    bumper.settle();
    copier.wait_for_metric(REMOTE_UP, 1);
    to.object(CONFIGMAP, "app").wait_for_value("first");

    bumper.proxy.forget();
    bumper.proxy.silence_watches(CONFIGMAP);
    remote.proxy.hold_watches(CONFIGMAP);
    remote.proxy.inject(Filter::ANY, ALWAYS, Fault::Hang);
    app.edit();
    source.set("second");

    bumper.expect_counters(&[(&web, 1)]);
    assert_mentions(&bumper.process.stderr(), &["cannot watch", "timed out"]);
    // The other watch has been idle meanwhile, so this is what a proxy would do to it.
    bumper.proxy.cut_watches(MODEL);
    bumper.proxy.wait_for_requests(Filter::new("watch", "models"), 1);
    assert!(bumper.proxy.requests(Filter::new("list", "models")).iter().all(Request::is_version_probe));
    assert_eq!(bumper.metric("bumper_watch_errors_total"), 1);

    copier.wait_for_metric(REMOTE_UP, 0);
    assert_mentions(&copier.process.stderr(), &["went silent", "/livez"]);
    remote.proxy.heal();
    remote.proxy.release_watches(CONFIGMAP);
    to.object(CONFIGMAP, "app").wait_for_value("second");
    mirror.wait_for_reason("Copied");
}
