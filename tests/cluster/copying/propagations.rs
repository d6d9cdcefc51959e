//! A ConfigMapPropagation does what Knative's did, without its faults. A tenant gets only what was shared with them.

use hyper::Method;

use crate::support::copying::{CONSENT, OWNER_UID, original, ready};
use crate::support::*;

/// The entry of `status.copyConfigmaps` for the copy `name`, or null.
fn entry(status: &Value, name: &str) -> Value {
    let mut entries = status["copyConfigmaps"].as_array().into_iter().flatten();
    entries.find(|entry| entry["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn the_example_pulls_follows_detaches_and_cleans_up() {
    let plane = copying::plane();
    let [platform, team] = ["platform", "team-a"].map(|name| plane.namespace_named(name));
    let bumper = copying::setup(&plane.namespace()).start();
    platform.create(original("unselected"));

    team.apply_example("copying/propagation.yaml");

    let (source, copy) = (platform.object(CONFIGMAP, "logging"), team.object(CONFIGMAP, "shared-logging"));
    let shared = team.object(PROPAGATION, "shared");
    let status = shared.wait_for_copies(1);
    let listed = entry(&status, &copy.name);
    assert_eq!((&listed["source"], &listed["operation"]), (&json!("platform/logging"), &json!("Copy")));
    assert_eq!(listed["resourceVersionFromSource"], source.version());
    let (object, uid) = (copy.get(), shared.get()["metadata"]["uid"].take());
    assert_eq!(object["data"], json!({"level": "info"}));
    assert_eq!(object["metadata"]["labels"], json!({CONSENT: "copy", OWNER_UID: uid, "example.com/cmType": "logging"}));
    assert_eq!(object["metadata"]["ownerReferences"][0]["uid"], uid);
    assert_eq!(copy.annotation("bumper.dev/allowed-namespaces"), None);
    shared.wait_for_event("Copied");

    // Changes arrive, binary ones too, and so does the removal of a key.
    source.patch(json!({"data": {"level": null, "value": "second"}, "binaryData": {"logo": "AP8="}}));
    let object = copy.wait_for_value("second");
    assert_eq!((&object["data"], &object["binaryData"]), (&json!({"value": "second"}), &json!({"logo": "AP8="})));

    // A copy exists only while its source exists and matches the selector.
    let (other, other_copy) = (platform.object(CONFIGMAP, "unselected"), team.object(CONFIGMAP, "shared-unselected"));
    other.label("category", "logging");
    shared.wait_for_copies(2);
    other.label("category", Value::Null);
    other_copy.wait_until_gone();
    shared.wait_for_event("CopyDeleted");
    other.label("category", "logging");
    other_copy.wait_for_value("first");
    other.delete();
    other_copy.wait_until_gone();

    // Once its label is removed, the copy belongs to the team and bumper leaves it alone.
    copy.label(CONSENT, Value::Null);
    copy.wait_until("lose its owner", |object| object["metadata"]["ownerReferences"].is_null());
    let status = shared.wait_for_status("stopped", |status| entry(status, &copy.name)["operation"] == "Stop");
    assert_eq!(ready(&status)["status"], "True");
    bumper.wait_for_metric(r#"bumper_copies{kind="ConfigMap",state="detached"}"#, 1);
    copy.set("ours");
    let detached = copy.get();
    source.edit();
    bumper.settle_copies();
    assert_eq!(copy.get(), detached);
    source.delete();
    bumper.settle_copies();
    assert_eq!(copy.get(), detached);
}

#[test]
fn names_that_collide_are_reported_and_long_ones_are_shortened() {
    let plane = copying::plane();
    let (platform, team) = (plane.namespace(), plane.namespace());
    let bumper = copying::setup(&plane.namespace()).start();
    let offer = |name: &str, set: &str| {
        platform.create(original(name).with(json!({"metadata": {"labels": {"set": set}}, "data": {"value": name}})))
    };
    let pull = |name: &str, set: &str| {
        team.propagation(name, json!({"originalNamespace": platform.name, "selector": {"matchLabels": {"set": set}}}))
    };

    // `a` + `b-c` and `a-b` + `c` give the same name. The first copy keeps it, and the second never overwrites it.
    offer("b-c", "one");
    offer("c", "two");
    let first = pull("a", "one");
    first.wait_for_copies(1);
    let copy = team.object(CONFIGMAP, "a-b-c");
    let held = copy.get();
    let second = pull("a-b", "two");
    let status = second.wait_for_reason("Collision");
    assert_eq!((&status["copies"], &status["ready"]), (&json!(1), &json!(0)));
    assert_eq!(entry(&status, "a-b-c")["reason"], "Collision");
    assert_mentions(&ready(&status)["message"].to_string(), &["a-b-c"]);
    assert_eq!(second.wait_for_event("Collision")["type"], "Warning");
    bumper.settle_copies();
    assert_eq!(copy.get(), held);

    first.patch_spec(json!({"selector": {"matchLabels": {"set": "none"}}}));
    second.wait_for_copies(1);
    copy.wait_for_value("c");

    // These names differ only after the point at which they must be truncated.
    let names = ["x", "y"].map(|end| format!("{}{end}", "s".repeat(252)));
    for name in &names {
        offer(name, "long");
    }
    let status = pull(&"p".repeat(200), "long").wait_for_copies(2);
    for listed in status["copyConfigmaps"].as_array().unwrap() {
        let (_, source) = listed["source"].as_str().unwrap().split_once('/').unwrap();
        team.object(CONFIGMAP, listed["name"].as_str().unwrap()).wait_for_value(source);
    }

    // Nothing is written on a pass that finds no difference.
    bumper.settle_copies();
    bumper.proxy.forget();
    second.touch();
    bumper.settle_copies();
    assert_eq!(bumper.copy_writes(), [""; 0]);
    assert_eq!(outline(&bumper.proxy.requests(second.requests("patch"))), [""; 0]);
}

#[test]
fn a_tenant_gets_only_what_consents_and_only_into_their_own_namespace() {
    let plane = copying::plane();
    let [platform, team, neighbour] = ["platform", "team-a", "team-b"].map(|name| plane.namespace_named(name));
    let allowing =
        |name, list| original(name).with(json!({"metadata": {"annotations": {"bumper.dev/allowed-namespaces": list}}}));
    platform.configmap("hidden-unlabelled");
    platform.configmap("hidden-copy").label(CONSENT, "copy");
    platform.create(allowing("hidden-for-others", "ops, team-b, team, team-aa"));
    platform.create(allowing("hidden-for-nobody", ""));
    platform.create(original("hidden-no-copy")).annotate("bumper.dev/no-copy", "true");
    let open = platform.create(allowing("open", "ops, team-*"));
    let bumper = copying::setup(&plane.namespace()).start();
    let tenant = team.tenant();
    let pull = |ns: &Namespace, name: &str, spec: Value| {
        let spec = json!({"originalNamespace": "platform"}).with(spec);
        let object = PROPAGATION.object(name).with(json!({"spec": spec}));
        tenant.try_send(Method::POST, &PROPAGATION.path(&ns.name), Some(&object)).map(|_| ns.object(PROPAGATION, name))
    };

    // The account is as restricted as this test assumes.
    let mirror = MIRROR.object("mine").with(json!({"spec": copying::spec(CONFIGMAP, &platform, &team)}));
    assert_mentions(&tenant.try_send(Method::POST, &MIRROR.path(""), Some(&mirror)).unwrap_err(), &["403"]);
    assert_mentions(&tenant.try_send(Method::GET, &CONFIGMAP.path("platform"), None).unwrap_err(), &["403"]);
    assert_mentions(&pull(&neighbour, "mine", json!({})).err().unwrap(), &["403"]);

    // A selector cannot reach a source whose owner has not agreed to share it.
    let expression = |operator| json!({"matchExpressions": [{"key": CONSENT, "operator": operator}]});
    for (name, selector, copies) in [
        ("all", json!({}), 1),
        ("labelled", expression("Exists"), 1),
        ("unlabelled", expression("DoesNotExist"), 0),
        ("overridden", json!({"matchLabels": {CONSENT: "copy"}}), 0),
    ] {
        let status = pull(&team, name, json!({"selector": selector})).unwrap().wait_for_copies(copies);
        assert!(!status.to_string().contains("hidden"), "{status:#}");
    }

    // A tenant cannot get such a source by putting bumper's marks on an object of their own, either.
    let mut forged = team.object(CONFIGMAP, "all-open").get().to_string().replace("open", "hidden-unlabelled");
    forged = forged.replace("first", "forged");
    let forged = serde_json::from_str::<Value>(&forged).unwrap();
    let forged = forged.with(json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}}));
    tenant.post(&CONFIGMAP.path("team-a"), &forged);
    bumper.settle_copies();
    let left = team.object(CONFIGMAP, "all-hidden-unlabelled").try_get();
    assert!(left.is_none_or(|object| object["data"]["value"] == "forged"));

    // Consent can be withdrawn.
    open.annotate("bumper.dev/allowed-namespaces", "ops");
    team.object(CONFIGMAP, "all-open").wait_until_gone();
    open.annotate("bumper.dev/allowed-namespaces", Value::Null);
    team.object(CONFIGMAP, "all-open").wait_for_value("first");
    open.label(CONSENT, Value::Null);
    team.object(CONFIGMAP, "all-open").wait_until_gone();

    bumper.settle_copies();
    for write in bumper.proxy.writes() {
        assert_eq!(write.namespace, "team-a", "{write:?}");
        assert!(write.verb != "create" || !write.name.contains("hidden"), "{write:?}");
    }
}

