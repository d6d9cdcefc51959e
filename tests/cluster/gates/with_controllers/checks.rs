//! Checks, against a stand-in for Prometheus that answers as each test tells it to.

use std::collections::BTreeMap;

use super::*;
use crate::support::receiver::Post;

const QUERY: &str = r#"errors{namespace="$namespace", app="$name", pod=~"$pods"}"#;
const TOKEN: &str = "hunter2";

macro_rules! vector {
    ($($first:literal $(, $value:literal)*)?) => {
        Answer::Body(concat!(
            r#"{"status":"success","data":{"resultType":"vector","result":["#,
            $(r#"{"value":[1,""#, $first, r#""]}"#, $(r#",{"value":[1,""#, $value, r#""]}"#,)*)?
            "]}}"
        ))
    };
}

const GOOD: Answer = vector!("0");
const BAD: Answer = vector!("0.01", "0.5");

fn form(post: &Post) -> BTreeMap<String, String> {
    form_urlencoded::parse(post.text.as_bytes()).into_owned().collect()
}

/// Answers well about the time before a bump, and otherwise like this.
fn after_bump(answer: Answer) -> impl FnMut(&Post) -> Answer {
    move |post| if form(post).contains_key("time") { GOOD } else { answer }
}

fn checked(count: usize, prometheus: &Receiver, rule: Value, config: Value) -> Scene {
    let token_file = scratch_dir().join("token");
    std::fs::write(&token_file, format!("{TOKEN}\n")).unwrap();
    let url = format!("http://127.0.0.1:{}/prefix/", prometheus.port);
    let address = json!({"prometheus": {"url": url, "tokenFile": token_file, "headers": {"X-Scope-OrgID": "shop"}}});
    let checks = json!({"rollout": {"checks": [{"name": "errors", "query": QUERY, "max": 0.05}]}});
    Scene::new(count, checks.with(rule), address.with(config))
}

#[test]
fn one_series_out_of_range_halts_the_change_with_the_check_and_its_value() {
    let (prometheus, chat) = (Receiver::answering(after_bump(BAD)), Receiver::start(&[]));
    let scene = checked(3, &prometheus, json!({}), notify(&chat));
    let (cause, cli) = ("a check has failed: errors is 0.5, above its max of 0.05", scene.bumper.cli());

    scene.app.set("second");

    assert_mentions(&cli.run("wait deploy/web-0").expect(1).stderr, &["halted", cause]);
    assert_mentions(&chat.wait_for_accepted(1)[0]["data"]["text"].to_string(), &["has halted", "web-0", cause]);
    assert_mentions(&cli.run("explain deploy/web-1").expect(0).stdout, &[cause]);
    assert_mentions(&cli.run("explain deploy/web-0").expect(0).stdout, &["halted", cause]);
    assert_eq!(scene.counters(), [1, 0, 0]);
    let (post, pod) = (prometheus.posts().remove(1), scene.webs[0].pods().remove(0).name);
    let query = format!(r#"errors{{namespace="{}", app="web-0", pod=~"(?:{pod})"}}"#, scene.app.ns.name);
    assert_eq!((&*post.path, &form(&post)["query"]), ("/prefix/api/v1/query", &query));
    assert_eq!([&post.headers["authorization"], &post.headers["x-scope-orgid"]], ["Bearer hunter2", "shop"]);

    // The app that was broken still shows errors from before its fix, and is the one to try that all the same.
    prometheus
        .answer_with(|post| if form(post).contains_key("time") && post.text.contains("web-0") { BAD } else { GOOD });
    scene.app.set("mended");
    scene.wait_for(json!({"phase": "Complete", "verified": 3}));
}

#[test]
fn a_single_failure_passes_and_wait_holds_on_until_the_last_check_has() {
    let mut answers = [GOOD, BAD, vector!(), vector!("NaN")].into_iter();
    let prometheus = Receiver::answering(move |_| answers.next().unwrap_or(GOOD));
    let scene = checked(1, &prometheus, json!({}), json!({}));

    scene.app.set("second");

    assert_mentions(&scene.bumper.cli().run("wait deploy/web-0").expect(0).stdout, &["has yet to pass the checks"]);
    assert_eq!(prometheus.posts().len(), 5);
    scene.wait_for(json!({"phase": "Complete", "verified": 1}));
}

#[test]
fn without_a_value_the_change_halts_at_the_deadline_and_nothing_is_rolled_back() {
    let cases = [
        (vector!(), "errors has an empty result"),
        (vector!("0", "NaN"), "errors is NaN"),
        (Answer::Status(503, ("x-echo", TOKEN)), "it answered 503 Service Unavailable"),
        (Answer::Accept, "its reply is not JSON"),
        (Answer::Hang, "Prometheus has yet to answer"),
    ];
    let rule = json!({"rollout": {"pin": true, "maxFailures": 5}, "health": {"deadline": "3s"}});
    let start = |(answer, cause)| {
        let prometheus = Receiver::answering(move |_| answer);
        let scene = checked(2, &prometheus, rule.clone(), json!({}));
        scene.webs[0].annotate("bumper.dev/deadline", "10m");
        scene.app.set("second");
        (scene, prometheus, cause)
    };
    for (scene, _prometheus, cause) in cases.map(start) {
        scene.wait_for(json!({"phase": "Halted", "failed": 1}));
        let said = scene.bumper.cli().run("wait cm/app").expect(1).stderr;
        assert_mentions(&said, &["a check has no answer", cause, "mend Prometheus or the query"]);
        assert_eq!(scene.counters(), [1, 0]);
        assert!(!said.contains(TOKEN) && scene.bumper.logs(TOKEN).is_empty());
    }
}

#[test]
fn the_step_waits_while_prometheus_is_down_and_goes_on_when_it_returns() {
    let prometheus = Receiver::answering(|_| Answer::Status(500, ("x", "y")));
    let scene = checked(2, &prometheus, json!({}), json!({}));
    scene.app.set("second");
    prometheus.wait_for_posts(4);
    assert_eq!(scene.counters(), [1, 0]);

    prometheus.answer_with(|_| GOOD);

    scene.wait_for(json!({"phase": "Complete", "verified": 2}));
}

#[test]
fn a_member_that_failed_the_check_before_its_bump_is_not_blamed_and_another_takes_its_place() {
    let mut healthy = after_bump(BAD);
    let prometheus = Receiver::answering(move |post| if post.text.contains("web-0") { BAD } else { healthy(post) });
    let scene = checked(4, &prometheus, json!({"rollout": {"steps": [1]}}), json!({}));

    scene.app.set("second");

    scene.wait_for(json!({"phase": "Halted", "step": 1, "failedDependents": ["Deployment/web-1"]}));
    assert_eq!(scene.counters(), [1, 1, 0, 0]);
}

/// A Prometheus in which `web-0` is out of range from its first bump on, also when it is asked about the past.
fn breaking_the_first() -> Receiver {
    let mut first_asked = None;
    Receiver::answering(move |post| match form(post).remove("time") {
        _ if !post.text.contains("web-0") => GOOD,
        Some(time) if *first_asked.get_or_insert(time.clone()) == time => GOOD,
        _ => BAD,
    })
}

#[test]
fn a_bump_for_another_source_does_not_excuse_a_failed_check() {
    let prometheus = breaking_the_first();
    let scene = checked(2, &prometheus, json!({"health": {"deadline": "4s"}}), json!({}));
    let (other, first) = (scene.app.ns.configmap("other"), &scene.webs[0]);
    first.annotate("bumper.dev/configmaps", "other");
    first.wait_until("follow both", |it| it["metadata"]["annotations"].to_string().contains("configmap/other#"));
    scene.app.set("second");
    scene.wait_for(json!({"phase": "Halted"}));

    other.edit();

    wait_for_rollout(&other, json!({"phase": "Complete", "verified": 0}));
    // It is asked about every second, so this outlasts the deadline after which a halt could end.
    prometheus.wait_for_posts(prometheus.posts().len() + 7);
    scene.wait_for(json!({"phase": "Halted", "failed": 1}));
    assert_eq!(scene.counters(), [2, 0]);
}

#[test]
fn a_second_edit_during_the_soak_goes_to_the_same_app_and_is_compared_with_the_time_before_both() {
    let prometheus = Receiver::answering(|_| vector!());
    let scene = checked(2, &prometheus, json!({}), json!({}));
    scene.app.set("second");
    let before = form(&prometheus.wait_for_posts(3)[0]).remove("time");

    scene.app.set("third");
    scene.webs[0].wait_for_pods(&["third"]);
    prometheus.answer_with(move |post| if form(post).remove("time") == before { GOOD } else { BAD });

    scene.wait_for(json!({"phase": "Halted", "failedDependents": ["Deployment/web-0"]}));
    assert_eq!(scene.counters(), [2, 0]);
}

#[test]
fn members_that_prove_nothing_take_no_change_past_an_approval() {
    let prometheus = Receiver::answering(|_| BAD);
    let scene = checked(3, &prometheus, json!({"rollout": {"steps": [1, "approve"]}}), json!({}));

    scene.app.set("second");

    scene.wait_for(json!({"phase": "AwaitingApproval"}));
    assert_eq!(scene.counters(), [1, 0, 0]);
    scene.bumper.cli().run("resume cm/app").expect(0);
    scene.wait_for(json!({"phase": "Complete", "verified": 0}));
}

#[test]
fn few_queries_are_in_flight_and_a_prometheus_that_hangs_delays_no_other_rollout() {
    let prometheus = Receiver::answering(|post| if post.text.contains("web-") { Answer::Hang } else { GOOD });
    let scene = checked(7, &prometheus, json!({"rollout": {"steps": ["100%"]}}), json!({}));
    let other = scene.app.ns.configmap("other");
    let neighbour = deployment(&other.ns, "neighbour", auto(), pod_using("other"));
    neighbour.wait_for_record();
    neighbour.wait_for_pods(&["first"]);
    scene.app.set("second");
    for web in &scene.webs {
        web.wait_for_pods(&["second"]);
    }

    other.edit();

    wait_for_rollout(&other, json!({"phase": "Complete", "verified": 1}));
    // A query is given up after 10 s, and the next one then takes its place.
    let hanging: Vec<_> = prometheus.posts().into_iter().filter(|post| post.text.contains("web-")).collect();
    assert_eq!(hanging.iter().filter(|post| (post.at - hanging[0].at).as_secs() < 9).count(), 4);
}

#[test]
fn check_runs_each_query_once_over_tls_and_says_what_came_back() {
    let (prometheus, ca_file) = Receiver::with_tls(plane());
    prometheus.answer_with(|_| BAD);
    let url = format!("https://127.0.0.1:{}", prometheus.port);
    let scene = checked(1, &prometheus, json!({}), json!({"prometheus": {"url": url}}));
    let cli = scene.bumper.cli();
    let result = |cli: cli::Cli| cli.run("check").both();

    assert_mentions(&result(cli.config(json!({}))), &["check errors in rule workloads", "name that in caFile"]);
    let said = result(cli.config(json!({"prometheus": {"caFile": ca_file}})));
    assert_mentions(&said, &["errors is 0.5, above its max of 0.05", "asked about deployment/"]);
    assert_eq!(prometheus.posts().len(), 1);
}
