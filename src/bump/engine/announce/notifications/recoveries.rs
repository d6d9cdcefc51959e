//! Announces that a failure or a halt is over.

use std::time::{Duration, Instant};

use super::{
    Notifications, Subject, failure_incident,
    failures::{Fate, Recovery},
    news,
};
use crate::{
    base::{
        copy_link::SourceKey,
        digest::Digest,
        news::{Ending, Mention, News, Topic},
        object::ObjectRef,
    },
    bump::{
        engine::{
            announce::{Agenda, Notice, Timer},
            index::Index,
            staging::{PlanReport, RolloutEvent},
        },
        model::{
            config_rollout::{self, Phase},
            dependent::DependentKey,
        },
    },
};

/// While any failure is open, its dependents are looked at this often.
const REVIEW_INTERVAL: Duration = Duration::from_secs(2);

impl Notifications {
    /// Notes that a destination hears of a dependent that has failed with a change of this source.
    pub(super) fn await_recovery(
        &mut self,
        origin: &SourceKey,
        destination: usize,
        key: &DependentKey,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        self.open_failures.add(origin, destination, key);
        agenda.timers.set_no_later(Timer::Recoveries, now + REVIEW_INTERVAL);
    }

    /// Announces each failure that is over.
    pub(in crate::bump::engine::announce) fn announce_recoveries(
        &mut self,
        index: &Index,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let recoveries = self.open_failures.take_recoveries(|key| fate_of(index, key), now);
        agenda.timers.set(Timer::Recoveries, (!self.open_failures.is_empty()).then_some(now + REVIEW_INTERVAL));

        for Recovery { source, destination, mut healthy } in recoveries {
            // The destination now believes that all is well, so it must hear of the next failure, even of the same change.
            let is_ended =
                |it: &Subject| it.topic == Topic::Failed && it.destination == destination && it.change.origin == source;
            self.drafts.retain(|subject, _| !is_ended(subject));

            let mut rules = index.watch_plan().config.rules.iter();
            let is_halted = rules.any(|rule| self.open_halts.contains_key(&config_rollout::id(&rule.name, &source)));
            healthy.sort_by_cached_key(ToString::to_string);
            let end = (failure_incident(&source), Ending::NoneFailing { is_halted });
            agenda.notices.push(ending(index, destination, end, &source, healthy, now));
        }
    }

    /// Announces that a rollout is no longer halted, if this process has announced that it was.
    pub(super) fn announce_end_of_halt(
        &mut self,
        index: &Index,
        report: &PlanReport,
        agenda: &mut Agenda,
        now: Instant,
    ) {
        let is_resumed = report.events.iter().any(|event| matches!(event, RolloutEvent::Resumed { .. }));
        let end = match report.status.as_ref().map(|status| status.phase) {
            Some(Phase::Halted) => return,
            None => Ending::RolloutRemoved,
            Some(_) if is_resumed => Ending::Resumed,
            Some(_) if report.events.contains(&RolloutEvent::Recovered) => Ending::Recovered,
            Some(_) => Ending::SourceChanged,
        };
        if self.open_halts.remove(&report.rollout).is_some() {
            let destinations = index.watch_plan().config.notify.iter().enumerate();
            for (position, _) in destinations.filter(|(_, it)| it.wants(Topic::Halted)) {
                agenda.notices.push(ending(index, position, (report.rollout.0, end), &report.source, Vec::new(), now));
            }
        }
    }
}

/// The message names no edit, as the last one may be the cure as well as the cause.
fn ending(
    index: &Index,
    destination: usize,
    (incident, ending): (Digest, Ending),
    origin: &SourceKey,
    healthy: Vec<ObjectRef>,
    now: Instant,
) -> Notice {
    // One incident can end again and again.
    let id = Digest::of([incident.as_ref(), &index.wall_clock().time_at(now).as_nanosecond().to_be_bytes()]);
    let news =
        news(index, destination, Topic::Recovered, id, origin, healthy.into_iter().map(Mention::from).collect(), now);
    Notice::Announce { destination, news: News { incident: Some(incident), ending: Some(ending), ..news } }
}

fn fate_of(index: &Index, key: &DependentKey) -> Fate {
    let Some(status) = index.status(key) else { return Fate::Gone };
    // This accepts a bump that was undone, as a rollback is a way to recover.
    if status.is_healthy() { Fate::Healthy(status.object_ref()) } else { Fate::Failing }
}
