//! Describes a source's dependents for its staged rollout, those of its copies included.

use std::time::Instant;

use super::standing::{Blockers, Candidate, ObservedHealth};
use crate::{
    base::copy_link::SourceKey,
    bump::{
        engine::index::{DependentStatus, Index, OriginDependent},
        model::{config_rollout, hold::Clearance, outcome::Outcome, place::RolloutId},
    },
    rule::RuleId,
};

/// Returns the dependents of a source and of its copies under one rule, in the order of their rank.
pub fn ranked<'a>(
    index: &'a Index,
    rule: RuleId,
    origin: &SourceKey,
    now: Instant,
) -> (Vec<OriginDependent<'a>>, Vec<Candidate>) {
    let rollout = config_rollout::id(&index.watch_plan().config.rules[rule].name, origin);
    let mut users: Vec<_> =
        index.dependents_of_origin(origin).filter(|user| user.status.key.target.rule == rule).collect();
    users.sort_by_key(|user| rank(user.status));
    let describe = |OriginDependent { status, keys, is_behind, owed }: &OriginDependent<'_>| Candidate {
        uid: status.dependent().uid.clone(),
        created: status.dependent().created.into(),
        order: status.dependent().order,
        keys: keys.clone(),
        owed: (!owed.is_empty()).then(|| blockers(index, *status, rollout, now)),
        is_behind: *is_behind,
        place: status.places().iter().find(|place| place.rollout == rollout).copied(),
        health: observed_health(*status),
    };
    let candidates = users.iter().map(describe).collect();
    (users, candidates)
}

/// Every change ranks its dependents in the same way, so that two changes never wait for each other.
fn rank(status: DependentStatus<'_>) -> impl Ord {
    let (key, last_bump) = (status.key, status.record().last.as_ref().map(|last| last.at));
    (status.dependent().order, last_bump, &key.name, &key.namespace, key.target)
}

pub(super) fn blockers(index: &Index, status: DependentStatus<'_>, rollout: RolloutId, now: Instant) -> Blockers {
    let (dependent, pending, clock) = (status.dependent(), status.pending(), index.wall_clock());
    let mut others = status.clearances().filter(|cleared| cleared.place.rollout != rollout);
    Blockers {
        quiet_at: clock.time_at(pending.map_or(now, |pending| pending.quiet_at(dependent))),
        is_held: dependent.hold.is_some()
            || status.has_paused_source()
            || others.any(|cleared| cleared.clearance == Clearance::Halted),
        is_outside_window: !status.is_harmed()
            && dependent.windows.as_ref().is_some_and(|it| it.next_opening(clock.time_at(now)).is_some()),
        is_being_written: pending.is_some_and(|pending| pending.is_claimed),
        is_queued: !status.is_retrying() && status.gate(now).waits_only_for_its_turn(),
    }
}

pub(super) fn observed_health(status: DependentStatus<'_>) -> ObservedHealth {
    let (outcome, record, health) = (status.outcome(), status.record(), &status.dependent().health);
    let last_rollout = record.delivery().and_then(|change| change.rollout.as_deref());
    let has_later_template = last_rollout.is_some_and(|rollout| !status.dependent().has_template_of(rollout));
    ObservedHealth {
        outcome: outcome.filter(|outcome| !(has_later_template && *outcome == Outcome::Done)),
        count: record.count,
        is_healthy: status.is_healthy()
            && health.replicas.as_ref().is_none_or(|replicas| replicas.old == 0)
            && !matches!(outcome, Some(Outcome::Undone(_))),
        is_unobserved: health.unobserved.is_some(),
        is_taken_back: status.is_taken_back(),
        has_finished: outcome == Some(Outcome::Done),
    }
}
