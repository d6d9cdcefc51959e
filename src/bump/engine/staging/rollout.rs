//! The rollout of one source's changes under one rule. It takes the ConfigRollout's status from one plan to the next.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;

pub use super::status::Content;
use super::{
    plan::{Participant, Step, Verdict, is_complete, plan},
    standing::{Candidate, Judge, MemberState, MemberTimes, Standing},
    storage::Storage,
};
use crate::{
    base::{copy_link::SourceKey, digest::Digest, object::Uid},
    bump::{
        engine::clock::after,
        model::{
            config_rollout::{self, ConfigRolloutStatus, Counts, MAX_LISTED, Phase},
            hold::Clearance,
            place::{Place, Role},
        },
    },
    rule::{Rule, RuleId, rollout::RolloutRule},
};

/// A change waits this long for its copies to catch up, so that all dependents are ranked together. It waits as long
/// for our own view of the source, if that is older than the stored change.
const CATCH_UP: Duration = Duration::from_secs(30);
/// The ConfigRollout of a deleted source stays this long, as `kubectl replace --force` creates the source again.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);
/// The status is written for the sake of its counts at most this often.
const COUNTS_INTERVAL: Duration = Duration::from_secs(5);

pub struct Rollout {
    /// The position of the rule in the config.
    pub rule: RuleId,
    pub source: SourceKey,
    pub storage: Storage,
    memory: Memory,
    /// Since when a change has waited to begin, or the source has been gone.
    waiting_since: Option<Timestamp>,
}

/// What this process has seen of one change. A restart loses it, and the soak then begins again.
#[derive(Default)]
struct Memory {
    change: Option<Digest>,
    /// The key is the dependent's uid.
    seen: BTreeMap<Uid, MemberTimes>,
    /// The number of the step whose places have all been taken, and since when they have.
    full: Option<(usize, Timestamp)>,
    counted_at: Timestamp,
}

/// All that a plan depends on.
pub struct Situation<'a> {
    pub rule: &'a Rule,
    pub steps: &'a RolloutRule,
    pub content: Content<'a>,
    /// They are in the order of their rank.
    pub candidates: &'a [Candidate],
    /// Returns `Kind/name` of the candidate at a position, if it is in the source's namespace.
    pub local_name: &'a dyn Fn(usize) -> Option<String>,
    pub now: Timestamp,
}

/// What came of a plan.
#[derive(Default)]
pub struct Advance {
    /// For each candidate that is owed the change, by its position: whether it may go, and the place that its bump records.
    pub clearances: BTreeMap<usize, (Clearance, Place)>,
    pub events: Vec<RolloutEvent<usize>>,
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutEvent<Dependent> {
    Halted { step: usize, failed: Vec<Dependent> },
    Resumed { skips_steps: bool },
    Completed { bumped: usize },
}

impl<Dependent> RolloutEvent<Dependent> {
    pub fn map<Other>(self, convert: impl Fn(Dependent) -> Option<Other>) -> RolloutEvent<Other> {
        match self {
            Self::Halted { step, failed } => {
                RolloutEvent::Halted { step, failed: failed.into_iter().filter_map(convert).collect() }
            }
            Self::Resumed { skips_steps } => RolloutEvent::Resumed { skips_steps },
            Self::Completed { bumped } => RolloutEvent::Completed { bumped },
        }
    }
}

/// The candidates that a change concerns.
struct Concerned<'a> {
    participants: Vec<Participant<'a>>,
    /// The position of each participant among the candidates.
    positions: Vec<usize>,
    wake_at: Option<Timestamp>,
}

impl Rollout {
    pub fn new(rule: RuleId, source: SourceKey) -> Self {
        Self { rule, source, storage: Storage::default(), memory: Memory::default(), waiting_since: None }
    }

    pub fn phase(&self) -> Option<Phase> {
        self.storage.status.as_ref().map(|status| status.phase)
    }

    /// Whether nothing would be lost by forgetting this rollout.
    pub fn is_empty(&self) -> bool {
        self.storage.is_empty() && self.waiting_since.is_none()
    }

    /// Forgets what was seen before this replica became the leader.
    pub fn take_over(&mut self) {
        self.memory = Memory::default();
        self.storage.distrust();
    }

    /// Plans afresh. A candidate that gets no clearance must wait.
    pub fn advance(&mut self, situation: &Situation<'_>) -> Advance {
        let mut advance = Advance::default();
        if let Some(status) = self.status_to_plan(situation, &mut advance) {
            self.plan(status, situation, &mut advance);
        }
        advance
    }

