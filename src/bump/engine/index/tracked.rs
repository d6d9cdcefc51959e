//! The index's entry for one dependent, which turns each decision about it into a place in the queue.

use std::time::Instant;

use crate::{
    base::{digest::Digest, object::ObjectRef},
    bump::{
        engine::{
            contest::{Contest, is_from_other_bumper},
            decide::{Assessment, Decision, Facts, decide, is_saved},
            freshness::{Freshness, SeenIn, Tick},
            gate::{Gate, Pace, Pending, gate},
            history::History,
            patch::Patch,
            queue::Lane,
            store::Sources,
        },
        model::{
            dependent::{Dependent, DependentKey},
            problem::{Problem, Reason},
            record::StoredRecord,
            watch_plan::WatchPlan,
        },
    },
};

pub struct Tracked {
    pub dependent: Dependent,
    pub history: History,
    pub freshness: Freshness,
    /// This is set while a bump is owed.
    pub pending: Option<Pending>,
    /// A digest of the changes that are owed. The sources are quiet for as long as it stays the same.
    changes: Option<Digest>,
    /// How many of the sources that the dependent names do not exist.
    pub missing_sources: usize,
    /// Whether a request of the dependent's current job has failed.
    pub is_retrying: bool,
    /// The last patch that got no clear answer, and so may have been stored.
    pub unconfirmed: Option<Box<super::Write>>,
    contest: Option<Contest>,
    /// The problems that have been reported, so that each is reported only once.
    reported: Vec<Problem>,
    /// Whether `dependent.record` is one that a dry run has only pretended to write.
    has_dry_run_record: bool,
}

impl Tracked {
    pub fn new(dependent: Dependent, freshness: Freshness, seen_in: SeenIn) -> Self {
        Self {
            history: History::new(&dependent, seen_in, freshness.stored_tick),
            dependent,
            freshness,
            pending: None,
            changes: None,
            missing_sources: 0,
            is_retrying: false,
            unconfirmed: None,
            contest: None,
            reported: Vec::new(),
            has_dry_run_record: false,
        }
    }

    /// Moves on to a later state of the same object.
    pub fn advance(&mut self, mut new: Dependent, freshness: Freshness, seen_in: SeenIn, now: Instant) {
        let (old_record, new_record) = (self.dependent.record.record(), new.record.record());
        let old_baseline = self.history.baseline.clone();
        if new_record.is_some_and(|record| self.history.take_if_newer(record, freshness.stored_tick)) {
            if is_from_other_bumper(&self.history.baseline, &old_baseline, &new) {
                self.contest = Some(Contest::next(self.contest, now));
            }
            // A new count means that a bump has delivered what was pending. Any change since then starts a new wait.
            if new_record.map(|record| record.count) != old_record.map(|record| record.count) {
                self.pending = None;
            }
        } else if self.has_dry_run_record {
            new.record = self.dependent.record.clone();
        } else if new.record != self.dependent.record {
            let is_removed_or_rewound = new_record.is_none_or(|record| record.basis < old_baseline.basis);
            if is_removed_or_rewound {
                self.contest = Some(Contest::next(self.contest, now));
            }
        }
        self.history.advance(&self.dependent, &new, seen_in);
        self.dependent = new;
        self.freshness = freshness;
    }

    /// Goes on as if the patch had been stored, so that a dry run reports each change only once.
    pub fn pretend_written(&mut self, patch: &Patch, now: Tick) {
        self.history.take_if_newer(&patch.record, now);
        self.dependent.record = StoredRecord::Record(patch.record.clone());
        self.has_dry_run_record = true;
        if patch.is_bump() {
            self.pending = None;
        }
    }

    /// Whether the newest record that was seen on the dependent is the one of this patch.
    pub fn has_record_of(&self, patch: &Patch) -> bool {
        let (seen, sent) = (&self.history.baseline, &patch.record);
        (seen.basis, seen.count, &seen.last) == (sent.basis, sent.count, &sent.last)
    }

    pub fn object_ref(&self, watch_plan: &WatchPlan, key: &DependentKey) -> ObjectRef {
        ObjectRef {
            kind: watch_plan.kind(key.target).clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: self.dependent.uid.clone(),
        }
    }

    /// Whether bumper is waiting before it restores a record that another writer has undone.
    pub fn is_contested(&self, now: Instant) -> bool {
        self.contest.is_some_and(|contest| now < contest.restore_at)
    }

