//! Writes down every version of every source, dependent and copy, as the administrator and past all proxies.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::history::{Cluster, Id, Version, revision};
use crate::support::*;

const WATCHED: [(Cluster, Kind); 6] = [
    (Cluster::Home, CONFIGMAP),
    (Cluster::Home, SECRET),
    (Cluster::Home, MODEL),
    (Cluster::Home, DEPLOYMENT),
    (Cluster::Home, POD),
    (Cluster::Edge, CONFIGMAP),
];

pub struct Observer {
    witnesses: [Witness; 2],
    notes: Arc<Mutex<Notes>>,
    _subscriptions: Vec<Subscription>,
}

#[derive(Default)]
struct Notes {
    groups: HashMap<String, Vec<Version>>,
    gaps: Vec<String>,
}

impl Observer {
    /// It must start before the objects exist. The witnesses are in the order of [`Cluster`].
    pub fn start(witnesses: [Witness; 2]) -> Self {
        let notes = Arc::new(Mutex::new(Notes::default()));
        let follow = |(cluster, kind): (Cluster, Kind)| {
            let notes = notes.clone();
            witnesses[cluster as usize].follow(kind, move |event| notes.lock().add(cluster, kind, event))
        };
        Self { _subscriptions: WATCHED.map(follow).into(), witnesses, notes }
    }

    pub fn witness(&self, cluster: Cluster) -> &Witness {
        &self.witnesses[cluster as usize]
    }

    pub fn history(&self, group: &str) -> Vec<Version> {
        self.notes.lock().groups.get(group).cloned().unwrap_or_default()
    }

    pub fn has_seen(&self, id: &Id, holds: impl Fn(&Version) -> bool) -> bool {
        let notes = self.notes.lock();
        notes.groups.get(id.group()).is_some_and(|all| all.iter().rev().any(|it| it.id == *id && holds(it)))
    }

    /// The reasons to distrust the history of these groups: a watch that could not resume, a revision that went
    /// backwards, or a last version that is not what the cluster now holds.
    pub fn gaps(&self, groups: &[&str]) -> Vec<String> {
        let start = Instant::now();
        let mut gaps = self.differences(groups);
        // A write can be under way.
        while !gaps.is_empty() && start.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(500));
            gaps = self.differences(groups);
        }
        [self.notes.lock().gaps.clone(), gaps].concat()
    }

    fn differences(&self, groups: &[&str]) -> Vec<String> {
        let mut listed = HashMap::new();
        for (cluster, kind) in WATCHED {
            for object in self.witness(cluster).list(kind)["items"].as_array().expect("a list") {
                let id = Id::of(cluster, kind, object);
                if groups.contains(&id.group()) {
                    listed.insert(id.to_string(), revision(object));
                }
            }
        }
        let mut differences = Vec::new();
        let versions = groups.iter().flat_map(|group| self.history(group));
        let last: HashMap<_, _> =
            versions.map(|it| (it.id.to_string(), (!it.deleted).then_some(it.revision))).collect();
        for (id, seen) in last {
            let live = listed.remove(&id);
            if live != seen {
                differences.push(format!("{id} is at {live:?}, but was last seen at {seen:?}"));
            }
        }
        differences.extend(listed.keys().map(|id| format!("{id} was never seen")));
        differences
    }
}

impl Notes {
    fn add(&mut self, cluster: Cluster, kind: Kind, event: &Value) {
        let object = &event["object"];
        if event["type"] == "ERROR" {
            return self.gaps.push(format!("the watch of {} on {cluster:?} cannot resume: {object}", kind.plural));
        }
        let version = Version::new(Id::of(cluster, kind, object), object, event["type"] == "DELETED");
        let group = self.groups.entry(version.id.group().to_owned()).or_default();
        if group.iter().rfind(|it| it.id == version.id).is_some_and(|last| last.revision >= version.revision) {
            self.gaps.push(format!("{} went back to revision {}", version.id, version.revision));
        }
        group.push(version);
    }
}
