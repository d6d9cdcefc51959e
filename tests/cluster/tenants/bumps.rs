//! A namespace whose writes hang does not hold up the bumps of another.

use crate::support::*;

/// More than the 16 write permits that bumper has by default.
const DEPENDENTS: usize = 24;

#[test]
fn a_bump_arrives_while_the_patches_of_another_namespace_hang() {
    let (healthy, stuck) = (Namespace::new(), Namespace::new());
    let (app, web) = (healthy.configmap("app"), healthy.model("web", &["app"]));
    let shared = stuck.configmap("shared");
    let fleet: Vec<_> = (0..DEPENDENTS).map(|n| stuck.model(&format!("model-{n}"), &["shared"])).collect();
    let bumper = healthy.bumper().config(json!({"namespaces": [healthy.name, stuck.name]})).start();
    for dependent in &fleet {
        dependent.wait_for_record();
    }
    bumper.wait_until_idle();
    bumper.proxy.forget();
    let webhook = stuck.hanging_webhook(&[MODEL.plural]);

    shared.edit();
    webhook.wait_for_calls(1);
    app.edit();

    web.wait_for_counter(1);
    let stuck_patches = bumper.proxy.requests(Filter::new("patch", MODEL.plural).in_namespace(&stuck.name));
    let all_still_hang = stuck_patches.iter().all(|patch| patch.status.is_none());
    assert!(all_still_hang, "the bump waited for a hanging patch to fail: {:?}", outline(&stuck_patches));

    webhook.heal();
    let each_once: Vec<_> = fleet.iter().chain([&web]).map(|dependent| (dependent, 1)).collect();
    bumper.expect_counters(&each_once);
}
