//! How the counter is incremented, and where it is written.

use crate::support::workload::{auto, deployment, finish_rollout, pod_using};
use crate::support::*;

const COUNTER: &str = "bumper.dev/counter";

#[test]
fn junk_counts_as_zero_and_the_largest_number_wraps() {
    let ns = Namespace::new();
    let app = ns.configmap("app");
    let cases = [("41", "42"), ("", "1"), ("many", "1"), ("1.5", "1"), ("-5", "1"), ("9223372036854775807", "1")];
    let dependents: Vec<_> = (0..cases.len()).map(|n| ns.model(&format!("web-{n}"), &["app"])).collect();
    for (web, (before, _)) in dependents.iter().zip(cases) {
        web.annotate(COUNTER, before);
    }
    let bumper = ns.bumper().start();

    app.edit();

    bumper.settle();
    for (web, (before, after)) in dependents.iter().zip(cases) {
        assert_eq!(web.annotation(COUNTER).unwrap(), after, "after {before:?}");
    }
}

#[test]
fn a_counter_that_was_removed_or_lowered_never_repeats_a_value() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let bumper = ns.bumper().start();
    app.edit();
    web.wait_for_counter(1);

    web.annotate(COUNTER, Value::Null);
    bumper.expect_counters(&[(&web, 0)]);
    app.edit();
    bumper.expect_counters(&[(&web, 2)]);

    web.annotate(COUNTER, "1");
    app.edit();
    bumper.expect_counters(&[(&web, 3)]);
}

#[test]
fn a_rule_chooses_the_key_and_the_place() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), ns.model("web", &["app"]));
    let counter = json!({"key": "example.com/reloads", "in": "$.spec.podMetadata.annotations"});
    let bumper = ns.bumper().rule(json!({"counter": counter})).start();
    assert_eq!(web.get()["metadata"]["generation"], 1, "adoption must not touch the spec");

    for count in ["1", "2"] {
        app.edit();
        bumper.settle();
        assert_eq!(web.get()["spec"]["podMetadata"], json!({"annotations": {"example.com/reloads": count}}));
    }

    assert_eq!(web.annotation(COUNTER), None);
}

#[test]
fn a_place_that_the_schema_would_prune_is_an_error_and_the_change_stays_due() {
    let ns = Namespace::new();
    let (app, gadget) = (ns.configmap("app"), ns.create(GADGET.dependent("gadget", &["app"])));
    let pruned = json!({"kinds": [GADGET.reference()], "counter": {"key": COUNTER, "in": "$.spec.annotations"}});
    let bumper = ns.bumper().rule(pruned).start();
    let record = gadget.wait_for_record();

    app.edit();

    gadget.wait_for_event("BumpFailing");
    assert!(bumper.metric(r#"bumper_errors_total{reason="rejected"}"#) > 0);
    assert_eq!(bumper.metric("bumper_bumps_total"), 0);
    assert_eq!(gadget.record(), Some(record));
}

#[test]
fn further_counters_in_a_pod_template_are_part_of_the_bump_and_no_release() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let bumper = ns.bumper().preset("workloads").rule(json!({"counter": {"also": ["example.com/reloads"]}})).start();

    for count in [1, 2] {
        app.edit();
        bumper.expect_counters(&[(&web, count)]);
        let expected = json!({COUNTER: count.to_string(), "example.com/reloads": count.to_string()});
        assert_eq!(web.get()["spec"]["template"]["metadata"]["annotations"], expected);

        // Had the second counter passed for someone else's new template, the bump would have no outcome.
        finish_rollout(&web);
        assert_mentions(&bumper.cli().run(&format!("status -n {}", ns.name)).expect(0).stdout, &["done"]);
    }
}
