//! Tells the commands what the next edit of a source would do. It plans that edit on a rollout of its own.

use std::{iter::successors, time::Instant};

use super::{
    planning::users,
    rollout::Rollout,
    situation::{Content, Situation},
    step::next_step,
};
use crate::{
    base::{copy_link::SourceKey, digest::Digest, object::Version},
    bump::{
        engine::{
            clock::after,
            index::{DependentStatus, Index},
        },
        model::{
            config_rollout::{self, ConfigRolloutStatus},
            hold::Clearance,
            write_times::{Moment, Second},
        },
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
    let (steps, id) = (&*index.steps_for(rule_id, source)?, config_rollout::id(&rule.name, source));
    let has_paused_source = index.present(source).is_some_and(|it| it.is_paused);

    // The edit is taken to have been made so long ago that it has just become quiet for the first dependent.
    let (mut users, now) = (users(index, rule_id, source, now), clock.time_at(now));
    let least_quiet = users.iter().filter(|it| is_bumped(it.status)).map(|it| it.status.dependent().quiet).min()?;
    for user in &mut users {
        let quiet_at = after(now, user.status.dependent().quiet.saturating_sub(least_quiet));
        user.quiet_at = is_bumped(user.status).then_some(quiet_at);
        user.is_held |= has_paused_source || is_halted(user.status);
        user.changed = Moment { time: Second::MAX, version: Version(u64::MAX) };
        (user.is_behind, user.lacks) = (false, None);
    }

    let (version, digest) = (Version(u64::MAX), &|_: Option<&[Digest]>| Digest::of(["the next edit"]));
    let content = Content {
        version,
        changed_at: now,
        is_origin: true,
        exists: true,
        digest,
        before: None,
        revision: None,
        revision_before: None,
        edit_since: &|_| None,
    };
    let mut rollout = Rollout::new(id, rule_id, source.clone());
    rollout.storage.status = stored.cloned();
    rollout.plan(&Situation { rule, steps: &steps.without_approvals(), content, users: &users, now });
    rollout.storage.pretend_stored(&rule.name, source);
    let is_offered = |it: &DependentStatus<'_>| rollout.offer(it.key).is_some_and(Clearance::allows_bump);
    let first: Vec<_> = users.iter().map(|it| it.status).filter(is_offered).collect();

    let concerned = rollout.storage.status?.concerned;
    let all_steps = successors(Some((1, first.len().max(1))), |&(number, reached)| {
        let next = next_step(steps, number, concerned, reached).filter(|_| reached < concerned)?;
        Some((next, steps.places(next, concerned).min(concerned)))
    });
    Some(Forecast { concerned, first, later_steps: all_steps.skip(1).collect() })
}
