//! Whatever one namespace does with its ConfigMaps and propagations, the copies of the others are made.

use crate::support::copying::{original, spec};
use crate::support::*;

const CREATIONS: Filter = Filter::new("create", "configmaps");

#[test]
fn writes_and_reads_that_hang_hold_up_no_other_copy() {
    let plane = copying::plane();
    let [platform, hanging, healthy] = ["platform", "hanging", "healthy"].map(|name| plane.namespace_named(name));
    let source = platform.create(original("app"));
    for number in 0..40 {
        platform.configmap(&format!("more-{number}"));
        hanging.propagation(&format!("pull-{number}"), json!({"originalNamespace": "platform"}));
    }
    let unreadable = platform.object(CONFIGMAP, "more-0");
    let setup = copying::setup(&plane.namespace());
    setup.proxy.inject(CREATIONS.in_namespace("hanging"), ALWAYS, Fault::Hang);
    setup.proxy.inject(Filter::new("patch", "*").in_namespace("hanging"), ALWAYS, Fault::Hang);
    setup.proxy.inject(unreadable.requests("get"), ALWAYS, Fault::Hang);
    let bumper = setup.start();
    bumper.proxy.wait_for_requests(CREATIONS.in_namespace("hanging"), 16);

    let both = json!({"to": {"namespaces": ["hanging", "healthy"]}});
    let mirror = plane.mirror("all", spec(CONFIGMAP, &platform, &healthy).with(both));
    wait_until("the healthy namespace to have its copies", || healthy.names(CONFIGMAP).len() == 40);
    source.set("second");
    healthy.object(CONFIGMAP, "app").wait_for_value("second");
    let sent = bumper.proxy.requests(CREATIONS.in_namespace("hanging"));
    assert!(sent.len() <= 20, "the copies came only after the first writes had timed out: {}", sent.len());

    bumper.proxy.heal();
    mirror.wait_for_copies(82);
}

#[test]
fn a_namespace_may_ask_for_only_so_many_copies_and_fail_only_so_often() {
    let plane = copying::plane();
    let [platform, tenant] = ["platform", "tenant"].map(|name| plane.namespace_named(name));
    let source = platform.create(original("app"));
    for number in 0..100 {
        tenant.create(original(&format!("own-{number}")));
    }
    let elders: Vec<_> = (0..20)
        .map(|number| tenant.propagation(&format!("a-{number}"), json!({"originalNamespace": "none"})))
        .collect();
    let youngest = tenant.propagation("b", json!({"originalNamespace": "platform"}));
    let bumper = copying::setup(&plane.namespace()).start();
    youngest.wait_for_copies(1);

    bumper.proxy.forget();
    bumper.proxy.inject(CREATIONS.in_namespace("tenant"), ALWAYS, Fault::Status(403));
    for elder in &elders {
        elder.patch_spec(json!({"originalNamespace": "tenant"}));
    }
    youngest.wait_for_reason("LimitExceeded");
    source.set("second");
    bumper.settle_copies();
    let copy = tenant.object(CONFIGMAP, "b-app");
    assert_eq!(copy.get()["data"]["value"], "first");

    elders[0].delete();
    copy.wait_for_value("second");
    youngest.wait_for_copies(1);
    let refused = bumper.proxy.wait_for_requests(CREATIONS.in_namespace("tenant"), 20);
    let early = refused.iter().filter(|request| request.at.duration_since(refused[0].at).as_secs() < 10);
    assert_eq!(early.count(), 20);
}

#[test]
fn secret_propagations_count_towards_the_same_limits() {
    let plane = copying::plane();
    let [platform, tenant] = ["platform", "tenant"].map(|name| plane.namespace_named(name));
    let offer =
        json!({"labels": {copying::CONSENT: "original"}, "annotations": {"bumper.dev/allowed-namespaces": "*"}});
    platform.create(workload::secret("db").with(json!({"metadata": offer})));
    for number in 0..100 {
        tenant.create(original(&format!("own-{number}")));
    }
    let elders: Vec<_> = (0..20)
        .map(|number| tenant.propagation(&format!("a-{number}"), json!({"originalNamespace": "tenant"})))
        .collect();
    let from = json!({"spec": {"from": {"namespace": "platform", "name": "db"}}});
    let [youngest, neighbour] =
        [&tenant, &plane.namespace()].map(|ns| ns.create(SECRET_PROPAGATION.object("b").with(from.clone())));
    let setup =
        copying::setup(&plane.namespace()).config(json!({"secrets": true, "copies": {"secretPropagations": true}}));
    setup.proxy.inject(CREATIONS.in_namespace("tenant"), ALWAYS, Fault::Status(403));
    let _bumper = setup.start();

    youngest.wait_for_reason("LimitExceeded");
    neighbour.wait_for_copies(1);
    elders[0].delete();
    youngest.wait_until("be within the limit", |it| !it["status"].to_string().contains("LimitExceeded"));
}

#[test]
fn a_forged_copy_outside_the_destinations_holds_nothing_up() {
    let plane = copying::plane();
    let [from, to, tenant] = ["from", "to", "tenant"].map(|name| plane.namespace_named(name));
    to.label("chosen", "yes");
    let source = from.configmap("app");
    let _bumper = copying::setup(&plane.namespace()).start();
    let selected = json!({"namespaces": null, "namespaceSelector": {"matchLabels": {"chosen": "yes"}}});
    let mirror =
        plane.mirror("app", spec(CONFIGMAP, &from, &to).with(json!({"to": selected, "sourceFinalizer": true})));
    mirror.wait_for_copies(1);

    let mark = to.object(CONFIGMAP, "app").annotation("bumper.dev/copy").unwrap().replace("to/app", "tenant/app");
    let finalizers = json!(["example.com/hold", source.get()["metadata"]["finalizers"][0]]);
    let metadata = json!({"annotations": {"bumper.dev/copy": mark}, "finalizers": finalizers});
    let forged = tenant.create(configmap("app").with(json!({"metadata": metadata})));
    forged.wait_until("be deleted", |object| !object["metadata"]["deletionTimestamp"].is_null());

    source.delete();
    source.wait_until_gone();
    mirror.wait_for_copies(0);
    mirror.delete();
    mirror.wait_until_gone();
    assert!(forged.exists());
}
