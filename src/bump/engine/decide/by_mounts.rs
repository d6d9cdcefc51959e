//! Finds the rotations of a workload's secrets-store CSI volumes for which it is owed a bump.
//!
//! The record notes what each pod has started with. A bump is owed while a pod of the present template has other
//! content than that. The bump replaces the template, so the pods that see the same rotation later count no longer.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;

use super::Facts;
use crate::{
    base::{digest::Digest, object::Name},
    bump::{
        engine::{pods::PodsOf, store::Phase},
        model::{
            mount::{self, MAX_NOTED_PODS, Mount, Rotation, StartingContent, StartingContents},
            pod::Pod,
            problem::{Problem, Reason},
            record::Record,
            write_times::Second,
        },
    },
};

/// A rotation this soon after a pod's creation may be its first poll. The driver's default is every two minutes.
const FIRST_POLL: Duration = Duration::from_mins(10);
/// This replaces both `FIRST_POLL` and `STEADY` if the pods did not start with the versions that they were bumped for.
const SLOW_FIRST_POLL: Duration = Duration::from_hours(2);
/// Every pod is taken to poll within this time. So versions that stay the same for as long do not change at every poll.
const STEADY: Duration = Duration::from_mins(15);
/// The driver creates a status before the containers start. One that comes this much later has been created again.
const CREATED_AGAIN: Duration = Duration::from_mins(1);
/// Bumps stop when new pods have been rotated early this many times running.
const MAX_EARLY: u8 = 2;

#[derive(Clone, Debug, Default)]
pub struct Rotations {
    /// The classes that the next bump is for, each with what the record then notes of it.
    pub owed: BTreeMap<Name, StartingContent>,
    /// The classes for which no bump goes, as their versions seem to change at every poll.
    pub stopped: Vec<Name>,
    /// The classes whose rotation waits for a release, or with a change that was rolled back.
    pub deferred: Vec<Name>,
    /// The classes of which a running pod's status has gone, so that a rotation would not show, each with such a pod.
    pub unknown: BTreeMap<Name, Name>,
    /// When the last of those that are owed was rotated.
    pub latest: Second,
    /// When time alone can next change this.
    pub wake_at: Option<Second>,
}

impl Rotations {
    pub fn labels(&self) -> impl Iterator<Item = String> {
        self.owed.keys().chain(&self.stopped).chain(&self.deferred).map(|class| mount::label(class))
    }

    /// Says why it is not known whether a class has been rotated, if it is not.
    pub fn why_unknown(&self, class: &str) -> Option<String> {
        self.unknown.get(class).map(|pod| format!("pod {pod} has no SecretProviderClassPodStatus any longer"))
    }

    pub fn problem(&self) -> Option<Problem> {
        let stopped: Vec<_> = self.stopped.iter().map(|class| mount::label(class)).collect();
        (!stopped.is_empty()).then(|| Problem {
            reason: Reason::RotationLoop,
            note: format!(
                "new pods get other versions of {} at their first poll, so it is not bumped for those until they stay \
                 the same; have the provider report stable versions, or list that name in bumper.dev/exclude",
                stopped.join(", ")
            ),
        })
    }

    /// Notes that the pods of the bump will start with the rotated content.
    pub fn deliver(&self, record: &mut Record) {
        let Some(noted) = &mut record.csi else { return };
        for (class, content) in &self.owed {
            noted.classes.insert(class.clone(), content.clone());
        }
    }

    pub fn defer(&mut self) {
        self.deferred.extend(std::mem::take(&mut self.owed).into_keys());
    }

    /// Decides whether a class's rotation is owed, or is one more of a loop. `since` is when the oldest pod was created.
    fn classify(
        &mut self,
        class: &Name,
        noted: &mut StartingContent,
        latest: Option<Rotation>,
        since: Second,
        now: Second,
    ) {
        let (first_poll, steady) =
            if noted.differs_from_last_bump() { (SLOW_FIRST_POLL, SLOW_FIRST_POLL) } else { (FIRST_POLL, STEADY) };
        let Some((first, latest)) = noted.rotated.zip(latest) else {
            if noted.early > 0 && !self.wait_until(since.plus(first_poll), now) {
                noted.early = 0;
            }
            return;
        };
        let is_early = noted.bumped_for.is_some() && first.at.since(since) <= first_poll;
        let early = if is_early { noted.early.saturating_add(1) } else { 0 };
        if early >= MAX_EARLY && self.wait_until(latest.at.plus(steady), now) {
            self.stopped.push(class.clone());
        } else {
            let (bumped_for, early) = (Some(latest.content), if early < MAX_EARLY { early } else { 0 });
            self.owed.insert(class.clone(), StartingContent { bumped_for, early, ..StartingContent::default() });
            self.latest = self.latest.max(latest.at);
        }
    }

