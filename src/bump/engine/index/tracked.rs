//! The index's entry for one dependent, which turns each decision about it into a place in the queue.

use std::{sync::Arc, time::Instant};

use super::{Context, clearances::Cleared, write::Write};
use crate::{
    base::{
        copy_link::SourceKey,
        object::{Name, ObjectRef},
    },
    bump::{
        engine::{
            clock::WallClock,
            contest::{Contest, is_from_other_bumper},
            decide::{Assessment, Decision, Facts, LiveRead, Save, SourceState, Summary, compare_one, decide},
            departures::Sighting,
            freshness::{Freshness, SeenIn, Tick},
            gate::{AdoptionWait, Changes, Gate, Pace, Pending, gate},
            history::History,
            patch::Patch,
            pods::PodsOf,
            queue::Lane,
            verdict::Judge,
        },
        model::{
            dependent::{Dependent, DependentKey},
            hold::{Clearance, StagedHold},
            place::Place,
            problem::{Problem, Reason},
            record::{Entry, Record, StoredRecord, VersionedDigest},
            reference::Reference,
            watch_plan::WatchPlan,
            write_times::Second,
        },
    },
};

pub struct Tracked {
    pub dependent: Dependent,
    pub history: History,
    pub freshness: Freshness,
    /// This is set while a bump is owed.
    pub pending: Option<Pending>,
    /// This is set while the record lacks changes that need no bump. Their write waits for quiet, as a bump does.
    pending_refresh: Option<Box<Pending>>,
    /// This is set while the record lacks a reference.
    adoption: Option<Box<AdoptionWait>>,
    pub summary: Summary,
    pub cleared: Cleared,
    /// The strictest clearance that the object has under any rule.
    pub shared_clearance: Option<Clearance>,
    /// Whether a request of the dependent's current job has failed.
    pub is_retrying: bool,
    /// The last patch that got no clear answer, and so may have been stored.
    pub unconfirmed: Option<Box<Write>>,
    contest: Option<Contest>,
    /// The problems that have been reported, so that each is reported only once.
    reported: Box<[Problem]>,
    /// Whether `dependent.record` is one that a dry run has only pretended to write.
    pub has_dry_run_record: bool,
    /// Whether its first record must wait, as the rule's first lists may yet show that it was created during downtime.
    pub awaits_other_records: bool,
}

impl Tracked {
    pub fn new(dependent: Dependent, freshness: Freshness, seen_in: SeenIn, time: Second) -> Self {
        Self {
            history: History::new(&dependent, seen_in, freshness.stored_tick, time),
            dependent,
            freshness,
            pending: None,
            pending_refresh: None,
            adoption: None,
            summary: Summary::default(),
            cleared: Cleared::default(),
            shared_clearance: None,
            is_retrying: false,
            unconfirmed: None,
            contest: None,
            reported: Box::default(),
            has_dry_run_record: false,
            awaits_other_records: false,
        }
    }

