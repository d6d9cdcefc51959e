//! Tells which dependents were created while no replica could see them. Such a dependent has no record, and yet may
//! have missed a change.
//!
//! The Lease shows when the downtime began. Without one, the records of a rule's other dependents show that the rule has
//! run before, and when it last wrote. If there is neither, this is a first install, which bumps nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use k8s_openapi::jiff::Timestamp;

use super::{Index, tracked::Tracked};
use crate::{
    base::object::Object,
    bump::{
        engine::history::UnwatchedCreation,
        model::{
            dependent::DependentKey,
            record::{Record, StoredRecord},
            watch_plan::{DependentWatchId, WatchId, WatchPlan},
            write_times::Second,
        },
    },
    rule::RuleId,
};

/// A dependent that was created this many seconds before bumper's last write may still have been waiting for its record.
const ADOPTION_SECONDS: u32 = 5;

pub(super) struct Downtime {
    process_started: Option<Second>,
    /// The leaders before this process had adopted every dependent that was created up to this time.
    from_lease: Option<Second>,
    /// The last write to a dependent of each rule, as far as the first lists have shown.
    last_writes: BTreeMap<RuleId, Second>,
    /// The watches of dependents whose first list has neither arrived nor failed.
    first_lists: BTreeSet<DependentWatchId>,
}

impl Downtime {
    pub(super) fn new(watch_plan: &WatchPlan) -> Self {
        let first_lists = watch_plan.dependents.with_ids().map(|(id, _)| id).collect();
        Self { process_started: None, from_lease: None, last_writes: BTreeMap::new(), first_lists }
    }

    /// When the downtime began, going by the records of one rule.
    fn began(&self, rule: RuleId) -> Option<Second> {
        Some(self.last_writes.get(&rule)?.minus(ADOPTION_SECONDS))
    }

    /// Returns when this process started, if it has to learn of the downtime from the records.
    fn started_without_lease(&self) -> Option<Second> {
        self.process_started.filter(|_| self.from_lease.is_none())
    }
}

impl Index {
    /// Says when this process started, and since when the Lease shows that earlier replicas may have left dependents
    /// without a record. Call it before the dependents are listed.
    pub fn set_unwatched(&mut self, process_started: Timestamp, since: Option<Timestamp>) {
        self.downtime.process_started = Some(process_started.into());
        self.downtime.from_lease = since.map(Second::from);
    }

    /// Notes when bumper last wrote to a dependent that a first list has just shown.
    pub(super) fn note_last_write(&mut self, key: &DependentKey, object: &Object) {
        let Some(started) = self.downtime.started_without_lease() else { return };
        if self.dependents.get(key).is_some_and(|tracked| tracked.dependent.record.record().is_some()) {
            let created = Second::of_creation(object).min(started);
            let written = Second::of_bumpers_write(object, started).unwrap_or_default().max(created);
            let last_write = self.downtime.last_writes.entry(key.target.rule).or_default();
            *last_write = written.max(*last_write);
        }
    }

    /// Notes on a dependent that is seen for the first time whether its creation may have gone unseen.
    pub(super) fn judge_creation(&self, key: &DependentKey, tracked: &mut Tracked) {
        let (dependent, created) = (&tracked.dependent, tracked.dependent.created);
        let Some(started) = self.downtime.process_started.filter(|_| dependent.record == StoredRecord::Nothing) else {
            return;
        };
        let in_first_list = || !self.has_been_listed(key);
        // What the first list holds from the very second of the start may be older than this process. Without an earlier
        // replica, that belongs to the install.
        let is_after_start = created > started || (created == started && !in_first_list());
        if is_after_start || self.downtime.from_lease.is_some_and(|since| created > since) {
            tracked.history.unwatched_creation = Some(unwatched_creation(tracked));
        } else {
            tracked.awaits_other_records = self.downtime.from_lease.is_none() && in_first_list();
        }
    }

    /// Notes that the first list of one watch of dependents has arrived or failed. Once that is true of all of a rule's watches,
    /// its records have said what they can, and the dependents that waited for them are judged.
    pub(super) fn end_first_list(&mut self, dependent_watch: DependentWatchId, now: Instant) {
        self.downtime.first_lists.remove(&dependent_watch);
        let unlisted = self.downtime.first_lists.iter().flat_map(|watch| &self.watch_plan.dependents[*watch].targets);
        let unlisted_rules: BTreeSet<_> = unlisted.map(|target| target.rule).collect();
        let mut judged = Vec::new();
        for (key, tracked) in self.dependents.iter_mut().filter(|(key, _)| !unlisted_rules.contains(&key.target.rule)) {
            if !std::mem::take(&mut tracked.awaits_other_records) {
                continue;
            }
            let (dependent, began) = (&tracked.dependent, self.downtime.began(key.target.rule));
            if dependent.record == StoredRecord::Nothing && began.is_some_and(|began| dependent.created > began) {
                // Its sources were adopted as in a first install, and must be adopted again.
                tracked.history.baseline = Arc::new(Record::empty(dependent.uid.clone()));
                tracked.history.unwatched_creation = Some(unwatched_creation(tracked));
            }
            judged.push(key.clone());
        }
        self.reassess_and_charge_all(judged, now);
    }

    fn has_been_listed(&self, key: &DependentKey) -> bool {
        let watch = self.watch_plan.dependent_watch(key.target, &key.namespace);
        watch.is_some_and(|watch| self.coverage.synced.contains(&WatchId::Dependents(watch)))
    }
}

fn unwatched_creation(Tracked { dependent, history, .. }: &Tracked) -> UnwatchedCreation {
    let has_unnoted_mounts = !history.is_handling_watch_event && !dependent.classes().is_empty();
    UnwatchedCreation {
        created: dependent.created,
        first_version: dependent.version(),
        is_adopted: false,
        has_unnoted_mounts,
    }
}
