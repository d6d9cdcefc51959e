//! How the rollouts hand out their questions for Prometheus, and take in the answers.

use k8s_openapi::jiff::Timestamp;

use super::{Rollouts, checks::Question};
use crate::{
    bump::{
        engine::index::Index,
        model::{dependent::DependentKey, place::RolloutId},
    },
    rule::check::Reading,
};

/// Asks the checks of a member's rule. The answer must be handed back.
#[derive(Clone, Debug)]
pub struct CheckRequest {
    pub rollout: RolloutId,
    pub member: DependentKey,
    pub question: Question,
}

impl Rollouts {
    pub(in crate::bump::engine) fn take_check_requests(&mut self) -> Vec<CheckRequest> {
        std::mem::take(&mut self.check_requests)
    }

    /// Whether the answer is still of use. It is not once the member has moved on, or another change has begun.
    pub fn awaits(&self, request: &CheckRequest) -> bool {
        let member = self.rollout(request.rollout).and_then(|rollout| rollout.member(&request.member));
        member.is_some_and(|member| member.checks.awaits(&request.question))
    }

    pub(in crate::bump::engine) fn take_answer(&mut self, request: &CheckRequest, answer: Reading) {
        if let Some(member) = self.by_id.get_mut(&request.rollout).and_then(|it| it.rollout.member_mut(&request.member))
        {
            member.checks.take_answer(&request.question, answer);
            self.request_plan(request.rollout);
        }
    }

    /// Makes a request for each member of a rollout whose question is due.
    pub(super) fn ask_checks(&mut self, index: &Index, id: RolloutId, now: Timestamp) {
        let Some(rollout) = self.by_id.get_mut(&id).map(|it| &mut it.rollout).filter(|it| it.is_planned) else {
            return;
        };
        let Some(steps) = index.steps_for(rollout.rule, &rollout.source) else { return };
        for member in
            rollout.members.iter_mut().filter(|it| it.checks.due_at(steps.soak()).is_some_and(|due| due <= now))
        {
            let question = index.status(&member.key).map(|status| member.checks.ask(status, now));
            self.check_requests.extend(question.map(|question| CheckRequest {
                rollout: id,
                member: member.key.clone(),
                question,
            }));
        }
    }
}
