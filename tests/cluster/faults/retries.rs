//! After any failure: back off, read the dependent afresh, decide again, write.

use std::time::Duration;

use crate::support::*;

/// A ConfigMap and its adopted dependent, under a bumper whose next request will be the bump.
fn adopted(flags: &[&str]) -> (Object, Object, Bumper) {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().flags(flags).start();
    bumper.settle();
    bumper.proxy.forget();
    (app, web, bumper)
}

fn rival(dependent: &Object, write: fn(&Object)) -> Fault {
    let dependent = dependent.clone();
    Fault::rival(move || write(&dependent))
}

fn story(bumper: &Bumper, dependent: &Object) -> Vec<String> {
    outline(&bumper.proxy.requests(dependent.requests("*")))
}

#[test]
fn each_conflict_is_followed_by_a_longer_wait_a_fresh_read_and_a_write() {
    let (app, web, bumper) = adopted(&["--retry-initial", "100ms"]);
    bumper.proxy.inject(web.requests("patch"), 4, rival(&web, Object::touch));

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    let requests = bumper.proxy.requests(web.requests("*"));
    assert_eq!(outline(&requests), [["patch 409", "get 200"].repeat(4), vec!["patch 200"]].concat());
    // Jitter takes at most half of 100, 200, 400 and 800 ms.
    for (attempt, least) in requests.chunks(2).zip([50, 100, 200, 400]) {
        let wait = attempt[1].at - attempt[0].at;
        assert!(wait >= Duration::from_millis(least), "waited {wait:?}, not {least} ms");
    }
    assert!(web.annotation("example.com/touched").is_some(), "the rival's write was lost");
    assert_eq!(bumper.metric("bumper_conflicts_total"), 4);
    assert_eq!(bumper.metric("bumper_errors_total"), 0);
}

