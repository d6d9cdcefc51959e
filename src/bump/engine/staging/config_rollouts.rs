//! How the rollouts learn of the ConfigRollouts, and hand out the requests that keep them up to date.

use std::time::Instant;

use super::{Rollouts, storage::Action};
use crate::{
    base::{
        digest::Digest,
        object::{Object, ObjectRef, Update, Version},
    },
    bump::{
        engine::{
            freshness::{SeenIn, Tick},
            index::Index,
        },
        model::{
            config_rollout::{self, Phase, StoredRollout},
            place::RolloutId,
            watch_plan::RolloutWatchId,
        },
    },
    rule::RuleId,
};

/// A request about one ConfigRollout. What comes of it must be handed back.
#[derive(Clone, Debug)]
pub struct RolloutRequest {
    id: RolloutId,
    pub rule: RuleId,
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

impl Rollouts {
    pub(in crate::bump::engine) fn take_requests(&mut self) -> Vec<RolloutRequest> {
        std::mem::take(&mut self.requests)
    }

    /// Takes the ticks at which the request was sent and answered. Returns whether it has failed.
    pub(in crate::bump::engine) fn hand_back(
        &mut self,
        index: &Index,
        request: &RolloutRequest,
        response: RolloutResponse,
        (sent_tick, tick): (Tick, Tick),
        now: Instant,
    ) -> bool {
        let Some(planned) = self.by_id.get_mut(&request.id) else { return false };
        let (rollout, seen_in) = (&mut planned.rollout, SeenIn::Reply(sent_tick));
        let has_succeeded = match response {
            RolloutResponse::Object(object) => {
                let view = StoredRollout::read(&object);
                let is_as_sent = view.as_ref().is_some_and(|view| rollout.storage.is_reply_to(&request.action, view));
                rollout.storage.observe(view, object.version(), seen_in, tick);
                is_as_sent
            }
            RolloutResponse::Absent => {
                rollout.storage.observe(None, Version(0), seen_in, tick);
                true
            }
            RolloutResponse::NotSent => {
                rollout.storage.pretend_stored(&index.watch_plan().config.rules[rollout.rule].name, &rollout.source);
                true
            }
            RolloutResponse::Failed => false,
        };
        rollout.storage.end_request(&request.action, has_succeeded);
        // A step's bumps wait for this reply, so the next plan does not wait its turn.
        planned.not_before = now;
        self.request_plan(request.id);
        !has_succeeded
    }

    /// Takes in one update from one watch of ConfigRollouts, which has come at this tick.
    pub(in crate::bump::engine) fn update(
        &mut self,
        index: &Index,
        watch: RolloutWatchId,
        update: &Update,
        tick: Tick,
    ) {
        let list_tick = self.list_ticks.entry(watch).or_default();
        let (object, exists, seen_in) = match update {
            Update::Listing => return *list_tick = tick,
            Update::Listed(object) => (object, true, SeenIn::Reply(*list_tick)),
            Update::Applied(object) => (object, true, SeenIn::Watch),
            Update::Deleted(object) => (object, false, SeenIn::Watch),
            Update::Synced(_) => {
                let scope = index.watch_plan().config_rollouts[watch].as_ref();
                let rollouts = self.by_id.values_mut().map(|planned| &mut planned.rollout);
                let listed = rollouts.filter(|rollout| scope.is_none_or(|scope| rollout.source.namespace == *scope));
                listed.for_each(|rollout| rollout.storage.finish_list(*list_tick));
                return self.request_all_plans();
            }
            Update::Failed => return self.request_all_plans(),
        };
        // One of another rule may belong to another install of bumper.
        let Some(view) = StoredRollout::read(object) else { return };
        let rules = &index.watch_plan().config.rules;
        let Some(rule) = rules.ids_where(|it| it.rollout.is_some() && it.name == view.spec.rule).next() else { return };
        let id = self.ensure(index, rule, view.source.clone());
        if self.is_standby && !exists {
            self.by_id.remove(&id);
        } else if let Some(planned) = self.by_id.get_mut(&id) {
            planned.rollout.storage.observe(exists.then_some(view), object.version(), seen_in, tick);
        }
        self.request_plan(id);
    }

    /// Notes that a destination has accepted this message about a halt, so that no later leader sends it again.
    pub(in crate::bump::engine) fn note_announced(&mut self, id: RolloutId, message: Digest) {
        let status = self.by_id.get_mut(&id).and_then(|it| it.rollout.storage.status.as_mut());
        if let Some(status) = status.filter(|it| it.phase == Phase::Halted && !it.announced.contains(&message)) {
            status.announced.push(message);
            self.request_plan(id);
        }
    }

    pub(super) fn begin_request(&mut self, index: &Index, id: RolloutId) {
        let Some(rollout) = self.by_id.get_mut(&id).map(|planned| &mut planned.rollout) else { return };
        let (rule, failures) = (rollout.rule, rollout.storage.failures);
        let rule_name = &index.watch_plan().config.rules[rule].name;
        if let Some(action) = rollout.storage.begin_request(rule_name, &rollout.source) {
            let (name, source) = (config_rollout::name(rule_name, &rollout.source), index.source_ref(&rollout.source));
            self.requests.push(RolloutRequest { id, rule, source, name, action, failures });
        }
    }
}
