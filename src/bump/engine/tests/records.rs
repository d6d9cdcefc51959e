//! Records that a tenant has edited.

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, Server, rule},
    workloads::CONFIG,
};

const FORGED: &str = "AAAAAAAAAAAAAAAA@99999999";

fn record_of(server: &Server, app: &str) -> Value {
    serde_json::from_str(server.get(DEPENDENTS, app).unwrap().annotations().get(RECORD).unwrap()).unwrap()
}

/// Raises the basis of an app's record, and edits each of its entries.
fn forge(server: &mut Server, app: &str, edit: impl Fn(&mut Value)) {
    let mut record = record_of(server, app);
    record["basis"] = 99_999_999.into();
    record["refs"].as_object_mut().unwrap().values_mut().for_each(edit);
    server.annotate(DEPENDENTS, app, RECORD, record.to_string());
}

#[test]
fn what_a_pattern_does_not_cover_is_dropped_in_one_write_and_never_read() {
    let config = CONFIG.replace("podTemplate", "annotations: [reloader], onDelete: bump, podTemplate");
    let mut server = Server::default();
    for name in ["app-a", "app-excluded", "private"] {
        server.set(name, "1");
    }
    let annotations = json!({
        "configmap.reloader.stakater.com/reload": "app-.*",
        "configmaps.exclude.reloader.stakater.com/reload": "app-excluded",
    });
    server.apply(
        DEPENDENTS,
        "app",
        json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": {"hostname": "a"}}}}),
    );
    let mut replica = Replica::start(&config, &server);
    replica.settle(&mut server);
    let honest = record_of(&server, "app");

    forge(&mut server, "app", |entry| {
        entry["seen"] = FORGED.into();
        for name in ["private", "app-excluded", "app-a,metadata.name!=x"] {
            entry["members"][name] = FORGED.into();
        }
    });
    replica.settle(&mut server);
    assert_eq!((server.reads, server.writes, server.counter("app")), (0, 2, 0));
    assert_eq!(record_of(&server, "app")["refs"], honest["refs"]);
}

#[test]
fn more_absent_sources_than_a_store_keeps_tombstones_for_are_each_read_once() {
    let mut server = Server::default();
    let apps: Vec<_> = (0..8).map(|n| format!("app-{n}")).collect();
    for app in &apps {
        let uses: Vec<_> = (0..300).map(|n| format!("{app}-{n}")).collect();
        server.apply(DEPENDENTS, app, json!({"spec": {"uses": uses}}));
    }
    let mut replica = Replica::start(&rule("onDelete: bump"), &server);
    replica.settle(&mut server);
    for app in &apps {
        forge(&mut server, app, |entry| entry["seen"] = FORGED.into());
    }
    replica.settle(&mut server);
    assert_eq!(server.reads, 8 * 300);
    assert!(apps.iter().all(|app| server.counter(app) == 1));
}

#[test]
fn a_change_outlasts_a_time_with_too_many_sources_and_a_restart() {
    let mut server = Server::default();
    let refer = |server: &mut Server, others: usize| {
        let uses: Vec<_> = (0..others).map(|n| n.to_string()).chain(["last".into()]).collect();
        server.apply(DEPENDENTS, "app", json!({"spec": {"uses": uses}}));
    };
    server.set("last", "1");
    refer(&mut server, 0);
    Replica::start(&rule(""), &server).settle(&mut server);
    refer(&mut server, 600);
    server.set("last", "2");
    let mut replica = Replica::start(&rule(""), &server);
    replica.settle(&mut server);
    assert_eq!(server.counter("app"), 0);
    refer(&mut server, 0);
    replica.settle(&mut server);
    assert_eq!(server.counter("app"), 1);
}
