//! Says where one dependent stands in a change: whether it is owed it, or how it fares with it.
//!
//! A tenant can write its dependents' records and status, so every wait here is also bounded by bumper's own clock.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::{
    base::{digest::Digest, object::Uid},
    bump::{
        engine::clock::after,
        model::{
            config_rollout::ConfigRolloutStatus,
            outcome::Outcome,
            place::{Place, Role},
        },
    },
};

/// The clocks of bumper and the API server may differ by this much.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// What a plan needs to know of one dependent of a source or of its copies.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub uid: Uid,
    pub created: Timestamp,
    pub order: u32,
    /// The keys of the origin that it uses, hashed and sorted. `None` means all of them.
    pub keys: Option<Vec<Digest>>,
    /// This is set if it is owed a bump for the source.
    pub owed: Option<Blockers>,
    /// Whether it follows a copy that differs from the origin.
    pub is_behind: bool,
    /// Its place in this source's rollout when it was last bumped.
    pub place: Option<Place>,
    pub health: ObservedHealth,
}

/// What stands in the way of a bump, apart from this rollout.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about a bump")]
pub struct Blockers {
    pub quiet_at: Timestamp,
    /// Whether a pause, `holdWhile` or another source's halt holds it.
    pub is_held: bool,
    pub is_outside_window: bool,
    pub is_being_written: bool,
    /// Whether it waits for nothing but its turn in the queue.
    pub is_queued: bool,
}

/// What a dependent shows of its health and its last bump.
#[derive(Clone, Copy, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts about a dependent")]
pub struct ObservedHealth {
    pub outcome: Option<Outcome>,
    /// The counter's value after the last bump.
    pub count: i64,
    pub is_healthy: bool,
    pub is_unobserved: bool,
    pub is_taken_back: bool,
    /// Whether the rollout of its last bump has finished at some time.
    pub has_finished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Owed(Availability),
    Bumped { step: usize, state: MemberState },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability {
    Free,
    /// Its bump is on its way, so it keeps its place.
    BeingWritten,
    /// It had a place, and was not written within the deadline. It gets one again only if nobody else wants it.
    Stuck,
    Held,
}

/// How a dependent that has been bumped for the change is doing. Unlike its outcome, this goes on after it has finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MemberState {
    Rolling,
    /// It became healthy with the change at this time, though it may have become unhealthy since.
    Finished {
        at: Timestamp,
        unhealthy_since: Option<Timestamp>,
    },
    Failed,
    /// It has failed, and `bumper resume` has accepted that.
    Accepted,
    /// Nothing can be seen of it any longer, so another dependent takes its place.
    Unobserved,
}

/// When this process saw what of one dependent, during the present change.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberTimes {
    /// When it first had a place in the present step.
    pub cleared_at: Option<Timestamp>,
    is_stuck: bool,
    has_passed: bool,
    bumped_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    unhealthy_since: Option<Timestamp>,
}

/// Judges the dependents of one change at one time.
pub struct Judge<'a> {
    pub status: &'a ConfigRolloutStatus,
    /// The status's `change_id`.
    pub change: Digest,
    pub deadline: Duration,
    pub soak: Duration,
    pub now: Timestamp,
    /// The earliest time at which a standing will change by time alone.
    pub wake_at: Option<Timestamp>,
}

impl Candidate {
    /// Identifies its last bump, without giving away its name.
    pub fn fingerprint(&self) -> String {
        Digest::of([&*self.uid, &self.health.count.to_string()]).short()
    }

    /// A dependent that is younger than a change has started with it. Unless its record is forged, it is owed nothing.
    pub fn is_younger_than(&self, status: &ConfigRolloutStatus) -> bool {
        self.created > after(status.started_at, CLOCK_SKEW)
    }
}

impl ObservedHealth {
    pub fn has_failed(self) -> bool {
        self.is_taken_back || matches!(self.outcome, Some(Outcome::Failed(_)))
    }
}

impl ConfigRolloutStatus {
    /// Whether the failure of this dependent's last bump has been accepted.
    pub(super) fn accepts(&self, candidate: &Candidate) -> bool {
        !self.accepted.is_empty() && self.accepted.binary_search(&candidate.fingerprint()).is_ok()
    }
}

