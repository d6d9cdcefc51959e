//! One step of a staged rollout: who is offered a place in it, and whether it has passed.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::{
    member::Member,
    state::{Change, State, Wait},
};
use crate::{
    base::digest::Digest,
    bump::{engine::clock::after, model::hold::Clearance},
    rule::rollout::RolloutRule,
};

/// The first step tries at most this many distinct sets of keys.
const MAX_KEY_SETS: usize = 5;

/// The places of the present step that have yet to be taken.
#[derive(Clone, Default)]
pub struct Places {
    free: usize,
    /// In the first step, the sets of keys that are being tried. A pass says nothing about the keys that were not used.
    tried: Option<BTreeSet<Option<Vec<Digest>>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Undecided,
    /// The step has passed, and the one with this number is next.
    Passed(usize),
    /// Every member has the change, and the last soak is over.
    Complete,
}

impl Places {
    pub fn of(rule: &RolloutRule, number: usize, members: &[Member]) -> Self {
        let holders = members.iter().filter(|it| it.holds_place());
        let tried = holders.clone().map(|it| it.keys.clone());
        Self {
            free: rule.places(number, members.len()).saturating_sub(holders.count()),
            tried: (number == 1).then(|| tried.collect()),
        }
    }

    pub fn has_room_for(&self, member: &Member) -> bool {
        self.free > 0 || self.has_yet_to_try(member)
    }

    pub fn take(&mut self, member: &Member) {
        self.free = self.free.saturating_sub(1);
        if let Some(tried) = &mut self.tried {
            tried.insert(member.keys.clone());
        }
    }

    fn has_yet_to_try(&self, member: &Member) -> bool {
        self.tried.as_ref().is_some_and(|tried| tried.len() < MAX_KEY_SETS && !tried.contains(&member.keys))
    }
}

/// Gives each waiting member its offer, and judges the step. The members are in the order of their rank.
pub fn plan(rule: &RolloutRule, change: &Change<'_>, members: &mut [Member]) -> Verdict {
    let number = change.status.step;
    let places = Places::of(rule, number, members);
    let is_full = places.free == 0;
    let has_takers = make_offers(places, change, members);

    // Rule 5. Trouble that begins after the soak does not prolong it, or a busy autoscaler could do so without end.
    let soaking = members.iter().filter(|it| it.holds_place() && it.state == State::Soaking);
    let soak_end = soaking.filter_map(|it| it.running_since).max().map_or(change.now, |last| after(last, change.soak));
    let is_undecided = |it: &Member| {
        (it.holds_place() && it.is_under_way()) || it.doubtful_since().is_some_and(|since| since <= soak_end)
    };
    if has_takers || change.now < soak_end || members.iter().any(is_undecided) {
        return Verdict::Undecided;
    }

    let wants_place = |it: &Member| matches!(it.state, State::Waiting(wait) if wait != Wait::UntilLast);
    let taken = members.iter().filter(|it| it.holds_place()).count();
    if let Some(next) =
        next_step(rule, number, members.len(), taken).filter(|_| is_full && members.iter().any(wants_place))
    {
        return Verdict::Passed(next);
    }
    // Rule 2: all that could prove the change have done so, or are held.
    for member in members.iter_mut().filter(|it| it.state == State::Waiting(Wait::UntilLast)) {
        member.offer = Clearance::InStep;
    }
    if members.iter().any(|it| it.is_owed() || it.is_under_way()) { Verdict::Undecided } else { Verdict::Complete }
}

/// The step that follows this one, once `taken` dependents have the change. A step that would add nobody is left out.
pub fn next_step(rule: &RolloutRule, number: usize, concerned: usize, taken: usize) -> Option<usize> {
    (number + 1..=rule.last_step()).find(|next| rule.places(*next, concerned) > taken)
}

/// Returns whether a member is about to take a place.
fn make_offers(mut places: Places, change: &Change<'_>, members: &mut [Member]) -> bool {
    let open_order = members.iter().filter(|it| has_yet_to_pass(it, change)).map(|it| it.rank.order).min();
    let mut has_takers = false;
    for member in members.iter_mut().filter(|it| it.state != State::Admitted) {
        member.offer = match member.state {
            State::Waiting(Wait::Urgent) => Clearance::AtOnce,
            _ if open_order.is_some_and(|open| member.rank.order > open) => Clearance::LaterOrder,
            _ => Clearance::LaterStep,
        };
        if member.offer == Clearance::AtOnce && member.role.can_halt() {
            places.take(member);
            has_takers = true;
        }
    }
    // Untried keys come first, and those that are stuck last.
    for (is_trial, is_for_stuck) in [(true, false), (false, false), (false, true)] {
        for member in members.iter_mut().filter(|it| it.offer == Clearance::LaterStep) {
            let State::Waiting(wait @ (Wait::ForPlace | Wait::Elsewhere | Wait::Stuck)) = member.state else {
                continue;
            };
            let has_room = if is_trial { places.has_yet_to_try(member) } else { places.free > 0 };
            if has_room && (wait == Wait::Stuck) == is_for_stuck {
                member.offer = Clearance::InStep;
                // Rule 3: the place of one that lacks a place elsewhere is on offer to the next in rank too.
                if wait != Wait::Elsewhere {
                    places.take(member);
                }
                has_takers |= wait == Wait::ForPlace;
            }
        }
    }
    has_takers
}

/// Whether the members with a higher `bumper.dev/order` must wait for this one.
fn has_yet_to_pass(member: &Member, change: &Change<'_>) -> bool {
    let is_open = match member.state {
        State::Waiting(wait) => matches!(wait, Wait::ForPlace | Wait::Elsewhere | Wait::Urgent),
        State::Soaking => {
            let soak_end = member.running_since.map(|since| after(since, change.soak));
            let is_doubtful = |end: Timestamp| member.doubtful_since().is_some_and(|since| since <= end);
            soak_end.is_some_and(|end| change.now < end || is_doubtful(end))
        }
        _ => member.is_under_way(),
    };
    is_open && member.role.can_halt()
}
