//! A namespace that has used up its share of memory.

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, Server},
    workloads::CONFIG,
};

const RELOAD: &str = "configmap.reloader.stakater.com/reload";

fn workload(annotations: &Value) -> Value {
    json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": {"hostname": "a"}}}})
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(",")
}

/// Fills the namespace with `hogs`, while a change is owed to a dependent that has the annotations `late`.
fn is_refused_and_then_served(hogs: &[Value], late: &Value) {
    let config = CONFIG.replace("podTemplate", "annotations: [reloader], podTemplate");
    let mut server = Server::default();
    server.set("app-config", "1");
    server.apply(DEPENDENTS, "early", workload(&json!({RELOAD: "app-.*"})));
    server.apply(DEPENDENTS, "late", workload(late));
    Replica::start(&config, &server).settle(&mut server);
    let record = |server: &Server| server.get(DEPENDENTS, "late").unwrap().annotations().get(RECORD).map(str::to_owned);
    let adopted = record(&server);

    // After a restart the list is in the order of the names, so the hogs come before `late`.
    let names: Vec<_> = (0..hogs.len()).map(|n| format!("hog-{n:03}")).collect();
    for (name, annotations) in names.iter().zip(hogs) {
        server.apply(DEPENDENTS, name, workload(annotations));
    }
    server.set("app-config", "2");
    let mut replica = Replica::start(&config, &server);
    replica.settle(&mut server);
    assert!(replica.warnings().contains(&"LimitExceeded"));
    assert_eq!((server.counter("early"), server.counter("late"), record(&server)), (1, 0, adopted));

    server.annotate(DEPENDENTS, "late", "touched", "yes");
    replica.settle(&mut server);
    assert_eq!((replica.warnings(), server.reads), (vec![], 0));

    for name in names.iter().rev() {
        server.delete(DEPENDENTS, name);
    }
    replica.settle(&mut server);
    assert_eq!((server.counter("early"), server.counter("late"), server.reads), (1, 1, 1));
}

#[test]
fn a_dependent_whose_pattern_finds_no_room_waits_and_loses_nothing() {
    let hog = json!({RELOAD: list(32, |n| format!("((a{{99}}){{99}}){{99}}{n}"))});
    is_refused_and_then_served(&[hog], &json!({RELOAD: "app-c.*"}));
}

#[test]
fn a_dependent_whose_exclusions_find_no_room_waits_and_loses_nothing() {
    let excluded = list(40_000, |n| n.to_string());
    let large = json!({RELOAD: "app-.*", "configmaps.exclude.reloader.stakater.com/reload": excluded});
    let mut hog = large.clone();
    hog[RELOAD] = "other-.*".into();
    is_refused_and_then_served(&vec![hog; 17], &large);
}