#[test]
fn with_controllers_copies_and_namespaces_go_while_bumper_is_down() {
    let plane = copying::plane();
    plane.start_controller_manager("garbagecollector,namespace");
    let [platform, team, doomed] = [(); 3].map(|()| plane.namespace());
    platform.create(original("app"));
    let bumper = copying::setup(&plane.namespace()).start();
    let pull = |ns: &Namespace, name| ns.propagation(name, json!({"originalNamespace": platform.name}));
    let (owned, detached) = (pull(&team, "owned"), pull(&team, "detached"));
    let destinations = json!({"to": {"namespaces": [team.name, doomed.name]}});
    let mirror = plane.mirror("app", copying::spec(CONFIGMAP, &platform, &team).with(destinations));
    for propagation in [&owned, &detached, &pull(&doomed, "shared")] {
        propagation.wait_for_copies(1);
    }
    mirror.wait_for_copies(2);
    let kept = team.object(CONFIGMAP, "detached-app");
    kept.label(CONSENT, Value::Null);
    kept.wait_until("lose its owner", |object| object["metadata"]["ownerReferences"].is_null());
    let setup = bumper.stop();

    detached.delete();
    owned.delete();
    let path = format!("/api/v1/namespaces/{}", doomed.name);
    plane.admin.send(Method::DELETE, &path, None);

    team.object(CONFIGMAP, "owned-app").wait_until_gone();
    wait_until("the namespace to be gone", || plane.admin.try_get(&path).is_none());
    let bumper = setup.start();
    assert_mentions(&mirror.wait_for_reason("NamespaceMissing").to_string(), &[&doomed.name]);
    bumper.settle_copies();
    assert_eq!(team.names(CONFIGMAP), ["app", "detached-app"]);

    plane.namespace_named(&doomed.name);
    mirror.wait_for_copies(2);
}