    /// Returns the status of the present change, or `None` if there is nothing to plan for now.
    fn status_to_plan(&mut self, situation: &Situation<'_>, advance: &mut Advance) -> Option<ConfigRolloutStatus> {
        let Situation { content, candidates, now, .. } = situation;
        let owed = || candidates.iter().filter(|it| !it.is_behind).filter_map(|it| it.owed);
        let is_owed = owed().next().is_some();
        let waiting_since = self.waiting_since.take().unwrap_or(*now);
        // This returns whether there is any time left to wait.
        let mut wait_until = |until: Timestamp| {
            if *now < until {
                (self.waiting_since, advance.wake_at) = (Some(waiting_since), Some(until));
            }
            *now < until
        };

        let status = self.storage.status.as_ref();
        // After a rollout is complete, the source may have changed and changed back without a status to show for it.
        let is_present_change = status.is_some_and(|status| {
            let may_have_come_back = status.phase == Phase::Complete && status.source_version != content.version;
            status.change == (content.digest)(None) && !may_have_come_back
        });
        let is_at_rest = !is_owed && status.is_none_or(|status| status.phase == Phase::Complete);
        // With `onDelete: bump`, a deletion is a change too, and its rollout has to end first.
        if !content.exists && (is_at_rest || !(is_owed || is_present_change)) {
            if !self.storage.is_empty() && !wait_until(after(waiting_since, REMOVAL_DELAY)) {
                self.storage.remove();
            }
            return None;
        }
        if is_at_rest {
            return None;
        }
        if is_present_change {
            return status.cloned();
        }

        let lags = candidates.iter().any(|it| it.is_behind)
            || status.is_some_and(|it| content.exists && content.version < it.source_version);
        let quiet_at = owed().map(|owed| owed.quiet_at).min().unwrap_or(*now);
        if (lags && wait_until(after(waiting_since, CATCH_UP))) || wait_until(quiet_at) {
            return None;
        }
        Some(ConfigRolloutStatus::begin(&self.source, content, status, candidates, *now))
    }

    fn plan(&mut self, mut status: ConfigRolloutStatus, situation: &Situation<'_>, advance: &mut Advance) {
        let Situation { steps, candidates, content, now, .. } = situation;
        if self.memory.change != Some(status.change_id()) {
            self.memory = Memory { change: Some(status.change_id()), ..Memory::default() };
        }
        (status.step, status.steps) = (status.step.clamp(1, steps.last_step()), steps.last_step());

        let mut concerned = self.judge(&status, situation);
        if let Some(request) = self.storage.resume().filter(|request| request.at != status.resumed_at) {
            if status.resume(request, concerned.failed().map(|position| &candidates[position])) {
                advance.events.push(RolloutEvent::Resumed { skips_steps: status.skips_steps });
            }
            concerned = self.judge(&status, situation);
        }
        if status.concerned == 0 {
            status.concerned = concerned.participants.len();
        }

        let was_halted = !status.halted_by.is_empty();
        let plan = loop {
            let full_since = self.memory.full.take().filter(|(step, _)| *step == status.step).map(|(_, since)| since);
            let step = Step { rule: steps, number: status.step, concerned: status.concerned, full_since, now: *now };
            let plan = plan(&step, &concerned.participants);
            match plan.verdict {
                Verdict::Passed(next) if !was_halted && !status.skips_steps => status.step = next,
                _ => break plan,
            }
        };
        if (was_halted || plan.verdict == Verdict::TooManyFailures) && !status.skips_steps {
            status.halt(concerned.in_state(&[MemberState::Failed]).map(|position| &candidates[position]), content);
        }
        let phase = if !status.halted_by.is_empty() {
            Phase::Halted
        } else if is_complete(&concerned.participants) {
            Phase::Complete
        } else {
            Phase::Progressing
        };
        if phase == Phase::Halted && !was_halted {
            advance.events.push(RolloutEvent::Halted { step: status.step, failed: concerned.failed().collect() });
        }
        self.memory.full = plan.full_since.filter(|_| phase == Phase::Progressing).map(|since| (status.step, since));

        let (rollout, change) = (config_rollout::id(&situation.rule.name, &self.source), status.change_id());
        let mut is_busy = concerned.in_state(&[MemberState::Rolling]).next().is_some();
        for ((participant, &position), planned) in
            concerned.participants.iter().zip(&concerned.positions).zip(plan.clearances)
        {
            if participant.is_owed() {
                let clearance = match planned {
                    _ if status.skips_steps => Clearance::SkipsSteps,
                    // The dependents that a change broke get the next one even during a halt.
                    _ if phase == Phase::Halted && planned != Clearance::AtOnce => Clearance::Halted,
                    _ => planned,
                };
                is_busy |= clearance.allows_bump() && participant.is_about_to_go();
                let place = Place { rollout, change, step: status.step, role: participant.role };
                advance.clearances.insert(position, (clearance, place));
            }
        }

        let counts_due = self.finish_status(status, phase, &concerned, is_busy, situation, advance);
        let soak_end = plan.wake_at.filter(|_| phase == Phase::Progressing);
        advance.wake_at = [soak_end, concerned.wake_at, counts_due].into_iter().flatten().min();
        self.hold_until_stored(situation, advance);
    }

