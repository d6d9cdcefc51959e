//! What a copy holds, and where it goes. The cases share one control plane, as starting one is slow.

use crate::support::copying::{original, ready, spec};
use crate::support::*;

const IGNORE: &str = "bumper.dev/ignore";
const PAUSE: &str = "bumper.dev/pause";
const TLS: &str = "kubernetes.io/tls";

#[test]
fn a_copy_holds_what_its_spec_asks_for_and_goes_where_it_says() {
    let plane = copying::plane();
    let rules = json!([{"preset": "workloads", "kinds": [DEPLOYMENT.reference()], "quiet": "0s"}]);
    let bumper = copying::setup_with_rules(&plane.namespace(), rules).start();

    a_partial_copy_has_no_annotation_of_its_source(&plane);
    only_the_marks_that_claim_or_copy_are_dropped(&plane);
    a_partial_copy_gets_the_type_that_is_set(&plane);
    copies_carry_ignore_and_pause(&plane, &bumper);
    patterns_and_a_name_place_the_copies(&plane);
    an_excluded_namespace_has_no_copy_and_explain_says_why(&plane, &bumper);
}

fn certificate(metadata: Value) -> Value {
    let keys = json!({"value": null, "ca.crt": "ca", "tls.crt": "public", "tls.key": "private"});
    workload::secret("tls").with(json!({"type": TLS, "stringData": keys, "metadata": metadata}))
}

fn annotation_keys(copy: &Object) -> Vec<String> {
    copy.get()["metadata"]["annotations"].as_object().unwrap().keys().cloned().collect()
}

fn a_partial_copy_has_no_annotation_of_its_source(plane: &Plane) {
    let (from, to) = (plane.namespace(), plane.namespace());
    from.create(certificate(json!({"annotations": {"unknown.example/stored": "tls.key: private", PAUSE: "true"}})));
    let (mirror, copy) = (plane.mirror("partial", spec(SECRET, &from, &to)), to.object(SECRET, "tls"));
    mirror.wait_for_copies(1);
    assert_eq!(annotation_keys(&copy), ["bumper.dev/copy", PAUSE, "unknown.example/stored"]);

    // The type stays, so the copy is patched and not replaced.
    mirror.patch_spec(json!({"keys": ["tls.crt", "tls.key"], "type": TLS, "annotations": {"added": "yes"}}));
    mirror.wait_for_copies(1);
    assert_eq!(annotation_keys(&copy), ["added", "bumper.dev/copy", PAUSE]);

    mirror.patch_spec(json!({"keys": ["ca.crt"], "type": null, "annotations": null}));
    let status = mirror.wait_for_copies(1);
    assert_eq!(annotation_keys(&copy), ["bumper.dev/copy", PAUSE]);
    assert_eq!(ready(&status)["message"], "every copy is up to date", "these keys cannot have the source's type");
}

fn only_the_marks_that_claim_or_copy_are_dropped(plane: &Plane) {
    let (from, to) = (plane.namespace(), plane.namespace());
    from.create(certificate(json!({
        "labels": {"argocd.argoproj.io/secret-type": "repository", "controller.cert-manager.io/fao": "true"},
        "annotations": {
            "argocd.argoproj.io/tracking-id": "app",
            "cert-manager.io/certificate-name": "tls",
            "cert-manager.io/allow-direct-injection": "true",
            "kapp.k14s.io/original": "{}",
            "reflector.v1.k8s.emberstack.com/reflection-allowed": "true",
        },
    })));
    plane.mirror("marks", spec(SECRET, &from, &to)).wait_for_copies(1);
    let copy = to.object(SECRET, "tls");
    let labels = copy.get()["metadata"]["labels"].take();
    assert_eq!(labels["argocd.argoproj.io/secret-type"], "repository");
    assert_eq!(labels["controller.cert-manager.io/fao"], Value::Null);
    assert_eq!(annotation_keys(&copy), ["bumper.dev/copy", "cert-manager.io/allow-direct-injection"]);
}

fn a_partial_copy_gets_the_type_that_is_set(plane: &Plane) {
    let (from, to) = (plane.namespace(), plane.namespace());
    from.create(certificate(json!({})));
    let mirror = plane.mirror("typed", spec(SECRET, &from, &to).with(json!({"keys": ["tls.crt", "tls.key"]})));
    let copy = to.object(SECRET, "tls");
    assert_mentions(&ready(&mirror.wait_for_copies(1))["message"].to_string(), &["Opaque", "spec.type", TLS]);
    assert_eq!(copy.get()["type"], "Opaque");

    mirror.patch_spec(json!({"type": TLS}));
    assert_eq!(ready(&mirror.wait_for_copies(1))["message"], "every copy is up to date");
    let typed = copy.get();
    assert_eq!(typed["type"], TLS);

    mirror.patch_spec(json!({"keys": ["tls.crt"]}));
    assert_mentions(&ready(&mirror.wait_for_reason("InvalidSpec"))["message"].to_string(), &["tls.key"]);
    assert_eq!(copy.get(), typed);
    mirror.delete();
    mirror.wait_until_gone();
    assert!(!copy.exists());
}

