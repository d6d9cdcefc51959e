//! What a workload's annotations ask for, and what a change of its template proves.

use serde_json::{Value, json};

use super::{
    bed::{DEPENDENTS, Replica, SOURCES, Server},
    deployments::{self, Deployments},
};
use crate::{
    base::object::Object,
    bump::model::{
        dependent::{Dependent, DependentKey},
        source::Source,
        watch_plan::{Target, WatchId, WatchPlan},
    },
    config::Config,
};

pub const CONFIG: &str =
    "rules: [{name: apps, kinds: [{apiVersion: a.dev/v1, kind: App}], podTemplate: $.spec.template}]";

/// A workload that has opted in, and takes its environment from `source`.
pub fn workload(image: &str, source: &str, optional: bool) -> Value {
    let container = json!({"image": image, "envFrom": [{"configMapRef": {"name": source, "optional": optional}}]});
    json!({"metadata": {"annotations": {"bumper.dev/auto": "true"}}, "spec": {"template": {"spec": {"containers": [container]}}}})
}

pub fn read(annotations: &Value) -> Dependent {
    let config = b"secrets: true\nrules: [{preset: workloads, annotations: [bumper, reloader, wave]}]";
    let spec = json!({
        "initContainers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "env", "key": "a"}}}]}],
        "containers": [{
            "envFrom": [{"secretRef": {"name": "all"}}],
            "volumeMounts": [{"name": "files", "subPath": "b"}],
        }],
        "volumes": [
            {"name": "files", "configMap": {"name": "files"}},
            {"name": "more", "projected": {"sources": [{"configMap": {"name": "env", "items": [{"key": "b"}]}}]}},
        ],
    });
    let object = Object(
        json!({"metadata": {"namespace": "ns", "annotations": annotations}, "spec": {"template": {"spec": spec}}}),
    );
    Dependent::new(
        &WatchPlan::new(Config::parse(config).unwrap()),
        &DependentKey::of(Target::default(), &object),
        &object,
    )
    .unwrap()
}

/// Each reference as `kind/name:keys`.
fn followed(annotations: &Value) -> String {
    let references = read(annotations).references.into_iter().map(|reference| {
        let has = |key: &&str| reference.keys.as_ref().is_some_and(|keys| keys.contains(&Source::key(key)));
        let keys: String = ["a", "b"].into_iter().filter(has).collect();
        format!("{}:{keys}", reference.label(&reference.name_text(), "ns"))
    });
    references.collect::<Vec<_>>().join(" ")
}

#[test]
fn each_dialect_follows_as_much_as_its_users_expect() {
    for (annotations, expected) in [
        (json!({}), ""),
        (json!({"bumper.dev/auto": "true"}), "configmap/env:ab configmap/files:b secret/all:"),
        (json!({"wave.pusher.com/update-on-config-change": "true"}), "configmap/env:ab configmap/files: secret/all:"),
        (json!({"configmap.reloader.stakater.com/auto": "T"}), "configmap/env: configmap/files:"),
        (json!({"secret.reloader.stakater.com/reload": " x, y-.* ,"}), "secret/x: secret/~y-.*:"),
        (
            json!({"bumper.dev/auto": "true", "bumper.dev/configmaps": "env", "bumper.dev/exclude": "Secret/all"}),
            "configmap/env: configmap/files:b",
        ),
    ] {
        assert_eq!(followed(&annotations), expected, "{annotations}");
    }
}

#[test]
fn a_pattern_matches_whole_names_but_not_the_excluded() {
    let dependent = read(&json!({
        "configmap.reloader.stakater.com/reload": "a|b.",
        "configmaps.exclude.reloader.stakater.com/reload": "b2",
    }));
    let covered = ["a", "b1", "b2", "ax", "xb1"].map(|name| dependent.references[0].covers(name));
    assert_eq!(covered, [true, true, false, false, false]);
}

#[test]
fn a_bad_pattern_is_one_problem_and_its_neighbour_still_counts() {
    for pattern in ["(", "a)|(b", "((a{99}){99}){99}", &"a.".repeat(200)] {
        let dependent = read(&json!({"configmap.reloader.stakater.com/reload": format!("{pattern}, good")}));
        assert_eq!((dependent.problems.len(), dependent.references.len()), (1, 1), "{pattern}");
    }
}

