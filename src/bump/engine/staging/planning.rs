//! Plans one rollout from what the index knows, and says which bumps may go and what has happened.

use std::time::{Duration, Instant};

use super::{
    Planned, Rollouts, candidates,
    rollout::{Advance, Content, Rollout, RolloutEvent, Situation},
    standing::Candidate,
};
use crate::{
    base::{copy_link::SourceKey, news::Mention, object::Version},
    bump::{
        engine::index::{Clearances, Cleared, Index, OriginDependent},
        model::{config_rollout::ConfigRolloutStatus, dependent::DependentKey, hold::Clearance, place::RolloutId},
    },
    rule::RuleId,
};

/// A plan looks at every dependent, so the next one waits this long for each. The work for a whole rollout then grows
/// only in proportion to the dependents.
const PAUSE_PER_DEPENDENT: Duration = Duration::from_micros(200);

/// How a rollout stands after a plan.
pub struct PlanReport {
    pub rollout: RolloutId,
    pub rule: RuleId,
    pub source: SourceKey,
    /// This is `None` if no change is being rolled out, or has been.
    pub status: Option<ConfigRolloutStatus>,
    pub events: Vec<RolloutEvent<Mention>>,
    pub members: Vec<Member>,
}

/// A dependent that is owed the present change, has it, or has failed.
pub struct Member {
    pub key: DependentKey,
    pub has_change: bool,
    pub has_failed: bool,
}

impl Rollouts {
    /// Plans the rollout that is due next. Returns `None` if that cannot be planned yet.
    pub(in crate::bump::engine) fn plan_next(
        &mut self,
        index: &Index,
        now: Instant,
    ) -> Option<(Clearances, PlanReport)> {
        let id = self.timers.pop_due(now)?;
        let Planned { rollout, not_before } = self.by_id.get_mut(&id)?;
        *not_before = now;
        // A plan that lacked some dependents could give their places to others. The rollout is kept until all are known.
        let origin =
            index.origin_of(&rollout.source).filter(|_| index.knows_all_dependents(rollout.rule, &rollout.source));
        let planned = origin.map(|origin| {
            // A source that has become a copy has no rollout of its own any longer.
            let is_origin = origin == rollout.source;
            let (users, candidates) =
                if is_origin { candidates::ranked(index, rollout.rule, &origin, now) } else { Default::default() };
            let advance = advance(index, rollout, is_origin, &users, &candidates, now);
            self.timers.set(id, advance.wake_at.map(|time| index.wall_clock().instant_at(time)));
            *not_before += PAUSE_PER_DEPENDENT.saturating_mul(users.len().try_into().unwrap_or(u32::MAX));
            (clearances(&advance, &users, &candidates), report(id, rollout, advance.events, &users, &candidates))
        });
        if planned.is_some() && rollout.is_empty() {
            self.by_id.remove(&id);
        }
        self.begin_request(index, id);
        planned
    }
}

fn advance(
    index: &Index,
    rollout: &mut Rollout,
    is_origin: bool,
    users: &[OriginDependent<'_>],
    candidates: &[Candidate],
    now: Instant,
) -> Advance {
    let (rule, source) = (&index.watch_plan().config.rules[rollout.rule], rollout.source.clone());
    let Some(steps) = &rule.rollout else { return Advance::default() };
    let local_name = |position: usize| {
        let key = users.get(position).map(|user| user.status.key).filter(|key| key.namespace == source.namespace)?;
        Some(format!("{}/{}", index.watch_plan().kind(key.target).name, key.name))
    };
    let content = Content {
        version: index.cached(&source).map_or(Version(0), |cached| cached.freshness.version),
        exists: is_origin && index.present(&source).is_some(),
        digest: &|keys| index.digest_of(&source, rule.content, keys),
    };
    let now = index.wall_clock().time_at(now);
    rollout.advance(&Situation { rule, steps, content, candidates, local_name: &local_name, now })
}

/// Gives a clearance to each change that is owed, or withdraws the one that it had.
fn clearances(advance: &Advance, users: &[OriginDependent<'_>], candidates: &[Candidate]) -> Clearances {
    let owed = users.iter().zip(candidates).enumerate().filter(|(_, (user, _))| !user.owed.is_empty());
    let of_user = |(position, (user, candidate)): (usize, (&OriginDependent<'_>, &Candidate))| {
        let cleared = |digest| {
            let &(clearance, place) = advance.clearances.get(&position)?;
            let clearance = if candidate.is_behind { clearance.max(Clearance::CopyBehind) } else { clearance };
            Some(Cleared { digest, clearance, place })
        };
        (
            user.status.key.clone(),
            user.owed.iter().map(|(finding, digest)| (finding.clone(), cleared(*digest))).collect(),
        )
    };
    owed.map(of_user).collect()
}

fn report(
    id: RolloutId,
    rollout: &Rollout,
    events: Vec<RolloutEvent<usize>>,
    users: &[OriginDependent<'_>],
    candidates: &[Candidate],
) -> PlanReport {
    let status = rollout.storage.status.clone();
    let change = status.as_ref().map(ConfigRolloutStatus::change_id);
    // Only the event knows of a failure that no outcome shows yet. A later leader has no event.
    let has_halted = |position: usize| {
        events.iter().any(|event| matches!(event, RolloutEvent::Halted { failed, .. } if failed.contains(&position)))
    };
    let member = |(position, (user, candidate)): (usize, (&OriginDependent<'_>, &Candidate))| {
        let has_change = candidate.place.is_some_and(|place| Some(place.change) == change);
        let has_failed = has_halted(position) || (candidate.place.is_some() && candidate.health.has_failed());
        let is_member = has_change || has_failed || candidate.owed.is_some();
        is_member.then(|| Member { key: user.status.key.clone(), has_change, has_failed })
    };
    let members = users.iter().zip(candidates).enumerate().filter_map(member).collect();
    let dependent = |position: usize| Some(users.get(position)?.status.mention());
    let events = events.into_iter().map(|event| event.map(dependent)).collect();
    PlanReport { rollout: id, rule: rollout.rule, source: rollout.source.clone(), status, events, members }
}
