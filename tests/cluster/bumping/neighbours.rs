//! An adoption gives way to the dependent's creator and its operator, but not for long.

use std::time::{Duration, Instant};

use crate::support::*;

const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// How long after its creation bumper first writes to a dependent whose own `quiet` is an hour.
fn wait_before_adoption(rule_quiet: &str, meanwhile: impl Fn(&Object)) -> Duration {
    let ns = Namespace::new();
    ns.configmap("app");
    let bumper = ns.bumper().rule(json!({"quiet": rule_quiet, "maxWait": "1h"})).spawn();
    bumper.wait_until_ready();
    let created = Instant::now();
    let annotations = json!({"metadata": {"annotations": {"bumper.dev/quiet": "1h"}}});
    let web = ns.create(MODEL.dependent("web", &["app"]).with(annotations));
    let first_write = wait_for("the adoption", || {
        meanwhile(&web);
        bumper.proxy.requests(web.requests("patch")).into_iter().next()
    });
    web.wait_for_record();
    assert_eq!(web.counter(), 0);
    first_write.at - created
}

/// The engine's tests have the exact times, and the benchmark has the upper bound.
#[track_caller]
fn assert_is_the_longest_wait(wait: Duration) {
    assert!(wait >= LONGEST_WAIT, "the adoption waited for {wait:?}");
}

#[test]
fn a_long_quiet_postpones_an_adoption_by_two_seconds() {
    assert_is_the_longest_wait(wait_before_adoption("1h", |_| {}));
}

#[test]
fn a_dependent_that_is_never_still_is_adopted_after_two_seconds() {
    assert_is_the_longest_wait(wait_before_adoption("1500ms", Object::touch));
}
