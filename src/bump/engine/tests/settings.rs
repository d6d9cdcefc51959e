//! What happens to a record when the settings behind its digests change.

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, RECORD, Replica, SOURCES, Server, rule},
    stories::{adopted, uses},
    workloads::{CONFIG, workload},
};

#[test]
fn a_held_change_survives_a_change_of_content_which_bumps_nothing_by_itself() {
    for (before, after) in [("data", "all"), ("all", "data")] {
        let (mut server, mut replica) = adopted(&rule(&format!("content: {before}")));
        server.set("steady", "1");
        server.annotate(SOURCES, "steady", "example.com/owner", "a");
        server.apply(DEPENDENTS, "steady", uses(&["steady"]));
        server.annotate(DEPENDENTS, "app", "bumper.dev/pause", "true");
        replica.settle(&mut server);
        let writes = server.writes;
        server.set("cm", "2");
        replica.settle(&mut server);
        assert_eq!(server.writes, writes, "holding a bump writes nothing");

        let config = rule(&format!("content: {after}"));
        Replica::start(&config, &server).settle(&mut server);
        assert_eq!(["app", "steady"].map(|name| server.counter(name)), [0, 0]);
        server.annotate(DEPENDENTS, "app", "bumper.dev/pause", Value::Null);
        Replica::start(&config, &server).settle(&mut server);
        assert_eq!(["app", "steady"].map(|name| server.counter(name)), [1, 0], "from {before} to {after}");
    }
}

#[test]
fn a_held_change_survives_a_narrowing_from_the_whole_source_to_its_keys() {
    for (is_edited, restarts) in [(true, false), (true, true), (false, false), (false, true)] {
        let mut server = Server::default();
        server.apply(SOURCES, "cm", json!({"data": {"k": "1", "unused": "1"}}));
        let mut app = mounting(&json!({"configMap": {"name": "cm"}}), "k");
        app["metadata"]["annotations"] = json!({"bumper.dev/configmaps": "cm", "bumper.dev/pause": "true"});
        server.apply(DEPENDENTS, "app", app);
        let mut replica = Replica::start(CONFIG, &server);
        replica.settle(&mut server);
        if is_edited {
            server.set("cm", "2");
        }
        let narrowed = json!({"bumper.dev/configmaps": null, "bumper.dev/auto": "true", "bumper.dev/pause": null});
        server.apply(DEPENDENTS, "app", json!({"metadata": {"annotations": narrowed}}));
        if restarts {
            replica = Replica::start(CONFIG, &server);
        }
        replica.settle(&mut server);
        assert_eq!(server.counter("app"), u32::from(is_edited), "restarts: {restarts}");
    }
}

fn mounting(volume: &Value, sub_path: &str) -> Value {
    let (mut app, mut volume) = (workload("v1", "cm", false), volume.clone());
    volume["name"] = "files".into();
    let container = json!({"volumeMounts": [{"name": "files", "subPath": sub_path}]});
    app["spec"]["template"]["spec"] = json!({"containers": [container], "volumes": [volume]});
    app
}

fn record(server: &Server) -> Value {
    serde_json::from_str(server.get(DEPENDENTS, "app").unwrap().annotations().get(RECORD).unwrap()).unwrap()
}

#[test]
fn a_key_that_no_sub_path_reaches_rolls_nothing() {
    let items = json!([{"key": "k", "path": "etc/app.conf"}, {"key": "unused", "path": "etc.conf"}]);
    for (volume, sub_path) in [
        (json!({"projected": {"sources": [{"configMap": {"name": "cm"}}]}}), "k"),
        (json!({"projected": {"sources": [{"configMap": {"name": "cm", "items": items}}]}}), "etc/app.conf"),
        (json!({"configMap": {"name": "cm", "items": items}}), "etc"),
    ] {
        let mut server = Server::default();
        server.set("cm", "1");
        server.apply(DEPENDENTS, "app", mounting(&volume, sub_path));
        Replica::start(CONFIG, &server).settle(&mut server);
        for (key, value, counter) in [("unused", "1", 0), ("k", "2", 1), ("unused", "2", 1)] {
            server.apply(SOURCES, "cm", json!({"data": {key: value}}));
            Replica::start(CONFIG, &server).settle(&mut server);
            assert_eq!(server.counter("app"), counter, "{key} in {volume}");
        }
    }
}

#[test]
fn an_entry_without_the_mounted_digest_gains_it_and_loses_no_change() {
    for is_edited in [false, true] {
        let mut server = Server::default();
        server.set("cm", "1");
        server.apply(
            DEPENDENTS,
            "app",
            mounting(&json!({"projected": {"sources": [{"configMap": {"name": "cm"}}]}}), "k"),
        );
        Replica::start(CONFIG, &server).settle(&mut server);
        let mut released = record(&server);
        // This is the id of a reference to the whole source.
        let entry = released["refs"]["configmap/cm#SqnZWC0n"].as_object_mut().unwrap();
        entry.remove("mounted").unwrap();
        server.annotate(DEPENDENTS, "app", RECORD, released.to_string());
        if is_edited {
            server.set("cm", "2");
        }

        Replica::start(CONFIG, &server).settle(&mut server);
        assert_eq!(server.counter("app"), u32::from(is_edited));
        assert!(record(&server)["refs"]["configmap/cm#SqnZWC0n"]["mounted"].is_string());
    }
}
