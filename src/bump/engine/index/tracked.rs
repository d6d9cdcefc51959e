//! One dependent in the index, and how a decision about it becomes a place in the queue.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    base::{digest::Digest, object::ObjectRef},
    bump::{
        engine::{
            decide::{Assessment, Decision, Facts},
            freshness::{Freshness, SeenIn, Tick},
            history::History,
            patch::Patch,
            queue::Lane,
            store::Sources,
        },
        model::{
            dependent::{Dependent, DependentKey},
            problem::{Problem, Reason},
            record::{Record, StoredRecord},
            watch_plan::WatchPlan,
        },
    },
};

/// How often the record is restored at once before a rival counts as persistent.
const PATIENCE: u32 = 3;
/// A rival that leaves the record alone for this long is forgiven.
const PEACE: Duration = Duration::from_mins(5);

pub struct Tracked {
    pub dependent: Dependent,
    pub history: History,
    pub freshness: Freshness,
    pub pending: Option<Pending>,
    /// How many of the sources that it names are absent.
    pub missing: usize,
    contest: Option<Contest>,
    reported: Vec<Problem>,
    /// Whether its record is one that a dry run has only imagined.
    imagined: bool,
}

/// Changes that have been seen and not yet delivered.
#[derive(Clone, Copy)]
pub struct Pending {
    pub first: Instant,
    last: Instant,
    /// Of what is to be delivered. The sources are quiet while it stays the same.
    digest: Digest,
}

/// Another writer's removals of the record.
#[derive(Clone, Copy)]
struct Contest {
    rounds: u32,
    restore_at: Instant,
}

/// What the index keeps of a [`Assessment`].
pub struct Summary {
    decision: Decision,
    known: Arc<Record>,
    changes: Option<Digest>,
    missing: usize,
    rekeyed: bool,
}

impl From<Assessment<'_>> for Summary {
    fn from(assessment: Assessment<'_>) -> Self {
        let parts = assessment
            .changes()
            .flat_map(|change| [change.name.as_bytes(), change.now.as_ref().map_or(&[], |now| now.digest.as_ref())]);
        Self {
            changes: assessment.changes().next().map(|_| Digest::of(parts)),
            missing: assessment.missing().count(),
            rekeyed: assessment.rekeyed,
            known: assessment.known.clone(),
            decision: assessment.decision.clone(),
        }
    }
}

impl Tracked {
    pub fn new(dependent: Dependent, freshness: Freshness, seen_in: SeenIn) -> Self {
        let history = History::new(&dependent, seen_in, freshness.stored);
        Self {
            dependent,
            history,
            freshness,
            pending: None,
            missing: 0,
            contest: None,
            reported: Vec::new(),
            imagined: false,
        }
    }

    /// Moves on to a later state of the same object.
    pub fn follow(&mut self, mut new: Dependent, freshness: Freshness, seen_in: SeenIn, now: Instant) {
        let (record, before) = (new.record.record(), self.history.known.clone());
        if record.is_some_and(|record| self.history.learn(record, freshness.stored)) {
            if undoes(&self.history.known, &before, &new) {
                self.contest = Some(Contest::after(self.contest, now));
            }
            // Whoever wrote it delivered what was pending. Anything left starts its wait anew.
            if record.map(|it| it.count) != self.dependent.record.record().map(|it| it.count) {
                self.pending = None;
            }
        } else if self.imagined {
            new.record = self.dependent.record.clone();
        } else if new.record != self.dependent.record && record.is_none_or(|it| it.basis < self.history.known.basis) {
            self.contest = Some(Contest::after(self.contest, now));
        }
        self.history.follow(&self.dependent, &new, seen_in);
        self.dependent = new;
        self.freshness = freshness;
    }

    pub fn pretend(&mut self, patch: &Patch, now: Tick) {
        self.history.learn(&patch.record, now);
        self.dependent.record = StoredRecord::Record(patch.record.clone());
        self.pending.take_if(|_| patch.is_bump());
        self.imagined = true;
    }

