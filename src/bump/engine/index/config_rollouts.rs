//! How the index learns of the ConfigRollouts, and hands out the requests that keep them up to date.

use std::time::Instant;

use super::{Index, Timer};
use crate::{
    base::{
        digest::Digest,
        object::{Name, Object, ObjectRef, Update, Version},
    },
    bump::{
        engine::{
            freshness::{SeenIn, Tick},
            staging::storage::Action,
        },
        model::config_rollout::{self, Phase, StoredRollout},
    },
};

/// A request about one ConfigRollout. Pass what comes of it to [`Index::hand_back_rollout`].
#[derive(Clone, Debug)]
pub struct RolloutRequest {
    id: Digest,
    /// The position of the rule in the config.
    pub rule: usize,
    /// The ConfigRollout is in this source's namespace.
    pub source: ObjectRef,
    pub name: String,
    pub action: Action,
    /// How many requests have failed since the last write that succeeded.
    pub failures: u32,
}

pub enum RolloutResponse {
    Object(Object),
    /// The ConfigRollout does not exist, or does so no longer.
    Absent,
    /// A dry run left the request out.
    NotSent,
    Failed,
}

impl Index {
    pub fn take_rollout_requests(&mut self) -> Vec<RolloutRequest> {
        std::mem::take(&mut self.rollout_requests)
    }

    /// Returns whether the request has failed, as it also has if the reply lacks a part of what was written.
    pub fn hand_back_rollout(
        &mut self,
        request: &RolloutRequest,
        sent_tick: Tick,
        response: RolloutResponse,
        now: Instant,
    ) -> bool {
        let Some(planned) = self.rollouts.get_mut(&request.id) else { return false };
        let (rollout, seen_in) = (&mut planned.rollout, SeenIn::Reply(sent_tick));
        let has_succeeded = match response {
            RolloutResponse::Object(object) => {
                let view = StoredRollout::read(&object);
                let is_as_sent = view.as_ref().is_some_and(|view| rollout.storage.is_reply_to(&request.action, view));
                rollout.storage.observe(view, object.version(), seen_in, self.clock.advance());
                is_as_sent
            }
            RolloutResponse::Absent => {
                rollout.storage.observe(None, Version(0), seen_in, self.clock.advance());
                true
            }
            RolloutResponse::NotSent => {
                rollout.storage.pretend_stored(&self.watch_plan.config.rules[rollout.rule].name, &rollout.source);
                true
            }
            RolloutResponse::Failed => false,
        };
        rollout.storage.end_request(&request.action, has_succeeded);
        // A step's bumps wait for this reply, so the next plan does not wait its turn.
        planned.not_before = now;
        self.request_plan_of(request.id);
        !has_succeeded
    }

    /// How many rollouts of the rule at this position are halted.
    pub fn count_halted(&self, rule: usize) -> usize {
        let rollouts = self.rollouts.values().map(|planned| &planned.rollout);
        rollouts.filter(|rollout| rollout.rule == rule && rollout.phase() == Some(Phase::Halted)).count()
    }

    pub(super) fn begin_rollout_request(&mut self, id: Digest) {
        let Some(rollout) = self.rollouts.get_mut(&id).map(|planned| &mut planned.rollout) else { return };
        let (rule, source, failures) = (rollout.rule, rollout.source.clone(), rollout.storage.failures);
        let rule_name = &self.watch_plan.config.rules[rule].name;
        if let Some(action) = rollout.storage.begin_request(rule_name, &source) {
            let (name, source) = (config_rollout::name(rule_name, &source), self.source_ref_of(&source));
            self.rollout_requests.push(RolloutRequest { id, rule, source, name, action, failures });
        }
    }

    /// Takes in one update from the watch of the ConfigRollouts in `scope`, which is a namespace or with `None` all.
    pub(super) fn update_config_rollouts(&mut self, scope: Option<&Name>, update: &Update, list_tick: Tick) {
        let (object, exists, seen_in) = match update {
            Update::Listed(object) => (object, true, SeenIn::Reply(list_tick)),
            Update::Applied(object) => (object, true, SeenIn::Watch),
            Update::Deleted(object) => (object, false, SeenIn::Watch),
            Update::Synced(_) => {
                let rollouts = self.rollouts.values_mut().map(|planned| &mut planned.rollout);
                let listed = rollouts.filter(|rollout| scope.is_none_or(|scope| rollout.source.namespace == *scope));
                return listed.for_each(|rollout| rollout.storage.finish_list(list_tick));
            }
            Update::Listing | Update::Failed => return,
        };
        // One of another rule may belong to another install of bumper.
        let Some(view) = StoredRollout::read(object) else { return };
        let has_its_name = |rule: &usize| self.watch_plan.config.rules[*rule].name == view.spec.rule;
        let Some(rule) = self.staged_rules().into_iter().find(has_its_name) else { return };
        let id = self.ensure_rollout(rule, view.source.clone());
        if self.is_standby && !exists {
            self.rollouts.remove(&id);
            self.timers.set(Timer::Plan(id), None);
        } else if let Some(planned) = self.rollouts.get_mut(&id) {
            planned.rollout.storage.observe(exists.then_some(view), object.version(), seen_in, self.clock.advance());
        }
        self.request_plan_of(id);
    }
}
