//! A status from before the bump proves nothing. No controller runs here, so the test decides when the status moves.

use super::{expect_outcome, report};
use crate::support::workload::*;
use crate::support::*;

#[test]
fn a_deployment_is_judged_only_by_a_status_that_has_seen_the_bump() {
    let ns = Namespace::new();
    let (app, web) = (ns.configmap("app"), deployment(&ns, "web", auto(), pod_using("app")));
    let bumper = ns.bumper().preset("workloads").rule(json!({"kinds": [DEPLOYMENT.reference()]})).start();
    let catch_up = |available: u8, status: &str, reason: &str| {
        let counts =
            json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": available, "availableReplicas": available});
        let progress = json!({
            "observedGeneration": web.get()["metadata"]["generation"],
            "conditions": [{"type": "Progressing", "status": status, "reason": reason}],
        });
        report(&web, counts.with(progress));
    };
    web.wait_for_record();
    catch_up(1, "True", "NewReplicaSetAvailable");
    expect_outcome(&bumper, &web, Value::Null);

    app.edit();
    bumper.expect_counters(&[(&web, 1)]);
    expect_outcome(&bumper, &web, "rolling");
    catch_up(0, "False", "ProgressDeadlineExceeded");
    expect_outcome(&bumper, &web, "failed");

    app.edit();
    bumper.expect_counters(&[(&web, 2)]);
    expect_outcome(&bumper, &web, "rolling");
    catch_up(1, "True", "NewReplicaSetAvailable");
    expect_outcome(&bumper, &web, "done");
    assert_eq!(web.events("RolloutFailed").len(), 1);
}
