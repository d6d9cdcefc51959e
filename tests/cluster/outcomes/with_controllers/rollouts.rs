//! A bump's own rollout finishes, fails or cannot be seen.

use super::{Scene, restart};
use crate::outcomes::{expect_outcome, warning};
use crate::support::*;

#[test]
fn a_value_that_stops_the_app_fails_the_rollout_until_it_is_fixed_also_across_restarts() {
    let Scene { app, web, bumper } = Scene::deployment();

    app.set("bad");
    web.wait_for_unready_pod();
    expect_outcome(&bumper, &web, "rolling");
    let bumper = restart(bumper);
    expect_outcome(&bumper, &web, "rolling");

    web.patch(json!({"spec": {"progressDeadlineSeconds": 1}}));
    expect_outcome(&bumper, &web, "failed");
    assert_mentions(&warning(&web, "RolloutFailed"), &["configmap/app", "is not ready"]);
    assert_mentions(&warning(&app, "RolloutFailed"), &["deployment/web"]);
    assert_eq!(web.running_values(), ["first"]);
    let bumper = restart(bumper);
    expect_outcome(&bumper, &web, "failed");

    app.set("second");
    web.wait_for_pods(&["second"]);
    expect_outcome(&bumper, &web, "done");
    expect_outcome(&restart(bumper), &web, "done");
}

#[test]
fn a_bump_costs_one_write_and_a_later_crash_costs_none_and_leaves_it_done() {
    let Scene { app, web, bumper } = Scene::deployment();
    bumper.settle();
    bumper.proxy.forget();

    app.set("second");
    web.wait_for_pods(&["second"]);
    expect_outcome(&bumper, &web, "done");
    web.set_pods_ready(false);
    web.wait_until("lose its pod", |web| web["status"]["availableReplicas"].is_null());

    bumper.settle();
    expect_outcome(&bumper, &web, "done");
    assert_eq!(outline(&bumper.proxy.requests(web.requests("*"))), ["patch 200"]);
    assert_eq!(outline(&bumper.proxy.requests(app.requests("*"))), [""; 0]);
    assert_eq!(web.events("RolloutFailed"), [Value::Null; 0]);
}

#[test]
fn stateful_sets_and_daemon_sets_fail_at_the_deadline_and_are_done_once_they_recover() {
    for (kind, fields) in [(STATEFUL_SET, json!({"spec": {"replicas": 2}})), (DAEMON_SET, json!({}))] {
        let Scene { app, web, bumper } = Scene::new(kind, fields, json!({"health": {"deadline": "1s"}}));

        app.set("bad");
        web.wait_for_unready_pod();
        // On a busy machine, the deadline can first pass before the pod has started.
        let is_told = |event: &Value| event["note"].to_string().contains("is not ready");
        wait_until("the Warning", || web.events("RolloutFailed").iter().any(is_told));
        expect_outcome(&bumper, &web, "failed");

        wait_until("every pod to be replaced", || {
            web.set_pods_ready(true);
            web.running_values() == ["bad", "bad"]
        });
        expect_outcome(&bumper, &web, "done");
    }
}

#[test]
fn a_stateful_set_with_a_partition_is_unobserved_once_the_pods_above_it_are_replaced() {
    let fields = json!({"spec": {"replicas": 2, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}});
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, fields, json!({}));

    app.set("second");

    web.wait_for_pods(&["first", "second"]);
    expect_outcome(&bumper, &web, "unobserved");
    web.patch(json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}}));
    expect_outcome(&bumper, &web, "done");
}

#[test]
fn a_stateful_set_with_on_delete_is_unobserved() {
    let fields = json!({"spec": {"updateStrategy": {"type": "OnDelete"}}});
    let Scene { app, web, bumper } = Scene::new(STATEFUL_SET, fields, json!({}));

    app.set("second");

    bumper.expect_counters(&[(&web, 1)]);
    web.wait_for_pods(&["first"]);
    expect_outcome(&bumper, &web, "unobserved");
    assert_mentions(&bumper.cli().run("explain statefulset/web").stdout, &["OnDelete", "delete the pods"]);
}

#[test]
fn a_deployment_that_recreates_its_pods_is_not_done_while_it_has_none() {
    let spec = json!({"strategy": {"type": "Recreate"}, "template": {"spec": {"terminationGracePeriodSeconds": 3600}}});
    let Scene { app, web, bumper } = Scene::new(DEPLOYMENT, json!({"spec": spec}), json!({}));
    web.tell_pods("stop=1h");

    app.set("bad");
    web.wait_until("count no pods", |web| web["status"]["replicas"].is_null());
    bumper.settle();
    expect_outcome(&bumper, &web, "rolling");

    web.tell_pods("stop=0s");
    web.wait_for_unready_pod();
    web.patch(json!({"spec": {"progressDeadlineSeconds": 1}}));
    expect_outcome(&bumper, &web, "failed");
    web.wait_for_event("RolloutFailed");

    web.set_pods_ready(true);
    expect_outcome(&bumper, &web, "done");
}
