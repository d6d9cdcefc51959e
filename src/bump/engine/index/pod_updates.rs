//! How the index takes in the pods and their CSI mounts, and says which namespaces' pods it needs.

use std::time::{Duration, Instant};

use super::{Index, Timer};
use crate::{
    base::object::{Name, Update},
    bump::{engine::pods::PodWatch, model::dependent::DependentKey},
};

/// The events of a workload's pods are gathered for this long, so that a large rollout is not judged for each.
const GATHER_FOR: Duration = Duration::from_millis(50);
/// A watch outlasts its last reader by this long, so that one list serves a row of changes.
const LINGER_FOR: Duration = Duration::from_secs(5);

impl Index {
    /// Takes in one update from the watch of one namespace's pods. The empty name stands for all namespaces.
    pub fn update_pods(&mut self, namespace: &Name, update: &Update, now: Instant) {
        for key in self.pods.update(&self.watch_plan, namespace, update) {
            if matches!(update, Update::Synced(_) | Update::Failed) {
                self.reassess(&key, now);
            } else {
                self.timers.set_no_later(Timer::PodsChanged(key), now + GATHER_FOR);
            }
        }
    }

    /// Takes in one update from a watch of secrets-store CSI mounts. The empty name stands for all namespaces.
    pub fn update_mounts(&mut self, scope: &Name, update: &Update, now: Instant) {
        match (self.pods.mounts.update(scope, update), update) {
            (Some(pod), Update::Applied(object) | Update::Deleted(object)) => {
                for key in self.pods.readers_of(object.namespace(), &pod) {
                    self.timers.set_no_later(Timer::PodsChanged(key), now + GATHER_FOR);
                }
            }
            (_, Update::Synced(_) | Update::Failed) => {
                let followers = self.dependents.iter().filter(|(_, it)| !it.dependent.classes().is_empty());
                self.reassess_and_charge_all(followers.map(|(key, _)| key.clone()).collect::<Vec<_>>(), now);
            }
            _ => {}
        }
    }

    /// Notes that the API server has accepted the watch of one namespace's pods.
    pub fn resume_pods(&mut self, namespace: &Name, now: Instant) {
        for key in self.pods.resume(namespace) {
            self.timers.set_no_later(Timer::PodsChanged(key), now);
        }
    }

    /// Makes the index judge every workload by its pods, as a command does. The caller then decides what to list.
    pub fn serve_command(&mut self) {
        self.pods.is_for_command = true;
    }

    /// Takes the watches of pods that are to be started and stopped.
    pub(in crate::bump::engine) fn take_pod_watches(&mut self) -> Vec<PodWatch> {
        self.pods.take_requests()
    }

    pub fn count_pod_watches(&self) -> usize {
        self.pods.count_watches()
    }

    /// Has a workload's pods read for as long as a change is open for it.
    pub(super) fn update_pod_reader(&mut self, key: &DependentKey, now: Instant) {
        let tracked = self.dependents.get(key).filter(|_| self.is_selected(&key.namespace));
        let is_asked_for = self.pods.is_for_command || self.soaking.contains_key(key);
        let spec = tracked.filter(|it| is_asked_for || it.needs_pods()).and_then(|it| it.dependent.pods.as_ref());
        let has_readers = self.pods.set_reader(key, spec.map(|spec| &spec.ownership));
        if self.pods.is_watched(&key.namespace) {
            let timer = Timer::StopWatchingPods(key.namespace.clone());
            if has_readers { self.timers.set(timer, None) } else { self.timers.set_no_later(timer, now + LINGER_FOR) }
        }
    }
}
