//! Stops a change where the rule's steps have an `approve`.

use super::{
    member::Member,
    state::{State, Wait},
};
use crate::{
    bump::model::{
        config_rollout::{ConfigRolloutStatus, Phase},
        hold::Clearance,
    },
    rule::rollout::RolloutRule,
};

/// Takes back the offers that lie beyond an `approve`. Those that go last need one too, in whichever step that is.
pub fn withhold_offers(status: &mut ConfigRolloutStatus, rule: &RolloutRule, members: &mut [Member]) {
    let is_unapproved = |step: &usize| *step > status.approved_step;
    let is_step_barred = rule.approvals().iter().any(|step| *step <= status.step && is_unapproved(step));
    let are_last_barred = rule.approvals().first().is_some_and(is_unapproved);
    // Members that prove nothing give up their places, but no more may have the change than a person has allowed.
    let reached = members.iter().filter(|it| it.holds_place() || it.checks.proves_nothing()).count();
    let allowed = rule.approvals().iter().find(|step| is_unapproved(step));
    let mut room = allowed.map_or(usize::MAX, |step| rule.places(step - 1, members.len()).saturating_sub(reached));
    if !members.iter().any(|it| it.checks.proves_nothing()) {
        room = usize::MAX;
    }
    let is_judging = members.iter().any(|it| it.checks.is_open() || it.is_under_way());
    let is_barred = |it: &&mut Member| match it.state {
        State::Waiting(Wait::UntilLast) if it.offer == Clearance::InStep => is_step_barred || are_last_barred,
        State::Waiting(_) if it.offer == Clearance::InStep && !is_step_barred => {
            room.checked_sub(1).map(|left| room = left).is_none()
        }
        State::Waiting(_) => is_step_barred && it.offer != Clearance::AtOnce,
        _ => false,
    };
    if status.phase == Phase::Progressing && !status.skips_steps {
        for member in members.iter_mut().filter(is_barred) {
            if is_judging && !is_step_barred && member.state != State::Waiting(Wait::UntilLast) {
                member.offer = Clearance::LaterStep;
            } else {
                (member.offer, status.phase) = (Clearance::AwaitsApproval, Phase::AwaitingApproval);
            }
        }
    }
}
