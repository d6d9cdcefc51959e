//! A bad edit halts, and stays halted until someone reverts it or resumes it.

use super::{Scene, expect_counters, fail, restore_deadline};
use crate::staging::{HELD, rollout_of, wait_for_rollout};
use crate::support::*;

const ONLY_THE_FIRST: [i64; 8] = [1, 0, 0, 0, 0, 0, 0, 0];

#[test]
fn a_bad_edit_halts_at_one_also_across_a_kill_and_a_revert_bumps_only_that_one() {
    let Scene { app, webs, bumper } = Scene::new(8);

    app.set("bad");
    fail(&webs[0]);
    let halted = json!({
        "phase": "Halted", "step": 1, "steps": 3, "concerned": 8, "bumped": 1, "waiting": 7,
        "failed": 1, "failedDependents": ["Deployment/web-0"], "source": {"kind": "ConfigMap", "name": "app"},
    });
    let status = wait_for_rollout(&app, halted);
    app.ns.kubectl(&["wait", "--for=condition=Halted", "configrollout", &rollout_of(&app).name]);
    let event = app.wait_for_event("Halted");
    assert_eq!(event["type"], "Warning");
    assert_mentions(
        &event["note"].to_string(),
        &["deployment/web-0", &format!("bumper resume configmap/app -n {}", app.ns.name)],
    );
    expect_counters(&bumper, &webs, &ONLY_THE_FIRST);
    assert_eq!((bumper.metric("bumper_halted"), bumper.metric(HELD)), (1, 7));

    // With the failed one recovered, only the ConfigRollout still knows of the halt.
    let setup = bumper.kill();
    restore_deadline(&webs[0]);
    webs[0].set_pods_ready(true);
    webs[0].wait_for_pods(&["bad"]);
    let bumper = setup.start();
    expect_counters(&bumper, &webs, &ONLY_THE_FIRST);
    wait_for_rollout(&app, json!({"phase": "Halted", "failed": 0, "haltedBy": status["haltedBy"]}));
    assert_eq!(bumper.metric("bumper_halted"), 1);

    app.set("first");
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 1, "failed": 0}));
    webs[0].wait_for_pods(&["first"]);
    expect_counters(&bumper, &webs, &[2, 0, 0, 0, 0, 0, 0, 0]);
    assert_eq!((bumper.metric("bumper_halted"), bumper.metric(HELD)), (0, 0));
}

#[test]
fn kills_at_each_moment_before_the_halt_still_harm_only_one() {
    let Scene { app, webs, mut bumper } = Scene::new(8);
    let moments = [Filter::new("create", CONFIG_ROLLOUT.plural), Filter::new("patch", CONFIG_ROLLOUT.plural)];
    let mut setup = bumper.kill();
    app.set("bad");

    for moment in moments.into_iter().chain([webs[0].requests("patch")]) {
        // A fresh proxy leaves the hanging request of the killed process behind.
        let doomed = setup.replica();
        doomed.proxy.inject(moment.clone(), ALWAYS, Fault::Hang);
        bumper = doomed.spawn_as_granted();
        bumper.proxy.wait_for_requests(moment, 1);
        bumper.kill();
    }
    assert_eq!(webs.iter().map(Object::counter).sum::<i64>(), 0);

    bumper = setup.start();
    webs[0].wait_for_unready_pod();
    bumper = bumper.kill().start();
    expect_counters(&bumper, &webs, &ONLY_THE_FIRST);

    setup = bumper.kill();
    fail(&webs[0]);
    bumper = setup.start();
    wait_for_rollout(&app, json!({"phase": "Halted", "step": 1, "failed": 1}));
    expect_counters(&bumper, &webs, &ONLY_THE_FIRST);
}

#[test]
fn resume_goes_on_to_the_next_step_and_with_all_to_everyone() {
    let Scene { app, webs, bumper } = Scene::new(8);
    let resume = |at: &str, all: bool| {
        let change = &wait_for_rollout(&app, json!({"phase": "Halted"}))["change"];
        rollout_of(&app).patch_spec(json!({"resume": {"change": change, "at": at, "all": all}}));
    };
    app.set("bad");
    fail(&webs[0]);

    resume("2030-01-01T00:00:00Z", false);
    app.wait_for_event("Resumed");
    fail(&webs[1]);
    wait_for_rollout(&app, json!({"phase": "Halted", "step": 2, "failed": 2}));
    expect_counters(&bumper, &webs, &[1, 1, 0, 0, 0, 0, 0, 0]);

    resume("2030-01-01T00:00:01Z", true);
    expect_counters(&bumper, &webs, &[1; 8]);
    assert_eq!(bumper.metric("bumper_halted"), 0);
}
