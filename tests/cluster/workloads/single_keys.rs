//! Dependents that follow only some keys of a source, and rules that cover only some namespaces.

use crate::support::workload::*;
use crate::support::*;

const SECRETS: &str = "bumper.dev/secrets";

#[test]
fn each_app_restarts_only_for_the_keys_that_it_lists() {
    let ns = Namespace::new();
    let urls = ns.create(secret("urls").with(json!({"stringData": {"a": "1", "b": "1", "c": "1"}})));
    let uses_all = || pod(json!({"envFrom": [{"secretRef": {"name": "urls"}}]}));
    let one = deployment(&ns, "one", json!({SECRETS: "urls:a"}), pod(json!({})));
    let two = deployment(&ns, "two", auto().with(json!({SECRETS: "urls:a, urls:b"})), uses_all());
    let whole = deployment(&ns, "whole", json!({SECRETS: "urls:a, urls"}), uses_all());
    let odd = deployment(&ns, "odd", json!({SECRETS: "urls:a b"}), uses_all());
    let bumper = setup(&ns, &["bumper"]).start();

    for (key, counters) in [("c", [0, 0, 1]), ("b", [0, 1, 2]), ("a", [1, 2, 3])] {
        urls.set_key(key, "2");
        bumper.expect_counters(&[(&one, counters[0]), (&two, counters[1]), (&whole, counters[2])]);
    }
    assert_mentions(&odd.wait_for_event("InvalidAnnotation").to_string(), &["NAME:KEY"]);
    one.annotate(SECRETS, "urls:a, urls:typo");
    assert_mentions(
        &bumper.cli().run("explain deploy/one").stdout,
        &["only these keys count: a, typo", "it lacks typo"],
    );
}

#[test]
fn narrowing_a_rules_keys_bumps_nothing_and_keeps_a_change_that_is_owed() {
    let ns = Namespace::new();
    let (app, idle) = (ns.configmap("app"), ns.configmap("idle"));
    let (held, calm) = (ns.model("held", &["app"]), ns.model("calm", &["idle"]));
    let with_keys =
        |keys: Value| json!({"sources": [{"kind": "ConfigMap", "names": "$.spec.configMaps[*]", "keys": keys}]});
    let mut bumper = ns.bumper().start();
    bumper.settle();

    for (count, keys) in [(1, json!(["value", "other"])), (2, json!(["value"]))] {
        held.annotate("bumper.dev/pause", "true");
        app.edit();
        bumper = bumper.kill().rule(with_keys(keys)).start();
        bumper.expect_counters(&[(&held, count - 1), (&calm, 0)]);
        held.annotate("bumper.dev/pause", Value::Null);
        idle.set_key("third", &count.to_string());
        bumper.expect_counters(&[(&held, count), (&calm, 0)]);
    }
    idle.set_key("other", "unused");
    bumper.expect_counters(&[(&calm, 0)]);
    idle.edit();
    bumper.expect_counters(&[(&calm, 1)]);
}

#[test]
fn so_it_does_for_the_sources_of_a_selector() {
    let ns = Namespace::new();
    let (app, model) = (ns.configmap("app"), ns.model("model", &[]));
    let with_keys = |keys: Value| json!({"sources": [{"kind": "ConfigMap", "selector": "shared", "keys": keys}]});
    app.label("shared", "yes");
    let bumper = ns.bumper().rule(with_keys(json!(["value", "other"]))).start();
    model.wait_for_record();
    model.annotate("bumper.dev/pause", "true");
    app.edit();

    let _bumper = bumper.kill().rule(with_keys(json!(["value"]))).start();
    model.annotate("bumper.dev/pause", Value::Null);

    model.wait_for_counter(1);
}

#[test]
fn a_rule_applies_only_in_its_namespaces() {
    let ns = Namespace::new();
    let (app, model) = (ns.configmap("app"), ns.model("model", &["app"]));
    let named = |name: &str, namespace: &str| rule().with(json!({"name": name, "namespaces": [namespace]}));
    let rules = json!([named("here", &format!("{}*", ns.name)), named("there", "elsewhere-*")]);
    let bumper = ns.bumper().config(json!({"rules": rules})).start();

    app.edit();

    bumper.expect_counters(&[(&model, 1)]);
    assert_eq!(model.annotation("seen.bumper.dev/there"), None);
    assert_mentions(&bumper.cli().run("explain model/model").stdout, &["the rule's `namespaces` are elsewhere-*"]);
    assert!(!bumper.cli().run("check").both().contains("bumps twice"));
}
