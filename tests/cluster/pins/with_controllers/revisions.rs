//! Revisions exist for as long as anything names them, and are never taken for something else.

use super::*;
use crate::support::pins::{PINS, REVISION};

#[test]
fn a_revision_has_only_the_content_of_its_source_and_no_pattern_matches_it() {
    let rule = pinned_rule(DEPLOYMENT).with(json!({"annotations": ["bumper", "reloader"]}));
    let Scene { app, webs, bumper } = Scene::of(DEPLOYMENT, 1, json!({}), json!({"rules": [rule]}));
    let by_pattern =
        deployment(&app.ns, "pattern", json!({"configmap.reloader.stakater.com/reload": "app-.*"}), pod(json!({})));
    by_pattern.wait_for_record();

    app.patch(
        json!({"metadata": {"annotations": {"team": "a"}}, "data": {"value": "second"}, "binaryData": {"b": "AAE="}}),
    );

    webs[0].wait_for_pin("app", "second");
    let revision = webs[0].pinned_revision("app").unwrap();
    let (object, suffix) = (revision.get(), revision.name.strip_prefix("app-").unwrap());
    assert_eq!([&object["immutable"], &object["binaryData"]], [&json!(true), &json!({"b": "AAE="})]);
    assert_eq!(object["metadata"]["labels"], json!({REVISION: suffix}));
    assert_eq!(object["metadata"]["annotations"], json!({"bumper.dev/revision-of": "app"}));
    assert!(object["metadata"]["ownerReferences"].is_null());
    bumper.expect_counters(&[(&by_pattern, 0)]);

    app.delete();
    drain(&webs[0]);
}

#[test]
fn those_in_use_and_five_more_stay_and_a_configmap_with_only_the_label_is_never_deleted() {
    let rule = pinned_rule(DEPLOYMENT).with(json!({"rollout": {"soak": "0s"}}));
    let Scene { app, webs, bumper } =
        Scene::of(DEPLOYMENT, 1, json!({"revisionHistoryLimit": 1}), json!({"rules": [rule]}));
    let (ns, first) = (&app.ns, webs[0].pinned_revision("app").unwrap());
    let labelled = json!({"labels": {REVISION: "0123456789"}, "annotations": {"bumper.dev/revision-of": "app"}});
    let forged = ns.create(configmap("app-0123456789").with(json!({"metadata": labelled, "immutable": true})));
    let pod = json!({"metadata": {"name": "debug"}, "spec": pod_using(&first.name)});
    ns.plane.admin.post(&POD.path(&ns.name), &pod);

    for value in (0..10).map(|number| format!("edit-{number}")) {
        app.set(&value);
        webs[0].wait_for_pods(&[&value]);
        wait_for_rollout(&app, json!({"phase": "Complete"}));
    }

    // The pod's, the Deployment's, its old ReplicaSet's, five more, and the forged one.
    wait_until("the unused revisions to go", || ns.revisions().iter().filter(|it| it.starts_with("app-")).count() == 9);
    assert!(first.exists() && forged.exists());
    ns.kubectl(&["rollout", "undo", "deployment/web-0"]);
    webs[0].wait_for_pods(&["edit-8"]);
    assert_eq!(bumper.proxy.requests(Filter::new("delete", "configmaps")).len(), 3);
}

#[test]
fn a_bump_waits_with_a_warning_while_its_revision_cannot_be_made() {
    let (Scene { app, webs, bumper }, elsewhere) = (Scene::new(1), Scene::new(1));
    elsewhere.app.set("second");
    elsewhere.webs[0].wait_for_pin("app", "second");
    let squatter = app.ns.configmap(&elsewhere.webs[0].pinned_revision("app").unwrap().name);
    bumper.proxy.inject(Filter::new("create", "configmaps"), 2, Fault::Status(403));

    app.set("second");

    assert_mentions(&webs[0].wait_for_event("BumpFailing")["note"].to_string(), &[&squatter.name, "is in its way"]);
    assert_eq!((webs[0].counter(), &squatter.get()["data"]["value"]), (0, &json!("first")));
    squatter.delete();
    webs[0].wait_for_pods(&["second"]);
}

#[test]
fn the_pins_of_a_clone_are_mended_whether_or_not_its_source_has_that_content() {
    let (Scene { webs, bumper: _bumper, .. }, ns) = (Scene::new(1), plane().namespace());
    let pins = webs[0].get()["spec"]["template"]["metadata"]["annotations"][PINS].take();
    let clone = |name: &str, pins: &Value| {
        let template = json!({"spec": {"template": {"metadata": {"annotations": {PINS: pins}}}}});
        ns.create(manifest(DEPLOYMENT, name, auto(), pod_using("app")).with(template))
    };
    ns.configmap("app");
    let clones = [clone("same", &pins), clone("other", &json!("configmap/app=0123456789,configmap/gone=0123456789"))];

    let _bumper = ns.bumper().config(json!({"rules": [pinned_rule(DEPLOYMENT)]})).start();

    for clone in &clones {
        clone.wait_for_pods(&["first"]);
        assert_eq!(clone.get()["spec"]["template"]["metadata"]["annotations"][PINS], pins);
    }
}

#[test]
fn a_deleted_revision_is_made_again_and_one_that_is_lost_during_a_halt_spreads_nothing() {
    let scene = Scene::new(2);
    let (revision, pods) = (scene.webs[1].pinned_revision("app").unwrap(), scene.pods());
    revision.delete();
    revision.wait_for_value("first");

    scene.fail_and_roll_back();
    revision.delete();
    scene.webs[1].wait_for_event("RevisionLost");
    scene.bumper.settle();
    assert_eq!(scene.pods(), pods);

    scene.app.set("first");
    revision.wait_for_value("first");
    scene.bumper.settle();
    assert_eq!(scene.pods(), pods);
}