    /// Gives the status its phase and its counts, and makes it the one to store. Returns when newer counts are due.
    fn finish_status(
        &mut self,
        mut status: ConfigRolloutStatus,
        phase: Phase,
        concerned: &Concerned<'_>,
        is_busy: bool,
        situation: &Situation<'_>,
        advance: &mut Advance,
    ) -> Option<Timestamp> {
        let (earlier, now) = (self.storage.status.as_ref(), situation.now);
        let mut counts = concerned.counts(situation);
        // A halt goes on naming its cause, even if that dependent has recovered or is gone.
        if phase == Phase::Halted && counts.failed < status.counts.failed {
            counts = Counts { bumped: counts.bumped, waiting: counts.waiting, ..status.counts.clone() };
        }
        if phase == Phase::Complete && self.phase() != Some(phase) {
            advance.events.push(RolloutEvent::Completed { bumped: counts.bumped });
        }

        // Counts that followed every bump would cost a write for each dependent.
        status.phase = phase;
        let is_new_step = earlier.is_none_or(|earlier| !earlier.agrees_apart_from_counts(&status));
        let counts_due = (!is_busy && counts != status.counts).then(|| after(self.memory.counted_at, COUNTS_INTERVAL));
        if is_new_step || counts_due.is_some_and(|due| due <= now) {
            (status.counts, self.memory.counted_at) = (counts, now);
            status.set_phase(phase, &self.source, now);
        }
        self.storage.status = Some(status);
        counts_due.filter(|due| *due > now)
    }

    /// Lets no dependent go before the API server has stored its step, and notes since when each has had its place.
    fn hold_until_stored(&mut self, situation: &Situation<'_>, advance: &mut Advance) {
        let is_stored = self.storage.has_stored_step();
        for (position, (clearance, place)) in &mut advance.clearances {
            if !is_stored && *clearance != Clearance::Halted {
                *clearance = Clearance::NotStored;
            }
            let seen = self.memory.seen.get_mut(&situation.candidates[*position].uid);
            if let Some(seen) = seen.filter(|_| place.role != Role::Unobserved) {
                // Giving up a place does not restart this clock, or a tenant could take one again and again.
                match *clearance {
                    Clearance::Halted | Clearance::NotStored => seen.cleared_at = None,
                    clearance if clearance.allows_bump() => _ = seen.cleared_at.get_or_insert(situation.now),
                    _ => {}
                }
                let gives_up_at = seen.cleared_at.map(|since| after(since, situation.rule.health.patience().deadline));
                let wake_times = [advance.wake_at, gives_up_at.filter(|time| *time > situation.now)];
                advance.wake_at = wake_times.into_iter().flatten().min();
            }
        }
    }

    fn judge<'a>(&mut self, status: &ConfigRolloutStatus, situation: &Situation<'a>) -> Concerned<'a> {
        let (deadline, soak) = (situation.rule.health.patience().deadline, situation.steps.soak());
        let mut judge = Judge { status, change: status.change_id(), deadline, soak, now: situation.now, wake_at: None };
        let (mut participants, mut positions) = (Vec::new(), Vec::new());
        for (position, candidate) in situation.candidates.iter().enumerate() {
            let mut seen = self.memory.seen.get(&candidate.uid).copied().unwrap_or_default();
            let Some((role, standing)) = judge.standing(candidate, &mut seen) else { continue };
            // Younger dependents are not remembered, as a tenant could go on creating them.
            if !candidate.is_younger_than(status) {
                self.memory.seen.insert(candidate.uid.clone(), seen);
            }
            participants.push(Participant { order: candidate.order, keys: candidate.keys.as_deref(), role, standing });
            positions.push(position);
        }
        Concerned { participants, positions, wake_at: judge.wake_at }
    }
}

impl Concerned<'_> {
    /// The positions of the candidates that are in one of these states.
    fn in_state<'a>(&'a self, states: &'a [MemberState]) -> impl Iterator<Item = usize> + 'a {
        let both = self.participants.iter().zip(&self.positions);
        both.filter(|(it, _)| it.deciding_state().is_some_and(|state| states.contains(&state)))
            .map(|(_, position)| *position)
    }

    fn failed(&self) -> impl Iterator<Item = usize> {
        self.in_state(&[MemberState::Failed, MemberState::Accepted])
    }

    fn counts(&self, situation: &Situation<'_>) -> Counts {
        let waiting = self.participants.iter().filter(|it| matches!(it.standing, Standing::Owed(_))).count();
        Counts {
            bumped: self.participants.len() - waiting,
            waiting,
            failed: self.failed().count(),
            failed_dependents: self.failed().filter_map(situation.local_name).take(MAX_LISTED).collect(),
        }
    }
}
