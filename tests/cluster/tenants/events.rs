//! One namespace's Events delay no other's, and repeats are counted.

use crate::support::copying::spec;
use crate::support::workload::*;
use crate::support::*;

#[test]
fn events_that_hang_or_are_throttled_in_one_namespace_hold_up_no_others() {
    for fault in [Fault::Hang, Fault::Throttle(600)] {
        let (home, tenant) = (Namespace::new(), Namespace::new());
        let (app, web) = (home.configmap("app"), home.model("web", &["app"]));
        let noisy = tenant.configmap("noisy");
        let dependents: Vec<_> = (0..20).map(|n| tenant.model(&format!("web-{n}"), &["noisy"])).collect();
        let setup = home.bumper().config(json!({"namespaces": [home.name, tenant.name]}));
        let bumper = setup.flags(&["--request-timeout", "10m"]).start();
        for dependent in &dependents {
            dependent.wait_for_record();
        }
        bumper.proxy.inject(tenant.event_requests(), ALWAYS, fault);
        noisy.edit();
        for dependent in &dependents {
            dependent.wait_for_counter(1);
        }
        bumper.proxy.wait_for_requests(tenant.event_requests(), 1);

        app.edit();

        web.wait_for_event("Bumped");
        assert_eq!(bumper.proxy.requests(tenant.event_requests()).len(), 1);
    }
}

#[test]
fn an_annotation_that_is_bad_again_and_again_gives_a_few_warnings_with_a_count() {
    let ns = Namespace::new();
    ns.configmap("app");
    let web = deployment(&ns, "web", auto(), pod_using("app"));
    let bumper = setup(&ns, &["bumper"]).start();

    for edit in 1..=100 {
        web.annotate("bumper.dev/quiet", format!("soon-{edit}"));
    }

    let counted = |event: &Value| event["series"]["count"] == 100;
    let last = wait_for("the final count", || web.events("InvalidAnnotation").into_iter().find(counted));
    assert_mentions(&last["note"].to_string(), &["soon-100"]);
    bumper.wait_for_log(r#""count":100"#);
    assert!((6..10).contains(&web.events("InvalidAnnotation").len()));
    assert!((6..10).contains(&bumper.logs("InvalidAnnotation").len()));
}

#[test]
fn a_source_that_keeps_changing_gives_a_few_events_and_a_shutdown_sends_the_counts() {
    let plane = copying::plane();
    plane.install(MODEL);
    let [home, from, to] = ["home", "from", "to"].map(|name| plane.namespace_named(name));
    let (source, web) = (from.configmap("app"), from.model("web", &["app"]));
    let mirror = plane.mirror("app", spec(CONFIGMAP, &from, &to));
    let bumper = copying::setup_with_rules(&home, json!([rule()])).start();

    for edit in 1..=30 {
        source.set(&edit.to_string());
        to.object(CONFIGMAP, "app").wait_for_value(&edit.to_string());
        web.wait_for_counter(edit);
    }

    wait_until("every bump to be logged", || bumper.logs(r#""message":"bumped""#).len() == 30);
    assert!(bumper.logs("copies written").len() < 10);
    bumper.stop();
    assert!(mirror.events("Copied").len() < 10);
    let bumped = web.events("Bumped");
    assert!(bumped.len() < 10 && bumped.iter().any(|event| event["series"]["count"] == 30), "{bumped:?}");
}
