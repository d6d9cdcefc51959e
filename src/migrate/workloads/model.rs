//! Compares what Reloader and Wave do with one workload to what bumper would do.
//!
//! Each side is reduced to the sources that it follows, and how. bumper's side comes from the controller's own model of
//! the workload, so the report cannot drift from it. Every mismatch is reported, and its cause is looked for afterwards.

mod bumper;
mod causes;
pub mod difference;
mod following;
mod leftovers;
mod reloader;
pub mod reloader_flags;
pub mod sources;
#[cfg(test)]
mod tests;
mod wave;
pub mod workload;

use self::{
    bumper::Bumper,
    difference::{Difference, Differences, Reason},
    following::{Followed, Old, Tool},
    reloader::Reloader,
    reloader_flags::ReloaderFlags,
    sources::Sources,
    workload::{Workload, WorkloadKind},
};
use crate::{
    base::{
        copy_link::SourceKey,
        object::{Object, Strings},
        selector::Selector,
    },
    bump::model::{hold::Hold, watch_plan::WatchPlan},
};

/// What the comparisons of all workloads have in common.
pub struct Comparison<'a> {
    pub watch_plan: &'a WatchPlan,
    pub reloader: &'a ReloaderFlags,
    pub sources: &'a Sources,
}

#[derive(Clone, Copy)]
pub struct NamespaceView<'a> {
    pub name: &'a str,
    /// This is `None` if the labels were not read.
    pub labels: Option<Strings<'a>>,
}

impl NamespaceView<'_> {
    /// A namespace whose labels are unknown is taken to match, so that its workloads are still compared.
    fn matches(self, selector: &Selector) -> bool {
        self.labels.is_none_or(|labels| selector.matches(|key| labels.get(key)))
    }
}

impl Comparison<'_> {
    /// Returns nothing if the workload would behave as it does today.
    pub fn compare(&self, kind: WorkloadKind, object: &Object, namespace: NamespaceView<'_>) -> Vec<Difference> {
        let workload = Workload { kind, object };
        let mut found = Differences::default();
        leftovers::find(workload, self, &mut found);
        // What holds for the Jobs of a CronJob is said once, of the CronJob.
        if object.is_deleting() || workload.is_job_of_cron_job() {
            return found.into_vec();
        }

        let reloader = Reloader::new(workload, self.reloader, namespace);
        let mut old = reloader.as_ref().map(|reloader| reloader.followed(self.sources)).unwrap_or_default();
        let reloader_follows_any = !old.is_empty() || reloader.as_ref().is_some_and(Reloader::has_patterns);
        if workload.is_batch() && reloader_follows_any {
            found.extend(old.keys().map(|source| (Some(workload.label(source)), causes::starts_jobs(kind))));
            found.add(None, causes::starts_jobs(kind));
            return found.into_vec();
        }
        wave::add_followed(workload, &mut old);

        let bumper = Bumper::new(workload, self.watch_plan, namespace);
        let new = bumper.followed(self.sources);
        for (source, before) in &old {
            let label = || Some(workload.label(source));
            match new.get(source) {
                None => found.add(label(), causes::of_loss(self, &bumper, source, before)),
                Some(after) => found.extend(self.changes(source, before, after).into_iter().map(|it| (label(), it))),
            }
        }
        for source in new.keys().filter(|source| !old.contains_key(source)) {
            found.add(Some(workload.label(source)), causes::of_gain(workload, source, &old));
        }
        for class in &bumper.classes() - &reloader.as_ref().map(Reloader::csi_volumes).unwrap_or_default() {
            let detail = "bumper would restart it for a rotation that neither Reloader nor Wave acts on";
            let remedy = "if that is unwanted, list the class in bumper.dev/exclude";
            found.add(Some(class), Difference::new(Reason::NewlyFollowed, detail).remedy(remedy));
        }
        if let Some(reloader) = &reloader {
            found.extend(reloader.differences(&bumper, reloader_follows_any));
        }
        if !old.is_empty() && bumper.dependents().any(|(_, dependent)| dependent.hold == Some(Hold::Paused)) {
            let detail = "bumper.dev/pause holds its bumps, and neither Reloader nor Wave obeys that annotation";
            found.add(None, Difference::new(Reason::Paused, detail).remedy("remove the annotation to let them go"));
        }
        found.into_vec()
    }

    /// Compares how the two sides follow one source that both of them follow.
    fn changes(&self, source: &SourceKey, before: &Old, after: &Followed) -> Vec<Difference> {
        let (tool, old) = (before.tool, &before.followed);
        let mut changes = Vec::new();
        if !after.keys.includes(&old.keys) {
            let detail = format!("{tool} restarts it for a change to any key, and bumper only for the keys in use");
            let remedy = "if the other keys matter, name the source in bumper.dev/configmaps or bumper.dev/secrets";
            changes.push(Difference::new(Reason::FewerKeys, detail).remedy(remedy));
        }
        if !old.keys.includes(&after.keys) {
            changes.push(Difference::new(Reason::MoreKeys, format!("bumper follows keys that {tool} does not")));
        }
        let is_missing = self.sources.is_missing(source);
        if !is_missing && old.on_delete != after.on_delete {
            changes.push(if old.on_delete {
                let detail = format!("{tool} restarts it when the source is deleted, and bumper does not");
                Difference::new(Reason::SourceDeleted, detail).remedy("set `onDelete: bump` in the rule")
            } else {
                let detail = format!("bumper restarts it when the source is deleted, and {tool} does not");
                Difference::new(Reason::SourceDeleted, detail).remedy("remove `onDelete: bump` from the rule")
            });
        }
        if is_missing && old.on_create != after.on_create {
            let detail = match (old.on_create, tool) {
                (false, _) => format!("bumper restarts it when this missing source is created, and {tool} does not"),
                (true, Tool::Wave) => {
                    "until this required source exists, Wave delivers no change and its webhook holds \
                                       new workloads back; bumper does neither"
                        .into()
                }
                (true, Tool::Reloader) => {
                    "Reloader restarts it when this missing source is created; bumper does not, as \
                                           its pods are waiting for the source"
                        .into()
                }
            };
            changes.push(Difference::new(Reason::SourceCreated, detail));
        }
        changes
    }
}
