//! How an object becomes a copy and stops being one, and what a Mirror says of its sources.

use crate::support::copying::{OWNER_UID, original, ready, spec};
use crate::support::*;

const REFLECTS: &str = "reflector.v1.k8s.emberstack.com/reflects";

/// The cases share one plane and one bumper, as those take longer to start than the cases to run.
#[test]
fn copies_are_taken_over_kept_and_taken_back() {
    let plane = copying::plane();
    let home = plane.namespace();
    let rules = json!([{"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s"}]);
    let bumper = copying::setup_with_rules(&home, rules).start();

    a_foreign_object_is_taken_over_in_place(&plane, &bumper);
    the_last_good_copy_stays_while_a_key_is_missing(&plane);
    a_named_source_is_missing_or_refused(&plane, &home);
    a_released_copy_is_taken_back_unless_it_was_changed(&plane);
    a_second_reason_is_announced(&plane, &bumper);
    a_restored_owner_takes_back_its_copies(&plane, bumper);
}

fn uid(object: &Object) -> Value {
    object.get()["metadata"]["uid"].take()
}

fn is_released(object: &Value) -> bool {
    object["metadata"]["labels"][OWNER_UID].is_null()
}

fn a_foreign_object_is_taken_over_in_place(plane: &Plane, bumper: &Bumper) {
    let [from, same, other] = [(); 3].map(|()| plane.namespace());
    let source = from.configmap("app");
    let reflected = configmap("app").with(json!({"metadata": {"annotations": {REFLECTS: "from/app", "theirs": "1"}}}));
    let copies = [&same, &other].map(|ns| ns.create(reflected.clone()));
    copies[1].set_key("extra", "key");
    let uids = copies.each_ref().map(uid);
    let web = workload::deployment(&same, "web", workload::auto(), workload::pod_using("app"));
    web.wait_for_record();

    let options = json!({"to": {"namespaces": [same.name, other.name]}, "takeOver": "Identical"});
    let mirror = plane.mirror("taking", spec(CONFIGMAP, &from, &same).with(options));
    let status = mirror.wait_for_status("left with one collision", |status| status["ready"] == 1);
    assert_mentions(&status["problems"].to_string(), &["Collision", &other.name, "other data"]);
    assert_eq!([copies[0].annotation(REFLECTS), copies[0].annotation("theirs")], [None, Some("1".into())]);
    assert!(copies[1].annotation(REFLECTS).is_some());
    mirror.wait_for_event("TakenOver");

    mirror.patch_spec(json!({"takeOver": "Always"}));
    mirror.wait_for_copies(2);
    assert_eq!(copies[1].get()["data"], source.get()["data"]);
    assert_eq!(copies.each_ref().map(uid), uids);
    bumper.expect_counters(&[(&web, 0)]);
    source.set("second");
    web.wait_for_counter(1);
}

fn the_last_good_copy_stays_while_a_key_is_missing(plane: &Plane) {
    let (from, to) = (plane.namespace(), plane.namespace());
    let (source, copy) = (from.configmap("app"), to.object(CONFIGMAP, "app"));
    source.set_key("ca.crt", "one");
    let mirror = plane.mirror("keys", spec(CONFIGMAP, &from, &to).with(json!({"keys": ["ca.crt", "value"]})));
    mirror.wait_for_copies(1);
    let good = copy.get();

    mirror.patch_spec(json!({"keys": ["ca.crt", "valeu"]}));
    let status = mirror.wait_for_status("done with the edit", |status| ready(status)["reason"] != "Syncing");
    assert_eq!(copy.get(), good);
    assert_mentions(&ready(&status).to_string(), &["KeyMissing", "valeu", "value"]);
    mirror.patch_spec(json!({"from": {"names": ["app"]}, "to": {"name": "renamed"}}));
    let status = mirror.wait_for_status("done with the new name", |status| ready(status)["reason"] != "Syncing");
    assert_eq!((copy.try_get(), to.object(CONFIGMAP, "renamed").try_get()), (Some(good.clone()), None));
    assert_eq!(ready(&status)["reason"], "KeyMissing");
    mirror.patch_spec(json!({"keys": ["ca.crt", "value"], "to": {"name": null}}));
    mirror.wait_for_copies(1);

    source.patch(json!({"data": {"ca.crt": null, "value": "second"}}));
    assert_mentions(&mirror.wait_for_reason("KeyMissing").to_string(), &["ca.crt"]);
    mirror.patch_spec(json!({"keys": ["valeu"]}));
    mirror.wait_for_reason("KeyMissing");
    assert_eq!(copy.get(), good);

    mirror.patch_spec(json!({"keys": ["value"]}));
    assert_eq!(copy.wait_for_value("second")["data"], json!({"value": "second"}));
}

fn a_named_source_is_missing_or_refused(plane: &Plane, home: &Namespace) {
    let (from, to) = (plane.namespace(), plane.namespace());
    let named = json!({"from": {"names": ["app"]}});
    let mirror = plane.mirror("named", spec(SECRET, &from, &to).with(named));
    let message = ready(&mirror.wait_for_reason("SourceMissing"))["message"].to_string();
    assert_mentions(&message, &[&format!("{}/app", from.name)]);

    let private = json!({"metadata": {"labels": {"bumper.dev/no-copy": "true"}}});
    let source = from.create(workload::secret("app").with(private));
    assert_mentions(&mirror.wait_for_reason("SourceRefused").to_string(), &["no-copy"]);
    source.label("bumper.dev/no-copy", Value::Null);
    mirror.wait_for_copies(1);
    mirror.patch_spec(json!({"to": {"namespaces": [to.name, home.name]}}));
    assert_mentions(&mirror.wait_for_reason("SourceRefused").to_string(), &["into bumper's own namespace"]);
}