impl Judge<'_> {
    /// Returns `None` if the change does not concern the dependent.
    pub fn standing(&mut self, candidate: &Candidate, seen: &mut MemberTimes) -> Option<(Role, Standing)> {
        let earlier_place =
            candidate.place.filter(|place| place.role.can_halt() && self.status.follows.contains(&place.change));
        let present_place = candidate.place.filter(|place| place.change == self.change);
        let is_about_to_be_owed = candidate.is_behind && earlier_place.or(present_place).is_some();
        if candidate.owed.is_some() || is_about_to_be_owed {
            let role = self.role(candidate, earlier_place);
            return Some((role, Standing::Owed(self.availability(candidate, role, seen))));
        }

        // An edit of keys that a member does not use leaves it with what the earlier change gave it. That still has to
        // prove itself if the member is of the first step, or has yet to finish.
        let is_undecided = |place: &Place| place.step == 1 || !candidate.health.has_finished;
        let kept_place = earlier_place.filter(is_undecided).map(|place| Place { role: Role::Inherited, ..place });
        let Place { step, role, .. } =
            present_place.or(kept_place).filter(|_| !candidate.is_younger_than(self.status))?;
        let state = match self.state(candidate.health, step, seen) {
            MemberState::Failed if self.status.accepts(candidate) => MemberState::Accepted,
            state => state,
        };
        let role = if role.can_halt() && self.is_past_judging(candidate.health, seen) { Role::Passed } else { role };
        Some((role, Standing::Bumped { step, state }))
    }

    /// A paused dependent can keep a rollout open for weeks. What happens to a member that late is not the change's
    /// fault, and neither is the failure of someone else's release.
    fn is_past_judging(&self, health: ObservedHealth, seen: &mut MemberTimes) -> bool {
        let was_healthy_after = |span| {
            let end = seen.finished_at.map(|at| after(at, span));
            end.is_some_and(|end| end <= self.now && seen.unhealthy_since.is_none_or(|since| since > end))
        };
        let has_other_template = health.outcome.is_none() && !health.is_taken_back;
        let is_last_step = self.status.step >= self.status.steps;
        let has_passed = (has_other_template && was_healthy_after(self.soak))
            || (is_last_step && was_healthy_after(self.soak.max(self.deadline)));
        seen.has_passed |= has_passed;
        seen.has_passed
    }

    fn role(&self, candidate: &Candidate, earlier_place: Option<Place>) -> Role {
        let ObservedHealth { outcome, is_healthy, is_unobserved, is_taken_back, .. } = candidate.health;
        let is_inherited = earlier_place.is_some_and(|place| {
            let may_yet_finish = place.step > 1 && outcome == Some(Outcome::Rolling);
            let has_other_template = outcome.is_none();
            is_taken_back || !(is_healthy || may_yet_finish || has_other_template)
        });
        if is_unobserved || candidate.is_younger_than(self.status) {
            Role::Unobserved
        } else if is_inherited {
            Role::Inherited
        } else if is_healthy {
            Role::Healthy
        } else {
            Role::Unhealthy
        }
    }

    fn availability(&mut self, candidate: &Candidate, role: Role, seen: &mut MemberTimes) -> Availability {
        let Some(owed) = candidate.owed.filter(|_| !candidate.is_behind) else { return Availability::Held };
        let waits_for_window = owed.is_outside_window && role != Role::Inherited;
        if owed.is_held || waits_for_window || owed.quiet_at > after(self.now, self.deadline) {
            self.wake_at(owed.quiet_at);
            return Availability::Held;
        }
        // A bump that only waits for its rule's `perMinute` is not stuck.
        if let Some(cleared_at) = seen.cleared_at.filter(|_| !owed.is_queued || seen.bumped_at.is_some()) {
            seen.is_stuck |= self.has_come_or_wait(after(cleared_at, self.deadline));
        }
        if seen.is_stuck {
            Availability::Stuck
        } else if owed.is_being_written && seen.cleared_at.is_some() {
            Availability::BeingWritten
        } else {
            Availability::Free
        }
    }

    fn state(&mut self, health: ObservedHealth, step: usize, seen: &mut MemberTimes) -> MemberState {
        let deadline = after(*seen.bumped_at.get_or_insert(self.now), self.deadline);
        if health.is_taken_back {
            return MemberState::Failed;
        }
        match health.outcome {
            Some(Outcome::Failed(reason)) if reason.blames_change() => return MemberState::Failed,
            Some(Outcome::Failed(_)) => return MemberState::Unobserved,
            Some(Outcome::Rolling) if seen.finished_at.is_none() => return MemberState::Rolling,
            _ => {}
        }
        if health.is_unobserved && step >= self.status.step {
            return MemberState::Unobserved;
        }
        if health.is_healthy || health.is_unobserved {
            seen.unhealthy_since = None;
            return MemberState::Finished { at: *seen.finished_at.get_or_insert(self.now), unhealthy_since: None };
        }

        if self.status.step == 1 {
            // A crash begins the soak again, but not the deadline. A member whose soak and deadline are both behind it
            // only waits for others, and is treated as in a later step.
            let has_long_passed = |at: &mut Timestamp| after(*at, self.soak).max(deadline) <= self.now;
            seen.finished_at.take_if(|at| !has_long_passed(at));
        } else if health.has_finished || step < self.status.step {
            seen.finished_at.get_or_insert(self.now);
        }
        let Some(at) = seen.finished_at else {
            return if self.has_come_or_wait(deadline) { MemberState::Failed } else { MemberState::Rolling };
        };
        let since = *seen.unhealthy_since.get_or_insert(self.now);
        if self.has_come_or_wait(after(since, self.deadline)) {
            MemberState::Failed
        } else {
            MemberState::Finished { at, unhealthy_since: Some(since) }
        }
    }

    /// Whether this time has come. If it has not, the rollout is planned again when it does.
    fn has_come_or_wait(&mut self, time: Timestamp) -> bool {
        self.wake_at(time);
        time <= self.now
    }

    fn wake_at(&mut self, time: Timestamp) {
        if time > self.now {
            self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
        }
    }
}
