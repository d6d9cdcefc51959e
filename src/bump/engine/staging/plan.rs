//! The planner. It says which dependents may be bumped in the present step, and whether that step has passed.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::standing::{Availability, MemberState, Standing};
use crate::{
    base::digest::Digest,
    bump::{
        engine::clock::after,
        model::{hold::Clearance, place::Role},
    },
    rule::rollout::RolloutRule,
};

/// The first step tries at most this many distinct sets of keys.
const MAX_KEY_SETS: usize = 5;

/// A dependent that the change concerns.
#[derive(Clone, Copy, Debug)]
pub struct Participant<'a> {
    pub order: u32,
    /// The keys that it uses. `None` means all of them.
    pub keys: Option<&'a [Digest]>,
    pub role: Role,
    pub standing: Standing,
}

pub struct Step<'a> {
    pub rule: &'a RolloutRule,
    /// The step's number, counted from 1.
    pub number: usize,
    /// How many dependents the percentages are taken of.
    pub concerned: usize,
    /// Since when every place of the step has been taken, if the previous plan found that.
    pub full_since: Option<Timestamp>,
    pub now: Timestamp,
}

#[derive(Debug)]
pub struct Plan {
    /// There is one for each participant. It means something only for those that are owed the change.
    pub clearances: Vec<Clearance>,
    pub full_since: Option<Timestamp>,
    /// When the next soak ends.
    pub wake_at: Option<Timestamp>,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Undecided,
    /// The step has passed, and the one with this number is next.
    Passed(usize),
    TooManyFailures,
    /// Every participant has the change, and none is still rolling.
    Complete,
}

/// Plans one step. The participants are in the order of their rank.
pub fn plan(step: &Step<'_>, participants: &[Participant<'_>]) -> Plan {
    let clearances = step.clear(participants);
    let cleared =
        || participants.iter().zip(&clearances).filter(|(it, clearance)| it.is_owed() && clearance.allows_bump());
    let taken = participants.iter().filter(|it| it.has_taken_place()).count();
    let nobody_wants_a_place = !participants.iter().any(|it| it.is_owed() && it.needs_place());
    let is_full =
        (taken >= step.places(participants) || nobody_wants_a_place) && !cleared().any(|(it, _)| it.needs_place());
    let full_since = is_full.then(|| step.full_since.unwrap_or(step.now));

    let states = || participants.iter().filter_map(Participant::deciding_state);
    let is_rolling = states().any(|state| state == MemberState::Rolling);
    let last_finish = states().filter_map(MemberState::finished_at).max();
    let soak_end =
        full_since.filter(|_| !is_rolling).map(|full| after(last_finish.unwrap_or(full).max(full), step.rule.soak()));
    let tolerated = if step.number == 1 { 0 } else { step.rule.max_failures };

    let verdict = if states().filter(|state| *state == MemberState::Failed).count() > tolerated {
        Verdict::TooManyFailures
    } else if is_complete(participants) {
        Verdict::Complete
    } else if soak_end.is_some_and(|end| end <= step.now && !states().any(|state| state.is_unhealthy_from(end))) {
        next_step(step.rule, step.number, step.concerned, taken).map_or(Verdict::Undecided, Verdict::Passed)
    } else {
        Verdict::Undecided
    };

    // A member's own soak matters only to those of a higher order.
    let waits_for_order = clearances.contains(&Clearance::LaterOrder);
    let order_soak_end = last_finish.filter(|_| waits_for_order).map(|at| after(at, step.rule.soak()));
    let wake_at = soak_end.into_iter().chain(order_soak_end).filter(|end| *end > step.now).min();
    Plan { clearances, full_since, wake_at, verdict }
}

/// The step that follows this one, once `taken` dependents have the change. A step that would add nobody is left out.
pub fn next_step(rule: &RolloutRule, number: usize, concerned: usize, taken: usize) -> Option<usize> {
    (number + 1..=rule.last_step()).find(|next| rule.places(*next, concerned) > taken)
}

