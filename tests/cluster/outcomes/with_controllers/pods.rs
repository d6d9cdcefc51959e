//! The simulated pods themselves, on which the other tests rely.

use crate::support::workload::*;
use crate::support::*;

#[test]
fn a_pod_keeps_the_value_that_it_started_with_and_a_bad_one_stalls_the_rollout() {
    for kind in WORKLOADS {
        let ns = Plane::with_pods().namespace();
        let app = ns.configmap("app");
        let replicas =
            if [DEPLOYMENT, STATEFUL_SET].contains(&kind) { json!({"spec": {"replicas": 2}}) } else { json!({}) };
        let web = ns.create(manifest(kind, "web", json!({}), pod_using("app")).with(replicas));
        web.wait_for_pods(&["first", "first"]);

        app.set("bad");
        set_image(&web, 2);
        web.wait_for_unready_pod();
        assert!(web.running_values().iter().all(|value| value == "first"));

        app.set("second");
        web.set_pods_ready(true);
        web.wait_for_pods(&["bad", "second"]);
    }
}