    /// Returns whether this time is still to come, and if so has the workload looked at again then.
    fn wait_until(&mut self, time: Second, now: Second) -> bool {
        self.wake_at = self.wake_at.into_iter().chain(Some(time).filter(|time| *time > now)).min();
        time > now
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
        let mut pods: Vec<_> = self.pods.live().filter(|pod| self.is_of_last_bump(pod, record)).collect();
        pods.sort_by_key(|pod| pod.created);
        let mut rotations = Rotations::default();
        for class in self.dependent.classes() {
            let before = noted.classes.get(class).cloned().unwrap_or_else(|| self.adopt_class(class, &pods));
            let (mut after, latest) = self.compare_class(class, &before, &pods, &mut rotations);
            if let Some(oldest) = pods.first() {
                rotations.classify(class, &mut after, latest, oldest.created, self.now.into());
            }
            noted.classes.insert(class.clone(), after);
        }
        rotations
    }

    /// The first sight of a class is no change, unless its workload was created while no replica ran.
    fn adopt_class(&self, class: &Name, pods: &[&Pod]) -> StartingContent {
        let is_new = self.history.unwatched_creation.is_some_and(|creation| creation.has_unnoted_mounts);
        let mounts = pods.iter().filter_map(|pod| Some((pod, self.mounts.get(self.namespace, &pod.name, class)?)));
        let rotated = mounts.filter(|(pod, mount)| !is_new && !is_first_mount(pod, mount));
        StartingContent { adopted: rotated.map(|(_, mount)| mount.changed).max(), ..StartingContent::default() }
    }

    /// Returns what is to be noted of one class, and its latest rotation that needs a bump. The oldest pod comes first.
    fn compare_class(
        &self,
        class: &Name,
        before: &StartingContent,
        pods: &[&Pod],
        rotations: &mut Rotations,
    ) -> (StartingContent, Option<Rotation>) {
        let (mut started, mut found) = (Vec::new(), Vec::new());
        for &pod in pods {
            let (key, mount) = (pod_key(pod), self.mounts.get(self.namespace, &pod.name, class));
            let noted = before.pods.get(&key).copied();
            match mount {
                Some(mount) if has_started_with(pod, mount, noted, before) => started.push((key, mount.content)),
                Some(mount) => {
                    started.push((key, noted.or(before.bumped_for).unwrap_or_else(|| Digest::of(["unknown"]))));
                    found.push((Rotation { at: mount.changed, content: mount.content }, pod));
                }
                // A rotation outlasts the status that has shown it.
                None => {
                    let Some(start) = pod.starts.first() else { continue };
                    started.extend(noted.map(|content| (key, content)));
                    found.extend(before.rotated.filter(|it| *start <= it.at).map(|rotation| (rotation, pod)));
                    rotations.unknown.extend(noted.map(|_| (class.clone(), pod.name.clone())));
                }
            }
        }
        let lacking = found.iter().filter(|(_, pod)| !self.is_being_replaced(pod)).map(|(rotation, _)| *rotation);
        let (first, latest) = (lacking.clone().min_by_key(|it| it.at), lacking.max_by_key(|it| it.at));
        rotations.deferred.extend((latest.is_none() && !found.is_empty()).then(|| class.clone()));
        let rotated = first.map(|first| before.rotated.unwrap_or(first));
        (StartingContent { pods: started.into_iter().take(MAX_NOTED_PODS).collect(), rotated, ..*before }, latest)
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
        let releases = &self.history.releases;
        releases
            .unfinished_since()
            .is_some_and(|since| self.ordered_versions && pod.version < since.max(releases.since))
    }
}

/// Whether the pod's containers have started with the mount's present content, or are going to. `noted` is what the record
/// has for this pod.
fn has_started_with(pod: &Pod, mount: &Mount, noted: Option<Digest>, class: &StartingContent) -> bool {
    // The pod of a StatefulSet can inherit its predecessor's object, so that its first mount is a later generation.
    let is_inherited = mount.created < pod.created;
    let is_before = |start: &Second| mount.changed < *start || (is_inherited && mount.changed == *start);
    let without_note =
        || is_first_mount(pod, mount) || class.has(mount.content) || Some(mount.changed) <= class.adopted;
    pod.starts.first().map_or(pod.available_at.is_none(), is_before)
        || noted.map_or_else(without_note, |noted| noted == mount.content)
}

/// Whether the status is still as the driver created it for the pod's start.
fn is_first_mount(pod: &Pod, mount: &Mount) -> bool {
    mount.is_first_generation && pod.starts.first().is_none_or(|start| mount.created.since(*start) < CREATED_AGAIN)
}

/// Identifies a pod in the record. A StatefulSet's pod has the name of its predecessor.
fn pod_key(pod: &Pod) -> Digest {
    Digest::of([&*pod.name, &Timestamp::from(pod.created).to_string()])
}
