//! Hours of polls by a model of the secrets-store CSI driver.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    bed::{Replica, Server},
    deployments::{Deployments, rule},
};
use crate::base::object::{Object, Update, Version};

/// Gives the version that a pod gets if it asks in this minute.
type Provider = fn(&str, u64) -> String;

/// What the driver does on each node.
#[derive(Clone, Copy)]
struct Driver {
    poll_minutes: u64,
    /// The nodes poll one after the other, and each pod lands on the next.
    nodes: u64,
    /// Whether someone deletes each status just before its poll.
    loses_statuses: bool,
}

const USUAL: Driver = Driver { poll_minutes: 2, nodes: 1, loses_statuses: false };

/// Runs one Deployment for twelve hours. Returns how often it was bumped.
fn count_bumps(Driver { poll_minutes, nodes, loses_statuses }: Driver, provider: Provider) -> u32 {
    let (mut server, mut deployments) = (Server::default(), Deployments::default());
    server.set("cm", "first");
    deployments.create(&mut server, "a", &["cm"]);
    let csi = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "vault"}});
    Deployments::set_spec(&mut server, "a", &json!({"template": {"spec": {"volumes": [{"name": "v", "csi": csi}]}}}));
    let mut replica = Replica::start(&format!("csi: true\n{}", rule("quiet: 0s")), &server);
    let show = |replica: &mut Replica, update: &Update| {
        let now = replica.now;
        replica.engine.with_index(now, |index| index.update_mounts(&"".into(), update, now));
    };
    show(&mut replica, &Update::Synced(Version(0)));

    let (mut statuses, mut placed) = (BTreeMap::<String, Object>::new(), BTreeMap::<String, u64>::new());
    for minute in 1..=12 * 60 {
        replica.run(&mut server, 60);
        while deployments.step_all(&mut server) {}
        for pod in deployments.app("a").live() {
            let objects = json!([{"id": "password", "version": provider(&pod.name, minute)}]);
            let next_node = placed.len() as u64 % nodes;
            let node = *placed.entry(pod.name.clone()).or_insert(next_node);
            let is_poll = (minute + node * poll_minutes / nodes).is_multiple_of(poll_minutes);
            if let Some(lost) = (is_poll && loses_statuses).then(|| statuses.remove(&pod.name)).flatten() {
                show(&mut replica, &Update::Deleted(lost));
                replica.run(&mut server, 1);
            }
            let status = statuses.entry(pod.name.clone()).or_insert_with(|| {
                let metadata = json!({"name": pod.name, "namespace": "ns", "creationTimestamp": server.time()});
                let status = json!({"podName": pod.name, "secretProviderClassName": "vault"});
                Object(json!({"metadata": metadata, "status": status}))
            });
            let is_asked = status.0["status"]["objects"].is_null() || is_poll;
            if is_asked && status.0["status"]["objects"] != objects {
                status.0["status"]["objects"] = objects;
                status.0["metadata"]["generation"] = (status.generation() + 1).into();
                status.0["metadata"]["managedFields"] = json!([{"time": server.time(), "fieldsV1": {"f:status": {}}}]);
                show(&mut replica, &Update::Applied(status.clone()));
            }
        }
    }
    server.counter("a")
}

#[test]
fn versions_that_change_at_every_poll_cause_no_loop_also_if_the_polls_are_far_apart() {
    let drivers = [(2, 1), (12, 1), (60, 1), (30, 2), (60, 3)].map(|(poll_minutes, nodes)| Driver {
        poll_minutes,
        nodes,
        ..USUAL
    });
    assert_eq!(drivers.map(|driver| count_bumps(driver, |_, minute| minute.to_string())), [2; 5]);
}

#[test]
fn each_true_rotation_gives_a_bump_however_many_follow_each_other() {
    let hourly_for_all: Provider = |_, minute| (minute / 60).to_string();
    let rarer_and_for_each_pod: Provider = |pod, minute| format!("{pod}-{}", minute / 180);
    assert_eq!([hourly_for_all, rarer_and_for_each_pod].map(|provider| count_bumps(USUAL, provider)), [11, 3]);
}

#[test]
fn a_status_that_is_created_again_shows_a_rotation_and_is_none_itself() {
    let driver = Driver { loses_statuses: true, ..USUAL };
    assert_eq!(count_bumps(driver, |_, minute| (minute / 300).to_string()), 2);
}
