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

/// Runs one Deployment for twelve hours, under a driver that polls at this interval. Returns how often it was bumped.
fn count_bumps(poll_minutes: u64, provider: Provider) -> u32 {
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

    let mut statuses = BTreeMap::<String, Object>::new();
    for minute in 1..=12 * 60 {
        replica.run(&mut server, 60);
        while deployments.step_all(&mut server) {}
        for pod in deployments.app("a").live() {
            let objects = json!([{"id": "password", "version": provider(&pod.name, minute)}]);
            let status = statuses.entry(pod.name.clone()).or_insert_with(|| {
                let metadata = json!({"name": pod.name, "namespace": "ns", "creationTimestamp": server.time()});
                let status = json!({"podName": pod.name, "secretProviderClassName": "vault"});
                Object(json!({"metadata": metadata, "status": status}))
            });
            let is_asked = status.0["status"]["objects"].is_null() || minute % poll_minutes == 0;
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
    let bumps = [2, 12, 30, 60].map(|poll| count_bumps(poll, |_, minute| minute.to_string()));
    assert_eq!(bumps, [2; 4]);
}

#[test]
fn each_true_rotation_gives_a_bump_however_many_follow_each_other() {
    let hourly_for_all: Provider = |_, minute| (minute / 60).to_string();
    let rarer_and_for_each_pod: Provider = |pod, minute| format!("{pod}-{}", minute / 180);
    assert_eq!([hourly_for_all, rarer_and_for_each_pod].map(|provider| count_bumps(2, provider)), [11, 3]);
}