    /// Moves on to a later state of the same object.
    pub fn advance(
        &mut self,
        mut new: Dependent,
        freshness: Freshness,
        seen_in: SeenIn,
        (now, time): (Instant, Second),
    ) {
        let (old_record, new_record) = (self.dependent.record.record(), new.record.record());
        let old_baseline = self.history.baseline.clone();
        if new_record.is_some_and(|record| self.history.take_if_newer(record, freshness.stored_tick)) {
            if is_from_other_bumper(&self.history.baseline, &old_baseline, &new) {
                self.contest = Some(Contest::next(self.contest, now));
            }
            self.pending_refresh = None;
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
        // Keeping an equal record only once saves a good part of the index's memory.
        if let StoredRecord::Record(record) = &mut new.record
            && *record == self.history.baseline
        {
            *record = self.history.baseline.clone();
        }
        if let Some(adoption) =
            self.adoption.as_mut().filter(|_| new.resource_version != self.dependent.resource_version)
        {
            adoption.prolong(now);
        }
        self.pass_on_owed_changes(&new);
        self.history.advance(&self.dependent, &new, seen_in, time);
        self.dependent = new;
        self.freshness = freshness;
    }

    /// If a reference is replaced by one to other keys of the same source, the new one is owed what the old one was.
    fn pass_on_owed_changes(&mut self, new: &Dependent) {
        for ((id, name), _) in self.summary.changes().filter(|((id, _), _)| new.reference(id).is_none()) {
            let Some((old, entry)) = self.dependent.reference(id).zip(self.history.baseline.refs.get(id)) else {
                continue;
            };
            let seen = Some(VersionedDigest::unknown(
                entry.get(old.name().is_none().then_some(name)).map(|it| it.at).unwrap_or_default(),
            ));
            let entry = Entry { since: entry.since, seen, ..Entry::default() };
            let is_heir = |it: &&Reference| it.name() == Some(name) && it.source_key(name) == old.source_key(name);
            if let Some(heir) =
                new.references.iter().find(is_heir).filter(|it| it.entry_in(&self.history.baseline).is_none())
            {
                Arc::make_mut(&mut self.history.baseline).refs.insert(heir.id.clone(), entry);
            }
        }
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
        let bumped_at = |record: &Record| record.last.as_ref().map(|last| last.at);
        (seen.basis, seen.count, bumped_at(seen)) == (sent.basis, sent.count, bumped_at(sent))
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

    pub fn assess<'a>(&'a self, context: Context<'a>) -> Assessment<'a> {
        decide(&self.facts(context))
    }

    /// The decision that follows from the latest comparisons.
    pub fn decision(&self, now: Instant) -> Decision {
        if self.dependent.must_be_read {
            return Decision::Verify(LiveRead::Dependent(self.dependent.uid.clone()));
        }
        if self.awaits_other_records {
            return Decision::WaitForSync;
        }
        self.summary.decision(self.is_contested(now))
    }

    /// The gate's answer for the bump that is owed. If none is, it is the answer for a change that is seen now.
    pub fn gate(&self, pace: Pace, clock: WallClock, now: Instant) -> Gate {
        let changes = Changes {
            has_paused_source: self.summary.has_paused_source(),
            may_mend: self.is_harmed(),
            clearance: self.own_clearance().max(self.shared_clearance),
        };
        gate(&self.dependent, changes, self.pending.unwrap_or(Pending::since(now)), pace, clock, now)
    }

    /// Whether an earlier change has broken it.
    pub fn is_harmed(&self) -> bool {
        self.history.departures.have_harmed || self.history.judge().is_some_and(Judge::has_found_harm)
    }

    /// Whether a change is open for it, or it follows their volumes, so that its pods matter.
    pub fn needs_pods(&self) -> bool {
        let Summary { awaits_release, awaits_pods, .. } = self.summary;
        let is_owed = self.summary.has_changes() || awaits_release || awaits_pods;
        let has_old_pods = self.dependent.health.may_run_earlier_template();
        is_owed
            || !self.dependent.classes().is_empty()
            || (self.history.baseline.abandoned.is_some() && has_old_pods)
            || self.history.departures.next_expiry().is_some()
            || self.history.judge().is_some_and(|it| it.needs_pods)
    }

    /// Notes whether the bump that is owed is held, so that the time in a hold does not make it overdue.
    pub fn note_hold(&mut self, pace: Pace, clock: WallClock, now: Instant) {
        let is_held = self.pending.is_some() && matches!(self.gate(pace, clock, now), Gate::Held(_));
        if let Some(pending) = &mut self.pending {
            pending.note_hold(is_held, now);
        }
    }

    /// Returns `None` if it is owed no bump that needs a clearance.
    pub fn own_clearance(&self) -> Option<Clearance> {
        let delivers_change = self.summary.changes().any(|(id, _)| !self.summary.leaves_out(id));
        (self.dependent.needs_clearance && delivers_change).then_some(self.cleared.clearance)
    }

    /// Notes in the record that it waits for a rollout which its team may be unable to read. Returns whether that is news.
    pub fn note_staged_hold(&mut self) -> bool {
        let held = match self.cleared.clearance {
            Clearance::Halted => Some(StagedHold::Halt),
            clearance if clearance.is_later_turn() => Some(StagedHold::Step),
            _ => return false,
        };
        let held = held.filter(|_| self.cleared.is_by_other_namespace);
        let is_news = self.history.baseline.held != held;
        if is_news {
            Arc::make_mut(&mut self.history.baseline).held = held;
        }
        is_news
    }

    /// The sources whose changes it is owed.
    pub fn owed_sources(&self) -> impl Iterator<Item = SourceKey> {
        self.summary.changes().filter_map(|((id, name), _)| Some(self.dependent.reference(id)?.source_key(name)))
    }

    /// Those of them that its next bump would deliver.
    pub fn sources_to_deliver(&self) -> impl Iterator<Item = SourceKey> {
        let delivered = self.summary.changes().filter(|(id, _)| !self.summary.leaves_out(id));
        delivered.filter_map(|((id, name), _)| Some(self.dependent.reference(id)?.source_key(name)))
    }

    /// The places that its last bump has recorded.
    pub fn places(&self) -> &[Place] {
        self.history.baseline.last.as_ref().map_or(&[], |last| &last.places)
    }

    /// Compares all sources afresh, judges the last change, and remembers the result. Returns the problems that were not
    /// yet reported.
    pub fn reassess(&mut self, context: Context<'_>) -> Vec<Problem> {
        let (mut unreported, sightings) = self.compare(context);
        let (decided_on, pods) = (self.history.baseline.clone(), context.pods.of(context.key, &self.dependent));
        unreported.extend(self.follow(context, &pods));
        self.history.departures.begin_again(&sightings);
        for sighting in &sightings {
            self.note_departure(sighting, &pods, context);
        }
        // What the pods have added to the record may have to be saved.
        if !Arc::ptr_eq(&decided_on, &self.history.baseline) {
            unreported.extend(self.compare(context).0);
        }
        unreported
    }

    /// A command goes by the record's notes alone. With a memory of its own, it could wait for a bump that never comes.
    fn follows_departures(&self, context: Context<'_>) -> bool {
        self.dependent.pods.is_some() && !context.pods.is_for_command
    }

    fn note_departure(&mut self, sighting: &Sighting, pods: &PodsOf<'_>, context: Context<'_>) {
        let is_settled = self.history.is_settled();
        let History { departures, baseline, .. } = &mut self.history;
        departures.note(sighting, baseline, pods, is_settled, context.now);
        departures.look_for_harm(sighting, pods, context.time_of_day().into());
    }

    fn compare(&mut self, context: Context<'_>) -> (Vec<Problem>, Vec<Sighting>) {
        let assessment = self.assess(context);
        let problems = [self.problems(&assessment), self.problems_of_pins(context)].concat();
        let sightings =
            assessment.findings.iter().filter(|_| self.follows_departures(context)).map(Sighting::of).collect();
        let Assessment { summary, baseline, .. } = assessment;
        let progress = Progress {
            owes_more: !summary.has_same_changes(&self.summary),
            records_more: !Arc::ptr_eq(&baseline, &self.history.baseline),
        };

        if summary.save != Save::Promptly {
            self.adoption = None;
        } else if baseline.refs.keys().any(|id| !self.history.baseline.refs.contains_key(id)) {
            let quiet = context.rule().quiet;
            self.adoption.get_or_insert_with(|| Box::new(AdoptionWait::new(quiet, context.now)));
        }
        if let Some(creation) = &mut self.history.unwatched_creation {
            let mut followed = self.dependent.references.iter().filter(|reference| reference.watch.is_some());
            creation.is_adopted |= followed.all(|reference| baseline.refs.contains_key(&reference.id));
            creation.has_unnoted_mounts &= baseline.csi.is_none();
        }

        self.summary = summary;
        self.history.baseline = baseline;
        self.history.is_handling_watch_event = false;
        if let Some(record) = self.dependent.record.record() {
            self.history.forget_arrived(record);
        }
        self.update_waits(progress, context.now);

        let unreported = problems.iter().filter(|problem| !self.reported.contains(problem)).cloned().collect();
        self.reported = problems.into();
        (unreported, sightings)
    }

    /// Compares one source of the reference at this position afresh. Returns `None` if that takes [`Self::reassess`].
    ///
    /// The limits on a dependent are not checked here. The full comparison that comes before each write does that.
    pub fn reassess_source(&mut self, context: Context<'_>, position: usize, name: &Name) -> Option<()> {
        let reference = self.dependent.references.get(position).filter(|_| self.summary.can_be_amended())?;
        let finding = compare_one(&self.facts(context), reference, name)?;
        if matches!(finding.state, SourceState::InRelease | SourceState::AwaitsPods) || finding.is_carried() {
            return None;
        }
        let sighting = self.follows_departures(context).then(|| Sighting::of(&finding));
        let is_record_only = matches!(finding.state, SourceState::RecordOnly(_));
        if is_record_only {
            finding.write_to(Arc::make_mut(&mut self.history.baseline));
        }
        let records_more = is_record_only || finding.may_be_forgotten(&self.history.baseline);
        if records_more {
            self.summary.save = self.summary.save.max(Save::Eventually);
        }
        let owes_more = self.summary.add(&finding, &self.history.baseline, &self.dependent);
        self.update_waits(Progress { owes_more, records_more }, context.now);

        let Some(sighting) = sighting else { return Some(()) };
        let noted = self.history.baseline.left.len();
        self.note_departure(&sighting, &context.pods.of(context.key, &self.dependent), context);
        (self.history.baseline.left.len() == noted).then_some(())
    }

    /// The lane in which the latest decision puts the dependent, and when it is due there.
    pub fn queue_entry(&self, pace: Pace, clock: WallClock, now: Instant) -> Option<(Lane, Instant)> {
        let restore_at = self.contest.map_or(now, |contest| contest.restore_at.max(now));
        match (self.decision(now), self.pending) {
            (Decision::UpToDate | Decision::Skip(_) | Decision::WaitForSync | Decision::AwaitRelease, _)
            | (Decision::Bump, None) => None,
            (Decision::Verify(_) | Decision::Pins(_), _) => Some((Lane::BeforeBump, now)),
            (Decision::WriteRecord, None) => Some((
                Lane::RecordOnly,
                self.adoption.as_ref().map_or(restore_at, |adoption| adoption.until.max(restore_at)),
            )),
            (Decision::WriteRecord, Some(_)) => Some((Lane::BeforeBump, restore_at)),
            (Decision::RefreshRecord, _) => self
                .pending_refresh
                .as_ref()
                .map(|refresh| (Lane::RecordOnly, refresh.quiet_at(&self.dependent).max(restore_at))),
            (Decision::Bump, Some(pending)) => match self.gate(pace, clock, now) {
                // The queue applies the pace itself, in the order in which the dependents became quiet.
                Gate::Open | Gate::Delayed { .. } => Some((Lane::Bump, pending.quiet_at(&self.dependent))),
                // The bump would have restored a contested record. As it is held, the record needs a write of its own.
                Gate::Held(_) => (self.summary.save == Save::Promptly).then_some((Lane::BeforeBump, restore_at)),
            },
        }
    }

    /// Whether the write that the latest decision calls for may be sent now, by the job that has claimed the dependent.
    pub fn may_write(&self, pace: Pace, clock: WallClock, now: Instant) -> bool {
        if self.decision(now) == Decision::Bump {
            // A bump that became owed during the job has not waited its turn yet. It goes back to the queue.
            self.pending.is_some_and(|pending| pending.is_claimed) && self.gate(pace, clock, now) == Gate::Open
        } else {
            self.queue_entry(pace, clock, now).is_some_and(|(_, due)| due <= now)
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
        self.pending_refresh = None;
    }

    /// Makes the next assessment report the standing problems again. Returns whether there are any.
    pub fn forget_reported_problems(&mut self) -> bool {
        let has_warned = self.history.followed.as_mut().and_then(|followed| followed.warned.take()).is_some();
        !std::mem::take(&mut self.reported).is_empty() || has_warned
    }

    pub fn facts<'a>(&'a self, context: Context<'a>) -> Facts<'a> {
        let Context { watch_plan, key, sources, pods, now, .. } = context;
        Facts {
            rule: watch_plan.rule(key.target),
            dependent: &self.dependent,
            history: &self.history,
            sources,
            pods: pods.of(key, &self.dependent),
            mounts: &pods.mounts,
            target: key.target,
            namespace: &key.namespace,
            now: context.time_of_day(),
            ordered_versions: watch_plan.config.ordered_versions,
            contested: self.is_contested(now),
            is_stateful_set: watch_plan.kind(key.target).name == "StatefulSet",
            may_write_pins: !pods.is_for_command && !self.has_dry_run_record,
        }
    }

    /// Starts, prolongs or ends the waits for quiet, after the summary has changed.
    fn update_waits(&mut self, progress: Progress, now: Instant) {
        // A clearance is for the changes that were owed when it was given, so a later edit cannot slip through with it.
        if (progress.owes_more && self.cleared.clearance.allows_bump()) || !self.summary.has_changes() {
            self.cleared = Cleared::default();
        }
        match (self.decision(now), self.summary.owes_bump()) {
            // The live read may yet show a change, so a wait that has begun goes on.
            (Decision::Verify(_), false) => {}
            (Decision::Skip(_), _) | (_, false) => self.pending = None,
            (_, true) => self.pending.get_or_insert(Pending::since(now)).note(progress.owes_more, now),
        }
        match self.summary.save {
            Save::Eventually => self
                .pending_refresh
                .get_or_insert_with(|| Box::new(Pending::since(now)))
                .note(progress.records_more, now),
            Save::NotNeeded | Save::Promptly => self.pending_refresh = None,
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
        problems.extend(assessment.summary.rotations.as_ref().and_then(|rotations| rotations.problem()));
        if assessment.rekeyed {
            let note = "the digest key has changed, so its Secrets are adopted again as they are now";
            problems.push(Problem { reason: Reason::DigestKeyChanged, note: note.into() });
        }
        problems
    }
}

/// What a comparison found that the one before it had not.
#[derive(Clone, Copy)]
struct Progress {
    /// The changes for which a bump is owed are not the same as before.
    owes_more: bool,
    /// The baseline has taken in a change that needs no bump.
    records_more: bool,
}