    pub fn facts<'a>(
        &'a self,
        watch_plan: &'a WatchPlan,
        key: &DependentKey,
        sources: &'a Sources,
        now: Instant,
    ) -> Facts<'a> {
        Facts {
            rule: watch_plan.rule(key.target),
            dependent: &self.dependent,
            history: &self.history,
            sources,
            ordered: watch_plan.config.ordered_versions,
            contested: self.is_contested(now),
        }
    }

    pub fn is_contested(&self, now: Instant) -> bool {
        self.contest.is_some_and(|contest| now < contest.restore_at)
    }

    pub fn subject(&self, watch_plan: &WatchPlan, key: &DependentKey) -> ObjectRef {
        let kind = watch_plan.kind(key.target).clone();
        ObjectRef { kind, namespace: key.namespace.clone(), name: key.name.clone(), uid: self.dependent.uid.clone() }
    }

    /// Returns the dependent's place in the queue, and the problems that are news.
    pub fn accept(&mut self, summary: Summary, now: Instant) -> (Option<(Lane, Instant)>, Vec<Problem>) {
        let news = self.news(&summary);
        let Summary { decision, known, changes, missing, .. } = summary;
        if let Some(stored) = self.dependent.record.record() {
            self.history
                .awaited
                .retain(|(id, _)| stored.refs.get(id).is_none_or(|it| it.seen.is_none() && it.members.is_empty()));
        }
        self.history.known = known;
        self.history.live = false;
        self.missing = missing;
        self.pending = match (changes, self.pending) {
            _ if matches!(decision, Decision::Skip(_)) => None,
            (Some(digest), Some(pending)) if digest == pending.digest => Some(pending),
            (Some(digest), pending) => Some(Pending { first: pending.map_or(now, |it| it.first), last: now, digest }),
            (None, pending) if matches!(decision, Decision::Verify(_)) => pending,
            (None, _) => None,
        };

        let restore_at = self.contest.map_or(now, |contest| contest.restore_at.max(now));
        let place = match decision {
            Decision::Nothing | Decision::Skip(_) | Decision::Wait | Decision::Hold(_) => None,
            Decision::Verify(_) => Some((Lane::BeforeBump, now)),
            Decision::Record => {
                Some((if self.pending.is_some() { Lane::BeforeBump } else { Lane::Record }, restore_at))
            }
            Decision::Bump => self.pending.map(|pending| (Lane::Bump, pending.due(&self.dependent))),
        };
        (place, news)
    }

    /// Its namespace is not selected.
    pub fn rest(&mut self) {
        self.history.live = false;
        self.pending = None;
    }

    /// Returns whether there were any.
    pub fn forget_reports(&mut self) -> bool {
        !std::mem::take(&mut self.reported).is_empty()
    }

    fn news(&mut self, summary: &Summary) -> Vec<Problem> {
        let mut problems = self.dependent.problems.clone();
        if let Decision::Skip(problem) = &summary.decision {
            problems.push(problem.clone());
        }
        if self.contest.is_some_and(|contest| contest.rounds > PATIENCE) {
            let note = "another writer keeps undoing bumper's record, so it is restored ever more slowly; make it \
                        leave seen.bumper.dev annotations alone, or if it is another bumper, rename its rule";
            problems.push(Problem { reason: Reason::RecordContested, note: note.into() });
        }
        if summary.rekeyed {
            let note = "the digest key has changed, so its Secrets are adopted again as they are now";
            problems.push(Problem { reason: Reason::DigestKeyChanged, note: note.into() });
        }
        let news = problems.iter().filter(|problem| !self.reported.contains(problem)).cloned().collect();
        self.reported = problems;
        news
    }
}

/// Whether a later record is that of a bumper with another config or digest key.
fn undoes(later: &Record, earlier: &Record, dependent: &Dependent) -> bool {
    let dropped = |id| earlier.refs.contains_key(id) && !later.refs.contains_key(id);
    dependent.references.iter().any(|reference| dropped(&reference.id))
        || later.key.as_ref().zip(earlier.key.as_ref()).is_some_and(|(later, earlier)| later != earlier)
}

impl Pending {
    fn due(self, dependent: &Dependent) -> Instant {
        (self.last + dependent.quiet).min(self.first + dependent.max_wait.max(dependent.quiet))
    }
}

impl Contest {
    fn after(last: Option<Self>, now: Instant) -> Self {
        let rounds = last.filter(|last| now < last.restore_at + PEACE).map_or(1, |last| last.rounds.saturating_add(1));
        let doublings = rounds.checked_sub(PATIENCE + 1);
        let delay =
            doublings.map_or(Duration::ZERO, |n| Duration::from_secs(10 << n.min(9)).min(Duration::from_hours(1)));
        Self { rounds, restore_at: now + delay }
    }
}
