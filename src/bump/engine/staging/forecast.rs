//! Tells the commands what the next edit of a source would do. It plans that edit on a rollout of its own.

use std::{iter::successors, time::Instant};

use super::{
    candidates,
    plan::next_step,
    rollout::{Content, Rollout, Situation},
    standing::Blockers,
};
use crate::{
    base::{copy_link::SourceKey, digest::Digest, object::Version},
    bump::{
        engine::{
            clock::after,
            gate::{Changes, Gate, Pace, Pending, gate},
            index::{DependentStatus, Index},
        },
        model::config_rollout::{self, ConfigRolloutStatus},
    },
    rule::RuleId,
};

pub struct Forecast<'a> {
    /// How many dependents the edit concerns.
    pub concerned: usize,
    /// Those that are bumped as soon as the source is quiet.
    pub first: Vec<DependentStatus<'a>>,
    /// The number of each later step, and how many dependents have the edit by its end.
    pub later_steps: Vec<(usize, usize)>,
}

/// Plans an edit of every key, which follows the `stored` change. Returns `None` if the rule has no `rollout`, or if
/// `is_bumped` is true of none of the source's dependents. `is_halted` says whether another source's halt holds one.
pub fn next_edit<'a>(
    index: &'a Index,
    rule_id: RuleId,
    source: &SourceKey,
    stored: Option<&ConfigRolloutStatus>,
    is_bumped: impl Fn(DependentStatus<'_>) -> bool,
    is_halted: impl Fn(DependentStatus<'_>) -> bool,
    now: Instant,
) -> Option<Forecast<'a>> {
    let (rule, clock) = (&index.watch_plan().config.rules[rule_id], index.wall_clock());
    let (steps, id) = (rule.rollout.as_ref()?, config_rollout::id(&rule.name, source));
    let has_paused_source = index.present(source).is_some_and(|it| it.is_paused);

    // The edit is taken to have been made so long ago that it has just become quiet for the first dependent.
    let (users, mut candidates) = candidates::ranked(index, rule_id, source, now);
    let least_quiet = users.iter().filter(|it| is_bumped(it.status)).map(|it| it.status.dependent().quiet).min()?;
    for (user, candidate) in users.iter().zip(&mut candidates) {
        let owed = candidates::blockers(index, user.status, id, now);
        let quiet_at = after(clock.time_at(now), user.status.dependent().quiet.saturating_sub(least_quiet));
        let owed = Blockers { quiet_at, is_held: owed.is_held || has_paused_source || is_halted(user.status), ..owed };
        (candidate.owed, candidate.is_behind) = (is_bumped(user.status).then_some(owed), false);
    }

    let content = Content { version: Version(u64::MAX), exists: true, digest: &|_| Digest::of(["the next edit"]) };
    let situation =
        Situation { rule, steps, content, candidates: &candidates, local_name: &|_| None, now: clock.time_at(now) };
    let mut rollout = Rollout::new(rule_id, source.clone());
    rollout.storage.status = stored.cloned();
    // The first plan begins the change. Only the second lets dependents go, as the step must be stored before that.
    rollout.advance(&situation);
    rollout.storage.pretend_stored(&rule.name, source);
    let cleared = rollout.advance(&situation).clearances.into_iter().filter_map(|(position, (clearance, _))| {
        let status = users.get(position)?.status;
        let changes = Changes { has_paused_source, may_mend: status.is_harmed(), clearance: Some(clearance) };
        let gate = gate(status.dependent(), changes, Pending::since(now), Pace::default(), clock, now);
        (!matches!(gate, Gate::Held(_))).then_some(status)
    });
    let first: Vec<_> = cleared.collect();

    let concerned = rollout.storage.status?.concerned;
    let all_steps = successors(Some((1, first.len().max(1))), |&(number, reached)| {
        let next = next_step(steps, number, concerned, reached).filter(|_| reached < concerned)?;
        Some((next, steps.places(next, concerned).min(concerned)))
    });
    Some(Forecast { concerned, first, later_steps: all_steps.skip(1).collect() })
}