fn copies_carry_ignore_and_pause(plane: &Plane, bumper: &Bumper) {
    let (from, to) = (plane.namespace(), plane.namespace());
    let source = from.create(original("app"));
    plane.mirror("ignored", spec(CONFIGMAP, &from, &to).with(json!({"keys": ["value"]}))).wait_for_copies(1);
    to.propagation("shared", json!({"originalNamespace": from.name})).wait_for_copies(1);
    let names = ["app", "shared-app"];
    let dependents = names.map(|name| workload::deployment(&to, name, workload::auto(), workload::pod_using(name)));
    let expect = |count| bumper.expect_counters(&dependents.each_ref().map(|it| (it, count)));
    let edit = |value: &str, annotations: Value| {
        source.patch(json!({"metadata": {"annotations": annotations}, "data": {"value": value}}));
        names.map(|name| to.object(CONFIGMAP, name).wait_for_value(value)["metadata"]["annotations"].take())
    };
    expect(0);

    assert!(edit("ignored", json!({IGNORE: "true"})).iter().all(|copy| copy[IGNORE] == "true"));
    expect(0);
    let paused = edit("paused", json!({IGNORE: null, PAUSE: "true"}));
    assert!(paused.iter().all(|copy| copy[IGNORE].is_null() && copy[PAUSE] == "true"));
    expect(0);
    source.annotate(PAUSE, Value::Null);
    expect(1);
}

fn patterns_and_a_name_place_the_copies(plane: &Plane) {
    let [from, early, outsider] = ["team-platform", "team-a", "my-team-a"].map(|name| plane.namespace_named(name));
    from.configmap("app");
    let to = json!({"namespaces": ["team-*", "none-*", "team-a", "ops"], "name": "renamed"});
    let spec = spec(CONFIGMAP, &from, &early).with(json!({"from": {"names": ["app"]}, "to": to}));
    let mirror = plane.mirror("placed", spec);
    assert_mentions(&ready(&mirror.wait_for_reason("NamespaceMissing"))["message"].to_string(), &["ops"]);

    let [named, late] = ["ops", "team-b"].map(|name| plane.namespace_named(name));
    mirror.wait_for_copies(4);
    assert!([&from, &early, &named, &late].iter().all(|ns| ns.object(CONFIGMAP, "renamed").exists()));
    assert!(outsider.names(CONFIGMAP).is_empty());

    mirror.patch_spec(json!({"to": {"namespaces": ["*-b"], "name": "other"}}));
    mirror.wait_for_copies(1);
    for ns in [&from, &early, &named, &late] {
        ns.object(CONFIGMAP, "renamed").wait_until_gone();
    }
    assert_eq!(late.names(CONFIGMAP), ["other"]);

    // With a name of its own, a copy can be beside its source.
    mirror.patch_spec(json!({"to": {"namespaces": null}}));
    mirror.wait_for_copies(1);
    assert_eq!(from.names(CONFIGMAP), ["app", "other"]);
}

fn an_excluded_namespace_has_no_copy_and_explain_says_why(plane: &Plane, bumper: &Bumper) {
    let from = plane.namespace();
    let [kept, named, matched] = ["shop-a", "shop-b", "shop-a-dev"].map(|name| plane.namespace_named(name));
    from.configmap("rates");
    let mirror =
        plane.mirror("excluding", spec(CONFIGMAP, &from, &kept).with(json!({"to": {"namespaces": ["shop-*"]}})));
    mirror.wait_for_copies(3);

    mirror.patch_spec(json!({"to": {"excludeNamespaces": ["shop-b", "*-dev", "absent"]}}));
    mirror.wait_for_copies(1);
    for ns in [&named, &matched] {
        ns.object(CONFIGMAP, "rates").wait_until_gone();
    }
    let late = plane.namespace_named("shop-c-dev");
    plane.namespace_named("shop-c");
    mirror.wait_for_copies(2);
    assert!(late.names(CONFIGMAP).is_empty());

    let explain = |what: &str, code| bumper.cli().run(&format!("explain {what}")).expect(code).both();
    assert_mentions(&explain("mirror/excluding", 0), &["in shop-*, except shop-b, *-dev, absent"]);
    assert_mentions(&explain("cm/rates -n shop-c-dev", 1), &["`to.excludeNamespaces` has `*-dev`"]);
    assert!(!explain("cm/rates -n shop-a", 0).contains("excludeNamespaces"));
}
