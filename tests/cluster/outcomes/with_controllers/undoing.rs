//! Someone takes the counter back: a person, an operator, or a client-side apply.

use super::{Scene, restart, undo};
use crate::outcomes::{example, expect_outcome, warning};
use crate::support::workload::*;
use crate::support::*;

#[test]
fn an_undo_of_an_unfinished_bump_stays_undone_and_is_reported() {
    let Scene { app, web, bumper } = Scene::deployment();
    app.set("bad");
    web.wait_for_unready_pod();

    undo(&web);

    web.wait_for_pods(&["first"]);
    bumper.expect_counters(&[(&web, 0)]);
    expect_outcome(&bumper, &web, "undone");
    assert_mentions(&warning(&web, "BumpUndone"), &["old content", "kubectl rollout restart"]);
    let bumper = restart(bumper);
    bumper.expect_counters(&[(&web, 0)]);
    expect_outcome(&bumper, &web, "undone");

    // The Warning's remedy works.
    web.ns.kubectl(&["rollout", "restart", "deployment/web"]);
    web.wait_for_unready_pod();
    web.set_pods_ready(true);
    web.wait_for_pods(&["bad"]);
    bumper.settle();
    expect_outcome(&bumper, &web, "done");
}

#[test]
fn an_operator_that_resets_the_template_is_named_after_each_bump() {
    let owner = MODEL.reference().with(json!({"name": "owner", "uid": "1", "controller": true}));
    let Scene { app, web, bumper } =
        Scene::new(DEPLOYMENT, json!({"metadata": {"ownerReferences": [owner]}}), json!({}));

    for round in 1..=2 {
        // The new pod stays unready, so that the operator is always faster than the rollout.
        app.set(&format!("bad {round}"));
        web.wait_for_unready_pod();
        web.patch(json!({"spec": {"template": {"metadata": {"annotations": null}}}}));

        web.wait_for_pods(&["first"]);
        expect_outcome(&bumper, &web, "undone");
        wait_until("a Warning for each bump", || web.events("BumpUndone").len() == round);
    }
    assert_mentions(&warning(&web, "BumpUndone"), &["the operator that owns", "a rule for the operator's resource"]);
}

/// Applies `web` client-side, with a pod template whose `annotations:` is bare.
fn apply_bare_annotations(ns: &Namespace) -> Object {
    let mut web = manifest(DEPLOYMENT, "web", auto(), pod_using("app"));
    web["spec"]["template"]["metadata"]["annotations"] = Value::Null;
    let file = scratch_dir().join("web.json");
    std::fs::write(&file, web.to_string()).unwrap();
    ns.kubectl(&["apply", "-f", file.to_str().unwrap()]);
    ns.object(DEPLOYMENT, "web")
}

/// A finished bump of such a Deployment, under this rule.
fn bumped_with_bare_annotations(rule: Value) -> Scene {
    let ns = Plane::with_pods().namespace();
    ns.configmap("app");
    let scene = Scene::around(apply_bare_annotations(&ns), rule);
    scene.app.set("second");
    scene.web.wait_for_pods(&["second"]);
    expect_outcome(&scene.bumper, &scene.web, "done");
    scene
}

#[test]
fn a_bare_annotations_strips_the_counter_and_the_warning_names_the_remedies() {
    let Scene { web, bumper, .. } = bumped_with_bare_annotations(json!({}));
    bumper.proxy.forget();

    apply_bare_annotations(&web.ns);

    let remedies = ["needlessly", "bare `annotations:`", "delete that line", "server-side apply", "labels"];
    assert_mentions(&warning(&web, "BumpUndone"), &remedies);
    expect_outcome(&bumper, &web, "done");
    bumper.expect_counters(&[(&web, 0)]);
    let writes = bumper.proxy.requests(web.requests("patch"));
    assert_eq!(writes.iter().filter(|write| write.status == Some(200)).count(), 1);
}

#[test]
fn a_counter_in_the_labels_survives_a_bare_annotations() {
    let Scene { web, bumper, .. } = bumped_with_bare_annotations(example("counter-in-labels.yaml")["rules"][0].take());
    let template = web.get()["spec"]["template"].take();
    assert_eq!(template["metadata"]["labels"]["bumper.dev/counter"], "1");

    apply_bare_annotations(&web.ns);

    bumper.settle();
    assert_eq!(web.get()["spec"]["template"], template);
    expect_outcome(&bumper, &web, "done");
    assert_eq!(web.events("BumpUndone"), [Value::Null; 0]);
}