/// Whether every participant has the change, and each either is healthy or has failed.
pub fn is_complete(participants: &[Participant<'_>]) -> bool {
    let is_undecided = |state: MemberState| state == MemberState::Rolling || state.is_unhealthy_from(Timestamp::MAX);
    !participants.iter().any(|it| it.is_owed() || it.deciding_state().is_some_and(is_undecided))
}

impl Step<'_> {
    /// Gives out the places of the step.
    fn clear(&self, participants: &[Participant<'_>]) -> Vec<Clearance> {
        let (is_first, is_last) = (self.number == 1, self.number >= self.rule.last_step());
        let in_step = if is_first { Clearance::InFirstStep } else { Clearance::InStep };
        let open_order = self.open_order(participants);
        let unobserved_may_go = !is_first || is_last || !participants.iter().any(Participant::needs_place);
        let clear_outright = |it: &Participant<'_>| match (it.role, it.standing) {
            (Role::Inherited, Standing::Owed(Availability::Free | Availability::BeingWritten)) => Clearance::AtOnce,
            (Role::Unobserved, _) if unobserved_may_go => Clearance::InStep,
            (_, Standing::Owed(Availability::BeingWritten)) => in_step,
            (_, Standing::Owed(_)) if it.order > open_order => Clearance::LaterOrder,
            _ => Clearance::LaterStep,
        };
        let mut clearances: Vec<_> = participants.iter().map(clear_outright).collect();
        let holders = participants.iter().zip(&clearances);
        let holders = holders.filter(|(it, clearance)| {
            it.has_taken_place() || (it.is_owed() && it.needs_place() && clearance.allows_bump())
        });
        let holders: Vec<_> = holders.map(|(it, _)| it).collect();
        let mut free_places = self.places(participants).saturating_sub(holders.len());

        let waiting_list = waiting_list(participants, open_order, is_last);
        // The pass of a dependent says nothing about the keys that it does not use.
        let mut tried_keys: BTreeSet<_> =
            holders.iter().filter(|it| it.role != Role::Unhealthy).map(|it| it.keys).collect();
        for &position in waiting_list.iter().filter(|_| is_first) {
            let Participant { keys, role, standing, .. } = participants[position];
            let can_prove = role == Role::Healthy && standing == Standing::Owed(Availability::Free);
            if can_prove && tried_keys.len() < MAX_KEY_SETS && tried_keys.insert(keys) {
                clearances[position] = in_step;
                free_places = free_places.saturating_sub(1);
            }
        }
        for position in waiting_list {
            if free_places > 0 && !clearances[position].allows_bump() {
                clearances[position] = in_step;
                free_places -= 1;
            }
        }
        clearances
    }

    /// How many dependents may have the change by the end of the step.
    fn places(&self, participants: &[Participant<'_>]) -> usize {
        // The dependents that the previous change broke are the whole first step of the next.
        let is_present = |it: &&Participant<'_>| it.has_taken_place() || it.is_about_to_go();
        let inherited = participants.iter().filter(|it| it.role == Role::Inherited).filter(is_present).count();
        if self.number == 1 && self.rule.last_step() > 1 && inherited > 0 {
            inherited
        } else {
            self.rule.places(self.number, self.concerned)
        }
    }

    /// The highest `bumper.dev/order` that may start. All of a lower order have passed, or have been passed over.
    fn open_order(&self, participants: &[Participant<'_>]) -> u32 {
        let has_yet_to_pass = |it: &&Participant<'_>| match (it.standing, it.deciding_state()) {
            (Standing::Owed(_), _) => it.role.can_halt() && it.is_about_to_go(),
            (_, Some(MemberState::Rolling)) => true,
            (Standing::Bumped { step, .. }, Some(state @ MemberState::Finished { at, .. })) if step >= self.number => {
                let soak_end = after(at, self.rule.soak());
                self.now < soak_end || state.is_unhealthy_from(soak_end)
            }
            _ => false,
        };
        participants.iter().filter(has_yet_to_pass).map(|it| it.order).min().unwrap_or(u32::MAX)
    }
}

/// The positions of the participants that may take a free place, in the order in which they get one.
///
/// Those that were unhealthy before go last. They take no place that a healthy one could fill later, as their step would
/// then pass without proof.
fn waiting_list(participants: &[Participant<'_>], open_order: u32, is_last_step: bool) -> Vec<usize> {
    let goes_earlier =
        |it: &Participant<'_>| it.role.can_halt() && if is_last_step { it.is_about_to_go() } else { it.is_owed() };
    let unhealthy_may_go = !participants.iter().any(goes_earlier);
    let may_go = |it: &Participant<'_>| match it.role {
        Role::Healthy | Role::Inherited => it.order <= open_order,
        Role::Unhealthy => unhealthy_may_go,
        Role::Unobserved | Role::Passed => false,
    };
    let those_that_are = |availability| {
        let positions = participants.iter().enumerate();
        positions
            .filter(move |(_, it)| it.standing == Standing::Owed(availability) && may_go(it))
            .map(|(position, _)| position)
    };
    those_that_are(Availability::Free).chain(those_that_are(Availability::Stuck)).collect()
}

impl Participant<'_> {
    pub fn is_owed(&self) -> bool {
        matches!(self.standing, Standing::Owed(_))
    }

    /// Whether it is owed the change, and nothing but the rollout keeps it from being bumped.
    pub fn is_about_to_go(&self) -> bool {
        matches!(self.standing, Standing::Owed(Availability::Free | Availability::BeingWritten))
    }

    /// How it fares with the change, if that decides whether the step passes.
    pub fn deciding_state(&self) -> Option<MemberState> {
        match self.standing {
            Standing::Bumped { state, .. } if self.role.can_halt() => Some(state),
            _ => None,
        }
    }

    /// One of which nothing can be seen proves nothing, so it is outside the steps.
    fn needs_place(&self) -> bool {
        self.role != Role::Unobserved
            && !matches!(self.standing, Standing::Bumped { state: MemberState::Unobserved, .. })
    }

    fn has_taken_place(&self) -> bool {
        !self.is_owed() && self.needs_place()
    }
}

impl MemberState {
    fn finished_at(self) -> Option<Timestamp> {
        if let Self::Finished { at, .. } = self { Some(at) } else { None }
    }

    /// Whether it has been unhealthy ever since this time or earlier.
    fn is_unhealthy_from(self, time: Timestamp) -> bool {
        matches!(self, Self::Finished { unhealthy_since: Some(since), .. } if since <= time)
    }
}
