//! Announces that a failure or a halt is over.

use std::time::{Duration, Instant};

use super::{
    Index, Notice, Subject, Timer, audience, failure_incident,
    failures::{Fate, Recovery},
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        news::{Ending, News, Topic},
        object::ObjectRef,
    },
    bump::{
        engine::staging::rollout::{Rollout, RolloutEvent},
        model::{
            config_rollout::{self, Phase},
            dependent::DependentKey,
            health::{Readiness, Unobserved},
            outcome::Outcome,
        },
    },
};

/// While any failure is open, its dependents are looked at this often.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);

/// Notes that a dependent has failed with a change of this source.
pub(super) fn await_recovery(index: &mut Index, origin: &SourceKey, key: &DependentKey, now: Instant) {
    for destination in audience(&index.watch_plan.config, Topic::Failed, &key.namespace) {
        index.announcements.open_failures.add(origin, destination, key);
        index.timers.set_no_later(Timer::AnnounceRecoveries, now + REVIEW_INTERVAL);
    }
}

/// Announces each failure that is over.
pub fn announce_recoveries(index: &mut Index, now: Instant) {
    let mut failures = std::mem::take(&mut index.announcements.open_failures);
    let recoveries = failures.take_recoveries(|key| fate_of(index, key, now), now);
    index.timers.set(Timer::AnnounceRecoveries, (!failures.is_empty()).then_some(now + REVIEW_INTERVAL));
    index.announcements.open_failures = failures;

    for Recovery { source, destination, mut healthy } in recoveries {
        // The destination now believes that all is well, so it must hear of the next failure, even of the same change.
        let is_ended =
            |it: &Subject| it.topic == Topic::Failed && it.destination == destination && it.change.origin == source;
        index.announcements.drafts.retain(|subject, _| !is_ended(subject));

        let rules = index.watch_plan.config.rules.iter();
        let mut rollouts = rules.filter_map(|rule| index.rollouts.get(&config_rollout::id(&rule.name, &source)));
        let ending = Ending::NoneFailing { is_halted: rollouts.any(|it| it.rollout.phase() == Some(Phase::Halted)) };
        healthy.sort_by_cached_key(ToString::to_string);
        announce_ending(index, destination, (failure_incident(&source), ending), &source, healthy, now);
    }
}

/// Announces that a rollout is no longer halted, if this process has announced that it was.
pub(super) fn announce_end_of_halt(
    index: &mut Index,
    rollout: &mut Rollout,
    events: &[RolloutEvent<usize>],
    now: Instant,
) {
    let ending = match rollout.phase() {
        Some(Phase::Halted) => return,
        None => Ending::RolloutRemoved,
        Some(_) if events.iter().any(|event| matches!(event, RolloutEvent::Resumed { .. })) => Ending::Resumed,
        Some(_) => Ending::SourceChanged,
    };
    if rollout.announced_halt.take().is_some() {
        let watch_plan = index.watch_plan.clone();
        let incident = config_rollout::id(&watch_plan.config.rules[rollout.rule].name, &rollout.source);
        for (position, _) in watch_plan.config.notify.iter().enumerate().filter(|(_, it)| it.wants(Topic::Halted)) {
            announce_ending(index, position, (incident, ending), &rollout.source, Vec::new(), now);
        }
    }
}

fn announce_ending(
    index: &mut Index,
    destination: usize,
    (incident, ending): (Digest, Ending),
    origin: &SourceKey,
    healthy: Vec<ObjectRef>,
    now: Instant,
) {
    // One incident can end again and again.
    let id = Digest::of([incident.as_ref(), &index.wall_clock.time_at(now).as_nanosecond().to_be_bytes()]);
    let news = index.news(destination, Topic::Recovered, id, origin, healthy, now);
    // The last edit may be the cure as well as the cause, so naming it would mislead.
    let news = News { incident: Some(incident), ending: Some(ending), edit: None, ..news };
    index.notices.push(Notice::Announce { destination, news });
}

fn fate_of(index: &Index, key: &DependentKey, now: Instant) -> Fate {
    let Some(tracked) = index.dependents.get(key).filter(|_| index.is_selected(&key.namespace)) else {
        return Fate::Gone;
    };
    let (health, outcome) = (&tracked.dependent.health, tracked.outcome(index.context(key, now)));
    // Unlike a staged rollout, this accepts a bump that was undone, as a rollback is a way to recover.
    let is_healthy = health.readiness == Readiness::Ready
        && health.has_observed(health.generation)
        && health.unobserved != Some(Unobserved::NoReplicas)
        && !matches!(outcome, Some(Outcome::Rolling | Outcome::Failed(_)));
    if is_healthy { Fate::Healthy(tracked.object_ref(&index.watch_plan, key)) } else { Fate::Failing }
}
