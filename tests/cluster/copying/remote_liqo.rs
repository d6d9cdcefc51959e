//! A namespace is reflected into a second cluster, as Liqo does it.

use crate::support::*;

#[test]
fn the_liqo_example_reflects_a_namespace_and_repairs_drift() {
    let hub = copying::plane();
    let (home, shop) = (hub.namespace(), hub.namespace_named("shop"));
    let edge = Namespace::new().plane.namespace_named("shop-hub");
    let source = shop.create(configmap("app").with(json!({
        "metadata": {"annotations": {"example.com/note": "kept"}, "finalizers": ["example.com/hold"]},
        "binaryData": {"blob": "AAEC"},
    })));
    shop.configmap("kube-root-ca.crt").set("the hub's");
    let theirs = [edge.configmap("kube-root-ca.crt"), edge.configmap("local")];
    let versions = theirs.each_ref().map(Object::version);

    Remote::apply_example(&edge, "liqo-remote.yaml");
    Remote::of_account(&home, "edge-1", &edge, "bumper-remote").connect_directly();
    let _bumper = copying::setup(&home).start();
    Remote::apply_example(&home, "liqo.yaml");
    let mirror = hub.cluster_scope().object(MIRROR, "shop-to-edge");
    mirror.wait_for_copies(1);

    let copy = edge.object(CONFIGMAP, "app");
    let first = copy.wait_for_value("first");
    let metadata = &first["metadata"];
    assert_eq!(first["binaryData"], json!({"blob": "AAEC"}));
    assert_eq!(metadata["labels"]["example.com/origin"], "hub");
    assert_eq!(metadata["labels"][copying::OWNER_UID], mirror.get()["metadata"]["uid"]);
    assert_eq!(metadata["annotations"]["example.com/note"], "kept");
    assert_eq!(metadata["ownerReferences"], Value::Null, "the remote's garbage collector would take the copy");
    assert_eq!(metadata["finalizers"], Value::Null);

    source.set("second");
    copy.wait_for_value("second");
    copy.patch(json!({"metadata": {"labels": {"edge": "added"}}, "data": {"value": "drift", "extra": "drift"}}));
    let repaired = copy.wait_for_value("second");
    assert_eq!(repaired["data"], json!({"value": "second"}));
    assert_eq!(repaired["metadata"]["labels"]["edge"], "added");
    copy.delete();
    copy.wait_for_value("second");
    Remote::settle(&shop, &edge);

    mirror.delete();
    mirror.wait_until_gone();
    assert_eq!(edge.names(CONFIGMAP), ["kube-root-ca.crt", "local"]);
    assert_eq!(theirs.each_ref().map(Object::version), versions);
}

#[test]
fn a_foreign_object_on_the_remote_is_never_overwritten_and_an_immutable_copy_never_sticks() {
    let hub = copying::plane();
    let (home, from, to) = (hub.namespace(), hub.namespace(), Namespace::new());
    let remote = Remote::destination(&home, &[&to]);
    for name in ["early", "late"] {
        from.configmap(name).set("ours");
    }
    let frozen = from.create(configmap("frozen").with(json!({"immutable": true})));
    let (early, late) = (to.configmap("early"), to.object(CONFIGMAP, "late"));
    let rival = to.clone();
    remote.proxy.inject(late.requests("create"), 1, Fault::rival(move || drop(rival.configmap("late"))));
    let bumper = copying::setup(&home).start();
    let mirror = hub.mirror("edge", remote.push(&from, &to));

    let collisions = |status: &Value| {
        status["problems"].as_array().into_iter().flatten().filter(|problem| problem["reason"] == "Collision").count()
    };
    mirror.wait_for_status("in two collisions", |status| collisions(status) == 2 && status["ready"] == 1);
    let status = mirror.wait_for_reason("Collision");
    assert_mentions(&status["problems"].to_string(), &[&format!("{}/early", to.name), &format!("{}/late", to.name)]);

    // An object that is not a copy is never touched, even when the source with the same name is deleted.
    from.object(CONFIGMAP, "early").delete();
    Remote::settle(&from, &to);
    for foreign in [&early, &late] {
        let object = foreign.get();
        assert_eq!(object["data"]["value"], "first");
        assert_eq!(object["metadata"]["labels"][copying::OWNER_UID], Value::Null);
    }
    late.delete();
    late.wait_for_value("ours");
    mirror.wait_for_copies(2);

    // An immutable source can only be deleted and created again. bumper is down meanwhile, so it never sees it
    // absent.
    let setup = bumper.stop();
    frozen.delete();
    from.create(configmap("frozen").with(json!({"immutable": true, "data": {"value": "second"}})));
    let bumper = setup.start();
    assert_eq!(to.object(CONFIGMAP, "frozen").wait_for_value("second")["immutable"], true);
    late.patch(json!({"immutable": true, "data": {"value": "drift"}}));
    late.wait_for_value("ours");
    Remote::settle(&from, &to);
    mirror.wait_for_copies(2);

    let setup = bumper.stop();
    remote.proxy.forget();
    let _bumper = setup.start();
    Remote::settle(&from, &to);
    assert_eq!(outline(&remote.proxy.writes()), [""; 0], "a restart writes nothing");
}

#[test]
fn a_remote_namespace_that_is_dropped_loses_its_copies_even_while_bumper_is_down() {
    let hub = copying::plane();
    let (home, from) = (hub.namespace(), hub.namespace());
    let [a, b, c] = [(); 3].map(|()| Namespace::new());
    let remote = Remote::destination(&home, &[&a, &b, &c]);
    from.configmap("app");
    let bumper = copying::setup(&home).start();
    let only = |names: &[&String]| json!({"to": {"namespaces": names}});
    let mirror = hub.mirror("edge", remote.push(&from, &a).with(only(&[&a.name, &b.name, &c.name])));
    mirror.wait_for_copies(3);
    let [in_a, in_b, in_c] = [&a, &b, &c].map(|ns| ns.object(CONFIGMAP, "app"));
    let version = in_a.version();

    mirror.patch_spec(only(&[&a.name, &b.name]));
    in_c.wait_until_gone();
    mirror.wait_for_copies(2);

    let setup = bumper.kill();
    mirror.patch_spec(only(&[&a.name]));
    let bumper = setup.start();
    in_b.wait_until_gone();
    mirror.wait_for_copies(1);
    assert_eq!(in_a.version(), version);

    // Once a namespace is cleaned up, bumper needs no right there.
    remote.revoke(&c);
    let setup = bumper.stop();
    mirror.delete();
    let _bumper = setup.start();
    mirror.wait_until_gone();
    assert!(!in_a.exists());
}