    pub fn assess<'a>(
        &'a self,
        watch_plan: &'a WatchPlan,
        key: &DependentKey,
        sources: &'a Sources,
        now: Instant,
    ) -> Assessment<'a> {
        decide(&Facts {
            rule: watch_plan.rule(key.target),
            dependent: &self.dependent,
            history: &self.history,
            sources,
            ordered_versions: watch_plan.config.ordered_versions,
            contested: self.is_contested(now),
        })
    }

    /// The gate's answer for the bump that is owed. If none is, it is the answer for a change that is seen now.
    pub fn gate(&self, pace: Pace, now: Instant) -> Gate {
        gate(&self.dependent, self.pending.unwrap_or(Pending::since(now)), pace, now)
    }

    /// Decides afresh, and remembers the result. Returns the decision, and the problems that were not yet reported.
    pub fn reassess(
        &mut self,
        watch_plan: &WatchPlan,
        key: &DependentKey,
        sources: &Sources,
        now: Instant,
    ) -> (Decision, Vec<Problem>) {
        let assessment = self.assess(watch_plan, key, sources, now);
        let (changes, missing_sources) = (digest_of_changes(&assessment), assessment.missing().count());
        let problems = self.problems(&assessment);
        let Assessment { decision, baseline, .. } = assessment;

        self.history.baseline = baseline;
        self.history.is_handling_watch_event = false;
        if let Some(record) = self.dependent.record.record() {
            self.history.forget_arrived(record);
        }
        self.missing_sources = missing_sources;
        self.update_pending(&decision, changes, now);

        let unreported = problems.iter().filter(|problem| !self.reported.contains(problem)).cloned().collect();
        self.reported = problems;
        (decision, unreported)
    }

    /// The lane in which a decision puts the dependent, and when it is due there.
    pub fn queue_entry(&self, decision: &Decision, pace: Pace, now: Instant) -> Option<(Lane, Instant)> {
        let restore_at = self.contest.map_or(now, |contest| contest.restore_at.max(now));
        match (decision, self.pending) {
            (Decision::UpToDate | Decision::Skip(_) | Decision::WaitForSync, _) | (Decision::Bump, None) => None,
            (Decision::Verify(_), _) => Some((Lane::BeforeBump, now)),
            (Decision::WriteRecord, None) => Some((Lane::RecordOnly, restore_at)),
            (Decision::WriteRecord, Some(_)) => Some((Lane::BeforeBump, restore_at)),
            (Decision::Bump, Some(pending)) => match self.gate(pace, now) {
                // The queue applies the pace itself, in the order in which the dependents became quiet.
                Gate::Open | Gate::Delayed { .. } => Some((Lane::Bump, pending.quiet_at(&self.dependent))),
                Gate::Held(_) if is_saved(&self.history.baseline, &self.dependent) => None,
                // The bump would have restored a contested record. As it is held, the record needs a write of its own.
                Gate::Held(_) => Some((Lane::BeforeBump, restore_at)),
            },
        }
    }

    pub fn end_job(&mut self) {
        self.is_retrying = false;
        self.unconfirmed = None;
        if let Some(pending) = &mut self.pending {
            pending.is_claimed = false;
        }
    }

    /// Stops serving the dependent, for as long as `namespaceSelector` does not match its namespace.
    pub fn deselect(&mut self) {
        self.history.is_handling_watch_event = false;
        self.pending = None;
    }

    /// Makes the next assessment report the standing problems again. Returns whether there are any.
    pub fn forget_reported_problems(&mut self) -> bool {
        !std::mem::take(&mut self.reported).is_empty()
    }

    fn update_pending(&mut self, decision: &Decision, changes: Option<Digest>, now: Instant) {
        match (decision, changes) {
            // The live read may yet show a change, so a wait that has begun goes on.
            (Decision::Verify(_), None) => {}
            (Decision::Skip(_), _) | (_, None) => self.pending = None,
            (_, Some(_)) => {
                let pending = self.pending.get_or_insert(Pending::since(now));
                if changes != self.changes {
                    pending.last_change = now;
                }
                self.changes = changes;
            }
        }
    }

    fn problems(&self, assessment: &Assessment<'_>) -> Vec<Problem> {
        let mut problems = self.dependent.problems.clone();
        if let Decision::Skip(problem) = &assessment.decision {
            problems.push(problem.clone());
        }
        if self.contest.is_some_and(Contest::is_persistent) {
            let note = "another writer keeps undoing bumper's record, so it is restored ever more slowly; make it \
                        leave seen.bumper.dev annotations alone, or if it is another bumper, rename its rule";
            problems.push(Problem { reason: Reason::RecordContested, note: note.into() });
        }
        if assessment.rekeyed {
            let note = "the digest key has changed, so its Secrets are adopted again as they are now";
            problems.push(Problem { reason: Reason::DigestKeyChanged, note: note.into() });
        }
        problems
    }
}

/// Returns `None` if no source has changed.
fn digest_of_changes(assessment: &Assessment<'_>) -> Option<Digest> {
    assessment.changes().next()?;
    let parts = assessment.changes().flat_map(|change| {
        let content = change.current.as_ref().map_or(&[][..], |current| current.digest.as_ref());
        [change.name.as_bytes(), content]
    });
    Some(Digest::of(parts))
}
