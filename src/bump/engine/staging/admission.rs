//! Rule 3: a bump needs a place in the rollout of every change that it would deliver, under whichever rule. It takes all
//! those places at once, or none.
//!
//! Nobody keeps a place while it waits for another, so no two rollouts wait for each other. A dependent that is refused
//! remembers by which rollout. For as long as that one says the same, the others need not be asked.

use std::time::Instant;

use super::{Rollouts, state::State};
use crate::bump::{
    engine::{
        decide::{Assessment, Finding, SourceState},
        index::{Cleared, DependentStatus, Index},
    },
    model::{
        config_rollout,
        dependent::DependentKey,
        hold::Clearance,
        place::{Place, RolloutId},
    },
};

impl Rollouts {
    /// Decides afresh about one dependent's bump, after one rollout has been planned. Returns `None` if nothing changes.
    pub(super) fn clear(
        &mut self,
        index: &Index,
        planned: RolloutId,
        key: &DependentKey,
        now: Instant,
    ) -> Option<Cleared> {
        let dependent = index.status(key).filter(|it| it.pending().is_some())?;
        let (current, offer) = (dependent.cleared(), self.offer(planned, dependent));
        let is_admitted = self.rollout(planned)?.member(key).is_some_and(|it| it.state == State::Admitted);
        let cleared = match (offer, current.by) {
            // The bump may be for other sources only, and this rollout then has no say in it.
            _ if dependent.has_frozen_change() || offer == Some(Clearance::CopyBehind) => {
                self.ask_all(index, dependent, now)
            }
            (Some(offer), by) if !offer.allows_bump() && (by.is_none() || offer > current.clearance) => {
                self.refusal(offer, planned, key)
            }
            (_, Some(by)) if self.offer(by, dependent) == Some(current.clearance) => return None,
            (_, None) if is_admitted && offer == Some(current.clearance) => return None,
            _ => self.ask_all(index, dependent, now),
        };
        (cleared != current).then_some(cleared)
    }

    /// The places that a bump of this dependent records: one for each unfinished change that it is a member
    /// of, unless the bump leaves that change out.
    pub(in crate::bump::engine) fn places_for_bump(
        &self,
        index: &Index,
        dependent: DependentStatus<'_>,
        assessment: &Assessment<'_>,
        now: Instant,
    ) -> Vec<Place> {
        let rollout_of = |it: &Finding<'_>| {
            Some(config_rollout::id(&dependent.rule().name, &index.origin_of(&it.reference.source_key(&it.name))?))
        };
        let withheld = assessment.findings.iter().filter(|it| it.state == SourceState::Withheld).filter_map(rollout_of);
        let undone = assessment.findings.iter().filter(|it| it.stays_undone()).filter_map(rollout_of);
        let left_out: Vec<_> = withheld.filter(|id| self.offer(*id, dependent).is_some()).chain(undone).collect();
        let ids = self.memberships.get(dependent.key).into_iter().flatten().filter(|id| !left_out.contains(id));
        let now = index.wall_clock().time_at(now);
        let place = |id: &RolloutId| {
            let rollout = self.rollout(*id)?;
            let steps = index.steps_for(rollout.rule, &rollout.source)?;
            rollout.place_for_bump(dependent.key, dependent.place_in(*id), &steps, now)
        };
        ids.filter_map(place).collect()
    }

    fn ask_all(&mut self, index: &Index, dependent: DependentStatus<'_>, now: Instant) -> Cleared {
        let mut needed = Vec::new();
        for under_rule in dependent.under_staged_rules() {
            for source in under_rule.sources_to_deliver() {
                let origin = index.origin_of(&source).unwrap_or(source);
                needed.push((config_rollout::id(&under_rule.rule().name, &origin), under_rule.key));
            }
        }
        let offer = |(id, key): &(RolloutId, &DependentKey)| {
            (self.rollout(*id).and_then(|it| it.offer(key)).unwrap_or(Clearance::Unplanned), *id)
        };
        match needed.iter().map(offer).max_by_key(|(clearance, _)| *clearance) {
            Some((clearance, _)) if clearance.allows_bump() => {
                for (id, key) in needed {
                    self.by_id
                        .get_mut(&id)
                        .into_iter()
                        .for_each(|it| it.rollout.admit(key, index.wall_clock().time_at(now)));
                }
                Cleared { clearance, by: None, is_by_other_namespace: false }
            }
            Some((clearance, id)) => self.refusal(clearance, id, dependent.key),
            None => Cleared::default(),
        }
    }

    fn refusal(&self, clearance: Clearance, by: RolloutId, key: &DependentKey) -> Cleared {
        let is_by_other_namespace = self.rollout(by).is_some_and(|it| it.source.namespace != key.namespace);
        Cleared { clearance, by: Some(by), is_by_other_namespace }
    }

    /// What one rollout says of an object, which it may know under another rule.
    fn offer(&self, id: RolloutId, dependent: DependentStatus<'_>) -> Option<Clearance> {
        let rollout = self.rollout(id)?;
        rollout.offer(dependent.under_staged_rules().find(|it| it.key.target.rule == rollout.rule)?.key)
    }
}