/// Lets `act` change the ConfigMap `cm` and the Deployment `app`, and returns the counter once all has settled.
fn bumps_after(faster: WatchId, act: impl FnOnce(&mut Server)) -> u32 {
    let (mut server, mut deployments) = (Server::default(), Deployments::default());
    server.set("cm", "1");
    deployments.create(&mut server, "app", &["cm"]);
    let mut replica = Replica::start(&deployments::rule(""), &server);
    replica.settle(&mut server);

    act(&mut server);
    replica.watch(faster, &server, usize::MAX);
    while deployments.step_all(&mut server) {}
    replica.settle(&mut server);
    server.counter("app")
}

#[test]
fn config_then_image_needs_no_bump_and_image_then_config_does_whichever_watch_is_faster() {
    for faster in [SOURCES, DEPENDENTS] {
        let config_first = bumps_after(faster, |server| {
            server.set("cm", "2");
            Deployments::set_image(server, "app", "v2");
        });
        let image_first = bumps_after(faster, |server| {
            Deployments::set_image(server, "app", "v2");
            server.set("cm", "2");
        });
        assert_eq!([config_first, image_first], [0, 1], "{faster:?}");
    }
}

#[test]
fn an_annotation_added_to_the_source_later_does_not_hide_that_the_rollout_had_its_data() {
    let bumps = bumps_after(SOURCES, |server| {
        server.set("cm", "2");
        Deployments::set_image(server, "app", "v2");
        server.annotate(SOURCES, "cm", "example.com/scanned", "true");
    });
    assert_eq!(bumps, 0);
}

#[test]
fn a_replica_that_missed_a_change_still_delivers_its_undoing() {
    let mut server = Server::default();
    server.set("cm", "1");
    server.apply(DEPENDENTS, "app", workload("v1", "cm", false));
    let (mut leader, mut standby) = (Replica::start(CONFIG, &server), Replica::start(CONFIG, &server));
    server.apply(DEPENDENTS, "app", workload("v2", "cm", false));
    leader.settle(&mut server);
    server.set("cm", "2");
    leader.settle(&mut server);

    server.set("cm", "1");
    standby.list(SOURCES, &server);
    standby.settle(&mut server);
    assert_eq!(server.counter("app"), 2);
}

#[test]
fn only_the_first_arrival_of_a_source_that_the_pods_wait_for_is_no_change() {
    let mut server = Server::default();
    server.apply(DEPENDENTS, "older", workload("v1", "cm", false));
    let mut replica = Replica::start(CONFIG, &server);
    server.apply(DEPENDENTS, "waiting", workload("v1", "cm", false));
    server.apply(DEPENDENTS, "optional", workload("v1", "cm", true));
    replica.settle(&mut server);

    for (value, expected) in [("1", [0, 1, 1]), ("2", [1, 2, 2])] {
        server.set("cm", value);
        replica.settle(&mut server);
        assert_eq!(["waiting", "optional", "older"].map(|name| server.counter(name)), expected);
    }
}

#[test]
fn a_second_arrival_is_a_change_even_if_the_workload_is_first_seen_after_it() {
    for relist in [false, true] {
        let mut server = Server::default();
        let mut replica = Replica::start(CONFIG, &server);
        server.apply(DEPENDENTS, "app", workload("v1", "cm", false));
        server.set("cm", "1");
        server.delete(SOURCES, "cm");
        if relist {
            replica.list(SOURCES, &server);
        }
        server.set("cm", "2");
        replica.watch(SOURCES, &server, usize::MAX);
        replica.settle(&mut server);
        assert_eq!(server.counter("app"), 1, "relist: {relist}");
    }
}

#[test]
fn the_awaited_arrival_of_a_reloader_name_with_a_dot_rolls_nothing() {
    let mut server = Server::default();
    let mut replica = Replica::start(&CONFIG.replace("podTemplate", "annotations: [reloader], podTemplate"), &server);
    let mut app = workload("v1", "app.conf", false);
    app["metadata"]["annotations"] = json!({"configmap.reloader.stakater.com/reload": "app.conf"});
    server.apply(DEPENDENTS, "app", app);
    for (value, counter) in [("1", 0), ("2", 1)] {
        replica.settle(&mut server);
        server.set("app.conf", value);
        replica.settle(&mut server);
        assert_eq!(server.counter("app"), counter);
    }
}
