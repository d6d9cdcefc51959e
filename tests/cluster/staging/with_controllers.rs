//! Staged rollouts under the real Deployment controller, with simulated pods.

mod copies;
mod halts;
mod holds;
mod notifications;
mod steps;
mod untidy;

use std::sync::Once;

use super::staged_rule;
use crate::support::workload::*;
use crate::support::*;

/// Deployments that run with the ConfigMap `app`, and a bumper that has adopted them. They rank in their order here.
struct Scene {
    app: Object,
    webs: Vec<Object>,
    bumper: Bumper,
}

impl Scene {
    fn new(count: usize) -> Self {
        let ns = namespace();
        let app = ns.configmap("app");
        let webs: Vec<_> = (0..count).map(|n| deployment(&ns, &format!("web-{n}"), auto(), pod_using("app"))).collect();
        let bumper = ns.bumper().config(json!({"rules": [staged_rule()]})).start();
        wait_until_adopted(&bumper, &webs);
        Self { app, webs, bumper }
    }
}

/// A namespace on the shared plane with pods, which then has bumper's CRDs.
pub fn namespace() -> Namespace {
    static CRDS: Once = Once::new();
    CRDS.call_once(|| copying::install_crds(Plane::with_pods()));
    Plane::with_pods().namespace()
}

/// Also waits until bumper has seen them healthy, as one that is not would be passed over.
fn wait_until_adopted(bumper: &Bumper, webs: &[Object]) {
    for web in webs {
        web.wait_for_record();
        web.wait_for_pods(&["first"]);
    }
    bumper.settle();
    bumper.proxy.forget();
}

/// Has the Deployment controller give up on a stalled rollout. A short deadline from the start would also fail the
/// good rollouts of a busy machine.
#[track_caller]
fn fail(web: &Object) {
    web.wait_for_unready_pod();
    web.patch(json!({"spec": {"progressDeadlineSeconds": 1}}));
    web.wait_until("pass its deadline", |web| web["status"].to_string().contains("ProgressDeadlineExceeded"));
}

/// Gives a Deployment that has failed the time that its next rollout needs.
fn restore_deadline(web: &Object) {
    web.patch(json!({"spec": {"progressDeadlineSeconds": 600}}));
}

#[track_caller]
fn expect_counters(bumper: &Bumper, webs: &[Object], counters: &[i64]) {
    assert_eq!(webs.len(), counters.len());
    bumper.expect_counters(&webs.iter().zip(counters.iter().copied()).collect::<Vec<_>>());
}