fn a_released_copy_is_taken_back_unless_it_was_changed(plane: &Plane) {
    let [from, untouched, edited] = [(); 3].map(|()| plane.namespace());
    let source = from.configmap("app");
    source.annotate("bumper.dev/pause", "true");
    let options = json!({"to": {"namespaces": [untouched.name, edited.name]}, "deletionPolicy": "Retain"});
    let mirror = plane.mirror("retaining", spec(CONFIGMAP, &from, &edited).with(options));
    mirror.wait_for_copies(2);
    source.delete();
    let [untouched, edited] = [untouched, edited].map(|ns| ns.object(CONFIGMAP, "app"));
    for copy in [&untouched, &edited] {
        copy.wait_until("be released", is_released);
    }
    edited.set("mine");

    from.create(configmap("app").with(json!({"data": {"value": "second"}})));
    let annotations = untouched.wait_for_value("second")["metadata"]["annotations"].take();
    assert_eq!(annotations.as_object().unwrap().keys().collect::<Vec<_>>(), ["bumper.dev/copy"]);
    mirror.wait_for_reason("Collision");
    assert_eq!(edited.get()["data"]["value"], "mine");
}

fn a_second_reason_is_announced(plane: &Plane, bumper: &Bumper) {
    let (from, to) = (plane.namespace(), plane.namespace());
    from.configmap("a");
    to.configmap("a");
    let mirror = plane.mirror("announcing", spec(CONFIGMAP, &from, &to));
    mirror.wait_for_reason("Collision");

    bumper.proxy.inject(Filter::new("create", CONFIGMAP.plural).in_namespace(&to.name), ALWAYS, Fault::Status(403));
    from.configmap("b");
    assert_eq!(mirror.wait_for_event("WriteFailed")["type"], "Warning");
    mirror.wait_for_reason("Collision");
    assert_eq!(mirror.events("Collision").len(), 1);
    bumper.proxy.heal();
}

fn a_restored_owner_takes_back_its_copies(plane: &Plane, bumper: Bumper) {
    let (from, to) = (plane.namespace(), plane.namespace());
    let source = from.create(original("app"));
    let create_owners = || {
        let propagation = to.propagation("pulled", json!({"originalNamespace": from.name}));
        [plane.mirror("restored", spec(CONFIGMAP, &from, &to)), propagation]
    };
    let owners = create_owners();
    for owner in &owners {
        owner.wait_for_copies(1);
    }
    let copies = ["app", "pulled-app"].map(|name| to.object(CONFIGMAP, name));
    let uids = copies.each_ref().map(uid);
    let setup = bumper.stop();
    for owner in &owners {
        owner.patch(json!({"metadata": {"finalizers": null}}));
        owner.delete();
    }
    source.set("second");

    let owners = create_owners();
    let _bumper = setup.start();
    for (owner, copy) in owners.iter().zip(&copies) {
        owner.wait_for_copies(1);
        assert_eq!(copy.wait_for_value("second")["metadata"]["labels"][OWNER_UID], uid(owner));
    }
    assert_eq!(copies.each_ref().map(uid), uids);
    let references = copies[1].get()["metadata"]["ownerReferences"].take();
    assert_eq!([&references[0]["uid"], &references[1]], [&uid(&owners[1]), &Value::Null]);
}

#[test]
fn with_controllers_an_orphaning_deletion_deletes_no_copy_even_across_a_restart() {
    let plane = copying::plane();
    plane.start_controller_manager("garbagecollector");
    let [from, to, late] = [(); 3].map(|()| plane.namespace());
    for number in 0..100 {
        from.configmap(&format!("app-{number}"));
    }
    let bumper = copying::setup(&plane.namespace()).start();
    let mirror = plane.mirror("many", spec(CONFIGMAP, &from, &to));
    let interrupted =
        plane.mirror("interrupted", spec(CONFIGMAP, &from, &late).with(json!({"from": {"names": ["app-0"]}})));
    mirror.wait_for_copies(100);
    interrupted.wait_for_copies(1);
    let copy = late.object(CONFIGMAP, "app-0");
    bumper.proxy.inject(copy.requests("patch"), ALWAYS, Fault::Status(500));

    // The collector has removed its finalizer by the time that bumper hears of it.
    bumper.proxy.hold_watches(MIRROR);
    from.kubectl(&["delete", "mirrors", "many", "interrupted", "--cascade=orphan", "--wait=false"]);
    for mirror in [&mirror, &interrupted] {
        mirror.wait_until("lose the finalizer", |it| it["metadata"]["finalizers"] == json!(["bumper.dev/copies"]));
    }
    bumper.proxy.release_watches(MIRROR);
    mirror.wait_until_gone();
    assert_eq!(to.names(CONFIGMAP).len(), 100);

    bumper.proxy.wait_for_requests(copy.requests("patch"), 1);
    let setup = bumper.kill();
    setup.proxy.heal();
    let _bumper = setup.start();
    interrupted.wait_until_gone();
    assert!(is_released(&copy.get()));
}
