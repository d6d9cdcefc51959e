//! Finds the rotations of a workload's secrets-store CSI volumes for which it is owed a bump.
//!
//! The record notes what each pod has started with. A bump is owed while a pod of the present template has other
//! content than that. The bump replaces the template, so the pods that see the same rotation later count no longer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::Facts;
use crate::{
    base::{
        digest::Digest,
        object::{Name, Version},
    },
    bump::{
        engine::{pods::PodsOf, store::Phase},
        model::{
            mount::{self, Mount, StartingContent, StartingContents},
            pod::Pod,
            problem::{Problem, Reason},
            record::Record,
            write_times::Second,
        },
    },
};

/// A rotation this soon after a pod's creation may be its first poll. The driver's default is every two minutes.
const FIRST_POLL: Duration = Duration::from_mins(10);
/// Versions that stay the same for this long do not change at every poll.
const STEADY: Duration = Duration::from_mins(15);
/// Bumps stop when new pods have been rotated early this many times running.
const MAX_EARLY: u8 = 2;

#[derive(Clone, Debug, Default)]
pub struct Rotations {
    /// The classes that have been rotated, each with its newest content.
    pub classes: BTreeMap<Name, Digest>,
    /// When the last of them was.
    pub latest: Second,
    /// Whether no bump goes for them, as their versions seem to change at every poll.
    pub is_stopped: bool,
    /// When that is to be looked at again.
    pub wake_at: Option<Second>,
    /// The record's `early` after the bump.
    early: u8,
}

impl Rotations {
    /// The classes that the next bump is for.
    pub fn owed(&self) -> impl Iterator<Item = &Name> {
        self.classes.keys().filter(|_| !self.is_stopped)
    }

    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.classes.keys().map(|class| mount::label(class))
    }

    pub fn problem(&self) -> Option<Problem> {
        self.is_stopped.then(|| Problem {
            reason: Reason::RotationLoop,
            note: format!(
                "new pods keep getting other versions of {} at once, so it is not bumped for those until they stay the \
                 same for 15m; have the provider report stable versions, or list the class in bumper.dev/exclude",
                self.labels().collect::<Vec<_>>().join(", ")
            ),
        })
    }

    /// Notes that the pods of the bump will start with the rotated content.
    pub fn deliver(&self, record: &mut Record) {
        let Some(noted) = record.csi.as_mut().filter(|_| self.owed().next().is_some()) else { return };
        noted.early = self.early;
        for (class, content) in &self.classes {
            noted.classes.insert(class.clone(), StartingContent { usual: Some(*content), ..Default::default() });
        }
    }
}

impl Facts<'_> {
    /// Whether the decision must wait for a list.
    pub(super) fn awaits_mounts(&self) -> bool {
        let is_loading = self.pods.is_loading() || self.mounts.phase(self.namespace) == Phase::Loading;
        is_loading && !self.dependent.classes().is_empty()
    }

    /// Brings the baseline's notes up to date. Returns `None` if the workload follows no class, or nothing can be told.
    pub(super) fn rotations(&self, baseline: &mut Arc<Record>) -> Option<Box<Rotations>> {
        let (classes, mounts) = (self.dependent.classes(), self.mounts);
        let mut noted = baseline.csi.as_ref().and_then(|noted| noted.trimmed_to(classes));
        let is_known = mounts.phase(self.namespace) == Phase::Synced && matches!(self.pods, PodsOf::Seen(_));
        let rotations =
            (is_known && !classes.is_empty()).then(|| self.compare_mounts(baseline, noted.get_or_insert_default()));
        if baseline.csi != noted {
            Arc::make_mut(baseline).csi = noted;
        }
        rotations.map(Box::new)
    }

    fn compare_mounts(&self, record: &Record, noted: &mut StartingContents) -> Rotations {
        let (mut rotations, mut is_early) = (Rotations::default(), false);
        let pods = self.pods.live().filter(|pod| self.is_of_last_bump(pod, record));
        for class in self.dependent.classes() {
            let (before, mut started) = (noted.classes.get(class), Vec::new());
            for pod in pods.clone() {
                let Some(mount) = self.mounts.get(self.namespace, &pod.name, class) else { continue };
                // A class that the record lacks is seen for the first time, which is no change.
                let first = before
                    .filter(|_| !has_started_with(pod, mount))
                    .map_or(Some(mount.content), |it| it.of_pod(&pod.name));
                started.extend(first.map(|content| (&*pod.name, content)));
                if first != Some(mount.content) && !self.is_being_replaced(pod) {
                    is_early |= mount.changed.since(pod.created) <= FIRST_POLL;
                    if mount.changed >= rotations.latest || !rotations.classes.contains_key(class) {
                        rotations.classes.insert(class.clone(), mount.content);
                    }
                    rotations.latest = rotations.latest.max(mount.changed);
                }
            }
            let after = before.cloned().unwrap_or_default().updated(&started);
            noted.classes.insert(class.clone(), after);
        }

        let now = Second::from(self.now);
        if rotations.classes.is_empty() {
            let steady_at = pods.map(|pod| pod.created.plus(STEADY)).min().filter(|_| noted.early > 0);
            rotations.wake_at = steady_at.filter(|time| *time > now);
            if steady_at.is_some_and(|time| time <= now) {
                noted.early = 0;
            }
            return rotations;
        }
        let was_for_rotation = record.last.iter().flat_map(|last| &last.by).any(|it| it.starts_with(&mount::label("")));
        rotations.early = if is_early && was_for_rotation { noted.early.saturating_add(1) } else { 0 };
        if noted.early.max(rotations.early) >= MAX_EARLY {
            (noted.early, rotations.early) = (MAX_EARLY, 0);
            rotations.wake_at = Some(rotations.latest.plus(STEADY)).filter(|time| *time > now);
            rotations.is_stopped = rotations.wake_at.is_some();
        }
        rotations
    }

    fn is_of_last_bump(&self, pod: &Pod, record: &Record) -> bool {
        if self.rule.counter_in_pods().is_some() {
            pod.counters[self.target.rule] == self.dependent.counter
        } else {
            record.last.as_ref().is_none_or(|last| pod.created >= last.at.into())
        }
    }

    /// Whether the pod is older than a release that is under way.
    fn is_being_replaced(&self, pod: &Pod) -> bool {
        let since = self.history.releases.unfinished_since().filter(|_| self.ordered_versions);
        pod.version < since.unwrap_or(Version(0))
    }
}

/// Whether the pod's containers are known to have started with the mount's present content, or are going to.
fn has_started_with(pod: &Pod, mount: &Mount) -> bool {
    // The pod of a StatefulSet can inherit its predecessor's object, so that its first mount is a later generation.
    let is_inherited = mount.created < pod.created;
    let is_before = |start: &Second| mount.changed < *start || (is_inherited && mount.changed == *start);
    mount.is_first_generation || pod.starts.first().map_or(pod.available_at.is_none(), is_before)
}