#[test]
fn the_wait_stops_growing_at_retry_max_and_bumper_never_gives_up() {
    let (app, web, bumper) = adopted(&["--retry-initial", "2ms", "--retry-max", "10ms"]);
    // Doubled without a cap, the last of these waits would take years.
    bumper.proxy.inject(web.requests("patch"), 70, Fault::Status(500));

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_rival_increment_is_built_upon() {
    let (app, web, bumper) = adopted(&[]);
    bumper.proxy.inject(web.requests("patch"), 1, rival(&web, |web| web.annotate("bumper.dev/counter", "10")));

    app.edit();

    bumper.expect_counters(&[(&web, 11)]);
}

#[test]
fn a_dependent_that_drops_the_reference_during_a_conflict_is_not_bumped() {
    let (app, web, bumper) = adopted(&[]);
    let drop_reference = rival(&web, |web| web.patch(json!({"spec": {"configMaps": []}})));
    bumper.proxy.inject(web.requests("patch"), 1, drop_reference);

    app.edit();

    bumper.wait_for_metric("bumper_conflicts_total", 1);
    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn a_dependent_that_is_gone_ends_the_retries() {
    let (app, web, bumper) = adopted(&[]);
    // With the watch silent, only the 404 can tell bumper.
    bumper.proxy.hold_watches(MODEL);
    bumper.proxy.inject(web.requests("patch"), 1, rival(&web, Object::delete));

    app.edit();

    bumper.proxy.wait_for_requests(web.requests("patch"), 1);
    wait_until("the 404", || story(&bumper, &web) == ["patch 404"]);
    bumper.wait_until_idle();
    bumper.proxy.release_watches(MODEL);
    bumper.settle();
    assert_eq!(story(&bumper, &web), ["patch 404"]);
}

#[test]
fn a_dependent_that_is_recreated_during_a_conflict_is_not_bumped() {
    let (app, web, bumper) = adopted(&[]);
    let recreate = rival(&web, |web| {
        web.delete();
        web.ns.model("web", &["app"]);
    });
    bumper.proxy.inject(web.requests("patch"), 1, recreate);

    app.edit();

    wait_until("the conflict", || story(&bumper, &web).contains(&"patch 409".into()));
    web.wait_for_record();
    bumper.expect_counters(&[(&web, 0)]);
}

#[test]
fn each_kind_of_refusal_is_counted_and_retried() {
    for (status, reason) in
        [(500, "server"), (503, "server"), (403, "forbidden"), (422, "rejected"), (429, "throttled")]
    {
        let (app, web, bumper) = adopted(&[]);
        bumper.proxy.inject(web.requests("patch"), 1, Fault::Status(status));

        app.edit();

        bumper.expect_counters(&[(&web, 1)]);
        assert_eq!(story(&bumper, &web), [&format!("patch {status}"), "get 200", "patch 200"]);
        assert_eq!(bumper.metric(&format!(r#"bumper_errors_total{{reason="{reason}"}}"#)), 1);
        assert_eq!(bumper.metric("bumper_errors_total"), 1);
    }
}

#[test]
fn the_servers_request_to_wait_is_honoured() {
    let (app, web, bumper) = adopted(&[]);
    bumper.proxy.inject(web.requests("patch"), 1, Fault::Throttle(1));

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    let requests = bumper.proxy.requests(web.requests("*"));
    assert_eq!(outline(&requests), ["patch 429", "get 200", "patch 200"]);
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(1));
}

#[test]
fn a_failed_read_is_retried_before_any_write() {
    let (app, web, bumper) = adopted(&[]);
    bumper.proxy.inject(web.requests("*"), 3, Fault::Status(500));

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(story(&bumper, &web), ["patch 500", "get 500", "get 500", "get 200", "patch 200"]);
}

#[test]
fn a_write_whose_reply_is_lost_is_not_repeated() {
    let (app, web, bumper) = adopted(&[]);
    // With the watch silent, only the GET can show that the write landed.
    bumper.proxy.hold_watches(MODEL);
    bumper.proxy.inject(web.requests("patch"), 1, Fault::LoseReply);

    app.edit();

    bumper.proxy.wait_for_requests(web.requests("get"), 1);
    bumper.wait_until_idle();
    bumper.proxy.release_watches(MODEL);
    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(story(&bumper, &web), ["patch unanswered", "get 200"]);
    assert_eq!(bumper.metric(r#"bumper_errors_total{reason="network"}"#), 1);
}

#[test]
fn a_request_that_hangs_is_given_up_and_retried() {
    let (app, web, bumper) = adopted(&["--request-timeout", "2s"]);
    bumper.proxy.inject(web.requests("patch"), 1, Fault::Hang);

    app.edit();

    bumper.expect_counters(&[(&web, 1)]);
    assert_eq!(story(&bumper, &web), ["patch unanswered", "get 200", "patch 200"]);
    assert_eq!(bumper.metric(r#"bumper_errors_total{reason="timeout"}"#), 1);
}

#[test]
fn a_request_that_hangs_delays_no_other_dependent() {
    let (app, web, bumper) = adopted(&["--request-timeout", "10m"]);
    let api = web.ns.model("api", &["app"]);
    api.wait_for_record();
    bumper.proxy.inject(web.requests("patch"), 1, Fault::Hang);

    app.edit();

    api.wait_for_counter(1);
    assert_eq!(web.counter(), 0);
}

#[test]
fn changes_during_the_retries_share_one_bump() {
    let (app, web, bumper) = adopted(&["--retry-max", "100ms"]);
    let api = web.ns.model("api", &["app"]);
    api.wait_for_record();
    bumper.proxy.inject(web.requests("*"), ALWAYS, Fault::Status(500));
    for count in 1..=3 {
        app.edit();
        api.wait_for_counter(count);
    }

    bumper.proxy.heal();

    bumper.expect_counters(&[(&web, 1), (&api, 3)]);
}

#[test]
fn a_change_during_the_write_gets_a_bump_of_its_own() {
    let (app, web, bumper) = adopted(&[]);
    bumper.proxy.inject(web.requests("patch"), 1, rival(&app, Object::edit));

    app.edit();

    bumper.expect_counters(&[(&web, 2)]);
}
