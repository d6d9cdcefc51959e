//! The Events that tell users what happened.

use crate::support::*;

#[test]
fn a_bump_is_announced_on_the_dependent_and_on_the_source() {
    let ns = Namespace::new();
    let (app, web, _api) = (ns.configmap("app"), ns.model("web", &["app"]), ns.model("api", &["app"]));
    let _bumper = ns.bumper().start();

    app.edit();

    for (object, reason, note) in [(&web, "Bumped", "configmap/app"), (&app, "Changed", "2")] {
        let event = object.wait_for_event(reason);
        assert_eq!(event["type"], "Normal");
        assert_mentions(&event["note"].to_string(), &[note]);
        // `kubectl describe` finds an object's Events by its uid.
        assert_eq!(event["regarding"]["uid"], object.get()["metadata"]["uid"]);
    }
}

#[test]
fn readers_of_the_core_api_get_the_times_the_count_and_the_source_also_of_repeats() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let _bumper = ns.bumper().start();
    let path = format!("/api/v1/namespaces/{}/events", ns.name);
    let older = json!({
        "metadata": {"name": "older"},
        "involvedObject": {"namespace": ns.name},
        "reason": "Older",
        "lastTimestamp": "2020-01-01T00:00:00Z",
    });
    ns.plane.admin.post(&path, &older);

    for count in 1..=7 {
        app.edit();
        web.wait_for_counter(count);
    }

    let events = wait_for("the count of the repeats", || {
        let events = ns.plane.admin.get(&format!("{path}?fieldSelector=reason=Bumped"))["items"].as_array()?.clone();
        events.iter().any(|event| event["series"]["count"] == 7).then_some(events)
    });
    let in_seconds = |time: &Value| json!(format!("{}Z", time.as_str().unwrap().split('.').next().unwrap()));
    for event in &events {
        let series = event.get("series");
        let last = series.map_or(&event["eventTime"], |series| &series["lastObservedTime"]);
        assert_eq!(event["firstTimestamp"], in_seconds(&event["eventTime"]));
        assert_eq!(event["lastTimestamp"], in_seconds(last));
        assert_eq!(event["count"], series.map_or(json!(1), |series| series["count"].clone()));
        assert_eq!(event["source"]["component"], "bumper.dev/bumper");
    }
    let sorted = ns.cli().without_config().shell("kubectl get events --sort-by=.lastTimestamp -o name").expect(0);
    assert_eq!(sorted.stdout.lines().next(), Some("event/older"));
}

#[test]
fn the_fifth_failure_in_a_row_is_a_warning() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let (unlucky, failing) = (ns.model("unlucky", &["app"]), ns.model("failing", &["app"]));
    let bumper = ns.bumper().start();
    bumper.proxy.inject(unlucky.requests("patch"), 4, Fault::Status(500));
    bumper.proxy.inject(failing.requests("patch"), 5, Fault::Status(500));

    app.edit();

    assert_eq!(failing.wait_for_event("BumpFailing")["type"], "Warning");
    failing.wait_for_event("Bumped");
    unlucky.wait_for_event("Bumped");
    assert_eq!(unlucky.events("BumpFailing").len(), 0);
}

#[test]
fn the_longest_names_still_make_a_valid_event() {
    let ns = Namespace::new();
    let names: Vec<_> = (0..6).map(|n| format!("{n}{}", "c".repeat(252))).collect();
    let sources: Vec<_> = names.iter().map(|name| ns.configmap(name)).collect();
    let web = ns.model(&"w".repeat(253), &names.iter().map(String::as_str).collect::<Vec<_>>());
    let setup = ns.bumper().start().stop();
    sources.iter().for_each(Object::edit);

    let _bumper = setup.start();

    web.wait_for_event("Bumped");
}

#[test]
fn events_that_hang_or_are_forbidden_delay_no_bump() {
    for fault in [Fault::Hang, Fault::Status(403)] {
        let ns = Namespace::new();
        let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
        let bumper = ns.bumper().flags(&["--concurrency", "1", "--request-timeout", "10m"]).start();
        bumper.proxy.inject(Filter::new("*", "events"), ALWAYS, fault);

        for count in 1..=3 {
            app.edit();
            web.wait_for_counter(count);
            bumper.proxy.wait_for_requests(Filter::new("create", "events"), 1);
        }
    }
}
