//! The `health` of the example configs, against stand-ins for their controllers that report a stale status first.

use std::sync::LazyLock;

use super::{example, expect_outcome, report, warning};
use crate::support::workload::*;
use crate::support::*;

const EXTENSION: Kind =
    Kind { group: "extensions.gardener.cloud", version: "v1alpha1", name: "Extension", plural: "extensions" };
const ROLLOUT: Kind = Kind { group: "argoproj.io", version: "v1alpha1", name: "Rollout", plural: "rollouts" };

/// The examples watch all namespaces, so they do not run on the shared control plane.
static PLANE: LazyLock<Plane> = LazyLock::new(Plane::start);

/// Creates the only dependent of an example, and returns once a bumper has adopted it.
fn start(file: &str, ns: &Namespace, kind: Kind, body: Value) -> (Bumper, Object) {
    PLANE.install(kind);
    PLANE.admin.post(&kind.path(&ns.name), &kind.object("web").with(body));
    let (bumper, web) = (ns.bumper().without_config().config(example(file)).spawn(), ns.object(kind, "web"));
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
    let (bumper, web) = start("gardener.yaml", &shoot, EXTENSION, json!({"spec": {"type": "cri-resmgr-extension"}}));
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
}

#[test]
fn an_argo_rollout_restarts_despite_a_new_image_and_is_judged_by_its_own_generation() {
    let ns = PLANE.namespace();
    let app = ns.configmap("app");
    let body = json!({"metadata": {"annotations": auto()}, "spec": {"template": {"spec": pod_using("app")}}});
    let (bumper, web) = start("argo-rollout.yaml", &ns, ROLLOUT, body);
    let catch_up = |phase: &str| {
        report(&web, json!({"phase": phase, "observedGeneration": web.get()["metadata"]["generation"].to_string()}));
    };

    // In a blue/green release, the stable pods stay beside those of the new image.
    app.edit();
    set_image(&web, 2);
    catch_up("Healthy");
    web.wait_for_counter(1);
    assert!(web.get()["spec"]["restartAt"].is_string());
    expect_outcome(&bumper, &web, "rolling");
    catch_up("Progressing");
    expect_outcome(&bumper, &web, "rolling");
    catch_up("Degraded");
    expect_outcome(&bumper, &web, "failed");
    assert_mentions(&warning(&app, "RolloutFailed"), &["Rollout/web"]);

    app.edit();
    web.wait_for_counter(2);
    expect_outcome(&bumper, &web, "rolling");
    catch_up("Healthy");
    expect_outcome(&bumper, &web, "done");
}
