//! The `health` of the example configs, against stand-ins for their controllers that report a stale status first.

use std::sync::LazyLock;

use super::{example, expect_outcome, report, warning};
use crate::support::workload::*;
use crate::support::*;

const EXTENSION: Kind =
    Kind { group: "extensions.gardener.cloud", version: "v1alpha1", name: "Extension", plural: "extensions" };
const ROLLOUT: Kind = Kind { group: "argoproj.io", version: "v1alpha1", name: "Rollout", plural: "rollouts" };

/// The examples watch all namespaces, so they do not run on the shared control plane.
static PLANE: LazyLock<Plane> = LazyLock::new(|| {
    let plane = Plane::start();
    plane.install(EXTENSION);
    plane.install(ROLLOUT);
    plane
});

/// Creates the only dependent of an example, and returns once a bumper has adopted it.
fn start(config: Value, ns: &Namespace, kind: Kind, body: Value) -> (Bumper, Object) {
    PLANE.admin.post(&kind.path(&ns.name), &kind.object("web").with(body));
    let (bumper, web) = (ns.bumper().without_config().config(config).spawn(), ns.object(kind, "web"));
    web.wait_for_record();
    bumper.wait_until_ready();
    (bumper, web)
}

#[test]
fn a_gardener_extension_is_judged_by_an_operation_that_came_after_the_bump() {
    let labels = json!({
        "app.kubernetes.io/name": "gardener-extension-cri-resmgr",
        "resources.gardener.cloud/managed-by": "gardener",
    });
    let configs = configmap("gardener-extension-cri-resmgr-configs").with(json!({"metadata": {"labels": labels}}));
    let source = PLANE.namespace_named("extension-cri-resmgr").create(configs);
    let shoot = PLANE.namespace();
    let (bumper, web) =
        start(example("gardener.yaml"), &shoot, EXTENSION, json!({"spec": {"type": "cri-resmgr-extension"}}));
    let operate = |state: &str, minute: u8| {
        let operation = json!({"state": state, "lastUpdateTime": format!("2026-01-01T00:0{minute}:00Z")});
        report(&web, json!({"observedGeneration": 1, "lastOperation": operation}));
    };
    // The extension takes the request before it touches the status.
    let request = |count: i64| {
        source.edit();
        web.wait_for_counter(count);
        web.annotate("gardener.cloud/operation", Value::Null);
        expect_outcome(&bumper, &web, "rolling");
    };
    operate("Succeeded", 0);

    request(1);
    operate("Processing", 1);
    expect_outcome(&bumper, &web, "rolling");
    operate("Failed", 2);
    expect_outcome(&bumper, &web, "failed");
    assert_mentions(&warning(&web, "RolloutFailed"), &[&source.name]);
    let note = warning(&source, "RolloutFailed");
    assert_mentions(&note, &["1 dependent in another namespace"]);
    assert!(!note.contains(&web.name) && !note.contains(&shoot.name), "{note}");

    request(2);
    operate("Succeeded", 3);
    expect_outcome(&bumper, &web, "done");

    // This operation ends in the same second as the last one.
    request(3);
    operate("Processing", 3);
    operate("Succeeded", 3);
    expect_outcome(&bumper, &web, "done");
}

/// Starts an example for Argo Rollouts, with a healthy Rollout that uses the ConfigMap `app`.
fn start_rollout(file: &str, strategy: Option<&str>) -> (Bumper, Object, Object) {
    let ns = PLANE.namespace();
    let app = ns.configmap("app");
    let annotations = auto().with(json!({"reloader.stakater.com/rollout-strategy": strategy}));
    let body = json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": pod_using("app")}}});
    let (bumper, web) = start(example(file).with(json!({"namespaces": [ns.name]})), &ns, ROLLOUT, body);
    catch_up(&web, "Healthy", "True", "stable");
    (bumper, web, app)
}

/// Writes Argo's status for the present generation. `healthy` is the status of the condition of that name.
fn catch_up(rollout: &Object, phase: &str, healthy: &str, pod_hash: &str) {
    let status = json!({
        "observedGeneration": rollout.get()["metadata"]["generation"].to_string(),
        "phase": phase,
        "conditions": [{"type": "Available", "status": "True"}, {"type": "Healthy", "status": healthy}],
        "currentPodHash": pod_hash,
    });
    report(rollout, status);
}

fn a_restart_is_judged_by_its_own_generation_and_the_healthy_condition(file: &str, strategy: Option<&str>) {
    let (bumper, web, app) = start_rollout(file, strategy);

    // In a blue/green release, the stable pods stay beside those of the new image.
    app.edit();
    set_image(&web, 2);
    catch_up(&web, "Healthy", "True", "new");
    web.wait_for_counter(1);
    assert!(web.get()["spec"]["restartAt"].is_string());
    expect_outcome(&bumper, &web, "rolling");
    // Argo writes this phase as it evicts the only pod.
    catch_up(&web, "Healthy", "False", "new");
    expect_outcome(&bumper, &web, "rolling");
    catch_up(&web, "Degraded", "False", "new");
    expect_outcome(&bumper, &web, "failed");
    assert_mentions(&warning(&app, "RolloutFailed"), &["rollout/web"]);

    app.edit();
    web.wait_for_counter(2);
    expect_outcome(&bumper, &web, "rolling");
    catch_up(&web, "Healthy", "True", "new");
    expect_outcome(&bumper, &web, "done");
}

#[test]
fn an_argo_rollout_restarts_despite_a_new_image_and_is_not_done_before_its_pods_are_back() {
    a_restart_is_judged_by_its_own_generation_and_the_healthy_condition("argo-rollout.yaml", None);
}

#[test]
fn an_argo_rollout_with_reloaders_strategy_restart_is_not_done_before_its_pods_are_back() {
    a_restart_is_judged_by_its_own_generation_and_the_healthy_condition("reloader-argo-rollouts.yaml", Some("restart"));
}

fn wait_for_revision(rollout: &Object, count: &str) {
    rollout
        .wait_until("be bumped", |it| it["spec"]["template"]["metadata"]["annotations"]["bumper.dev/counter"] == count);
}

#[test]
fn a_second_abort_of_an_argo_rollout_is_a_failure_too() {
    let (bumper, web, app) = start_rollout("reloader-argo-rollouts.yaml", None);

    for (count, phase, healthy, outcome) in
        [("1", "Degraded", "False", "failed"), ("2", "Degraded", "False", "failed"), ("3", "Healthy", "True", "done")]
    {
        app.edit();
        wait_for_revision(&web, count);
        expect_outcome(&bumper, &web, "rolling");
        catch_up(&web, phase, healthy, count);
        expect_outcome(&bumper, &web, outcome);
    }
}

#[test]
fn no_template_carries_a_change_to_an_argo_rollout_whose_pods_are_not_seen() {
    let (_bumper, web, app) = start_rollout("reloader-argo-rollouts.yaml", None);
    web.annotate("bumper.dev/pause", "true");

    // This looks like a release that carries the change, but Argo replaces no pod for it.
    app.edit();
    let mut rollout = web.get();
    rollout["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    web.patch(json!({"spec": rollout["spec"]}));
    catch_up(&web, "Healthy", "True", "stable");
    web.annotate("bumper.dev/pause", Value::Null);

    wait_for_revision(&web, "1");
    catch_up(&web, "Healthy", "True", "bumped");

    web.annotate("bumper.dev/pause", "true");
    app.edit();
    set_image(&web, 2);
    catch_up(&web, "Healthy", "True", "released");
    web.annotate("bumper.dev/pause", Value::Null);

    wait_for_revision(&web, "2");
}
