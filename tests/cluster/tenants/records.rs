//! What a tenant writes on its own dependents reveals nothing, and costs no other namespace anything.

use crate::support::*;

const RECORD: &str = "seen.bumper.dev/models";
const RELOAD: &str = "configmap.reloader.stakater.com/reload";

/// Gives the record a basis far in the future, and adds a member to each entry.
fn forge(dependent: &Object, member: &str) {
    let mut record: Value = serde_json::from_str(&dependent.wait_for_record()).unwrap();
    record["basis"] = json!(1_u64 << 60);
    for entry in record["refs"].as_object_mut().unwrap().values_mut() {
        entry["since"] = json!(0);
        entry["members"][member] = json!("AAAAAAAAAAAAAAAA@999999999999");
    }
    dependent.annotate(RECORD, record.to_string());
}

/// Forges a member, and checks that it is dropped in one write, without a read and without a bump.
fn is_dropped(bumper: &Bumper, dependent: &Object, member: &str) {
    dependent.wait_for_record();
    bumper.settle();
    bumper.proxy.forget();
    forge(dependent, member);
    wait_until("the member to be dropped", || !dependent.wait_for_record().contains(member));
    bumper.expect_counters(&[(dependent, 0)]);
    assert_eq!(outline(&bumper.proxy.requests(Filter::new("list", "configmaps"))), [""; 0]);
    assert_eq!(bumper.proxy.requests(dependent.requests("*")).len(), 1);
}

#[test]
fn a_member_that_is_no_name_never_reaches_a_selector() {
    let ns = Namespace::new();
    let (own, web) = (ns.configmap("own"), ns.model("web", &["own"]));
    let sources = json!([
        {"kind": "ConfigMap", "names": "$.spec.configMaps[*]"},
        {"kind": "ConfigMap", "selector": "example.com/shared"},
    ]);
    let bumper = ns.bumper().rule(json!({"sources": sources, "onDelete": "bump"})).start();

    is_dropped(&bumper, &web, "own,metadata.name!=x");
    own.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn a_member_on_a_fixed_source_reveals_nothing_of_its_namespace() {
    let (ns, platform) = (Namespace::new(), Namespace::new());
    let (defaults, _) = (platform.configmap("defaults"), platform.configmap("private"));
    let web = ns.model("web", &[]);
    let sources = json!([
        {"kind": "ConfigMap", "names": "$.spec.configMaps[*]"},
        {"kind": "ConfigMap", "name": "defaults", "namespace": platform.name},
    ]);
    let bumper = ns.bumper().rule(json!({"sources": sources})).start();

    is_dropped(&bumper, &web, "private");
    defaults.edit();
    bumper.expect_counters(&[(&web, 1)]);
}

#[test]
fn past_the_limit_on_patterns_only_that_namespace_waits_and_only_until_there_is_room() {
    let (healthy, full) = (Namespace::new(), Namespace::new());
    let follow =
        |ns, name, patterns: &str| workload::deployment(ns, name, json!({RELOAD: patterns}), workload::pod(json!({})));
    let sources = [healthy.configmap("app-config"), full.configmap("app-config")];
    let early = follow(&full, "early", "app-.*");
    let namespaces = json!({"namespaces": [healthy.name, full.name]});
    let bumper = workload::setup(&healthy, &["reloader"]).config(namespaces).start();
    early.wait_for_record();

    let explosive: Vec<_> = (0..32).map(|n| format!("((a{{99}}){{99}}){{99}}{n}")).collect();
    let hog = follow(&full, "hog", &explosive.join(","));
    let (late, other) = (follow(&full, "late", "app-c.*"), follow(&healthy, "other", "app-c.*"));
    assert_mentions(&late.wait_for_event("LimitExceeded")["note"].to_string(), &["patterns", "namespace"]);
    other.wait_for_record();
    sources.iter().for_each(Object::edit);
    bumper.expect_counters(&[(&early, 1), (&other, 1), (&late, 0)]);
    assert_eq!(late.record(), None);

    hog.delete();
    // The edit came after its creation, so it is delivered once there is room.
    bumper.expect_counters(&[(&late, 1)]);
    sources[1].edit();
    bumper.expect_counters(&[(&early, 2), (&late, 2)]);
}
