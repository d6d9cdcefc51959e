//! No staged bump is sent before its step is stored.

use super::{HELD, staged_rule, wait_for_rollout};
use crate::support::workload::*;
use crate::support::*;

#[test]
fn without_the_crd_the_bumps_are_held_and_refused_writes_keep_to_the_budget() {
    let ns = Plane::borrow().namespace();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let bumper = ns.bumper().config(json!({"rules": [staged_rule()]})).start();
    web.wait_for_record();
    finish_rollout(&web);

    app.edit();
    let event = app.wait_for_event("RolloutNotStored");
    assert_eq!(event["type"], "Warning");
    assert_mentions(&event["note"].to_string(), &["CRD is not installed", "bumper crds"]);
    assert_eq!((bumper.metric(HELD), web.counter()), (1, 0));

    copying::install_crds(&ns.plane);
    web.wait_for_counter(1);
    finish_rollout(&web);
    wait_for_rollout(&app, json!({"phase": "Complete", "bumped": 1}));
    assert_eq!(web.counter(), 1);

    assert_refused_writes_keep_to_the_budget(&ns, &bumper);
}

fn assert_refused_writes_keep_to_the_budget(ns: &Namespace, bumper: &Bumper) {
    const SOURCES: usize = 21;
    // Each source has two attempts that need no ticket, and a namespace has 20 tickets for any 10 s.
    const ONE_TOO_MANY: usize = SOURCES * 2 + 20 + 1;
    let apps: Vec<_> = (0..SOURCES)
        .map(|number| format!("app-{number}"))
        .map(|name| (ns.configmap(&name), deployment(ns, &name, auto(), pod_using(&name))))
        .collect();
    for (_, web) in &apps {
        web.wait_for_record();
    }
    let creations = Filter::new("create", CONFIG_ROLLOUT.plural);
    bumper.proxy.forget();
    bumper.proxy.inject(creations.clone(), ONE_TOO_MANY, Fault::Status(403));

    for (app, _) in &apps {
        app.edit();
    }

    let refused = bumper.proxy.wait_for_requests(creations, ONE_TOO_MANY);
    let time = refused[ONE_TOO_MANY - 1].at - refused[0].at;
    assert!(time.as_secs() >= 10, "{ONE_TOO_MANY} refusals took only {time:?}");
    for (_, web) in &apps {
        web.wait_for_counter(1);
    }
}
