//! A paused source and a closed window hold bumps, and lose none.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Scene, expect_counters};
use crate::staging::{HELD, wait_for_rollout};
use crate::support::*;

const WINDOW: &str = "bumper.dev/window";

/// A daily window that opens and closes this many hours from now.
fn window(opens: i64, closes: i64) -> String {
    let time = |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%H:%M").to_string();
    format!("{}-{} UTC", time(opens), time(closes))
}

#[test]
fn a_paused_source_holds_every_bump_until_the_pause_is_removed() {
    let Scene { app, webs, bumper } = Scene::new(2);

    app.annotate("bumper.dev/pause", "true");
    app.set("second");
    bumper.wait_for_metric(HELD, 2);
    expect_counters(&bumper, &webs, &[0, 0]);

    app.annotate("bumper.dev/pause", Value::Null);
    wait_for_rollout(&app, json!({"phase": "Complete"}));
    expect_counters(&bumper, &webs, &[1, 1]);
}

#[test]
fn a_closed_window_and_an_unreadable_one_hold_their_dependents_and_another_goes_first() {
    let Scene { app, webs, bumper } = Scene::new(3);
    webs[0].annotate(WINDOW, window(2, 3));
    webs[1].annotate(WINDOW, "after lunch");
    assert_mentions(&webs[1].wait_for_event("InvalidAnnotation")["note"].to_string(), &[WINDOW]);

    app.set("second");
    webs[2].wait_for_pods(&["second"]);
    wait_for_rollout(&app, json!({"phase": "Progressing", "step": 3}));
    expect_counters(&bumper, &webs, &[0, 0, 1]);
    assert_eq!(bumper.metric(HELD), 2);

    webs[0].annotate(WINDOW, window(-1, 1));
    webs[1].annotate(WINDOW, Value::Null);
    wait_for_rollout(&app, json!({"phase": "Complete"}));
    expect_counters(&bumper, &webs, &[1, 1, 1]);
}
